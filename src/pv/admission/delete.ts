// The verdict on deleting a PV that is managed, or about to be.

import { formatTime, NEVER } from '../../formats/time.ts'
import { keyOf } from '../../formats/wire.ts'
import { notice, type Notice } from '../../reasons.ts'
import type { Verdict } from '../../verdict.ts'
import { holdsBriefly, liveHolder } from '../model/holders.ts'
import { keepRequest, reasonToKeep } from '../model/keeping.ts'
import { originRecords } from '../model/origin.ts'
import { unreadableSetting } from '../model/problems.ts'
import { withRecords } from '../model/records.ts'
import { isTerminating } from '../model/scope.ts'
import { APPLY_SET, type Tool } from '../model/tracking.ts'
import { isTwinOf } from '../model/twins.ts'
import type { Context, Facts } from '../model/views.ts'
import { decide } from '../protect/decision.ts'
import { deadlineAhead, usesTrash } from '../reclaim/deadline.ts'
import { hasPin, pinOnceDeleted } from '../reclaim/pinning.ts'
import { waitForHold } from '../reclaim/waits.ts'
import { isServiceAccount } from './update.ts'

/** How each tool is told to leave an object alone. */
const NO_PRUNING: Record<Tool, string> = {
  Helm: annotated('helm.sh/resource-policy=keep'),
  Flux: annotated('kustomize.toolkit.fluxcd.io/prune=disabled'),
  'Argo CD': annotated('argocd.argoproj.io/sync-options=Prune=false,Delete=false'),
  kubectl: `remove its label ${APPLY_SET}`,
}

function annotated(annotation: string): string {
  return `put it back into its manifests with the annotation ${annotation}, and only then take it out`
}

export function admitDelete(facts: Facts, context: Context, user: string = ''): Verdict {
  const { pv } = facts
  const held = waitForHold(pv)
  if (held) return { refusal: held.notice }
  // The sweeper that has yet to rewrite it may be an older one, which would not give the delay that we would promise.
  if (pv.migration) {
    return { refusal: notice('CannotCheck', { error: 'it is being upgraded' }) }
  }

  const outcome = pinOnceDeleted(facts, context)?.notice ?? forecastDelete(facts, context)
  const claim = liveHolder(facts)
  if (!claim || keepRequest(pv) || isTerminating(pv)) return { warnings: [outcome] }
  const { declaredBy: tool } = pv
  const details = { pv: pv.name, claim: keyOf(claim) }
  // A storage system may delete the PV first, and the claim only once that has succeeded.
  if (!tool && isServiceAccount(user)) return { warnings: [notice('DeleteAwaitsClaim', details), outcome] }
  const objection = tool
    ? notice('PruneInUse', { ...details, tool, way: NO_PRUNING[tool] })
    : notice('DeleteInUse', details)
  return context.config.guard === 'warn' ? { warnings: [objection, outcome] } : { refusal: objection }
}

/** Just after an install the sweeper has yet to give it our finalizer, so it would go and leave its disk unlisted. */
export function objectionToEarlyDelete(facts: Facts, context: Context): Notice | undefined {
  const { pv } = facts
  const isAwaited =
    !isTerminating(pv) && pv.policy === 'Retain' && decide(facts, context.config) === 'protected'
  const judged = withRecords(facts, originRecords(facts, context))
  // A tool that sets Retain and then deletes the PV means just that, and would stop at a refusal.
  const isToStay = hasPin('guess', pv) || reasonToKeep(judged, context)
  return isAwaited && !isToStay ? notice('NotYetManaged', { pv: pv.name }) : undefined
}

/** What becomes of the disk if this PV is deleted now. */
function forecastDelete(facts: Facts, context: Context): Notice {
  const { pv, holders, attachments, snapshots, sharers } = facts
  const kept = reasonToKeep(facts, context)
  if (kept) return kept
  const problem = unreadableSetting(facts, context.config)
  if (problem) return notice('InvalidSetting', { pv: pv.name, problem })

  const end = deadlineAhead(facts, context)
  const sharer = sharers.find(other => !isTwinOf(other.pv, pv))
  const isBrief = holders.every(claim => holdsBriefly(claim, pv, context.config))
  const conditions = [
    holders[0] && `claim ${keyOf(holders[0])} is gone${isBrief ? ' or has had a day more' : ''}`,
    attachments[0] && `it is detached from ${attachments[0].node}`,
    snapshots[0] && `snapshot ${snapshots[0].name} and any others of it are gone`,
    sharer && `${sharer.pv.name} is ready to go too`,
    end === NEVER && 'its reclaim-delay is lifted',
  ].filter(Boolean)
  const when = [
    end !== undefined && end !== NEVER && `after ${formatTime(end)}`,
    conditions.length > 0 && `once ${conditions.join(' and ')}`,
  ].filter(Boolean)
  const details = { pv: pv.name, when: when.join(', ') }
  if ((end !== undefined || snapshots.length > 0) && usesTrash(pv, context.config)) {
    return notice('DeleteTrashes', details)
  }
  const undo = `. Until then this undoes it: volume-warden undelete ${pv.name}`
  return notice('DeleteDestroys', { ...details, when: details.when ? details.when + undo : 'now' })
}
