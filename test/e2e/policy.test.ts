// The chart's CEL on the real API server, against the TypeScript rules and the model's copy of the policy.
// No controller runs, every write is a dry run, and the webhook only notes that it was called.

import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import t, { type Test } from 'tap'
import { parseAllDocuments } from 'yaml'
import { parseConfig, type Config } from '../../src/config.ts'
import { Credentials } from '../../src/kube/credentials.ts'
import {
  MUTATING_WEBHOOKS,
  pathOf,
  POLICIES,
  POLICY_BINDINGS,
  PVS,
  VALIDATING_WEBHOOKS,
} from '../../src/kube/resources.ts'
import { HttpTransport } from '../../src/kube/transport.ts'
import { readPv } from '../../src/pv/model/read-pv.ts'
import { isRecordKey, OPEN_RECORDS, recordKey, RECORDS_AMONG_SETTINGS } from '../../src/pv/model/records.ts'
import { isManaged, isTwin } from '../../src/pv/model/role.ts'
import { isInScope, isTerminating } from '../../src/pv/model/scope.ts'
import { isMeantForUs, PARSERS } from '../../src/pv/model/settings.ts'
import { changesFinalizers, isBarePatch, isManifest, refusalOf, type Write } from '../model/policy.ts'
import { ControlPlane } from '../sandbox/control-plane.ts'
import { LOCAL_PATH } from '../sandbox/drivers.ts'
import { startWebhook } from '../sandbox/other-webhook.ts'
import { removeAtExit, run, succeeded } from '../sandbox/processes.ts'
import { helm, pathTo } from '../sandbox/programs.ts'
import { PROVISIONED_BY } from '../sandbox/provisioner.ts'
import { CHART, INSTALL } from '../sandbox/sandbox.ts'
import { grant, serviceAccount } from '../sandbox/users.ts'
import { DRIVER } from '../sandbox/volumes.ts'
import { inParallel, until } from '../sandbox/waiting.ts'
import { EXPECTED, KINDS, merged, PLAIN, RECORDS, UPDATES } from './policy-cases.ts'
import { policyOf } from './setup.ts'

const plane = new ControlPlane(mkdtempSync(join(tmpdir(), 'volume-warden-')))
const { api } = plane
removeAtExit(plane.folder)
t.teardown(() => plane.stop())
await plane.start({})

async function clientOf(user: string) {
  await grant(api, user)
  return new HttpTransport(new Credentials({ kubeconfig: plane.kubeconfigAs(user), env: {} }))
}
const CLIENTS = {
  we: await clientOf(serviceAccount(INSTALL.namespace, INSTALL.name)),
  'the uninstall hook': await clientOf(serviceAccount(INSTALL.namespace, `${INSTALL.name}-cleanup`)),
  'a user': await clientOf(serviceAccount('elsewhere', INSTALL.name)),
  'a person': await clientOf('alice'),
}
type Who = keyof typeof CLIENTS

/** In place of its route, for an entry that lets a new PV in while we are down. */
const IF_UP = 'validate-if-up'

/** By the PV's name: the route that its last write reached. */
const calls = new Map<string, string>()
const webhook = await startWebhook(plane, ({ name }, path) => {
  const route = path.split(/[/?]/)[1]
  calls.set(name, [...new Set([calls.get(name) ?? route, route])].join())
  return true
})

const manifestOf = (kind: string, name: string) =>
  [...KINDS[kind].is, { metadata: { name } }].reduce(merged, PLAIN)

const stored = new Map<string, any>()
for (const [kind, { deleted, later }] of Object.entries(KINDS)) {
  const name = `pv-${stored.size}-volume`
  const { metadata } = await api.create(PVS, manifestOf(kind, name))
  if (later) await api.patch(PVS, { name }, later(metadata.uid))
  if (deleted) await api.delete(PVS, { name })
  stored.set(kind, await api.find(PVS, { name }))
}

interface Outcome extends Write {
  refusal: string | undefined
  route: string | undefined
}

/** `write` is CREATE, DELETE, or a merge patch. Only one attempt on a kind may run at a time. */
async function attempt(
  who: Who,
  write: string | object,
  kind: string,
  prefix = 'reclaim-',
): Promise<Outcome> {
  const before = write === 'CREATE' ? undefined : stored.get(kind)
  const name = before?.metadata.name ?? prefix + stored.get(kind).metadata.name
  const patch = typeof write === 'string' ? UPDATES[write]?.(before.metadata).reduce(mergedPatches) : write
  const after = before ? patch && merged(before, patch) : manifestOf(kind, name)
  const [operation, method] = patch ? ['UPDATE', 'PATCH'] : before ? ['DELETE', 'DELETE'] : ['CREATE', 'POST']
  const fieldManager = typeof write === 'string' ? write.split(', by ')[1] : undefined
  const path = pathOf(PVS, before ? { name } : {}, { dryRun: 'All', ...(fieldManager && { fieldManager }) })

  calls.delete(name)
  const refusal = await CLIENTS[who]
    .request({ method, path, body: patch ?? after, timeout: 30_000 } as any)
    .then(
      () => undefined,
      ({ message }) => message.replace(/^.*ValidatingAdmissionPolicy .*? denied request: /, ''),
    )
  return {
    operation,
    before,
    after,
    us: who === 'we' || who === 'the uninstall hook',
    fieldManager,
    refusal,
    route: calls.get(name),
  } as Outcome
}

