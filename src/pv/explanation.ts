// What the rules would do with a PV, for `explain`.

import { formatDuration, formatTime, NEVER } from '../formats/time.ts'
import { keyOf } from '../formats/wire.ts'
import { notice, type Notice } from '../reasons.ts'
import { admitDelete } from './admission/delete.ts'
import { adviceOn } from './advice.ts'
import { blindSpotOf } from './blind-spots.ts'
import { liveHolder } from './model/holders.ts'
import { pinTermsOf } from './model/keeping.ts'
import { PINS } from './model/pins.ts'
import { expireAfter } from './model/preferences.ts'
import { isInCharge, isManaged, isTwin, isWaitingTwin, pinOn, roleOf, type Exemption } from './model/role.ts'
import { isTerminating } from './model/scope.ts'
import { stateOf, type State } from './model/state.ts'
import { isWrite } from './model/steps.ts'
import { hasHeldOriginal, volumeName } from './model/twins.ts'
import type { Context, Facts } from './model/views.ts'
import { pinOfVolume, shownPin, type ShownPin } from './pinned.ts'
import { obstacleToAdoption } from './protect/adoption.ts'
import { decide, describeDecision, recordedDecision } from './protect/decision.ts'
import { lifetimeOf, scheduleExpiry } from './protect/expiry.ts'
import { onPvOrTwin, waitForHold } from './reclaim/waits.ts'
import { nextStep } from './step.ts'

export interface Explanation {
  name: string
  /** The PV that stands for it, now that it has gone. */
  twin?: string
  state: State
  managed: boolean
  why: string
  /** What would protect a PV whose data goes with its claim. */
  toProtect?: string
  hold?: string
  deletingClaim?: string
  deletingPv?: string
  /** Whether and when it expires, as a sentence. */
  expiry?: string
  expiresAt?: string
  /** The rule of `retention` that sets its expiry. */
  expiryRule?: string
  pin?: ShownPin
  waiting?: Notice
  /** What the sweeper is about to do. */
  next?: string
  /** What the owner of its claim is told. */
  advice: Notice[]
}

export function explanationOf(facts: Facts, context: Context): Explanation {
  const { pv } = facts
  const managed = isManaged(pv)
  const isStandIn = isWaitingTwin(pv) ? !hasHeldOriginal(pv, facts.sharers) : isInCharge(pv)
  const blindSpot = blindSpotOf(facts, context)
  const step = nextStep(facts, context)
  const waiting = step.do === 'wait' ? step.notice : undefined
  const [name, pin, pinTerms] = [volumeName(pv), pinOfVolume(facts), pinTermsOf(facts, context)]
  const sweeperDue = isWrite(step)
  return {
    name: isStandIn ? name : pv.name,
    twin: isStandIn ? pv.name : undefined,
    state: stateOf(facts),
    managed: managed || isStandIn,
    why: blindSpot?.why ?? whyOf(facts, context),
    toProtect: blindSpot?.fix,
    hold: onPvOrTwin(waitForHold, facts)?.notice.message,
    deletingClaim: deletingClaim(facts, managed, context),
    deletingPv: isTerminating(pv) || isTwin(pv) ? undefined : deletingPv(facts, managed, context),
    ...(managed && !isTerminating(pv) && expiryWithRule(facts, context)),
    pin: shownPin({ name, state: stateOf(facts), pin, pinTerms }),
    waiting,
    next: sweeperDue
      ? `The sweeper has yet to act on it; if this lasts, run: volume-warden doctor`
      : undefined,
    advice: adviceOn(facts, context)
      .map(advice => advice.notice)
      .filter(({ reason }) => reason !== waiting?.reason),
  }
}

function expiryWithRule(facts: Facts, context: Context): Partial<Explanation> {
  const found = expiryOf(facts, context)
  const { rule } = expireAfter(facts, context.config)
  if (rule?.expireAfter === undefined) return found
  const source = `The rule ${rule.name} sets its expiry to ${formatDuration(rule.expireAfter)}.`
  return { ...found, expiryRule: rule.name, expiry: found.expiry ? `${source} ${found.expiry}` : source }
}

