// A disk is marked as displaced before its claim is deleted. If the restore dies in between, the claim goes on using
// the disk, and after a later accident it must not be passed over. So until the claim is deleted, the mark lapses.

import { formatTime, MINUTE, parseTime } from '../../formats/time.ts'
import { boundClaim } from '../model/holders.ts'
import { pinOn, pinRecord } from '../model/kinds.ts'
import type { Claim, Pv, Situation } from '../model/views.ts'

const LIFETIME = 10 * MINUTE

export function displacementRecord(claim: Claim, now: number): string {
  return `${pinRecord('Displaced', claim)} ${formatTime(now + LIFETIME)}`
}

/** Whether the mark is there, and will still be when the claim has been deleted. */
export function isMarkedDisplaced(pv: Pv, now: number): boolean {
  return pinOn(pv) === 'Displaced' && endOf(pv) > now + LIFETIME / 2
}

export function isBeingDisplaced(pv: Pv, now: number): boolean {
  return pinOn(pv) === 'Displaced' && endOf(pv) > now
}

export function displacementLapse(situation: Situation): number | undefined {
  const { pv } = situation
  const isInUse = boundClaim(situation)?.terminating === false
  return isInUse && pinOn(pv) === 'Displaced' ? endOf(pv) : undefined
}

function endOf({ records }: Pv): number {
  return parseTime(records.pinned?.split(' ')[2]) ?? 0
}
