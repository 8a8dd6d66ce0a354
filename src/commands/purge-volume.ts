// The purge of an IronCore Volume. The operator may have taken long over the plan, so it is read and judged again.

import { setTimeout as sleep } from 'node:timers/promises'
import { UserError } from '../errors.ts'
import { volumeSnapshotsIn } from '../facts/volumes.ts'
import { SECOND } from '../formats/time.ts'
import { keyOf } from '../formats/wire.ts'
import { readMachine, readVolume, type Volume, type VolumeObject } from '../ironcore/model.ts'
import { objectionToPurge, snapshotInProgress } from '../ironcore/purge.ts'
import { MACHINES, VOLUMES } from '../kube/resources.ts'
import { AGAIN, settle } from './loops.ts'
import type { Survey } from './survey.ts'

export function purgeVolume(shown: Volume, { api, gatherer, terminal }: Survey): Promise<void> {
  const { namespace } = shown
  const subject = `Volume ${keyOf(shown)}`
  let awaited: string | undefined
  const attempt = async (): Promise<typeof AGAIN | void> => {
    const object = await api.find<VolumeObject>(VOLUMES, shown)
    if (!object) return
    const volume = readVolume(object)
    const isSame = volume.uid === shown.uid && volume.marks['retained-at'] === shown.marks['retained-at']
    if (!isSame) throw new UserError(`${subject} has changed since it was shown, and is left alone`)
    const [machines, snapshots] = await Promise.all([
      api.list(MACHINES, { namespace }, readMachine),
      volumeSnapshotsIn(namespace, api),
    ])
    const why = objectionToPurge(volume, machines.items)
    if (why) throw new UserError(why)

    const snapshot = snapshotInProgress(volume, snapshots)
    if (snapshot === undefined) return api.delete(VOLUMES, volume)
    if (snapshot !== awaited) {
      terminal.say(`waiting: VolumeSnapshot ${snapshot} is being taken of ${subject}.`)
    }
    awaited = snapshot
    return sleep(SECOND, AGAIN)
  }
  const tooSlow = (): UserError =>
    new UserError(
      awaited === undefined
        ? `${subject} keeps changing, and is left alone`
        : `${subject} stays while VolumeSnapshot ${awaited} is being taken of it. Purge it again once that is finished or deleted`,
    )
  return settle(attempt, tooSlow, gatherer.config.timeout)
}
