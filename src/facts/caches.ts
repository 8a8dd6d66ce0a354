// The collections that we mirror, each cut down to its view and indexed by what the rules ask.

import type { Config } from '../config.ts'
import { keyOf, type NamespacedName } from '../formats/wire.ts'
import {
  isRetained,
  originOf,
  readMachine,
  readVolume,
  type Machine,
  type Volume,
} from '../ironcore/model.ts'
import type { Source } from '../kube/informer.ts'
import {
  ATTACHMENTS,
  CLAIMS,
  CLASSES,
  EVENTS,
  MACHINES,
  NAMESPACES,
  PVS,
  SNAPSHOTS,
  VOLUMES,
} from '../kube/resources.ts'
import { Store } from '../kube/store.ts'
import { readPv, slimPv } from '../pv/model/read-pv.ts'
import {
  readAttachment,
  readClaim,
  readDeleteFailure,
  readNamespace,
  readSnapshot,
  readStorageClass,
  slimClaim,
} from '../pv/model/read-surroundings.ts'
import type { PersistentVolume, PersistentVolumeClaim } from '../pv/model/shapes.ts'
import { storageKeys } from '../pv/model/storage/identity.ts'
import type {
  Attachment,
  Claim,
  DeleteFailure,
  Namespace,
  Pv,
  Snapshot,
  StorageClass,
} from '../pv/model/views.ts'
import { WholePvs } from './whole-pvs.ts'

/** In the index of claims, where no PV can have this name. */
export const PROVISIONING = '(provisioning)'

/** In the indexes of PVs and of Volumes: those that a namespace may have left behind. */
export function keptKey(namespace: string): string {
  return `(kept) ${namespace}`
}

/** By the storage that they were taken of. */
export function snapshotSource(): Source<Snapshot> & { store: Store<Snapshot> } {
  const store = new Store<Snapshot>(({ of }) => storageKeys(of))
  return { resource: SNAPSHOTS, store, read: readSnapshot, optional: true }
}

export class Caches {
  /** By the storage that they point at, by NAMESPACE/NAME of their claim, and twins by their original's name. */
  readonly pvs = new Store<Pv>(pv => [
    ...storageKeys(pv),
    pv.claimRef && keyOf(pv.claimRef),
    pv.records.parked,
    pv.claimRef && pv.phase !== 'Bound' ? keptKey(pv.claimRef.namespace) : undefined,
  ])
  readonly wholePvs = new WholePvs()
  /** By the PV that they name. */
  readonly claims = new Store<Claim>(claim => [claim.provisioning ? PROVISIONING : claim.volumeName])
  readonly attachments = new Store<Attachment>(attachment => [attachment.pv])
  readonly deleteFailures = new Store<DeleteFailure>(failure => [failure.pvUid])
  readonly snapshotSource = snapshotSource()
  readonly snapshots = this.snapshotSource.store
  readonly namespaces = new Store<Namespace>()
  readonly classes = new Store<StorageClass>()
  /** By the Volumes that they list. */
  readonly machines = new Store<Machine>(({ namespace, volumes }) =>
    volumes.map(({ name }) => keyOf({ namespace, name })),
  )
  /** By their namespace, and by the Machines that they name. */
  readonly volumes = new Store<Volume>(volume => [
    ...[originOf(volume), volume.claim].map(
      machine => machine && keyOf({ namespace: volume.namespace, name: machine.name }),
    ),
    isRetained(volume) ? keptKey(volume.namespace) : undefined,
    volume.namespace,
  ])

  readonly pvSource: Source<Pv>
  readonly surroundingSources: readonly Source[]
  readonly ironcoreSources: readonly Source[] = [
    { resource: MACHINES, store: this.machines, read: readMachine },
    { resource: VOLUMES, store: this.volumes, read: readVolume },
  ]

  /** A command keeps the PVs `whole`, with their labels and what they remember. */
  constructor(config: Config, { whole = false } = {}) {
    const failedDeletes = { namespace: 'default', fieldSelector: 'reason=VolumeFailedDelete' }
    this.pvSource = {
      resource: PVS,
      store: this.pvs,
      read: (object: PersistentVolume) => {
        const pv = readPv(object, config)
        if (whole) return pv
        this.wholePvs.saw(pv, object)
        return slimPv(pv)
      },
    }
    this.pvs.subscribe((now, before) => before && now?.uid !== before.uid && this.wholePvs.forget(before))
    this.surroundingSources = [
      {
        resource: CLAIMS,
        store: this.claims,
        read: (claim: PersistentVolumeClaim) => slimClaim(readClaim(claim, config)),
      },
      { resource: ATTACHMENTS, store: this.attachments, read: readAttachment },
      { resource: NAMESPACES, store: this.namespaces, read: readNamespace },
      { resource: CLASSES, store: this.classes, read: readStorageClass },
      { resource: EVENTS, selection: failedDeletes, store: this.deleteFailures, read: readDeleteFailure },
    ]
  }

  get storageSources(): readonly Source[] {
    return [this.pvSource, ...this.surroundingSources]
  }

  /** See Store.changes. */
  get changesAroundPvs(): number {
    const stores = [
      this.claims,
      this.attachments,
      this.snapshots,
      this.deleteFailures,
      this.namespaces,
      this.classes,
    ]
    return stores.reduce((sum, store) => sum + store.changes, 0)
  }

  /** The PVs and twins whose claimRef has this name. */
  pvsFor(claim: NamespacedName): Pv[] {
    return this.pvs
      .lookup(keyOf(claim))
      .filter(({ claimRef }) => claimRef && keyOf(claimRef) === keyOf(claim))
  }

  /** The waiting twins of the PVs that have had this name. */
  twinsFor(name: string): Pv[] {
    return this.pvs.lookup(name).filter(({ records }) => records.parked === name)
  }
}
