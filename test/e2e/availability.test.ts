// How long a takeover takes is measured in the benchmark. Here we check what bounds it.

import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { connect } from 'node:tls'
import t from 'tap'
import { LEASES, PVS, SECRETS } from '../../src/kube/resources.ts'
import { secretData } from '../sandbox/cert-manager.ts'
import { kind } from '../sandbox/controller.ts'
import { issue } from '../sandbox/pki.ts'
import type { Pod } from '../sandbox/pod.ts'
import { end, succeeded } from '../sandbox/processes.ts'
import { INSTALL } from '../sandbox/sandbox.ts'
import { range, until } from '../sandbox/waiting.ts'
import { TestMachine } from './machines.ts'
import { isManaged, sample, sandboxFor } from './setup.ts'

const sandbox = await sandboxFor(t, { faults: true })
const { api, volumes, kubelet, proxy, plane } = sandbox
await sandbox.install({ replicas: 2, sweeper: { watchTimeout: '3s', requestTimeout: '2s' } })

const leader = () => until('a replica sweeps', () => sandbox.leader())
const followerOf = (pod: Pod) => kubelet.servers.find(other => other !== pod)!
const leads = (pod: Pod) =>
  until(`${pod.name} leads`, async () => sample(await pod.metrics(), 'leader') === 1)

/** Creates PVs through the webhook for as long as `work` runs, and returns what went wrong. */
async function underLoad(work: () => Promise<unknown>) {
  const state = { running: true, created: 0, failures: [] as string[] }
  const stream = async () => {
    while (state.running) {
      const created = await api
        .create(PVS, volumes.pvManifest(), { dryRun: state.created++ % 20 > 0 })
        .catch(error => error)
      if (created instanceof Error || !isManaged(created)) {
        state.failures.push(created.message ?? 'unprotected')
      }
    }
  }
  const streams = range(2).map(stream)
  await work().finally(() => (state.running = false))
  await Promise.all(streams)
  return state
}

async function servedBy(pod: Pod) {
  const socket = connect({ host: pod.ip, port: pod.port('https'), rejectUnauthorized: false })
  await once(socket, 'secureConnect')
  const served = socket.getPeerX509Certificate()!
  socket.destroy()
  return served
}

t.test('without IronCore the log is quiet, and when its APIs appear we start with no restart', async t => {
  await sandbox.sweep()
  t.same(
    kubelet.servers.flatMap(pod => pod.entries).filter(entry => entry.level !== 'info'),
    [],
  )
  const pids = kubelet.servers.map(pod => pod.child!.pid)
  await sandbox.addIronCore('pruning')
  const machine = await new TestMachine(sandbox, { root: {} }).create()
  await machine.delete()
  t.notOk((await machine.retained('root')).spec.claimRef)
  t.same(
    kubelet.servers.map(pod => pod.child!.pid),
    pids,
  )
})

t.test('both replicas answer admission, and one sweeps', async t => {
  await underLoad(() =>
    until('both have admitted a PV', async () => {
      // The API server keeps its connections, so the probe that opens new ones is many creates at once.
      await Promise.all(range(8).map(() => api.create(PVS, volumes.pvManifest(), { dryRun: true })))
      const metrics = await Promise.all(kubelet.servers.map(pod => pod.metrics()))
      return metrics.every(text => text.includes('route="/mutate/persistentvolumes"'))
    }),
  )
  const leading = await Promise.all(kubelet.servers.map(async pod => sample(await pod.metrics(), 'leader')))
  t.same(
    leading.toSorted((a, b) => a! - b!),
    [0, 1],
  )
})

for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
  t.test(`after ${signal} the other replica takes over`, async t => {
    const first = await leader()
    const holder = (await api.find<any>(LEASES, INSTALL)).spec.holderIdentity
    kubelet.held = true
    await end(first.child, signal)
    const { spec } = await api.find<any>(LEASES, INSTALL)
    if (signal === 'SIGTERM') {
      t.ok(
        first.child!.exitCode === 0 && spec.holderIdentity !== holder,
        'it frees the Lease before it exits',
      )
    } else t.has(spec, { holderIdentity: holder, leaseDurationSeconds: 15 })
    await leads(followerOf(first))
    await t.resolves(sandbox.sweep())
    kubelet.held = false
    await sandbox.productIsUp()
  })
}

t.test('a sweeper that wakes from a long pause does not destroy what was kept meanwhile', async t => {
  const sleeper = await leader()
  const [kept, reclaimed] = await Promise.all([volumes.pv(), volumes.pv()])
  const held: (() => void)[] = []
  // Both commits are decided and on their way when the process freezes.
  proxy.rule = ({ method, url }) =>
    method === 'PATCH' && [kept, reclaimed].some(({ name }) => url.endsWith(name))
      ? new Promise(resume => held.push(() => resume(undefined)))
      : undefined
  await Promise.all([kept.delete(), reclaimed.delete()])
  await until('both commits are held', () => held.length >= 2)
  sleeper.child!.kill('SIGSTOP')
  sleeper.ready = false
  const logBefore = sleeper.log.length
  kubelet.dropConnectionsTo(sleeper)
  proxy.rule = () => undefined

  await kept.annotate({ 'keep-disk': 'true' })
  await sandbox.freeLease()
  await Promise.all([kept.gone(), reclaimed.gone()])
  const successor = await volumes.pv({ name: kept.name, handle: kept.handle })
  for (const resume of held) resume()
  sleeper.child!.kill('SIGCONT')
  sleeper.ready = true
  await until('it has stepped down', () => sleeper.log.includes('gave up the Lease', logBefore))
  await sandbox.sweep()
  t.ok(kept.hasData && successor.hasData)
  t.notOk((await successor.read()).metadata.annotations['volume-warden.io/reclaiming'])
  t.notOk(reclaimed.hasDisk)
  t.equal(reclaimed.clones.length, 1)
})

