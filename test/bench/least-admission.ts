// What no design could do without, beside its writes: a policy and a webhook entry on a PV's updates, an answer to
// the user's delete, and a watch. Here they look at nothing.

import { MUTATING_WEBHOOKS, POLICIES, POLICY_BINDINGS, PVS } from '../../src/kube/resources.ts'
import { mirror } from '../sandbox/controller.ts'
import { startWebhook } from '../sandbox/other-webhook.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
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

export async function withLeastAdmission<T>({ api, plane, volumes }: Sandbox, work: () => Promise<T>) {
  const objects = objectsFor(await startWebhook(plane, () => true))
  const isInForce = () =>
    api.create(PVS, volumes.pvManifest({ name: 'probe' }), { dryRun: true }).then(
      () => false,
      () => true,
    )
  const watch = new AbortController()
  mirror(api, PVS, watch.signal)
  for (const [resource, object] of objects) await api.create(resource, object)
  await until('it is in force', isInForce)
  const result = await work()

  watch.abort()
  for (const [resource] of objects) await api.delete(resource, metadata)
  await until('it is out of force', async () => !(await isInForce()))
  return result
}
