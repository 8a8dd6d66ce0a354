// cert-manager's own controller and cainjector, on loopback. Its validating webhook is not run.

import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'yaml'
import { launchAddOn } from './add-ons.ts'
import { realProgram } from './real-programs.ts'
import type { Sandbox } from './sandbox.ts'
import { freePort } from './waiting.ts'

/** These issuers talk to other hosts. */
const LEFT_OUT = [
  'orders',
  'challenges',
  'certificaterequests-issuer-acme',
  'certificaterequests-issuer-vault',
  'certificaterequests-issuer-venafi',
]

export async function startRealCertManager(sandbox: Sandbox) {
  const { plane } = sandbox
  const crds = realProgram('crds')
  await sandbox.define(readdirSync(crds).map(file => parse(readFileSync(join(crds, file), 'utf8'))))

  const controller = launchAddOn(plane, 'cert-manager-controller', {
    kubeconfig: plane.kubeconfig,
    controllers: ['*', ...LEFT_OUT.map(name => `-${name}`)].join(),
    'leader-elect': false,
    'cluster-issuer-ambient-credentials': false,
    'metrics-listen-address': `127.0.0.1:${await freePort()}`,
    'internal-healthz-listen-address': `127.0.0.1:${await freePort()}`,
  })
  const injector = launchAddOn(
    plane,
    'cert-manager-cainjector',
    { 'leader-elect': false, 'metrics-listen-address': 0 },
    // It ignores --kubeconfig.
    { KUBECONFIG: plane.kubeconfig },
  )
  return { controller, injector }
}