t.test('a rolling restart fails no create', async t => {
  const before = kubelet.servers
  const { created, failures } = await underLoad(async () => {
    await succeeded(
      sandbox.kubectl('rollout', 'restart', 'deployment', INSTALL.name, '-n', INSTALL.namespace),
    )
    await until('the old pods have exited', () => before.every(pod => !pod.running))
    await sandbox.productIsUp()
  })
  t.same(failures, [])
  t.ok(created > 20)
  t.same(
    before.map(pod => pod.child!.exitCode),
    [0, 0],
  )
})

t.test(
  'a renewed certificate is served with no restart and no failed request; a broken one is not',
  async t => {
    const secret = { ...INSTALL, name: 'volume-warden-tls' }
    const pods = kubelet.servers
    const pids = pods.map(pod => pod.child!.pid)
    const serving = async () =>
      new Set(await Promise.all(pods.map(async pod => (await servedBy(pod)).fingerprint)))
    const { failures } = await underLoad(async () => {
      const renewed = await sandbox.certManager.renew(INSTALL)
      const expected = new Set([new X509Certificate(renewed.cert).fingerprint])
      await until('both serve it', async () =>
        [...(await serving())].every(fingerprint => expected.has(fingerprint)),
      )

      const ca = new X509Certificate(atob((await api.find<any>(SECRETS, secret)).data['ca.crt']))
      t.ok(Date.parse(ca.validTo) > Date.parse((await servedBy(pods[0])).validTo), 'the CA outlives it')
      const resume = sandbox.certManager.pause()
      t.teardown(resume)
      await api.patch(SECRETS, secret, {
        data: secretData({ cert: (await issue({})).cert, key: renewed.key }),
      })
      await until('both have seen the broken pair', () =>
        pods.every(pod => pod.log.includes('keeping the last good one')),
      )
      t.same(await serving(), expected)
      resume()
      await sandbox.certManager.renew(INSTALL)
    })
    t.same(failures, [])
    t.same(
      pods.map(pod => pod.child!.pid),
      pids,
    )
  },
)

t.test('watches recover', async t => {
  const pids = kubelet.servers.map(pod => pod.child!.pid)
  const lists = () =>
    plane.audit().filter(({ verb, resource }) => verb === 'list' && resource === 'persistentvolumes').length

  const before = lists()
  proxy.rule = ({ isWatch, url }) =>
    isWatch && url.includes('/persistentvolumes?') && lists() < before + 2 ? 410 : undefined
  await until('the PVs were listed again', () => lists() >= before + 2, { every: 500 })
  proxy.rule = () => undefined
  await t.resolves(sandbox.sweep(), 'from a 410')

  await until('a watch is silenced', () => {
    proxy.silenceWatches(/\/persistentvolumes\?/)
    return proxy.count('silence') >= 2
  })
  await t.resolves(sandbox.sweep(), 'from a silently dead connection')

  await end(plane.children.get('kube-apiserver'))
  await plane.startApiServer()
  await sandbox.productIsUp()
  await t.resolves(sandbox.sweep(), 'from a restart of the API server')
  t.same(
    kubelet.servers.map(pod => pod.child!.pid),
    pids,
  )
})

t.test('a sweeper that cannot make progress is visible, and the webhook goes on', async t => {
  const volume = await volumes.pv()
  proxy.rule = ({ method, url }) =>
    method === 'POST' && url.endsWith('/persistentvolumes') ? 403 : undefined
  await volume.delete()
  t.match((await volume.event('StepFailed')).message, /injected 403/)
  t.equal(sample(await (await leader()).metrics(), 'failing_objects'), 1)
  await until('doctor says so', async () =>
    /fault +sweeper .*injected 403/.test((await sandbox.warden('doctor')).stdout),
  )

  const pod = await leader()
  proxy.rule = ({ url }) => (url.includes('/volumeattachments') ? 500 : undefined)
  await until(
    'the metrics show the broken watch',
    async () => sample(await pod.metrics(), 'watch_up{resource="volumeattachments"}') === 0,
  )
  t.ok((await pod.probe('livenessProbe')) && (await pod.probe('readinessProbe')))
  const blind = await volumes.pv()
  t.ok(isManaged(blind.created))
  await blind.delete()
  t.match((await blind.event('StepFailed')).message, /cannot read the attachments: injected 500/)
  t.ok(blind.hasData)
  proxy.rule = () => undefined
  await Promise.all([volume.gone(), blind.gone()])
  t.notOk(volume.hasDisk || blind.hasDisk)
})

t.test('a rotated ServiceAccount token is picked up, and no token is ever logged', async t => {
  const accounts = kind('v1', 'ServiceAccount')
  const old = await kubelet.token(INSTALL.namespace, INSTALL.name)
  const pids = kubelet.servers.map(pod => pod.child!.pid)
  // A new account of the same name makes every earlier token worthless.
  await api.delete(accounts, INSTALL)
  await api.create(accounts, { metadata: INSTALL })
  const token = await kubelet.token(INSTALL.namespace, INSTALL.name)
  for (const pod of kubelet.servers) writeFileSync(join(pod.folder, 'token'), token)
  await until(
    'the API server has refused an old token',
    () => plane.log('kube-apiserver').includes('Unable to authenticate'),
    { every: 500 },
  )
  await t.resolves(sandbox.sweep())
  t.same(
    kubelet.servers.map(pod => pod.child!.pid),
    pids,
  )
  for (const pod of kubelet.pods.values()) t.notMatch(pod.log, new RegExp(`${old.split('.')[0]}|"spec"`))
})
