// Answers to what users do, and the audit log's words for it.

import { annotate, AUDITED, normal, warning, type Details, type Entry } from './entry.ts'

export const ADMISSION = {
  DeleteInUse: warning(
    (d: Details<'pv' | 'claim'>) =>
      `${d.pv} is in use by claim ${d.claim}, and deleting a PV destroys its disk. Delete the claim first. ` +
      'To remove only the PV object, annotate it volume-warden.io/keep-disk=true.',
  ),
  PruneInUse: warning(
    (d: Details<'pv' | 'claim' | 'tool' | 'way'>) =>
      `${d.pv} is in use by claim ${d.claim}, and deleting a PV destroys its disk. So that ${d.tool} leaves it alone, ${d.way}.`,
  ),
  DeleteAwaitsClaim: warning(
    (d: Details<'pv' | 'claim'>) => `${d.pv} is in use, and its disk lives as long as claim ${d.claim}.`,
  ),
  RetainNoted: warning(
    (d: Details<'pv' | 'time'>) =>
      `If ${d.pv} is deleted before ${d.time}, its disk stays until it is purged. To let the PV go for good and keep the disk: ${annotate(d.pv, 'keep-disk=true')}`,
  ),
  RetainKeepsNothing: warning(
    ({ pv }: Details<'pv'>) =>
      `${pv} has no reclaim delay, so if it is managed, deleting it destroys its disk in spite of Retain. To keep the disk: ${annotate(pv, 'keep-disk=true')}`,
  ),
  OfferedToAll: warning(
    (d: Details<'pv' | 'class'>) =>
      `With no claimRef, any claim of class "${d.class}", in any namespace, can now take ${d.pv} and its data. To give it to one claim: volume-warden restore ${d.pv} --claim NAMESPACE/NAME`,
  ),
  ManifestOutdated: warning(
    (d: Details<'pv' | 'kept'>) =>
      `${d.pv} keeps its present ${d.kept}, where the manifest differs. The rest is applied.`,
  ),
  SwitchTrashes: warning(
    (d: Details<'pv' | 'when'>) =>
      `${d.pv} stays Retain, and is deleted once it has no claim. Its disk will be destroyed ${d.when}. Until then this undoes it: volume-warden undelete ${d.pv}`,
  ),
  SwitchInUse: warning(
    (d: Details<'pv' | 'claim'>) =>
      `${d.pv} is in use by claim ${d.claim}; without Retain, deleting that claim would destroy the data. ` +
      `If you want that, opt out first: ${annotate(d.pv, 'protect=false')}. If its cluster or namespace is going for good: volume-warden teardown`,
  ),
  SwitchUnsafe: warning(
    (d: Details<'pv' | 'why'>) => `${d.pv} must stay Retain. Delete the PV instead: ${d.why}`,
  ),
  SwitchLosesSnapshots: warning(
    (d: Details<'pv' | 'snapshot'>) =>
      `${d.pv} must stay Retain while it has snapshots, since Kubernetes would not wait for them, and they could be lost with the disk. One is VolumeSnapshotContent ${d.snapshot}. ` +
      `Delete them, and try again. If this driver's snapshots outlive their volume, say so in the value driverTraits.`,
  ),
  SwitchKept: warning(
    (d: Details<'pv' | 'annotation'>) =>
      `${d.pv} must stay Retain, because ${d.annotation} asks for its disk to stay. Another cluster may use it; if none does, remove that annotation first.`,
  ),
  SwitchSkipsTrash: warning(
    ({ pv }: Details<'pv'>) =>
      `Switching ${pv} to Delete would destroy its disk at once, with no undo. Delete the PV instead, which can be undone during its delay.`,
  ),
  PolicyDestroysOther: warning(
    (d: Details<'pv' | 'policy' | 'other'>) =>
      `${d.pv} points at the storage of ${d.other}, which is protected, and the policy ${d.policy} would destroy that. Give it the policy Retain.`,
  ),
  SwitchIgnored: warning(
    (d: Details<'pv' | 'user' | 'way'>) =>
      `${d.pv} stays Retain, though ${d.user} switched it to Delete. ${d.way}`,
  ),
  SwitchDestroys: warning(
    ({ pv }: Details<'pv'>) =>
      `${pv} is handed back to Kubernetes, which destroys its disk now, or as soon as it is released.`,
  ),
  DeleteDestroys: warning((d: Details<'pv' | 'when'>) => `The disk of ${d.pv} will be destroyed ${d.when}.`),
  DeleteTrashes: warning(
    (d: Details<'pv' | 'when'>) =>
      `${d.pv} goes to the trash, and its disk will be destroyed ${d.when}. Until then this undoes it: volume-warden undelete ${d.pv}`,
  ),
  NotYetManaged: warning(
    ({ pv }: Details<'pv'>) =>
      `${pv} is about to be managed, and deleting it before then would leave its disk behind. Try again in a moment. If the disk is to stay: ${annotate(pv, 'keep-disk=true')}`,
  ),
  OptOutIgnored: warning(
    ({ pv }: Details<'pv'>) =>
      `${pv} is already deleted, so opting out changes nothing. To keep the disk: ${annotate(pv, 'keep-disk=true')}`,
  ),
  StorageBeingReclaimed: warning(
    (d: Details<'pv' | 'other'>) =>
      `${d.pv} points at storage that is being destroyed through ${d.other}. Try again when that PV is gone.`,
  ),
  BadValue: warning(({ problem }: Details<'problem'>) => `${problem}.`, { malformed: true }),
  CannotCheck: warning(
    ({ error }: Details<'error'>) =>
      `volume-warden could not check whether this is safe: ${error}. Try again in a moment.`,
  ),
}

