import { once } from 'node:events'
import { Agent, request } from 'node:https'
import { join } from 'node:path'
import autocannon from 'autocannon'
import { PVS } from '../../src/kube/resources.ts'
import { ROOT, type Pod } from '../sandbox/pod.ts'
import { end, start } from '../sandbox/processes.ts'
import { FINALIZER, SECRET } from '../sandbox/provisioner.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
import { freePort, inParallel, range, until } from '../sandbox/waiting.ts'
import { atMost, inTurns, median, ms, quantile, report, timed } from './report.ts'

const PATH = '/mutate/persistentvolumes'
const headers = { 'content-type': 'application/json' }

/** A PV as a provisioner sends it, for a claim that exists and that no stand-in will serve. */
export async function provisionedPv({ volumes }: Sandbox, { bound = false } = {}) {
  const name = `pvc-${crypto.randomUUID()}`
  const annotations = bound ? { 'pv.kubernetes.io/bind-completed': 'yes' } : undefined
  const claimRef = await volumes.createClaim({
    storageClass: 'bench',
    volumeName: bound ? name : undefined,
    annotations,
  })
  return volumes.pvManifest({
    name,
    handle: `vol-${crypto.randomUUID()}`,
    policy: 'Delete',
    finalizers: bound ? [] : [FINALIZER],
    annotations: { [`${SECRET}-name`]: '', [`${SECRET}-namespace`]: '' },
    csi: {
      fsType: 'ext4',
      volumeAttributes: {
        'storage.kubernetes.io/csiProvisionerIdentity': '1700000000000-1234-disk.sandbox.test',
      },
    },
    spec: { claimRef, storageClassName: 'bench' },
  })
}

export function reviewOf(object: object) {
  const userInfo = {
    username: 'system:serviceaccount:kube-system:provisioner',
    groups: ['system:serviceaccounts', 'system:authenticated'],
  }
  const kind = { group: '', version: 'v1', kind: 'PersistentVolume' }
  const resource = { group: '', version: 'v1', resource: 'persistentvolumes' }
  const sent = {
    uid: crypto.randomUUID(),
    kind,
    resource,
    requestKind: kind,
    requestResource: resource,
    operation: 'CREATE',
    userInfo,
    object,
  }
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: sent })
}

const agent = new Agent({ keepAlive: true, rejectUnauthorized: false })

export async function admit(pod: Pod, body: string) {
  const [response] = await once(
    request({ host: pod.ip, port: pod.port('https'), path: PATH, method: 'POST', headers, agent }).end(body),
    'response',
  )
  const reply = JSON.parse(Buffer.concat(await response.toArray()).toString())
  if (!reply.response?.patch) throw new Error(`no patch: ${JSON.stringify(reply)}`)
  return reply.response.patch as string
}

/** It answers every PV with one patch that it was given, and has no cache, check or watch. */
const hollowWebhook = (patch: string) => `
  const { readFileSync } = require('fs'), { env } = process
  const tls = { cert: readFileSync(env.VOLUME_WARDEN_TLS_CERT_FILE), key: readFileSync(env.VOLUME_WARDEN_TLS_KEY_FILE) }
  require('https').createServer({ ...tls, keepAliveTimeout: 120000 }, async (incoming, reply) => {
    const { apiVersion, kind, request } = JSON.parse(Buffer.concat(await incoming.toArray()).toString() || '{}')
    const patch = request?.kind.kind === 'PersistentVolume' && { patchType: 'JSONPatch', patch: '${patch}' }
    reply.setHeader('content-type', 'application/json')
    reply.end(JSON.stringify({ apiVersion, kind, response: { uid: request?.uid, allowed: true, ...patch } }))
  }).listen(env.VOLUME_WARDEN_PORT, env.VOLUME_WARDEN_HOST)`

