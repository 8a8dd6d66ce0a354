// A twin is a second PV on the disk of a deleted one, its original. It is born Retain and waits; once it is
// switched to Delete it is a clone, through which the provisioner destroys the disk. Format 1 had the two as
// separate objects, a parking PV and a clone, and its records still tell them apart.

import type { Config } from '../../config.ts'
import { PREFIX } from '../../formats/annotations.ts'
import type { MergePatch } from '../../formats/wire.ts'
import { announcementsOn } from './announcements.ts'
import { changedRecords } from './records.ts'
import { PROVISIONER_FINALIZER, PV_PROTECTION } from './shapes.ts'
import { isFixedPlace } from './storage/identity.ts'
import type { Facts, Pv, Situation } from './views.ts'

export function twinNameOf(uid: string | undefined, config: Config): string {
  return `${config.clonePrefix}${uid}`
}

export function isClone(pv: Pv): boolean {
  return pv.records['clone-of'] !== undefined
}

/** Not switched yet. This includes the parking PVs of format 1. */
export function isWaitingTwin(pv: Pv): boolean {
  return pv.records.parked !== undefined && !isClone(pv)
}

export function isTwin(pv: Pv): boolean {
  return isClone(pv) || isWaitingTwin(pv)
}

/** Made by a restore of format 1, and left for a restore to finish. */
export function isParking(pv: Pv): boolean {
  return isWaitingTwin(pv) && pv.records['twin-of'] === undefined
}

/** The original was saved into it while the disk was known to be whole, so it can be made again. */
export function hasSavedOriginal(twin: Pv): boolean {
  return twin.records['parked-object'] !== undefined
}

/** It may destroy the disk without its original. The tie holds its own uid, which no copy has. */
export function isTied(twin: Pv): boolean {
  return twin.records.tie === twin.uid
}

/** It has no more use, and is about to be deleted. */
export function isSpent(twin: Pv): boolean {
  return isTwin(twin) && twin.records.spent !== undefined
}

export function isTwinOf(twin: Pv, original: Pv): boolean {
  if (isSpent(twin) || !isTwin(twin)) return false
  return (twin.records['twin-of'] ?? twin.name.slice(-original.uid.length)) === original.uid
}

export function twinOf(original: Pv, among: readonly Situation[]): Situation | undefined {
  return among.find(({ pv }) => isTwinOf(pv, original))
}

export function originalOf({ pv: twin, sharers }: Facts): Situation | undefined {
  return sharers.find(({ pv }) => isTwinOf(twin, pv))
}

/** The name by which people know the volume. */
export function volumeName(pv: Pv): string {
  return pv.records['clone-of'] ?? pv.records.parked ?? pv.name
}

/**
 * The provisioner deletes a clone and drops its finalizer only after DeleteVolume has succeeded. If ours has
 * gone too, someone cleared the list by hand, and the clone proves nothing.
 */
export function isFinished(clone: Pv, { finalizer }: Config): boolean {
  return (
    clone.finalizers.some(key => key === finalizer || key === clone.records.finalizer) &&
    clone.deletedAt !== undefined &&
    clone.dynamic &&
    clone.policy === 'Delete' &&
    clone.phase === 'Released' &&
    !clone.finalizers.includes(PROVISIONER_FINALIZER)
  )
}

/** A clone whose storage a waiting claim may have been given: a PV was refused for it, or any claim can land there. */
export function mayGuardStorage(pv: Pv): boolean {
  return isClone(pv) && (announcementsOn(pv).length > 0 || isFixedPlace({ ...pv, name: volumeName(pv) }))
}

/** The first of two writes that remove a twin. Once it is stored, the twin can destroy nothing. */
export function retirement(twin: Pv): MergePatch {
  const annotations = { ...changedRecords(twin.records, { spent: 'true' }), [`${PREFIX}hold`]: null }
  return {
    metadata: { annotations, finalizers: twin.finalizers.filter(key => key === PV_PROTECTION) },
    spec: twin.policy === 'Retain' ? undefined : { persistentVolumeReclaimPolicy: 'Retain' },
  }
}
