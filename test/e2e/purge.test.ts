// What the commands and the metrics show of pinned volumes, and what `purge` does about pins and other policies.

import { readFileSync } from 'node:fs'
import t from 'tap'
import { CLAIMS, POLICIES, POLICY_BINDINGS, PVS } from '../../src/kube/resources.ts'
import { GANESHA } from '../sandbox/drivers.ts'
import { FaultProxy } from '../sandbox/fault-proxy.ts'
import { succeeded } from '../sandbox/processes.ts'
import { INSTALL } from '../sandbox/sandbox.ts'
import { serviceAccount } from '../sandbox/users.ts'
import { unique, type Volume } from '../sandbox/volumes.ts'
import { inParallel, range, until } from '../sandbox/waiting.ts'
import { isPinned, isReclaimed, leavesDisk } from './fates.ts'
import { isManaged, policyOf, sample, sandboxFor, together } from './setup.ts'

const NFS = 'nfs.csi.k8s.io'
const US = serviceAccount(INSTALL.namespace, INSTALL.name)
const FLUX = { labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } }

const sandbox = await sandboxFor(t)
const { api, volumes, provisioner, plane } = sandbox
await sandbox.install({ provisioners: [GANESHA] })

const json = async (...args: string[]) => JSON.parse((await sandbox.warden(...args, '-o', 'json')).stdout)
const purge = (...args: string[]) => sandbox.warden('purge', ...args, '--yes')
const findingsAbout = async ({ name }: Volume): Promise<any[]> =>
  (await json('doctor')).findings.filter((each: any) => each.volumes?.includes(name))
const formerly = (namespace: string) => ({
  claimRef: { namespace, name: unique('data'), uid: unique('uid') },
})
const isUntouched = async (volume: Volume) =>
  !(await volume.read()).metadata.deletionTimestamp && volume.hasData

async function declared() {
  const volume = await volumes.bound({ namespace: await volumes.namespace() })
  await volume.patch({ metadata: FLUX })
  return volume.release()
}

/** A directory, and one that lies in it. */
async function nested() {
  const [directory, namespace] = [unique('dir'), unique('gone')]
  const at = (path: string) =>
    volumes.pv({ driver: NFS, handle: `filer#export#${path}#${unique('pvc')}#`, spec: formerly(namespace) })
  return { namespace, outer: await at(directory), inner: await at(`${directory}/logs`) }
}

