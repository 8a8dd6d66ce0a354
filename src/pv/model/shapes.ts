// The parts of the storage API's objects that we read or write.

import type { KubeObject, StringMap } from '../../formats/wire.ts'
import type { VolumeSource } from './storage/identity.ts'

export interface ClaimReference {
  apiVersion?: string
  kind?: string
  namespace?: string
  name?: string
  uid?: string
}

export interface PersistentVolume extends KubeObject {
  spec: VolumeSource & {
    claimRef?: ClaimReference
    persistentVolumeReclaimPolicy?: string
    storageClassName?: string
    volumeAttributesClassName?: string
    capacity?: StringMap
    accessModes?: string[]
    volumeMode?: string
  }
  status?: { phase?: string; lastPhaseTransitionTime?: string }
}

export interface ClaimSpec {
  volumeName?: string
  storageClassName?: string
  volumeAttributesClassName?: string
  accessModes?: string[]
  volumeMode?: string
  resources?: { requests?: StringMap }
  selector?: unknown
  dataSource?: unknown
  dataSourceRef?: unknown
}

export interface PersistentVolumeClaim extends KubeObject {
  spec: ClaimSpec
  status?: { phase?: string }
}

export interface StorageClassObject extends KubeObject {
  provisioner?: string
  reclaimPolicy?: string
  parameters?: StringMap
}

export interface VolumeAttachment extends KubeObject {
  spec: { nodeName: string; source: { persistentVolumeName?: string } }
}

export interface EventObject extends KubeObject {
  involvedObject: { uid?: string }
  message?: string
  lastTimestamp?: string | null
}

export const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by'
export const MIGRATED_TO = 'pv.kubernetes.io/migrated-to'
export const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller'
export const PROVISIONER_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer'
export const PV_PROTECTION = 'kubernetes.io/pv-protection'

export function referenceTo({ namespace, name, uid }: ClaimReference): ClaimReference {
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid }
}

/** In a write's metadata, this ends the tracking of field owners, which is a tenth of the API server's work on it. */
export const UNTRACKED = { managedFields: [{}] }
