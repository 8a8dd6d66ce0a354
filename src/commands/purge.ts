import { inventory, type Entry } from '../facts/inventory.ts'
import { keyOf } from '../formats/wire.ts'
import { objectionToPurge } from '../ironcore/purge.ts'
import { isLeftBehind } from '../pv/blind-spots.ts'
import { fateOf, type PurgeRequest } from '../pv/purge-fate.ts'
import { nextPurgeStep, type PurgeStep } from '../pv/purge.ts'
import type { Criteria } from '../pv/selection.ts'
import { Batch, type BatchOptions, type Task } from './batch.ts'
import { checkNamespaces, matching, theOneNamed } from './choose.ts'
import type { Invocation } from './invocation.ts'
import { sideBySide } from './loops.ts'
import { purgeVolume } from './purge-volume.ts'
import { Purger } from './purger.ts'
import { Rehearsals } from './rehearsal.ts'
import { takeSurvey, type Survey } from './survey.ts'

type PurgeOptions = Criteria & BatchOptions & { now?: boolean; check: boolean }

export async function purge(invocation: Invocation, names: string[], options: PurgeOptions): Promise<number> {
  const survey = await takeSurvey(invocation, { ironcore: true, needsInstall: true })
  const { gatherer, terminal, unread } = survey
  for (const what of unread) terminal.say(`warning: no Volume is purged. Could not read ${what}`)
  checkNamespaces(options, survey)

  const batch = new Batch(survey, options)
  const readable = [...inventory(gatherer)].filter(entry => entry.pv || unread.length === 0)
  const candidates = matching(readable, options, survey)
  const named = names.length > 0
  const chosen = named ? batch.resolve(names, name => theOneNamed(name, candidates)) : candidates
  const together = new Set(chosen.flatMap(({ pv }) => pv?.uid ?? []))
  const request = { now: options.now === true, named, old: options.olderThan !== undefined, together }

  // One that drops out may keep the disk of another, which is then judged again.
  const due = new Set(chosen)
  const drop = (entry: Entry): void => {
    due.delete(entry)
    together.delete(entry.pv?.uid ?? '')
  }
  const sift = (): void => {
    const { size } = due
    for (const entry of due) {
      if (isPassedOver(entry, firstStep(entry, request, survey), request, batch)) drop(entry)
    }
    if (due.size < size) sift()
  }
  sift()
  const inUse = named ? 0 : chosen.filter(entry => entry.state === 'InUse').length
  if (inUse > 0) terminal.say(`skipped: ${inUse} in use.`)

  const rehearsals = new Rehearsals(survey)
  await sideBySide(options.check ? due : [], async entry => {
    const { pv } = entry
    if (!pv || fateOf(gatherer.cached(pv), request, gatherer.context()).stays) return
    await rehearsals.rehearse(pv).catch((error: unknown) => {
      batch.fail(entry, error)
      drop(entry)
    })
  })
  sift()

  const purger = new Purger(survey, request)
  // One moment for all, so that equal delays give one deadline.
  const context = gatherer.context()
  const tasks = [...due].map((entry): Task => {
    const { pv, volume } = entry
    if (!pv) {
      return { entry, effect: 'destroyed now', work: async () => volume && purgeVolume(volume, survey) }
    }
    const fate = fateOf(gatherer.cached(pv), request, context)
    const told = fate.stays ? { effect: 'stays', notes: [fate.text] } : { effect: fate.text }
    const next = (name: string): string =>
      fate.hasUndo
        ? `Until the disk goes, this undoes it: volume-warden undelete ${name}.`
        : 'To see what is left: volume-warden list.'
    return { entry, ...told, next, work: purger.workOn(pv, fate) }
  })
  if (await batch.agree(tasks, 'purge', 'DISK')) await batch.carryOut(tasks, 'Purged')
  return batch.report()
}

function firstStep({ pv, volume }: Entry, request: PurgeRequest, { gatherer }: Survey): PurgeStep {
  if (pv) return nextPurgeStep(gatherer.cached(pv), request, gatherer.context())
  if (!volume || volume.terminating) return { do: 'nothing' }
  const why = objectionToPurge(volume, gatherer.caches.machines.lookup(keyOf(volume)))
  return why ? { do: 'skip', why } : { do: 'delete' }
}

/** If so, this says why. */
function isPassedOver(entry: Entry, step: PurgeStep, { named, now }: PurgeRequest, batch: Batch): boolean {
  if (step.do === 'nothing') {
    const hint = entry.deadline === undefined || now ? '' : ' To end its delay, add --now.'
    const wait = now && entry.waiting ? ` ${entry.waiting.message}` : ''
    batch.pass(entry, 'Unchanged', `${entry.name} is already deleted.${hint}${wait}`, { quiet: !named })
  } else if (step.do !== 'skip') return false
  else if (named || (entry.pv && isLeftBehind(entry.pv))) batch.fail(entry, step.why)
  else batch.pass(entry, 'Skipped', step.why, { quiet: entry.state === 'InUse' })
  return true
}
