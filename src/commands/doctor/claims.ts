// Doctor's check for claims that have lost their data. Their pods go on running, so nothing else may show it.

import { groupBy } from '../../formats/groups.ts'
import { keyOf } from '../../formats/wire.ts'
import { CLAIMS } from '../../kube/resources.ts'
import { shadowingClaim } from '../../pv/model/holders.ts'
import { readClaim } from '../../pv/model/read-surroundings.ts'
import { hasRole } from '../../pv/model/role.ts'
import type { PersistentVolumeClaim } from '../../pv/model/shapes.ts'
import type { Claim } from '../../pv/model/views.ts'
import { isOutdated } from '../../pv/restore/rebind.ts'
import { wasGivenBack } from '../../pv/restore/replacement.ts'
import type { Survey } from '../survey.ts'
import { about, orOk, purgeOneOf, type Finding } from './findings.ts'

export async function claims(survey: Survey): Promise<Finding[]> {
  const { items } = await survey.api.list(CLAIMS, {}, (claim: PersistentVolumeClaim) =>
    claim.status?.phase === 'Lost' ? readClaim(claim, survey.gatherer.config) : undefined,
  )
  const findings = items.flatMap(claim =>
    claim && !claim.terminating ? (aboutLost(claim, survey) ?? []) : [],
  )
  return orOk([...findings, ...onNewDisks(survey)], 'No claim is Lost, or runs beside its tombstone.')
}

function onNewDisks({ gatherer }: Survey): Finding[] {
  const { caches } = gatherer
  const shadowed = [...caches.pvs.values()].flatMap(pv => {
    const claim = hasRole(pv, 'tombstone') ? shadowingClaim(gatherer.situationOf(pv)) : undefined
    const present = claim?.bound && !claim.scratch && caches.pvs.get(claim.volumeName ?? '')
    const isNew = present && !wasGivenBack(gatherer.situationOf(present))
    return isNew && !isOutdated(pv, caches.pvsFor(claim), claim) ? [{ name: pv.name, pv, claim }] : []
  })
  return groupBy(shadowed, ({ claim }) => claim.namespace).map(([namespace, all]) => {
    const [{ claim }, second] = all
    const [what, which] = second
      ? [
          `Claims of namespace ${namespace} run on new disks, and their earlier data is in`,
          `-n ${namespace} --all`,
        ]
      : [`Claim ${keyOf(claim)} runs on a new disk, and its earlier data is in`, keyOf(claim)]
    const fix = `To swap it in: volume-warden restore ${which} --replace. If the fresh start was meant: ${purgeOneOf(all, gatherer)}`
    return about('warning', what, all, fix)
  })
}

function aboutLost(claim: Claim, { gatherer: { caches } }: Survey): Finding | undefined {
  const { volumeName: name = '', uid } = claim
  const key = keyOf(claim)
  const finding = (status: Finding['status'], why: string, fix: string): Finding => ({
    status,
    message: `Claim ${key} is Lost, because its PV ${name} ${why}.`,
    fix,
    volumes: [name],
  })
  const pv = caches.pvs.get(name)
  const another = `Give it another disk with volume-warden restore --claim ${key} --replace, or delete the claim.`
  if (!pv) {
    return caches.twinsFor(name).length > 0
      ? finding('fault', 'is in the trash', `volume-warden undelete ${name}`)
      : finding('warning', 'does not exist', another)
  }
  // The binder is about to mend one whose PV names it, or no claim.
  if (!pv.ofOurDriver || [uid, undefined].includes(pv.claimRef?.uid)) return undefined
  if (pv.claimRef && keyOf(pv.claimRef) !== key) {
    return finding('warning', `belongs to claim ${keyOf(pv.claimRef)}`, another)
  }
  const patch = JSON.stringify({ spec: { claimRef: { uid, resourceVersion: null } } })
  return finding(
    'fault',
    'has the uid of a former claim of that name, as when an exported manifest is applied over a restore',
    `Take claimRef.uid out of that manifest, then run: kubectl patch pv ${name} -p '${patch}'`,
  )
}
