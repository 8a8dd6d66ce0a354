// A disk waits for the snapshots that live on it. The CRD is a stand-in, and no snapshot controller runs.

import t from 'tap'
import { PVS, SNAPSHOTS } from '../../src/kube/resources.ts'
import { ANYTHING, customResource } from '../sandbox/controller.ts'
import { succeeded } from '../sandbox/processes.ts'
import { serviceAccount } from '../sandbox/users.ts'
import { ours, unique, type Volume } from '../sandbox/volumes.ts'
import { until } from '../sandbox/waiting.ts'
import { goesWhenDeleted, isReclaimed } from './fates.ts'
import { isManaged, policyOf, sample, sandboxFor, together } from './setup.ts'

const sandbox = await sandboxFor(t, { faults: true })
const { api, volumes, proxy, kubelet } = sandbox
const MIGRATOR = serviceAccount('default', 'migrator')
await sandbox.install({ sweeper: { watchTimeout: '2s' }, trustedUsers: [MIGRATOR] })

const ABOUT_SNAPSHOTS = /volumesnapshotcontents/
const migrator = await sandbox.grant(MIGRATOR)
const AT_ONCE = ours({ 'reclaim-delay': '0s' })
const EBS = 'ebs.csi.aws.com'

async function snapshotOf({ handle, created }: Volume) {
  const name = unique('nightly')
  const spec = {
    driver: created.spec.csi.driver,
    deletionPolicy: 'Retain',
    source: { volumeHandle: handle },
    volumeSnapshotRef: { name, namespace: 'default' },
  }
  await api.create(SNAPSHOTS, { metadata: { name }, spec })
  return { name, delete: () => api.delete(SNAPSHOTS, { name }) }
}

/** Waits until the webhook's cache has, or no longer has, a snapshot of it. */
function isKnownToHaveSnapshots({ name }: Volume, has = true) {
  return until(`the webhook knows whether ${name} has snapshots`, async () => {
    const asTool = ['--dry-run=server', '--as', MIGRATOR]
    const { code, stderr } = await sandbox.kubectl('delete', 'pv', name, ...asTool)
    return code === 0 && /snapshot nightly-/.test(stderr) === has
  })
}

async function saysInTrash(volume: Volume, reason: string) {
  await volume.trashed()
  return volume.event(reason)
}

await t.test('a cluster without the snapshot API works as any other', async t => {
  await goesWhenDeleted(t, await volumes.pv())
  const [pod] = kubelet.servers
  t.equal(sample(await pod.metrics(), 'watch_up{resource="volumesnapshotcontents"}'), 1)
  t.notMatch(pod.log, /snapshot/i)
  t.notMatch((await sandbox.warden('doctor')).stdout, /snapshot/i)
})

await together(t, 'once the API has appeared', async t => {
  const crd = customResource(SNAPSHOTS, ANYTHING, 'Cluster')
  const annotations = { 'api-approved.kubernetes.io': 'unapproved, a stand-in' }
  await sandbox.define([{ ...crd, metadata: { ...crd.metadata, annotations } }])

  t.test('the twin waits for the last snapshot, and then has its day', async t => {
    const volume = await volumes.pv()
    const [first, last] = [await snapshotOf(volume), await snapshotOf(volume)]
    await until('the warning names a snapshot', async () =>
      /snapshot nightly-/.test(
        (await sandbox.kubectl('delete', 'pv', volume.name, '--dry-run=server')).stderr,
      ),
    )
    await volume.delete()
    t.match(await saysInTrash(volume, 'SnapshotsRemain'), { type: 'Normal' })
    await first.delete()
    t.match((await sandbox.warden('explain', volume.name)).stdout, last.name)
    t.match((await sandbox.warden('doctor')).stdout, /No reclaim is stuck/)

    await last.delete()
    await until('the delay has started again', async () => {
      const { metadata } = await volume.readTwin()
      return metadata.annotations['records.volume-warden.io/not-before']
    })
    t.ok(volume.hasData)
    await volume.endDelay()
    await isReclaimed(t, volume)
  })

  t.test('with no delay the PV still leaves, and the disk goes with its last snapshot', async t => {
    const volume = await volumes.pv({ annotations: AT_ONCE })
    const snapshot = await snapshotOf(volume)
    await volume.delete()
    await saysInTrash(volume, 'SnapshotsRemain')
    t.ok(volume.hasData)
    await snapshot.delete()
    await isReclaimed(t, volume)
  })

  t.test('a PV that cannot go to the trash waits itself', async t => {
    const volume = await volumes.pv({ driver: 'csi.vsphere.vmware.com', annotations: AT_ONCE })
    const snapshot = await snapshotOf(volume)
    await volume.delete()
    t.match((await volume.event('SnapshotsRemain')).message, snapshot.name)
    t.ok(volume.hasData && (await volume.read()))
    await snapshot.delete()
    await isReclaimed(t, volume)
  })

  t.test('teardown hands a PV in use back only once its snapshots are gone', async t => {
    const namespace = await volumes.namespace()
    const [volume, control] = await Promise.all([1, 2].map(() => volumes.bound({ namespace })))
    const snapshot = await snapshotOf(volume)
    const teardown = () => sandbox.warden('teardown', '-n', namespace, '--yes')
    t.match(await teardown(), { code: 1, stderr: new RegExp(`${volume.name} must stay .*${snapshot.name}`) })
    t.same([policyOf(await volume.read()), policyOf(await control.read())], ['Retain', 'Delete'])

    await isKnownToHaveSnapshots(volume)
    await snapshot.delete()
    await isKnownToHaveSnapshots(volume, false)
    await succeeded(teardown())
    await volume.deleteClaim()
    await t.resolves(until('the disk goes with its claim', () => !volume.hasDisk))
  })

  t.test('no switch hands back a PV in use that has snapshots', async t => {
    const [volume, control] = await Promise.all([volumes.bound(), volumes.bound()])
    const snapshot = await snapshotOf(volume)
    await isKnownToHaveSnapshots(volume)
    const spec = { persistentVolumeReclaimPolicy: 'Delete' }
    const optingOut = volume.patch({ metadata: { annotations: ours({ protect: 'false' }) }, spec })
    await t.rejects(optingOut, { message: snapshot.name })
    for (const { name } of [volume, control]) await migrator.patch(PVS, { name }, { spec })
    t.match((await volume.event('SwitchIgnored')).message, snapshot.name)

    await Promise.all([volume.release(), control.deleteClaim()])
    await until('Kubernetes destroys the control', () => !control.hasDisk)
    t.ok(volume.hasData && isManaged(await volume.read()))
  })

  t.test('a tombstone with no delay that is switched to Delete waits for its snapshots', async t => {
    const volume = await volumes.tombstone()
    await volume.annotate({ 'reclaim-delay': '0s' })
    const snapshot = await snapshotOf(volume)
    await isKnownToHaveSnapshots(volume)
    t.equal(policyOf(await volume.setPolicy('Delete')), 'Retain')
    await saysInTrash(volume, 'SnapshotsRemain')
    t.ok(volume.hasData)
    await snapshot.delete()
    await isReclaimed(t, volume)
  })

  t.test('snapshots that outlive their volume hold nothing up', async t => {
    const volume = await volumes.pv({ driver: EBS })
    await snapshotOf(volume)
    await goesWhenDeleted(t, volume)
  })

  t.test('the commands work for someone who may not list snapshots', async t => {
    const rules = [{ apiGroups: ['', 'apps', 'storage.k8s.io'], resources: ['*'], verbs: ['*'] }]
    await t.rejects((await sandbox.grant('operator', { rules })).list(SNAPSHOTS, {}, String), { code: 403 })
    const volume = await volumes.pv()
    await snapshotOf(volume)
    await volume.delete()
    await saysInTrash(volume, 'SnapshotsRemain')
    const kubeconfig = sandbox.plane.kubeconfigAs('operator')
    t.match(await sandbox.warden('undelete', volume.name, '--yes', '--kubeconfig', kubeconfig), { code: 0 })
    t.ok(volume.hasData && (await volume.read()))
  })
})

