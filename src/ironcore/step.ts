// The next write for an ephemeral Volume.

import { DAY, formatTime, MINUTE, parseTime } from '../formats/time.ts'
import type { MergePatch } from '../formats/wire.ts'
import { notice, type Notice } from '../reasons.ts'
import { volumePatch } from './edit.ts'
import {
  isHeld,
  isKept,
  isRetained,
  machineOwner,
  originOf,
  type Machine,
  type MachineId,
  type Volume,
} from './model.ts'
import { readPolicy, storedPolicy, type Policy } from './policy.ts'

/** Only a NotFound that names a Machine shows that it is gone. Any other failure leaves it unknown. */
export type Sighting = Machine | 'gone' | 'unknown'

export interface VolumeFacts {
  volume: Volume
  /** By name: its origin, its claimant, and every Machine that lists it. */
  machines: ReadonlyMap<string, Sighting>
  /** False until the Machines have been listed. Any of them might list the Volume. */
  allMachinesKnown: boolean
  fallback: Policy
}

export interface VolumeEdit {
  patch: MergePatch
  notices: Notice[]
}

interface Lineage {
  policy: Policy
  origin: MachineId | undefined
  /** The template's value when we last looked, or `none`. */
  inherited: string | undefined
}

/** The API server gives up on a write after one minute. */
const LONGEST_WRITE = 2 * MINUTE

/** The record of a Retain that admission passes on before the Machine is stored, since that write may yet fail. */
export function aheadOf(machine: Machine, now: number): string {
  return `${machine.resourceVersion} ${formatTime(now + LONGEST_WRITE)}`
}

/** When that record is dropped. The template then counts again, as it is stored. */
export function aheadUntil({ marks }: Volume): number | undefined {
  return parseTime(marks['machine-version']?.split(' ')[1])
}

export function nextVolumeEdit(facts: VolumeFacts, now: number): VolumeEdit | undefined {
  const { volume } = facts
  if (!volume.ephemeral || volume.terminating) return undefined

  const { policy, origin, inherited } = lineageOf(facts)
  const machine = sight(origin, facts)
  const wasOwned = machineOwner(volume) !== undefined
  // The label comes a write before the owner. Admission then sees it, and stops a Machine that has meanwhile gone
  // back to Retain from leaving while the owner may still be on its way.
  const inheritsDelete = policy === 'Delete' && storedPolicy(volume.spelling) !== 'Delete'
  const giveBack =
    policy === 'Delete' &&
    !inheritsDelete &&
    !wasOwned &&
    isPresent(machine) &&
    !machine.terminating &&
    templateFor(volume, machine) !== undefined
  const owned = policy === 'Delete' && (wasOwned || giveBack)
  // A Terminating Machine may still write, so only its absence ends a claim.
  const clearClaim = !owned && volume.claim !== undefined && sight(volume.claim, facts) === 'gone'

  const user = (clearClaim ? undefined : volume.claim?.name) ?? listingMachine(facts)?.name
  const inDoubt = !facts.allMachinesKnown || [...facts.machines.values()].includes('unknown')
  const retained = !owned && user === undefined && (isRetained(volume) || !inDoubt)
  // A claim that came and went unseen starts the time again.
  const recorded = clearClaim ? undefined : volume.marks['retained-at']
  // Nor does a time count that is unreadable or far ahead, since it would put the expiry off for good.
  const since = (parseTime(recorded) ?? Infinity) < now + DAY ? recorded : formatTime(now)
  const former = volume.marks['former-machine'] ?? volume.claim?.name ?? origin?.name

  const patch = volumePatch(volume, {
    policy,
    origin,
    giveBack,
    inheritsDelete,
    clearClaim,
    labels: { retained: retained ? 'true' : undefined },
    annotations: {
      'inherited-policy': inherited,
      'machine-version': now < (aheadUntil(volume) ?? 0) ? volume.marks['machine-version'] : undefined,
      'retained-at': retained ? since : undefined,
      'former-machine': retained ? former : undefined,
    },
  })
  if (!patch) return undefined

  const { problem } = readPolicy(volume.spelling)
  const notices = [
    problem !== undefined && notice('PolicyUnclear', { problem }),
    wasOwned && !owned && notice('VolumeProtected', { machine: origin?.name ?? '' }),
    giveBack && notice('VolumeOwned', { machine: machine.name }),
    clearClaim && notice('ClaimCleared', { machine: volume.claim?.name ?? '' }),
    retained && !isRetained(volume) && notice('VolumeRetained', { machine: former ?? '(unknown)' }),
    user !== undefined && isRetained(volume) && notice('VolumeReused', { machine: user }),
  ]
  return { patch, notices: notices.filter(each => each !== false) }
}