/** Unlike `merged`, it keeps the nulls. */
function mergedPatches(a: any, b: any) {
  return { metadata: { ...a.metadata, ...b.metadata }, spec: { ...a.spec, ...b.spec } }
}

const isInForce = async () => {
  const [held, managed, created] = await Promise.all([
    attempt('a user', 'DELETE', 'held'),
    attempt('a user', 'DELETE', 'managed'),
    attempt('a user', 'CREATE', 'managed'),
  ])
  return [held.refusal, managed.route, created.route].map(Boolean)
}

/** Puts the chart's policy and webhook configurations in force for one test. */
async function enforce(t: Test, values: object) {
  const args = ['template', INSTALL.name, CHART, `--namespace=${INSTALL.namespace}`, '--kube-version=1.30.0']
  const input = JSON.stringify({ image: { repository: 'unused' }, ...values })
  const rendered = await succeeded(run(await pathTo(helm()), [...args, '--values=-'], { input, env: {} }))
  const objects = parseAllDocuments(rendered).map(document => document.toJS())
  const resources = [POLICIES, POLICY_BINDINGS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS]
  const chosen = resources.map(({ kind }) =>
    objects.find(each => each?.kind === kind && each.metadata.name === INSTALL.name),
  )
  for (const [index, object] of chosen.entries()) {
    for (const entry of object.webhooks ?? []) {
      const isLenient = entry.failurePolicy === 'Ignore' && entry.rules[0].operations.join() === 'CREATE'
      const path = isLenient ? `/${IF_UP}` : entry.clientConfig.service.path
      entry.clientConfig = { ...webhook, url: webhook.url + path }
      // Under Ignore, a match condition that fails would go unseen.
      entry.failurePolicy = 'Fail'
    }
    await api.create(resources[index], object)
  }
  await until('they are in force', async () => (await isInForce()).every(Boolean))
  t.teardown(async () => {
    for (const resource of resources) await api.delete(resource, { name: INSTALL.name })
    await until('they are out of force', async () => !(await isInForce()).some(Boolean))
  })
}

const isGuarded = (pv: any, config: Config) => config.drivers.length === 0 || readPv(pv, config).ofOurDriver

function changesWhatWeRead(write: Write) {
  const { before, after } = write
  const isOurs = (key: string) => isMeantForUs(key) || isRecordKey(key) || key.endsWith('/skip-reclaim')
  const changes = (field: string) => {
    const [old = {}, now = {}] = [before, after].map(pv => pv.metadata[field])
    return Object.keys({ ...old, ...now }).some(key => isOurs(key) && old[key] !== now[key])
  }
  const [was, is] = [before, after].map(pv => pv.spec.claimRef)
  if (isBarePatch(write) || (was && !is)) return true
  const [madeBy, nowMadeBy] = [before, after].map(pv => pv.metadata.annotations?.[PROVISIONED_BY])
  if (isManifest(write) && (changesFinalizers(write) || was?.uid !== is?.uid || madeBy !== nowMadeBy)) {
    return true
  }
  return policyOf(before) !== policyOf(after) || changes('annotations') || changes('labels')
}

/** The route that the rules need the write to reach. The policy comes after `mutate`, and before `validate`. */
function routeNeeded(outcome: Outcome, config: Config) {
  const { operation, before, after, us, refusal } = outcome
  const pv = readPv(before ?? after, config)
  if (operation === 'CREATE' && isInScope(pv)) return 'mutate'
  if (us) return undefined
  if (operation === 'UPDATE') {
    const isOurs = isInScope(pv) || (isTwin(pv) && isGuarded(before, config))
    const switchesOurSource = pv.ofOurDriver && pv.policy !== policyOf(after)
    return (isOurs && changesWhatWeRead(outcome)) || switchesOurSource ? 'mutate' : undefined
  }
  if (refusal !== undefined) return undefined
  const mayBeAwaited = isInScope(pv) && pv.policy === 'Retain' && !isTerminating(pv)
  if (operation === 'DELETE') return isManaged(pv) || mayBeAwaited ? 'validate' : undefined
  if (isTwin(pv)) return undefined
  // The user is a service account, as a provisioner is.
  return after.metadata.annotations?.[PROVISIONED_BY] && !pv.ofOurDriver ? IF_UP : 'validate'
}

/** The model's copy knows only the default values. So it is shown a PV of a listed provisioner as a CSI one. */
function refusalByModel(write: Write, config: Config) {
  const subject = write.before ?? write.after
  const { source, driver } = readPv(subject, config)
  if (!isGuarded(subject, config)) {
    return write.us && write.operation === 'CREATE' ? refusalOf({ ...write, after: PLAIN }) : undefined
  }
  const isListed = source === 'other' && config.provisioners.includes(driver)
  const shown = (pv: any) => (pv && isListed ? merged(pv, { spec: { csi: { driver } } }) : pv)
  return refusalOf({ ...write, before: shown(write.before), after: shown(write.after) })
}

