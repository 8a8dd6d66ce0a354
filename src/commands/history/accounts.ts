// Reading the history, and what other commands tell from it.

import { groupBy } from '../../formats/groups.ts'
import type { NamespacedName } from '../../formats/wire.ts'
import { Archive, PAGES } from '../../history/archive.ts'
import { volumeKey, type Entry, type VolumeRef } from '../../history/entry.ts'
import type { Page } from '../../history/page.ts'
import { volumeOf } from '../../history/sightings.ts'
import { fateIn, NOUNS, sentenceOf, takenAlong, whenOf, whoDid, byWhom } from '../../history/wording.ts'
import { isLive } from '../../pv/model/role.ts'
import type { Pv } from '../../pv/model/views.ts'
import type { Choosable } from '../../pv/selection.ts'
import type { Survey } from '../survey.ts'

const MOST_SENTENCES = 3

type Reader = Pick<Survey, 'api'> & { install: NamespacedName | undefined }

/** The history of one volume, oldest first. */
export interface Past extends Choosable {
  volume: VolumeRef
  entries: Entry[]
  /** Its last recorded outcome. */
  fate: ReturnType<typeof fateIn>
}

/** The history outlasts its install. Nothing else then shows where that was, so it is looked for under the usual name. */
export function homeOfHistory(install: NamespacedName | undefined): NamespacedName {
  return install ?? { namespace: 'volume-warden', name: 'volume-warden' }
}

export async function readPages({ api, install }: Reader): Promise<Page[]> {
  const archive = new Archive(api, homeOfHistory(install))
  return Promise.all(Array.from({ length: PAGES }, (_, index) => archive.read(index)))
}

export function entriesIn(pages: readonly Page[]): Entry[] {
  return pages.flatMap(page => page.entries).toSorted((a, b) => a.at - b.at)
}

/** By `volumeKey`. */
export function pastsIn(pages: readonly Page[]): Map<string, Past> {
  const pasts = new Map<string, Past>()
  for (const entry of entriesIn(pages)) {
    const { volume, namespace, at } = entry
    if (!volume) continue
    const { kind, name, claim, className } = volume
    const { entries = [], fate } = pasts.get(volumeKey(volume)) ?? {}
    const isBack = entry.event === 'Undeleted' || entry.event === 'Restored'
    entries.push(entry)
    const choosable = { kind, name, object: name, namespace, claim, className, since: at }
    pasts.set(volumeKey(volume), {
      ...choosable,
      volume,
      entries,
      fate: fateIn(entry) ?? (isBack ? undefined : fate),
    })
  }
  return pasts
}

/** Who deleted the namespace, claims or PVs of these volumes, the latest first. Empty if the history cannot be read. */
export async function whoDeleted(pvs: readonly Pv[], reader: Reader): Promise<string[]> {
  const pasts = pastsIn(await readPages(reader).catch(() => []))
  const deletions = pvs.flatMap(pv => {
    const { entries = [] } = pasts.get(volumeKey(volumeOf(pv))) ?? {}
    const latest = (kind: Entry['kind']): Entry[] =>
      entries.filter(entry => entry.event === 'Deleted' && entry.kind === kind).slice(-1)
    const ofClaim = latest('PersistentVolumeClaim').filter(
      ({ at }) => !entries.some(entry => entry.event === 'Restored' && entry.at > at),
    )
    return [...ofClaim, ...(isLive(pv) ? [] : latest('PersistentVolume'))]
  })
  const acts = groupBy(
    deletions.toSorted((a, b) => b.at - a.at),
    entry => JSON.stringify([entry.kind, byWhom(entry), takenAlong(entry) && entry.parents]),
  )
  const sentences = acts.map(([, entries]) => summaryOf(entries, reader.api.now()))
  const more = `For ${sentences.length - MOST_SENTENCES} more: volume-warden history`
  return sentences.length > MOST_SENTENCES ? [...sentences.slice(0, MOST_SENTENCES), more] : sentences
}

function summaryOf([last, ...others]: [Entry, ...Entry[]], now: number): string {
  const along = takenAlong(last)
  if (along) {
    return `Namespace ${last.namespace} was deleted ${whenOf(along, now)}, by ${whoDid(last)}.`
  }
  if (others.length === 0) return sentenceOf(last, now)
  const count = `${others.length + 1} ${NOUNS[last.kind]}s`
  return `${count} were deleted by ${byWhom(last)}, the last ${whenOf(last, now)}.`
}
