// Verdicts on a change to a PV. What must hold while we are down is not here, but in the chart's admission policy.

import { parseBoolean } from '../../formats/text.ts'
import { formatTime, NEVER } from '../../formats/time.ts'
import { keyOf } from '../../formats/wire.ts'
import { notice, type Notice } from '../../reasons.ts'
import type { Verdict } from '../../verdict.ts'
import { liveHolder } from '../model/holders.ts'
import { keepRequest, objectionToPolicy, pinNotice, pinOwed, reasonToKeep } from '../model/keeping.ts'
import { pinning, pinRecord, RETAIN_LASTS } from '../model/pins.ts'
import { optsItselfOut, reclaimDelay } from '../model/preferences.ts'
import { problemsOn, unreadableSetting } from '../model/problems.ts'
import { changedRecords, recordsPatch } from '../model/records.ts'
import { hasRole, isLive, isManaged, isTwin, pinOn } from '../model/role.ts'
import { isTerminating } from '../model/scope.ts'
import { objectionToHandBack } from '../model/snapshots.ts'
import type { Claim, Context, Facts, Pv } from '../model/views.ts'
import { recordBriefly } from '../protect/recording.ts'
import { askedDeadline, deadlineAhead, describeDeadline } from '../reclaim/deadline.ts'
import { hasPin, waitForPin } from '../reclaim/pinning.ts'
import { waitForAnnouncedPv, waitForHold } from '../reclaim/waits.ts'

export interface UpdateVerdict extends Verdict {
  /** The write is accepted, but the PV stays Retain. */
  overruled?: Notice
  /** For the audit log, where the write itself does not show it. */
  action?: Notice
}

const STAYS_RETAIN = { spec: { persistentVolumeReclaimPolicy: 'Retain' } }

export function isServiceAccount(user: string): boolean {
  return user.startsWith('system:serviceaccount:')
}

/** Only new mistakes are refused, so that an old one blocks nobody else's write. */
export function checkValues(pv: Pv, before: Pv | undefined): Verdict {
  const old = before ? problemsOn(before) : []
  const problem = problemsOn(pv).find(each => !old.includes(each))
  if (problem) return { refusal: notice('BadValue', { problem }) }

  const { protect = '' } = pv.settings
  const optsOut = protect !== before?.settings.protect && parseBoolean(protect).value === false
  return optsOut && isTerminating(pv) ? { warnings: [notice('OptOutIgnored', { pv: pv.name })] } : {}
}

/** Lets go in the same write, so that a delete right behind an opt-out no longer finds our finalizer. */
export function admitOptOut(pv: Pv, { config }: Context): Verdict {
  const letsGo = isLive(pv) && optsItselfOut(pv)
  return letsGo ? { patch: recordBriefly('opted-out', pv, config) } : {}
}

export function checkClaimRef(pv: Pv, before: Pv): Verdict {
  const isOffered = hasRole(before, 'tombstone') && !pv.claimRef
  return isOffered ? { warnings: [notice('OfferedToAll', { pv: pv.name, class: pv.className })] } : {}
}

/** A managed PV is Retain already, so there the request is a `kubectl patch` that changes nothing. */
export function asksForRetain(pv: Pv, before: Pv, isBarePatch: boolean): boolean {
  // `adopt` and `restore` set Retain to protect the PV, and each writes a record along with it.
  const isCommand = (['adopted', 'decision', 'pin'] as const).some(
    name => pv.records[name] !== before.records[name],
  )
  const asks = isBarePatch ? isManaged(pv) : before.policy !== 'Retain' && !isCommand
  // The twin of a PV that is entering the trash may no longer hear of a pin.
  const isLeaving = isTerminating(pv) && (!isManaged(pv) || pv.records.trashed !== undefined)
  return asks && pv.policy === 'Retain' && !isTwin(pv) && !isLeaving
}

export function admitRetain(facts: Facts, context: Context): UpdateVerdict {
  const { pv } = facts
  // From now on it is as if it had come with Retain, so no opt-out makes it expire.
  const records = { 'original-policy': pv.records['original-policy'] && 'Retain', purged: undefined }
  const until = context.now + RETAIN_LASTS
  if ((pinOn(pv) ?? 'RetainRequested') !== 'RetainRequested') {
    // A restore's pin may be lifted again, and the request then counts.
    const former = pv.records['former-pin'] ?? pinRecord({ reason: 'RetainRequested', until }, pv.claimRef)
    return {
      patch: recordsPatch(pv, { ...records, ...(pinOn(pv) === 'AskedBack' && { 'former-pin': former }) }),
    }
  }
  const details = { pv: pv.name, time: formatTime(until) }
  const isHeeded = askedDeadline(facts, context) !== undefined
  return {
    patch: {
      metadata: {
        annotations: {
          ...changedRecords(pv.records, records),
          ...pinning(pv, { reason: 'RetainRequested', until }),
        },
      },
    },
    warnings: [notice(isHeeded ? 'RetainNoted' : 'RetainKeepsNothing', details)],
    action: notice('RetainRequested', details),
  }
}

/** `facts` are those of a PV that we do not manage, with its new policy. */
export function objectionToUnmanagedSwitch(facts: Facts): Notice | undefined {
  const { pv } = facts
  const annotation = pv.policy === 'Retain' ? undefined : keepRequest(pv)
  return annotation ? notice('SwitchKept', { pv: pv.name, annotation }) : objectionToPolicy(facts)
}

