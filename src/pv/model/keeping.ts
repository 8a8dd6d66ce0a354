// Why a deleted PV's disk stays.

import { PREFIX } from '../../formats/annotations.ts'
import { parseBoolean } from '../../formats/text.ts'
import { NEVER } from '../../formats/time.ts'
import { notice, type Notice } from '../../reasons.ts'
import { driverTraitsOf } from './drivers.ts'
import { isForeign, originOf, wasDeclaredSince } from './origin.ts'
import { describePin, type PinReason, type PinTerms } from './pins.ts'
import { reclaimDelay } from './preferences.ts'
import { familyOf, hasRole, isCommitted, isManaged, isTwin, isWaitingTwin, pinOn } from './role.ts'
import { hasOtherController, isReclaimedByKubernetes, isTerminating } from './scope.ts'
import { UNKNOWN_PLACE } from './storage/identity.ts'
import { isSameDisk } from './storage/sameness.ts'
import { mayCover } from './storage/sharing.ts'
import { hasLeftToTwin, isTwinOf, kinAmong, volumeName } from './twins.ts'
import type { Context, Facts, Pv, Situation } from './views.ts'

/** The annotations by which someone asks for the disk to stay. */
function keepRequests({ settings, skipReclaim, driver }: Pv): string[] {
  return [
    ...(settings['keep-disk'] && parseBoolean(settings['keep-disk']).value ? [`${PREFIX}keep-disk`] : []),
    ...(skipReclaim && parseBoolean(skipReclaim).value ? [`${driver}/skip-reclaim`] : []),
  ]
}

export function keepRequest(pv: Pv): string | undefined {
  return keepRequests(pv)[0]
}

/** The annotations by which `from` is held or its disk kept, for the PV that takes its place. */
export function keepingMarks(from: Pv | undefined): Partial<Record<'hold' | 'keep-disk', string>> {
  const hold = from?.settings.hold
  return { ...(hold !== undefined && { hold }), ...(from && keepRequest(from) && { 'keep-disk': 'true' }) }
}

export function isAbandoned(pv: Pv): boolean {
  return pv.records.abandoned === pv.uid
}

export function ownReasonToKeep(pv: Pv, context: Context): Notice | undefined {
  const { driver, handle } = pv
  const annotation = keepRequest(pv)
  // A disk that was asked in time to stay has not leaked.
  if (isAbandoned(pv) && (!annotation || isCommitted(pv))) return notice('DiskAbandoned', pv)
  if (annotation) return notice('DiskKept', { annotation, driver, handle })
  if (isForeign(pv, context)) return notice('DiskForeign', pv)
  if (originOf(pv) === 'unproven') return notice('DiskUnproven', { pv: volumeName(pv), driver, handle })
  if (hasOtherController(pv)) return notice('OtherController', { pv: pv.name, driver, handle })
  return undefined
}

/** The first other PV that wants the storage to stay, among those that `matter`. */
export function keeperAmong(facts: Facts, context: Context, matters: (other: Pv) => boolean): Pv | undefined {
  const kin = kinAmong(facts)
  const keeps = (pv: Pv): boolean => {
    if (isReclaimedByKubernetes(pv)) return false
    // Whatever else would keep its own twin, the PV knows better.
    if (isTwinOf(pv, facts.pv)) return isWaitingTwin(pv) && keepRequest(pv) !== undefined
    switch (familyOf(pv)) {
      case 'unmanaged':
        return !(hasLeftToTwin(pv, kin(pv)) || lingers(pv)) || ownReasonToKeep(pv, context) !== undefined
      case 'live':
        return true
      case 'deleted':
      case 'waitingTwin':
        return ownReasonToKeep(pv, context) !== undefined
      case 'switchedTwin':
      case 'retiredTwin':
        return false
    }
  }
  return facts.sharers.find(({ pv }) => keeps(pv) && matters(pv))?.pv
}

/** We have let it go, and another finalizer holds it. It may have left the disk to the very PV that asks. */
function lingers(pv: Pv): boolean {
  return isTerminating(pv) && pv.phase === 'Released' && pv.records.decision === 'protected'
}

/** Why the PV can go and leave its disk: it is given up, is not ours to destroy, or another PV takes it over. */
export function reasonToKeep(facts: Facts, context: Context): Notice | undefined {
  const { pv } = facts
  const own = ownReasonToKeep(pv, context)
  // A tombstone would not heed the pin, and may expire.
  const isPinned = (pinOn(pv) ?? (wasDeclaredSince(pv) ? pinOwed(facts, context) : undefined)) !== undefined
  const takesOver = (other: Pv): boolean =>
    isSameDisk(pv, other) && !(isPinned && hasRole(other, 'tombstone'))
  const keeper = own ? undefined : keeperAmong(facts, context, takesOver)
  return keeper ? notice('DiskShared', { ...pv, other: keeper.name }) : own
}

/** For a PV that we do not manage. Under that policy Kubernetes would destroy its disk without asking who else has it. */
export function objectionToPolicy({ pv, sharers }: Facts, policy: string = pv.policy): Notice | undefined {
  if (policy === 'Retain') return undefined
  const other = sharers.find(each => (isManaged(each.pv) || isWaitingTwin(each.pv)) && mayCover(pv, each.pv))
  return other && notice('PolicyDestroysOther', { pv: pv.name, policy, other: volumeName(other.pv) })
}

/** The pin that a deleted PV or a twin needs, where its disk may neither be destroyed nor forgotten. */
export function pinOwed(facts: Facts, context: Context): PinReason | undefined {
  const { pv } = facts
  if (keeperAmong(facts, context, other => !isSameDisk(pv, other))) return 'Contained'
  if (driverTraitsOf(pv.driver, context.config).deletesByName) return 'NeedsOwnName'
  if (isCommitted(pv) || [pv.records.purged, pv.records.overruled].includes(pv.uid)) return undefined
  if (pv.place === UNKNOWN_PLACE) return 'MaybeShared'
  return !isTwin(pv) && wasDeclaredSince(pv) && reclaimDelay(facts, context.config).value > 0
    ? 'Declared'
    : undefined
}

export function pinTermsOf(situation: Situation, { config }: Context): PinTerms {
  const { pv } = situation
  return {
    object: pv.name,
    keptBy: keepRequests(pv),
    isEndless: reclaimDelay(situation, config).value === NEVER,
  }
}

export function pinNotice(reason: PinReason, situation: Situation, context: Context): Notice {
  return describePin(reason, volumeName(situation.pv), pinTermsOf(situation, context))
}
