// Takes one step for an IronCore Volume, or for a namespace's record of them.

import type { Gatherer } from '../facts/gatherer.ts'
import { cachedVolumeFacts, freshVolumeFacts, volumeSnapshotsIn } from '../facts/volumes.ts'
import { SECOND } from '../formats/time.ts'
import { keyOf } from '../formats/wire.ts'
import { OURSELVES } from '../history/entry.ts'
import { nextExpiryStep, type ExpiryStep } from '../ironcore/expiry.ts'
import { readMachine, type Home, type Volume } from '../ironcore/model.ts'
import { nextNamespaceEdit } from '../ironcore/namespace.ts'
import { objectionToPurge } from '../ironcore/purge.ts'
import { aheadUntil, nextVolumeEdit } from '../ironcore/step.ts'
import type { Result } from '../kube/queue.ts'
import { MACHINES, NAMESPACES, VOLUMES } from '../kube/resources.ts'
import type { SweeperParts } from './pv-writer.ts'
import { onEither } from './triggers.ts'

/** Where the server disagrees with the caches, no watch may tell us when that ends. */
const LOOK_AGAIN = 2 * SECOND

/** Volumes, as cached, that came due while IronCore's API failed us. Their owners could not have held them either. */
const missed = new WeakSet<Volume>()

/** A key is a Volume's NAMESPACE/NAME, or a namespace's name. Returns what ends the subscriptions. */
export function triggerVolumes({ caches }: Gatherer, enqueue: (key: string) => void): (() => void)[] {
  const { machines, volumes, namespaces } = caches
  const touchWithin = (key: string): void => {
    for (const volume of volumes.lookup(key)) enqueue(keyOf(volume))
  }
  const touchAll = (): void => {
    for (const each of [...namespaces.values(), ...volumes.values()]) enqueue(keyOf(each))
  }
  return [
    volumes.onLoad(touchAll),
    machines.onLoad(touchAll),
    onEither(volumes, volume => {
      enqueue(keyOf(volume))
      enqueue(volume.namespace)
    }),
    onEither(machines, machine => {
      for (const { name } of machine.volumes) enqueue(keyOf({ namespace: machine.namespace, name }))
      touchWithin(keyOf(machine))
    }),
    onEither(namespaces, ({ name }) => {
      if (volumes.loaded) enqueue(name)
      touchWithin(name)
    }),
  ]
}

export async function reconcileVolumes(key: string, parts: SweeperParts): Promise<Result | undefined> {
  const { gatherer } = parts
  const { volumes, namespaces } = gatherer.caches
  const [volume, home] = [volumes.get(key), namespaces.get(key)]
  if (home && volumes.loaded) return noteKeeping(home, parts)
  if (!volume) return undefined
  const isEditDue = nextVolumeEdit(cachedVolumeFacts(volume, gatherer), gatherer.context().now)
  if (isEditDue) return edit(volume, parts)
  const { requeueAt = Infinity } = await followExpiry(volume, parts)
  const next = Math.min(requeueAt, aheadUntil(volume) ?? Infinity)
  return next === Infinity ? {} : { requeueAt: next }
}

async function noteKeeping(home: Home, { api, gatherer }: SweeperParts): Promise<Result> {
  const { patch, until } = nextNamespaceEdit(home, gatherer.caches.volumes.lookup(home.name), api.now())
  if (patch) await api.patch(NAMESPACES, { name: home.name }, patch)
  return { requeueAt: until }
}

/** The caches only suggest a write. It rests on Machines that were read just now. */
async function edit(volume: Volume, { api, gatherer, recorder }: SweeperParts): Promise<undefined> {
  const facts = await freshVolumeFacts(volume, gatherer, api)
  const step = nextVolumeEdit(facts, gatherer.context().now)
  if (step) {
    await api.update(VOLUMES, volume, step.patch)
    for (const notice of step.notices) await recorder.report(VOLUMES, volume, notice)
  }
  if (facts.errors.length > 0) throw facts.errors[0]
}

async function followExpiry(volume: Volume, parts: SweeperParts): Promise<Result> {
  const { api, gatherer, recorder, history } = parts
  const home = gatherer.caches.namespaces.get(volume.namespace)
  if (!home) return {}
  const context = gatherer.context()
  const staleBefore = missed.has(volume) ? context.now : context.staleBefore
  const cached = nextExpiryStep(volume, home, { ...context, staleBefore })
  const step = cached.do === 'expire' ? await confirmExpiry(volume, parts) : cached
  if (step.do === 'nothing') return { requeueAt: step.until }

  // Either write fails if the Volume has changed, as by a hold.
  if (step.do === 'expire') {
    history?.hear(volume.uid, { user: OURSELVES, cause: step.notice.reason })
    await api.delete(VOLUMES, volume)
    await recorder.report(VOLUMES, volume, step.notice)
    return {}
  }
  // A warning that was lost would have warned nobody, so it goes first.
  if (step.news?.type === 'Warning') await recorder.record(VOLUMES, volume, step.news)
  await api.update(VOLUMES, volume, step.patch)
  if (step.news?.type === 'Normal') await recorder.report(VOLUMES, volume, step.news)
  return {}
}

/** On the namespace, its Machines and its snapshots as they are now. */
async function confirmExpiry(volume: Volume, { api, gatherer }: SweeperParts): Promise<ExpiryStep> {
  const { namespace } = volume
  const [home, machines, snapshots] = await Promise.all([
    gatherer.namespace(namespace, { live: true }),
    api.list(MACHINES, { namespace }, readMachine),
    volumeSnapshotsIn(namespace, api),
  ]).catch((error: unknown) => {
    missed.add(volume)
    throw error
  })
  const step = home && nextExpiryStep(volume, home, { ...gatherer.context(), snapshots })
  // What the caches did not foresee, they would undo, so of that only a wait is written.
  const isForeseen =
    step?.do === 'expire' || (step?.do === 'schedule' && step.news?.reason === 'VolumeExpiryWaits')
  return isForeseen && !objectionToPurge(volume, machines.items)
    ? step
    : { do: 'nothing', until: api.now() + LOOK_AGAIN }
}
