// A pinned volume, as `list`, `explain`, `doctor` and the metrics show it.

import type { Notice } from '../reasons.ts'
import { describePin, PINS, wayToDestroy, type PinReason, type PinTerms } from './model/pins.ts'
import { pinOn } from './model/role.ts'
import type { State } from './model/state.ts'
import { twinOf } from './model/twins.ts'
import type { Facts } from './model/views.ts'
import { hasPin } from './reclaim/pinning.ts'

export interface ShownPin {
  reason: PinReason
  why: string
  /** What ends the pin, and destroys the disk. */
  end: string
}

interface Pinnable {
  name: string
  state: State | 'Retained'
  pin?: PinReason
  pinTerms?: PinTerms
  waiting?: Notice
}

/** Only a pin that keeps a disk until someone acts. On a PV that is not deleted, `RetainRequested` ends by itself. */
export function shownPin({ name, state, pin, pinTerms }: Pinnable): ShownPin | undefined {
  const isPassing = pin === 'RetainRequested' && (state === 'Tombstone' || state === 'Available')
  if (!pin || state === 'InUse' || isPassing) return undefined
  return { reason: pin, why: PINS[pin].why, end: wayToDestroy(pin, name, pinTerms) }
}

/** What it waits for, unless that is only its pin. */
export function waitBesidesPin({ name, pin, waiting }: Pinnable): Notice | undefined {
  return pin && waiting?.reason === describePin(pin, name).reason ? undefined : waiting
}

/** The pin of a PV or its twin, and of two the one that is harder to lift. */
export function pinOfVolume({ pv, sharers }: Facts): PinReason | undefined {
  const twin = twinOf(pv, sharers)
  const twins = twin && pinOn(twin)
  return (hasPin('guess', pv) ? twins : undefined) ?? pinOn(pv) ?? twins
}
