// Many PVs on one directory: what is put off or remembered for them must never be lost or stale.

import t from 'tap'
import { Reporter } from '../../src/facts/reporter.ts'
import { notice } from '../../src/reasons.ts'
import { triggerPvs } from '../../src/sweeper/triggers.ts'
import { range, until } from '../sandbox/waiting.ts'
import { clusterInMemory, tombstone, viewOf } from './fixtures.ts'

const pvNamed = (name: string, annotations = {}, spec = {}) =>
  viewOf(tombstone({ metadata: { name, uid: `uid-${name}`, annotations }, spec }))
const twinOf = (name: string) =>
  pvNamed(`twin-${name}`, {
    'volume-warden.io/parked': name,
    'records.volume-warden.io/twin-of': `uid-${name}`,
  })

t.test('a crowd gets one look for many changes, but kin and Delete PVs do not wait', async t => {
  const { gatherer } = clusterInMemory()
  const { pvs } = gatherer.caches
  const doomed = pvNamed('doomed', {}, { persistentVolumeReclaimPolicy: 'Delete' })
  pvs.replace([...range(20).map(index => pvNamed(`pv-${index}`)), twinOf('pv-0'), doomed])
  const looks: string[] = []
  triggerPvs(gatherer, name => looks.push(name))
  looks.length = 0

  for (const edit of range(5)) pvs.set(pvNamed('pv-0', { edit: String(edit) }))
  t.same(new Set(looks), new Set(['pv-0', 'twin-pv-0', 'doomed']))
  looks.length = 0
  await until('the others get their look', () => looks.length > 0)
  t.same(
    looks.toSorted(),
    range(19)
      .map(index => `pv-${index + 1}`)
      .toSorted(),
  )
})

t.test("a sharer's facts follow the caches", async t => {
  const { gatherer } = clusterInMemory()
  const { pvs, attachments, snapshots } = gatherer.caches
  const pv = pvNamed('a')
  pvs.replace([pv, twinOf('b')])
  const twin = () => gatherer.cached(pv).sharers.find(other => other.pv.name === 'twin-b')!
  t.same(twin().attachments, [])
  attachments.set({ name: 'attachment', pv: 'b', node: 'node-1' })
  t.equal(twin().attachments.length, 1)
  snapshots.set({ name: 'nightly', of: pv })
  t.equal(twin().snapshots.length, 1)
  pvs.set(pvNamed('b'))
  t.same(twin().attachments, [], 'the attachment goes with the name')
})

t.test('a wait for one sharer after another is one Event', async t => {
  const said: string[] = []
  const recorder: any = { record: async (_kind, _subject, { reason }) => said.push(reason) }
  const reporter = new Reporter(recorder, () => 0)
  for (const other of ['b', 'c']) {
    await reporter.record(pvNamed('a'), notice('SharerWaits', { pv: 'a', other }))
    await reporter.record(pvNamed('a'), notice('StepFailed', { error: other }))
  }
  t.same(said, ['SharerWaits', 'StepFailed', 'StepFailed'])
})