await t.test('a directory waits for the snapshots of one inside it', async t => {
  const [driver, id] = ['smb.csi.k8s.io', unique('dir')]
  const outer = await volumes.pv({ driver, handle: `filer/share#${id}#pvc-1#` })
  const inner = await volumes.pv({ driver, handle: `filer/share#${id}/inner#pvc-2#` })
  const snapshot = await snapshotOf(inner)
  await sandbox.whileDown(() => Promise.all([outer.delete(), inner.delete()]))
  await saysInTrash(inner, 'SnapshotsRemain')
  await inner.endDelay()
  await outer.endDelay()
  await saysInTrash(outer, 'SnapshotsRemain')
  t.ok(outer.hasData && inner.hasData)
  await snapshot.delete()
  await isReclaimed(t, outer)
})

await t.test(
  'a share waits for a snapshot that was taken under the handle of a PV that has gone',
  async t => {
    const [driver, share] = ['file.csi.azure.com', unique('share')]
    const first = await volumes.pv({ driver, handle: `group#account#${share}##pvc-1` })
    const last = await volumes.pv({ driver, handle: `group#account#${share}##pvc-2`, annotations: AT_ONCE })
    const snapshot = await snapshotOf(first)
    await sandbox.sweep()
    await first.delete()
    await first.event('DiskShared')
    await first.gone()
    await last.delete()
    t.match((await saysInTrash(last, 'SnapshotsRemain')).message, snapshot.name)
    t.ok(last.hasData)
    await snapshot.delete()
    await isReclaimed(t, last)
  },
)

await t.test('a snapshot that the watch has yet to show stops a hand-back', async t => {
  const volume = await volumes.bound()
  t.teardown(proxy.lagWatches(ABOUT_SNAPSHOTS))
  const snapshot = await snapshotOf(volume)
  const spec = { persistentVolumeReclaimPolicy: 'Delete' }
  const optingOut = volume.patch({ metadata: { annotations: ours({ protect: 'false' }) }, spec })
  await t.rejects(optingOut, { message: snapshot.name })
})

await t.test('a snapshot that the watch has yet to show stops the commit', async t => {
  const volume = await volumes.pv()
  await volume.delete()
  await volume.trashed()
  t.teardown(proxy.lagWatches(ABOUT_SNAPSHOTS))
  const snapshot = await snapshotOf(volume)
  await volume.endDelay()
  await saysInTrash(volume, 'SnapshotsRemain')
  t.ok(volume.hasData)
  await snapshot.delete()
  await isReclaimed(t, volume)
})

await t.test('a failed read keeps the disk', async t => {
  const [volume, unaffected] = await Promise.all([volumes.pv(), volumes.pv({ driver: EBS })])
  await volume.delete()
  await volume.trashed()
  for (const code of [403, 500, 503]) {
    proxy.rule = ({ url, isWatch }) => (ABOUT_SNAPSHOTS.test(url) && !isWatch ? code : undefined)
    await volume.endDelay()
    await until(`a step has failed with ${code}`, () =>
      kubelet.servers[0].log.includes(`cannot read the VolumeSnapshotContents: injected ${code}`),
    )
    t.ok(volume.hasData)
  }
  await goesWhenDeleted(t, unaffected)
  proxy.rule = () => undefined
  await isReclaimed(t, volume)
})