together(t, 'pins', t => {
  t.test('list, explain, doctor and the metrics show a pin, and abandon ends it', async t => {
    const volume = await declared()
    await volume.delete()
    await isPinned(t, volume, 'Declared')
    const pin = { reason: 'Declared', why: /Flux/, end: `volume-warden purge ${volume.name}` }
    t.match(await succeeded(sandbox.warden('list')), `pinned as Declared; to destroy it: ${pin.end}`)
    t.match((await json('list', volume.name)).items, [{ pin, deadline: undefined }])
    t.match(await json('explain', volume.name), { pin })
    const findings = await findingsAbout(volume)
    t.match(findings, [{ check: 'pins', status: 'warning', message: /Declared/, fix: /purge NAME/ }])
    t.equal(findings.length, 1)
    const metrics = await (await sandbox.leader())!.metrics()
    t.ok(sample(metrics, 'pinned_volumes{reason="Declared"}')! >= 1)
    t.ok(sample(metrics, 'oldest_pinned_seconds{reason="Declared"}')! > 0)
    t.equal(sample(metrics, 'oldest_wait_seconds{reason="Pinned"}'), undefined)

    await succeeded(sandbox.warden('abandon', volume.name, '--yes'))
    await leavesDisk(t, volume, 'DiskAbandoned')
  })

  t.test('any purge overrules a guess, also one that only the delete would make', async t => {
    const [live, pinned] = await Promise.all([declared(), declared()])
    await pinned.delete()
    await isPinned(t, pinned, 'Declared')
    const namespaces = [live, pinned].map(({ claim }) => claim.namespace).join()
    t.match(await purge('-n', namespaces), {
      code: 0,
      stderr: /For each:\n +DISK: destroyed after \S+, in spite of its pin Declared\nTo purge: 2 /,
    })
    for (const { state, pin, deadline } of (await json('list', '-n', namespaces)).items) {
      t.same(
        [state, pin, Math.round((Date.parse(deadline) - Date.now()) / 3_600_000)],
        ['Trashed', undefined, 24],
      )
    }
    t.ok(live.hasData && pinned.hasData)
    await succeeded(purge('-n', namespaces, '--now'))
    await Promise.all([isReclaimed(t, live), isReclaimed(t, pinned)])
  })

  t.test('a nested directory is refused while the other stays, and then goes only by name', async t => {
    const { namespace, outer, inner } = await nested()
    t.match(await purge(inner.name, '--now'), { code: 1, stderr: `while PV ${outer.name} stays` })
    t.ok(await isUntouched(inner))
    await inner.delete()
    await isPinned(t, inner, 'Contained')
    t.match(await purge('-n', namespace, '--now'), {
      code: 0,
      stderr: new RegExp(`only by name[^]*destroyed once ${inner.name} is ready to go too`),
    })
    await sandbox.sweep()
    t.ok(inner.hasData && outer.hasData)
    await succeeded(purge(inner.name, '--now'))
    await Promise.all([isReclaimed(t, inner), isReclaimed(t, outer)])
  })

  t.test('a directory that cannot be worked out goes only by name, pinned already or not', async t => {
    const [driver, namespace] = ['efs.csi.aws.com', unique('gone')]
    const parameters = { basePath: '/apps', subPathPattern: '${.PVC.name}', ensureUniqueDirectory: 'false' }
    const storageClassName = await volumes.storageClass({ driver, parameters })
    const [live, pinned] = await inParallel(range(2), 2, () => {
      const handle = `${unique('fs')}::${unique('fsap')}`
      return volumes.pv({ driver, handle, spec: { storageClassName, ...formerly(namespace) } })
    })
    await pinned.delete()
    await isPinned(t, pinned, 'MaybeShared')
    t.match(await purge('-n', namespace, '--now'), {
      code: 0,
      stderr: /(MaybeShared.*only by name[^]*){2}nothing to purge/,
    })
    t.ok(await isUntouched(live))
    await succeeded(purge(live.name, pinned.name, '--now'))
    await Promise.all([isReclaimed(t, live), isReclaimed(t, pinned)])
  })

  t.test('two nested tombstones that are purged together both go', async t => {
    const { namespace, outer, inner } = await nested()
    await succeeded(purge('-n', namespace, '--now'))
    await Promise.all([isReclaimed(t, inner), isReclaimed(t, outer)])
  })

  t.test('the last PV on a disk does not leave it to one that has left, and only lingers', async t => {
    const first = await volumes.pv({ finalizers: ['example.com/slow'] })
    const last = await volumes.pv({ handle: first.handle })
    await succeeded(purge(first.name))
    await first.becomes('is let go', pv => !isManaged(pv))
    t.match(await purge(last.name, '--now'), { code: 0, stderr: `once ${first.name} is ready to go too` })
    await last.event('SharerWaits')
    await first.patch({ metadata: { finalizers: [] } })
    await isReclaimed(t, last)
  })

  t.test('a purge fails if the driver refuses again', async t => {
    const volume = await volumes.tombstone()
    await provisioner.attachElsewhere(volume.created.spec)
    await volume.purge()
    await isPinned(t, volume, 'DriverRefused')
    t.match(await purge(volume.name, '--now'), { code: 1, stderr: /pinned again.*pinned as DriverRefused/ })
    t.ok(volume.hasData && policyOf(await volume.readTwin()) === 'Retain')
  })

  t.test("a PV whose driver deletes by the PV's name is refused, with the way on", async t => {
    const volume = await volumes.tombstone({ storageClass: await volumes.storageClass({ driver: GANESHA }) })
    t.match(await purge(volume.name, '--now'), {
      code: 1,
      stderr: /protect=false, and set its policy to Delete/,
    })
    t.ok(await isUntouched(volume))
  })
})

/** A tombstone, in a class for whose PVs someone else's policy demands `expression`. */
async function underPolicy(operation: string, expression: string) {
  const name = await volumes.storageClass()
  const volume = await volumes.tombstone({ storageClass: name })
  const rule = {
    apiGroups: [''],
    apiVersions: ['v1'],
    resources: [PVS.plural],
    operations: ['CREATE', 'UPDATE'],
  }
  const spec = {
    matchConstraints: { resourceRules: [rule] },
    matchConditions: [
      { name: 'class', expression: `object.spec.?storageClassName.orValue('') == '${name}'` },
    ],
    validations: [
      `request.operation != '${operation}' || ${expression}`,
      "object.metadata.name != 'probe'",
    ].map(each => ({ expression: each, message: 'house rules' })),
  }
  await api.create(POLICIES, { metadata: { name }, spec })
  await api.create(POLICY_BINDINGS, {
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  })
  const probe = volumes.pvManifest({ name: 'probe', spec: { storageClassName: name } })
  await until('the policy is in force', () =>
    api.create(PVS, probe, { dryRun: true }).then(
      () => false,
      error => error.message.includes('house rules'),
    ),
  )
  return volume
}

