// When a retained Volume is deleted by itself.
//
// As with a PV, the expiry in force is recorded while it is still in use. A retained Volume that meets a shorter one
// than it has on record, or whose time came while nobody could have kept it, gets a day's notice.

import type { Config } from '../config.ts'
import { changedMarks } from '../formats/annotations.ts'
import { ruleFor, tenantLimit } from '../formats/retention.ts'
import {
  DAY,
  formatDuration,
  formatTime,
  MINUTE,
  NEVER,
  parseDuration,
  parseExpiry,
  parseTime,
} from '../formats/time.ts'
import type { MergePatch } from '../formats/wire.ts'
import { notice, type Notice } from '../reasons.ts'
import { isHeld, isRetained, machineOwner, type Home, type SnapshotObject, type Volume } from './model.ts'
import { snapshotInProgress } from './purge.ts'
import { hasIdleSetting } from './settings.ts'

/** We come to a deadline within moments. If we are this late, IronCore's API was out, for the Volume's owner too. */
const LATE = 10 * MINUTE

export interface Lifetime {
  after: number
  /** Who says so, as a message calls it. Empty where nobody has said anything. */
  source: string
}

export type ExpiryStep =
  | { do: 'nothing'; until?: number }
  | { do: 'schedule'; patch: MergePatch; news: Notice | undefined }
  | { do: 'expire'; notice: Notice }

interface Moment {
  config: Config
  now: number
  /** A deadline before this passed while nobody watched. */
  staleBefore: number
  /** Those of the Volume's namespace, where they have been read. */
  snapshots?: readonly SnapshotObject[]
}

/**
 * A Volume has no trash, so what was set for tombstones, in the chart or on a namespace, never starts its expiry.
 * Under a rule it is its tenant's, as a claim is: it can lengthen the expiry up to the limit, but not shorten it.
 */
export function lifetimeOf(volume: Volume, home: Home | undefined, config: Config): Lifetime {
  if (isHeld(volume)) return { after: NEVER, source: 'its hold' }
  if (hasIdleSetting(volume)) return { after: NEVER, source: 'a key on it that may be a misspelt hold' }
  const own = said(volume.marks['expire-after'], 'its annotation')
  const rule = ruleFor(volume.namespace, config)
  if (rule?.expireAfter === undefined) return own ?? { after: NEVER, source: '' }

  const tenant =
    own ?? said(home?.mistakes.length ? 'never' : home?.settings['expire-after'], 'its namespace')
  const limit = tenantLimit(volume.namespace, config) ?? NEVER
  if (!tenant || Math.min(tenant.after, limit) <= rule.expireAfter) {
    return { after: rule.expireAfter, source: rule.name }
  }
  return tenant.after <= limit ? tenant : { after: limit, source: 'the value maxTenantRetention' }
}

/** An unreadable value asks for ever, and gets no more than that would, or a typo would be the way around a rule. */
function said(text: string | undefined, source: string): Lifetime | undefined {
  return text === undefined ? undefined : { after: parseExpiry(text).value ?? NEVER, source }
}

/** Only for a Volume that has no other edit due, so that its label `retained` is true. */
export function nextExpiryStep(volume: Volume, home: Home, moment: Moment): ExpiryStep {
  const { config, now, staleBefore, snapshots = [] } = moment
  if (!volume.ephemeral || volume.terminating) return { do: 'nothing' }
  const { marks } = volume
  const after = machineOwner(volume) ? NEVER : lifetimeOf(volume, home, config).after
  const since = isRetained(volume) && after !== NEVER ? parseTime(marks['retained-at']) : undefined
  const inForce = after === NEVER ? undefined : formatDuration(after)
  const record = (notBefore?: number, time?: string, news?: Notice): ExpiryStep | undefined => {
    const annotations = changedMarks(marks, {
      'expiry-in-force': inForce,
      'expiry-not-before': notBefore === undefined ? undefined : formatTime(notBefore),
      'expires-at': time,
    })
    return annotations && { do: 'schedule', patch: { metadata: { annotations } }, news }
  }
  if (since === undefined) return record() ?? { do: 'nothing' }

  const promised = parseTime(marks['expiry-not-before'])
  const isSurprise =
    after < (parseDuration(marks['expiry-in-force'] ?? '').value ?? NEVER) ||
    // No notice of ours is that long.
    (promised ?? 0) > now + DAY + LATE ||
    Math.max(since + after, promised ?? 0) < Math.max(staleBefore, now - LATE)
  const notBefore = isSurprise ? now + DAY : promised
  const time = formatTime(Math.max(since + after, notBefore ?? 0))
  const details = { ...volume, time }
  const news = notice(isSurprise ? 'VolumeExpiryNotice' : 'VolumeExpiryScheduled', details)
  const due = Date.parse(time)
  const change = record(notBefore, time, news)
  if (change || now < due) return change ?? { do: 'nothing', until: due }

  const snapshot = snapshotInProgress(volume, snapshots)
  if (snapshot === undefined) return { do: 'expire', notice: notice('VolumeExpired', details) }
  const later = formatTime(now + DAY)
  const wait = notice('VolumeExpiryWaits', { ...volume, snapshot, time: later })
  return record(now + DAY, later, wait) ?? { do: 'nothing' }
}
