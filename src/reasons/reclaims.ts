// Why a deleted PV waits, and what became of its disk.

import {
  annotate,
  AUDITED,
  DESTROYED,
  disk,
  LEFT,
  normal,
  warning,
  type Details,
  type Disk,
} from './entry.ts'

export const WAITS = {
  ClaimHolds: warning(
    (d: Details<'pv' | 'claim'>) =>
      `${d.pv} is deleted but claim ${d.claim} still holds it; its reclaim goes on once that claim is gone. ` +
      `To undo the deletion: volume-warden restore ${d.pv}`,
  ),
  ClaimWaits: warning(
    (d: Details<'pv' | 'claim' | 'time'>) =>
      `${d.pv} is deleted, so claim ${d.claim} cannot bind to it. This cluster limits how long data is kept, so that claim holds up the reclaim only until ${d.time}. ` +
      `To get the data back, an operator can run: volume-warden restore ${d.pv} --claim ${d.claim}`,
  ),
  StillAttached: warning(
    (d: Details<'pv' | 'node' | 'attachment'>) =>
      `${d.pv} is still attached to node ${d.node}. Stop the pods that use it. ` +
      `If the node is gone for good: kubectl delete volumeattachment ${d.attachment}. If the driver is too: volume-warden abandon ${d.pv}`,
  ),
  SnapshotsRemain: normal(
    (d: Details<'pv' | 'snapshot'>) =>
      `The disk of ${d.pv} stays while it has snapshots, which could be lost with it. One is VolumeSnapshotContent ${d.snapshot}. ` +
      `Delete them to let the reclaim go on. If this driver's snapshots outlive their volume, say so in the value driverTraits.`,
  ),
  ReclaimDelayed: normal(
    (d: Details<'pv' | 'when'>) =>
      `The disk of ${d.pv} will be destroyed ${d.when}. To get it back: volume-warden restore ${d.pv}. ` +
      `To destroy it now: ${annotate(d.pv, 'reclaim-delay=0s')}`,
  ),
  InvalidSetting: warning(
    (d: Details<'pv' | 'problem'>) =>
      `${d.problem}. The disk of ${d.pv} is kept until that is corrected. An operator can overrule a claim, namespace or class with the same setting on the PV, or a misplaced key with keep-disk=false.`,
  ),
  InTrash: normal(
    (d: Details<'pv' | 'when'>) =>
      `${d.pv} is in the trash, and its disk will be destroyed ${d.when}. To get it back: volume-warden undelete ${d.pv}. ` +
      `To destroy it now: volume-warden purge --now ${d.pv}`,
  ),
  KeptInTrash: normal(
    ({ pv, way }: Details<'pv' | 'way'>) =>
      `${pv} was left in the trash by an uninstall or a backup, and stays until you decide. To get it back: volume-warden undelete ${pv}. To destroy the disk: ${way}`,
  ),
  Pinned: normal(
    (d: Details<'pv' | 'pin' | 'why' | 'way'>) =>
      `${d.pv} is pinned as ${d.pin}, so its disk stays with no deadline: ${d.why}. To destroy the disk: ${d.way}. ` +
      `While the PV is deleted, you can get it back with volume-warden undelete ${d.pv}, or leave the disk to someone else with volume-warden abandon ${d.pv}`,
  ),
  Held: normal(
    (d: Details<'pv' | 'object' | 'why'>) =>
      `${d.pv} is on hold: ${d.why}. To lift the hold: kubectl annotate pv ${d.object} volume-warden.io/hold-`,
  ),
  StorageWanted: normal(
    (d: Details<'pv' | 'time'>) =>
      `Someone is creating a PV on the storage of ${d.pv}. If none has appeared by ${d.time}, the reclaim goes on.`,
  ),
  SharerWaits: normal(
    (d: Details<'pv' | 'other'>) =>
      `${d.pv} shares its storage with ${d.other}, which is also being deleted and is not ready. See: volume-warden explain ${d.other}`,
    { restless: true },
  ),
  RestoreInProgress: warning(
    ({ pv, way }: Details<'pv' | 'way'>) =>
      `A restore of ${pv} has begun. If it was interrupted, finish it: volume-warden restore ${pv}, or for no claim volume-warden undelete ${pv}. To give it up and destroy the disk: ${way}`,
  ),
  Reclaiming: normal(
    (d: Details<'pv' | 'driver'>) =>
      `The reclaim of ${d.pv} is committed, and ${d.driver} is asked to destroy the disk.`,
    AUDITED,
  ),
  Recalling: normal(
    ({ pv }: Details<'pv'>) =>
      `The reclaim of ${pv} is being called off. It waits a few seconds, in case its driver had begun.`,
  ),
  DriverResyncs: normal(
    (d: Details<'pv' | 'driver' | 'time'>) =>
      `Another PV of this disk has gone, so ${d.driver} may have unregistered it, and would not delete it. The reclaim of ${d.pv} goes on at ${d.time}, after the driver's full sync.`,
  ),
  TwinNotReady: warning(
    (d: Details<'pv' | 'twin'>) =>
      `${d.pv} waits for Kubernetes to release or remove its twin, ${d.twin}. Check that the controller manager runs, and the twin's finalizers.`,
  ),
  GuardsStorage: normal(
    (d: Details<'twin' | 'claim'>) =>
      `The disk is destroyed, but ${d.twin} stays while claim ${d.claim} waits, so that the claim is not given the destroyed storage.`,
  ),
  DeleteVolumeFailed: warning(
    (d: Details<'pv' | 'driver' | 'twin' | 'error'>) =>
      `${d.driver} could not delete the disk through ${d.twin}. Mend the cause, and its next try finishes the reclaim; or give up with volume-warden abandon ${d.pv}. To get the PV back: volume-warden undelete ${d.pv}. It said: ${d.error}`,
  ),
  ProvisionerSilent: warning(
    (d: Details<'pv' | 'driver' | 'twin' | 'time'>) =>
      `No provisioner has answered for ${d.twin} since ${d.time}. Check that the controller of ${d.driver} runs; the reclaim finishes when it does. To get the PV back: volume-warden undelete ${d.pv}. If the driver is gone for good: volume-warden abandon ${d.pv}`,
  ),
  ReclaimCalledOff: warning(
    (d: Details<'pv' | 'other' | 'driver'>) =>
      `The reclaim of ${d.pv} is stopped, because PV ${d.other} has appeared on its storage. ${d.driver} may have begun to destroy it, so check the data. Then, to leave the disk to ${d.other}: volume-warden abandon ${d.pv}`,
  ),
  CloneAltered: warning(
    ({ twin }: Details<'twin'>) =>
      `The policy of twin ${twin} is no longer Delete, so no provisioner acts on it. Switch it back to Delete.`,
  ),
  StepFailed: warning(
    ({ error }: Details<'error'>) =>
      `The next step failed, and is tried again until its cause is mended: ${error}`,
  ),
}

