// Deleting PVs, against native Delete: switching the same PVs to Delete in a cluster without us.

import { STATE_LABEL } from '../../src/pv/model/labels.ts'
import { succeeded } from '../sandbox/processes.ts'
import { FINALIZER, type Sandbox } from '../sandbox/sandbox.ts'
import type { Volume } from '../sandbox/volumes.ts'
import { inParallel, range, until } from '../sandbox/waiting.ts'
import { bareSweeper } from './bare-sweeper.ts'
import { costOf, forEachVolume, untilQuiet, type Cost } from './costs.ts'
import { atMost, inTurns, mean, median, ms, report, seconds, timed } from './report.ts'

const COUNT = Number(process.env.BENCH_COUNT ?? 500)
const TURNS = Number(process.env.BENCH_TURNS ?? 3)
const WARM_UP = 100
const AT_ONCE = { reclaimDelay: '0s' }
const PATIENT = { timeout: 600_000 }

type StartCluster = () => Promise<Sandbox>
type Act = (volume: Volume) => Promise<unknown>
const switchToDelete: Act = volume => volume.setPolicy('Delete')
const deletePv: Act = volume => volume.delete()

/** Where we run, they are at rest once they have their labels. */
async function tombstones({ volumes, provisioner, kubelet }: Sandbox, count: number, finalizers?: string[]) {
  const all = await inParallel(range(count), 32, () => volumes.pv({ finalizers }))
  const isLabelled = ({ name }: Volume) => provisioner.pvs.get(name)?.metadata.labels?.[STATE_LABEL]
  if (kubelet.servers.length > 0) await until('they are at rest', () => all.every(isLabelled), PATIENT)
  return all
}

/** From the first request until every disk, PV and twin is gone. */
async function untilGone(sandbox: Sandbox, all: Volume[], work: () => Promise<unknown>) {
  const cost = await costOf(sandbox, () =>
    Promise.all([
      work(),
      until('no PV is left', () => sandbox.provisioner.pvs.values().next().done, PATIENT),
    ]),
  )
  if (all.some(volume => volume.hasDisk)) throw new Error('a disk was left')
  return cost
}

async function round(sandbox: Sandbox, count: number, act: Act, finalizers?: string[]) {
  const all = await tombstones(sandbox, count, finalizers)
  return untilGone(sandbox, all, () => inParallel(all, 32, act))
}

/** Into the trash, until every deleted PV has left, and then out of it. */
async function throughTrash(sandbox: Sandbox, all: Volume[], purge: () => Promise<unknown>) {
  const { pvs } = sandbox.provisioner
  const entering = await costOf(sandbox, async () => {
    await inParallel(all, 32, deletePv)
    await until('all have left', () => all.every(({ name }) => !pvs.get(name)), PATIENT)
  })
  if (!all.every(volume => volume.hasData && pvs.get(volume.twinName))) {
    throw new Error('one is not in the trash')
  }
  await untilQuiet(sandbox)
  return { entering, purging: await untilGone(sandbox, all, purge) }
}

async function withBareSweeper<T>({ api, provisioner }: Sandbox, useTrash: boolean, work: () => Promise<T>) {
  const bare = new AbortController()
  bareSweeper(api, provisioner.pvs, { trash: useTrash }, bare.signal)
  return work().finally(() => bare.abort())
}

/** Installs in `sandbox`, and returns a second cluster, without us. */
async function besidePlainCluster(sandbox: Sandbox, startCluster: StartCluster, values = {}) {
  const [plain] = await Promise.all([startCluster(), sandbox.install(values)])
  return plain
}

function show(what: string, costs: Cost[], native?: Cost[], limit?: number) {
  const meanTime = (turns: Cost[]) => mean(turns.map(({ time }) => time))
  const ratio = meanTime(costs) / meanTime(native ?? costs)
  const times = `${seconds(meanTime(costs))} (${costs.map(({ time }) => seconds(time)).join(', ')})`
  const target = limit === undefined ? undefined : atMost(ratio, limit, 'x')
  report(what, native ? `${times}; ${ratio.toFixed(2)}x native` : times, target)
  console.log(`  processor ms for each: ${forEachVolume(costs, 'processor', COUNT)}`)
  console.log(`  requests for each: ${forEachVolume(costs, 'requests', COUNT)}`)
}

