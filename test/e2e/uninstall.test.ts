import { once } from 'node:events'
import { createServer, type AddressInfo } from 'node:net'
import t, { type Test } from 'tap'
import { ignore } from '../../src/kube/api.ts'
import { DEPLOYMENTS, LEASES, MUTATING_WEBHOOKS, PVS, SECRETS } from '../../src/kube/resources.ts'
import { ISSUERS, secretData } from '../sandbox/cert-manager.ts'
import { issue } from '../sandbox/pki.ts'
import { succeeded } from '../sandbox/processes.ts'
import { HELM_3 } from '../sandbox/programs.ts'
import { CHART, FINALIZER, INSTALL } from '../sandbox/sandbox.ts'
import { DRIVER, unique, type Volume } from '../sandbox/volumes.ts'
import { until } from '../sandbox/waiting.ts'
import { goesThroughTrash, goesWhenDeleted, isReclaimed } from './fates.ts'
import { isManaged, policyOf, sandboxFor } from './setup.ts'

const sandbox = await sandboxFor(t, { certManager: false })
const { api, volumes, provisioner, kubelet } = sandbox
const SLOW = 'slow.sandbox.test'
const allPvs = async () => (await api.list<any>(PVS, {}, pv => pv)).items
const hook = () => [...kubelet.pods.values()].findLast(pod => pod.isJob)!

t.test('without cert-manager the install stops, and says so', async t => {
  t.match(await sandbox.helm('install', INSTALL.name, CHART, ...sandbox.valueFlags()), {
    code: 1,
    stderr: /cert-manager is not installed/,
  })
  t.equal(await api.find(MUTATING_WEBHOOKS, { name: INSTALL.name }), undefined)
})

t.test(
  "kube-pv-reaper's finalizers and a clone that it left are taken over, with a Secret of one's own",
  async t => {
    provisioner.down.add(SLOW)
    const reaped = { finalizers: [FINALIZER] }
    const [tombstone, deleted, cloned] = await Promise.all([
      volumes.pv(reaped),
      volumes.pv(reaped),
      volumes.pv({ ...reaped, driver: SLOW }),
    ])
    await Promise.all([deleted.delete(), cloned.delete()])
    const { claimRef } = cloned.created.spec
    const clone = await volumes.pv({
      name: `reclaim-${cloned.name}`,
      driver: SLOW,
      handle: cloned.handle,
      policy: 'Delete',
      spec: { claimRef },
    })

    const ca = await issue({ commonName: 'own-ca', isCA: true })
    const pair = await issue({ hosts: ['volume-warden.volume-warden.svc'], issuer: ca })
    await api.create(SECRETS, {
      metadata: { ...INSTALL, name: 'own' },
      type: 'kubernetes.io/tls',
      data: secretData(pair),
    })
    await sandbox.install({ adopt: 'none', tls: { existingSecret: 'own', caBundle: ca.cert } })

    await cloned.endDelay()
    await cloned.event('SharerWaits')
    t.notOk(isManaged(await clone.read()), 'its clone is left to finish')
    provisioner.recover(SLOW)
    await tombstone.mark('decision', 'protected')
    t.ok(tombstone.hasData)
    await Promise.all([goesWhenDeleted(t, tombstone), goesThroughTrash(t, deleted), isReclaimed(t, cloned)])
    await until('no PV is left', async () => (await allPvs()).length === 0)
    await sandbox.uninstall()
  },
)

/** Returns the volumes that a reinstall should manage again. */
async function upgradeAndUninstall(t: Test) {
  await sandbox.install({ replicas: 2, drivers: [DRIVER, SLOW], logLevel: 'debug' })
  provisioner.down.add(SLOW)
  const [inUse, tombstone, trashed, attached, switched, theirs] = await Promise.all([
    volumes.bound(),
    volumes.tombstone(),
    volumes.pv(),
    volumes.pv({ finalizers: ['example.com/backup'] }),
    volumes.pv({ driver: SLOW }),
    volumes.pv({ driver: 'second-install.sandbox.test', finalizers: [FINALIZER] }),
  ])
  await attached.attach()
  await Promise.all([trashed, attached, switched].map(volume => volume.delete()))
  await Promise.all([trashed.trashed(), switched.endDelay()])
  await until('the twin is switched', async () => policyOf(await switched.readTwin()) === 'Delete')
  const history = (...flags: string[]) => sandbox.warden('history', trashed.name, ...flags)
  await until('the history has the delete', async () => (await history()).stdout.includes('Deleted'))

  await sandbox.uninstall()
  for (const flags of [[], [`--install=${INSTALL.namespace}/${INSTALL.name}`]]) {
    t.match(await history(...flags), { code: 0, stdout: /Deleted/, stderr: /is not installed/ })
  }
  t.match(await history('--install=other/other'), { code: 1, stderr: /has left no history/ })
  t.same(
    (await allPvs()).filter(pv => isManaged(pv)).map(pv => pv.metadata.name),
    [theirs.name],
    "only another install's finalizer is left",
  )
  t.same((await attached.read()).metadata.finalizers, ['example.com/backup'])
  t.ok(inUse.hasData && tombstone.hasData)
  t.equal(policyOf(await inUse.read()), 'Retain')
  for (const volume of [trashed, attached]) {
    t.ok(volume.hasData)
    t.equal(policyOf(await volume.readTwin()), 'Retain')
    t.match(hook().log, (await volume.event('DiskLeftAtUninstall')).message)
    t.match(hook().log, `driver ${DRIVER}, handle ${volume.handle}`)
  }
  t.notMatch(hook().log, 'could not')
  provisioner.recover(SLOW)
  await isReclaimed(t, switched)

  await theirs.patch({ metadata: { finalizers: [] } })
  await theirs.delete()
  return { inUse, tombstone }
}

