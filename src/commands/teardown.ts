import { setTimeout as sleep } from 'node:timers/promises'
import { UserError } from '../errors.ts'
import { inventory, type Entry } from '../facts/inventory.ts'
import { formatTotal } from '../formats/bytes.ts'
import { displayName } from '../formats/names.ts'
import { formatDuration, SECOND } from '../formats/time.ts'
import { isStale } from '../kube/api.ts'
import { PVS } from '../kube/resources.ts'
import { disk } from '../reasons/entry.ts'
import { hasRole, isCommitted, isManaged, isSwitchedTwin, isTwin } from '../pv/model/role.ts'
import { originalUid, volumeName } from '../pv/model/twins.ts'
import type { Pv } from '../pv/model/views.ts'
import { endOfOrder } from '../pv/reclaim/in-place.ts'
import { exactName, type Criteria } from '../pv/selection.ts'
import {
  isAgreed,
  isUsed,
  nextTeardownStep,
  pinAtTeardown,
  standingFor,
  type Agreement,
  type TeardownStep,
} from '../pv/teardown.ts'
import { Batch, type BatchOptions, type Task } from './batch.ts'
import { checkNamespaces, matching, strangers } from './choose.ts'
import type { Invocation } from './invocation.ts'
import { AGAIN } from './loops.ts'
import { showPlan } from './plan-table.ts'
import { lastFailure, loadStorage, outcomeOn, reclaimedLately, takeSurvey, type Survey } from './survey.ts'

type TeardownOptions = Criteria & BatchOptions & { all?: boolean }

/** A PV that was just deleted has other writers, and may take a write of ours along as it leaves. */
const MOST_WRITES = 20
/** An order lapses, so no more are placed than even a slow sweeper can carry out in time. */
const MOST_ORDERS = 200

export async function teardown(
  invocation: Invocation,
  _: string[],
  options: TeardownOptions,
): Promise<number> {
  const survey = await takeSurvey(invocation, { ironcore: true, needsInstall: true })
  const { gatherer, terminal, unread } = survey
  const { all = false } = options
  for (const what of unread) terminal.say(`warning: could not read ${what}`)
  checkNamespaces(options, survey)

  const batch = new Batch(survey, options)
  const crew = new Crew(survey, all)
  const entries = matching([...inventory(gatherer), ...strangers(gatherer)], options, survey)
  const tasks = entries.flatMap((entry): Task[] => {
    const { pv } = entry
    const step = pv ? nextTeardownStep(gatherer.cached(pv), all, gatherer.context()) : stepForVolume(entry)
    if (step.do === 'leave') batch.pass(entry, 'Skipped', step.why, { quiet: true })
    else if (step.do === 'fail') batch.fail(entry, step.why)
    else if (step.do === 'nothing') {
      batch.pass(entry, 'Unchanged', 'It is left to Kubernetes.', { quiet: true })
    } else if (pv) {
      const facts = gatherer.cached(pv)
      const pin = all ? pinAtTeardown(facts, gatherer.context()) : undefined
      const mayHandBack = isUsed(facts)
      const effect = mayHandBack ? 'destroyed with its claim' : 'destroyed, with no undo'
      const notes = [
        ...(pin ? [`This overrules its pin ${pin}.`] : []),
        ...(step.do === 'wait' && step.why ? [step.why] : []),
      ]
      return [
        { entry, effect, notes, work: crew.workOn({ shown: pv, pin, mayHandBack, round: 0, writes: 0 }) },
      ]
    }
    return []
  })
  if (await batch.agree(tasks, 'tear down', 'DISK')) await batch.carryOut(tasks, 'Destroyed')
  showRemains(entries, batch, survey)
  return batch.report()
}

function stepForVolume(entry: Entry): TeardownStep {
  if (!entry.protected || entry.state === 'Reclaiming') return { do: 'nothing' }
  const way = `Once no Machine uses it: volume-warden purge ${exactName(entry)}`
  return { do: 'leave', why: `It is an IronCore Volume with the policy Retain. ${way}` }
}

function showRemains(entries: readonly Entry[], batch: Batch, { terminal }: Survey): void {
  const having = (...results: string[]): Entry[] =>
    entries.filter(entry => results.includes(batch.outcomeOf(entry)?.result ?? ''))
  const used = having('HandedBack', 'Unchanged').filter(({ state }) => state === 'InUse')
  if (used.length > 0) {
    terminal.say(
      `Still in use: ${formatTotal(used)}. Before the cluster goes, delete what uses them, and run teardown again to wait for the disks.`,
    )
  }
  const remains = having('Skipped', 'Failed')
  if (remains.length === 0) return
  const rows = remains.map(entry => {
    const { claim: CLAIM, size: SIZE, pv } = entry
    const cells = { REMAINS: displayName(entry), CLAIM, SIZE, DRIVER: pv?.driver, HANDLE: pv?.handle }
    const { result, message = '' } = batch.outcomeOf(entry) ?? {}
    return { cells, notes: [result === 'Failed' ? 'It was to be freed; see its error above.' : message] }
  })
  terminal.say('')
  showPlan(terminal, rows, ['DRIVER'])
  terminal.say(
    `Not freed: ${formatTotal(remains)}. Note the handles: nothing will know them once the cluster has gone.`,
  )
}

