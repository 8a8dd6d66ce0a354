// Gathers what the rules need to know about an IronCore Volume.

import { keyOf } from '../formats/wire.ts'
import {
  originOf,
  readMachine,
  type MachineObject,
  type SnapshotObject,
  type Volume,
} from '../ironcore/model.ts'
import { defaultPolicy, storedPolicy } from '../ironcore/policy.ts'
import type { Sighting, VolumeFacts } from '../ironcore/step.ts'
import { ignore, type Api } from '../kube/api.ts'
import { MACHINES, VOLUME_SNAPSHOTS } from '../kube/resources.ts'
import type { Gatherer } from './gatherer.ts'

export function cachedVolumeFacts(volume: Volume, { caches, config }: Gatherer): VolumeFacts {
  const { namespace } = volume
  const concerned = [originOf(volume), volume.claim, ...caches.machines.lookup(keyOf(volume))]
  const miss: Sighting = caches.machines.loaded ? 'gone' : 'unknown'
  const sightings = concerned
    .filter(machine => machine !== undefined)
    .map(({ name }): [string, Sighting] => [name, caches.machines.get(keyOf({ namespace, name })) ?? miss])
  return {
    volume,
    machines: new Map(sightings),
    allMachinesKnown: caches.machines.loaded,
    fallback: defaultPolicy(caches.namespaces.get(namespace), config),
  }
}

/** A Machine that cannot be read is unknown, and the error comes back beside the facts: some steps need no Machine. */
export async function freshVolumeFacts(
  volume: Volume,
  gatherer: Gatherer,
  api: Api,
): Promise<VolumeFacts & { errors: unknown[] }> {
  const { namespace } = volume
  const errors: unknown[] = []
  const sight = async (name: string): Promise<[string, Sighting]> => {
    try {
      const machine = await api.find<MachineObject>(MACHINES, { namespace, name })
      return [name, machine ? readMachine(machine) : 'gone']
    } catch (error) {
      errors.push(error)
      return [name, 'unknown']
    }
  }

  const cached = cachedVolumeFacts(volume, gatherer)
  const machines = new Map(await Promise.all([...cached.machines.keys()].map(sight)))
  const live = storedPolicy(volume.spelling) === undefined
  return {
    ...cached,
    machines,
    errors,
    fallback: defaultPolicy(await gatherer.namespace(namespace, { live }), gatherer.config),
  }
}

/** Earlier releases of IronCore have none. */
export async function volumeSnapshotsIn(namespace: string, api: Api): Promise<SnapshotObject[]> {
  const read = (snapshot: SnapshotObject): SnapshotObject => snapshot
  return (await api.list(VOLUME_SNAPSHOTS, { namespace }, read).catch(ignore(404)))?.items ?? []
}