let left: { inUse: Volume; tombstone: Volume }

t.test('Helm 4 installs, upgrades and uninstalls', async t => {
  await sandbox.addCertManager()
  await sandbox.install()
  left = await upgradeAndUninstall(t)
})

t.test('so does Helm 3, and its install manages the PVs that the last one left', async t => {
  sandbox.helmVersion = HELM_3
  const holdLease = () => api.patch(LEASES, INSTALL, { spec: { holderIdentity: unique('elsewhere') } })
  await api.create(LEASES, { metadata: INSTALL }).catch(ignore(409))
  await holdLease()
  const installing = sandbox.install({ adopt: 'none' })
  const tryDelete = (...flags: string[]) => sandbox.kubectl('delete', 'pv', left.tombstone.name, ...flags)
  await until('the webhook answers', () =>
    holdLease().then(async () => (await tryDelete('--dry-run=server')).stderr.includes('about to be')),
  )
  t.match(
    await tryDelete(),
    { code: 1, stderr: /about to be managed/ },
    'no delete slips in before the first sweep',
  )
  await sandbox.freeLease()
  await installing
  await Promise.all(Object.values(left).map(volume => volume.becomes('is managed again', isManaged)))
  await goesWhenDeleted(t, left.tombstone)
  await upgradeAndUninstall(t)
})

t.test('the hook exits 0 whatever happens, and says what it could not do', async t => {
  const silent = createServer(socket => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1')
  await once(silent, 'listening')
  const { port } = silent.address() as AddressInfo
  const kubeconfig = sandbox.plane.write('unreachable', sandbox.plane.kubeconfigFor({ token: 'x' }, port))
  const strip = (...args: string[]) =>
    sandbox.warden('strip-finalizers', '--timeout=1s', '--install=volume-warden/volume-warden', ...args)

  t.match(
    await strip('--kubeconfig', kubeconfig),
    { code: 0, stderr: /gave up within 1s[^]*could not list the installs/ },
    'an API that never answers',
  )
  await once(silent.close(), 'close')
  t.match(
    await strip('--kubeconfig', kubeconfig),
    { code: 0, stderr: /could not list the installs: .*ECONNREFUSED/ },
    'no API at all',
  )
  t.match(await strip('--kubeconfig', '/nowhere'), { code: 0, stderr: /no kubeconfig/ })
  t.match(await strip('--timeout=soon'), { code: 0, stderr: /--timeout/ })
})

t.test(
  'an unreachable API does not block helm uninstall, and the manual fallback finishes the job',
  async t => {
    sandbox.helmVersion = undefined
    await api.create(ISSUERS, { metadata: { ...INSTALL, name: 'company' }, spec: { selfSigned: {} } })
    await sandbox.install({
      cleanupHook: { timeoutSeconds: 2 },
      tls: { issuerRef: { name: 'company', kind: 'Issuer' } },
    })
    const volume = await volumes.pv({ finalizers: ['example.com/backup'] })
    kubelet.apiPort = 1
    await sandbox.uninstall()
    kubelet.apiPort = sandbox.plane.port
    t.match(hook(), { exitCode: 0, log: /could not list the installs/ })
    t.ok(isManaged(await volume.read()))

    await until(
      'the pods are gone',
      async () =>
        !(await api.find(DEPLOYMENTS, INSTALL)) && ![...kubelet.pods.values()].some(pod => pod.running),
    )
    await succeeded(sandbox.runDocs('docs/uninstall.md', 'By hand'))
    t.notOk((await allPvs()).some(pv => isManaged(pv)))
    t.ok(isManaged(await volume.read(), 'example.com/backup') && volume.hasData)

    await succeeded(sandbox.runDocs('docs/uninstall.md', 'Giving PVs their old policy back'))
    const bound = (await allPvs()).filter(pv => pv.status.phase === 'Bound')
    t.same(bound.map(policyOf), ['Delete', 'Delete'])
    t.equal(policyOf(await volume.read()), 'Retain')
  },
)

t.test('changing finalizer or drivers in an upgrade strands no PV silently', async t => {
  await sandbox.install()
  const [tombstone, deleted, trashed, dropped] = await Promise.all([
    volumes.pv(),
    volumes.pv(),
    volumes.pv(),
    volumes.pv({ driver: SLOW }),
  ])
  const detach = await deleted.attach()
  await Promise.all([deleted.delete(), trashed.delete()])
  await trashed.trashed()
  await sandbox.install({ finalizer: 'example.com/keep', drivers: [DRIVER] })

  await tombstone.becomes(
    'has only the new finalizer',
    pv => isManaged(pv, 'example.com/keep') && !isManaged(pv),
  )
  await t.rejects(deleted.setPolicy('Delete'), /policy cannot change/)
  await Promise.all([detach(), tombstone.delete()])
  await Promise.all([deleted, tombstone, trashed].map(volume => goesThroughTrash(t, volume)))

  const { message } = await dropped.event('Stranded')
  t.match(await sandbox.warden('doctor'), { code: 1, stdout: `PVs of ${SLOW} are stranded` })
  await succeeded(sandbox.warden(...message.split('run: volume-warden ')[1].split(' ')))
  t.notOk(isManaged(await dropped.read()))
  t.ok(dropped.hasData)
})

t.test('a second install must have drivers of its own', async t => {
  const second = (drivers: string[]) =>
    sandbox.helm('install', 'second', CHART, '--dry-run=server', ...sandbox.valueFlags({ drivers }))
  t.match(await second([]), { code: 1, stderr: /already manages/ })
  t.match(await second([SLOW, DRIVER]), { code: 1, stderr: /already manages/ })
  t.match(await second([SLOW]), { code: 0 })
})
