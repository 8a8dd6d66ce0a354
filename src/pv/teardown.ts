// What `teardown` does with one PV. It only asks: the sweeper judges again before a disk goes, and the webhook
// before a PV is handed back.

import { changedMarks } from '../formats/annotations.ts'
import { keyOf, type MergePatch } from '../formats/wire.ts'
import { boundClaim, liveHolder } from './model/holders.ts'
import { ownReasonToKeep, pinOwed } from './model/keeping.ts'
import { PINS, type PinReason } from './model/pins.ts'
import { hasRole, isLive, isTwin, standsForDeletedPv } from './model/role.ts'
import { isInScope, isTerminating } from './model/scope.ts'
import { PROVISIONER_FINALIZER } from './model/shapes.ts'
import { objectionToHandBack } from './model/snapshots.ts'
import { stateOf } from './model/state.ts'
import { originalUid, volumeName } from './model/twins.ts'
import type { Context, Facts, Pv } from './model/views.ts'
import { pinOfVolume } from './pinned.ts'
import { recordedDecision } from './protect/decision.ts'
import { nextPurgeStep } from './purge.ts'
import { usesProvisionerFinalizer } from './reclaim/destruction.ts'
import { waitForFullSync } from './reclaim/full-sync.ts'
import { endOfOrder, orderInPlace, otherPvOnDisk, passingWait } from './reclaim/in-place.ts'
import { onPvOrTwin, waitForAnnouncedPv, waitForHold, waitForMistake } from './reclaim/waits.ts'
import { nextStep } from './step.ts'

export type TeardownStep =
  /** Its disk is not teardown's to take. */
  | { do: 'leave'; why: string }
  /** Its disk is to go, but a person must act first. */
  | { do: 'fail'; why: string }
  /** It is Kubernetes' already, and goes with its claim. */
  | { do: 'nothing' }
  | { do: 'wait'; why?: string }
  | { do: 'handBack'; patch: MergePatch }
  /** `lifts` is the pin that the write overrules. */
  | { do: 'destroy'; patch: MergePatch; lifts?: PinReason }

/** `all` adds the volumes that came with Retain, and pinned ones. */
export function nextTeardownStep(facts: Facts, all: boolean, context: Context): TeardownStep {
  const { pv, deleteFailure } = facts
  if (stateOf(facts) === 'Reclaiming') {
    const step = nextStep(facts, context)
    return {
      do: 'wait',
      why: step.do === 'wait' && !step.quiet ? step.notice.message : deleteFailure?.message,
    }
  }
  const isUnmanaged = hasRole(pv, 'unmanaged')
  if (isUnmanaged && pv.policy === 'Delete') return nextStepUnderDelete(facts, context)

  const why = reasonToLeave(facts, context) ?? (all ? undefined : reasonToAskForAll(facts, context))
  if (why) return { do: 'leave', why }
  if (isUnmanaged) return { do: 'wait', why: `The sweeper has yet to decide whether ${pv.name} is managed.` }
  const mistake = waitForMistake(facts, context)
  if (mistake) return { do: 'fail', why: mistake.notice.message }
  if (isUsed(facts)) return nextStepInUse(facts, context)

  const passing = whyItWaits(facts, context)
  if (passing) return { do: 'wait', why: passing }
  return isLive(pv) ? nextStepForTombstone(facts, context) : nextStepInTrash(facts, context)
}

/** Kubernetes destroys the disk once a claim has let go of it, and otherwise never. */
function nextStepUnderDelete(facts: Facts, context: Context): TeardownStep {
  const { pv } = facts
  if (isUsed(facts)) return { do: 'nothing' }
  const isNeverFreed = !pv.dynamic || (stateOf(facts) === 'Available' && pv.phase !== 'Pending')
  return isNeverFreed
    ? { do: 'leave', why: 'It has the policy Delete, but no provisioner is going to act on it.' }
    : { do: 'wait', why: whyItWaits(facts, context) }
}

/** The sweeper's words for a claim are about a deleted PV. */
function whyItWaits(facts: Facts, context: Context): string | undefined {
  const { pv, holders } = facts
  return holders.length > 0 && !standsForDeletedPv(pv)
    ? `${volumeName(pv)} waits for claim ${holders.map(keyOf).join(', ')} to go. If that lasts, stop the pods that use it.`
    : passingWait(facts, context)?.notice.message
}

/** By a claim that is not on its way out. */
export function isUsed(facts: Facts): boolean {
  return liveHolder(facts) !== undefined && !facts.namespace?.terminating
}

/** What the operator agreed to for one volume, and how far that has come. */
export interface Agreement {
  shown: Pv
  /** The pin that the plan showed, until it is overruled. */
  pin: PinReason | undefined
  mayHandBack: boolean
  /** Its reclaim was seen to begin, so if it needs another write, someone has called that off. */
  hasBegun?: boolean
}

/** Whether the step, on the PV that stands for the volume now, is still what was agreed to. */
export function isAgreed(
  step: TeardownStep,
  pv: Pv,
  { shown, pin, mayHandBack, hasBegun }: Agreement,
): boolean {
  if (hasBegun || (pv.uid === shown.uid && pv.claimRef?.uid !== shown.claimRef?.uid)) return false
  return step.do === 'destroy' ? [undefined, pin].includes(step.lifts) : mayHandBack
}

