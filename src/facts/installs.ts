// Finding installs of volume-warden in a cluster.

import { parseConfig, RULE_KEYS, variableOf, type Config, type ConfigKey, type Sources } from '../config.ts'
import { NotFound, UserError } from '../errors.ts'
import { PREFIX } from '../formats/annotations.ts'
import { keyOf, type KubeObject, type NamespacedName, type StringMap } from '../formats/wire.ts'
import type { Api } from '../kube/api.ts'
import { DEPLOYMENTS, MUTATING_WEBHOOKS } from '../kube/resources.ts'
import type { Pv } from '../pv/model/views.ts'

export const OURS = { labelSelector: 'app.kubernetes.io/part-of=volume-warden' }

export interface Deployment extends KubeObject {
  spec: {
    replicas?: number
    selector: { matchLabels?: StringMap }
    template: {
      spec: {
        serviceAccountName?: string
        containers: { image?: string; env?: { name: string; value?: string }[] }[]
        volumes?: { name: string; secret?: { secretName?: string } }[]
      }
    }
  }
  status?: { readyReplicas?: number }
}

export interface Install extends NamespacedName {
  deployment: Deployment
}

export async function findInstall(
  api: Api,
  chosen: NamespacedName | undefined,
): Promise<Install | undefined> {
  if (chosen) {
    const deployment = await api.find<Deployment>(DEPLOYMENTS, chosen)
    if (!deployment) throw new NotFound(`there is no Deployment ${keyOf(chosen)}`)
    return installOf(deployment)
  }
  const items = await listInstalls(api)
  if (items.length > 1) {
    throw new UserError(
      `there are several installs; choose one with --install: ${items.map(keyOf).join(', ')}`,
    )
  }
  return items[0]
}

export async function listInstalls(api: Api): Promise<Install[]> {
  return (await api.list(DEPLOYMENTS, OURS, installOf)).items
}

/** Those that are not being deleted. */
export async function liveInstalls(api: Api): Promise<Install[]> {
  return (await listInstalls(api)).filter(({ deployment }) => !deployment.metadata.deletionTimestamp)
}

function installOf(deployment: Deployment): Install {
  const { name = '', namespace = '' } = deployment.metadata
  return { name, namespace, deployment }
}

function settingOf({ spec }: Deployment, key: ConfigKey): string | undefined {
  return spec.template.spec.containers[0]?.env?.findLast(({ name }) => name === variableOf(key))?.value
}

/** Our settings, with the rules as the install's pods run them. A flag still wins. */
export function configUnder(deployment: Deployment, { flags, env }: Sources): Config {
  const installed = RULE_KEYS.map(key => [variableOf(key), settingOf(deployment, key)] as const)
  return parseConfig({ flags, env: { ...env, ...Object.fromEntries(installed) } })
}

type Covers = (pv: Pick<Pv, 'source' | 'driver'>) => boolean

/** A test for whether any install manages a PV's driver. Each names its drivers on its webhook configurations. */
export async function coveredDrivers(api: Api): Promise<Covers> {
  const { items } = await api.list(
    MUTATING_WEBHOOKS,
    OURS,
    ({ metadata }: KubeObject) => metadata.annotations,
  )
  return covering(key => items.map(annotations => annotations?.[PREFIX + key]))
}

/** The same for these installs, whether or not their webhook configurations are there. */
export function coveredBy(installs: readonly Install[]): Covers {
  return covering(key => installs.map(({ deployment }) => settingOf(deployment, key) || '*'))
}

function covering(lists: (key: 'drivers' | 'provisioners') => (string | undefined)[]): Covers {
  const drivers = lists('drivers').flatMap(list => list?.split(','))
  const provisioners = lists('provisioners').flatMap(list => list?.split(','))
  return ({ source, driver }) =>
    source === 'other' ? provisioners.includes(driver) : drivers.includes('*') || drivers.includes(driver)
}

export function selectorOf(labels: StringMap): string {
  return Object.entries(labels)
    .map(pair => pair.join('='))
    .join()
}
