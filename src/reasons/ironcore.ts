// IronCore's Volumes.

import { AUDITED, normal, warning, type Details } from './entry.ts'

type Named = Details<'namespace' | 'name'>

const subject = ({ namespace, name }: Named): string => `Volume ${namespace}/${name}`
const volumeArguments = ({ namespace, name }: Named): string =>
  `volumes.storage.ironcore.dev -n ${namespace} ${name}`
const toKeep = (d: Named): string =>
  `To keep it: kubectl annotate ${volumeArguments(d)} volume-warden.io/hold=REASON`

export const IRONCORE = {
  VolumeProtected: normal(
    ({ machine }: Details<'machine'>) =>
      `The policy is Retain, so Machine ${machine} no longer owns this Volume.`,
  ),
  VolumeOwned: normal(
    ({ machine }: Details<'machine'>) =>
      `The policy is Delete, so this Volume goes with Machine ${machine} again.`,
  ),
  VolumeRetained: normal(
    ({ machine }: Details<'machine'>) =>
      `This Volume has outlived its use by Machine ${machine}. List it in a Machine to reuse it.`,
  ),
  VolumeReused: normal(
    ({ machine }: Details<'machine'>) =>
      `Machine ${machine} uses this Volume, so it is no longer labelled as retained.`,
  ),
  ClaimCleared: normal(
    ({ machine }: Details<'machine'>) =>
      `The Machine ${machine} that claimed this Volume is gone, so its claim was cleared.`,
  ),
  VolumeHeld: normal(
    (d: Named & Details<'why'>) =>
      `${subject(d)} is on hold: ${d.why}. It does not expire, and neither it nor its namespace can be deleted. ` +
      `To lift the hold: kubectl annotate ${volumeArguments(d)} volume-warden.io/hold-`,
  ),
  HoldRetainsVolume: warning(
    (d: Named) =>
      `The hold makes the policy of ${subject(d)} Retain, and it stays so when the hold is lifted.`,
  ),
  VolumeExpiryScheduled: normal(
    (d: Named & Details<'time'>) =>
      `${subject(d)} and its storage will be deleted at ${d.time}. ${toKeep(d)}`,
  ),
  VolumeExpiryNotice: warning(
    (d: Named & Details<'time'>) =>
      `Expiry was turned on, shortened or missed, so ${subject(d)} and its storage will be deleted at ${d.time}. ${toKeep(d)}`,
  ),
  VolumeExpiryWaits: warning(
    (d: Named & Details<'snapshot' | 'time'>) =>
      `${subject(d)} is due to expire, but VolumeSnapshot ${d.snapshot} is still being taken of it. ` +
      `It will be deleted at ${d.time}, if that snapshot is finished or deleted by then. ${toKeep(d)}`,
  ),
  VolumeExpiryOverruled: warning(
    (d: Named & Details<'after' | 'source'>) =>
      `The expiry of ${subject(d)} is not what this asks for, but ${d.after}, because of ${d.source}.`,
  ),
  VolumeExpired: normal(
    (d: Named & Details<'time'>) => `${subject(d)} expired at ${d.time}, and was deleted.`,
    AUDITED,
  ),
  NamespaceHasVolumes: warning(
    (d: Details<'namespace' | 'volumes'>) =>
      `Deleting namespace ${d.namespace} would destroy Volumes whose policy is Retain: ${d.volumes}. If they may go, run this and delete it again: ` +
      `kubectl label --overwrite volumes.storage.ironcore.dev -n ${d.namespace} -l volume-warden.io/reclaim-policy volume-warden.io/reclaim-policy=Delete`,
  ),
  TooLateForVolume: warning(
    (d: Named) => `It is too late to keep ${subject(d)}, because it or its namespace is being deleted.`,
  ),
  PolicyUnclear: warning(({ problem }: Details<'problem'>) => `${problem}. The Volume was set to Retain.`),
  ReusesVolume: warning(
    ({ volume }: Details<'volume'>) =>
      `Volume ${volume} already exists, so this Machine gets that disk with its old data and policy, and the template is not used. ` +
      'For a fresh disk, delete the Volume first.',
  ),
  CollectionRefused: warning(
    ({ volume }: Details<'volume'>) =>
      `Volume ${volume} has the policy Retain, so no controller may collect it. If it should go, delete it with kubectl.`,
  ),
  VolumeNotSafeYet: warning(
    (d: Named) =>
      `${subject(d)} is to be retained, but its Machine still owns it, so this would destroy it. Try again in a moment. ` +
      `If this lasts: kubectl label --overwrite ${volumeArguments(d)} volume-warden.io/reclaim-policy=Retain`,
  ),
  VolumesUnread: warning(
    ({ machine, error }: Details<'machine' | 'error'>) =>
      `Could not check that the Retain Volumes of Machine ${machine} would survive this: ${error}. Try again in a moment.`,
  ),
  SettingHasNoEffect: warning(
    ({ setting, place }: Details<'setting' | 'place'>) =>
      `The ${setting} has no effect on ${place}. Under volume-warden.io/, an ephemeral Volume takes the label reclaim-policy and the annotations hold and expire-after.`,
  ),
}