/** It is kept, or will be once the sweeper has seen it. */
export function mustStay(facts: VolumeFacts): boolean {
  const { volume } = facts
  return isKept(volume) || (volume.ephemeral && !volume.terminating && lineageOf(facts).policy === 'Retain')
}

/** The Machine that it was made for goes on without it. Only then does IronCore's controller delete a Volume. */
export function isDropped(facts: VolumeFacts): boolean {
  const machine = sight(originOf(facts.volume), facts)
  return isPresent(machine) && !machine.terminating && templateFor(facts.volume, machine) === undefined
}

/** Under a hold a template's Delete is noted and not applied, so that lifting the hold destroys nothing. */
export function lineageOf(facts: VolumeFacts): Lineage {
  const lineage = lineageUnlessHeld(facts)
  return isHeld(facts.volume) ? { ...lineage, policy: 'Retain' } : lineage
}

function lineageUnlessHeld(facts: VolumeFacts): Lineage {
  const { volume, fallback } = facts
  const stored = storedPolicy(volume.spelling)
  const origin = originOf(volume)
  const inherited = volume.marks['inherited-policy']

  // Another Machine has claimed it through an entry of the same name. That template is noted and not applied,
  // so a Delete template takes nothing over, and a later change to it still counts.
  const claimant = sight(volume.claim, facts)
  const successor =
    isPresent(claimant) && claimant.uid !== origin?.uid && !machineOwner(volume) ? claimant : undefined
  const successorTemplate = successor && templateFor(volume, successor)
  if (successorTemplate) {
    // A Delete that was set on the kept Volume stands. One left from the Machine that orphaned it does not.
    const policy = volume.wasRetain && stored === 'Delete' ? stored : 'Retain'
    return { policy, origin: successor, inherited: successorTemplate }
  }

  const machine = sight(origin, facts)
  const template = isPresent(machine) ? templateFor(volume, machine) : undefined
  if (template === undefined || template === 'none') {
    return { policy: stored ?? fallback, origin, inherited: inherited ?? template }
  }
  // Admission passes a template's Retain on before the Machine is stored.
  const isAhead =
    isPresent(machine) && machine.resourceVersion === volume.marks['machine-version']?.split(' ')[0]
  if (template === inherited || isAhead) return { policy: stored ?? template, origin, inherited }
  // At first sight there is no telling which of the two was edited last.
  const policy = inherited === undefined && stored === 'Retain' ? stored : template
  return { policy, origin, inherited: template }
}

/** Another Machine of the same name means that this one is gone. */
function sight(id: MachineId | undefined, { machines }: VolumeFacts): Sighting {
  const sighting = (id && machines.get(id.name)) ?? 'unknown'
  return isPresent(sighting) && id?.uid && sighting.uid !== id.uid ? 'gone' : sighting
}

function isPresent(sighting: Sighting): sighting is Machine {
  return typeof sighting === 'object'
}

/** Undefined where the Machine has no ephemeral entry for the Volume. */
export function templateFor(volume: Volume, machine: Machine): Policy | 'none' | undefined {
  const template = machine.volumes.find(entry => entry.name === volume.name)?.template
  return template && (storedPolicy(template) ?? 'none')
}

function listingMachine({ volume, machines }: VolumeFacts): Machine | undefined {
  return [...machines.values()]
    .filter(isPresent)
    .find(machine => machine.volumes.some(entry => entry.name === volume.name))
}
