// A new PV on storage that is being destroyed. No claim may bind to storage that we then delete, or have deleted.

import { randomUUID } from 'node:crypto'
import t, { type Test } from 'tap'
import { CLAIMS, PVS, VALIDATING_WEBHOOKS } from '../../src/kube/resources.ts'
import { ACCESS_POINTS } from '../sandbox/disks.ts'
import type { Seen } from '../sandbox/fault-proxy.ts'
import { startWebhook } from '../sandbox/other-webhook.ts'
import { eventOn, eventsOn, ours, unique, Volume } from '../sandbox/volumes.ts'
import { inParallel, range, until } from '../sandbox/waiting.ts'
import { goesWhenDeleted, isReclaimed, twinOf } from './fates.ts'
import { policyOf, sandboxFor, together } from './setup.ts'

const sandbox = await sandboxFor(t, { faults: true })
const { api, volumes, provisioner, proxy } = sandbox
const [NFS, EFS] = ['nfs.csi.k8s.io', 'efs.csi.aws.com']
await sandbox.install({ trash: true })

/** Whoever passes first waits until it is opened. */
class Gate {
  private reached = false
  open!: () => void
  private readonly opened = new Promise<void>(resolve => (this.open = resolve))

  async pass() {
    this.reached = true
    await this.opened
  }

  isReached() {
    return until('the gate is reached', () => this.reached)
  }
}

const requestGates = new Map<(request: Seen) => boolean, Gate>()
const diskGates = new Map<string, Gate>()
proxy.rule = async request => {
  for (const [matches, gate] of requestGates) if (matches(request)) await gate.pass()
  return undefined
}
provisioner.beforeDelete = async pv => diskGates.get(provisioner.diskOf(pv.spec))?.pass()

function gateBefore(matches: (request: Seen) => boolean) {
  const gate = new Gate()
  requestGates.set(matches, gate)
  return gate
}

/** Deletes the PV, and stops its driver just before the disk goes. */
async function beingDestroyed(volume: Volume) {
  const gate = new Gate()
  diskGates.set(volume.disk, gate)
  await volume.delete()
  await gate.isReached()
  return gate
}

/** A tombstone of a class that gives every claim one directory, and two ways for another PV to get there. */
async function fixedDirectory(annotations = {}) {
  const subDir = unique('dir')
  const parameters = { server: 'filer', share: 'export', subDir }
  const storageClass = await volumes.storageClass({ driver: NFS, parameters })
  const source = { nfs: { server: 'filer', path: `/export/${subDir}` } }
  return {
    old: await volumes.tombstone({ storageClass, annotations }),
    claimAgain: () => volumes.createClaim({ storageClass }),
    staticPv: volumes.pvManifest({ static: true, source }),
  }
}

type Claim = Awaited<ReturnType<typeof volumes.createClaim>>
type Directory = Awaited<ReturnType<typeof fixedDirectory>>

function refusalOf(claim: Claim, pattern: RegExp) {
  provisioner.refusals.delete(claim.uid)
  return until(`the PV of ${claim.name} is refused with ${pattern}`, () =>
    pattern.test(provisioner.refusals.get(claim.uid) ?? ''),
  )
}

/** The provisioner goes on posting a PV for the directory that has gone. */
async function neverBinds(t: Test, claim: Claim, old: Volume) {
  await isReclaimed(t, old)
  await refusalOf(claim, /storage that was destroyed/)
  t.match((await eventOn(api, claim.uid, 'StorageDestroyed')).message, /Delete its claim and create it again/)
  await old.event('GuardsStorage')
  await refusalOf(claim, /storage that was destroyed/)
  t.equal((await api.find<any>(CLAIMS, claim)).status.phase, 'Pending')
}

const NEWCOMERS: Record<string, (directory: Directory) => Promise<Volume>> = {
  'a new claim': async ({ claimAgain }) => volumes.boundTo(await claimAgain()),
  'a static PV': async ({ staticPv }) => new Volume(api, provisioner, await api.create(PVS, staticPv)),
}

