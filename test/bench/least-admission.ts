// What no design could do without, beside its writes: a process with a ServiceAccount and a watch, a policy and a
// webhook entry on a PV's updates, an answer to the user's delete, and the Event that tells the outcome. Here they
// look at nothing.

import { once } from 'node:events'
import { join } from 'node:path'
import { MUTATING_WEBHOOKS, POLICIES, POLICY_BINDINGS, PVS } from '../../src/kube/resources.ts'
import { kind } from '../sandbox/controller.ts'
import { start } from '../sandbox/processes.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
import { grant, serviceAccount } from '../sandbox/users.ts'
import { until } from '../sandbox/waiting.ts'

const metadata = { name: 'least' }
const rulesFor = (...operations: string[]) => [
  { apiGroups: [''], apiVersions: ['v1'], resources: [PVS.plural], operations },
]

function objectsFor(clientConfig: object) {
  const policy = {
    matchConstraints: { resourceRules: rulesFor('CREATE', 'UPDATE', 'DELETE') },
    matchConditions: [{ name: 'probe', expression: "request.name == 'probe'" }],
    validations: [{ expression: 'false' }],
  }
  const webhook = {
    name: 'least.sandbox.test',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    rules: rulesFor('UPDATE', 'DELETE'),
    matchConditions: [
      { name: 'users', expression: "request.operation == 'DELETE' && request.name.startsWith('pv-')" },
    ],
    clientConfig,
  }
  return [
    [MUTATING_WEBHOOKS, { metadata, webhooks: [webhook] }],
    [POLICIES, { metadata, spec: policy }],
    [POLICY_BINDINGS, { metadata, spec: { policyName: metadata.name, validationActions: ['Deny'] } }],
  ] as const
}

/** The process lives through all rounds, as ours does, so that it is compiled and connected as well. */
async function startProcess({ api, plane, kubelet }: Sandbox) {
  await api.create(kind('v1', 'ServiceAccount'), { metadata: { ...metadata, namespace: 'default' } })
  await grant(api, serviceAccount('default', metadata.name))
  const token = await kubelet.token('default', metadata.name)
  const kubeconfig = plane.write('least.kubeconfig', plane.kubeconfigFor({ token }))
  const setting = JSON.stringify({ kubeconfig, serving: plane.serving, ca: { cert: plane.ca.cert } })
  const script = join(import.meta.dirname, 'least-process.ts')
  const child = start(process.execPath, ['--import=tsx', script, setting], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  })
  plane.children.set(metadata.name, child)
  const [clientConfig] = await once(child, 'message')
  return { child, objects: objectsFor(clientConfig) }
}

/** Returns what runs a piece of work with all that in force. */
export async function leastAdmission(sandbox: Sandbox) {
  const { api, volumes } = sandbox
  const { child, objects } = await startProcess(sandbox)
  const isInForce = () =>
    api.create(PVS, volumes.pvManifest({ name: 'probe' }), { dryRun: true }).then(
      () => false,
      () => true,
    )
  return async <T>(work: () => Promise<T>) => {
    child.send(true)
    for (const [resource, object] of objects) await api.create(resource, object)
    await until('it is in force', isInForce)
    const result = await work()

    child.send(false)
    for (const [resource] of objects) await api.delete(resource, metadata)
    await until('it is out of force', async () => !(await isInForce()))
    return result
  }
}
