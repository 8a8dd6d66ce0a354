// Serves requests from the cluster, and calls the webhook where the chart's configurations say so.

import { isDeepStrictEqual } from 'node:util'
import { ApiError, type ApiRequest } from '../../src/kube/transport.ts'
import type { Verdict } from '../../src/verdict.ts'
import type { AdmissionRequest } from '../../src/webhook/review.ts'
import { addressOf, mergePatch, type Actor, type Cluster } from './cluster.ts'
import { CLAIMS, isTwin, policyOf, PVS } from './objects.ts'
import { hasFinalizer, isInScope } from './policy.ts'

export type Route = 'mutate' | 'validate' | 'claim'
export type Webhook = (route: Route, request: AdmissionRequest<any>) => Promise<Verdict>

export class ApiServer {
  /** Undefined while it is down. */
  webhook: Webhook | undefined

  constructor(private readonly cluster: Cluster) {}

  async handle(actor: Actor, request: ApiRequest) {
    const { method, path, body } = request
    if (actor === 'us' || method === 'GET') return this.cluster.handle(request, actor)
    const { plural, key, query } = addressOf(path)
    const sent = JSON.parse(JSON.stringify(body))
    if (method === 'POST') return this.create(actor, plural, sent, query.has('dryRun'))
    if (method === 'PATCH') return this.patch(actor, plural, key, sent, query.has('dryRun'))
    return this.delete(actor, plural, key, sent.preconditions)
  }

  async create(actor: Actor, plural: string, object: any, dryRun = false) {
    return this.cluster.create(plural, await this.admit(plural, object, dryRun), actor, dryRun)
  }

  /** The first half of a create. */
  async admit(plural: string, object: any, dryRun = false) {
    const ask = async (route: Route) =>
      mergePatch(object, await this.ask(route, { operation: 'CREATE', object, dryRun }))
    if (plural === CLAIMS) return ask('claim')
    if (plural !== PVS || isTwin(object)) return object
    if (!isInScope(object)) return ask('validate')
    if (!this.webhook) throw new ApiError(500, { message: 'the webhook is down' })
    return ask('mutate')
  }

  async patch(actor: Actor, plural: string, key: string, patch: any, dryRun = false) {
    const { cluster } = this
    if (plural !== PVS) return cluster.patch(actor, plural, key, patch, dryRun)
    const oldObject = cluster.existing(plural, key, patch.metadata)
    const object = mergePatch(oldObject, patch)
    const matters =
      policyOf(object) !== policyOf(oldObject) ||
      (oldObject.spec.claimRef && !object.spec.claimRef) ||
      !isDeepStrictEqual(object.metadata.annotations, oldObject.metadata.annotations)
    const added = matters ? await this.ask('mutate', { operation: 'UPDATE', object, oldObject, dryRun }) : {}
    const annotations = { ...patch.metadata?.annotations, ...added.metadata?.annotations }
    const { resourceVersion } = oldObject.metadata
    const metadata = {
      ...patch.metadata,
      ...mergePatch({}, added.metadata ?? {}),
      annotations,
      resourceVersion,
    }
    return cluster.patch(actor, plural, key, { metadata, spec: { ...patch.spec, ...added.spec } }, dryRun)
  }

  async delete(actor: Actor, plural: string, key: string, preconditions?: object) {
    const oldObject = this.cluster.existing(plural, key, preconditions)
    const isRetained =
      oldObject.spec?.persistentVolumeReclaimPolicy === 'Retain' && !oldObject.metadata.deletionTimestamp
    if (plural === PVS && isInScope(oldObject) && (isRetained || hasFinalizer(oldObject))) {
      await this.ask('validate', { operation: 'DELETE', oldObject })
    }
    return this.cluster.delete(actor, plural, key, preconditions)
  }

  private async ask(route: Route, request: Omit<AdmissionRequest<any>, 'uid'>) {
    const review = { ...request, uid: 'review', userInfo: { username: 'someone' } }
    const { refusal, patch = {} } = (await this.webhook?.(route, review)) ?? {}
    if (refusal) throw new ApiError(403, { message: refusal.message })
    return patch
  }
}