together(t, 'another policy', t => {
  const RETAIN = "object.spec.persistentVolumeReclaimPolicy == 'Retain'"
  const NOT_US = `request.userInfo.username != '${US}'`

  t.test('refuses the twin, and purge deletes nothing', async t => {
    const volume = await underPolicy('CREATE', 'false')
    t.match(await purge(volume.name), { code: 1, stdout: /^$/, stderr: /creating its twin.*house rules/ })
    t.ok(await isUntouched(volume))
  })

  t.test('refuses the switch, and purge neither deletes the PV nor ends its day in the trash', async t => {
    const volume = await underPolicy('UPDATE', RETAIN)
    const refusal = { code: 1, stderr: /switch to Delete.*house rules/ }
    t.match(await purge(volume.name), refusal)
    t.ok(await isUntouched(volume))
    await volume.delete()
    await volume.trashed()
    t.match(await purge(volume.name, '--now'), refusal)
    t.equal((await volume.readTwin()).metadata.annotations['volume-warden.io/reclaim-delay'], undefined)
  })

  t.test(
    'refuses the switch in one class, and the dry runs of another class do not vouch for it',
    async t => {
      const free = await inParallel(range(10), 4, () => volumes.pv())
      const volume = await underPolicy('UPDATE', RETAIN)
      const all = [...free, volume]
      await Promise.all(all.map(each => each.delete().then(() => each.trashed())))
      const result = await purge(...all.map(({ name }) => name), '--now')
      t.match(result, { code: 1, stderr: new RegExp(`${volume.name} is left alone, because a dry run`) })
      await Promise.all(free.map(each => isReclaimed(t, each)))
      t.ok(volume.hasData)
    },
  )

  const ONLY_THE_SWEEPER = { CREATE: [NOT_US], UPDATE: [`${NOT_US} || ${RETAIN}`, '--now'] }
  for (const [operation, [expression, ...flags]] of Object.entries(ONLY_THE_SWEEPER)) {
    t.test(`refuses only the sweeper's ${operation}, and purge fails, also when it is run again`, async t => {
      const volume = await underPolicy(operation, expression)
      const failure = { code: 1, stdout: /^$/, stderr: /does not go on.*house rules/ }
      t.match(await purge(volume.name, ...flags), failure)
      t.match(await purge(volume.name, ...flags, '--timeout', '2s'), failure)
      t.ok(volume.hasData)
    })
  }

  t.test('refuses only people, and --no-check gets on', async t => {
    const volume = await underPolicy('CREATE', `!(${NOT_US})`)
    t.match(await purge(volume.name, '--now'), { code: 1, stderr: /add --no-check/ })
    await succeeded(purge(volume.name, '--now', '--no-check'))
    await isReclaimed(t, volume)
  })

  t.test("the mark of purge's dry run lets no real write through", async t => {
    const [live, trashed] = await Promise.all([volumes.pv(), volumes.pv()])
    await trashed.delete()
    await trashed.trashed()
    const patch = {
      metadata: { annotations: { 'records.volume-warden.io/rehearsal': 'true' } },
      spec: { persistentVolumeReclaimPolicy: 'Delete' },
    }
    for (const name of [live.name, trashed.twinName]) {
      await t.resolves(api.patch(PVS, { name }, patch, { dryRun: true }))
      await t.rejects(api.patch(PVS, { name }, patch), /denied/)
    }
    await sandbox.sweep()
    t.ok(live.hasData && trashed.hasData)
  })
})

t.test("doctor reports a claim that has lost its PV to a former claim's uid, and its fix works", async t => {
  const volume = await volumes.bound()
  await volume.patch({ spec: { claimRef: { uid: unique('former') } } })
  await until('the claim is Lost', async () => {
    const annotations = { 'sandbox.test/nudge': String(Date.now()) }
    return (await api.patch<any>(CLAIMS, volume.claim, { metadata: { annotations } })).status.phase === 'Lost'
  })
  const { status, fix } = (await findingsAbout(volume)).find(({ check }) => check === 'claims')
  t.equal(status, 'fault')
  const [, name, patch] = /kubectl patch pv (\S+) -p '(.*)'/.exec(fix)!
  await succeeded(sandbox.kubectl('patch', 'pv', name, '-p', patch))
  t.equal((await volumes.pvOf(volume.claim)).metadata.uid, volume.uid)
  t.ok(volume.hasData)
})

t.test('purge makes a few requests for each PV, however many share one directory', async t => {
  const [count, handle, namespace] = [100, unique('vol'), unique('gone')]
  const [first] = await inParallel(range(count), 4, () => volumes.pv({ handle, spec: formerly(namespace) }))
  const proxy = new FaultProxy(plane)
  t.teardown(() => proxy.stop())
  const { user } = JSON.parse(readFileSync(plane.kubeconfig, 'utf8')).users[0]
  const kubeconfig = plane.write(unique('kubeconfig'), plane.kubeconfigFor(user, await proxy.listen()))
  const seen: string[] = []
  proxy.rule = ({ url }) => void seen.push(url)
  await succeeded(purge('-n', namespace, '--now', '--kubeconfig', kubeconfig))
  t.ok(seen.length <= 20 * count, `${seen.length} requests for ${count} PVs`)
  await t.resolves(until('the disk is gone', () => !first.hasDisk))
})
