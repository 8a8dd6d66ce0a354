// The writes of `purge`. The operator may have taken long over the plan, so each volume is judged again.

import { setTimeout as sleep } from 'node:timers/promises'
import { UserError } from '../errors.ts'
import { formatDuration, SECOND } from '../formats/time.ts'
import { isStale } from '../kube/api.ts'
import { PVS } from '../kube/resources.ts'
import { keeperAmong, pinNotice } from '../pv/model/keeping.ts'
import { PINS, type PinReason } from '../pv/model/pins.ts'
import { hasRole } from '../pv/model/role.ts'
import { isTerminating } from '../pv/model/scope.ts'
import { stateOf } from '../pv/model/state.ts'
import { isSameDisk } from '../pv/model/storage/sameness.ts'
import { twinNameOf, volumeName } from '../pv/model/twins.ts'
import type { Pv } from '../pv/model/views.ts'
import { afterPurge, fateOf, type Fate, type PurgeRequest } from '../pv/purge-fate.ts'
import { nextPurgeStep, type PurgeStep } from '../pv/purge.ts'
import { AGAIN } from './loops.ts'
import { follow, lastFailure, reread, type Survey } from './survey.ts'

/** A PV that was just deleted has other writers, and may take a write of ours along as it leaves. */
const MOST_WRITES = 20

/** One volume's way through a purge. */
interface Course {
  shown: Pv
  fate: Fate
  turns: number
  tries: number
  /** Whether a write of ours has been stored. */
  begun: boolean
  lifted: Set<PinReason>
  /** The looks since its last write. */
  looks: number
}

/**
 * Takes PVs through a purge in turns, one write or look at a time, since those on one disk wait for each other.
 * It follows each until the sweeper has shown that it can go on: no dry run of ours meets a policy that refuses
 * only the sweeper.
 */
export class Purger {
  private startedAt = 0
  private lastProgress = 0

  constructor(
    private readonly survey: Survey,
    private readonly request: PurgeRequest & { together: Set<string> },
  ) {}

  workOn(shown: Pv, fate: Fate): () => Promise<typeof AGAIN | void> {
    const course: Course = { shown, fate, turns: 0, tries: 0, begun: false, lifted: new Set(), looks: 0 }
    return async () => {
      if (!this.startedAt) this.startedAt = this.lastProgress = this.survey.api.now()
      try {
        if ((await this.takeTurn(course)) === AGAIN) return AGAIN
        this.lastProgress = this.survey.api.now()
        return undefined
      } catch (error) {
        if (isStale(error)) return AGAIN
        this.request.together.delete(shown.uid)
        throw error
      }
    }
  }

  /** Every write is guarded by the version that was judged, and that must be the volume that was shown. */
  private async takeTurn(course: Course): Promise<typeof AGAIN | void> {
    const { api, gatherer } = this.survey
    const { shown, fate } = course
    const pv = course.turns++ === 0 && this.beginsWithWrite(shown) ? shown : await follow(gatherer, shown)
    if (!pv || hasRole(pv, 'retired') || (course.begun && hasRole(pv, 'unmanaged') && isTerminating(pv))) {
      return refuseIfBack(shown, this.survey)
    }
    const request = { ...this.request, named: this.request.named || course.begun }
    let facts = gatherer.cached(pv)
    let step = nextPurgeStep(facts, request, gatherer.context())
    if (isToWrite(step)) {
      if (fate.stays) await this.confirmKeeper(pv)
      facts = await gatherer.fresh(pv)
      step = nextPurgeStep(facts, request, gatherer.context())
    }
    if (step.do === 'skip') throw new UserError(step.why)
    // A driver that has refused once is likely to refuse again, so there only its answer counts.
    const awaitsDriver = fate.pins.includes('DriverRefused') && stateOf(facts) === 'Reclaiming'
    if (step.do === 'nothing' && !awaitsDriver) return undefined
    if (step.do === 'nothing' || step.do === 'wait') return this.waitForSweeper(pv, course)

    const name = volumeName(shown)
    const hasHadClaim = pv.uid === shown.uid && pv.claimRef?.uid !== shown.claimRef?.uid
    if (hasHadClaim || (fate.stays && !fateOf(facts, request, gatherer.context()).stays)) throw changed(name)
    const lifts = step.do === 'update' ? step.lifts : undefined
    if (lifts && !mayLift(lifts, course)) {
      throw new UserError(
        `${name} has been pinned${course.lifted.has(lifts) ? ' again' : ''} meanwhile. ${pinNotice(lifts, facts, gatherer.context()).message}`,
      )
    }
    if (++course.tries > MOST_WRITES) throw new Error('it keeps changing')
    await (step.do === 'delete' ? api.delete(PVS, pv) : api.update(PVS, pv, step.patch))
    if (lifts) course.lifted.add(lifts)
    Object.assign(course, { begun: true, looks: 0 })
    this.lastProgress = api.now()
    return AGAIN
  }