/** Our own account and the list of drivers bear only on the match conditions, which tell these updates apart. */
const ONE_OF_EACH = ['to Delete', 'another claim', 'commit', 'a label of ours']

const INSTALLS: Record<string, { drivers?: string[]; provisioners?: string[] }> = {
  'all drivers': {},
  'some drivers, and a provisioner outside CSI': {
    drivers: [DRIVER, 'ebs.csi.aws.com', 'cinder.csi.openstack.org'],
    provisioners: [LOCAL_PATH],
  },
}

for (const [name, values] of Object.entries(INSTALLS)) {
  const flags = { drivers: values.drivers?.join(), provisioners: values.provisioners?.join() }
  const config = parseConfig({ flags, env: {} })

  t.test(`an install for ${name}`, async t => {
    await enforce(t, values)

    await t.test('refuses what it is meant to, and no more', async t => {
      for (const [who, write, kind, expected] of EXPECTED) {
        const { refusal = 'allowed' } = await attempt(who, write, kind)
        t.match(refusal, expected ?? /^allowed$/, `${who}: ${write}: ${kind}`)
      }
      t.match(
        (await attempt('we', 'CREATE', 'twin', 'other-')).refusal,
        /no PV but a twin/,
        'under another name',
      )
      t.match((await attempt('the uninstall hook', 'CREATE', 'bare')).refusal, /no PV but a twin/)
      t.equal((await attempt('the uninstall hook', 'CREATE', 'twin')).refusal, undefined)
    })

    await t.test('agrees with the rules and the model, for every write on every PV', async t => {
      await inParallel(Object.keys(KINDS), 4, async kind => {
        const [found, wanted]: Record<string, object>[] = [{}, {}]
        for (const who of ['we', 'a user'] as const) {
          const updates = who === 'a user' && !values.drivers ? Object.keys(UPDATES) : ONE_OF_EACH
          for (const write of ['CREATE', 'DELETE', ...updates]) {
            const outcome = await attempt(who, write, kind)
            found[`${who}: ${write}`] = { refusal: outcome.refusal, route: outcome.route }
            wanted[`${who}: ${write}`] = {
              refusal: refusalByModel(outcome, config),
              route: routeNeeded(outcome, config),
            }
          }
        }
        t.strictSame(found, wanted, kind)

        const { before, refusal = '' } = await attempt('a user', 'to Delete, without finalizers', kind)
        const pv = readPv(before, config)
        const needsAgreement = isManaged(pv) && pv.policy === 'Retain' && !isTerminating(pv)
        const isStoppedEarlier = /on hold|policy cannot change/.test(refusal)
        t.equal(
          refusal.includes('has not checked this switch'),
          needsAgreement && !isStoppedEarlier,
          `${kind}: isManaged`,
        )
      })
    })

    await t.test("lets in another provisioner's PV while we are down, and no static one", async t => {
      const routeOf = async (who: Who, kind: string) => (await attempt(who, 'CREATE', kind)).route
      t.equal(await routeOf('a user', 'of another provisioner'), IF_UP)
      t.equal(await routeOf('a person', 'of another provisioner'), 'validate')
      t.equal(await routeOf('a person', 'of another provisioner, and named for its claim'), IF_UP)
      t.equal(await routeOf('a user', 'static'), 'validate')
      t.equal(await routeOf('a user', "made by another driver's provisioner"), 'validate')
      if (!values.drivers) return
      t.equal(await routeOf('a person', 'of another driver'), 'validate')
      t.equal(await routeOf('a person', "of another driver, with its provisioner's identity"), IF_UP)
    })

    await t.test('guards the records against a write of the status', async t => {
      const address = { name: stored.get('managed').metadata.name, subresource: 'status' }
      const write = (patch: object) => api.patch(PVS, address, patch, { dryRun: true })
      const annotations = { [recordKey('reclaiming')]: stored.get('managed').metadata.uid }
      await t.rejects(write({ metadata: { annotations } }), /reclaiming is a record/)
      await t.resolves(write({ status: { phase: 'Released' } }))
    })

    await t.test('guards the records that are not open, and no setting', async t => {
      const open = [
        ...OPEN_RECORDS.map(recordKey),
        ...Object.keys(PARSERS).map(key => `volume-warden.io/${key}`),
      ]
      for (const key of new Set([
        ...RECORDS_AMONG_SETTINGS.map(recordKey),
        `${RECORDS}of-a-later-format`,
        ...open,
      ])) {
        const { refusal } = await attempt('a user', { metadata: { annotations: { [key]: 'x' } } }, 'managed')
        t.equal(refusal?.split(',')[0], open.includes(key) ? undefined : `${key} is a record`, key)
      }
    })
  })
}
