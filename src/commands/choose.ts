// Applies the operator's choice to a surveyed cluster.

import { UserError } from '../errors.ts'
import type { Entry } from '../facts/inventory.ts'
import { matchesAny, quote } from '../formats/text.ts'
import { keyOf } from '../formats/wire.ts'
import { exactName, labelsOf, meets, named, type Criteria, type Labels } from '../pv/selection.ts'
import type { Survey } from './survey.ts'

export function labelsOn(entry: Entry, { volumeLabels }: Survey): Labels {
  if (entry.pv) return labelsOf(entry.pv)
  return { own: volumeLabels.get(keyOf(entry)) ?? {}, claim: {}, mayHide: () => false }
}

export function matching(entries: Iterable<Entry>, criteria: Criteria, cluster: Survey): Entry[] {
  const { now } = cluster.gatherer.context()
  return [...entries]
    .filter(entry => meets(entry, () => labelsOn(entry, cluster), criteria, now))
    .toSorted((a, b) => (a.claim ?? '').localeCompare(b.claim ?? '') || a.since - b.since)
}

/** A sentence for each of -n's patterns that fits no namespace, present or past. */
export function unknownNamespaces({ namespace: patterns = [] }: Criteria, { gatherer }: Survey): string[] {
  const { namespaces, pvs } = gatherer.caches
  const known = new Set([
    ...[...namespaces.values()].map(({ name }) => name),
    ...[...pvs.values()].map(({ claimRef }) => claimRef?.namespace),
  ])
  return patterns
    .filter(pattern => ![...known].some(name => matchesAny([pattern], name)))
    .map(pattern => `no namespace matches ${quote(pattern)}, and no volume comes from one that did`)
}

export function notFound(argument: string): UserError {
  return new UserError(
    `there is no volume ${quote(argument)} among those that we keep and your flags allow; if it was deleted, its Events say what became of its disk`,
  )
}

/** What changes things never guesses. `prefer` settles a name that several volumes have had, if it can. */
export function theOneNamed(
  argument: string,
  among: readonly Entry[],
  prefer: (entry: Entry) => boolean = () => true,
): Entry {
  const found = named(argument, among)
  const [entry, another] = found.some(prefer) ? found.filter(prefer) : found
  if (!entry) throw notFound(argument)
  if (!another) return entry
  const choices = found.map(each => `${exactName(each)} (${each.state})`)
  throw new UserError(`${argument} may mean several volumes; name one of ${choices.join(', ')}`)
}
