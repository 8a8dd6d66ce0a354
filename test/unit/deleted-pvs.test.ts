import t from 'tap'
import { DeletedPvs } from '../../src/facts/deleted-pvs.ts'
import { readPv } from '../../src/pv/model/read-pv.ts'
import { range } from '../sandbox/waiting.ts'
import { tombstone } from './fixtures.ts'

const deleted = (metadata = {}) =>
  tombstone({ metadata: { deletionTimestamp: '2030-01-01T00:00:00Z', resourceVersion: '1', ...metadata } })

function having(...objects: any[]) {
  const pvs = new DeletedPvs()
  for (const object of objects) pvs.note(readPv(object), object)
  return (object: any) => pvs.take(readPv(object))
}

t.test('a deleted PV is handed out whole, once, and only in the version that is asked for', async t => {
  const object = deleted({ managedFields: [{ manager: 'argocd-controller' }] })
  const take = having(object)
  t.same(take(object), object)
  t.equal(take(object), undefined)
  t.equal(having(object)(deleted({ resourceVersion: '2' })), undefined)
  t.equal(having(object)(deleted({ uid: 'namesake' })), undefined)
})

t.test('a PV whose late twin would stay for ever is left to a fresh read', async t => {
  for (const key of ['volume-warden.io/hold', 'records.volume-warden.io/kept', 'volume-warden.io/parked']) {
    const object = deleted({ annotations: { [key]: 'AskedBack' } })
    t.equal(having(object)(object), undefined, key)
  }
})

t.test('live and committed PVs take no room, and the oldest make way', async t => {
  const committed = deleted({ annotations: { 'volume-warden.io/reclaiming': 'pv-uid' } })
  t.equal(having(tombstone())(tombstone()), undefined)
  t.equal(having(deleted(), committed)(committed), undefined)

  const large = range(30).map(n => deleted({ uid: `uid-${n}`, annotations: { bulk: 'x'.repeat(200_000) } }))
  t.same(large.map(having(...large)).filter(Boolean), large.slice(20))
})