function expiryOf(facts: Facts, context: Context): Pick<Explanation, 'expiry' | 'expiresAt'> {
  const { pv } = facts
  const { expiresAt } = scheduleExpiry(facts, context)
  if (expiresAt !== undefined) {
    const time = formatTime(expiresAt)
    return { expiresAt: time, expiry: notice('ExpiryScheduled', { pv: pv.name, time }).message }
  }
  const reason = pinOn(pv)
  if (reason) return { expiry: `It does not expire: ${PINS[reason].why}.` }
  const lifetime = lifetimeOf(facts, context)
  const when = lifetime === 0 ? 'as soon as' : `${formatDuration(lifetime)} after`
  return lifetime === NEVER ? {} : { expiry: `It expires ${when} its claim is deleted.` }
}

function whyOf(facts: Facts, context: Context): string {
  const { pv } = facts
  const role = roleOf(pv)
  switch (role.is) {
    case 'unmanaged':
      return whyUnmanaged(role.why, facts, context)
    case 'inUse':
    case 'tombstone':
    case 'reserved':
      return describeDecision('protected', facts, context).message
    case 'deleted':
      return `${pv.name} is managed, and was deleted.`
    case 'newTwin':
    case 'trashed':
      return `${pv.name} is the twin that holds the disk of ${role.original.name}, which was deleted.`
    case 'reclaiming':
    case 'finished':
      return `${pv.name} is the twin through which the disk of ${role.original.name} is destroyed.`
    case 'retired':
      return `${pv.name} was the twin of ${role.original.name}, and is being removed without touching its disk.`
  }
}

function whyUnmanaged(why: Exemption, facts: Facts, context: Context): string {
  const { pv } = facts
  const details = { ...pv, pv: pv.name, adopt: context.config.adopt }
  switch (why) {
    case 'static':
      return pv.policy === 'Retain'
        ? notice('Static', details).message
        : `${pv.name} is static, and left to Kubernetes.`
    case 'otherDriver':
      return pv.source === 'other'
        ? `${pv.name} belongs to ${pv.driver}, which is not among this install's provisioners.`
        : notice('OtherDriver', details).message
    case 'otherController':
      return notice('OtherController', details).message
    case 'exempt': {
      const obstacle = obstacleToAdoption(pv)
      if (obstacle) return `${pv.name} is not managed, and ${obstacle}.`
      const decision = decide(facts, context.config) ?? recordedDecision(pv)
      if (decision === 'protected') return `${pv.name} is not managed yet. A running sweeper would adopt it.`
      return (decision ? describeDecision(decision, facts, context) : notice('NotAdopted', details)).message
    }
  }
}

function deletingClaim(facts: Facts, managed: boolean, context: Context): string | undefined {
  const { pv } = facts
  const claim = liveHolder(facts)
  if (!claim) return undefined
  const act = `Deleting claim ${keyOf(claim)}`
  if (managed && isTerminating(pv)) {
    return `${act} lets the deletion of the PV go on, which destroys the disk.`
  }
  if (pv.policy !== 'Retain') {
    return `${act} ${pv.dynamic ? 'destroys' : 'may destroy'} the data, because the policy is ${pv.policy}.`
  }
  const lifetime = managed ? lifetimeOf(facts, context) : NEVER
  if (lifetime === 0) return `${act} deletes the PV too, and its disk is destroyed after its reclaim delay.`
  return `${act} keeps the data${lifetime === NEVER ? '' : ' until the PV expires'}.`
}

function deletingPv(facts: Facts, managed: boolean, context: Context): string {
  if (!managed) {
    return facts.pv.policy === 'Retain'
      ? 'Deleting the PV leaves the disk behind, with nothing that points at it.'
      : `Deleting the PV leaves the disk to its provisioner, because the policy is ${facts.pv.policy}.`
  }
  const { refusal, warnings = [] } = admitDelete(facts, context)
  if (refusal) return `Deleting the PV would be refused. ${refusal.message}`
  return `Deleting the PV would be allowed, with this warning: ${warnings.at(-1)?.message}`
}
