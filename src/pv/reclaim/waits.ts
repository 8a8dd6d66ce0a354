// What a deleted PV, or a twin in the trash, waits for on its own account.

import { quote } from '../../formats/text.ts'
import { DAY, formatTime, NEVER } from '../../formats/time.ts'
import { keyOf } from '../../formats/wire.ts'
import { notice } from '../../reasons.ts'
import { announcementsOn } from '../model/announcements.ts'
import { holdsBriefly } from '../model/holders.ts'
import { pinOwed, reasonToKeep } from '../model/keeping.ts'
import { unreadableSetting } from '../model/problems.ts'
import { isCommitted, isWaitingTwin, pinOn, standsForDeletedPv } from '../model/role.ts'
import { wait, type Wait } from '../model/steps.ts'
import { twinOf, volumeName } from '../model/twins.ts'
import type { Claim, Context, Facts, Pv, Situation } from '../model/views.ts'
import {
  askedDeadline,
  comingDeadline,
  deadlineAhead,
  deadlineInForce,
  deletionTime,
  describeDeadline,
} from './deadline.ts'

export function waitForHold(pv: Pv): Wait | undefined {
  const { hold: why } = pv.settings
  return why === undefined
    ? undefined
    : wait(notice('Held', { pv: volumeName(pv), object: pv.name, why: quote(why) }))
}

/** The first that the PV or its twin has. */
export function onPvOrTwin<T>(stop: (pv: Pv) => T | undefined, { pv, sharers }: Facts): T | undefined {
  const twin = twinOf(pv, sharers)
  return stop(pv) ?? (twin && stop(twin))
}

/** The end of a brief hold counts from the deletion, since a tenant can make the claim anew at any time. */
export function waitForClaim(claim: Claim, situation: Situation, context: Context): Wait | undefined {
  const { pv } = situation
  const details = { pv: volumeName(pv), claim: keyOf(claim) }
  const until =
    standsForDeletedPv(pv) && holdsBriefly(claim, pv, context.config)
      ? (askedDeadline(situation, context) ?? deletionTime(pv, context)) + DAY
      : NEVER
  if (until === NEVER) return wait(notice('ClaimHolds', details))
  return until > context.now
    ? wait(notice('ClaimWaits', { ...details, time: formatTime(until) }), until)
    : undefined
}

export function waitForUsers(situation: Situation, context: Context): Wait | undefined {
  const { pv, holders, attachments } = situation
  const [name, attachment] = [volumeName(pv), attachments[0]]
  const claim = holders.find(each => !holdsBriefly(each, pv, context.config)) ?? holders[0]
  const held = claim && waitForClaim(claim, situation, context)
  if (held) return held
  // The provisioner checks attachments by PV name, so it would let the twin through.
  return (
    attachment &&
    wait(notice('StillAttached', { pv: name, node: attachment.node, attachment: attachment.name }))
  )
}

export function waitForSnapshots({ pv, snapshots }: Situation): Wait | undefined {
  const [snapshot] = snapshots.map(({ name }) => name).toSorted()
  return snapshot === undefined
    ? undefined
    : wait(notice('SnapshotsRemain', { pv: volumeName(pv), snapshot }))
}

export function waitForMistake(situation: Situation, { config }: Context): Wait | undefined {
  const problem = isCommitted(situation.pv) ? undefined : unreadableSetting(situation, config)
  return problem === undefined
    ? undefined
    : wait(notice('InvalidSetting', { pv: situation.pv.name, problem }))
}

export function waitForDeadline(situation: Situation, context: Context): Wait | undefined {
  const { pv } = situation
  const until = isCommitted(pv) ? undefined : deadlineAhead(situation, context)
  if (until === undefined) return undefined
  const details = { pv: volumeName(pv), when: describeDeadline(until) }
  return wait(notice(isWaitingTwin(pv) ? 'InTrash' : 'ReclaimDelayed', details), until)
}

/** Admission has let in a new PV on this storage, which may not be stored yet. See newcomers.ts. */
export function waitForAnnouncedPv(pv: Pv, { now }: Context): Wait | undefined {
  const until = Math.max(0, ...announcementsOn(pv).map(news => news.until))
  return until > now
    ? wait(notice('StorageWanted', { pv: volumeName(pv), time: formatTime(until) }), until)
    : undefined
}

export function waitForTwin(twin: Pv): Wait {
  return wait(notice('TwinNotReady', { pv: volumeName(twin), twin: twin.name }))
}

/** When the disk of a deleted PV or a twin is to go, as people are told. It may have passed, or be NEVER. */
export function shownDeadline(facts: Facts, context: Context): number | undefined {
  const isStopped =
    onPvOrTwin(waitForHold, facts) ??
    onPvOrTwin(pinOn, facts) ??
    waitForSnapshots(facts) ??
    reasonToKeep(facts, context) ??
    pinOwed(facts, context)
  if (!standsForDeletedPv(facts.pv) || isStopped) return undefined
  return comingDeadline(facts, context) ?? deadlineInForce(facts, context) ?? context.now
}
