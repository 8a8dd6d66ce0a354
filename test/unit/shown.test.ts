// What `list`, `explain` and `teardown` say of a volume that a plain delete or purge would not destroy.

import t from 'tap'
import { rowOf } from '../../src/commands/list/rows.ts'
import { tableOf } from '../../src/commands/list/table.ts'
import { pvEntry } from '../../src/facts/inventory.ts'
import { explanationOf } from '../../src/pv/explanation.ts'
import { pinning, type PinReason } from '../../src/pv/model/pins.ts'
import { nextTeardownStep } from '../../src/pv/teardown.ts'
import { mergePatch } from '../model/cluster.ts'
import {
  clusterInMemory,
  contextWith,
  DRIVER,
  factsOf,
  marked,
  NOW,
  settled,
  tombstone,
  viewOf,
} from './fixtures.ts'

const pinned = (pv: any, reason: PinReason) =>
  mergePatch(pv, { metadata: { annotations: pinning(viewOf(pv), { reason }) } })

function lastCell(pv: any, preview: boolean) {
  const { gatherer } = clusterInMemory()
  const row = rowOf(pvEntry(viewOf(pv), gatherer, gatherer.context()), preview, gatherer)
  return tableOf([row], { all: true, wide: false, installed: true, preview }, NOW)[1].at(-1)
}

t.test('the preview shows what keeps a disk', async t => {
  t.equal(lastCell(tombstone(), true), 'deleting the PV destroys the disk')
  t.match(lastCell(marked({ 'keep-disk': 'true' }), true), /keeps the disk$/)
  t.equal(lastCell(marked({ hold: 'audit' }), true), 'held: "audit"')
  t.match(lastCell(marked({ hold: 'audit', 'keep-disk': 'true' }), true), /keeps the disk; held/)
  t.match(lastCell(pinned(tombstone(), 'Displaced'), true), /^pinned as Displaced/)
})

t.test('under a delay of never, the way to destroy a pinned disk has --now', async t => {
  const pv = pinned(marked({ 'reclaim-delay': 'never' }), 'Displaced')
  t.match(lastCell(pv, false), /purge --now pv-1$/)
  t.match(lastCell(pinned(tombstone(), 'Displaced'), false), /purge pv-1$/)
  const deleted = mergePatch(pv, { metadata: { deletionTimestamp: new Date(NOW).toISOString() } })
  t.equal(explanationOf(factsOf(deleted), contextWith()).pin?.end, 'volume-warden purge --now pv-1')
})

t.test("the sweeper's Event for any pin has --now just where the delay is never", async t => {
  const deleted = { metadata: { deletionTimestamp: new Date(NOW).toISOString() } }
  for (const reason of ['AskedBack', 'Uninstalled', 'Displaced', 'RetainRequested', 'Contained'] as const) {
    const messageUnder = (reclaimDelay: string) =>
      settled(pinned(tombstone(deleted), reason), contextWith({ reclaimDelay, trash: 'false' })).step.notice
        .message
    t.match(messageUnder('never'), /purge --now pv-1($|\.)/, reason)
    t.match(messageUnder('24h'), /purge pv-1($|\.)/, reason)
  }
})

t.test('under any pin, the way to destroy a disk first removes what asks for it to stay', async t => {
  const skipping = { metadata: { annotations: { [`${DRIVER}/skip-reclaim`]: 'true' } } }
  for (const reason of ['HandedOver', 'AskedBack', 'Uninstalled'] as const) {
    t.match(
      lastCell(pinned(marked({ 'keep-disk': 'true' }, skipping), reason), false),
      `kubectl annotate pv pv-1 volume-warden.io/keep-disk- ${DRIVER}/skip-reclaim-, then volume-warden purge pv-1`,
    )
    t.notMatch(lastCell(pinned(tombstone(), reason), false), 'annotate')
  }
})

t.test('teardown does not call a PV deleted that only waits for its claim', async t => {
  const claim = { namespace: 'shop', name: 'orders', uid: 'claim-uid', terminating: true }
  const holders = [{ ...claim, settings: {}, mistakes: [] }]
  const facts = factsOf(tombstone({ status: { phase: 'Bound' } }), { holders })
  t.match(nextTeardownStep(facts, true, contextWith()), {
    do: 'wait',
    why: /^pv-1 waits for claim shop\/orders/,
  })
})
