// What an uninstall does with each PV, so that no disk is left without one.

import type { Config } from '../../config.ts'
import type { MergePatch } from '../../formats/wire.ts'
import { notice, type Notice } from '../../reasons.ts'
import { keeperAmong, keepRequest, reasonToKeep } from '../model/keeping.ts'
import { isOurDriver, isTerminating, otherFinalizers, ourFinalizerOn } from '../model/kinds.ts'
import { changedRecords } from '../model/records.ts'
import { isClone, isFinished, isSpent, isTied, isWaitingTwin, twinOf, volumeName } from '../model/twins.ts'
import type { Context, Facts, Pv } from '../model/views.ts'
import { isTakenBy } from './destruction.ts'

export interface Parting {
  /** A twin must take over from this deleted PV first. */
  needsTwin?: boolean
  /** What must go on record before the PV is let go. */
  outcome?: Notice
  patch: MergePatch
}

export function isToBeStripped(pv: Pv, config: Config): boolean {
  const { drivers } = config
  const isOurs =
    pv.driver === '' || drivers.length === 0 || drivers.includes(pv.driver) || isOurDriver(pv, config)
  const isUnmarkedTwin = isWaitingTwin(pv) && isTied(pv) && pv.records.kept === undefined
  return isOurs && (ourFinalizerOn(pv, config) !== undefined || isUnmarkedTwin)
}

export function partingOf(facts: Facts, context: Context): Parting {
  const { pv, sharers } = facts
  const { config } = context
  const patch = { metadata: { finalizers: otherFinalizers(pv, config) } }
  const details = { pv: volumeName(pv), driver: pv.driver, handle: pv.handle }
  const clone = isClone(pv) ? pv : sharers.map(other => other.pv).find(other => takes(other, facts, context))
  if (isSpent(pv) || (clone === pv && !isTied(pv))) return { patch }
  if (clone) {
    const other = clone.records['called-off']
    if (other) return { patch, outcome: notice('DiskShared', { ...details, other }) }
    const running = notice('CloneLeftAtUninstall', { ...details, clone: clone.name })
    return { patch, outcome: isFinished(clone, config) ? notice('Reclaimed', pv) : running }
  }

  const outcome = notice('DiskLeftAtUninstall', details)
  if (isWaitingTwin(pv)) {
    return { patch: leftByUninstall(pv, config), outcome: isTied(pv) ? outcome : undefined }
  }
  if (!isTerminating(pv) || !pv.dynamic) return { patch }
  // Where its disk was to stay anyway, no PV was going to be left.
  const kept =
    pv.records.kept === undefined &&
    (keepRequest(pv) || keeperAmong(facts, context)) &&
    reasonToKeep(facts, context)
  return kept ? { patch, outcome: kept } : { patch, outcome, needsTwin: true }
}

/** Makes a twin a plain Retain PV, which a reinstall shows again but never destroys by itself. */
export function leftByUninstall(twin: Pv, config: Config): MergePatch {
  const annotations = changedRecords(twin.records, {
    kept: twin.records.kept ?? 'Uninstalled',
    reclaiming: undefined,
  })
  return { metadata: { annotations, finalizers: otherFinalizers(twin, config) } }
}

function takes(other: Pv, { pv, sharers }: Facts, context: Context): boolean {
  return (
    isClone(other) && !isSpent(other) && (other === twinOf(pv, sharers)?.pv || isTakenBy(other, pv, context))
  )
}
