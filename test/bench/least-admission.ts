// The least admission that could guard a PV's updates: one policy and one webhook entry, which look at nothing.

import { MUTATING_WEBHOOKS, POLICIES, POLICY_BINDINGS, PVS } from '../../src/kube/resources.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
import { until } from '../sandbox/waiting.ts'

const metadata = { name: 'least' }
const rule = { apiGroups: [''], apiVersions: ['v1'], resources: [PVS.plural] }
const matchConditions = [{ name: 'probe', expression: "request.name == 'probe'" }]

const policy = {
  matchConstraints: { resourceRules: [{ ...rule, operations: ['CREATE', 'UPDATE', 'DELETE'] }] },
  matchConditions,
  validations: [{ expression: 'false' }],
}
const webhook = {
  name: 'least.sandbox.test',
  admissionReviewVersions: ['v1'],
  sideEffects: 'None',
  rules: [{ ...rule, operations: ['UPDATE'] }],
  matchConditions,
  clientConfig: { url: 'https://127.0.0.1:1' },
}
const OBJECTS = [
  [MUTATING_WEBHOOKS, { metadata, webhooks: [webhook] }],
  [POLICIES, { metadata, spec: policy }],
  [POLICY_BINDINGS, { metadata, spec: { policyName: metadata.name, validationActions: ['Deny'] } }],
] as const

export async function withLeastAdmission<T>({ api, volumes }: Sandbox, work: () => Promise<T>) {
  const isInForce = () =>
    api.create(PVS, volumes.pvManifest({ name: 'probe' }), { dryRun: true }).then(
      () => false,
      () => true,
    )
  for (const [resource, object] of OBJECTS) await api.create(resource, object)
  await until('it is in force', isInForce)
  const result = await work()
  for (const [resource] of OBJECTS) await api.delete(resource, metadata)
  await until('it is out of force', async () => !(await isInForce()))
  return result
}