/** Back to back, each create also queues for the processor behind the binding of those before it. */
async function creates(sandbox: Sandbox, count: number, backToBack: boolean) {
  const { api, provisioner } = sandbox
  const bound = (name: string) =>
    until('it is Bound', () => provisioner.pvs.get(name)?.status.phase === 'Bound', { every: 10 })
  const pvs = await inParallel(range(count), 16, () => provisionedPv(sandbox))
  const times = await inParallel(pvs, 1, async pv => {
    const time = await timed(() => api.create(PVS, pv))
    if (!backToBack) await bound(pv.metadata.name)
    return time
  })
  await bound(pvs.at(-1)!.metadata.name)
  return times
}

export async function create(sandbox: Sandbox, startCluster: () => Promise<Sandbox>) {
  const [plain, hollow] = [await startCluster(), await startCluster()]
  for (const each of [sandbox, hollow]) await each.install()
  const [pod] = hollow.kubelet.servers
  const patch = await admit(pod, reviewOf(await provisionedPv(hollow)))
  hollow.kubelet.command = [process.execPath, '-e', hollowWebhook(patch)]
  await end(pod.child)
  await until('the hollow webhook answers', () => pod.ready)

  const sides = (count: number, backToBack: boolean) => ({
    baseline: () => creates(plain, count, backToBack),
    ours: () => creates(sandbox, count, backToBack),
    floor: () => creates(hollow, count, backToBack),
  })
  await inTurns(1, sides(1000, true))
  for (const [pace, count] of Object.entries({ 'one at a time': 30, 'back to back': 100 })) {
    const times = await inTurns(15, sides(count, pace === 'back to back'))
    const [baseline, ours, floor] = Object.values(times).map(turns => median(turns.flat()))
    const show = (time: number) => `${ms(time)} against ${ms(baseline)}; ${(time / baseline).toFixed(2)}x`
    report(`Creating a PV under the chart with a webhook that only repeats our patch, ${pace}`, show(floor))
    report(`Creating a PV, median, ${pace}`, show(ours), atMost(ours / baseline, 2, 'x'))
  }
}

const ECHO = `
  const { readFileSync } = require('fs'), [cert, key, port] = process.argv.slice(1)
  const app = require('fastify')({ https: { cert: readFileSync(cert), key: readFileSync(key) } })
  app.post('${PATH}', async request => request.body)
  app.listen({ host: '127.0.0.1', port }).then(() => console.log('listening'))`

export async function admission(sandbox: Sandbox) {
  await sandbox.install()
  const [pod] = sandbox.kubelet.servers
  const body = reviewOf(await provisionedPv(sandbox))
  await admit(pod, body)

  const port = await freePort()
  const echo = start(
    process.execPath,
    ['-e', ECHO, ...['serving.crt', 'serving.key'].map(file => join(sandbox.folder, file)), String(port)],
    { cwd: ROOT },
  )
  await once(echo.stdout!, 'data')

  async function load(address: string) {
    const latencies: number[] = []
    const running = autocannon({
      url: `https://${address}${PATH}`,
      method: 'POST',
      headers,
      body,
      connections: 32,
      duration: 5,
    })
    running.on('response', (_client, _status, _bytes, time) => latencies.push(time))
    const { requests, non2xx, errors } = await running
    if (non2xx + errors > 0) throw new Error('requests failed')
    return { rate: requests.average, p99: quantile(latencies, 0.99) }
  }
  const sides = { ours: () => load(`${pod.ip}:${pod.port('https')}`), echo: () => load(`127.0.0.1:${port}`) }
  await inTurns(1, sides)
  const loads = await inTurns(5, sides)
  await end(echo)
  const [ours, baseline] = Object.values(loads).map(turns => ({
    rate: median(turns.map(turn => turn.rate)),
    p99: median(turns.map(turn => turn.p99)),
  }))
  const show = ({ rate, p99 }: typeof ours) => `${rate.toFixed(0)}/s, p99 ${ms(p99)}`
  const share = ours.rate / baseline.rate
  report(
    `Admission of ${body.length} bytes, 32 connections`,
    `${show(ours)} against ${show(baseline)}; ${share.toFixed(2)}x`,
    { text: 'at least 0.5x', met: share >= 0.5 },
  )
}
