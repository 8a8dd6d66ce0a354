// AdmissionReview v1: the schemas that requests are checked against, and the reply.

import { Ajv, type ValidateFunction } from 'ajv'
import type { DeleteOptions } from '../ironcore/volume-admission.ts'
import type { VolumeSource } from '../pv/model/storage/identity.ts'
import { traitsOf } from '../reasons.ts'
import type { Verdict } from '../verdict.ts'
import { toJsonPatch } from './json-patch.ts'
import { BadRequest } from './limits.ts'

export interface AdmissionRequest<Raw> {
  uid: string
  operation: 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT'
  dryRun?: boolean
  userInfo?: { username?: string; groups?: string[] }
  options?: ({ fieldManager?: string } & DeleteOptions) | null
  object?: Raw | null
  oldObject?: Raw | null
}

const API_VERSION = 'admission.k8s.io/v1'

const text = { type: 'string' }
const texts = { type: 'object', additionalProperties: text }
const list = (items: object): object => ({ type: 'array', items })
const orNull = (schema: object): object => ({ ...schema, nullable: true })
const shape = (properties: Record<string, object>, ...required: string[]): object => ({
  type: 'object',
  properties,
  required,
})
const named = shape({ name: text, namespace: text, uid: text })

const metadata = shape({
  name: text,
  namespace: text,
  uid: text,
  resourceVersion: text,
  creationTimestamp: orNull(text),
  deletionTimestamp: orNull(text),
  labels: texts,
  annotations: texts,
  finalizers: list(text),
  ownerReferences: list(shape({ apiVersion: text, kind: text, name: text, uid: text }, 'apiVersion', 'kind')),
  managedFields: list(shape({ manager: text, operation: text })),
})

const integer = { type: 'integer' }
const requirements = list(shape({ key: text, operator: text, values: list(text) }))
const nodeTerms = list(shape({ matchExpressions: requirements, matchFields: requirements }))

// Go writes null for a required list or pointer that is not set.
const VOLUME_SOURCE: Record<keyof VolumeSource, object> = {
  csi: shape({ driver: text, volumeHandle: text, volumeAttributes: texts }),
  mountOptions: list(text),
  nodeAffinity: shape({ required: shape({ nodeSelectorTerms: orNull(nodeTerms) }) }),
  awsElasticBlockStore: shape({ volumeID: text }),
  azureDisk: shape({ diskURI: text }),
  azureFile: shape({ secretName: text, secretNamespace: orNull(text), shareName: text }),
  cephfs: shape({ monitors: orNull(list(text)), path: text }),
  cinder: shape({ volumeID: text }),
  fc: shape({ targetWWNs: list(text), lun: integer, wwids: list(text) }),
  flexVolume: shape({ driver: text, options: texts }),
  flocker: shape({ datasetName: text, datasetUUID: text }),
  gcePersistentDisk: shape({ pdName: text }),
  glusterfs: shape({ endpoints: text, path: text }),
  hostPath: shape({ path: text }),
  iscsi: shape({ iqn: text, lun: integer }),
  local: shape({ path: text }),
  nfs: shape({ server: text, path: text }),
  photonPersistentDisk: shape({ pdID: text }),
  portworxVolume: shape({ volumeID: text }),
  quobyte: shape({ registry: text, volume: text }),
  rbd: shape({ monitors: orNull(list(text)), pool: text, image: text }),
  scaleIO: shape({ gateway: text, system: text, volumeName: text }),
  storageos: shape({ volumeNamespace: text, volumeName: text }),
  vsphereVolume: shape({ volumePath: text }),
}

