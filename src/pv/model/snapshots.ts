// The snapshots that a driver may destroy along with their volume, or that make it refuse to.

import type { Config } from '../../config.ts'
import { notice, type Notice } from '../../reasons.ts'
import { driverTraitsOf } from './drivers.ts'
import { mayCover } from './storage/identity.ts'
import type { Pv, Situation, Snapshot } from './views.ts'

export function mayCarrySnapshots(pv: Pv, config: Config): boolean {
  return pv.source !== 'other' && !driverTraitsOf(pv.driver, config).snapshotsOutliveVolume
}

export function livesOn(snapshot: Snapshot, pv: Pv, config: Config): boolean {
  return mayCover(pv, snapshot.of) && mayCarrySnapshots(pv, config)
}

/** Kubernetes does not wait for snapshots, so a PV that has any stays ours. */
export function objectionToHandBack({ pv, snapshots }: Situation): Notice | undefined {
  const [snapshot] = snapshots.map(({ name }) => name).toSorted()
  return snapshot === undefined ? undefined : notice('SwitchLosesSnapshots', { pv: pv.name, snapshot })
}
