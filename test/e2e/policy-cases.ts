// The PVs and the writes of policy.test.ts.

import { FORMAT } from '../../src/pv/model/records.ts'
import { IN_TREE } from '../sandbox/disks.ts'
import { identityOf, LOCAL_PATH } from '../sandbox/drivers.ts'
import { MIGRATED_TO, PROVISIONED_BY } from '../sandbox/provisioner.ts'
import { FINALIZER } from '../sandbox/sandbox.ts'
import { DRIVER, ours } from '../sandbox/volumes.ts'

export const RECORDS = 'records.volume-warden.io/'

export function merged(base: any, patch: any): any {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch
  const entries = Object.entries(patch).map(([key, value]) => [
    key,
    value === null ? null : merged(base?.[key], value),
  ])
  return Object.fromEntries(
    [...new Map([...Object.entries(base ?? {}), ...entries] as any)].filter(([, value]) => value !== null),
  )
}

const annotated = (annotations: object) => ({ metadata: { annotations } })
const set = (marks: Record<string, string | null>) => annotated(ours(marks))
const recorded = (name: string, value: string | null) => annotated({ [RECORDS + name]: value })
const policy = (persistentVolumeReclaimPolicy: string) => ({ spec: { persistentVolumeReclaimPolicy } })
const finalizers = (...keys: string[]) => ({ metadata: { finalizers: keys } })
const madeBy = (provisioner: string | null) => annotated({ [PROVISIONED_BY]: provisioner })
const source = (fields: object) => ({ spec: { csi: null, ...fields } })

export const PLAIN = {
  metadata: {
    annotations: { [PROVISIONED_BY]: DRIVER, ...ours({ cluster: 'here' }) },
    finalizers: [FINALIZER],
  },
  spec: {
    csi: { driver: DRIVER, volumeHandle: 'vol' },
    capacity: { storage: '1Gi' },
    accessModes: ['ReadWriteOnce'],
    persistentVolumeReclaimPolicy: 'Retain',
    claimRef: { namespace: 'shop', name: 'orders', uid: 'claim' },
  },
}

const IN_TREE_SOURCES: Record<string, object> = {
  awsElasticBlockStore: { volumeID: 'vol' },
  azureDisk: { kind: 'Managed', diskName: 'vol', diskURI: '/subscriptions/0/disks/vol' },
  azureFile: { secretName: 'account', shareName: 'vol' },
  cinder: { volumeID: 'vol' },
  gcePersistentDisk: { pdName: 'vol' },
  portworxVolume: { volumeID: 'vol' },
  vsphereVolume: { volumePath: 'vol.vmdk' },
}

const twinMadeBy = (provisioner: string) => [
  madeBy(null),
  set({ parked: 'pv' }),
  recorded('twin-of', 'original'),
  recorded('provisioned-by', provisioner),
]
const twin = twinMadeBy(DRIVER)
const switched = [...twin, madeBy(DRIVER), set({ parked: null, 'clone-of': 'pv' }), policy('Delete')]
const otherDriver = { spec: { csi: { driver: 'other.sandbox.test' } } }
const onEbs = source({ awsElasticBlockStore: { volumeID: 'vol' } })
const onNode = source({ hostPath: { path: '/data' } })

export interface Kind {
  /** What sets it apart from PLAIN. */
  is: object[]
  deleted?: boolean
  /** Written once it has a uid. */
  later?: (uid: string) => object
}

const commit = (uid: string) => set({ reclaiming: uid })

