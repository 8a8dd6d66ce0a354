// The one next step for any PV. The sweeper makes its one write, and asks again when that has come back.

import { notice } from '../reasons.ts'
import { inheritedRecords } from './model/inheritance.ts'
import { objectionToPolicy } from './model/keeping.ts'
import { originRecords } from './model/origin.ts'
import { changedRecords } from './model/records.ts'
import { isTwin, roleOf } from './model/role.ts'
import { hasOtherController, isTerminating, withoutOurFinalizer } from './model/scope.ts'
import { NOTHING, type Step } from './model/steps.ts'
import { hasHeldOriginal } from './model/twins.ts'
import type { Context, Facts, Pv } from './model/views.ts'
import { nextStepForLivePv } from './protect/step.ts'
import { nextStepForDeletedPv } from './reclaim/deleted-pv.ts'
import { countNeighbours } from './reclaim/full-sync.ts'
import { nextStepInPlace } from './reclaim/in-place.ts'
import { forgetAnnouncements } from './reclaim/newcomers.ts'
import { waitForPin } from './reclaim/pinning.ts'
import { nextStepForFinishedTwin, nextStepForReclaimingTwin } from './reclaim/switched-twin.ts'
import {
  nextStepForRetiredTwin,
  nextStepForStrayTwin,
  nextStepForTrashedTwin,
} from './reclaim/waiting-twin.ts'
import { waitForHold } from './reclaim/waits.ts'
import { lapseTime, nextLapseStep } from './restore/lapse.ts'
import { nextRebindStep } from './restore/rebind.ts'

export function nextStep(facts: Facts, context: Context): Step {
  if (isTwin(facts.pv) || isTerminating(facts.pv)) return nextStepByRole(facts, context)
  const step = nextLapseStep(facts, context) ?? nextStepByRole(facts, context)
  return step.do === 'nothing' || step.do === 'wait'
    ? { ...step, until: lapseTime(facts) ?? step.until }
    : step
}

function nextStepByRole(facts: Facts, context: Context): Step {
  const { pv, sharers } = facts
  if (!pv.ofOurDriver) return nextStepForOtherDriver(pv, context)
  const noting = forgetAnnouncements(facts, context) ?? countNeighbours(facts, context)
  if (noting) return noting

  const role = roleOf(pv)
  switch (role.is) {
    case 'unmanaged':
      if (endangersOther(facts)) return retain(facts)
      if (role.why === 'static') return nextStepForStaticPv(facts, context)
      return role.why === 'exempt' && !isTerminating(pv) ? nextStepForLivePv(facts, context) : NOTHING
    case 'inUse':
    case 'tombstone':
    case 'reserved':
      if (hasOtherController(pv)) return letGo(pv, 'OtherController', context)
      return (
        nextStepInPlace(facts, context) ?? nextRebindStep(facts, context) ?? nextStepForLivePv(facts, context)
      )
    case 'deleted': {
      const step = nextStepForDeletedPv(facts, context)
      return step.do === 'wait' && !role.committed ? (recordBeforeWaiting(facts, context) ?? step) : step
    }
    case 'newTwin':
      return hasHeldOriginal(pv, sharers) ? NOTHING : nextStepForStrayTwin(facts)
    case 'trashed':
      return hasHeldOriginal(pv, sharers) ? NOTHING : nextStepForTrashedTwin(facts, context)
    case 'reclaiming':
      return nextStepForReclaimingTwin(facts, context)
    case 'finished':
      return nextStepForFinishedTwin(facts, context)
    case 'retired':
      return nextStepForRetiredTwin(facts)
  }
}

function nextStepForOtherDriver(pv: Pv, context: Context): Step {
  const { name, driver, ourFinalizer: finalizer } = pv
  // Outside CSI, only our records show that some install has managed it.
  const wasNeverManaged = pv.source !== 'csi' && pv.records.finalizer === undefined
  if (wasNeverManaged || !finalizer) return letGo(pv, 'Static', context)
  return { do: 'reportStranded', notice: notice('Stranded', { pv: name, driver, finalizer }) }
}

/** It was there before the protected PV, or got its policy while we were down. Once it is released it is too late. */
function endangersOther(facts: Facts): boolean {
  return facts.pv.phase !== 'Released' && !isTerminating(facts.pv) && objectionToPolicy(facts) !== undefined
}

function retain({ pv }: Facts): Step {
  const patch = { spec: { persistentVolumeReclaimPolicy: 'Retain' } }
  return { do: 'edit', patch, notice: notice('RetainedForOther', { pv: pv.name, policy: pv.policy }) }
}

function nextStepForStaticPv(facts: Facts, context: Context): Step {
  const { pv } = facts
  // Someone has taken provisioned-by off a deleted PV of ours, which may be the last pointer to its disk.
  const wasOurs = pv.ourFinalizer !== undefined && isTerminating(pv) && pv.records.decision !== undefined
  if (!wasOurs) return letGo(pv, 'Static', context)
  const outcome = notice('DiskUnproven', { ...pv, pv: pv.name })
  return (
    waitForHold(pv) ??
    waitForPin(pv, facts, context) ?? {
      do: 'release',
      patch: withoutOurFinalizer(pv, context.config),
      outcome,
    }
  )
}

function letGo(pv: Pv, reason: 'Static' | 'OtherController', { config }: Context): Step {
  if (!pv.ourFinalizer) return NOTHING
  return {
    do: 'edit',
    patch: withoutOurFinalizer(pv, config),
    notice: notice(reason, { ...pv, pv: pv.name }),
  }
}

/** The claim or namespace may go during the wait, and their reclaim-delay must outlast them. */
function recordBeforeWaiting(facts: Facts, context: Context): Step | undefined {
  const { pv } = facts
  const annotations = changedRecords(pv.records, inheritedRecords(facts), originRecords(facts, context), {
    'decided-for': pv.claimRef?.uid ?? pv.records['decided-for'],
    finalizer: pv.ourFinalizer,
  })
  return annotations && { do: 'edit', patch: { metadata: { annotations } } }
}
