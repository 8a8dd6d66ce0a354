// What `list` knows of each volume, its order, and its form as data.

import type { Gatherer } from '../../facts/gatherer.ts'
import type { Entry, Outlook } from '../../facts/inventory.ts'
import { formatTime, NEVER } from '../../formats/time.ts'
import { blindSpotOf, type BlindSpot } from '../../pv/blind-spots.ts'
import { shadowingClaim } from '../../pv/model/holders.ts'
import { keepRequest, pinTermsOf } from '../../pv/model/keeping.ts'
import type { PinTerms } from '../../pv/model/pins.ts'
import { shownPin } from '../../pv/pinned.ts'
import { scheduleExpiry } from '../../pv/protect/expiry.ts'
import { formatDeadline } from '../../pv/reclaim/deadline.ts'

export type Preview = Outlook | 'KeepsDisk'

export interface Row extends Entry {
  pinTerms?: PinTerms
  blindSpot?: BlindSpot
  /** Its claim has been created again, on another disk. */
  shadowed?: boolean
  /** Only in a preview. */
  preview?: Preview
}

export function rowOf(entry: Entry, isPreview: boolean, gatherer: Gatherer): Row {
  const { pv } = entry
  const preview = isPreview ? entry.outlook() : undefined
  if (!pv) return { ...entry, preview }
  const context = gatherer.context()
  const wouldBeOurs = preview !== undefined && preview !== 'Unprotected'
  const wouldExpire = wouldBeOurs && entry.state === 'Tombstone'
  const previewedExpiry = wouldExpire ? scheduleExpiry(gatherer.cached(pv), context).expiresAt : undefined
  return {
    ...entry,
    preview: preview === 'Destroyable' && keepRequest(pv) ? 'KeepsDisk' : preview,
    pinTerms: entry.pin && pinTermsOf(gatherer.situationOf(pv), context),
    blindSpot: wouldBeOurs ? undefined : blindSpotOf(gatherer.situationOf(pv), context),
    shadowed: entry.state === 'Tombstone' && shadowingClaim(gatherer.situationOf(pv)) !== undefined,
    expiresAt: isPreview ? previewedExpiry : entry.expiresAt,
  }
}

export type Grouping = { by: 'namespace' | 'class' } | { by: 'label'; key: string }

/** A claim that only waits for its PV does not use it yet. */
export function isInUse({ state, pv }: Entry): boolean {
  return state === 'InUse' && pv?.phase !== 'Released'
}

/** When it next moves towards destruction by itself. */
export function dueAt({ deadline, expiresAt }: Entry): number {
  return deadline ?? expiresAt ?? NEVER
}

export const SORT_VALUES = {
  name: row => row.name,
  state: row => row.state,
  claim: row => row.claim ?? '',
  class: row => row.className,
  size: row => row.bytes,
  age: row => -row.since,
  deadline: dueAt,
} satisfies Record<string, (row: Row) => string | number>

export type SortKey = keyof typeof SORT_VALUES

export function byColumn(key: SortKey): (first: Row, second: Row) => number {
  return (first, second) => {
    const [a, b] = [SORT_VALUES[key](first), SORT_VALUES[key](second)]
    return typeof a === 'string' ? a.localeCompare(String(b)) : Number(a > Number(b)) - Number(a < Number(b))
  }
}

export function toItem(row: Row): object {
  const { kind, name, namespace, state, claim, size, bytes, expiresAt, deadline, waiting } = row
  return {
    kind,
    name,
    twin: row.object === name ? undefined : row.object,
    namespace,
    state,
    claim,
    class: row.className,
    size,
    bytes,
    driver: row.pv?.driver,
    handle: row.pv?.handle,
    since: formatTime(row.since),
    protected: row.protected,
    held: row.hold !== undefined,
    hold: row.hold,
    pin: shownPin(row),
    displaced: row.pin === 'Displaced',
    shadowed: row.shadowed === true,
    expiresAt: expiresAt === undefined ? undefined : formatTime(expiresAt),
    deadline: deadline === undefined ? undefined : formatDeadline(deadline),
    waiting: waiting && { reason: waiting.reason, message: waiting.message },
    unprotected: row.blindSpot,
    afterInstall: row.preview,
  }
}
