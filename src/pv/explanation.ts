// What the rules would do with a PV, for `explain`.

import { formatDuration, formatTime, NEVER } from '../formats/time.ts'
import { keyOf } from '../formats/wire.ts'
import { notice, type Notice } from '../reasons.ts'
import { admitDelete } from './admission/delete.ts'
import { adviceOn } from './advice.ts'
import { blindSpotOf } from './blind-spots.ts'
import { liveHolder } from './model/holders.ts'
import { hasOtherController, isManaged, isOurDriver, isTerminating, pinOn } from './model/kinds.ts'
import { stateOf, type State } from './model/state.ts'
import { isClone, isTied, isTwin, volumeName } from './model/twins.ts'
import type { Context, Facts } from './model/views.ts'
import { decide, describeDecision, recordedDecision } from './protect/decision.ts'
import { lifetimeOf, scheduleExpiry } from './protect/expiry.ts'
import { holdNotice } from './purge.ts'
import { standsAlone } from './reclaim/sharers.ts'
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
  waiting?: Notice
  /** What the sweeper is about to do. */
  next?: string
  /** What the owner of its claim is told. */
  advice: Notice[]
}

export function explanationOf(facts: Facts, context: Context): Explanation {
  const { pv } = facts
  const managed = isManaged(pv, context.config)
  const isStandIn = isClone(pv) ? isTied(pv) : standsAlone(pv, [facts, ...facts.sharers], context)
  const blindSpot = blindSpotOf(facts, context)
  const step = nextStep(facts, context)
  const waiting = step.do === 'wait' ? step.notice : undefined
  const sweeperDue = !['wait', 'nothing', 'reread', 'reportStranded'].includes(step.do)
  return {
    name: isStandIn ? volumeName(pv) : pv.name,
    twin: isStandIn ? pv.name : undefined,
    state: stateOf(facts),
    managed: managed || isStandIn,
    why: blindSpot?.why ?? whyOf(facts, context),
    toProtect: blindSpot?.fix,
    hold: holdNotice(facts),
    deletingClaim: deletingClaim(facts, managed, context),
    deletingPv: isTerminating(pv) || isTwin(pv) ? undefined : deletingPv(facts, managed, context),
    ...(managed && !isTerminating(pv) && expiryOf(facts, context)),
    waiting,
    next: sweeperDue
      ? `The sweeper has yet to act on it; if this lasts, run: volume-warden doctor`
      : undefined,
    advice: adviceOn(facts, context)
      .map(advice => advice.notice)
      .filter(({ reason }) => reason !== waiting?.reason),
  }
}

function expiryOf(facts: Facts, context: Context): Pick<Explanation, 'expiry' | 'expiresAt'> {
  const { pv } = facts
  const { expiresAt } = scheduleExpiry(facts, context)
  if (expiresAt !== undefined) {
    const time = formatTime(expiresAt)
    return { expiresAt: time, expiry: notice('ExpiryScheduled', { pv: pv.name, time }).message }
  }
  const pin = pinOn(pv)
  if (pin) {
    return {
      expiry: `It does not expire: it was ${pin === 'Displaced' ? 'displaced by a restore' : 'asked back'}.`,
    }
  }
  const lifetime = lifetimeOf(facts, context)
  return lifetime === NEVER
    ? {}
    : { expiry: `It expires ${formatDuration(lifetime)} after its claim is deleted.` }
}

function whyOf(facts: Facts, context: Context): string {
  const { pv } = facts
  const { config } = context
  const details = { pv: pv.name, driver: pv.driver, handle: pv.handle, adopt: config.adopt }
  if (isClone(pv)) {
    return `${pv.name} is the twin through which the disk of ${volumeName(pv)} is destroyed.`
  }
  if (isTwin(pv)) return `${pv.name} is the twin that holds the disk of ${volumeName(pv)}, which was deleted.`
  if (!pv.dynamic) {
    return pv.policy === 'Retain'
      ? notice('Static', details).message
      : `${pv.name} is static, and left to Kubernetes.`
  }
  if (!isOurDriver(pv, config)) {
    return pv.source === 'other'
      ? `${pv.name} belongs to ${pv.driver}, which is not among this install's provisioners.`
      : notice('OtherDriver', details).message
  }
  if (hasOtherController(pv)) return notice('OtherController', details).message
  if (isManaged(pv, config)) return describeDecision('protected', facts, context).message
  if (isTerminating(pv)) {
    return `${pv.name} was deleted and does not carry our finalizer, so it is left to Kubernetes.`
  }

  const decision = decide(facts, config) ?? recordedDecision(pv)
  if (decision === 'protected') return `${pv.name} is not managed yet. A running sweeper would adopt it.`
  return (decision ? describeDecision(decision, facts, context) : notice('NotAdopted', details)).message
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
  const expires = managed && lifetimeOf(facts, context) !== NEVER
  return `${act} keeps the data${expires ? ' until the PV expires' : ''}.`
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
