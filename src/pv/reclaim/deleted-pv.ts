// What happens to a PV that someone has deleted, from top to bottom. The first rule that applies gives the step.

import { changedMarks } from '../../formats/annotations.ts'
import type { Notice } from '../../reasons.ts'
import { isAbandoned, keepRequest, reasonToKeep } from '../model/keeping.ts'
import { hasRole, isInCharge } from '../model/role.ts'
import { isTerminating, withoutOurFinalizer } from '../model/scope.ts'
import { PV_PROTECTION } from '../model/shapes.ts'
import { recording, type Step } from '../model/steps.ts'
import { switchedTwinFor } from '../model/switches.ts'
import { retirement, twinOf } from '../model/twins.ts'
import type { Context, Facts, Pv } from '../model/views.ts'
import { notePauseThenWait, rescheduling } from './deadline.ts'
import { commitThenSwitch } from './destruction.ts'
import { waitForFullSync } from './full-sync.ts'
import { hasPin, liftPinsOfDeletedPv, storePinOwed, takeBackCommit, waitForPin } from './pinning.ts'
import { nextStepOfRecall } from './recall.ts'
import { waitBeforeLeavingDisk, waitForOthers } from './sharers.ts'
import { outcomeOf, waitForDriver } from './switched-twin.ts'
import { belongsInTrash, canTakeOver, nextStepIntoTrash } from './trash.ts'
import {
  onPvOrTwin,
  waitForDeadline,
  waitForHold,
  waitForMistake,
  waitForSnapshots,
  waitForTwin,
  waitForUsers,
} from './waits.ts'

export function nextStepForDeletedPv(facts: Facts, context: Context): Step {
  const { pv, sharers } = facts
  const twin = twinOf(pv, sharers)

  // A twin has been switched, so the driver has the word, unless the reclaim is being called off.
  const switched = switchedTwinFor(facts)
  if (switched && hasRole(switched.pv, 'finished')) return nextStepToLeave(pv, twin, outcomeOf(pv), context)
  const recall = nextStepOfRecall(facts, twin, context)
  if (recall) return recall
  if (switched && !isAbandoned(pv)) return waitForDriver(switched, pv, context)

  // The twin may be retired before the PV goes, so a keep-disk on it moves to the PV.
  if (twin && keepRequest(twin) && !keepRequest(pv)) {
    return { do: 'edit', patch: { metadata: { annotations: changedMarks({}, { 'keep-disk': 'true' }) } } }
  }

  // A hold stops everything, even a purge.
  const takingBack = takeBackCommit(pv)
  if (takingBack) return takingBack
  const held = onPvOrTwin(waitForHold, facts)
  if (held) return notePauseThenWait(held, facts, context)
  const lifting = liftPinsOfDeletedPv(facts, twin, context)
  if (lifting) return lifting

  // The disk must stay, and the PV goes without it, unless someone wants this very volume.
  const isWanted = (hasPin('firm', pv) || hasPin('firm', twin)) && !isAbandoned(pv)
  const kept = isWanted ? undefined : reasonToKeep(facts, context)
  if (kept) return waitBeforeLeavingDisk(facts, context) ?? nextStepToLeave(pv, twin, kept, context)

  // In doubt it gets a pin.
  const pinningIt = storePinOwed(facts, context)
  if (pinningIt) return pinningIt
  const pinned = onPvOrTwin(each => waitForPin(each, facts, context), facts)

  // It stays as it is while it is used, or a setting may be meant to keep it.
  const obstacle = waitForUsers(facts, context) ?? waitForMistake(facts, context)
  if (obstacle) return notePauseThenWait((isWanted && pinned) || obstacle, facts, context)

  // It waits out its pin, its snapshots or its delay: in the trash, where the twin takes over from here, or else as it is.
  const stopped = pinned ?? waitForSnapshots(facts)
  const news = stopped ? undefined : rescheduling(facts, context)
  if (news) return recording(pv, news.records, news.notice)
  if (belongsInTrash(facts, twin, context)) {
    return twin && canTakeOver(twin) ? nextStepIntoTrash(facts, twin, context) : provideTwin(twin, context)
  }
  if (stopped) return notePauseThenWait(stopped, facts, context)
  const waiting =
    waitForDeadline(facts, context) ?? waitForFullSync(pv, context) ?? waitForOthers(facts, context)
  if (waiting) return waiting

  // The disk goes.
  return twin && !isTerminating(twin) ? commitThenSwitch(facts, twin, context) : provideTwin(twin, context)
}

/** The twin is born harmless, since a create cannot carry a precondition and may arrive at any later time. */
function provideTwin(deletedTwin: Pv | undefined, { config }: Context): Step {
  if (!deletedTwin) return { do: 'createTwin' }
  // A deleted twin cannot gain the provisioner's finalizer, so it makes way for a new one.
  return deletedTwin.ourFinalizer
    ? { do: 'release', target: deletedTwin, patch: withoutOurFinalizer(deletedTwin, config) }
    : waitForTwin(deletedTwin)
}

/** The twin goes first. It was made for this deletion, and alone it could not tell that the disk must stay. */
function nextStepToLeave(pv: Pv, twin: Pv | undefined, outcome: Notice, { config }: Context): Step {
  if (twin && !hasRole(twin, 'finished')) {
    // Once the twin is in charge the PV may be going already, and then has no later chance to say why.
    return {
      do: 'release',
      target: twin,
      patch: retirement(twin),
      outcome: isInCharge(twin) ? outcome : undefined,
    }
  }
  // What holds an abandoned PV, such as an attacher's finalizer, has been given up with it.
  const bare = { metadata: { finalizers: pv.finalizers.filter(key => key === PV_PROTECTION) } }
  return { do: 'release', patch: isAbandoned(pv) ? bare : withoutOurFinalizer(pv, config), outcome }
}