/** One volume's way through a teardown. */
interface Course extends Agreement {
  round: number
  writes: number
  /** The version that our last write replaced. */
  replaced?: string
  said?: string
}

/** Takes the volumes to their end in rounds. Each round reads the cluster once, however many they are. */
class Crew {
  private readonly rounds: Promise<void>[] = []
  private readonly reclaimed: ReturnType<typeof reclaimedLately>[] = []
  /** Those with an order that the sweeper has yet to take. */
  private readonly ordered = new Set<Course>()
  private hasGivenUp = false
  private lastProgress: number | undefined

  constructor(
    private readonly survey: Survey,
    private readonly all: boolean,
  ) {}

  workOn(course: Course): Task['work'] {
    const { api, gatherer } = this.survey
    return async () => {
      const round = course.round++
      this.rounds[round] ??= sleep(Math.min(100 * round, 2 * SECOND)).then(() =>
        loadStorage(api, gatherer.caches),
      )
      await this.rounds[round]
      this.lastProgress ??= api.now()
      const result = await this.takeTurn(course).catch((error: unknown) => {
        this.ordered.delete(course)
        throw error
      })
      if (result !== AGAIN) this.lastProgress = api.now()
      return result
    }
  }

  private async takeTurn(course: Course): ReturnType<Task['work']> {
    const { api, gatherer } = this.survey
    const { shown } = course
    const name = volumeName(shown)
    const pv = standingFor(shown, gatherer.caches.pvs.get(shown.name), gatherer.sharersOf(shown))
    if (pv && pv.resourceVersion === course.replaced) return AGAIN
    if (!pv || endOfOrder(pv) === undefined) this.ordered.delete(course)
    if (!pv) return this.confirmDestroyed(course)
    if (hasRole(pv, 'finished')) return undefined

    const step = nextTeardownStep(gatherer.cached(pv), this.all, gatherer.context())
    if (step.do === 'leave' || step.do === 'fail') throw new UserError(`${name} was not freed. ${step.why}`)
    course.hasBegun ||= isCommitted(pv) || isSwitchedTwin(pv)
    if (step.do === 'wait') return this.wait(pv, course, step.why)
    if (!isAgreed(step, pv, course)) {
      throw new UserError(
        `${name} has been claimed, pinned or asked back meanwhile, and is left alone; run volume-warden explain ${name}`,
      )
    }
    if (step.do === 'nothing') return { done: 'HandedBack' }
    if (step.do === 'destroy' && hasRole(pv, 'tombstone') && !this.ordered.has(course)) {
      if (this.ordered.size >= MOST_ORDERS || this.hasGivenUp) return this.wait(pv, course)
      this.ordered.add(course)
    }
    if (++course.writes > MOST_WRITES) {
      throw new UserError(
        `${name} keeps changing, or the sweeper will not destroy it; its Events say why: kubectl describe pv ${pv.name}`,
      )
    }

    try {
      await api.update(PVS, pv, step.patch)
    } catch (error) {
      if (isStale(error)) return AGAIN
      throw error
    }
    if (step.do === 'handBack') return { done: 'HandedBack' }
    // A pin that comes back is someone's answer to this teardown, or the driver's.
    if (step.lifts) course.pin = undefined
    if (course.replaced === undefined) this.lastProgress = api.now()
    course.replaced = pv.resourceVersion
    return AGAIN
  }

  /** A PV also goes when it is undeleted, abandoned or taken over. Kubernetes gives no such proof of its own. */
  private async confirmDestroyed({ shown, round }: Course): Promise<void> {
    if (!isManaged(shown) && !(isTwin(shown) && shown.ourFinalizer)) return
    if ((await (this.reclaimed[round] ??= reclaimedLately(this.survey))).has(originalUid(shown))) return
    const outcome = await outcomeOn(shown, this.survey)
    if (outcome?.disk === 'destroyed') return
    const why = outcome?.disk === 'left' ? outcome.message : `Look for it by ${disk(shown)}.`
    throw new UserError(`${volumeName(shown)} has gone, but nothing shows that its disk has. ${why}`)
  }

  /** The time limit starts again whenever any volume gets on, so it does not depend on their number. */
  private async wait(pv: Pv, course: Course, why?: string): Promise<typeof AGAIN> {
    const { api, gatherer, terminal } = this.survey
    const { timeout } = gatherer.config
    if (why && why !== course.said) terminal.say(`waiting: ${(course.said = why)}`)
    if (api.now() <= (this.lastProgress ?? Infinity) + timeout) return AGAIN
    this.hasGivenUp = true
    const cause =
      why ??
      (await lastFailure(pv, this.survey))?.message ??
      'Its provisioner or our sweeper has not answered.'
    throw new UserError(
      `${volumeName(pv)} has not gone, and nothing has moved for ${formatDuration(timeout)}. ${cause}`,
      ['Run the same command again to go on waiting.'],
    )
  }
}