// Admission runs before the API server's own validation, so these ask for no more than the rules need.
const SHAPES = {
  PersistentVolume: shape(
    {
      metadata,
      spec: shape({
        ...VOLUME_SOURCE,
        claimRef: named,
        persistentVolumeReclaimPolicy: text,
        storageClassName: text,
        capacity: texts,
        accessModes: list(text),
        volumeMode: text,
      }),
      status: shape({ phase: text, lastPhaseTransitionTime: orNull(text) }),
    },
    'metadata',
    'spec',
  ),
  PersistentVolumeClaim: shape(
    {
      metadata,
      spec: shape({
        volumeName: text,
        storageClassName: text,
        volumeAttributesClassName: orNull(text),
        accessModes: list(text),
        volumeMode: text,
        resources: shape({ requests: texts }),
      }),
      status: shape({ phase: text }),
    },
    'metadata',
    'spec',
  ),
  Namespace: shape({ metadata }, 'metadata'),
  Machine: shape(
    {
      metadata,
      spec: shape({
        volumes: list(
          shape({
            name: text,
            volumeRef: named,
            ephemeral: shape({ volumeTemplate: shape({ metadata, spec: shape({}) }) }),
          }),
        ),
      }),
    },
    'metadata',
  ),
  Volume: shape(
    { metadata, spec: shape({ claimRef: orNull(named), volumeClassRef: named, resources: shape({}) }) },
    'metadata',
  ),
}

export type Kind = keyof typeof SHAPES

/** For a route that takes every kind. */
export function kindIn(body: unknown): Kind {
  const kind = (body as { request?: { kind?: { kind?: unknown } } } | null)?.request?.kind?.kind
  if (typeof kind === 'string' && Object.hasOwn(SHAPES, kind)) return kind as Kind
  throw new BadRequest(400, `body/request/kind/kind must be one of ${Object.keys(SHAPES).join(', ')}`)
}

function reviewSchema(kind: Kind): object {
  const needs = (field: string, ...operations: string[]): object => ({
    if: shape({ operation: { enum: operations } }, 'operation'),
    // oxlint-disable-next-line unicorn/no-thenable -- a JSON Schema keyword
    then: shape({ [field]: { type: 'object' } }, field),
  })
  const request = shape(
    {
      uid: { type: 'string', minLength: 1, maxLength: 128 },
      kind: shape({ kind: { type: 'string', pattern: `^${kind}$` } }, 'kind'),
      operation: { enum: ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'] },
      dryRun: { type: 'boolean' },
      userInfo: shape({ username: text, groups: list(text) }),
      options: orNull(
        shape({
          fieldManager: text,
          propagationPolicy: text,
          preconditions: shape({ resourceVersion: text }),
        }),
      ),
      object: orNull(SHAPES[kind]),
      oldObject: orNull(SHAPES[kind]),
    },
    'uid',
    'kind',
    'operation',
  )
  return shape(
    {
      apiVersion: { type: 'string', pattern: `^${API_VERSION}$` },
      kind: { type: 'string', pattern: '^AdmissionReview$' },
      request: {
        ...request,
        allOf: [needs('object', 'CREATE', 'UPDATE'), needs('oldObject', 'UPDATE', 'DELETE')],
      },
    },
    'apiVersion',
    'kind',
    'request',
  )
}

export class ReviewReader {
  private readonly ajv = new Ajv()
  /** Compiled at first use: most clusters never send a Machine. */
  private readonly validators: Partial<Record<Kind, ValidateFunction>> = {}

  read<Raw>(kind: Kind, body: unknown): AdmissionRequest<Raw> {
    const validate = (this.validators[kind] ??= this.ajv.compile(reviewSchema(kind)))
    if (!validate(body)) {
      // The text holds the path to the fault, whose keys are the sender's.
      throw new BadRequest(400, this.ajv.errorsText(validate.errors, { dataVar: 'body' }).slice(0, 300))
    }
    return (body as { request: AdmissionRequest<Raw> }).request
  }
}

export function replyTo(
  { uid, object }: AdmissionRequest<unknown>,
  { refusal, warnings, patch }: Verdict,
): object {
  const operations = patch && !refusal ? toJsonPatch(object, patch) : []
  const response = {
    uid,
    allowed: !refusal,
    status: refusal && { code: traitsOf(refusal.reason).malformed ? 400 : 403, message: refusal.message },
    // They travel as HTTP headers, and the API server drops one that holds a control character.
    warnings: warnings?.map(warning => warning.message.replace(/\p{Cc}/gu, ' ')),
    ...(operations.length > 0 && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(operations)).toString('base64'),
    }),
  }
  return { apiVersion: API_VERSION, kind: 'AdmissionReview', response }
}
