// What the rules know. These views hold only the fields that rules read, because the caches hold every one.

import type { Config } from '../../config.ts'
import type { Identity, MergePatch, NamespacedName, StringMap } from '../../formats/wire.ts'
import type { Records } from './records.ts'
import type { Written } from './settings.ts'
import type { Storage } from './storage/identity.ts'
import type { Tool } from './tracking.ts'

/** What a claim asks for, and what a PV offers. */
export interface Shape {
  className: string
  size: string
  /** Separated by commas. */
  accessModes: string
  volumeMode: string
  /** The VolumeAttributesClass. It can change while the two are bound, so it is no part of a fit. */
  attributesClass?: string
}

/** For a provisioner outside CSI, `driver` is that provisioner's name. */
export interface Pv extends Identity, Storage, Shape, Written {
  createdAt: number
  deletedAt: number | undefined
  finalizers: readonly string[]
  /** The one that makes it ours. A key that was recorded on the PV counts, so that changing the value strands nothing. */
  ourFinalizer: string | undefined
  records: Records
  /** What would store its records in today's format, if they are not. */
  migration: MergePatch | undefined
  /** The server keeps a waiting twin's, and of other PVs only our own. */
  labels: StringMap | undefined
  skipReclaim: string | undefined
  /** The Velero restore that made it. */
  veleroRestore: string | undefined
  /** This install manages its driver. */
  ofOurDriver: boolean
  /** It says that the provisioner of its own driver made it. */
  dynamic: boolean
  /** It bears a provisioner's traces, and nobody's declaration. See origin.ts. */
  looksProvisioned: boolean
  declaredBy: Tool | undefined
  /** When a person set its policy. Admission does not read this. */
  policySetAt: number | undefined
  /** Its annotations are near the API's limit, so that it has no room for bulky records. */
  crowded: boolean
  /** How an undelete has altered its spec for the driver's sake. The other fields are as without that. */
  disguise: 'carrier' | 'registering' | undefined
  policy: string
  claimRef: ClaimId | undefined
  phase: string
  phaseSince: number | undefined
}

export interface ClaimId extends NamespacedName {
  uid: string | undefined
}

export interface Claim extends NamespacedName, Shape, Written {
  uid: string
  createdAt: number
  terminating: boolean
  bound: boolean
  /** It has no PV yet, and a provisioner was asked for one. */
  provisioning: boolean
  volumeName: string | undefined
  /** It asks to be filled from a snapshot, another claim or a populator. */
  hasSource: boolean
  /** It asks its driver for storage that was there before it. */
  imports: boolean
  controller: string | undefined
  scratch: boolean
  /** The PV that `restore` or rebinding gave it. */
  restoredFrom: string | undefined
  /** What its PV is to remember of it, or the digest of that. See memory.ts. */
  memory: string
}

export interface Namespace extends Written {
  name: string
  uid: string
  createdAt: number
  terminating: boolean
  /** Its labels and annotations, as its PVs are to remember them. */
  memory: string
  /** The default for IronCore Volumes, as written. */
  volumePolicy: string | undefined
  /** See KEEPS_VOLUMES. */
  keepsVolumes: string | undefined
}

export interface StorageClass extends Written {
  name: string
  policy: string
  /** May hold templates such as ${pv.name}. */
  deletionSecret: NamespacedName | undefined
  placeParameters: StringMap | undefined
}

export interface Attachment {
  name: string
  pv: string | undefined
  node: string
}

/** A VolumeSnapshotContent. */
export interface Snapshot {
  name: string
  /** The volume that it was taken of. One that was imported does not say, and has no handle here. */
  of: Storage
}

/** A provisioner's report that DeleteVolume failed. */
export interface DeleteFailure {
  name: string
  pvUid: string
  message: string
  time: number
}

/** A PV and the objects around it. `holders` are the claims that are bound to it, or wait for it. */
export interface Situation {
  pv: Pv
  holders: readonly Claim[]
  /** The claim that has the name in the PV's claimRef, whether or not it holds the PV. */
  namesake: Claim | undefined
  namespace: Namespace | undefined
  storageClass: StorageClass | undefined
  attachments: readonly Attachment[]
  /** Only those that need the disk. */
  snapshots: readonly Snapshot[]
  deleteFailure: DeleteFailure | undefined
}

export interface Facts extends Situation {
  /** Every other PV that may point at the same storage, twins included. */
  sharers: readonly Situation[]
  /** The claims that wait for a provisioner. Gathered only for a twin that was switched. */
  provisioning: readonly Claim[]
}

export interface Context {
  config: Config
  clusterId: string
  /** The API server's time. */
  now: number
  /** A deadline before this passed while nobody watched, or came back with a restored etcd. */
  staleBefore: number
  /** When we last found that etcd was restored. */
  rewoundAt: number
}
