// What no design could do without, beside its writes: a policy and a webhook entry on a PV's updates, an answer to
// the user's delete, a watch, and the Event that tells the outcome. Here they look at nothing.

import { pino } from 'pino'
import { Recorder } from '../../src/kube/events.ts'
import { MUTATING_WEBHOOKS, POLICIES, POLICY_BINDINGS, PVS } from '../../src/kube/resources.ts'
import { notice } from '../../src/reasons.ts'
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
  const recorder = new Recorder(api, pino({ level: 'silent' }))
  mirror(api, PVS, watch.signal).subscribe((now, gone) => {
    if (now || !gone.name.startsWith('pv-')) return
    const disk = { driver: gone.spec.csi.driver, handle: gone.spec.csi.volumeHandle }
    void recorder.report(PVS, gone, notice('Reclaimed', disk))
  })
  for (const [resource, object] of objects) await api.create(resource, object)
  await until('it is in force', isInForce)
  const result = await work()

  watch.abort()
  for (const [resource] of objects) await api.delete(resource, metadata)
  await until('it is out of force', async () => !(await isInForce()))
  return result
}
