// A disk in doubt is neither destroyed nor forgotten.

import t, { type Test } from 'tap'
import { PVS } from '../../src/kube/resources.ts'
import { INSTALL } from '../sandbox/sandbox.ts'
import { serviceAccount } from '../sandbox/users.ts'
import { GANESHA } from '../sandbox/drivers.ts'
import { ours, unique, type Volume } from '../sandbox/volumes.ts'
import { succeeded } from '../sandbox/processes.ts'
import { until } from '../sandbox/waiting.ts'
import { goesWhenDeleted, isPinned, isReclaimed, waitsInTrash } from './fates.ts'
import { isManaged, policyOf, sandboxFor, together } from './setup.ts'

const [NFS, GCE, CEPHFS] = ['nfs.csi.k8s.io', 'pd.csi.storage.gke.io', 'cephfs.csi.ceph.com']

const sandbox = await sandboxFor(t)
const { volumes, provisioner } = sandbox
await sandbox.install({ provisioners: [GANESHA] })

const warden = (...args: string[]) => succeeded(sandbox.warden(...args, '--yes'))
const directory = (share: string, name = unique('dir')) =>
  volumes.pv({ driver: NFS, handle: `filer#${share}#${name}#${unique('pvc')}#` })

async function goesWhenPurged(t: Test, volume: Volume) {
  await warden('purge', volume.name, '--now')
  await isReclaimed(t, volume)
}

together(t, 'storage that overlaps', t => {
  t.test("a look at an export's root pins the directories below it, also once it has ended", async t => {
    const share = unique('export')
    const [trashed, deleted] = [await directory(share), await directory(share)]
    await trashed.delete()
    await waitsInTrash(t, trashed, 24)
    const source = { nfs: { server: 'filer', path: `/${share}` } }
    const look = await volumes.pv({ static: true, source })
    t.match(await sandbox.kubectl('delete', 'pv', deleted.name), { code: 0, stderr: /pinned as Contained/ })
    await Promise.all([trashed, deleted].map(volume => isPinned(t, volume, 'Contained')))

    await look.delete()
    await look.gone()
    await goesWhenPurged(t, trashed)
    await warden('undelete', deleted.name)
    t.ok(isManaged(await deleted.read()) && deleted.hasData)
  })

  t.test('a multi-zone handle is the same disk as a zonal one', async t => {
    const name = unique('disk')
    const inZone = (zone: string) => ({ driver: GCE, handle: `projects/p/zones/${zone}/disks/${name}` })
    const zonal = await volumes.pv(inZone('europe-west1-b'))
    const user = await volumes.pvInUse({ ...inZone('multi-zone'), static: true })
    await zonal.delete()
    await isPinned(t, zonal, 'Contained')
    t.ok(user.hasData)
  })

  t.test('a read-only view of a CephFS snapshot goes by itself, and its parent stays', async t => {
    const [id, viewId] = [crypto.randomUUID(), crypto.randomUUID()]
    const subvolume = (own: string, subvolumePath: string) => ({
      driver: CEPHFS,
      handle: `0001-0004-ceph-0000000000000001-${own}`,
      csi: { volumeAttributes: { subvolumeName: `csi-vol-${own}`, subvolumePath } },
    })
    const parent = await volumes.pvInUse(subvolume(id, `/volumes/csi/csi-vol-${id}/${crypto.randomUUID()}`))
    await goesWhenDeleted(t, await volumes.pv(subvolume(viewId, `/volumes/csi/csi-vol-${id}/`)))
    t.ok(parent.hasData)
  })

  t.test('two tombstones on one directory both expire', async t => {
    const name = await volumes.storageClass({ driver: NFS, parameters: { subDir: unique('shared') } })
    const options = { storageClass: name }
    const both = [await volumes.bound(options), await volumes.bound(options)]
    await Promise.all(both.map(volume => volume.release()))
    // An expiry that was in force before the release would need no notice.
    await Promise.all(both.map(volume => volume.annotate({ 'expire-after': '1s' })))
    await Promise.all(both.map(volume => volume.event('ExpiryNotice')))
    const noticeEnds = { metadata: { annotations: ours({ 'expiry-not-before': '2020-01-01T00:00:00Z' }) } }
    const us = sandbox.apiAs(serviceAccount(INSTALL.namespace, INSTALL.name))
    await Promise.all(both.map(volume => us.patch(PVS, volume, noticeEnds)))
    await Promise.all(both.map(volume => volume.gone()))
    await Promise.all(both.map(volume => volume.annotateTwin({ 'reclaim-delay': '0s' }).catch(() => {})))
    // The first may have left the directory to the second, and so have no twin to wait for.
    await Promise.all(both.map(volume => volume.twinGone()))
    await Promise.all(both.map(volume => isReclaimed(t, volume)))
  })
})

together(t, 'a PV that came under a tool that prunes', t => {
  const MARKS = {
    Flux: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } },
    Helm: { annotations: { 'meta.helm.sh/release-name': 'shop' } },
    'Argo CD': { annotations: { 'argocd.argoproj.io/tracking-id': 'shop:/PersistentVolume:/data' } },
  }
  for (const [tool, metadata] of Object.entries(MARKS)) {
    t.test(`${tool} prunes it`, async t => {
      const volume = await volumes.bound()
      await volume.patch({ metadata })
      await volume.release()
      t.match(await sandbox.kubectl('delete', 'pv', volume.name), { code: 0, stderr: /pinned as Declared/ })
      await isPinned(t, volume, 'Declared')
      await goesWhenPurged(t, volume)
    })
  }

  t.test('with no delay a delete means delete', async t => {
    const volume = await volumes.tombstone()
    await volume.patch({ metadata: { ...MARKS.Flux, annotations: ours({ 'reclaim-delay': '0s' }) } })
    await volume.delete()
    await isReclaimed(t, volume)
  })
})

together(t, 'what the driver says', t => {
  t.test('a disk that is in use elsewhere is not destroyed when its user lets go', async t => {
    const volume = await volumes.tombstone()
    const detach = await provisioner.attachElsewhere(volume.created.spec)
    await volume.purge()
    t.match(await volume.event('DriverRefused'), { message: /is still used/ })
    await isPinned(t, volume, 'DriverRefused')
    await detach()

    // Its provisioner is at work, and has passed this disk by.
    await goesWhenDeleted(t, await volumes.tombstone())
    t.ok(volume.hasData && policyOf(await volume.readTwin()) === 'Retain')
    await warden('restore', volume.name)
    t.equal(provisioner.diskOf((await volumes.pvOf(volume.claim)).spec), volume.disk)
  })

  t.test('a purge tries again', async t => {
    const volume = await volumes.tombstone()
    const detach = await provisioner.attachElsewhere(volume.created.spec)
    await volume.purge()
    await isPinned(t, volume, 'DriverRefused')
    await detach()
    await goesWhenPurged(t, volume)
  })

  t.test("one that deletes by the PV's name is given no twin, and the advice reclaims the disk", async t => {
    const storageClass = await volumes.storageClass({ driver: GANESHA })
    const volume = await volumes.tombstone({ storageClass })
    await volume.delete()
    await isPinned(t, volume, 'NeedsOwnName')
    await warden('undelete', volume.name)
    await volume.patch({
      metadata: { annotations: ours({ protect: 'false' }) },
      spec: { persistentVolumeReclaimPolicy: 'Delete' },
    })
    await until('the disk is gone', () => !volume.hasDisk)
    t.same(volume.clones, [], 'the driver was given the PV itself')
  })
})
