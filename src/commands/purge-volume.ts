// The purge of an IronCore Volume. The operator may have taken long over the plan, so it is read and judged again.

import { UserError } from '../errors.ts'
import { keyOf } from '../formats/wire.ts'
import { readMachine, readVolume, type Volume, type VolumeObject } from '../ironcore/model.ts'
import { objectionToPurge } from '../ironcore/purge.ts'
import { MACHINES, VOLUMES } from '../kube/resources.ts'
import type { Survey } from './survey.ts'

export async function purgeVolume(shown: Volume, { api }: Survey): Promise<void> {
  const object = await api.find<VolumeObject>(VOLUMES, shown)
  if (!object) return
  const volume = readVolume(object)
  const isSame = volume.uid === shown.uid && volume.marks['retained-at'] === shown.marks['retained-at']
  if (!isSame) {
    throw new UserError(`Volume ${keyOf(shown)} has changed since it was shown, and is left alone`)
  }
  const { items: machines } = await api.list(MACHINES, { namespace: volume.namespace }, readMachine)
  const why = objectionToPurge(volume, machines)
  if (why) throw new UserError(why)
  await api.delete(VOLUMES, volume)
}
