// Whether `purge` or an expiry may delete a Volume. IronCore then destroys its disk at once.

import { keyOf } from '../formats/wire.ts'
import { holdNotice, isRetained, type Machine, type SnapshotObject, type Volume } from './model.ts'

/** `machines` are of the Volume's namespace. */
export function objectionToPurge(volume: Volume, machines: readonly Machine[]): string | undefined {
  const user =
    volume.claim ?? machines.find(({ volumes }) => volumes.some(({ name }) => name === volume.name))
  const subject = `Volume ${keyOf(volume)}`
  const hold = holdNotice(volume)
  if (hold) return hold.message
  if (user) return `${subject} is in use by Machine ${user.name}.`
  return isRetained(volume) ? undefined : `${subject} has not outlived its Machine.`
}

/** One that is Ready outlives its Volume: ceph-provider copies it out before it removes the image. */
export function snapshotInProgress(volume: Volume, snapshots: readonly SnapshotObject[]): string | undefined {
  return snapshots.find(({ metadata, spec, status }) => {
    const isOver = metadata.deletionTimestamp || ['Ready', 'Failed'].includes(status?.state ?? '')
    return spec?.volumeRef?.name === volume.name && !isOver
  })?.metadata.name
}
