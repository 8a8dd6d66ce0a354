// Doctor's checks of what is kept, and of what is on its way out.

import { inventory } from '../../facts/inventory.ts'
import { formatTotal } from '../../formats/bytes.ts'
import { groupBy } from '../../formats/groups.ts'
import { DAY, formatTime, NEVER } from '../../formats/time.ts'
import { adviceOn } from '../../pv/advice.ts'
import { pinTermsOf } from '../../pv/model/keeping.ts'
import { PINS, wayToDestroy } from '../../pv/model/pins.ts'
import { shownPin, waitBesidesPin } from '../../pv/pinned.ts'
import type { Survey } from '../survey.ts'
import { about, orOk, purgeOneOf, type Finding } from './findings.ts'

/** So many tombstones from one kind of owner suggest that its claims are temporary. */
const A_PILE = 10

/** A wait that was asked for, such as a reclaim delay or a hold, is a Normal one. */
export function reclaims({ gatherer }: Survey): Finding[] {
  const stuck = [...inventory(gatherer)].filter(entry => waitBesidesPin(entry)?.type === 'Warning')
  const findings = groupBy(stuck, ({ waiting }) => waiting?.reason).map(([reason, group]) =>
    about('fault', `Stuck on ${reason}`, group, group[0].waiting?.message),
  )
  return orOk(findings, 'No reclaim is stuck.')
}

export function pins({ gatherer }: Survey): Finding[] {
  const context = gatherer.context()
  const pinned = [...inventory(gatherer)].flatMap(entry => {
    const [pv, reason] = [entry.pv, shownPin(entry)?.reason]
    if (!pv || !reason) return []
    const terms = { ...pinTermsOf(gatherer.situationOf(pv), context), object: undefined }
    return [{ ...entry, reason, way: wayToDestroy(reason, 'NAME', terms) }]
  })
  const findings = groupBy(pinned, ({ reason, way }) => reason + way).map(([, group]) => {
    const [{ reason, way }] = group
    const what = `Pinned as ${reason}, because ${PINS[reason].why} (${formatTotal(group)})`
    const fix = `To destroy a disk: ${way}. To use it: volume-warden restore NAME --claim NAMESPACE/CLAIM. To leave the disk of a deleted PV to someone else: volume-warden abandon NAME`
    return about('warning', what, group, fix)
  })
  return orOk(findings, 'No volume is pinned.')
}

export function deadlines({ api, gatherer }: Survey): Finding[] {
  const entries = [...inventory(gatherer)]
  const due = (field: 'deadline' | 'expiresAt', before: number, what: string, fix: string): Finding[] => {
    const going = entries.filter(entry => (entry[field] ?? NEVER) < before)
    const times = going.map(entry => formatTime(entry[field] ?? 0)).toSorted()
    const [first, last] = [times[0], times.at(-1)]
    const when = first === last ? `at ${first}` : `between ${first} and ${last}`
    const message = `${what}: ${formatTotal(going)}, ${when}.`
    return first ? [{ status: 'warning', message, fix, volumes: going.map(({ name }) => name) }] : []
  }
  const undo = 'If that is a mistake: volume-warden undelete --all --dry-run, and choose with --since or -n.'
  const keep =
    'volume-warden list --sort-by deadline. To keep one, annotate it volume-warden.io/expire-after=never.'
  const deleted = due('deadline', NEVER, 'Deleted, and to be destroyed', undo)
  const expiring = due('expiresAt', api.now() + 2 * DAY, 'To expire within two days', keep)
  return orOk([...deleted, ...expiring], 'No disk is about to go.')
}

export function tombstones({ gatherer }: Survey): Finding[] {
  const all = [...inventory(gatherer)].filter(entry => entry.state === 'Tombstone')
  const kept = all.filter(entry => entry.protected)
  const findings: Finding[] = []
  for (const [owner, group] of groupBy(kept, ({ pv }) => pv?.records['claim-owner'])) {
    // A StatefulSet's claims are just the ones to keep.
    if (!owner || owner === 'StatefulSet.apps' || group.length < A_PILE) continue
    const fix = `If they are temporary, add ${owner} to the value scratch.owners, and for each run: ${purgeOneOf(group, gatherer)}`
    findings.push(about('warning', `The claims of ${owner} have left ${formatTotal(group)}`, group, fix))
  }
  // One of an excluded namespace is not managed, and is Retain only because we were down.
  const unseen = all.filter(({ pv }) => pv?.records.unseen !== undefined)
  for (const [isManaged, group] of groupBy(unseen, entry => entry.protected)) {
    const what = 'Their claims came and went while no replica ran, and may have been temporary'
    const adopt = isManaged ? '' : 'volume-warden adopt NAME, then '
    findings.push(
      about('warning', what, group, `Restore each, or run: ${adopt}${purgeOneOf(group, gatherer)}`),
    )
  }
  return orOk(findings, `Tombstones: ${formatTotal(kept)}.`)
}

export function reservations({ gatherer }: Survey): Finding[] {
  const context = gatherer.context()
  const reserved = [...gatherer.caches.pvs.values()].filter(({ claimRef }) => claimRef && !claimRef.uid)
  return reserved.flatMap(pv =>
    adviceOn(gatherer.cached(pv), context)
      .filter(({ notice }) => notice.reason === 'ReservationMisfit')
      .map(({ notice }): Finding => ({
        status: 'warning',
        message: notice.message,
        fix: `Make the claim's manifest fit the PV, then run: volume-warden restore ${pv.name} --replace`,
        volumes: [pv.name],
      })),
  )
}
