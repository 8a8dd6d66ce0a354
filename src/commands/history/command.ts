import { messageOf, NotFound, UserError } from '../../errors.ts'
import { inventory, type Entry as Kept } from '../../facts/inventory.ts'
import { displayName, resourceName } from '../../formats/names.ts'
import { matchesAny, quote } from '../../formats/text.ts'
import { keyOf } from '../../formats/wire.ts'
import { pageOf } from '../../history/archive.ts'
import { volumeKey, type Entry } from '../../history/entry.ts'
import { EVERY_NAMESPACE, type Page } from '../../history/page.ts'
import { volumeOf } from '../../history/sightings.ts'
import { byWhom, lacksUser, subjectOf, timeOf, toItem, UNKNOWN_USER } from '../../history/wording.ts'
import { hasCode } from '../../kube/transport.ts'
import { meets, named, type Criteria, type Labels } from '../../pv/selection.ts'
import { labelsOn } from '../choose.ts'
import type { Invocation } from '../invocation.ts'
import { takeSurvey } from '../survey.ts'
import type { Format } from '../terminal.ts'
import { entriesIn, homeOfHistory, pastsIn, readPages, type Past } from './accounts.ts'

interface HistoryOptions extends Criteria {
  output?: Format | 'wide'
  headers: boolean
}

/** An entry, with the past of its volume and what stands for that volume now. */
interface Row {
  entry: Entry
  past?: Past
  kept?: Kept
}

export async function history(
  invocation: Invocation,
  names: string[],
  options: HistoryOptions,
): Promise<number> {
  const { output } = options
  const { config } = invocation
  const survey = await takeSurvey(invocation, { ironcore: true }).catch((error: unknown) => {
    if (!(error instanceof NotFound)) throw error
    return takeSurvey({ ...invocation, config: { ...config, install: undefined } }, { ironcore: true })
  })
  const { api, gatherer, terminal } = survey
  const install = homeOfHistory(config.install ?? survey.install)
  const pages = await readPages({ api, install }).catch((error: unknown) => {
    if (!hasCode(error, 403)) throw error
    throw new UserError(
      `to read the history you must be allowed to get the ConfigMaps of namespace ${install.namespace}: ${messageOf(error)}`,
    )
  })
  if (!survey.install || keyOf(survey.install) !== keyOf(install)) {
    if (entriesIn(pages).length === 0) {
      throw new UserError(
        `volume-warden is not installed as ${keyOf(install)}, and has left no history there`,
        ['If it had another name, give that with --install NAMESPACE/NAME.'],
      )
    }
    terminal.say(`${keyOf(install)} is not installed, so this history ends when it was removed.`)
  }
  const pasts = pastsIn(pages)
  const kept = new Map([...inventory(gatherer)].map(each => [keyOfKept(each), each]))
  const all = entriesIn(pages).map((entry): Row => {
    const key = entry.volume ? volumeKey(entry.volume) : ''
    return { entry, past: pasts.get(key), kept: kept.get(key) }
  })

  const allowed = all.filter(row => isAllowed(row, options, api.now()))
  const choosable = allowed.flatMap(({ entry, past, kept: now }) =>
    past ? [{ ...past, claim: entry.volume?.claim, object: now?.object ?? past.name, past }] : [],
  )
  const byName = names.map(name => named(name, choosable).map(({ past }) => past))
  const chosen = new Set<Past | undefined>(byName.flat())
  const rows = names.length > 0 ? allowed.filter(({ past }) => chosen.has(past)) : allowed
  const dropped = droppedFrom(pages, options, api.now())

  if (output && output !== 'wide') {
    const items = rows.map(row => ({ ...toItem(row.entry), disk: diskOf(row) }))
    const resources = rows.flatMap(({ kept: now }) => (now ? [resourceName(now.object, now.kind)] : []))
    terminal.data(output, { items, droppedUpTo: dropped }, [...new Set(resources)])
  } else if (rows.length > 0) {
    terminal.table(tableOf(rows, output === 'wide').slice(options.headers ? 0 : 1))
    if (rows.some(({ entry }) => lacksUser(entry))) terminal.say(UNKNOWN_USER)
  } else if (names.length === 0) {
    terminal.say(all.length > 0 ? 'Nothing in the history matches.' : 'The history is empty.')
  }
  if (dropped) terminal.say(`The history is bounded, and has dropped entries from up to ${dropped}.`)
  for (const what of survey.unread) terminal.say(`warning: could not read ${what}`)
  const missing = names.filter((_, index) => byName[index]?.length === 0)
  for (const name of missing) {
    terminal.complain(`the history has nothing on ${quote(name)} that your flags allow`)
  }
  return missing.length > 0 ? 1 : 0
}

function keyOfKept({ pv, volume, name }: Kept): string {
  return volumeKey(pv ? volumeOf(pv) : { name, id: volume?.uid ?? '' })
}

/** A namespace's own entry has no class and no labels. */
function isAllowed(row: Row, criteria: Criteria, now: number): boolean {
  const { entry, past } = row
  if (!past && (criteria.selector ?? criteria.class)) return false
  const { namespace, name, at: since } = entry
  const bare = { kind: 'PersistentVolume', name, object: name, claim: undefined, className: '' } as const
  return meets({ ...bare, ...past, namespace, since }, () => labelsIn(row), criteria, now)
}

function labelsIn({ past, kept }: Row): Labels {
  if (kept) return labelsOn(kept)
  const known = past?.entries.findLast(({ labels }) => labels)?.labels
  return { own: known ?? {}, claim: {}, mayHide: () => !known }
}

/** The time up to which the chosen namespaces may have lost entries. */
function droppedFrom(
  pages: readonly Page[],
  { namespace: patterns, since }: Criteria,
  now: number,
): string | undefined {
  const isChosen = (namespace: string, index: number): boolean =>
    namespace === EVERY_NAMESPACE
      ? (patterns?.some(each => each.includes('*') || pageOf(each) === index) ?? true)
      : !patterns || matchesAny(patterns, namespace)
  const times = pages.flatMap((page, index) => page.dropped.filter(([key]) => isChosen(key, index)))
  const at = Math.max(...times.map(([, time]) => time))
  return at >= (since?.(now) ?? 0) ? timeOf({ at }) : undefined
}

/** Its state in `list`, or else how it left us. */
function diskOf({ past, kept }: Row): string | undefined {
  return past && (kept?.state ?? past.fate ?? 'Unknown')
}

function tableOf(rows: readonly Row[], isWide: boolean): string[][] {
  const columns: Record<string, (row: Row) => string | undefined> = {
    TIME: ({ entry }) => timeOf(entry),
    EVENT: ({ entry }) => entry.event,
    OBJECT: ({ entry }) => subjectOf(entry),
    VOLUME: ({ past }) => past && displayName(past),
    'DISK NOW': diskOf,
    ...(isWide && {
      CLAIM: ({ entry }) => entry.volume?.claim,
      CLASS: ({ entry }) => entry.volume?.className,
      SIZE: ({ entry }) => entry.volume?.size,
      HANDLE: ({ entry }) => entry.volume?.handle,
    }),
    BY: ({ entry }) => byWhom(entry),
  }
  return [Object.keys(columns), ...rows.map(row => Object.values(columns).map(cell => cell(row) || '-'))]
}
