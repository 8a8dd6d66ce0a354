// Gets the facts for the admission of Machines, Volumes and the delete of a namespace, and asks the rules.

import { messageOf } from '../errors.ts'
import type { Gatherer } from '../facts/gatherer.ts'
import { capRefusal } from '../facts/kept.ts'
import { cachedVolumeFacts, freshVolumeFacts } from '../facts/volumes.ts'
import { patched } from '../formats/merge-patch.ts'
import type { KubeObject } from '../formats/wire.ts'
import {
  admitLeaving,
  admitMachine,
  leavingVolumeNames,
  newVolumeNames,
  passRetainOn,
  switchedVolumeNames,
} from '../ironcore/machine-admission.ts'
import {
  holdNotice,
  isKept,
  machineOwner,
  readMachine,
  readVolume,
  type Home,
  type MachineObject,
  type Volume,
  type VolumeObject,
} from '../ironcore/model.ts'
import { admitNamespaceDelete, keepingPatch } from '../ironcore/namespace.ts'
import { defaultPolicy } from '../ironcore/policy.ts'
import type { VolumeFacts } from '../ironcore/step.ts'
import {
  admitBareDelete,
  admitCollection,
  admitVolume,
  isBareDelete,
  isCollector,
} from '../ironcore/volume-admission.ts'
import { ignore, isStale, type Api } from '../kube/api.ts'
import { MACHINES, NAMESPACES, VOLUMES } from '../kube/resources.ts'
import { readNamespace } from '../pv/model/read-surroundings.ts'
import { notice } from '../reasons.ts'
import type { Verdict } from '../verdict.ts'
import { orRefuse } from './guard.ts'
import type { AdmissionRequest } from './review.ts'

/** The sweeper and a poollet may be writing to the same Volume. */
const MOST_ATTEMPTS = 5

/** Read live: a namespace is often labelled a moment before its first Machine, and the default is stored for good. */
function homeOf({ metadata }: KubeObject, gatherer: Gatherer): Promise<Home | undefined> {
  return gatherer.namespace(metadata.namespace ?? '', { live: true })
}

async function volumesOf({ metadata }: MachineObject, names: string[], api: Api): Promise<Volume[]> {
  const { namespace } = metadata
  const found = await Promise.all(names.map(name => api.find<VolumeObject>(VOLUMES, { namespace, name })))
  return found.filter(volume => volume !== undefined).map(readVolume)
}

function factsIn(home: Home | undefined, volume: Volume, gatherer: Gatherer): VolumeFacts {
  return { ...cachedVolumeFacts(volume, gatherer), fallback: defaultPolicy(home, gatherer.config) }
}

/** Before the Volume is kept, since we may be down a moment later. Where the cluster forbids it, the sweeper says so. */
async function noteKeeping(home: Home | undefined, api: Api): Promise<void> {
  if (!home || home.keepsVolumes !== undefined) return
  await api.patch(NAMESPACES, { name: home.name }, keepingPatch(api.now())).catch(ignore(400, 403, 404, 422))
}

export async function mutateMachine(
  { object, oldObject, dryRun }: AdmissionRequest<MachineObject>,
  gatherer: Gatherer,
  api: Api,
): Promise<Verdict> {
  if (!gatherer.config.ironcoreEnabled) return {}
  const before = oldObject ?? undefined
  const leaving = before ? await judgeLeaving(object ?? undefined, before, gatherer, api) : {}
  if (leaving.refusal || !object) return leaving

  const wanted = newVolumeNames(object, before)
  const [home, existing] = await Promise.all([
    homeOf(object, gatherer),
    // These decide a warning and the cap, and neither is worth failing for.
    volumesOf(object, wanted, api).catch(() => undefined),
  ])
  const needsNew = existing && existing.length < wanted.length
  const overCap = needsNew && capRefusal(object.metadata.namespace ?? '', gatherer)
  if (overCap) return { refusal: overCap }
  const verdict = admitMachine(object, before, existing ?? [], defaultPolicy(home, gatherer.config))
  const switched =
    before && !verdict.refusal ? switchedVolumeNames(patched(object, verdict.patch), before) : []
  if (!before || switched.length === 0) return verdict

  const retain = async (attempt: number): Promise<Verdict> => {
    const { refusal, edits = [] } = passRetainOn(
      before,
      await volumesOf(before, switched, api),
      home,
      api.now(),
    )
    if (refusal || dryRun) return { ...verdict, refusal }
    await noteKeeping(home, api)
    try {
      await Promise.all(edits.map(({ volume, patch }) => api.update(VOLUMES, volume, patch)))
      return verdict
    } catch (error) {
      if (!isStale(error) || attempt === MOST_ATTEMPTS) throw error
      return retain(attempt + 1)
    }
  }
  return orRefuse(retain(1))
}