export const KINDS: Record<string, Kind> = {
  managed: { is: [] },
  'under an earlier finalizer': {
    is: [finalizers('example.com/old'), set({ finalizer: 'example.com/old' })],
  },
  'opted out': { is: [finalizers(), policy('Delete')] },
  'not yet managed': { is: [finalizers()] },
  'Delete, with our finalizer': { is: [policy('Delete')] },
  bare: { is: [{ metadata: { annotations: null, finalizers: null }, spec: { claimRef: null } }] },
  static: { is: [madeBy(null)] },
  "made by another driver's provisioner": { is: [madeBy('other.sandbox.test')] },
  'of another driver': { is: [otherDriver, madeBy('other.sandbox.test')] },
  "of another driver, with its provisioner's identity": {
    is: [
      otherDriver,
      madeBy('other.sandbox.test'),
      { spec: { csi: { volumeAttributes: identityOf('other') } } },
    ],
  },
  'of another provisioner': { is: [onNode, madeBy('example.com/nfs')] },
  // The name of each PV here ends in -volume.
  'of another provisioner, and named for its claim': {
    is: [onNode, madeBy('example.com/nfs'), { spec: { claimRef: { uid: 'volume' } } }],
  },
  pinned: { is: [recorded('pin', 'AskedBack claim')] },
  'pinned and purged': { is: [recorded('pin', 'AskedBack claim'), recorded('purged', 'uid')] },
  held: { is: [set({ hold: 'audit' })] },
  kept: { is: [set({ 'keep-disk': 'true' })] },
  deleted: { is: [], deleted: true },
  'deleted and let go': { is: [finalizers('example.com/other')], deleted: true },
  'entering the trash': { is: [recorded('trashed', 'twin')], deleted: true },
  committed: { is: [], deleted: true, later: commit },
  "deleted, with a backup's commit": { is: [commit('another')], deleted: true },
  twin: { is: twin },
  'held twin': { is: [...twin, set({ hold: 'audit' })] },
  'committed twin': { is: twin, later: commit },
  'spent twin': { is: [...twin, recorded('spent', 'true'), finalizers()] },
  'twin with no claim': { is: [...twin, { spec: { claimRef: { uid: null } } }] },
  'twin that says Delete': { is: [...twin, policy('Delete')] },
  'twin that names a provisioner': { is: [...twin, madeBy(DRIVER)] },
  'twin of another driver': { is: [...twinMadeBy('other.sandbox.test'), otherDriver] },
  'in-tree twin': { is: [...twinMadeBy('kubernetes.io/aws-ebs'), onEbs] },
  "twin on a node's directory": { is: [...twin, onNode] },
  'twin outside CSI': { is: [...twinMadeBy(LOCAL_PATH), onNode] },
  'parking PV of format 1': { is: [madeBy(null), set({ parked: 'pv' }), finalizers()] },
  'switched twin': { is: switched },
  'altered twin': { is: [...switched, policy('Retain')] },
  'called-off twin': { is: [...switched, policy('Retain'), recorded('called-off', 'other')] },
  'switched twin that we have let go': { is: [...switched, finalizers('example.com/other')], deleted: true },
  migrated: { is: [onEbs, madeBy('kubernetes.io/aws-ebs'), annotated({ [MIGRATED_TO]: 'ebs.csi.aws.com' })] },
  'static and in-tree': { is: [onEbs, madeBy(null)] },
  'outside CSI': { is: [onNode, madeBy(LOCAL_PATH)] },
  ...Object.fromEntries(
    Object.entries(IN_TREE).map(([field, { plugin }]) => [
      `new, on ${field}`,
      { is: [source({ [field]: IN_TREE_SOURCES[field] }), madeBy(plugin)] },
    ]),
  ),
}

const agreed = (version: string) => recorded('switch-agreed', version)

/** Merge patches, given the PV as it is stored. */
export const UPDATES: Record<string, (metadata: { uid: string; resourceVersion: string }) => object[]> = {
  "another tool's marks": () => [
    annotated({ 'example.com/note': 'x' }),
    { metadata: { labels: { app: 'x' } } },
  ],
  'no finalizers': () => [finalizers()],
  'to Delete': () => [policy('Delete')],
  'to Retain': () => [policy('Retain')],
  'to Delete, without finalizers': () => [policy('Delete'), finalizers()],
  'to Delete, as the webhook agrees to it': pv => [
    policy('Delete'),
    finalizers(),
    agreed(pv.resourceVersion),
  ],
  'to Delete, agreed but with finalizers': pv => [policy('Delete'), agreed(pv.resourceVersion)],
  'to Delete, agreed for another version': () => [policy('Delete'), finalizers(), agreed('1')],
  'another claim': () => [{ spec: { claimRef: { namespace: 'shop', name: 'other', uid: 'other' } } }],
  'no claim': () => [{ spec: { claimRef: null } }],
  'opted out': () => [set({ protect: 'False' })],
  'opted out, without finalizers': () => [set({ protect: 'false' }), finalizers()],
  'no provisioner': () => [madeBy(null)],
  hold: () => [set({ hold: 'lawsuit' })],
  'no hold': () => [set({ hold: null })],
  'keep-disk': () => [set({ 'keep-disk': 'yes' })],
  'keep-disk=false': () => [set({ 'keep-disk': ' False' })],
  'skip-reclaim': () => [annotated({ [`${DRIVER}/skip-reclaim`]: 'true' })],
  'a misspelt key': () => [annotated({ 'Volumes-Warden.io/keep-disk': 'true' })],
  'a label of ours': () => [{ metadata: { labels: ours({ 'keep-disk': 'true' }) } }],
  'asked back': () => [recorded('pin', 'AskedBack')],
  "today's format": () => [recorded('format', String(FORMAT))],
  'a later format': () => [recorded('format', String(FORMAT + 1))],
  commit: pv => [commit(pv.uid)],
  'no commit': () => [set({ reclaiming: null, 'clone-of': null })],
  'a new record': () => [recorded('origin', 'provisioned')],
  'a record less': () => [set({ cluster: null })],
  'a record less, and no finalizers': () => [set({ cluster: null }), finalizers()],
}

