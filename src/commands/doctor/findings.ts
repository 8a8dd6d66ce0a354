// What a check of doctor's is, and what it answers.

import type { Gatherer } from '../../facts/gatherer.ts'
import type { Install } from '../../facts/installs.ts'
import { pinTermsOf } from '../../pv/model/keeping.ts'
import { purgeCommand } from '../../pv/model/pins.ts'
import type { Pv } from '../../pv/model/views.ts'
import type { Survey } from '../survey.ts'

export interface Finding {
  status: 'ok' | 'warning' | 'fault'
  message: string
  fix?: string
  /** Every PV that it is about, where the message names only the first. */
  volumes?: readonly string[]
}

export type Installed = Survey & { install: Install }

export const ok = (message: string): Finding[] => [{ status: 'ok', message }]
export const fault = (message: string, fix: string): Finding[] => [{ status: 'fault', message, fix }]
export const warning = (message: string, fix: string): Finding[] => [{ status: 'warning', message, fix }]
export const orOk = (findings: Finding[], message: string): Finding[] =>
  findings.length > 0 ? findings : ok(message)

export const REINSTALL = 'Run helm upgrade again with the same values.'
const MOST_NAMES = 10

export function about(
  status: Finding['status'],
  what: string,
  all: { name: string }[],
  fix?: string,
): Finding {
  const volumes = all.map(({ name }) => name)
  const more = volumes.length > MOST_NAMES ? ` and ${volumes.length - MOST_NAMES} more (-o json has all)` : ''
  return { status, message: `${what}: ${volumes.slice(0, MOST_NAMES).join(', ')}${more}.`, fix, volumes }
}

/** What frees the disk of any one of these. */
export function purgeOneOf(group: readonly { pv?: Pv }[], gatherer: Gatherer): string {
  const context = gatherer.context()
  const [isEndless, ...others] = new Set(
    group.map(({ pv }) => pv && pinTermsOf(gatherer.situationOf(pv), context).isEndless),
  )
  return purgeCommand('NAME', others.length > 0 ? undefined : isEndless)
}
