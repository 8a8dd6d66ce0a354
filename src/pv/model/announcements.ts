// Admission announces a new PV to the PVs whose reclaim could destroy its storage, in one record on each.

import { formatTime, MINUTE, parseTime, SECOND } from '../../formats/time.ts'
import { digestOf } from './memory.ts'
import type { RecordName, Records } from './records.ts'
import type { Claim, Pv } from './views.ts'

/** Twice as long as the API server lets a request run. */
const TIME_TO_ARRIVE = 2 * MINUTE
/** Anyone who reaches the webhook can announce a PV, and must not fill another's annotations that way. */
const MOST_RECORDS = 200
const CLAIM_UID = /^[\w-]{0,39}[a-z0-9]$/i

export interface Announcement {
  record: RecordName
  /** The new PV is stored by then, or never. */
  until: number
  /** The digest of its name. */
  newcomer: string | undefined
}

export function announcement({ name, claimRef }: Pv, to: Pv, now: number): Records {
  const until = formatTime(now + TIME_TO_ARRIVE)
  if (Object.keys(to.records).length >= MOST_RECORDS) return { 'wanted-more': until }
  const claim = claimRef?.uid ?? ''
  return {
    [`wanted-${CLAIM_UID.test(claim) ? claim : digestOf(name).slice(1)}`]: `${until} ${digestOf(name)}`,
  }
}

export function announcementsOn({ records }: Pv): Announcement[] {
  return Object.keys(records)
    .filter(name => name.startsWith('wanted-'))
    .map(name => {
      const [until, newcomer] = records[name as RecordName]?.split(' ') ?? []
      return { record: name as RecordName, until: parseTime(until) ?? 0, newcomer }
    })
}

export function wasAnnouncedFor({ uid }: Claim, { records }: Pv): boolean {
  return `wanted-${uid}` in records
}

export function hasNameOf({ newcomer }: Announcement, pv: Pv): boolean {
  return newcomer === digestOf(pv.name)
}

/** An older PV of that name is the one that the newcomer is to replace. Times are in whole seconds. */
export function isAbout(news: Announcement, pv: Pv): boolean {
  return hasNameOf(news, pv) && pv.createdAt >= news.until - TIME_TO_ARRIVE - SECOND
}
