// Verdicts on Volumes.

import type { Config } from '../config.ts'
import { formatDuration, MINUTE, parseExpiry, parseTime } from '../formats/time.ts'
import { keyOf } from '../formats/wire.ts'
import { notice, type Notice } from '../reasons.ts'
import type { Verdict } from '../verdict.ts'
import { appliedToVolume } from './applied.ts'
import { volumePatch } from './edit.ts'
import { lifetimeOf } from './expiry.ts'
import {
  holdNotice,
  isHeld,
  originOf,
  readVolume,
  type Home,
  type Machine,
  type Volume,
  type VolumeObject,
} from './model.ts'
import { defaultPolicy, requestedPolicy, storedPolicy } from './policy.ts'
import { CLOCKS, expiryProblem, idleOnVolume } from './settings.ts'
import { isDropped, mustStay, templateFor, type VolumeFacts } from './step.ts'

/** Those who delete a Volume because its Machine no longer wants it. */
export const COLLECTORS = [
  /^system:serviceaccount:kube-system:generic-garbage-collector$/,
  // Without --use-service-account-credentials every controller goes by this name, the namespace's too.
  /^system:kube-controller-manager$/,
  // It deletes from its cache and with no precondition, so it may not have seen that the owner is gone.
  /ironcore-controller-manager$/,
]

/** Within this time a controller's watch has brought the news, or has timed out and begun again. */
const LONGEST_LAG = 10 * MINUTE

interface Surroundings {
  home: Home | undefined
  config: Config
  /** The Machine that owns it. */
  owner?: Machine
}

export function admitVolume(
  object: VolumeObject,
  old: VolumeObject | undefined,
  around: Surroundings,
): Verdict {
  const { home, config, owner } = around
  const [volume, before] = [readVolume(object), old && readVolume(old)]
  const warnings = idleOnVolume(object, old)
  const hold = holdNotice(volume)
  const tooLate = { refusal: notice('TooLateForVolume', volume) }
  if (hold && before?.terminating && !isHeld(before)) return tooLate
  if (!volume.ephemeral) return { warnings }

  const applied = appliedToVolume(object)
  const field = volume.spelling.field ?? (applied === appliedToVolume(old) ? undefined : applied)
  const { value, problem } = requestedPolicy({ ...volume.spelling, field }, before?.spelling, '')
  if (problem !== undefined) return { refusal: notice('BadValue', { problem }) }
  if (before && volume.marks['expire-after'] !== before.marks['expire-after']) {
    const unreadable = expiryProblem(volume.marks)
    if (unreadable) return { refusal: notice('BadValue', { problem: unreadable }) }
    warnings.push(...overruled(volume, around))
  }
  const switchesTo = before && value !== storedPolicy(before.spelling) ? value : undefined
  if (hold && switchesTo === 'Delete') return { refusal: hold }
  if (!hold && switchesTo === 'Retain' && (volume.terminating || home?.terminating)) return tooLate

  const template = owner && templateFor(volume, owner)
  // IronCore may have copied an older template, or one whose field it had dropped.
  const asked = !before && template === 'Retain' ? template : value
  const wanted = hold ? 'Retain' : asked
  // An older Volume with no policy is left to the sweeper, which can see its Machine's template.
  if (before && !wanted) return { warnings }
  if (hold && value === 'Delete') warnings.push(notice('HoldRetainsVolume', volume))

  const policy = wanted ?? defaultPolicy(home, config)
  const annotations = {
    ...Object.fromEntries(CLOCKS.map(key => [key, before?.marks[key]])),
    ...(!before && { 'inherited-policy': volume.marks['inherited-policy'] ?? asked ?? 'none' }),
    // An earlier change of the template, which the sweeper has yet to see, must not undo this one.
    ...(switchesTo === 'Retain' && template && { 'inherited-policy': template }),
  }
  const patch = volumePatch(volume, { policy, origin: originOf(volume), annotations })
  return {
    patch: patch ?? (volume.spelling.field ? undefined : { spec: { reclaimPolicy: policy } }),
    warnings,
  }
}

function overruled(volume: Volume, { home, config }: Surroundings): Notice[] {
  const asked = parseExpiry(volume.marks['expire-after'] ?? '').value
  const { after, source } = lifetimeOf(volume, home, config)
  return asked === undefined || asked === after
    ? []
    : [notice('VolumeExpiryOverruled', { ...volume, after: formatDuration(after), source })]
}

export function isCollector(username: string = ''): boolean {
  return COLLECTORS.some(collector => collector.test(username))
}

export interface DeleteOptions {
  propagationPolicy?: string
  preconditions?: { resourceVersion?: string }
}

/** As IronCore's controller sends it. kubectl always names a propagation, and `purge` the version that it judged. */
export function isBareDelete(options: DeleteOptions | null | undefined): boolean {
  return !options?.propagationPolicy && !options?.preconditions?.resourceVersion
}

/** For a bare DELETE by anyone else, who may be IronCore's controller under another name. */
export function admitBareDelete(facts: VolumeFacts, home: Home | undefined, now: number): Verdict {
  const since = parseTime(facts.volume.marks['retained-at']) ?? now
  return isDropped(facts) && now < since + LONGEST_LAG ? admitCollection(facts, home) : {}
}

/** For a DELETE by a collector. */
export function admitCollection(facts: VolumeFacts, home: Home | undefined): Verdict {
  const keep = mustStay(facts) && home?.terminating === false
  return keep ? { refusal: notice('CollectionRefused', { volume: keyOf(facts.volume) }) } : {}
}
