// A pin is a reason why a volume has no deadline and no expiry. It is stored as `REASON [CLAIM-UID [TIME]]`.

import { PREFIX } from '../../formats/annotations.ts'
import { DAY, formatTime, parseTime } from '../../formats/time.ts'
import { notice, type Notice } from '../../reasons.ts'
import { asAnnotations, changedRecords, FORMAT } from './records.ts'
import type { Pv } from './views.ts'

/**
 * `firm`: someone wants this very volume, so it stays though its disk would anyway.
 * `doubt`: it stays unless its disk is safe without it, as when another PV has taken that over.
 * `guess`: a doubt about what a plain delete meant, which any `purge`, or having no delay, overrules.
 */
export const PINS = {
  AskedBack: { kind: 'firm', why: 'a restore or undelete has asked for it back' },
  Displaced: { kind: 'firm', why: 'a restore swapped it out, and it may hold new writes' },
  Uninstalled: { kind: 'firm', why: 'an uninstall left it in the trash' },
  HandedOver: { kind: 'firm', why: 'an export handed its disk over to another cluster' },
  /** Never stored: it is the pin of a twin in the trash that was not put in charge here. */
  FromBackup: { kind: 'firm', why: 'its twin came from a backup' },
  RetainRequested: {
    kind: 'guess',
    why: 'someone set it to Retain, as one does to move a disk to another cluster',
  },
  Declared: {
    kind: 'guess',
    why: 'it came under a tool such as Helm, Flux or Argo CD, which prunes what leaves Git',
  },
  DriverRefused: { kind: 'doubt', why: 'its driver found the disk in use, perhaps by another cluster' },
  MaybeDestroyed: {
    kind: 'doubt',
    why: 'its twin was deleted as its reclaim was called off, which a provisioner does once the disk is destroyed',
  },
  Contained: {
    kind: 'doubt',
    why: 'another PV has pointed at storage that holds its own, lies in it, or may be the same',
  },
  MaybeShared: {
    kind: 'doubt',
    why: 'its class can give one directory to several PVs, and we cannot tell which this is',
  },
  NeedsOwnName: {
    kind: 'doubt',
    why: 'its driver deletes by the name of the PV, which a twin does not have',
  },
} as const

export type PinReason = keyof typeof PINS

export interface Pin {
  reason: PinReason
  /** When a `RetainRequested` pin ends if its PV is not deleted, or `Displaced` becomes `AskedBack` if its claim is not. */
  until?: number
}

/** How long before a delete a request for Retain counts. */
export const RETAIN_LASTS = 7 * DAY

export const ASKED_BACK: Pin = { reason: 'AskedBack' }

export function isLiftedOnlyByName(reason: PinReason | undefined): boolean {
  return (
    reason === 'AskedBack' ||
    reason === 'Displaced' ||
    (reason !== undefined && PINS[reason].kind === 'doubt')
  )
}

/** What an uninstall leaves is as hard to purge as it was before. */
export function pinAfterUninstall(reason: PinReason | undefined): PinReason {
  return reason && isLiftedOnlyByName(reason) ? reason : 'Uninstalled'
}

/** One that cannot be read keeps the disk too. */
export function pinReasonOf(word: string): PinReason {
  return Object.hasOwn(PINS, word) ? (word as PinReason) : 'AskedBack'
}

/** A pin ends when another claim gets the PV. */
export function storedPin({ records, deletedAt = 0 }: Pv, claimUid: string | undefined): Pin | undefined {
  const [word, uid, time] = records.pin?.split(' ') ?? []
  if (word === undefined || (claimUid !== undefined && claimUid !== uid)) return undefined
  const reason = pinReasonOf(word)
  const until = parseTime(time)
  return reason === 'RetainRequested' && deletedAt > (until ?? Infinity) ? undefined : { reason, until }
}

export function pinRecord({ reason, until }: Pin, claim: { uid?: string } | undefined): string {
  return [reason, claim?.uid, until && formatTime(until)].join(' ').trim()
}

/** The annotations that pin a PV, whatever purge came before. The format makes a sweeper wait that is too old to read them. */
export function pinning(
  pv: Pv,
  pin: Pin,
  claim: { uid?: string } | undefined = pv.claimRef,
): Record<string, string | null> {
  const records = { pin: pinRecord(pin, claim), format: pv.records.format ?? String(FORMAT) }
  return { ...asAnnotations(records), ...changedRecords(pv.records, { purged: undefined }) }
}

/** What the way to destroy a pinned disk depends on, where that is known. */
export interface PinTerms {
  /** The PV or twin that stands for the volume. */
  object?: string
  /** The annotations on it that ask for the disk to stay, which no purge overrules. */
  keptBy?: readonly string[]
  /** Its reclaim delay is `never`, so a plain purge would only lift the pin. */
  isEndless?: boolean
}

/** Why the volume stays, and the command that ends that. */
export function describePin(reason: PinReason, pv: string, terms?: PinTerms): Notice {
  const way = wayToDestroy(reason, pv, terms)
  if (reason === 'AskedBack') return notice('RestoreInProgress', { pv, way })
  if (reason === 'Uninstalled' || reason === 'FromBackup') return notice('KeptInTrash', { pv, way })
  return notice('Pinned', { pv, pin: reason, why: PINS[reason].why, way })
}

export function wayToDestroy(reason: PinReason, pv: string, terms: PinTerms = {}): string {
  if (reason === 'NeedsOwnName') {
    return `undelete it, annotate it ${PREFIX}protect=false, and set its policy to Delete`
  }
  const { object, isEndless, keptBy = reason === 'HandedOver' ? [`${PREFIX}keep-disk`] : [] } = terms
  const purge =
    (reason === 'Contained' ? 'once that other PV is deleted, ' : '') + purgeCommand(pv, isEndless)
  if (keptBy.length === 0) return purge
  const release = object
    ? `kubectl annotate pv ${object} ${keptBy.join('- ')}-`
    : `remove ${keptBy.join(' and ')} from it (in the trash from its twin, which list -o wide names)`
  return `if no other cluster uses it, ${release}, then ${purge}`
}

/** What frees a disk under its reclaim delay, or under any where that is not known. It gives up no undo for nothing. */
export function purgeCommand(pv: string, isEndless: boolean | undefined): string {
  const purge = `volume-warden purge ${isEndless ? '--now ' : ''}${pv}`
  return isEndless === undefined ? `${purge}, with --now if its reclaim delay is never` : purge
}
