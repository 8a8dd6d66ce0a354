// A Terminating PV cannot gain the provisioner's finalizer, so its disk is deleted through its twin, switched to
// Delete. The technique comes from kube-pv-reaper (https://github.com/lhns/kube-pv-reaper).

import type { Config } from '../../config.ts'
import { formatTime, parseTime, SECOND } from '../../formats/time.ts'
import { keyOf, type MergePatch } from '../../formats/wire.ts'
import { notice, type Notice } from '../../reasons.ts'
import { isAbandoned, keepRequest } from '../model/keeping.ts'
import { isCommitted, otherFinalizers, ourFinalizerOn, withoutOurFinalizer } from '../model/kinds.ts'
import { changedRecords, recordsPatch } from '../model/records.ts'
import { PROVISIONED_BY, PROVISIONER_FINALIZER, UNTRACKED } from '../model/shapes.ts'
import { NOTHING, wait, type Step, type Wait } from '../model/steps.ts'
import { covers } from '../model/storage/identity.ts'
import { isClone, isFinished, isSpent, isTied, isTwinOf, retirement, volumeName } from '../model/twins.ts'
import type { Context, Facts, Pv, Situation } from '../model/views.ts'
import { claimsAtRisk, intruders } from './newcomers.ts'

/** The point of no return for users. */
export function commitOf(pv: Pv, twin: Pv, { config }: Context): MergePatch {
  const records = { reclaiming: pv.uid, finalizer: ourFinalizerOn(pv, config), twin: twin.uid }
  return { metadata: { ...UNTRACKED, annotations: changedRecords(pv.records, records) } }
}

/** The one write that makes a twin a clone. `alone`: it has no original left to report the outcome. */
export function switchOf(twin: Pv, alone: boolean, { config, now }: Context): MergePatch {
  const records = changedRecords(twin.records, {
    'clone-of': volumeName(twin),
    finalizer: config.finalizer,
    'switched-at': formatTime(now),
    tie: alone ? twin.uid : undefined,
    parked: undefined,
    'parked-object': undefined,
  })
  const provisioners = usesProvisionerFinalizer(twin, config) ? [PROVISIONER_FINALIZER] : []
  return {
    metadata: {
      ...UNTRACKED,
      annotations: { ...records, [PROVISIONED_BY]: twin.records['provisioned-by'] ?? twin.driver },
      finalizers: [config.finalizer, ...otherFinalizers(twin, config), ...provisioners],
    },
    spec: { persistentVolumeReclaimPolicy: 'Delete' },
  }
}

/** Provisioners outside CSI strip it at once or never, so there it would prove nothing. */
function usesProvisionerFinalizer({ driver, source }: Pv, config: Config): boolean {
  return config.provisionerFinalizerFor.get(driver) ?? (source !== 'other' && config.provisionerFinalizer)
}

/** Whether the clone of a rival takes this PV's data with it. One that finished before the PV was made did not. */
export function isTakenBy(clone: Pv, pv: Pv, { config }: Context): boolean {
  const cameLater =
    isFinished(clone, config) &&
    (parseTime(pv.records['created-at']) ?? pv.createdAt) > (clone.deletedAt ?? 0)
  return isCommitted(pv) && covers(clone, pv) && !cameLater
}

export function outcomeOf(pv: Pv): Notice {
  return notice(keepRequest(pv) ? 'TooLateToKeep' : 'Reclaimed', pv)
}

export function waitForClone(
  { pv: clone, deleteFailure }: Situation,
  pv: Pv,
  { now, config }: Context,
): Wait {
  const details = { pv: volumeName(pv), clone: clone.name, driver: clone.driver }
  const intruder = clone.records['called-off']
  if (clone.policy !== 'Delete') {
    return wait(
      intruder
        ? notice('ReclaimCalledOff', { ...details, other: intruder })
        : notice('CloneAltered', details),
    )
  }
  if (deleteFailure) return wait(notice('DeleteVolumeFailed', { ...details, error: deleteFailure.message }))

  const since = Math.max(clone.createdAt, parseTime(clone.records['switched-at']) ?? 0)
  const until = since + config.provisionerPatience
  if (now >= until) return wait(notice('ProvisionerSilent', { ...details, time: formatTime(since) }))
  return keepRequest(pv)
    ? wait(notice('TooLateToKeep', pv), until)
    : { ...wait(notice('Reclaiming', details), until), quiet: true }
}

/** A finished clone is the only proof that the disk is gone, so it stays until every PV on that disk has left. */
export function nextCloneStep(facts: Facts, context: Context): Step {
  const { pv: clone, sharers } = facts
  const { config, now } = context
  const isAwaited = sharers.some(({ pv }) => {
    const isOurs = !isClone(pv) && !isSpent(pv) && ourFinalizerOn(pv, config) !== undefined
    return isOurs && (isTwinOf(clone, pv) || isTakenBy(clone, pv, context))
  })
  if (!isFinished(clone, config)) {
    if (isAbandoned(clone)) {
      return { do: 'release', patch: retirement(clone), outcome: notice('DiskAbandoned', clone) }
    }
    const [intruder] = clone.policy === 'Delete' ? intruders(facts) : []
    if (intruder) return callOff(clone, intruder.pv)
    const reportsItself =
      isTied(clone) || (!isAwaited && (ourFinalizerOn(clone, config) ?? clone.records['called-off']))
    return reportsItself ? waitForClone(facts, clone, context) : NOTHING
  }

  const [claim] = claimsAtRisk(facts, context)
  if (claim && clone.records['finished-at'] === undefined) {
    return { do: 'edit', patch: recordsPatch(clone, { 'finished-at': formatTime(now) }) }
  }
  if (isAwaited) return NOTHING
  if (claim) {
    return wait(notice('GuardsStorage', { clone: clone.name, claim: keyOf(claim) }), now + 2 * SECOND)
  }
  return {
    do: 'release',
    patch: withoutOurFinalizer(clone, config),
    outcome: isTied(clone) ? outcomeOf(clone) : undefined,
  }
}

/** The driver may have begun, so the clone stays, and refuses other new PVs, until a person has looked. */
function callOff(clone: Pv, intruder: Pv): Step {
  const patch = {
    ...recordsPatch(clone, { 'called-off': intruder.name }),
    spec: { persistentVolumeReclaimPolicy: 'Retain' },
  }
  return { do: 'callOff', patch }
}