async function judgeLeaving(
  machine: MachineObject | undefined,
  before: MachineObject,
  gatherer: Gatherer,
  api: Api,
): Promise<Verdict> {
  const names = leavingVolumeNames(machine, before)
  if (names.length === 0) return {}
  try {
    const [home, volumes] = await Promise.all([homeOf(before, gatherer), volumesOf(before, names, api)])
    return home?.terminating ? {} : admitLeaving(before, volumes, defaultPolicy(home, gatherer.config))
  } catch (error) {
    // This webhook fails open, so an error would let the write in.
    return {
      refusal: notice('VolumesUnread', { machine: before.metadata.name ?? '', error: messageOf(error) }),
    }
  }
}

export async function mutateVolume(
  { object, oldObject, dryRun }: AdmissionRequest<VolumeObject>,
  gatherer: Gatherer,
  api: Api,
): Promise<Verdict> {
  const { config } = gatherer
  if (!object || !config.ironcoreEnabled) return {}
  const id = machineOwner(readVolume(object))
  const [home, machine] = await Promise.all([
    homeOf(object, gatherer),
    id && api.find<MachineObject>(MACHINES, { namespace: object.metadata.namespace, name: id.name }),
  ])
  const owner = machine && machine.metadata.uid === id?.uid ? readMachine(machine) : undefined
  const verdict = admitVolume(object, oldObject ?? undefined, { home, config, owner })
  if (verdict.refusal || dryRun || !isKept(readVolume(patched(object, verdict.patch)))) return verdict
  return orRefuse(noteKeeping(home, api).then(() => verdict))
}

export async function validateVolume(
  { operation, oldObject, userInfo, options }: AdmissionRequest<VolumeObject>,
  gatherer: Gatherer,
  api: Api,
): Promise<Verdict> {
  if (operation !== 'DELETE' || !oldObject || !gatherer.config.ironcoreEnabled) return {}
  const volume = readVolume(oldObject)
  const refusal = volume.terminating ? undefined : holdNotice(volume)
  const isKnown = isCollector(userInfo?.username)
  if (refusal || !volume.ephemeral || !(isKnown || isBareDelete(options))) return { refusal }
  const judge = async (): Promise<Verdict> => {
    const home = await homeOf(oldObject, gatherer)
    if (isKnown) return admitCollection(factsIn(home, volume, gatherer), home)
    const { errors, ...facts } = await freshVolumeFacts(volume, gatherer, api)
    if (errors.length > 0) throw errors[0]
    return admitBareDelete(facts, home, gatherer.context().now)
  }
  // The collector tries again.
  return orRefuse(judge())
}

export async function validateNamespace(
  { operation, oldObject }: AdmissionRequest<KubeObject>,
  gatherer: Gatherer,
  api: Api,
): Promise<Verdict> {
  const home = operation === 'DELETE' && oldObject ? readNamespace(oldObject) : undefined
  if (!home || home.terminating || !gatherer.config.ironcoreEnabled) return {}
  const read = (volume: VolumeObject): VolumeFacts => factsIn(home, readVolume(volume), gatherer)
  const judging = api
    .list(VOLUMES, { namespace: home.name }, read)
    .catch(ignore(404))
    .then(volumes => admitNamespaceDelete(home.name, volumes?.items ?? []))
  // A namespace that is not known to have any does not wait for IronCore either.
  return home.keepsVolumes === undefined ? judging.catch(() => ({})) : orRefuse(judging)
}