const MOMENTS: Record<string, (old: Volume, request: Seen) => boolean> = {
  'the twin is born': (old, { method, body }) =>
    method === 'POST' && body?.metadata?.name === twinOf(old).name,
  'the commit': (old, { body }) => body?.metadata?.annotations?.['volume-warden.io/reclaiming'] === old.uid,
  'the switch': (old, { url, body }) => url.endsWith(twinOf(old).name) && body?.spec !== undefined,
}

together(t, 'before the switch, the newcomer wins', t => {
  for (const [who, arrive] of Object.entries(NEWCOMERS)) {
    for (const [moment, matches] of Object.entries(MOMENTS)) {
      t.test(`${who}, just before ${moment}`, async t => {
        const directory = await fixedDirectory()
        const { old } = directory
        const gate = gateBefore(request => matches(old, request))
        await old.delete()
        await gate.isReached()
        const newcomer = await arrive(directory).finally(gate.open)
        await old.gone()
        await until('the twin has gone', async () => !(await api.find(PVS, twinOf(old))))
        t.ok(newcomer.hasData && old.hasData)
        t.match((await old.event('DiskShared')).message, newcomer.name)
      })
    }

    t.test(`${who}, while the twin is in the trash`, async t => {
      const directory = await fixedDirectory(ours({ 'reclaim-delay': '1h' }))
      const { old } = directory
      await old.delete()
      await old.gone()
      const newcomer = await arrive(directory)
      await old.event('DiskShared')
      await until('the twin has gone', async () => !(await api.find(PVS, twinOf(old))))
      t.ok(newcomer.hasData && old.hasData)
    })
  }

  t.test('a dry run holds nothing up', async t => {
    const { old, staticPv } = await fixedDirectory()
    const gate = gateBefore(request => MOMENTS['the switch'](old, request))
    await old.delete()
    await gate.isReached()
    await api.create(PVS, staticPv, { dryRun: true }).finally(gate.open)
    await isReclaimed(t, old)
  })
})

/** Another's webhook, which holds up the creates of PVs with the label `slow`, after we have admitted them. */
const slowCreates = new Map<string, Gate>()
const slowWebhook = await startWebhook(sandbox.plane, async ({ name, dryRun }) => {
  await slowCreates.get(name)?.pass()
  return !dryRun
})

/** Resolves once `told` has heard of the PV, with what lets it be stored. */
async function createSlowly(manifest: any, told: () => Promise<any[]>) {
  const gate = new Gate()
  slowCreates.set(manifest.metadata.name, gate)
  const created = api.create(PVS, { ...manifest, metadata: { ...manifest.metadata, labels: { slow: '' } } })
  await gate.isReached()
  await until('it is announced', async () => (await told()).some(hasHeard))
  return async () => {
    gate.open()
    return new Volume(api, provisioner, await created)
  }
}

const hasHeard = (pv: any) => Object.keys(pv.metadata.annotations).some(key => key.includes('/wanted-'))

