// Moving a deleted PV into the trash: it is marked, its twin is put in charge, and it goes.

import { changedMarks } from '../../formats/annotations.ts'
import { formatTime } from '../../formats/time.ts'
import { notice } from '../../reasons.ts'
import { announcementsOn } from '../model/announcements.ts'
import { inheritedRecords } from '../model/inheritance.ts'
import { keepingMarks } from '../model/keeping.ts'
import { changedRecords, recordsPatch } from '../model/records.ts'
import { hasRole, isCommitted, isInCharge, pinOn } from '../model/role.ts'
import { isTerminating, withoutOurFinalizer } from '../model/scope.ts'
import { UNTRACKED } from '../model/shapes.ts'
import type { Step } from '../model/steps.ts'
import type { Context, Facts, Pv } from '../model/views.ts'
import { deadlineInForce, deletionTime, formatDeadline, usesTrash } from './deadline.ts'

export function belongsInTrash(facts: Facts, twin: Pv | undefined, context: Context): boolean {
  const { pv } = facts
  if (isCommitted(pv) || !usesTrash(pv, context.config)) return false
  if (pinOn(pv) || (twin && pinOn(twin)) || facts.snapshots.length > 0) return true
  // Once the twin is in charge, the write that lets the PV go may be on its way, so there is no turning back.
  const hasBegun = twin !== undefined && isInCharge(twin) && twin.ourFinalizer !== undefined
  const deadline = deadlineInForce(facts, context)
  return deadline !== undefined && (hasBegun || deadline > context.now)
}

/** A twin that is deleted while it is in charge is replaced later, by its own rules. */
export function canTakeOver(twin: Pv): boolean {
  return !isTerminating(twin) || (isInCharge(twin) && twin.ourFinalizer !== undefined)
}

/**
 * The original is first marked, after which the admission policy sends whoever would keep its disk to the twin.
 * Guarding the write that lets it go would not do: the API server checks the version, and then removes the
 * object in a second step, along with any write that came between.
 */
export function nextStepIntoTrash(facts: Facts, twin: Pv, context: Context): Step {
  const { pv } = facts
  const settings = changedMarks(twin.settings, {
    'reclaim-delay': pv.settings['reclaim-delay'],
    ...keepingMarks(pv),
  })
  if (pv.records.trashed !== twin.uid) {
    return settings
      ? { do: 'edit', target: twin, patch: { metadata: { annotations: settings } } }
      : { do: 'edit', patch: recordsPatch(pv, { trashed: twin.uid }) }
  }
  // From the mark on, the twin's own delay is the one that users can set.
  const deadline = formatDeadline(deadlineInForce(facts, context) ?? context.now)
  const unheard = announcementsOn(pv).filter(
    news => news.until > context.now && !(news.record in twin.records),
  )
  const pin = twin.records.pin ?? pinOn(pv)
  const records = changedRecords(twin.records, {
    ...inheritedRecords(facts),
    ...Object.fromEntries(unheard.map(({ record }) => [record, pv.records[record]])),
    tie: twin.uid,
    pin,
    overruled: pv.records.overruled === pv.uid ? twin.uid : undefined,
    paused: pin || facts.snapshots.length > 0 ? 'true' : undefined,
    // The twin may have been made for an earlier deletion, which a restore of etcd undid.
    'deleted-at': formatTime(deletionTime(pv, context)),
    deadline,
    'not-before': pv.records['not-before'],
  })
  if (records || !hasRole(twin, 'trashed')) {
    return { do: 'handOver', target: twin, patch: { metadata: { ...UNTRACKED, annotations: records } } }
  }
  const outcome = notice('Trashed', {
    pv: pv.name,
    twin: twin.name,
    time: pin ? 'never, as it is pinned' : deadline,
  })
  return { do: 'release', patch: withoutOurFinalizer(pv, context.config), outcome }
}
