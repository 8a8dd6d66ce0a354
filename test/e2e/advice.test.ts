// Takes commands out of real messages, runs them in a shell, and looks whether they did what the message said.

import t from 'tap'
import { PVS } from '../../src/kube/resources.ts'
import { recordKey } from '../../src/pv/model/records.ts'
import { BUNDLE } from '../sandbox/pod.ts'
import { run, succeeded } from '../sandbox/processes.ts'
import { serviceAccount } from '../sandbox/users.ts'
import { ours, unique, type Volume } from '../sandbox/volumes.ts'
import { until } from '../sandbox/waiting.ts'
import { commandsInProse } from '../tooling/printed-commands.ts'
import { goesWhenDeleted, isPinned, isReclaimed, leavesDisk } from './fates.ts'
import { isManaged, policyOf, sandboxFor, together } from './setup.ts'

const sandbox = await sandboxFor(t)
const { volumes, plane } = sandbox
const [older, saved, doomed] = await Promise.all([volumes.bound(), volumes.bound(), volumes.bound()])
await sandbox.install()

/** Runs the first command in `message` that has `word`, and answers yes. Returns what it said. */
async function follow(message: string, word: string, placeholders: Record<string, string> = {}) {
  const words = commandsInProse(message).find(each => each.includes(word))
  if (!words) throw new Error(`no command has ${word} in: ${message}`)
  const line = words.map(each => placeholders[each] ?? each).join(' ')
  const script = `alias volume-warden='${process.execPath} ${BUNDLE}'\n${line}`
  const env = { ...sandbox.env, PATH: `${plane.bin}:${process.env.PATH}` }
  const result = run('sh', ['-ec', script], { env, input: 'y\n' })
  await succeeded(result)
  return (await result).stderr
}

const explain = ({ name }: Volume) => succeeded(sandbox.warden('explain', name))
const told = async (volume: Volume, reason: string): Promise<string> => (await volume.event(reason)).message
const lastLine = (text: string) => text.trimEnd().split('\n').at(-1)!
const nameOn = async (claim: Volume['claim']) => (await volumes.pvOf(claim)).metadata.name

async function doctorsFix({ name }: Volume, check: string): Promise<string> {
  const { findings } = JSON.parse((await sandbox.warden('doctor', '-o', 'json')).stdout)
  return findings.find((each: any) => each.check === check && each.volumes?.includes(name)).fix
}