  /** That write fails if the PV has changed, so it needs no read first. A deleted PV's twin may have changed alone. */
  private beginsWithWrite(shown: Pv): boolean {
    const { gatherer } = this.survey
    return (
      !isTerminating(shown) &&
      isToWrite(nextPurgeStep(gatherer.cached(shown), this.request, gatherer.context()))
    )
  }

  /** One PV that keeps the disk is enough, so the others on it are not read. */
  private async confirmKeeper(pv: Pv): Promise<void> {
    const { gatherer } = this.survey
    for (const read = new Set<string>(); ;) {
      const context = gatherer.context()
      const keeper = keeperAmong(afterPurge(gatherer.cached(pv), this.request, context), context, other =>
        isSameDisk(pv, other),
      )
      if (!keeper || read.has(keeper.name)) return
      read.add(keeper.name)
      await reread(gatherer, keeper.name)
    }
  }

  /** The time limit starts again whenever any volume gets on, so it does not depend on their number. */
  private async waitForSweeper(pv: Pv, course: Course): Promise<typeof AGAIN> {
    const { api, gatherer } = this.survey
    const { timeout } = gatherer.config
    const isLate = api.now() > this.lastProgress + timeout
    const failure = (isLate || course.looks > 3) && (await lastFailure(pv, this.survey))
    const state = `${volumeName(pv)} is deleted, but its reclaim does not go on`
    const way = `The sweeper keeps trying. To stop that: volume-warden undelete ${volumeName(pv)}`
    // An Event has its time in whole seconds.
    if (failure && (isLate || failure.time + SECOND >= this.startedAt)) {
      throw new UserError(`${state}. ${failure.message}`, [way])
    }
    if (isLate) {
      throw new UserError(`${state} within ${formatDuration(timeout)}; run volume-warden explain ${pv.name}`)
    }
    return sleep(Math.min(100 * 2 ** course.looks++, SECOND), AGAIN)
  }
}

function isToWrite(step: PurgeStep): boolean {
  return step.do === 'delete' || step.do === 'update'
}

/** A pin that is new, or has come back, is someone's answer to this purge. Only a guess and its own doing are not. */
function mayLift(pin: PinReason, { fate, lifted }: Course): boolean {
  if (PINS[pin].kind === 'guess') return true
  return fate.pins.includes(pin) && (pin === 'Contained' || pin === 'MaybeShared' || !lifted.has(pin))
}

/** The PV that was shown is gone. That is a success, unless it was made anew. */
async function refuseIfBack(shown: Pv, { gatherer }: Survey): Promise<void> {
  for (const name of [volumeName(shown), twinNameOf(shown.uid, gatherer.config)]) {
    const pv = (await reread(gatherer, name))?.pv
    if (pv?.handle === shown.handle && !isTerminating(pv) && !hasRole(pv, 'retired')) {
      throw changed(volumeName(shown))
    }
  }
}

function changed(name: string): UserError {
  return new UserError(`${name} has changed since it was shown, and is left alone`)
}
