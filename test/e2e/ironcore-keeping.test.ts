// Holds, expiry and namespaces, on released IronCore.

import t from 'tap'
import { KEEPS_VOLUMES } from '../../src/formats/annotations.ts'
import { DAY, formatTime, HOUR } from '../../src/formats/time.ts'
import { MACHINES, NAMESPACES, VOLUME_SNAPSHOTS, VOLUMES } from '../../src/kube/resources.ts'
import { succeeded } from '../sandbox/processes.ts'
import { INSTALL } from '../sandbox/sandbox.ts'
import { serviceAccount } from '../sandbox/users.ts'
import { eventOn, ours } from '../sandbox/volumes.ts'
import { until } from '../sandbox/waiting.ts'
import { follow, isOwned, LABEL, TestMachine, type Spelling } from './machines.ts'
import { sandboxFor, together } from './setup.ts'

const sandbox = await sandboxFor(t, { ironcore: 'pruning' })
const { api, volumes } = sandbox
// No other test's namespace matches a rule, so those run on the defaults.
await sandbox.install({
  retention: [
    { namespaces: ['ci-*'], expireAfter: '1s' },
    { namespaces: ['ruled-free'], expireAfter: 'never' },
    { namespaces: ['ruled-*'], expireAfter: '7d' },
    { namespaces: ['capped'], maxKept: '5Gi' },
  ],
})

const server = sandbox.apiAs(serviceAccount(INSTALL.namespace, INSTALL.name))
const DELETE = { label: 'Delete' }
const marks = (annotations: object) => ({ metadata: { annotations: ours(annotations) } })
const mark = (volume: any, key: string) => volume.metadata.annotations[`volume-warden.io/${key}`]
const expiring = (after: string) => ({ annotations: ours({ 'expire-after': after }) })
const machine = async (entries: Record<string, Spelling>, namespace?: string) =>
  new TestMachine(sandbox, entries, namespace ?? (await volumes.namespace())).create()
const has = (owner: TestMachine, entry: string, key: string) =>
  owner.volumeBecomes(entry, `has ${key}`, volume => mark(volume, key))
const hasADaysNotice = (volume: any) => Date.parse(mark(volume, 'expires-at')) > Date.now() + DAY - HOUR
const warden = (command: string, owner: TestMachine, entry: string, ...more: string[]) =>
  sandbox.warden(command, `volume/${owner.namespace}/${owner.address(entry).name}`, ...more)
const isNoted = async (name: string) =>
  (await api.find(NAMESPACES, { name }))?.metadata.annotations?.[KEEPS_VOLUMES] !== undefined

/** As the sweeper would have left it, had the deadline been that long ago. */
function backdate(owner: TestMachine, entry: string, ago: number) {
  const time = formatTime(Date.now() - ago)
  const clocks = {
    'retained-at': formatTime(Date.now() - 2 * DAY),
    'expiry-not-before': time,
    'expires-at': time,
  }
  return server.patch(VOLUMES, owner.address(entry), marks(clocks))
}

/** Waits until the history tells all these, and returns its entries. */
function historyWith(args: string[], ...wanted: string[]) {
  const check = async () => {
    const { items } = JSON.parse(await succeeded(sandbox.warden('history', '-o', 'json', ...args)))
    const told = items.map((each: any) =>
      [each.event, each.kind, each.volume?.split('-').at(-1), each.user, each.with ?? each.cause]
        .filter(Boolean)
        .join(' '),
    )
    if (wanted.every(each => told.includes(each))) return items
    throw new Error(`it has: ${told.join('; ')}`)
  }
  return until(`the history has ${wanted.join('; ')}`, check, { every: 1000 })
}

