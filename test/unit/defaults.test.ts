// With no values, no single act destroys a protected disk in under a day, and everyone is told when it will go.

import t from 'tap'
import { DAY, HOUR, MINUTE, SECOND } from '../../src/formats/time.ts'
import { ServerClock } from '../../src/kube/clock.ts'
import { admitClaim, claimDeletionNotice } from '../../src/pv/admission/claims.ts'
import { admitCreate } from '../../src/pv/admission/create.ts'
import { admitDelete, objectionToEarlyDelete } from '../../src/pv/admission/delete.ts'
import { admitRetain, admitSwitch } from '../../src/pv/admission/update.ts'
import { objectionToPolicy } from '../../src/pv/model/keeping.ts'
import { readClaim } from '../../src/pv/model/read-surroundings.ts'
import { mergePatch } from '../model/cluster.ts'
import { prefixed } from '../model/objects.ts'
import { ours } from '../sandbox/volumes.ts'
import { contextWith, factsOf, marked, NOW, settled, tombstone } from './fixtures.ts'

const DELETED = { metadata: { deletionTimestamp: new Date(NOW).toISOString() } }
const driver = 'csi.vsphere.vmware.com'
/** Its PV stays to the end, and never enters the trash. */
const onVsphere = (changes = {}) =>
  mergePatch(
    tombstone({
      metadata: { annotations: { 'pv.kubernetes.io/provisioned-by': driver } },
      spec: { csi: { driver } },
    }),
    changes,
  )
const claim = (uid: string) =>
  readClaim({ metadata: { namespace: 'shop', name: 'orders', uid }, spec: {} }, contextWith().config)

t.test('the delay starts again when a wait ends, even a minute before the deadline', async t => {
  const waits = {
    'a claim': [{}, { holders: [claim('claim-uid')] }],
    'an attachment': [{}, { attachments: [{ name: 'a', node: 'n' }] }],
    'a hold': [{ hold: 'audit' }, {}],
    'a typo': [{ 'keep-disk': 'yes please' }, {}],
  }
  for (const [what, [marks, around]] of Object.entries(waits)) {
    for (const end of [NOW + DAY - MINUTE, NOW + 9 * DAY]) {
      const stopped = mergePatch(onVsphere(DELETED), { metadata: { annotations: ours({ ...marks }) } })
      const { pv } = settled(stopped, contextWith(), around)
      const freed = mergePatch(pv, { metadata: { annotations: ours({ hold: null, 'keep-disk': null }) } })
      t.has(settled(freed, contextWith({}, end)).step, { do: 'wait', until: end + DAY }, what)
    }
  }
})

t.test('a copy of a deleted PV does not bring its deadline along', async t => {
  const past = new Date(NOW - DAY + MINUTE).toISOString()
  const annotations = prefixed('records.volume-warden.io/', { 'deleted-at': past, 'not-before': past })
  const copy = onVsphere({ metadata: { annotations } })
  const admitted = mergePatch(copy, admitCreate(factsOf(copy), true, contextWith()).patch)
  t.has(settled(mergePatch(admitted, DELETED), contextWith()).step, { do: 'wait', until: NOW + DAY })
})

t.test('no tombstone can be switched past its delay, whatever its driver', async t => {
  for (const pv of [tombstone(), onVsphere()]) {
    t.strictSame(admitSwitch(factsOf(pv), 'someone', contextWith()).patch, {
      metadata: { annotations: { 'records.volume-warden.io/purged': 'pv-uid' } },
      spec: { persistentVolumeReclaimPolicy: 'Retain' },
    })
  }
})

t.test('a second PV with the policy Delete cannot take a protected disk with it', async t => {
  const second = marked(
    { protect: 'false' },
    {
      metadata: { name: 'second', uid: '', finalizers: [] },
      spec: { persistentVolumeReclaimPolicy: 'Delete' },
    },
  )
  const policyBeside = (...sharers: object[]) =>
    mergePatch(second, admitCreate(factsOf(second, { sharers }), true, contextWith()).patch).spec
      .persistentVolumeReclaimPolicy
  t.same([policyBeside(), policyBeside(factsOf(tombstone()))], ['Delete', 'Retain'])
  const unmanaged = factsOf(tombstone({ metadata: { finalizers: [] } }))
  t.notOk(objectionToPolicy(factsOf(second, { sharers: [unmanaged] })))
})

t.test('data that has a deadline is not said to be kept, and the warning gives the time', async t => {
  const expiring = contextWith({ expireAfter: '30d' })
  const inUse = { holders: [claim('claim-uid')] }
  const shadow = (pv: object, context = contextWith()) =>
    admitClaim(claim('new'), [factsOf(pv)], context).warnings![0]
  const warnings = [
    [admitDelete(factsOf(tombstone()), contextWith()).warnings![0], '2030-01-02T00:00:00Z'],
    [claimDeletionNotice(claim('claim-uid'), factsOf(tombstone(), inUse), expiring), '2030-01-31T00:00:00Z'],
    [
      claimDeletionNotice(claim('claim-uid'), factsOf(tombstone(DELETED), inUse), contextWith()),
      '2030-01-02T00:00:00Z',
    ],
    [shadow(tombstone(DELETED)), '2030-01-02T00:00:00Z'],
    [shadow(tombstone(), expiring), '2030-01-31T00:00:01Z'],
  ] as const
  for (const [warning, time] of warnings) {
    t.match(warning?.message, time)
    t.notMatch(warning?.message, 'kept')
  }
  t.match(shadow(tombstone()).message, 'is kept in pv-1')
})