export async function trash(sandbox: Sandbox, startCluster: StartCluster) {
  const plain = await besidePlainCluster(sandbox, startCluster)
  const purge = () => succeeded(sandbox.warden('purge', '-n', 'default', '--now', '--yes'))
  const writesAlone = async (count: number) => {
    const all = await tombstones(plain, count, [FINALIZER])
    const endDelays = () => inParallel(all, 32, volume => volume.annotateTwin({ 'reclaim-delay': '0s' }))
    return withBareSweeper(plain, true, () => throughTrash(plain, all, endDelays))
  }
  const sides = (count: number) => ({
    before: () => round(plain, count, switchToDelete),
    ours: async () => throughTrash(sandbox, await tombstones(sandbox, count), purge),
    after: () => round(plain, count, switchToDelete),
    bare: () => writesAlone(count),
  })
  await inTurns(1, sides(WARM_UP))
  const { before, ours, after, bare } = await inTurns(TURNS, sides(COUNT))
  const native = [...before, ...after]

  show(`Native Delete of ${COUNT}`, native)
  const phases = [
    ['entering', `${COUNT} into the trash`, 3],
    ['purging', 'purge --now of them', 4],
  ] as const
  for (const [phase, what, limit] of phases) {
    const costsIn = (turns: typeof ours) => turns.map(turn => turn[phase])
    show(what, costsIn(ours), native, limit)
    show('Its writes alone', costsIn(bare), native)
  }
}

export async function reclaim(sandbox: Sandbox, startCluster: StartCluster) {
  const plain = await besidePlainCluster(sandbox, startCluster, AT_ONCE)
  const sides = (count: number) => ({
    before: () => round(plain, count, switchToDelete),
    ours: () => round(sandbox, count, deletePv),
    after: () => round(plain, count, switchToDelete),
    bare: () => withBareSweeper(plain, false, () => round(plain, count, deletePv, [FINALIZER])),
  })
  await inTurns(1, sides(WARM_UP))
  const { before, ours, after, bare } = await inTurns(TURNS, sides(COUNT))
  const native = [...before, ...after]

  show(`Native Delete of ${COUNT}`, native)
  show(`Reclaiming ${COUNT} with no delay`, ours, native, 4)
  show('Its writes alone', bare, native)
}

/** Until the request has been answered and the PV is gone, which is when kubectl returns. */
async function one(sandbox: Sandbox, act: Act, finalizers?: string[]) {
  const [volume] = await tombstones(sandbox, 1, finalizers)
  const gone = new Promise<void>(resolve => {
    const stop = sandbox.provisioner.pvs.subscribe((now, before) => {
      if (now || before?.uid !== volume.uid) return
      stop()
      resolve()
    })
  })
  const time = await timed(() => Promise.all([act(volume), gone]))
  if (volume.hasDisk !== Boolean(await volume.readTwin())) throw new Error('a disk was lost or left')
  return time
}

export async function single(sandbox: Sandbox, startCluster: StartCluster) {
  const plain = await besidePlainCluster(sandbox, startCluster)
  const toDelete = JSON.stringify({ spec: { persistentVolumeReclaimPolicy: 'Delete' } })
  const some = (count: number, each: () => Promise<number>) => inParallel(range(count), 1, each)
  const sides = {
    native: () => some(20, () => one(plain, switchToDelete)),
    ours: () => some(20, () => one(sandbox, deletePv)),
    bare: () => withBareSweeper(plain, true, () => some(20, () => one(plain, deletePv, [FINALIZER]))),
    nativeKubectl: () =>
      some(5, () => one(plain, ({ name }) => succeeded(plain.kubectl('patch', 'pv', name, '-p', toDelete)))),
    kubectl: () =>
      some(5, () => one(sandbox, ({ name }) => succeeded(sandbox.kubectl('delete', 'pv', name)))),
  }
  await inTurns(1, sides)
  const times = await inTurns(4, sides)
  type Side = keyof typeof sides
  const compare = (what: string, side: Side, base: Side, limit?: number) => {
    const [time, native] = [median(times[side].flat()), median(times[base].flat())]
    const target = limit === undefined ? undefined : atMost(time / native, limit, 'x')
    report(what, `${ms(time)} against ${ms(native)}; ${(time / native).toFixed(2)}x`, target)
  }
  compare('One kubectl delete pv', 'kubectl', 'nativeKubectl', 5)
  compare('The same without the start of kubectl', 'ours', 'native', 5)
  compare('Its writes alone', 'bare', 'native')
}

/** With the real provisioner at its own rate limit, which is what most clusters have. */
export async function stock(sandbox: Sandbox) {
  const { time: native } = await round(sandbox, 100, switchToDelete)
  await sandbox.install(AT_ONCE)
  const { time: ours } = await round(sandbox, 100, deletePv)
  report(
    'Reclaiming 100 at 5 requests a second',
    `${seconds(ours)} against ${seconds(native)}; ${(ours / native).toFixed(2)}x`,
  )
}
