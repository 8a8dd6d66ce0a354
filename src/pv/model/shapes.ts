// The storage API's objects, and Kubernetes' own keys on them.

import type * as k8s from '@kubernetes/client-node'
import type { KubeObject, Served, Wire } from '../../formats/wire.ts'
import type { VolumeSource } from './storage/identity.ts'

export type ClaimReference = Wire<k8s.V1ObjectReference>
export type ClaimSpec = Wire<k8s.V1PersistentVolumeClaimSpec>
export type PersistentVolume = Served<Omit<k8s.V1PersistentVolume, 'spec'>> & {
  spec: VolumeSource & Omit<k8s.V1PersistentVolumeSpec, keyof VolumeSource>
}
export type PersistentVolumeClaim = Served<k8s.V1PersistentVolumeClaim> & { spec: ClaimSpec }
export type StorageClassObject = Served<k8s.V1StorageClass>
export type VolumeAttachment = Served<k8s.V1VolumeAttachment>
export type VolumeSnapshotContent = KubeObject & {
  spec?: { driver?: string; source?: { volumeHandle?: string } }
}
export type EventObject = Served<k8s.CoreV1Event>

export const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by'
export const MIGRATED_TO = 'pv.kubernetes.io/migrated-to'
export const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller'
export const PROVISIONER_IDENTITY = 'storage.kubernetes.io/csiProvisionerIdentity'
export const PROVISIONER_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer'
export const PV_PROTECTION = 'kubernetes.io/pv-protection'

export function referenceTo({ namespace, name, uid }: ClaimReference): ClaimReference {
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid }
}

/** In a write's metadata, this ends the tracking of field owners, which is a tenth of the API server's work on it. */
export const UNTRACKED = { managedFields: [{}] }
