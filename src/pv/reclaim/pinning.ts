// Setting and lifting the pin of a deleted PV, or of a twin in the trash.

import { formatTime } from '../../formats/time.ts'
import { notice } from '../../reasons.ts'
import { ownReasonToKeep, pinNotice, pinOwed, reasonToKeep } from '../model/keeping.ts'
import { isLiftedOnlyByName, pinning, PINS, type PinReason } from '../model/pins.ts'
import { recordsPatch, withRecords, type Records } from '../model/records.ts'
import { isCommitted, isInCharge, isTwin, pinOn } from '../model/role.ts'
import { recording, wait, type Step, type Wait } from '../model/steps.ts'
import { retirement, volumeName } from '../model/twins.ts'
import type { Context, Facts, Pv } from '../model/views.ts'
import { askedDeadline, formatDeadline } from './deadline.ts'

/** The pin of `pv`, which is the PV of `facts` or its twin. */
export function waitForPin(pv: Pv, facts: Facts, context: Context): Wait | undefined {
  const reason = pinOn(pv)
  return reason && wait(pinNotice(reason, facts, context))
}

export function hasPin(kind: (typeof PINS)[PinReason]['kind'], pv: Pv | undefined): boolean {
  const reason = pv && pinOn(pv)
  return reason !== undefined && PINS[reason].kind === kind
}

/** A pin that any purge lifts gives way to one that takes a purge by name. */
export function storePinOwed(facts: Facts, context: Context): Step | undefined {
  const { pv } = facts
  const present = pinOn(pv)
  // Where its disk is to stay anyway, only a firm pin keeps it listed.
  const mustStand = isLiftedOnlyByName(present) || (hasPin('firm', pv) && ownReasonToKeep(pv, context))
  const reason = mustStand ? undefined : pinOwed(facts, context)
  const isNews = reason !== undefined && (!present || isLiftedOnlyByName(reason))
  return isNews ? { do: 'edit', patch: { metadata: { annotations: pinning(pv, { reason }) } } } : undefined
}

/** The pin that a PV has, or would get, if it were deleted now. */
export function pinOnceDeleted(facts: Facts, context: Context): Wait | undefined {
  const { pv } = facts
  if (hasPin('firm', pv)) return waitForPin(pv, facts, context)
  if (reasonToKeep(facts, context)) return undefined
  const reason = pinOwed(facts, context) ?? (isOverruledByNoDelay(facts, context) ? undefined : pinOn(pv))
  return reason && wait(pinNotice(reason, facts, context))
}

/** After a purge. The delay then starts again. */
export function liftPinsOfDeletedPv(facts: Facts, twin: Pv | undefined, context: Context): Step | undefined {
  const { pv } = facts
  const isPurged = pv.records.purged === pv.uid
  // A restore that a purge has overtaken may still pin the twin, and after the commit no command lifts that.
  const isOvertaken = isCommitted(pv) && twin !== undefined && pinOn(twin) === 'AskedBack'
  if (twin && pinOn(twin) && (isPurged || isOvertaken)) {
    // One that a restore made is not ours to destroy a disk with, and makes way for a new one.
    const patch =
      isInCharge(twin) || hasPin('doubt', twin) ? recordsPatch(twin, { pin: undefined }) : retirement(twin)
    return { do: 'edit', target: twin, patch }
  }
  if (isPurged) return recording(pv, { ...lifted(pv), paused: 'true' }, notice('Purged', { pv: pv.name }))
  return isOverruledByNoDelay(facts, context) ? recording(pv, { pin: undefined }) : undefined
}

/** After a purge it is as if its original had been deleted just now. */
export function liftPinOfTwin(facts: Facts, context: Context): Step | undefined {
  const { pv: twin } = facts
  if (twin.records.purged !== twin.uid) return undefined
  const records = {
    ...lifted(twin),
    tie: twin.uid,
    'deleted-at': formatTime(context.now),
    'not-before': undefined,
  }
  const deadline = formatDeadline(askedDeadline(withRecords(facts, records), context) ?? context.now)
  return recording(twin, { ...records, deadline }, notice('Purged', { pv: volumeName(twin) }))
}

/**
 * The policy refuses a user's pin after the commit. So this one is our own, or was asked for first, by someone whom
 * we heard too late.
 */
export function takeBackCommit(pv: Pv): Step | undefined {
  return isCommitted(pv) && pinOn(pv) ? recording(pv, { reclaiming: undefined, twin: undefined }) : undefined
}

/** `overruled` keeps the same doubt from pinning it again. */
function lifted({ uid }: Pv): Records {
  return { pin: undefined, purged: undefined, overruled: uid }
}

function isOverruledByNoDelay(facts: Facts, context: Context): boolean {
  return !isTwin(facts.pv) && hasPin('guess', facts.pv) && askedDeadline(facts, context) === undefined
}
