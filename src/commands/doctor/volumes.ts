// Doctor's checks of the volumes' protection, and of who else acts on them.

import { coveredDrivers, type Deployment } from '../../facts/installs.ts'
import { groupBy } from '../../formats/groups.ts'
import { DEPLOYMENTS } from '../../kube/resources.ts'
import { blindSpotOf, isLeftBehind, type BlindSpot } from '../../pv/blind-spots.ts'
import { planAdoption } from '../../pv/protect/adoption.ts'
import { goesWithClaim } from '../../pv/protect/expiry.ts'
import { notice } from '../../reasons.ts'
import type { Survey } from '../survey.ts'
import { about, fault, orOk, purgeOneOf, type Finding } from './findings.ts'

const CAUSES: Record<BlindSpot['cause'], string> = {
  Exempt: 'Exempt, so their data goes with their claims',
  Older: 'Older than the install, so their data goes with their claims',
  InTree: 'In-tree, so their data goes with their claims',
  OutsideCsi: 'Outside CSI, so their data goes with their claims',
  OtherDriver: 'Of another driver, so their data goes with their claims',
  Unadoptable: 'Deleted already, or with a wrong handle, so their data goes with their claims',
  NotProvisioned: 'Made by no known provisioner, with a policy that may delete their data with their claims',
}

export async function unprotected({ api, gatherer, install }: Survey): Promise<Finding[]> {
  const context = gatherer.context()
  const isCovered = await coveredDrivers(api).catch(() => () => false)
  const spots: (BlindSpot & { name: string })[] = []
  const adoptable: { name: string }[] = []
  const expiring: { name: string }[] = []
  for (const pv of gatherer.caches.pvs.values()) {
    if (pv.dynamic && !pv.ofOurDriver && isCovered(pv)) continue
    const situation = gatherer.situationOf(pv)
    // Under one name, PVs with the same cure get the same fix.
    const spot = blindSpotOf({ ...situation, pv: { ...situation.pv, name: 'NAME' } }, context)
    const plan = planAdoption(situation, context)
    if (spot) spots.push({ ...spot, name: pv.name })
    else if (pv.phase === 'Bound' && goesWithClaim(pv)) expiring.push(pv)
    else if (plan.do === 'adopt' && !plan.exempt) adoptable.push(pv)
  }

  // Without an install `adopt` fails, and the install itself may take these.
  const when = install ? '' : 'Install the chart first. For those that doctor still names then: '
  const findings = groupBy(spots, ({ cause, fix }) => cause + fix).map(([, group]) => {
    const [{ cause, fix }] = group
    return about(cause === 'Exempt' ? 'ok' : 'warning', CAUSES[cause], group, when + fix)
  })
  if (expiring.length > 0) {
    const what = 'Opted out later, or with an expiry of 0, so they are deleted with their claims'
    findings.push(about('ok', what, expiring, 'volume-warden explain NAME'))
  }
  if (adoptable.length > 0) {
    const what = 'Unmanaged, foreign or unproven, so deleting them leaves their disks behind'
    const fix = 'volume-warden adopt --all --dry-run, then without --dry-run'
    findings.push(about('warning', what, adoptable, when + fix))
  }
  return orOk(findings, 'No PV loses its data with its claim.')
}

export function leftBehind({ gatherer }: Survey): Finding[] {
  // The check of tombstones names the unseen.
  const pvs = [...gatherer.caches.pvs.values()].filter(pv => isLeftBehind(pv) && !pv.records.unseen)
  const what = 'Released and opted out, but left as Retain, so nothing will free their disks'
  const purge = purgeOneOf(
    pvs.map(pv => ({ pv })),
    gatherer,
  )
  const fix = `To keep one: volume-warden adopt NAME. To free it, then run: ${purge}`
  return orOk(pvs.length > 0 ? [about('warning', what, pvs, fix)] : [], 'No opted-out PV was left behind.')
}

export async function stranded({ api, gatherer: { caches } }: Survey): Promise<Finding[]> {
  const isCovered = await coveredDrivers(api)
  const pvs = [...caches.pvs.values()].filter(
    pv => pv.ourFinalizer && pv.driver && !pv.ofOurDriver && !isCovered(pv),
  )
  const findings = groupBy(pvs, pv => pv.driver).flatMap(
    ([driver, [{ name, ourFinalizer: finalizer = '' }]]) =>
      fault(`PVs of ${driver} are stranded.`, notice('Stranded', { pv: name, driver, finalizer }).message),
  )
  return orOk(findings, 'No PV of another driver depends on our finalizer.')
}

export async function reaper({ api }: Survey): Promise<Finding[]> {
  const { items } = await api.list(DEPLOYMENTS, {}, ({ metadata, spec }: Deployment): Finding[] => {
    const hints = [
      metadata.labels?.['app.kubernetes.io/name'],
      ...spec.template.spec.containers.map(({ image }) => image),
    ]
    const ours = metadata.labels?.['app.kubernetes.io/part-of'] === 'volume-warden'
    if (ours || spec.replicas === 0 || !hints.some(hint => hint?.includes('kube-pv-reaper'))) return []
    return fault(
      `kube-pv-reaper still runs as ${metadata.namespace}/${metadata.name}, and would destroy disks that we keep.`,
      `kubectl scale -n ${metadata.namespace} deployment/${metadata.name} --replicas=0`,
    )
  })
  return orOk(items.flat(), 'kube-pv-reaper does not run here.')
}