together(t, 'while we run', t => {
  t.test(
    'the history says who deleted a Machine, a Volume and a namespace, and what became of the disks',
    async t => {
      const [alice, bob] = await Promise.all([sandbox.grant('alice'), sandbox.grant('bob')])
      const owner = await machine({ data: {}, logs: {}, due: expiring('1s'), scratch: DELETE })
      const { namespace, name } = owner
      // Our caches have all that was made before this.
      await has(await machine({ last: expiring('1d') }, namespace), 'last', 'expiry-in-force')
      await alice.delete(MACHINES, { namespace, name })
      await Promise.all([owner.retained('data'), owner.retained('logs'), owner.collected('due')])
      await bob.delete(VOLUMES, owner.address('logs'))
      const items = await historyWith(
        ['-n', namespace],
        'Deleted Machine data alice',
        'Deleted Machine logs alice',
        'Deleted Volume scratch alice Machine',
        'Deleted Volume due volume-warden VolumeExpired',
        'Deleted Volume logs bob',
        'Reclaimed Volume logs',
      )
      const diskOf = (entry: string) => items.find((each: any) => each.volume === `${name}-${entry}`).disk
      t.same(['data', 'logs'].map(diskOf), ['Retained', 'Destroyed'])
      t.match(await warden('explain', owner, 'data'), { stdout: /Machine .* was deleted .*, by alice/ })
      t.match(await warden('explain', owner, 'logs'), { stdout: /Gone[^]*by bob[^]*The disk was destroyed/ })

      await succeeded(follow(sandbox, (await sandbox.kubectl('delete', 'namespace', namespace)).stderr))
      await bob.delete(NAMESPACES, { name: namespace })
      await historyWith(['-n', namespace], 'Deleted Namespace bob', 'Deleted Volume data bob Namespace')
    },
  )

  t.test('a Volume expires once no Machine uses it, and not while it is held or listed', async t => {
    const owner = await machine({
      due: expiring('1s'),
      held: expiring('1s'),
      listed: expiring('1s'),
      plain: {},
    })
    const entries = ['due', 'held', 'listed']
    const [{ metadata }] = await Promise.all(entries.map(entry => has(owner, entry, 'expiry-in-force')))
    await owner.patchVolume('held', marks({ hold: 'audit' }))
    const heir = await machine({}, owner.namespace)
    await heir.patch({
      spec: { volumes: [{ name: 'data', volumeRef: { name: owner.address('listed').name } }] },
    })
    await owner.delete()
    await owner.collected('due')
    await eventOn(api, metadata.uid, 'VolumeExpired')
    t.notOk(mark(await owner.retained('plain'), 'expires-at'))
    t.notOk(mark(await owner.retained('held'), 'expires-at'))
    t.notOk(mark(await owner.volume('listed'), 'expires-at'))

    await owner.volumeBecomes('held', 'has no expiry on record', volume => !mark(volume, 'expiry-in-force'))
    await owner.patchVolume('held', marks({ hold: null }))
    t.ok(hasADaysNotice(await has(owner, 'held', 'expires-at')), 'lifting the hold gives notice')
  })

  t.test(
    "an expiry that meets a retained Volume gives a day's notice, which no manifest cuts short",
    async t => {
      const owner = await machine({ data: {} })
      await owner.delete()
      await owner.retained('data')
      await owner.patchVolume('data', marks({ 'expire-after': '1s' }))
      const volume = await has(owner, 'data', 'expires-at')
      t.ok(hasADaysNotice(volume))
      const time = mark(volume, 'expires-at')
      t.match(await eventOn(api, volume.metadata.uid, 'VolumeExpiryNotice'), {
        type: 'Warning',
        message: time,
      })
      t.match(await warden('explain', owner, 'data'), {
        stdout: `1s, because of its annotation, so it is deleted at ${time}`,
      })
      t.match(JSON.parse(await succeeded(warden('list', owner, 'data', '-o', 'json'))).items, [
        { expiresAt: time },
      ])

      const now = formatTime(Date.now())
      const stale = await owner.patchVolume('data', marks({ 'expiry-not-before': now, 'expires-at': now }))
      t.equal(mark(stale, 'expiry-not-before'), time)
      const dropped = await owner.patchVolume('data', marks({ 'expiry-not-before': null }))
      t.equal(mark(dropped, 'expiry-not-before'), time)
      await t.rejects(
        owner.patchVolume('data', marks({ 'expire-after': '30' })),
        /a bare number is ambiguous/,
      )
      await t.rejects(machine({ data: expiring('soon') }), /volumeTemplate.metadata.annotations.*is "soon"/)

      await backdate(owner, 'data', 0)
      await owner.collected('data')
    },
  )

  t.test('a retention rule expires a Volume, whatever its own expire-after asks for', async t => {
    const owner = await machine({ data: {} }, await volumes.namespace({ name: 'ci-7' }))
    await has(owner, 'data', 'expiry-in-force')
    const never = ['-n', 'ci-7', owner.address('data').name, 'volume-warden.io/expire-after=never']
    t.match(await sandbox.kubectl('annotate', 'volume', ...never), {
      code: 0,
      stderr: 'but 1s, because of retention[0] (ci-*)',
    })
    await owner.delete()
    await owner.collected('data')
  })

  t.test('under a rule only an operator can stop an expiry, and a tenant cannot lift that', async t => {
    const [ruled, free] = await Promise.all(
      ['ruled-a', 'ruled-free'].map(async name => machine({ data: {} }, await volumes.namespace({ name }))),
    )
    await sandbox.grant('tenant', { namespace: 'ruled-free' })
    const tenant = await sandbox.grant('tenant', { namespace: 'ruled-a' })
    const write = (patch: object) => tenant.patch(VOLUMES, ruled.address('data'), patch)
    const create = (data: Spelling) =>
      tenant.create(MACHINES, new TestMachine(sandbox, { data }, 'ruled-a').manifest)
    const refused = /A retention rule expires this namespace's Volumes/

    for (const patch of [
      marks({ hold: 'mine' }),
      marks({ holds: 'mine' }),
      { metadata: { annotations: { 'volumewarden.io/hold': 'mine' } } },
      { metadata: { labels: ours({ hold: 'mine' }) } },
      { metadata: { annotations: { 'common.ironcore.dev/ephemeral-managed-by': null } } },
    ]) {
      await t.rejects(write(patch), refused, JSON.stringify(patch))
    }
    await t.rejects(create({ annotations: ours({ hold: 'mine' }) }), refused)
    await t.resolves(create(expiring('1d')))
    await t.resolves(tenant.patch(VOLUMES, free.address('data'), marks({ hold: 'mine' })))

    await ruled.patchVolume('data', marks({ hold: 'audit' }))
    await t.rejects(write(marks({ hold: null })), refused)
    await t.resolves(write(marks({ 'expire-after': '1d' })))
    const held = await machine({ data: { annotations: ours({ hold: 'audit' }) } }, 'ruled-a')
    t.equal(mark(await held.volume('data'), 'hold'), 'audit', "an operator's template")
    await t.resolves(tenant.patch(MACHINES, held, { metadata: { labels: { a: 'b' } } }))
  })

  t.test('an expiry waits for a snapshot that is still being taken', async t => {
    const owner = await machine({ data: expiring('1s'), other: expiring('1s') })
    const [{ metadata }] = await Promise.all(
      ['data', 'other'].map(entry => has(owner, entry, 'expiry-in-force')),
    )
    const snapshot = { namespace: owner.namespace, name: 'last' }
    await api.create(VOLUME_SNAPSHOTS, { metadata: snapshot, spec: { volumeRef: { name: metadata.name } } })
    await owner.delete()
    await owner.collected('other')
    t.match(await eventOn(api, metadata.uid, 'VolumeExpiryWaits'), { message: 'VolumeSnapshot last' })
    await owner.volumeBecomes('data', 'is put off', hasADaysNotice)

    await api.delete(VOLUME_SNAPSHOTS, snapshot)
    await backdate(owner, 'data', 0)
    await owner.collected('data')
  })

  t.test('purge waits for a snapshot that is still being taken', async t => {
    const owner = await machine({ data: {} })
    const snapshot = { namespace: owner.namespace, name: 'last' }
    const spec = { volumeRef: { name: owner.address('data').name } }
    await api.create(VOLUME_SNAPSHOTS, { metadata: snapshot, spec })
    await owner.delete()
    await owner.retained('data')
    t.match(await warden('purge', owner, 'data', '--yes', '--timeout=1s'), {
      code: 1,
      stderr: /waiting: VolumeSnapshot last[^]*stays while VolumeSnapshot last/,
    })
    t.notOk((await owner.volume('data')).metadata.deletionTimestamp)

    await api.delete(VOLUME_SNAPSHOTS, snapshot)
    await succeeded(warden('purge', owner, 'data', '--yes'))
    await owner.collected('data')
  })

  t.test(
    "under any name, IronCore's controller cannot delete a Retain Volume that was just dropped",
    async t => {
      const renamed = await sandbox.grant(serviceAccount('ironcore-system', 'renamed'))
      const owner = await machine({ kept: {}, manual: {}, purged: {}, listed: {} })
      const former = await machine({ data: {} })
      await Promise.all([owner.change({ listed: {} }), former.delete()])
      await Promise.all([
        ...['kept', 'manual', 'purged'].map(each => owner.retained(each)),
        former.retained('data'),
      ])
      // As from a cache in which the Machine still owns it.
      await t.rejects(renamed.delete(VOLUMES, owner.address('kept')), /has the policy Retain/)
      t.notOk((await owner.volume('kept')).metadata.deletionTimestamp)

      await succeeded(
        sandbox.kubectl('delete', 'volume', '-n', owner.namespace, owner.address('manual').name),
      )
      await succeeded(warden('purge', owner, 'purged', '--yes'))
      await t.resolves(renamed.delete(VOLUMES, owner.address('listed')))
      await t.resolves(renamed.delete(VOLUMES, former.address('data')))
      await server.patch(
        VOLUMES,
        owner.address('kept'),
        marks({ 'retained-at': formatTime(Date.now() - HOUR) }),
      )
      await t.resolves(renamed.delete(VOLUMES, owner.address('kept')), 'no cache lags that long')
    },
  )

  t.test('over maxKept a Machine gets no new Volume, but can take its old one back', async t => {
    const owner = await machine({ data: {} }, await volumes.namespace({ name: 'capped' }))
    await owner.delete()
    await owner.retained('data')
    const { manifest } = new TestMachine(sandbox, { data: {} }, 'capped')
    const refusal = await until('the cap is seen', async () => {
      const { code, stderr } = await sandbox.apply(manifest, '--dry-run=server')
      return code === 1 && stderr
    })
    t.match(
      refusal,
      `is over the 5Gi that retention[3] (capped) allows. Largest: volume/capped/${owner.name}-data`,
    )
    await t.resolves(owner.create())
  })

  t.test('a hold keeps a Delete Volume, and everyone says the same of it', async t => {
    const owner = await machine({ data: DELETE, scratch: DELETE })
    const { namespace, name } = owner.address('data')
    const kubectl = (verb: string, ...args: string[]) =>
      sandbox.kubectl(verb, 'volume', '-n', namespace, name, ...args)
    const { stderr } = await kubectl('annotate', 'volume-warden.io/hold=case 7')
    t.match(stderr, /^Warning: The hold makes the policy of .* Retain[^\n]*\n$/)
    await owner.delete()
    await Promise.all([owner.collected('scratch'), owner.retained('data')])

    const said =
      `Volume ${namespace}/${name} is on hold: "case 7". It does not expire, and neither it nor its namespace can be deleted. ` +
      `To lift the hold: kubectl annotate volumes.storage.ironcore.dev -n ${namespace} ${name} volume-warden.io/hold-`
    const refused = { code: 1, stderr: said }
    t.match(await kubectl('delete'), refused)
    t.match(await kubectl('label', '--overwrite', `${LABEL}=Delete`), refused)
    t.match(await sandbox.kubectl('delete', 'namespace', namespace), refused)
    t.match(await warden('purge', owner, 'data', '--yes'), refused)
    const explained = await succeeded(warden('explain', owner, 'data'))
    t.match(explained, said)
    t.notMatch(explained, /no effect|destroy/)
    t.match(await warden('list', owner, 'data'), { stdout: 'held: "case 7"' })

    await succeeded(follow(sandbox, said))
    await succeeded(warden('purge', owner, 'data', '--yes'))
    await owner.collected('data')
  })

  t.test("a template's Delete does not reach a held Volume, then or when the hold is lifted", async t => {
    const owner = await machine({ data: { annotations: ours({ hold: 'audit' }) }, scratch: {} })
    await owner.change({ data: DELETE, scratch: DELETE })
    await owner.volumeBecomes('data', 'has noted it', volume => mark(volume, 'inherited-policy') === 'Delete')
    await owner.patchVolume('data', marks({ hold: null }))
    await owner.volumeBecomes('scratch', 'is owned', isOwned)
    await owner.delete()
    await owner.collected('scratch')
    t.equal((await owner.retained('data')).metadata.labels[LABEL], 'Retain')
  })

  t.test('a hold works on a Volume that is not ephemeral', async t => {
    const address = { namespace: await volumes.namespace(), name: 'plain' }
    await api.create(VOLUMES, { metadata: address, spec: {} })
    await api.patch(VOLUMES, address, marks({ hold: 'audit' }))
    await t.rejects(api.delete(VOLUMES, address), /is on hold/)
    await t.rejects(api.delete(NAMESPACES, { name: address.namespace }), /is on hold/)
  })

  t.test('it is too late to keep a Volume that is being deleted', async t => {
    const owner = await machine({ data: DELETE })
    await owner.patchVolume('data', { metadata: { finalizers: ['example.com/poollet'] } })
    await api.delete(VOLUMES, owner.address('data'))
    await t.rejects(owner.patchVolume('data', marks({ hold: 'audit' })), /too late/)
    await t.rejects(owner.patchVolume('data', { metadata: { labels: { [LABEL]: 'Retain' } } }), /too late/)
    await t.rejects(owner.change({ data: { label: 'Retain' } }), /too late/)
  })

  t.test('a name that fits both a claim and a Volume is refused, with a name for each', async t => {
    const owner = await machine({ data: {} })
    await owner.delete()
    const { name } = (await owner.retained('data')).metadata
    const namespace = await volumes.namespace({ name: 'volumes' })
    const [both, alone] = await Promise.all(
      [name, 'alone'].map(each => volumes.bound({ namespace, name: each })),
    )
    const exact = `volume/${owner.namespace}/${name}`
    for (const command of [['explain'], ['purge', '--yes']]) {
      const { code, stderr } = await sandbox.warden(...command, `volumes/${name}`)
      t.match({ code, stderr }, { code: 1, stderr: /may mean/ })
      t.match(stderr, exact)
    }
    t.match(await sandbox.warden('explain', exact), { code: 0, stdout: 'Retained' })
    t.match(await sandbox.warden('explain', `pv/volumes/${name}`), { code: 0, stdout: both.name })
    t.match(await sandbox.warden('explain', 'volumes/alone'), { code: 0, stdout: alone.name })
  })

  t.test('the server may change one annotation of a namespace, and nothing else', async t => {
    const name = await volumes.namespace()
    for (const metadata of [{ labels: { a: 'b' } }, { annotations: { a: 'b' } }, { finalizers: ['a.b/c'] }]) {
      await t.rejects(server.patch(NAMESPACES, { name }, { metadata }), /may change nothing on a namespace/)
    }
  })
})

