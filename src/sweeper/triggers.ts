// Which objects need another look when something changes. Each function returns what ends its subscriptions.

import type { Gatherer } from '../facts/gatherer.ts'
import { SECOND } from '../formats/time.ts'
import type { Store } from '../kube/store.ts'
import { announcementsOn } from '../pv/model/announcements.ts'
import { isTwin } from '../pv/model/role.ts'
import { isTerminating } from '../pv/model/scope.ts'
import { sharerKeys } from '../pv/model/storage/identity.ts'
import { originalUid } from '../pv/model/twins.ts'
import type { Pv } from '../pv/model/views.ts'

type Enqueue = (key: string) => void
type Unsubscribe = () => void

/**
 * A class can put all its PVs in one directory, and they cannot each have a look whenever one of them changes. So a
 * crowd gets one look for all the changes of a while, and the larger it is, the longer that while.
 */
const CROWD = 16
const PAUSE_PER_SHARER = 10
const LONGEST_PAUSE = 30 * SECOND

/** Calls `touch` with the old and the new form of whatever changed. */
export function onEither<T extends { name: string }>(store: Store<T>, touch: (item: T) => void): Unsubscribe {
  return store.subscribe((now, before) => {
    if (before) touch(before)
    if (now) touch(now)
  })
}

/** Only once the caches are loaded: before that, every claim would look deleted. */
export function triggerPvs(gatherer: Gatherer, enqueue: Enqueue): Unsubscribe[] {
  const { pvs, claims, attachments, snapshots, deleteFailures, namespaces, classes } = gatherer.caches

  const enqueueWithin = putOff(enqueue)
  const touch = (pv: Pv): void => {
    enqueue(pv.name)
    const sharers = gatherer.sharersOf(pv)
    for (const other of sharers) {
      if (isAtRest(other)) continue
      // One that is not Retain may have to be stopped from destroying the disk.
      const isUrgent = other.policy !== 'Retain' || originalUid(other) === originalUid(pv)
      if (isUrgent || sharers.length < CROWD) enqueue(other.name)
      else enqueueWithin(sharers.length * PAUSE_PER_SHARER, other.name)
    }
  }
  const touchNamed = (name: string | undefined): void => {
    if (name === undefined) return
    for (const pv of [pvs.get(name), ...gatherer.caches.twinsFor(name)]) if (pv) touch(pv)
  }
  const touchBy = (field: (pv: Pv) => string | undefined): ((value: string) => void) =>
    batchedScan(pvs, field, touch)
  const byUid = touchBy(pv => pv.uid)
  const byNamespace = touchBy(pv => pv.claimRef?.namespace)
  const byClass = touchBy(pv => pv.className)

  for (const pv of pvs.values()) enqueue(pv.name)
  return [
    onEither(pvs, touch),
    onEither(attachments, attachment => touchNamed(attachment.pv)),
    onEither(snapshots, ({ of }) => {
      for (const pv of pvs.lookupAny(sharerKeys(of))) touch(pv)
    }),
    onEither(claims, claim => {
      touchNamed(claim.volumeName)
      for (const pv of gatherer.caches.pvsFor(claim)) if (pv.name !== claim.volumeName) touch(pv)
    }),
    onEither(deleteFailures, failure => byUid(failure.pvUid)),
    onEither(classes, ({ name }) => byClass(name)),
    onEither(namespaces, ({ name }) => byNamespace(name)),
  ]
}

/** Nothing that happens to a sharer gives it a step to take. */
function isAtRest(pv: Pv): boolean {
  const isPlain = pv.phase === 'Bound' && pv.policy === 'Retain' && !isTerminating(pv) && !isTwin(pv)
  return isPlain && announcementsOn(pv).length === 0
}

/** Collects keys, and enqueues each once, when the pause of the first has passed. */
function putOff(enqueue: Enqueue): (pause: number, key: string) => void {
  const keys = new Set<string>()
  const flush = (): void => {
    for (const key of keys) enqueue(key)
    keys.clear()
  }
  return (pause, key) => {
    if (keys.size === 0) setTimeout(flush, Math.min(pause, LONGEST_PAUSE))
    keys.add(key)
  }
}

/** Finds PVs by a field that is asked for too seldom to earn an index. One pass serves all who ask at once. */
function batchedScan(
  pvs: Store<Pv>,
  field: (pv: Pv) => string | undefined,
  touch: (pv: Pv) => void,
): (value: string) => void {
  const wanted = new Set<string | undefined>()
  const pass = (): void => {
    for (const pv of pvs.values()) if (wanted.has(field(pv))) touch(pv)
    wanted.clear()
  }
  return value => {
    if (wanted.size === 0) setImmediate(pass)
    wanted.add(value)
  }
}