export const OUTCOMES = {
  Reclaimed: normal((d: Disk) => `The driver accepted the deletion of the disk (${disk(d)}).`, DESTROYED),
  DiskKept: normal(
    (d: Details<'annotation'> & Disk) =>
      `The disk stays, because the PV has ${d.annotation}=true (${disk(d)}).`,
    LEFT,
  ),
  DiskShared: warning(
    (d: Details<'other'> & Disk) =>
      `The disk stays, because PV ${d.other} points at the same storage (${disk(d)}).`,
    LEFT,
  ),
  DiskForeign: warning(
    (d: Disk) =>
      `The disk stays, because the PV was restored from a backup and another cluster may use it (${disk(d)}).`,
    LEFT,
  ),
  DiskUnproven: warning(
    (d: Details<'pv'> & Disk) =>
      `The disk stays, because nothing shows that a provisioner made it for ${d.pv}, and nobody has adopted it (${disk(d)}).`,
    LEFT,
  ),
  DiskAbandoned: warning(
    (d: Disk) => `The reclaim was abandoned, and the disk may have leaked (${disk(d)}).`,
    LEFT,
  ),
  DriverRefused: warning(
    (d: Details<'pv' | 'driver' | 'error'>) =>
      `The reclaim of ${d.pv} is called off, and it is pinned, because ${d.driver} refused to delete the disk: ${d.error}`,
    AUDITED,
  ),
  DiskWithoutTwin: warning(
    (d: Details<'pv'> & Disk) =>
      `${d.pv} is removed and made again with no twin, as another policy refuses one. If it is missing, create a PV for its disk (${disk(d)}).`,
    AUDITED,
  ),
  Trashed: normal(
    (d: Details<'pv' | 'twin' | 'time'>) =>
      `${d.pv} went to the trash, as PV ${d.twin}; its deadline is ${d.time}. To get it back: volume-warden undelete ${d.pv}`,
    { audited: true, disk: 'trashed' },
  ),
  TwinRemoved: normal(
    (d: Details<'pv' | 'twin'> & Disk) =>
      `${d.twin} was removed without touching its storage, because ${d.pv} went before it could take over (${disk(d)}).`,
    AUDITED,
  ),
  DiskLeftAtUninstall: warning(
    (d: Details<'pv'> & Disk) =>
      `${d.pv} was released by the uninstall with its disk still there (${disk(d)}). A plain Retain PV stands for it, and after a reinstall you can undelete or purge it.`,
    AUDITED,
  ),
  CloneLeftAtUninstall: warning(
    (d: Details<'pv' | 'twin'> & Disk) =>
      `${d.pv} was released by the uninstall while twin ${d.twin} is still deleting its disk (${disk(d)}).`,
    AUDITED,
  ),
  TooLateToKeep: warning(
    (d: Disk) => `It is too late to keep the disk: its reclaim was already committed (${disk(d)}).`,
    DESTROYED,
  ),
}
