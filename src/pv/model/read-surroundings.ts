// From claims, namespaces, classes, attachments, snapshots and Events to their views.

import type { Config } from '../../config.ts'
import { KEEPS_VOLUMES, POLICY_LABEL } from '../../formats/annotations.ts'
import { quote } from '../../formats/text.ts'
import { parseTime } from '../../formats/time.ts'
import { kindOf, type KubeObject } from '../../formats/wire.ts'
import { asksToImport } from './drivers.ts'
import { digestOf, memoryOfClaim, memoryOfNamespace } from './memory.ts'
import { isScratch } from './scratch.ts'
import { isMeantForUs, readSettings, RESTORED_FROM } from './settings.ts'
import type {
  EventObject,
  PersistentVolumeClaim,
  StorageClassObject,
  VolumeAttachment,
  VolumeSnapshotContent,
} from './shapes.ts'
import { placeParameters, storageOf } from './storage/identity.ts'
import type { Attachment, Claim, DeleteFailure, Namespace, Snapshot, StorageClass } from './views.ts'

/** The provisioner's own order of preference. */
const SECRET_PARAMETERS = [
  ['csi.storage.k8s.io/provisioner-secret-name', 'csi.storage.k8s.io/provisioner-secret-namespace'],
  ['csiProvisionerSecretName', 'csiProvisionerSecretNamespace'],
  ['csi.storage.k8s.io/secret-name', 'csi.storage.k8s.io/secret-namespace'],
] as const

const LONGEST_NAME = 253
const LONGEST_MESSAGE = 1024

export function readClaim(object: PersistentVolumeClaim, config: Config): Claim {
  const { metadata, spec, status } = object
  const { annotations = {} } = metadata
  const owner = metadata.ownerReferences?.find(reference => reference.controller)
  const controller = asName(owner && kindOf(owner))
  const { settings, mistakes } = readSettings(metadata, 'claim')
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    createdAt: parseTime(metadata.creationTimestamp) ?? 0,
    terminating: Boolean(metadata.deletionTimestamp),
    bound: status?.phase === 'Bound',
    provisioning: !spec.volumeName && 'volume.kubernetes.io/storage-provisioner' in annotations,
    volumeName: asName(spec.volumeName),
    className: asName(annotations['volume.beta.kubernetes.io/storage-class'] ?? spec.storageClassName) ?? '',
    size: asName(spec.resources?.requests?.storage) ?? '0',
    accessModes: [...new Set(spec.accessModes)].join(),
    volumeMode: spec.volumeMode ?? 'Filesystem',
    attributesClass: asName(spec.volumeAttributesClassName),
    hasSource: Boolean(spec.dataSource ?? spec.dataSourceRef) || Object.keys(annotations).some(asksCdiToFill),
    imports: asksToImport(annotations),
    controller,
    scratch: isScratch(metadata, controller, config),
    restoredFrom: asName(annotations[RESTORED_FROM]),
    settings,
    mistakes,
    memory: memoryOfClaim(object),
  }
}

/** For a cache of every claim. One without a PV keeps its memory, which admission writes on the new PV. */
export function slimClaim(claim: Claim): Claim {
  return claim.volumeName ? { ...claim, memory: digestOf(claim.memory) } : claim
}

/** The API limits few of a tenant's strings, and one that is too long names nothing. */
function asName(text: string | undefined): string | undefined {
  return text && text.length > LONGEST_NAME ? '(too long)' : text || undefined
}

function asksCdiToFill(key: string): boolean {
  return /^(cdi\.kubevirt\.io\/storage\.(import|upload)\.|k8s\.io\/CloneRequest$)/.test(key)
}

export function readNamespace(object: KubeObject): Namespace {
  const { metadata } = object
  return {
    name: metadata.name ?? '',
    uid: metadata.uid ?? '',
    createdAt: parseTime(metadata.creationTimestamp) ?? 0,
    terminating: Boolean(metadata.deletionTimestamp),
    ...readSettings(metadata, 'namespace'),
    memory: memoryOfNamespace(object),
    volumePolicy: metadata.labels?.[POLICY_LABEL],
    keepsVolumes: metadata.annotations?.[KEEPS_VOLUMES],
  }
}

export function readStorageClass(object: StorageClassObject): StorageClass {
  const { metadata, provisioner, reclaimPolicy = 'Delete', parameters = {} } = object
  const secrets = SECRET_PARAMETERS.map(([name, namespace]) => ({
    name: parameters[name] ?? '',
    namespace: parameters[namespace] ?? '',
  }))
  const { settings, mistakes } = readSettings(metadata, 'class')
  const misplaced = Object.keys(parameters)
    .filter(isMeantForUs)
    .map(key => `${quote(key)} is a parameter of the class: make it an annotation`)
  return {
    name: metadata.name ?? '',
    policy: reclaimPolicy,
    settings,
    mistakes: [...mistakes, ...misplaced],
    deletionSecret: secrets.find(secret => secret.name && secret.namespace),
    placeParameters: placeParameters(provisioner, parameters),
  }
}

export function readAttachment({ metadata, spec }: VolumeAttachment): Attachment {
  return { name: metadata.name ?? '', pv: spec.source.persistentVolumeName, node: spec.nodeName }
}

export function readSnapshot({ metadata, spec }: VolumeSnapshotContent): Snapshot {
  const volumeHandle = spec?.source?.volumeHandle
  const csi = volumeHandle ? { driver: spec.driver, volumeHandle } : undefined
  return { name: metadata.name ?? '', of: storageOf({ csi }, true) }
}

export function readDeleteFailure(event: EventObject): DeleteFailure {
  const { metadata, involvedObject, message, lastTimestamp } = event
  return {
    name: metadata.name ?? '',
    pvUid: involvedObject.uid ?? '',
    message: structuredClone((message ?? '').slice(0, LONGEST_MESSAGE)),
    time: parseTime(lastTimestamp ?? metadata.creationTimestamp) ?? 0,
  }
}
