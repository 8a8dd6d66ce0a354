// What `purge` does to one PV. It never destroys a disk itself: it deletes, or lifts what stops the sweeper.

import { PREFIX } from '../formats/annotations.ts'
import { quote } from '../formats/text.ts'
import { formatTime, NEVER } from '../formats/time.ts'
import { keyOf, type MergePatch } from '../formats/wire.ts'
import { notice } from '../reasons.ts'
import { shadowingClaim } from './model/holders.ts'
import { reasonToKeep } from './model/keeping.ts'
import { isAskedBack, isManaged, isTerminating, pinOn } from './model/kinds.ts'
import { unreadableSetting } from './model/problems.ts'
import { changedRecords } from './model/records.ts'
import { stateOf } from './model/state.ts'
import { isParking, isTied, isTwin, twinOf, volumeName } from './model/twins.ts'
import type { Context, Facts, Pv } from './model/views.ts'
import { askedDeadline, delayEnd } from './reclaim/deadline.ts'

export interface PurgeRequest {
  /** End the delay too. */
  now: boolean
  /** The operator gave its name, and did not only describe it. */
  named: boolean
  /** It was chosen for its age, so not just after an accident. */
  old: boolean
}

export type PurgeStep =
  | { do: 'skip'; why: string }
  /** It is on its way already. */
  | { do: 'nothing' }
  | { do: 'delete' }
  | { do: 'update'; patch: MergePatch }

/** The delay ends only after the delete, so that a purge that is killed leaves no tombstone without an undo. */
export function nextPurgeStep(facts: Facts, request: PurgeRequest, context: Context): PurgeStep {
  const { pv } = facts
  if (stateOf(facts) === 'Reclaiming') return { do: 'nothing' }
  const why = objection(facts, context) ?? (request.named ? undefined : needsNaming(facts, request))
  if (why) return { do: 'skip', why }
  if (!isTerminating(pv) && !isTwin(pv)) return { do: 'delete' }

  const stopped = isStopped(facts)
  const isDelayed =
    delayEnd(facts, context) !== undefined || (stopped && pv.settings['reclaim-delay'] !== '0s')
  const annotations = {
    ...(stopped && changedRecords(pv.records, { purged: pv.uid })),
    ...(request.now && isDelayed && { [`${PREFIX}reclaim-delay`]: '0s' }),
  }
  return Object.keys(annotations).length > 0
    ? { do: 'update', patch: { metadata: { annotations } } }
    : { do: 'nothing' }
}

export interface Fate {
  stays: boolean
  text: string
}

/** What becomes of the disk. `together` has the uids of all that this purge deletes, which keep no disk. */
export function fateOf(facts: Facts, now: boolean, together: ReadonlySet<string>, context: Context): Fate {
  const { pv } = facts
  const sharers = facts.sharers.map(other =>
    together.has(other.pv.uid) ? { ...other, pv: { ...other.pv, deletedAt: context.now } } : other,
  )
  const kept = reasonToKeep({ ...facts, sharers }, context)
  if (kept) return { stays: true, text: kept.message }
  const problem = unreadableSetting(facts, context.config)
  if (problem) return { stays: false, text: `destroyed once this is corrected: ${problem}` }

  const anew = { ...facts, pv: { ...pv, records: { ...pv.records, 'deleted-at': formatTime(context.now) } } }
  const end = isTwin(pv) && isStopped(facts) ? askedDeadline(anew, context) : delayEnd(facts, context)
  if (now || end === undefined) return { stays: false, text: 'destroyed now' }
  const when = end === NEVER ? 'only by purge --now' : `after ${formatTime(end)}`
  return { stays: false, text: `destroyed ${when}` }
}

/** A restore, an uninstall or a backup has stopped its reclaim. */
export function isStopped(facts: Facts): boolean {
  const { pv } = facts
  const isKept = withTwin(facts).some(each => each.records.kept !== undefined || isAskedBack(each))
  return isKept || (isTwin(pv) && !isTied(pv))
}

/** The hold on the PV or on its twin, as a sentence. */
export function holdNotice(facts: Facts): string | undefined {
  const held = withTwin(facts).find(each => 'hold' in each.settings)
  const why = quote(held?.settings.hold ?? '')
  return held && notice('Held', { pv: volumeName(held), object: held.name, why }).message
}

function withTwin({ pv, sharers }: Facts): Pv[] {
  const twin = twinOf(pv, sharers)
  return twin ? [pv, twin.pv] : [pv]
}

function objection(facts: Facts, { config }: Context): string | undefined {
  const { pv, holders, attachments, sharers } = facts
  const name = volumeName(pv)
  const hold = holdNotice(facts)
  if (hold) return hold
  if (holders[0]) return `${name} is in use by claim ${keyOf(holders[0])}.`
  if (attachments[0]) return `${name} is in use: it is attached to node ${attachments[0].node}.`
  if (!isTwin(pv) && !isManaged(pv, config)) {
    return `${name} is not managed, so deleting it is up to you. See: volume-warden explain ${name}`
  }
  if (isTwin(pv) && isTerminating(pv)) {
    return `The twin of ${name} was deleted, and is being replaced. Try again.`
  }
  return [facts, ...sharers].some(each => isParking(each.pv))
    ? `An earlier version began to restore ${name}. First run: volume-warden undelete ${name}`
    : undefined
}

/** Someone wanted these, so no sweep by age or namespace takes them. */
function needsNaming(facts: Facts, { old }: PurgeRequest): string | undefined {
  const { pv } = facts
  const only = (what: string): string => `${volumeName(pv)} ${what}, so it is purged only by name.`
  if (pinOn(pv) === 'Displaced') return only('was displaced by a restore and may hold new writes')
  if (withTwin(facts).some(isAskedBack)) {
    return only('was asked back')
  }
  const claim = old || stateOf(facts) !== 'Tombstone' ? undefined : shadowingClaim(facts)
  if (claim) {
    return `${pv.name} may hold the data that claim ${keyOf(claim)} has lost, so it is purged only by name or with --older-than.`
  }
  return stateOf(facts) === 'Available' ? only('waits for a claim') : undefined
}