t.test(
  'while we are down, what is kept stays, nobody else waits, and a missed deadline gets notice',
  async t => {
    const [kept, former, gardener] = await Promise.all([
      machine({ held: {}, late: expiring('1d'), scratch: DELETE }),
      machine({ data: {} }),
      machine({ root: DELETE }),
    ])
    t.same(await Promise.all([kept, former, gardener].map(each => isNoted(each.namespace))), [
      true,
      true,
      false,
    ])
    await kept.change({ held: {}, scratch: DELETE })
    const { uid } = (await has(kept, 'late', 'expires-at')).metadata
    await former.patchVolume('data', { metadata: { labels: { [LABEL]: 'Delete' } } })
    await until('the record has gone with the last Retain', async () => !(await isNoted(former.namespace)))
    const empty = await volumes.namespace()

    await sandbox.whileDown(async () => {
      await t.rejects(api.delete(NAMESPACES, { name: kept.namespace }), /retain-volumes\.namespaces/)
      for (const name of [empty, former.namespace, gardener.namespace]) await api.delete(NAMESPACES, { name })
      await Promise.all([former.collected('data'), gardener.collected('root')])

      // A stale manifest makes the Machine its owner again.
      const { ownerReferences } = (await kept.volume('scratch')).metadata
      await kept.patchVolume('held', { metadata: { ownerReferences } })
      const collector = '--as=system:serviceaccount:kube-system:generic-garbage-collector'
      const remove = ['delete', 'volume', '-n', kept.namespace, kept.address('held').name]
      t.match(await sandbox.kubectl(...remove, collector), { code: 1, stderr: /kept\.volumes/ })
      await kept.delete()
      await kept.collected('scratch')
      await kept.patchVolume('held', marks({ hold: 'audit' }))
      t.match(await sandbox.kubectl(...remove), { code: 1, stderr: /kept\.volumes/ })
      await t.rejects(
        kept.patchVolume('held', { metadata: { labels: { [LABEL]: 'Delete' } } }),
        /retain\.volumes/,
      )
      await t.rejects(
        kept.patchVolume('late', marks({ 'expiry-not-before': formatTime(Date.now()) })),
        /only volume-warden sets them/,
      )
      await backdate(kept, 'late', HOUR)
    })
    t.notOk(isOwned(await kept.retained('held')))
    await eventOn(api, uid, 'VolumeExpiryNotice')
    await kept.volumeBecomes('late', 'has notice', hasADaysNotice)
  },
)