/** The PV that was shown, or the twin that has taken over from it. `stored` has its name now. */
export function standingFor(shown: Pv, stored: Pv | undefined, sharers: readonly Pv[]): Pv | undefined {
  const pv = stored?.uid === shown.uid && !hasRole(stored, 'retired') ? stored : undefined
  // One that we have let go may linger for another's finalizer.
  const hasLeft =
    !pv ||
    (isTerminating(pv) && shown.ourFinalizer && !pv.ourFinalizer && (isTwin(pv) || pv.policy === 'Retain'))
  const isHeir = (other: Pv): boolean =>
    originalUid(other) === originalUid(shown) && !hasRole(other, 'retired')
  return hasLeft ? sharers.find(isHeir) : pv
}

/** The pin that it has, or would get. A PV that is not deleted needs no twin, and so keeps its own name. */
export function pinAtTeardown(facts: Facts, context: Context): PinReason | undefined {
  const owed = pinOwed(facts, context)
  return pinOfVolume(facts) ?? (owed === 'NeedsOwnName' && isLive(facts.pv) ? undefined : owed)
}

function reasonToLeave(facts: Facts, context: Context): string | undefined {
  const { pv } = facts
  const name = volumeName(pv)
  if (hasRole(pv, 'unmanaged') && !isInScope(pv)) {
    return `It is static or not of this install's drivers, and has the policy ${pv.policy}.`
  }
  const kept = onPvOrTwin(waitForHold, facts)?.notice ?? ownReasonToKeep(pv, context)
  if (kept) return kept.message
  if (hasRole(pv, 'unmanaged') && recordedDecision(pv) !== 'pending') {
    return `It is not managed, and has the policy ${pv.policy}. To free it, first: volume-warden adopt ${name}`
  }
  const other = otherPvOnDisk(facts)
  if (other) return `It shares its storage with ${volumeName(other)}. To destroy that, purge both with --now.`
  const purge = `To destroy its disk: volume-warden purge --now ${name}`
  if ([pinOfVolume(facts), pinOwed(facts, context)].includes('MaybeShared')) {
    return `It may be shared: ${PINS.MaybeShared.why}. ${purge}`
  }
  return hasRole(pv, 'reserved') ? `It waits for a claim. ${purge}` : undefined
}

function reasonToAskForAll(facts: Facts, context: Context): string | undefined {
  const pin = pinAtTeardown(facts, context)
  if (pin) return `It is pinned as ${pin}: ${PINS[pin].why}. To free it too, add --all.`
  const cameWithDelete = facts.pv.records['original-policy'] === 'Delete'
  return cameWithDelete ? undefined : 'It came with Retain. To free it too, add --all.'
}

function nextStepInUse(facts: Facts, context: Context): TeardownStep {
  const { pv, holders } = facts
  const name = volumeName(pv)
  const claims = holders.map(keyOf).join(', ')
  if (!isLive(pv)) {
    const way = `Run teardown again once that claim has gone, or after: volume-warden undelete ${name}`
    return {
      do: 'fail',
      why: `${name} is deleted while claim ${claims} uses it, so it cannot be handed back. ${way}`,
    }
  }
  // Under Delete, a PV that its own claim has left would be destroyed at once.
  if (boundClaim(facts)?.terminating !== false) {
    return {
      do: 'leave',
      why: `Claim ${claims} waits for it. Run teardown again once that is bound, or gone.`,
    }
  }
  const objection = objectionToHandBack(facts)
  if (objection) return { do: 'fail', why: objection.message }
  const passing = waitForAnnouncedPv(pv, context) ?? waitForFullSync(pv, context)
  return passing
    ? { do: 'wait', why: passing.notice.message }
    : { do: 'handBack', patch: handBack(pv, context) }
}

/**
 * The opt-out has the webhook agree to the switch, and keeps the sweeper from protecting the PV again. The provisioner
 * would add its finalizer only later, and a PV that is deleted without it leaks its disk.
 */
function handBack(pv: Pv, { config }: Context): MergePatch {
  const lacksFinalizer =
    usesProvisionerFinalizer(pv, config) && !pv.finalizers.includes(PROVISIONER_FINALIZER)
  return {
    metadata: {
      annotations: changedMarks(pv.settings, { protect: 'false' }),
      finalizers: lacksFinalizer ? [...pv.finalizers, PROVISIONER_FINALIZER] : undefined,
    },
    spec: { persistentVolumeReclaimPolicy: 'Delete' },
  }
}

function nextStepForTombstone(facts: Facts, context: Context): TeardownStep {
  const { pv } = facts
  const until = endOfOrder(pv)
  if (!hasRole(pv, 'tombstone') || (until ?? 0) > context.now) return { do: 'wait' }
  const lifts = until === undefined ? pinAtTeardown(facts, context) : undefined
  return { do: 'destroy', patch: orderInPlace(pv, context), lifts }
}

/** As `purge --now NAME`. A Terminating PV can be reclaimed only through a twin, so the sweeper makes one if it must. */
function nextStepInTrash(facts: Facts, context: Context): TeardownStep {
  const step = nextPurgeStep(facts, { now: true, named: true, old: true, together: new Set() }, context)
  if (step.do === 'skip') return { do: 'fail', why: step.why }
  return step.do === 'update' ? { ...step, do: 'destroy' } : { do: 'wait' }
}