together(t, 'a create that is slower than the reclaim of a PV that was alive when it began', async t => {
  const rule = { apiGroups: [''], apiVersions: ['v1'], resources: [PVS.plural], operations: ['CREATE'] }
  const webhook = {
    name: 'slow.sandbox.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
    rules: [rule],
    objectSelector: { matchLabels: { slow: '' } },
    clientConfig: slowWebhook,
  }
  await api.create<any>(VALIDATING_WEBHOOKS, { metadata: { name: 'slow' }, webhooks: [webhook] })
  const probe = volumes.pvManifest({ static: true, labels: { slow: '' } })
  await until('it is in force', () =>
    api.create(PVS, probe, { dryRun: true }).then(
      () => false,
      ({ message }) => message.includes('denied the request'),
    ),
  )

  for (const [kind, options] of Object.entries({ managed: {}, static: { static: true } })) {
    t.test(`the reclaim waits for a ${kind} PV, and the disk stays`, async t => {
      const old = await volumes.pv()
      const manifest = volumes.pvManifest({ ...options, handle: old.handle })
      const arrive = await createSlowly(manifest, async () => [await old.read()])
      await t.rejects(old.setPolicy('Delete'), /Someone is creating a PV on the storage/)
      await old.delete()
      await old.event('StorageWanted')
      const newcomer = await arrive()
      await old.gone()
      t.match((await old.event('DiskShared')).message, newcomer.name)
      t.ok(old.hasData && newcomer.hasData)
    })
  }

  t.test('the news goes into the trash with the PV', async t => {
    const old = await volumes.pv({ annotations: ours({ 'reclaim-delay': '1h' }) })
    const arrive = await createSlowly(volumes.pvManifest({ handle: old.handle }), async () => [
      await old.read(),
    ])
    await old.delete()
    await old.gone()
    await old.annotateTwin({ 'reclaim-delay': '0s' })
    await old.event('StorageWanted')
    const newcomer = await arrive()
    await old.twinGone()
    t.ok(old.hasData && newcomer.hasData)
  })

  t.test('of many PVs on the disk one is told, and the others wait for it', async t => {
    const handle = unique('vol')
    const all = await inParallel(range(18), 1, () => volumes.pv({ handle }))
    const stored = async () => (await Promise.all(all.map(each => each.read()))).filter(Boolean)
    await until('they have forgotten each other', async () => !(await stored()).some(hasHeard))
    const arrive = await createSlowly(volumes.pvManifest({ handle }), stored)
    const told = (await stored()).filter(hasHeard).map(pv => all.find(each => each.uid === pv.metadata.uid)!)
    t.equal(told.length, 1)
    await told[0].delete()
    await told[0].event('StorageWanted')
    const [last, ...others] = all.filter(each => each !== told[0])
    for (const each of others) await each.delete()
    await Promise.all(others.map(each => each.gone()))
    await last.delete()
    await last.event('SharerWaits')
    const newcomer = await arrive()
    await Promise.all([last.gone(), told[0].gone()])
    t.ok(last.hasData && newcomer.hasData)
  })

  t.test('once the new PV is stored, the news holds nothing up', async t => {
    const old = await volumes.pvInUse()
    const newcomer = await volumes.pv({ static: true, handle: old.handle })
    await old.becomes('has forgotten it', pv => !hasHeard(pv))
    await newcomer.delete()
    await newcomer.gone()
    await goesWhenDeleted(t, await old.release())
    t.notOk((await eventsOn(api, old.uid)).some(event => event.reason === 'StorageWanted'))
  })
})