const checked = (version: string) => recorded('checked', version)
const UNDER_MANAGERS: [manager: string, write: string][] = [
  ['kubectl-patch', 'to Retain'],
  ['kubectl-patch', 'no finalizers'],
  ['kubectl-annotate', 'asked back'],
  ...['to Retain', 'no finalizers', 'another claim', 'asked back', 'a record less', 'no provisioner'].map(
    (write): [string, string] => ['git', write],
  ),
]

/** A write's name may end in the field manager that sends it. */
for (const [manager, write] of UNDER_MANAGERS) UPDATES[`${write}, by ${manager}`] = UPDATES[write]
UPDATES['checked, with no finalizers, by git'] = pv => [finalizers(), checked(pv.resourceVersion)]

/** What the policy is for, said without the help of any copy of it: who, does what, to which PV, and the refusal. */
export const EXPECTED: [who: 'we' | 'a user', write: string, kind: string, refusal?: RegExp][] = [
  ['we', 'CREATE', 'twin'],
  ['we', 'CREATE', 'in-tree twin'],
  ...[
    'managed',
    'bare',
    'switched twin',
    'spent twin',
    'parking PV of format 1',
    'twin with no claim',
    'twin that says Delete',
    'twin that names a provisioner',
    "twin on a node's directory",
  ].map((kind): (typeof EXPECTED)[number] => ['we', 'CREATE', kind, /may create no PV but a twin/]),
  ['a user', 'CREATE', 'committed twin'],
  ['a user', 'CREATE', 'switched twin', /would destroy whatever is there/],
  ['a user', 'CREATE', 'twin that says Delete', /would destroy whatever is there/],
  ['a user', 'DELETE', 'managed'],
  ['a user', 'DELETE', 'held', /on hold: "audit"/],
  ['a user', 'DELETE', 'twin', /holds the disk of a deleted one/],
  ['we', 'DELETE', 'spent twin'],
  ['a user', 'keep-disk', 'deleted'],
  ['a user', 'keep-disk', "deleted, with a backup's commit"],
  ['a user', 'keep-disk', 'entering the trash', /set that on its twin/],
  ['a user', 'keep-disk', 'committed', /too late/],
  ['a user', 'asked back', 'committed twin', /too late/],
  ['a user', 'hold', 'opted out', /must have the policy Retain/],
  ['a user', 'another claim', 'managed'],
  ['a user', 'no claim', 'twin', /claimRef cannot change/],
  ['we', 'another claim', 'deleted', /claimRef cannot change/],
  ['a user', 'to Delete', 'twin', /policy cannot change/],
  ['we', 'to Delete', 'twin'],
  ['a user', 'to Delete', 'altered twin'],
  ['a user', 'to Delete', 'called-off twin', /called off/],
  ['a user', 'to Delete', 'managed', /has not checked/],
  ['a user', 'to Delete, without finalizers', 'managed', /has not checked/],
  ['a user', 'to Delete, agreed for another version', 'managed', /has not checked/],
  ['a user', 'to Delete, as the webhook agrees to it', 'managed'],
  ['a user', 'no commit', 'committed', /cannot be taken back/],
  ['a user', 'commit', 'kept', /reclaiming is a record/],
  ['a user', "today's format", 'twin'],
  ['a user', 'a later format', 'managed', /format is a record/],
  ['a user', 'a record less', 'managed', /cluster is a record/],
  ['a user', 'a record less, and no finalizers', 'managed'],
  ['a user', 'to Retain', 'managed'],
  ['a user', 'to Retain, by kubectl-patch', 'managed', /has not heard/],
  ['a user', 'to Retain, by kubectl-patch', 'pinned'],
  ['a user', 'to Retain, by kubectl-patch', 'static'],
  ['a user', 'no finalizers, by kubectl-patch', 'managed'],
  ['a user', 'to Retain, by git', 'managed'],
  ['a user', 'no finalizers, by git', 'managed', /not checked this manifest/],
  ['a user', 'asked back, by git', 'managed', /not checked this manifest/],
  ['a user', 'another claim, by git', 'managed', /not checked this manifest/],
  ['a user', 'checked, with no finalizers, by git', 'managed'],
]
