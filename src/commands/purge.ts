import { messageOf, UserError } from '../errors.ts'
import { inventory, type Entry } from '../facts/inventory.ts'
import { keyOf } from '../formats/wire.ts'
import { objectionToPurge } from '../ironcore/purge.ts'
import type { Pv } from '../pv/model/views.ts'
import { fateOf, nextPurgeStep, type Fate, type PurgeRequest, type PurgeStep } from '../pv/purge.ts'
import type { Criteria } from '../pv/selection.ts'
import { Batch, type BatchOptions } from './batch.ts'
import { matching, unknownNamespaces } from './choose.ts'
import type { Invocation } from './invocation.ts'
import { purgePv, purgeVolume } from './purger.ts'
import { survey, type Survey } from './survey.ts'

export type PurgeOptions = Criteria & BatchOptions & { all?: boolean; now?: boolean }

export async function purge(invocation: Invocation, names: string[], options: PurgeOptions): Promise<number> {
  const { terminal } = invocation
  const cluster = await survey(invocation, { ironcore: true })
  const { gatherer } = cluster
  if (!cluster.install) {
    throw new UserError('volume-warden is not installed here, so nothing would destroy the disks')
  }
  for (const what of cluster.unread) terminal.say(`warning: no Volume is purged. Could not read ${what}`)
  const unknown = unknownNamespaces(options, cluster)
  for (const sentence of unknown) terminal.say(`warning: ${sentence}`)

  const context = gatherer.context()
  const request = { now: options.now === true, named: names.length > 0, old: options.olderThan !== undefined }
  const batch = new Batch(terminal, options, 'Purged')
  const readable = [...inventory(gatherer)].filter(entry => entry.pv || cluster.unread.length === 0)
  const candidates = matching(readable, options, cluster)
  const chosen = request.named ? batch.resolve(names, candidates) : candidates

  const due: Entry[] = []
  for (const entry of chosen) {
    const step = firstStep(entry, request, cluster)
    if (step.do === 'nothing') {
      const hint = entry.deadline === undefined || request.now ? '' : ' To end its delay, add --now.'
      batch.pass(entry, 'Unchanged', `${entry.name} is already deleted.${hint}`, { quiet: !request.named })
    } else if (step.do !== 'skip') due.push(entry)
    else if (request.named) batch.fail(entry, new UserError(step.why))
    else batch.pass(entry, 'Skipped', step.why, { quiet: entry.state === 'InUse' })
  }
  const inUse = request.named ? 0 : chosen.filter(entry => entry.state === 'InUse').length
  if (inUse > 0) terminal.say(`skipped: ${inUse} in use.`)

  const together = new Set(due.flatMap(({ pv }) => pv?.uid ?? []))
  const fate = (pv: Pv): Fate => fateOf(gatherer.cached(pv), request.now, together, gatherer.context())
  const fates = new Map(due.map(entry => [entry, entry.pv && fate(entry.pv)]))
  const plan = new Map(due.map(entry => [entry, fates.get(entry)?.text ?? 'destroyed now']))
  if (await batch.agree(plan, 'DISK', 'purge', context.now)) {
    await batch.carryOut(due, async entry => {
      const isAsShown = (pv: Pv): boolean => !fates.get(entry)?.stays || fate(pv).stays
      try {
        if (entry.pv) await purgePv(entry.pv, request, isAsShown, cluster)
        if (entry.volume) await purgeVolume(entry.volume, cluster)
      } catch (error) {
        throw error instanceof UserError ? error : new UserError(`${entry.name}: ${messageOf(error)}`)
      }
    })
  }
  return batch.report()
}

function firstStep({ pv, volume }: Entry, request: PurgeRequest, { gatherer }: Survey): PurgeStep {
  if (pv) return nextPurgeStep(gatherer.cached(pv), request, gatherer.context())
  if (!volume || volume.terminating) return { do: 'nothing' }
  const why = objectionToPurge(volume, gatherer.caches.machines.lookup(keyOf(volume)))
  return why ? { do: 'skip', why } : { do: 'delete' }
}
