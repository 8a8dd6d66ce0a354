// A new PV on storage that is about to be destroyed, or just was.
//
// Before the switch the newcomer wins: admission announces it to the PVs on that storage, which voids any write
// that is on its way and holds their reclaim until the sweeper can see the new PV.
//
// After the switch it is refused. But a provisioner has by then made or found the storage, and posts the same PV
// again without making it anew. So the finished clone stays, and goes on refusing, while such a claim waits.

import { HOUR, parseTime } from '../../formats/time.ts'
import type { MergePatch } from '../../formats/wire.ts'
import { notice, type Notice } from '../../reasons.ts'
import { announcement, announcementsOn, hasNameOf, isAbout, wasAnnouncedFor } from '../model/announcements.ts'
import { boundClaim } from '../model/holders.ts'
import { ownReasonToKeep } from '../model/keeping.ts'
import { isCommitted, isManaged, isReclaimedByKubernetes, isTerminating } from '../model/kinds.ts'
import { asAnnotations, recordsPatch } from '../model/records.ts'
import type { Step, Wait } from '../model/steps.ts'
import { covers, isFixedPlace, mayCover } from '../model/storage/identity.ts'
import {
  isClone,
  isFinished,
  isParking,
  isSpent,
  isTwin,
  isTwinOf,
  isWaitingTwin,
  volumeName,
} from '../model/twins.ts'
import type { Claim, Context, Facts, Pv, Situation } from '../model/views.ts'
import { isDeleted } from './sharers.ts'
import { wanted } from './waits.ts'

/** A provisioner's back-off grows to 1,000 seconds. */
const TIME_TO_POST_AGAIN = HOUR

export function isOnItsWayOut(other: Pv, newcomer: Pv, context: Context): boolean {
  // An undelete must work even where another policy refuses our writes.
  const isComingBack = other.records.kept !== undefined && newcomer.records['created-at'] !== undefined
  if (isSpent(other) || isParking(other) || isComingBack) return false
  return isDeleted(other, context) || isWaitingTwin(other) || isClone(other)
}

/** A live PV that could be deleted, and take the newcomer's storage with it, before the newcomer is stored. */
export function mayOvertake(other: Pv, newcomer: Pv, context: Context): boolean {
  const claim = other.claimRef?.uid
  const isPostedAgain =
    other.name === newcomer.name && claim !== undefined && claim === newcomer.claimRef?.uid
  const isDestroyable = isManaged(other, context.config) && !ownReasonToKeep(other, context)
  return isDestroyable && !isTerminating(other) && mayCover(other, newcomer) && !isPostedAgain
}

export function wantedBy(newcomer: Pv, other: Pv, { now }: Context): MergePatch {
  return { metadata: { uid: other.uid, annotations: asAnnotations(announcement(newcomer, other, now)) } }
}

/** A stored PV speaks for itself. On a twin, the news of one that never came stays for the sake of its claim. */
export function forgetAnnouncements({ pv, sharers }: Facts, { now }: Context): Step | undefined {
  if (isClone(pv) || isSpent(pv)) return undefined
  const isLive = !isTerminating(pv) && !isTwin(pv)
  const past = announcementsOn(pv).filter(
    news =>
      (isLive && news.until <= now) ||
      sharers.some(other => isAbout(news, other.pv) && !isTwinOf(pv, other.pv)),
  )
  if (past.length === 0) return undefined
  return {
    do: 'edit',
    patch: recordsPatch(pv, Object.fromEntries(past.map(news => [news.record, undefined]))),
  }
}

/** Of many PVs on one disk only one may have heard. It must not take the news with it, unless it is in the way. */
export function stayWithNews({ pv, sharers }: Facts, context: Context): Wait | undefined {
  const isForOthers =
    sharers.some(other => isManaged(other.pv, context.config) && !isTwinOf(pv, other.pv)) &&
    announcementsOn(pv).some(news => news.until > context.now && !hasNameOf(news, pv))
  return isForOthers ? wanted(pv, context) : undefined
}

/** Why the newcomer cannot be let in beside `other`, as that is stored now. */
export function objectionToNewcomer(newcomer: Situation, other: Pv, context: Context): Notice | undefined {
  const { pv } = newcomer
  if (!isClone(other) || isSpent(other)) return undefined
  if (!isFinished(other, context.config)) {
    return notice('StorageBeingReclaimed', { pv: pv.name, other: other.name })
  }
  const claim = boundClaim(newcomer)
  const isLater = claim && claim.createdAt > destroyedBy(other) && !wasAnnouncedFor(claim, other)
  return isLater || !covers(other, pv) ? undefined : notice('StorageDestroyed', { pv: volumeName(other) })
}

/** The claims whose provisioner may hold a PV for the storage that this finished clone has destroyed. */
export function claimsAtRisk({ pv: clone, provisioning }: Facts, { now }: Context): Claim[] {
  const { claimRef } = clone
  const end = destroyedBy(clone)
  // Its PV may not have reached us at all, if we were down.
  const mayLandHere = (claim: Claim): boolean =>
    now < end + TIME_TO_POST_AGAIN &&
    claim.className === clone.className &&
    (isFixedPlace({ ...clone, name: volumeName(clone) }) ||
      (claim.namespace === claimRef?.namespace && claim.name === claimRef.name))
  return provisioning.filter(
    claim => wasAnnouncedFor(claim, clone) || (claim.createdAt <= end && mayLandHere(claim)),
  )
}

/** The PVs that came onto a clone's storage unchecked, and before its driver was known to be done. */
export function intruders({ pv: clone, sharers }: Facts): Situation[] {
  return sharers.filter(({ pv, holders, attachments }) => {
    if (isTwin(pv) || isCommitted(pv) || isReclaimedByKubernetes(pv)) return false
    const isInUse = holders.length > 0 || attachments.length > 0
    return (isInUse || !isTerminating(pv)) && pv.createdAt <= destroyedBy(clone)
  })
}

/** A clone's deletionTimestamp does not tell: anyone may have deleted it before its driver had begun. */
function destroyedBy(clone: Pv): number {
  return parseTime(clone.records['finished-at']) ?? Infinity
}