export function leavesRetain(pv: Pv, before: Pv): boolean {
  return isLive(before) && before.policy === 'Retain' && pv.policy !== 'Retain'
}

/**
 * `facts` are those of the PV as it would be, but with its old policy. To agree is to remove our finalizer and
 * name the version that was judged, without which the admission policy refuses the write.
 */
export function admitSwitch(facts: Facts, user: string, context: Context): UpdateVerdict {
  const { pv, holders } = facts
  const { config } = context
  const isController = isServiceAccount(user)
  const mustStay = reasonNotToSwitch(facts, context)
  const isDone = !mustStay && isForTheTrash(facts, isController, context)
  // The switch may be no more than what a manifest in Git has always said.
  const doubt = isDone ? pinOwed(facts, context) : undefined
  if (isDone && !doubt) return purge(facts, context)
  const unsafe = mustStay ?? (doubt && pinNotice(doubt, facts, context))
  const unwise = config.trustedUsers.includes(user)
    ? undefined
    : objectionToSwitch(facts, isController, context)
  const denied = config.guard === 'deny' ? unwise : undefined
  const objection = unsafe ?? objectionToHandBack(facts) ?? denied

  if (!objection) {
    const patch = recordBriefly('handed-back', pv, config, { 'switch-agreed': pv.resourceVersion })
    return {
      patch,
      warnings: [unwise, notice('SwitchDestroys', { pv: pv.name })].filter(each => each !== undefined),
    }
  }
  // A refusal is for a person. A controller sees only an error, and stops.
  if (!isController || 'hold' in pv.settings || optsItselfOut(pv) || (mustStay && holders.length === 0)) {
    return { refusal: objection }
  }
  const way = denied && !unsafe ? 'To let that user have its way, add it to trustedUsers.' : objection.message
  const overruled = notice('SwitchIgnored', { pv: pv.name, user, way })
  return { patch: STAYS_RETAIN, warnings: [overruled], overruled }
}

/** The switch means that the volume is done with: its claim has gone, or is going. */
function isForTheTrash(facts: Facts, isController: boolean, context: Context): boolean {
  return (
    facts.pv.claimRef?.uid !== undefined &&
    !optsItselfOut(facts.pv) &&
    !claimInTheWay(facts, isController, context) &&
    (hasUndo(facts, context) || facts.snapshots.length > 0)
  )
}

/** The sweeper deletes a tombstone that is purged. */
function purge(facts: Facts, context: Context): Verdict {
  const { pv, snapshots } = facts
  const deadline = describeDeadline(deadlineAhead(facts, context))
  const when = snapshots.length > 0 ? 'once its snapshots are gone, and any delay has passed' : deadline
  return {
    patch: { ...recordsPatch(pv, { purged: pv.uid }), ...STAYS_RETAIN },
    warnings: [notice('SwitchTrashes', { pv: pv.name, when })],
  }
}

/** Nobody checks after us, so whatever would keep the disk of a deleted PV forbids the switch. */
function reasonNotToSwitch(facts: Facts, context: Context): Notice | undefined {
  const { pv } = facts
  const unsafe = (why: string): Notice => notice('SwitchUnsafe', { pv: pv.name, why })
  const stopped =
    waitForHold(pv) ?? (liveHolder(facts) || hasPin('guess', pv) ? undefined : waitForPin(pv, facts, context))
  if (stopped) return stopped.notice
  const kept = reasonToKeep(facts, context)
  if (kept) return unsafe(kept.message)
  const doubt = pinOwed(facts, context)
  if (doubt === 'Contained' || doubt === 'MaybeShared') {
    return unsafe(pinNotice(doubt, facts, context).message)
  }
  // Even a deleted sharer may still be in use, and Kubernetes would not wait for it.
  const other = facts.sharers.find(sharer => !hasRole(sharer.pv, 'retired'))?.pv.name
  if (other) return unsafe(notice('SharerWaits', { pv: pv.name, other }).message)
  const announced = waitForAnnouncedPv(pv, context)
  if (announced) return unsafe(announced.notice.message)

  const problem = unreadableSetting(facts, context.config)
  if (problem) return unsafe(notice('InvalidSetting', { pv: pv.name, problem }).message)
  const isForEver = reclaimDelay(facts, context.config).value === NEVER && !optsItselfOut(facts.pv)
  return isForEver && facts.holders.length === 0 ? unsafe('Its reclaim-delay is never.') : undefined
}

function objectionToSwitch(facts: Facts, isController: boolean, context: Context): Notice | undefined {
  const { pv } = facts
  if (optsItselfOut(facts.pv)) return undefined
  const claim = claimInTheWay(facts, isController, context)
  if (claim) return notice('SwitchInUse', { pv: pv.name, claim: keyOf(claim) })
  return hasUndo(facts, context) ? notice('SwitchSkipsTrash', { pv: pv.name }) : undefined
}

/** A controller goes on reconciling while its namespace is deleted, which is just when Retain matters. */
function claimInTheWay(facts: Facts, isController: boolean, { config }: Context): Claim | undefined {
  return isController || reclaimDelay(facts, config).value === NEVER ? facts.holders[0] : liveHolder(facts)
}

function hasUndo(facts: Facts, { config }: Context): boolean {
  return config.trash && reclaimDelay(facts, config).value > 0
}
