import t from 'tap'
import { readClaim } from '../../src/pv/model/read-surroundings.ts'
import { asAnnotations } from '../../src/pv/model/records.ts'
import { twinFor } from '../../src/pv/model/twin-object.ts'
import { PvReconciler } from '../../src/sweeper/pv-reconciler.ts'
import { range } from '../sandbox/waiting.ts'
import { clusterInMemory, factsOf, NOW, tombstone, viewOf } from './fixtures.ts'

const time = (offset: number) => new Date(NOW + offset).toISOString()

t.test('a finished clone that refused PVs does not leave on the word of the cache', async t => {
  const { gatherer, api } = clusterInMemory()
  const { caches, config } = gatherer
  const annotations = {
    'volume-warden.io/clone-of': 'pv-0',
    'records.volume-warden.io/twin-of': 'pv-0-uid',
    'records.volume-warden.io/wanted-cached': time(0),
    'records.volume-warden.io/wanted-unseen': time(0),
  }
  const metadata = { annotations, creationTimestamp: time(-9000), deletionTimestamp: time(0) }
  const clone = viewOf(tombstone({ metadata, spec: { persistentVolumeReclaimPolicy: 'Delete' } }))
  const claim = {
    metadata: {
      namespace: 'shop',
      name: 'cached',
      uid: 'cached',
      creationTimestamp: time(-5000),
      annotations: { 'volume.kubernetes.io/storage-provisioner': clone.driver },
    },
    spec: { storageClassName: 'fast' },
  }
  caches.pvs.replace([clone])
  caches.claims.replace([readClaim(claim, config)])

  // The one claim that the cache knew of leaves it while the step is being weighed.
  const fresh = gatherer.fresh.bind(gatherer)
  gatherer.fresh = pv => {
    caches.claims.replace([])
    return fresh(pv)
  }
  let writes = 0
  const parts: any = { api, gatherer, recorder: { report() {} }, freshness: { write: () => writes++ } }
  const { requeueAt } = await new PvReconciler(parts).reconcile(clone.name, pause => pause)
  t.equal(caches.claims.get('shop/cached'), undefined, 'the race ran')
  t.equal(writes, 0)
  t.ok(requeueAt, 'it looks again')
})

t.test('a twin is not retired for a purge that was taken back while the claims were read', async t => {
  const { gatherer, api } = clusterInMemory()
  const { caches } = gatherer
  const deleted = (resourceVersion: string, records: object) =>
    tombstone({
      metadata: { resourceVersion, deletionTimestamp: time(0), annotations: asAnnotations(records) },
    })
  const kept = { format: '3', pin: 'AskedBack claim-uid' }
  const [purged, askedBack] = [deleted('1', { ...kept, purged: 'pv-uid' }), deleted('2', kept)]
  const made = twinFor(
    { object: askedBack, situation: factsOf(askedBack) },
    gatherer.context(),
    'x',
    'AskedBack',
  )
  const twin = viewOf({ ...made, metadata: { ...made.metadata, uid: 'twin-uid' } })
  caches.pvs.replace([viewOf(purged)])

  gatherer.claim = async () => {
    caches.pvs.replace([viewOf(askedBack), twin])
    return undefined
  }
  let writes = 0
  const parts: any = { api, gatherer, recorder: { report() {} }, freshness: { write: () => writes++ } }
  await new PvReconciler(parts).reconcile(purged.metadata.name, pause => pause)
  t.ok(caches.pvs.get(twin.name), 'the race ran')
  t.equal(writes, 0)
})

t.test('a deleted PV is read again only if there was no room to keep it whole', async t => {
  const { gatherer, api } = clusterInMemory()
  const { caches } = gatherer
  const deleted = (name: string, note = '') =>
    tombstone({
      metadata: { name, uid: name, deletionTimestamp: time(0), annotations: { note } },
      spec: { csi: { volumeHandle: name } },
    })
  const watch = (object: any) => caches.pvs.set(caches.pvSource.read(object as never))
  const parts: any = { api, gatherer }
  async function readsToMakeTwinOf(object: any) {
    let [reads, twin]: any = [0]
    watch(object)
    api.find = async () => (reads++, object)
    api.create = async (_, made) => (twin = made)
    await new PvReconciler(parts).reconcile(object.metadata.name, pause => pause)
    t.equal(twin.metadata.annotations.note, object.metadata.annotations.note)
    return reads
  }

  const large = (name: string) => deleted(name, 'x'.repeat(250_000))
  t.equal(await readsToMakeTwinOf(deleted('small', 'a note that no rule reads')), 0)
  for (const n of range(20)) watch(large(`crowd-${n}`))
  t.equal(await readsToMakeTwinOf(large('late')), 1)
  caches.pvs.delete('crowd-0')
  t.equal(await readsToMakeTwinOf(large('later')), 0, 'one that has gone makes room')
})

t.test('a lagging watch makes no twin of a vSphere PV that has been undeleted', async t => {
  const driver = 'csi.vsphere.vmware.com'
  const deleted = tombstone({
    metadata: {
      deletionTimestamp: time(0),
      annotations: { 'pv.kubernetes.io/provisioned-by': driver, 'volume-warden.io/reclaim-delay': '0s' },
    },
    spec: { csi: { driver } },
  })
  async function twinsMadeBeside(stored: object) {
    const { gatherer, api } = clusterInMemory()
    const { caches } = gatherer
    let twins = 0
    caches.pvs.set(caches.pvSource.read(deleted))
    api.find = async () => stored as any
    api.create = async (): Promise<any> => ++twins
    await new PvReconciler({ api, gatherer } as any).reconcile('pv-1', pause => pause)
    return twins
  }
  t.equal(await twinsMadeBeside(deleted), 1, 'the twin was due')
  t.equal(await twinsMadeBeside(tombstone({ metadata: { uid: 'successor' }, spec: { csi: { driver } } })), 0)
})