t.test('the clock tells when the API server was out, or stood still', async t => {
  let now = 0
  t.intercept(performance, 'now', { value: () => now })
  const clock = new ServerClock()
  const answer = (time: number) => {
    clock.observe(new Date(time).toUTCString(), now)
    clock.served()
    return clock.resumedAt
  }
  answer(NOW)
  clock.failed(now)
  now += 2 * SECOND
  t.equal(answer(NOW + now), -Infinity, 'a moment of trouble is no outage')
  now += HOUR
  t.equal(answer(NOW + now), -Infinity, 'nor is a time in which we asked nothing')
  clock.failed(now)
  now += MINUTE
  t.equal(answer(NOW + now), NOW + now)
  t.equal(answer(NOW + now + DAY), NOW + now + DAY, 'a cluster that was suspended for a day')
})

t.test('a Delete PV that was on the disk first, or is decided late, ends as Retain', async t => {
  const sharers = [factsOf(tombstone({ metadata: { name: 'protected', uid: 'other' } }))]
  const around = { sharers, holders: [claim('claim-uid')] }
  const inUse = { metadata: { finalizers: [] }, status: { phase: 'Bound' } }
  const older = tombstone({ ...inUse, spec: { persistentVolumeReclaimPolicy: 'Delete' } })
  const pending = marked(
    { decision: 'pending', 'decided-for': 'claim-uid', 'original-policy': 'Delete' },
    inUse,
  )
  for (const pv of [older, pending]) {
    const policyAmong = (others: object[]) =>
      settled(pv, contextWith({ excludeNamespaces: 'shop' }), { ...around, sharers: others }).pv.spec
        .persistentVolumeReclaimPolicy
    t.same([policyAmong([]), policyAmong(sharers)], ['Delete', 'Retain'])
  }
})

t.test('no undo is promised for a PV that an older sweeper may still reclaim at once', async t => {
  const older = tombstone({ metadata: { annotations: { 'records.volume-warden.io/format': '2' } } })
  t.match(admitDelete(factsOf(older), contextWith()).refusal?.message, 'Try again')
})

t.test('a PV that is about to be managed cannot be deleted first, unless its disk is to stay', async t => {
  const objection = (marks: object, flags = {}, changes = {}) => {
    const pv = mergePatch(marked(marks, { metadata: { finalizers: [] } }), changes)
    return objectionToEarlyDelete(factsOf(pv), contextWith(flags))?.reason
  }
  t.equal(objection({}), 'NotYetManaged', 'one that is older than the install')
  t.equal(
    objection({ decision: 'protected', 'decided-for': 'claim-uid' }, { adopt: 'none' }),
    'NotYetManaged',
  )
  t.equal(objection({}, { adopt: 'none' }), undefined)
  for (const marks of [{ protect: 'false' }, { 'keep-disk': 'true' }, { cluster: 'another' }]) {
    t.equal(objection(marks), undefined, JSON.stringify(marks))
  }
  t.equal(objection({}, {}, DELETED), undefined)

  const pending = { decision: 'pending', 'decided-for': 'claim-uid', 'original-policy': 'Retain' }
  const fromOutage = marked(pending, { metadata: { finalizers: [] }, status: { phase: 'Bound' } })
  const holders = [{ uid: 'claim-uid', settings: {}, mistakes: [] }]
  const unjudged = objectionToEarlyDelete(factsOf(fromOutage, { holders }), contextWith())
  t.equal(unjudged?.reason, 'NotYetManaged', 'one whose origin the sweeper has yet to judge')

  const older = tombstone({ metadata: { finalizers: [] } })
  t.equal(
    objection({}, {}, admitRetain(factsOf(older), contextWith()).patch),
    undefined,
    'one just set to Retain',
  )
})

t.test("snapshots do not make a controller's switch an error, or an Event ask for them in vain", async t => {
  const tool = 'system:serviceaccount:default:tool'
  const snapshots = [{ name: 'nightly' }]
  const reserved = factsOf(tombstone({ spec: { claimRef: { uid: null } } }), { snapshots })
  const inUse = factsOf(tombstone({ status: { phase: 'Bound' } }), {
    snapshots,
    holders: [claim('claim-uid')],
  })
  for (const facts of [reserved, inUse]) {
    const told = (flags = {}) => admitSwitch(facts, tool, contextWith(flags)).overruled?.message
    t.match(told(), 'add it to trustedUsers')
    t.match(told({ trustedUsers: tool }), 'nightly')
    t.match(told({ guard: 'warn' }), 'nightly')
    t.match(admitSwitch(facts, 'someone', contextWith()).refusal?.message, 'nightly')
  }
})