export const FOR_TENANTS = {
  DataKept: normal(
    (d: Details<'pv' | 'claim' | 'way'>) =>
      `The data of ${d.claim} is kept in PV ${d.pv} until that PV is deleted. To get it back, ${d.way}`,
  ),
  DataExpires: warning(
    (d: Details<'pv' | 'claim' | 'time' | 'way'>) =>
      `The data of ${d.claim} is left in PV ${d.pv}, which expires at ${d.time}. To get it back before then, ${d.way}`,
  ),
  DataGoesWithClaim: warning(
    (d: Details<'pv' | 'claim' | 'when'>) =>
      `${d.pv} is opted out or has an expiry of 0, so it is deleted once ${d.claim} is gone, and its disk will be destroyed ${d.when}. Until then an operator can run: volume-warden undelete ${d.pv}`,
  ),
  ClaimDeletionDestroys: warning(
    (d: Details<'pv' | 'claim' | 'when'>) =>
      `${d.pv} is already deleted, so once ${d.claim} is gone its disk will be destroyed ${d.when}. To stop that: volume-warden undelete ${d.pv}`,
  ),
  ShadowsTombstone: warning(
    (d: Details<'whereabouts' | 'claim'>) =>
      `Claim ${d.claim} gets an empty disk. The data of an earlier claim of that name is ${d.whereabouts}. ` +
      `To swap it in, an operator can run: volume-warden restore --claim ${d.claim} --replace`,
  ),
  Rebound: normal(
    (d: Details<'pv' | 'claim'>) => `Claim ${d.claim} gets the data that was kept in ${d.pv}.`,
    AUDITED,
  ),
  RebindRefused: warning(
    (d: Details<'pv' | 'claim' | 'why'>) => `Claim ${d.claim} is not given the data in ${d.pv}: ${d.why}.`,
  ),
  ReservationMisfit: warning(
    (d: Details<'pv' | 'claim' | 'why'>) =>
      `${d.pv} is reserved for claim ${d.claim}, but does not fit it, so the claim gets an empty disk: ${d.why}. To swap the data in, an operator can run: volume-warden restore ${d.pv} --replace`,
  ),
  ReservationLapsed: warning(
    ({ pv }: Details<'pv'>) =>
      `A restore reserved ${pv} and did not finish, so it is a tombstone again. Run the restore once more.`,
  ),
  TooMuchKept: warning(
    (d: Details<'namespace' | 'total' | 'largest' | 'cap' | 'rule'>) =>
      `Namespace ${d.namespace} gets no new storage, because what is kept for it (${d.total}) is over the ${d.cap} that ${d.rule} allows. Largest: ${d.largest}. ` +
      `An operator can restore some, raise maxKept, or destroy some with: volume-warden purge --now NAME. To see all: volume-warden list -n ${d.namespace}`,
  ),
  RetentionCapped: warning(
    (d: Details<'setting' | 'limit'>) =>
      `This cluster limits volume-warden.io/${d.setting} to ${d.limit}, so that is what applies to this claim.`,
  ),
  ProtectIgnored: warning(
    ({ pv }: Details<'pv'>) =>
      `${pv} is older than volume-warden and adopt is none, so deleting this claim still destroys its data. An operator can run: volume-warden adopt ${pv}`,
  ),
  StorageInDoubt: warning(
    (d: Details<'pv' | 'other'>) =>
      `${d.pv} was created unchecked while its storage was being destroyed with ${d.other}. Check that the data is there.`,
  ),
  StorageDestroyed: warning(
    ({ pv }: Details<'pv'>) =>
      `The new volume would be on storage that was destroyed with ${pv}. Delete its claim and create it again.`,
  ),
}

const about = (what: string): Entry<Details<'pv'>> =>
  normal(({ pv }: Details<'pv'>) => `${pv} ${what}.`, AUDITED)

export const ACTIONS = {
  PvDeleted: about('is deleted'),
  ClaimDeleted: about('loses its claim'),
  Switched: about('is switched away from Retain'),
  HoldSet: normal((d: Details<'pv' | 'why'>) => `${d.pv} is put on hold: ${d.why}.`, AUDITED),
  HoldLifted: about('is no longer on hold'),
  SettingChanged: normal(
    (d: Details<'pv' | 'settings'>) => `${d.pv} now has the settings ${d.settings}.`,
    AUDITED,
  ),
  AskedBack: about('is asked back, and stays until someone says otherwise'),
  RetainRequested: about('is set to Retain, and pinned for a week'),
  Undeleted: about('is made again'),
  Restored: about('is restored to a claim'),
  Displaced: about('is displaced by a restore, and kept'),
  Purged: about('is purged, so its reclaim goes on'),
  Abandoned: about('is abandoned'),
  Adopted: about('is adopted'),
}
