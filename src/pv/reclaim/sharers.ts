// Several deleted PVs and twins in the trash may point at one disk. It goes only when all are ready, and only once.

import { notice } from '../../reasons.ts'
import { announcementsOn, hasNameOf } from '../model/announcements.ts'
import { ownReasonToKeep } from '../model/keeping.ts'
import { isLiftedOnlyByName } from '../model/pins.ts'
import { recallOn } from '../model/recalls.ts'
import { familyOf, hasRole, isCommitted, isManaged, pinOn } from '../model/role.ts'
import { isReclaimedByKubernetes } from '../model/scope.ts'
import { wait, type Wait } from '../model/steps.ts'
import { isSameDisk } from '../model/storage/sameness.ts'
import { covers } from '../model/storage/sharing.ts'
import { switchedTwinFor } from '../model/switches.ts'
import { hasHeldOriginal, hasLeftToTwin, isTwinOf, kinAmong, volumeName } from '../model/twins.ts'
import type { Context, Facts, Pv, Situation } from '../model/views.ts'
import { isOwedTime } from './deadline.ts'
import { unawareNeighbour } from './full-sync.ts'
import {
  waitForAnnouncedPv,
  waitForDeadline,
  waitForHold,
  waitForMistake,
  waitForSnapshots,
  waitForUsers,
} from './waits.ts'

/** Before the disk goes: for a PV that is about to appear on it, and for every PV that is there. */
export function waitForOthers(facts: Facts, context: Context): Wait | undefined {
  const announced = waitForAnnouncedPv(facts.pv, context)
  if (announced) return announced
  const late = lateSharer(facts, context)
  return late && waitForSharer(facts.pv, late)
}

export function lateSharer(facts: Facts, context: Context): Pv | undefined {
  const kin = kinAmong(facts)
  return facts.sharers.find(other => !isReady(other, kin(other.pv), context))?.pv
}

function isReady(other: Situation, kin: readonly Situation[], context: Context): boolean {
  const { pv } = other
  const isStopped =
    waitForHold(pv) ?? pinOn(pv) ?? waitForAnnouncedPv(pv, context) ?? waitForSnapshots(other) ?? recallOn(pv)
  switch (familyOf(pv)) {
    case 'live':
      return false
    case 'unmanaged':
      return (
        hasLeftToTwin(pv, kin) && !isReclaimedByKubernetes(pv) && !isStopped && !waitForUsers(other, context)
      )
    case 'deleted':
    case 'waitingTwin': {
      if (isStopped || isReclaimedByKubernetes(pv)) return false
      if (!speaksForItself(pv, kin)) return true
      return (
        !isOwedTime(other, context) &&
        !waitForUsers(other, context) &&
        !waitForMistake(other, context) &&
        !waitForDeadline(other, context)
      )
    }
    case 'switchedTwin':
      return hasRole(pv, 'finished')
    case 'retiredTwin':
      return true
  }
}

/** Before a PV goes and leaves its disk, so that no other PV then destroys that for want of what this one knew. */
export function waitBeforeLeavingDisk(facts: Facts, context: Context): Wait | undefined {
  const { pv, sharers } = facts
  // They go first, or are pinned, while they can still see that this one keeps the disk.
  const isUnaware = (other: Pv): boolean => isSameDisk(pv, other) || !isLiftedOnlyByName(pinOn(other))
  const unaware = ownReasonToKeep(pv, context) && otherDeletedPv(facts, context, isUnaware)
  if (unaware) return waitForSharer(pv, unaware)
  const uncounting = !switchedTwinFor(facts) && unawareNeighbour(facts, context)
  if (uncounting) return { ...waitForSharer(pv, uncounting), quiet: true }

  // It may be the only one that has heard of a new PV. Beside a switched twin that PV is refused, and will not come.
  const hasNewsForOthers =
    sharers.some(other => isManaged(other.pv) && !isTwinOf(pv, other.pv)) &&
    announcementsOn(pv).some(news => news.until > context.now && !hasNameOf(news, pv))
  return hasNewsForOthers && !switchedTwinFor(facts) ? waitForAnnouncedPv(pv, context) : undefined
}

/** All commit before one twin is switched: until a PV has, a hold or a restore on it can still win. */
export function deletedPvAhead(facts: Facts, context: Context): Pv | undefined {
  return otherDeletedPv(facts, context, pv => !isCommitted(pv) || outranks(pv, facts.pv))
}

export function waitForSharer(pv: Pv, other: Pv): Wait {
  return wait(notice('SharerWaits', { pv: volumeName(pv), other: other.name }))
}

/** The first that `matters` of the others that are on their way to destroying the storage, each volume once. */
function otherDeletedPv(facts: Facts, context: Context, matters: (other: Pv) => boolean): Pv | undefined {
  const kin = kinAmong(facts)
  return facts.sharers.find(
    ({ pv }) => speaksForItself(pv, kin(pv)) && !ownReasonToKeep(pv, context) && matters(pv),
  )?.pv
}

function speaksForItself(pv: Pv, kin: readonly Situation[]): boolean {
  return hasRole(pv, 'deleted') || (hasRole(pv, 'trashed') && !hasHeldOriginal(pv, kin))
}

/** Of two on one disk, the one whose twin is switched: the outermost path, then the lowest uid. */
function outranks(a: Pv, b: Pv): boolean {
  return covers(a, b) && (!covers(b, a) || a.uid < b.uid)
}
