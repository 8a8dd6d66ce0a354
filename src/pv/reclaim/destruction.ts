// The one way to destroy a disk: commit, and then switch a twin to Delete, which has its driver delete the disk.
//
// A Terminating PV cannot gain the provisioner's finalizer, so switching that would only leak its disk. The technique
// comes from kube-pv-reaper (https://github.com/lhns/kube-pv-reaper).

import type { Config } from '../../config.ts'
import { formatTime } from '../../formats/time.ts'
import type { MergePatch } from '../../formats/wire.ts'
import { notice } from '../../reasons.ts'
import { changedRecords } from '../model/records.ts'
import { isCommitted, isTwin } from '../model/role.ts'
import { otherFinalizers } from '../model/scope.ts'
import { PROVISIONED_BY, PROVISIONER_FINALIZER, UNTRACKED } from '../model/shapes.ts'
import type { Step, Wait } from '../model/steps.ts'
import { volumeName } from '../model/twins.ts'
import type { Context, Facts, Pv } from '../model/views.ts'
import { deletedPvAhead, waitForSharer } from './sharers.ts'
import { waitForTwin } from './waits.ts'

/** `facts` are those of the deleted PV or, in the trash, of the twin itself. Every check has passed. */
export function commitThenSwitch(facts: Facts, twin: Pv, context: Context): Step {
  const { pv } = facts
  if (twin.disguise === 'carrier') return waitForTwin(twin)
  const patch = switchOf(twin, pv, context)
  if (!isCommitted(pv) || pv.records.twin !== twin.uid) {
    const news = notice('Reclaiming', { pv: volumeName(pv), driver: pv.driver })
    return { do: 'commit', patch: commitOf(pv, twin), notice: news, rehearsal: { twin, patch } }
  }
  const ahead = deletedPvAhead(facts, context)
  if (ahead) return waitForSharer(pv, ahead)
  // The binder is about to write to a new twin, and the switch would only conflict with that.
  return twin.phase === 'Pending' ? waitForBinder(twin, context) : { do: 'switch', target: twin, patch }
}

/** The point of no return. From here on the admission policy refuses a hold, a pin and keep-disk. */
export function commitOf(pv: Pv, twin: Pv): MergePatch {
  const records = { reclaiming: pv.uid, finalizer: pv.ourFinalizer, twin: twin.uid }
  return { metadata: { ...UNTRACKED, annotations: changedRecords(pv.records, records) } }
}

/** Of the two, the one that was `committed` stays in charge, and reports the outcome. */
export function switchOf(twin: Pv, committed: Pv, { config, now }: Context): MergePatch {
  const records = changedRecords(twin.records, {
    'clone-of': volumeName(twin),
    finalizer: config.finalizer,
    'switched-at': formatTime(now),
    tie: committed.uid === twin.uid ? twin.uid : undefined,
    parked: undefined,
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

/**
 * The switch as a user can try it in a dry run, which our own admission lets pass for its record `rehearsal`. A PV
 * stands in for the twin that it does not have yet, and a deleted one can gain no finalizer.
 */
export function rehearsalOfSwitch(pv: Pv, context: Context): MergePatch {
  const { metadata, spec } = switchOf(pv, pv, context)
  const annotations = { ...metadata?.annotations, ...changedRecords(pv.records, { rehearsal: 'true' }) }
  return { metadata: { annotations, finalizers: isTwin(pv) ? metadata?.finalizers : undefined }, spec }
}

/** What other policies usually go by. Where the switch of one twin has passed a dry run, its kind needs no more. */
export function kindOf({ driver, className, claimRef, labels }: Pv): string {
  return JSON.stringify([driver, className, claimRef?.namespace, labels])
}

/** Provisioners outside CSI strip it at once or never, so there it would prove nothing. */
export function usesProvisionerFinalizer({ driver, source }: Pv, config: Config): boolean {
  return config.provisionerFinalizerFor.get(driver) ?? (source !== 'other' && config.provisionerFinalizer)
}

function waitForBinder(twin: Pv, { now, config }: Context): Wait {
  const until = twin.createdAt + config.provisionerPatience
  return now < until ? { ...waitForTwin(twin), until, quiet: true } : waitForTwin(twin)
}