together(t, 'after the switch', t => {
  t.test('a new claim never binds, and one that is made again gets a new directory', async t => {
    const { old, claimAgain } = await fixedDirectory()
    const gate = await beingDestroyed(old)
    const claim = await claimAgain()
    await refusalOf(claim, /is being destroyed/).finally(gate.open)
    await neverBinds(t, claim, old)

    await api.delete(CLAIMS, claim)
    await until('the clone has gone', async () => !(await api.find(PVS, twinOf(old))))
    const again = await volumes.boundTo(await claimAgain())
    await sandbox.sweep()
    t.ok(again.hasData && !old.hasData)
  })

  t.test('nor does it if someone had deleted the clone before the claim was made', async t => {
    const { old, claimAgain } = await fixedDirectory()
    const gate = await beingDestroyed(old)
    await api.delete(PVS, twinOf(old))
    const { deletionTimestamp } = (await api.find<any>(PVS, twinOf(old))).metadata
    await until('the second is over', () => Date.now() > Date.parse(deletionTimestamp) + 1000)
    const claim = await claimAgain()
    await refusalOf(claim, /is being destroyed/).finally(gate.open)
    await neverBinds(t, claim, old)
  })

  t.test('a claim that is made once the disk has gone binds, while an earlier one stays refused', async t => {
    const { old, claimAgain } = await fixedDirectory()
    const gate = await beingDestroyed(old)
    const early = await claimAgain()
    await refusalOf(early, /is being destroyed/).finally(gate.open)
    await neverBinds(t, early, old)
    const finishedAt = (await old.readTwin()).metadata.annotations['records.volume-warden.io/finished-at']
    await until('that second is over', () => Date.now() > Date.parse(finishedAt) + 1000)

    const late = await claimAgain()
    const volume = await volumes.boundTo(late)
    await refusalOf(early, /storage that was destroyed/)
    await sandbox.sweep()
    t.ok(volume.hasData)
    t.notOk((await eventsOn(api, late.uid)).some(event => event.reason === 'StorageDestroyed'))
  })

  t.test('a static PV is refused, on the directory, inside it or around it', async t => {
    const { old, staticPv } = await fixedDirectory()
    const gate = await beingDestroyed(old)
    const { path } = (staticPv.spec as any).nfs
    for (const each of [path, `${path}/logs`, '/export']) {
      const source = { nfs: { server: 'filer', path: each } }
      const dryRun = each === '/export'
      await t.rejects(
        api.create(PVS, volumes.pvManifest({ static: true, source }), { dryRun }),
        /being destroyed/,
      )
    }
    gate.open()
    await isReclaimed(t, old)
  })
})

t.test('a claim that our watch has not shown us yet never binds either', async t => {
  const { old, claimAgain } = await fixedDirectory()
  const gate = await beingDestroyed(old)
  const catchUp = proxy.lagWatches(/persistentvolumeclaims/)
  const claim = await claimAgain()
  await refusalOf(claim, /is being destroyed/).finally(gate.open)
  await old.event('GuardsStorage').finally(catchUp)
  await neverBinds(t, claim, old)
})

/** A PV as the EFS driver makes it: a new access point, on the directory that only its class shows. */
function onEfs(fileSystem: string, storageClassName: string) {
  const [id, uid] = [unique('fsap'), randomUUID()]
  ACCESS_POINTS.set(id, '/db')
  const spec = { storageClassName, claimRef: { namespace: 'default', name: 'db', uid } }
  return { name: `pvc-${uid}`, driver: EFS, handle: `${fileSystem}::${id}`, spec }
}

