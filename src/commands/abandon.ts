import { setTimeout as sleep } from 'node:timers/promises'
import { UserError } from '../errors.ts'
import { inventory, type Entry } from '../facts/inventory.ts'
import { formatDuration } from '../formats/time.ts'
import { PVS } from '../kube/resources.ts'
import { planAbandonment } from '../pv/abandon.ts'
import { isAbandoned, keepRequest } from '../pv/model/keeping.ts'
import { hasRole, isTwin, pinOn } from '../pv/model/role.ts'
import { isTerminating } from '../pv/model/scope.ts'
import { volumeName } from '../pv/model/twins.ts'
import type { Pv } from '../pv/model/views.ts'
import { Batch, type BatchOptions, type Task } from './batch.ts'
import { theOneNamed } from './choose.ts'
import type { Invocation } from './invocation.ts'
import { AGAIN, settle } from './loops.ts'
import { follow, takeSurvey, type Survey } from './survey.ts'

export async function abandon(
  invocation: Invocation,
  names: string[],
  options: BatchOptions,
): Promise<number> {
  const survey = await takeSurvey(invocation, { needsInstall: true })
  const batch = new Batch(survey, options)
  const entries = [...inventory(survey.gatherer)]
  const isDeleted = ({ pv }: Entry): boolean => pv !== undefined && (isTwin(pv) || isTerminating(pv))
  const tasks: Task[] = []
  for (const entry of batch.resolve(names, name => theOneNamed(name, entries, isDeleted))) {
    const { pv, waiting } = entry
    if (!pv) continue
    const step = planAbandonment(survey.gatherer.cached(pv))
    const why = entry.pin ? `pin ${entry.pin}` : waiting?.reason
    const cells = { 'WAITS ON': why, DRIVER: pv.driver, HANDLE: pv.handle }
    const isWanted = keepRequest(pv) !== undefined
    const effect = isWanted ? 'stays, as it was handed over or is to be kept' : 'may leak'
    const next = (): string =>
      isWanted
        ? 'Leave alone the disks that were handed over or are to be kept: another cluster may use them.'
        : 'Look for each handle in your storage system, and remove the disks that nobody needs.'
    if (step.do === 'refuse') batch.fail(entry, step.why)
    else tasks.push({ entry, effect, cells, next, work: () => giveUp(pv, entry, survey) })
  }
  if (await batch.agree(tasks, 'abandon', 'DISK')) await batch.carryOut(tasks, 'Abandoned')
  return batch.report()
}

/** Asks, and waits until the sweeper has let go. */
function giveUp(shown: Pv, { pin }: Entry, { api, gatherer }: Survey): Promise<void> {
  const { timeout } = gatherer.config
  const attempt = async (): Promise<typeof AGAIN | void> => {
    const pv = await follow(gatherer, shown)
    if (!pv || hasRole(pv, 'retired') || (isTerminating(pv) && !pv.ourFinalizer)) return
    if (isAbandoned(pv)) return sleep(100, AGAIN)
    if (pinOn(pv) === 'AskedBack' && pin !== 'AskedBack') {
      throw new UserError(`${volumeName(shown)} has been asked back since it was shown, and is left alone`)
    }
    const step = planAbandonment(await gatherer.fresh(pv))
    if (step.do === 'refuse') throw new UserError(step.why)
    await api.update(PVS, pv, step.patch)
    return AGAIN
  }
  const tooSlow = `the sweeper has not let go of ${volumeName(shown)} within ${formatDuration(timeout)}`
  return settle(attempt, () => new UserError(`${tooSlow}; run volume-warden doctor`), timeout)
}