together(t, 'advice works when it is followed', t => {
  t.jobs = 4

  t.test('from the trash, back to its claim', async t => {
    const volume = await volumes.tombstone()
    await volume.delete()
    const said = await follow(await told(volume, 'InTrash'), 'undelete')
    t.match(said, /^NAME +STATE +CLAIM +SIZE +SINCE +DEADLINE +AFTERWARDS\n.* ago +\d{4}-\S+ +kept$/m)
    await follow(lastLine(said), 'restore')
    t.equal(await nameOn(volume.claim), volume.name)
    t.ok(volume.hasData)
  })

  t.test('a purge says once what becomes of all, and how to undo it', async t => {
    const namespace = await volumes.namespace()
    const [first, second] = await Promise.all([1, 2].map(() => volumes.tombstone({ namespace })))
    const { stderr: plan } = await sandbox.warden('purge', '--dry-run=client', '-n', namespace, '--yes')
    t.match(plan, /For each:\n +STATE: Tombstone\n +DISK: destroyed after \d{4}-\S+\nTo purge: 2 volumes/)
    t.match(lastLine(plan), 'without --dry-run')
    t.has((await first.read()).metadata, { uid: first.uid, deletionTimestamp: undefined })

    const { stderr } = await sandbox.warden('purge', '-n', namespace, '--yes')
    t.match(lastLine(stderr), /^Purged 2 volumes, 2Gi\./)
    await follow(lastLine(stderr), 'undelete', { NAME: first.name })
    await follow(await told(second, 'InTrash'), '--now')
    await isReclaimed(t, second)
    t.ok(isManaged(await first.read()) && first.hasData)
  })

  t.test('a claim on an empty disk, and then the disk that was swapped out', async t => {
    const old = await volumes.tombstone({ namespace: await volumes.namespace() })
    const empty = await volumes.bound(old.claim)
    await follow(await explain(old), '--replace')
    t.equal(await nameOn(old.claim), old.name)

    await empty.becomes('is Released', pv => pv.status.phase === 'Released')
    const copy = { namespace: old.claim.namespace, name: 'copy' }
    const placeholders = { NAME: empty.name, 'NAMESPACE/CLAIM': `${copy.namespace}/copy` }
    await follow(await doctorsFix(empty, 'pins'), 'restore', placeholders)
    t.equal(await nameOn(copy), empty.name)
  })

  t.test('a deleted PV that a claim holds', async t => {
    const volume = await volumes.bound()
    const tool = serviceAccount('default', unique('tool'))
    await sandbox.grant(tool)
    await succeeded(sandbox.kubectl('delete', 'pv', volume.name, '--wait=false', '--as', tool))
    await follow(await told(volume, 'ClaimHolds'), volume.name)
    t.notOk((await volumes.pvOf(volume.claim)).metadata.deletionTimestamp)
    t.ok(volume.hasData)
  })

  t.test('a deleted PV that is attached, and then on hold in the trash', async t => {
    const volume = await volumes.tombstone()
    await volume.attach()
    await volume.delete()
    await follow(await told(volume, 'StillAttached'), 'volumeattachment')
    await volume.trashed()
    await volume.annotateTwin({ hold: 'audit' })
    await follow(await explain(volume), 'annotate')
    await volume.endDelay()
    await isReclaimed(t, volume)
  })

  t.test('a pinned volume', async t => {
    const volume = await volumes.tombstone()
    const retain = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
    await succeeded(sandbox.kubectl('patch', 'pv', volume.name, '-p', retain))
    await volume.delete()
    await isPinned(t, volume, 'RetainRequested')
    const said = await follow(await explain(volume), 'abandon')
    t.match(said, new RegExp(`pin RetainRequested .* ${volume.handle} +may leak`))
    await leavesDisk(t, volume, 'DiskAbandoned')
  })

  /** In the trash, and pinned as a restore that has failed leaves it. */
  async function askedBack(marks: Record<string, string> = {}) {
    const volume = await volumes.tombstone()
    await volume.annotate(marks)
    await volume.delete()
    await volume.trashed()
    const metadata = { annotations: { [recordKey('pin')]: 'AskedBack' } }
    await sandbox.api.patch(PVS, { name: volume.twinName }, { metadata })
    return volume
  }

  t.test('a pinned volume whose delay is never', async t => {
    const volume = await askedBack({ 'reclaim-delay': 'never' })
    await follow(await told(volume, 'RestoreInProgress'), 'purge')
    await isReclaimed(t, volume)
  })

  t.test('a disk that was pinned before it was handed over', async t => {
    const [takenBack, givenUp] = await Promise.all([askedBack(), askedBack()])
    await succeeded(sandbox.warden('export', '--hand-over', '--yes', takenBack.name, givenUp.name))
    await succeeded(sandbox.warden('abandon', givenUp.name, '--yes'))
    t.notMatch(await leavesDisk(t, givenUp, 'DiskKept'), 'leak')

    const explanation = await explain(takenBack)
    await follow(explanation, 'annotate')
    await follow(explanation, 'purge')
    await takenBack.endDelay()
    await isReclaimed(t, takenBack)
  })

  t.test('a tombstone that expires', async t => {
    const volume = await volumes.tombstone({ annotations: ours({ 'expire-after': '7d' }) })
    await follow(await told(volume, 'ExpiryScheduled'), 'annotate')
    await t.resolves(volume.becomes('has no expiry', pv => !pv.metadata.annotations[recordKey('expires-at')]))
  })

  t.test('an unproven PV', async t => {
    const volume = await volumes.pv({ handwritten: true })
    await follow(await explain(volume), 'adopt')
    await goesWhenDeleted(t, volume)
  })

  t.test('a Delete PV that is older than the install', async t => {
    await follow(await doctorsFix(older, 'unprotected'), 'adopt', { NAME: older.name })
    t.ok(isManaged(await (await older.release()).read()) && older.hasData)
  })

  t.test('a PV that is opted out, protected, and opted out again', async t => {
    const volume = await volumes.bound({ annotations: ours({ protect: 'false' }) })
    await volume.becomes('is exempt', pv => policyOf(pv) === 'Delete')
    await follow(await explain(volume), 'annotate')
    await volume.becomes('is managed', pv => isManaged(pv) && policyOf(pv) === 'Retain')

    const refusal = await volume.setPolicy('Delete').catch(error => error.message)
    await follow(refusal, 'annotate')
    t.equal(policyOf(await volume.setPolicy('Delete')), 'Delete')
  })

  t.test('a deleted Delete PV that was never ours, which adopt would refuse', async t => {
    await Promise.all([saved.delete(), doomed.delete()])
    const explanation = await explain(saved)
    t.notMatch(explanation + (await doctorsFix(saved, 'unprotected')), 'adopt')
    await follow(explanation, 'patch')
    await saved.becomes('is let go by its provisioner', pv => pv.metadata.finalizers.length === 1)
    await Promise.all([saved.deleteClaim(), doomed.deleteClaim()])
    await until('the disk of the other is destroyed', () => !doomed.hasDisk)
    await saved.gone()
    t.ok(saved.hasData)
  })
})
