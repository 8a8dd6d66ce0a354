// What happens to a twin once its original has gone, from top to bottom. The first rule that applies gives the step.

import { changedMarks } from '../../formats/annotations.ts'
import { notice, type Notice } from '../../reasons.ts'
import { inheritedRecords } from '../model/inheritance.ts'
import { isAbandoned, reasonToKeep } from '../model/keeping.ts'
import { changedRecords } from '../model/records.ts'
import { hasRole, isInCharge, isWaitingTwin } from '../model/role.ts'
import { isTerminating, otherFinalizers, withoutOurFinalizer } from '../model/scope.ts'
import { NOTHING, recording, type Step } from '../model/steps.ts'
import { switchedTwinFor } from '../model/switches.ts'
import { isTwinOf, retirement, volumeName } from '../model/twins.ts'
import type { Context, Facts } from '../model/views.ts'
import { notePauseThenWait, rescheduling } from './deadline.ts'
import { commitThenSwitch } from './destruction.ts'
import { waitForFullSync } from './full-sync.ts'
import { hasPin, liftPinOfTwin, storePinOwed, takeBackCommit, waitForPin } from './pinning.ts'
import { nextStepOfRecall } from './recall.ts'
import { waitBeforeLeavingDisk, waitForOthers } from './sharers.ts'
import { outcomeOf, waitForDriver } from './switched-twin.ts'
import { waitForDeadline, waitForHold, waitForMistake, waitForSnapshots, waitForUsers } from './waits.ts'

export function nextStepForTrashedTwin(facts: Facts, context: Context): Step {
  const { pv: twin } = facts
  const leave = (outcome: Notice): Step => ({ do: 'release', patch: retirement(twin), outcome })

  // It is all that points at the disk, so it must last.
  if (isTerminating(twin)) return twin.ourFinalizer ? nextStepToReplace(facts, context) : NOTHING
  const repair = repairOf(facts, context)
  if (repair) return repair

  // The twin of another PV on this disk has been switched, so the driver has the word, unless the reclaim is being called off.
  const switched = switchedTwinFor(facts)
  if (switched && hasRole(switched.pv, 'finished')) return leave(outcomeOf(twin))
  const recall = nextStepOfRecall(facts, twin, context)
  if (recall) return recall
  if (switched && !isAbandoned(twin)) return waitForDriver(switched, twin, context)

  // A hold stops everything, even a purge.
  const takingBack = takeBackCommit(twin)
  if (takingBack) return takingBack
  const held = waitForHold(twin)
  if (held) return notePauseThenWait(held, facts, context)
  const lifting = liftPinOfTwin(facts, context)
  if (lifting) return lifting

  // The disk must stay, and the twin goes without it, unless someone wants this very volume.
  const kept = hasPin('firm', twin) && !isAbandoned(twin) ? undefined : reasonToKeep(facts, context)
  if (kept) return waitBeforeLeavingDisk(facts, context) ?? leave(kept)

  // In doubt it gets a pin, and with a pin it stays.
  const pinningIt = storePinOwed(facts, context)
  if (pinningIt) return pinningIt
  const pinned = waitForPin(twin, facts, context)
  if (pinned) return notePauseThenWait(pinned, facts, context)

  // The disk is to go, but not while it is used or has snapshots, or a setting may be meant to keep it.
  const original = facts.sharers.find(({ pv }) => isTwinOf(twin, pv))
  const obstacle =
    waitForUsers(facts, context) ??
    (original && waitForUsers(original, context)) ??
    waitForMistake(facts, context) ??
    waitForSnapshots(facts)
  if (obstacle) return notePauseThenWait(obstacle, facts, context)

  // It waits out its delay, and then the disk goes.
  const news = rescheduling(facts, context)
  if (news) return recording(twin, news.records, news.notice)
  return (
    waitForDeadline(facts, context) ??
    waitForFullSync(twin, context) ??
    waitForOthers(facts, context) ??
    commitThenSwitch(facts, twin, context)
  )
}

/** Its create arrived late, or its original was let go by hand. It knows nothing of the disk, and only leaves. */
export function nextStepForStrayTwin({ pv: twin }: Facts): Step {
  const outcome = notice('TwinRemoved', { ...twin, pv: volumeName(twin), twin: twin.name })
  return waitForHold(twin) ?? { do: 'release', patch: retirement(twin), outcome }
}

export function nextStepForRetiredTwin({ pv: twin }: Facts): Step {
  // We take our finalizer off in the write that retires a twin, so this one was retired by hand.
  if (twin.ourFinalizer) {
    return (
      waitForHold(twin) ?? { do: 'release', patch: retirement(twin), outcome: notice('DiskAbandoned', twin) }
    )
  }
  return isTerminating(twin) ? NOTHING : { do: 'deleteTwin' }
}

/** An uninstall takes our finalizer, and the class or namespace may say something new. */
function repairOf(facts: Facts, { config }: Context): Step | undefined {
  const { pv: twin } = facts
  const finalizers = twin.finalizers.includes(config.finalizer)
    ? undefined
    : [config.finalizer, ...otherFinalizers(twin, config)]
  const annotations = changedRecords(twin.records, inheritedRecords(facts), { finalizer: config.finalizer })
  return finalizers || annotations
    ? { do: 'edit', patch: { metadata: { annotations, finalizers } } }
    : undefined
}

/**
 * Someone deleted the twin in spite of the admission policy. Its replacement keeps the deadline. Users can write to
 * either meanwhile, so the replacement takes on what the twin was told, and is in charge only if the two agree.
 */
function nextStepToReplace({ pv: twin, sharers }: Facts, { config }: Context): Step {
  const next = sharers.find(({ pv }) => pv.records.replaces === twin.uid)?.pv
  if (!next) return { do: 'createTwin' }
  const pinned = next.records.pin ?? twin.records.pin
  const agree = !changedMarks(next.settings, twin.settings) && !changedMarks(twin.settings, next.settings)
  const takeCharge = isInCharge(next) ? {} : { tie: next.uid, deadline: twin.records.deadline }
  const giveUpCharge = isInCharge(next) && !agree ? { tie: undefined, reclaiming: undefined } : {}
  const mayTakeCharge = isInCharge(twin) && !pinned && agree
  const annotations = {
    ...changedMarks(next.settings, { ...twin.settings, ...next.settings }),
    ...changedRecords(next.records, { pin: pinned }, mayTakeCharge ? takeCharge : giveUpCharge),
  }
  return Object.keys(annotations).length > 0 && isWaitingTwin(next)
    ? { do: 'edit', target: next, patch: { metadata: { annotations } } }
    : { do: 'release', patch: withoutOurFinalizer(twin, config) }
}