together(t, 'just after start-up', async t => {
  const [switched, finished, deleted, deletedEarly] = await inParallel(range(4), 4, () => fixedDirectory())
  const parameters = { subPathPattern: '${.PVC.name}', ensureUniqueDirectory: 'false' }
  const efs = [unique('fs'), await volumes.storageClass({ driver: EFS, parameters })] as const
  const efsVolume = await volumes.pv(onEfs(...efs))
  const [stillThere, goesMeanwhile, goesLate, efsGate] = await Promise.all(
    [switched.old, finished.old, deletedEarly.old, efsVolume].map(beingDestroyed),
  )

  const classes = new Gate()
  const claims: Claim[] = []
  const isUp = sandbox.whileDown(async () => {
    requestGates.set(({ url }) => url.includes('/storageclasses?'), classes)
    await deleted.old.delete()
    await api.delete(PVS, twinOf(deletedEarly.old))
    const { deletionTimestamp } = (await deletedEarly.old.readTwin()).metadata
    await until('that second is over', () => Date.now() > Date.parse(deletionTimestamp) + 1000)
    claims.push(
      ...(await Promise.all([switched, finished, deleted, deletedEarly].map(each => each.claimAgain()))),
    )
    await Promise.all(claims.map(claim => refusalOf(claim, /failed calling webhook/)))
    goesMeanwhile.open()
    goesLate.open()
    await until('the disks have gone', () => !finished.old.hasDisk && !deletedEarly.old.hasDisk)
  })
  await classes.isReached()
  const efsAnswer = await until('the webhook answers', () =>
    api.create(PVS, volumes.pvManifest(onEfs(...efs))).then(
      () => 'it was let in',
      ({ message }) => !message.includes('failed calling webhook') && message,
    ),
  ).finally(classes.open)
  await isUp

  t.test('a PV on a disk that is being destroyed is refused', async t => {
    await refusalOf(claims[0], /is being destroyed/).finally(stillThere.open)
    await neverBinds(t, claims[0], switched.old)
  })

  t.test('a PV on a disk that went while we were down is refused', t =>
    neverBinds(t, claims[1], finished.old),
  )

  t.test('so is one whose claim came after someone had deleted the clone, and before the disk went', t =>
    neverBinds(t, claims[3], deletedEarly.old),
  )

  t.test('a PV that races the reclaim either keeps the disk or never binds', async t => {
    const [{ old }, claim] = [deleted, claims[2]]
    await old.gone()
    if (old.hasData) t.equal((await volumes.boundTo(claim)).disk, old.disk)
    else await neverBinds(t, claim, old)
  })

  t.test(
    'a PV whose directory only its class shows is refused before we have listed the classes',
    async t => {
      t.match(efsAnswer, /is being destroyed/)
      efsGate.open()
      await isReclaimed(t, efsVolume)
    },
  )
})

t.test(
  'a static PV that slips in while we are down stops a reclaim that the driver has not begun',
  async t => {
    const driver = 'slow.sandbox.test'
    const old = await volumes.pv({ driver })
    provisioner.down.add(driver)
    await old.delete()
    await until(
      'the twin is switched',
      async () => policyOf((await old.readTwin()) ?? old.created) === 'Delete',
    )
    const { rule } = proxy
    proxy.rule = request =>
      request.method === 'POST' && request.url.endsWith('/events') ? 500 : rule(request)
    const newcomer = await sandbox.whileDown(() =>
      volumes.pvInUse({ static: true, driver, handle: old.handle }),
    )
    await until(
      'the twin is Retain, though no Event can be stored',
      async () => policyOf(await old.readTwin()) === 'Retain',
    )
    proxy.rule = rule

    t.match((await old.event('ReclaimCalledOff')).message, `PV ${newcomer.name} has appeared`)
    const { uid } = (await api.find<any>(CLAIMS, newcomer.claim)).metadata
    t.match((await eventOn(api, uid, 'StorageInDoubt')).message, /Check that the data is there/)
    await newcomer.event('StorageInDoubt')
    const again = { spec: { persistentVolumeReclaimPolicy: 'Delete' } }
    await t.rejects(api.patch(PVS, twinOf(old), again), /called off/)
    provisioner.recover(driver)
    await goesWhenDeleted(t, await volumes.pv({ driver }))
    t.ok(old.hasData && newcomer.hasData, 'the driver is at work again, and has left this disk alone')

    t.match(await sandbox.warden('abandon', old.name, '--yes'), { code: 0 })
    await Promise.all([old.gone(), old.twinGone()])
    await sandbox.sweep()
    t.ok(old.hasData && newcomer.hasData)
  },
)

t.test('with webhook.otherPvsFailurePolicy=Fail, none slips in', async t => {
  await sandbox.install({ trash: true, webhook: { otherPvsFailurePolicy: 'Fail' } })
  const { old, staticPv } = await fixedDirectory()
  const gate = await beingDestroyed(old)
  await sandbox.whileDown(() => t.rejects(api.create(PVS, staticPv), /failed calling webhook/))
  await t.rejects(api.create(PVS, staticPv), /being destroyed/)
  gate.open()
  await isReclaimed(t, old)
  await old.twinGone()
  await t.resolves(api.create(PVS, volumes.pvManifest({ static: true })))
})
