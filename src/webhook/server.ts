import type { Server } from 'node:https'
import { setTimeout as sleep } from 'node:timers/promises'
import { fastify, type FastifyError, type FastifyInstance } from 'fastify'
import type { Logger } from 'pino'
import type { Gatherer } from '../facts/gatherer.ts'
import type { Freshness } from '../facts/watches.ts'
import type { KubeObject } from '../formats/wire.ts'
import type { History } from '../history/history.ts'
import { hearingPath, type Password } from '../history/password.ts'
import type { MachineObject, VolumeObject } from '../ironcore/model.ts'
import type { Api } from '../kube/api.ts'
import { auditLog, type Recorder } from '../kube/events.ts'
import type { PersistentVolume, PersistentVolumeClaim } from '../pv/model/shapes.ts'
import type { Verdict } from '../verdict.ts'
import { Bodies } from './body.ts'
import type { KeyPair } from './certificate.ts'
import { mutateClaim } from './claim-handler.ts'
import { hear } from './hearing.ts'
import { mutateMachine, mutateVolume, validateNamespace, validateVolume } from './ironcore-handlers.ts'
import { limitClients, MAX_BODY, TIMEOUTS } from './limits.ts'
import { Outcomes, type Observe } from './outcomes.ts'
import { PvHandlers } from './pv-handlers.ts'
import { kindIn, replyTo, ReviewReader, type AdmissionRequest, type Kind } from './review.ts'

/** After this long with no request, each connection that is in use has been told that it had its last reply. */
const DRAIN = 500

export interface WebhookParts {
  api: Api
  gatherer: Gatherer
  freshness: Freshness
  recorder: Recorder
  observe: Observe
  history?: History
  password?: Password
}

export class Webhook {
  readonly app: FastifyInstance<Server>
  private readonly bodies = new Bodies()
  private readonly reviews = new ReviewReader()
  private readonly outcomes: Outcomes
  private readonly audit: Logger
  private draining = false
  private wasAsked = false

  constructor(
    pair: KeyPair,
    private readonly parts: WebhookParts,
    private readonly log: Logger,
  ) {
    const { api, gatherer, freshness } = parts
    this.outcomes = new Outcomes(parts.observe, log)
    this.audit = auditLog(log)
    this.app = this.createServer(pair)
    this.app.get('/healthz', () => 'ok\n')
    this.app.get('/readyz', (_, reply) => {
      if (this.draining) return reply.code(503).send('stopping\n')
      // Until then we could not tell that a new PV is on storage that is being destroyed.
      return freshness.loaded ? reply.send('ok\n') : reply.code(503).send('listing the PVs\n')
    })

    const pvs = new PvHandlers(parts)
    this.route<PersistentVolume>('/mutate/persistentvolumes', 'PersistentVolume', request =>
      pvs.mutate(request),
    )
    this.route<PersistentVolume>('/validate/persistentvolumes', 'PersistentVolume', request =>
      pvs.validate(request),
    )
    this.route<PersistentVolumeClaim>('/mutate/persistentvolumeclaims', 'PersistentVolumeClaim', request =>
      mutateClaim(request, gatherer),
    )
    this.route<MachineObject>('/mutate/machines', 'Machine', request => mutateMachine(request, gatherer, api))
    this.route<VolumeObject>('/mutate/volumes', 'Volume', request => mutateVolume(request, gatherer, api))
    this.route<VolumeObject>('/validate/volumes', 'Volume', request => validateVolume(request, gatherer, api))
    this.route('/validate/namespaces', 'Namespace', request => validateNamespace(request, gatherer, api))
    // Until `anchor` has set their path, the history's entries have none.
    for (const path of ['/', hearingPath(':password')]) this.listen(path)
  }

  async close(): Promise<void> {
    this.draining = true
    do {
      this.wasAsked = false
      await sleep(DRAIN)
    } while (this.wasAsked)
    await this.app.close()
  }

  private createServer(pair: KeyPair): FastifyInstance<Server> {
    const { requestTimeout, keepAliveTimeout } = TIMEOUTS
    const app = fastify({
      https: { ...pair, ...TIMEOUTS },
      requestTimeout,
      keepAliveTimeout,
      connectionTimeout: keepAliveTimeout,
      bodyLimit: MAX_BODY,
      return503OnClosing: false,
    })
    app.addHook('onRequest', (request, reply, done) => {
      this.wasAsked ||= request.method === 'POST'
      this.outcomes.follow(request, reply)
      done()
    })
    limitClients(app)

    app.removeAllContentTypeParsers()
    app.addContentTypeParser('application/json', { parseAs: 'string' }, (_, text, done) => done(null, text))

    app.addHook('onSend', (_, reply, payload, done) => {
      if (this.draining) reply.header('connection', 'close')
      done(null, payload)
    })
    app.setErrorHandler<FastifyError>((error, request, reply) => {
      const { statusCode = 500, message } = error
      this.outcomes.set(request, error)
      return reply.code(statusCode).send({ statusCode, message })
    })
    return app
  }

  private route<Raw extends KubeObject>(
    path: string,
    kind: Kind,
    judge: (request: AdmissionRequest<Raw>) => Promise<Verdict>,
  ): void {
    this.app.post<{ Body: string | undefined }>(path, incoming =>
      this.bodies.parse(incoming.body ?? '', incoming.socket, async body => {
        const request = this.reviews.read<Raw>(kind, body)
        const verdict = await judge(request)
        this.note(kind, request, verdict)
        this.outcomes.set(incoming, verdict.refusal ? 'refused' : 'allowed')
        return replyTo(request, verdict)
      }),
    )
  }

  /** It allows everything, and answers alike whether or not it believes the caller. */
  private listen(path: string): void {
    const { history, password, gatherer } = this.parts
    this.app.post<{ Body: string | undefined; Params: { password?: string } }>(path, incoming =>
      this.bodies.parse(incoming.body ?? '', incoming.socket, body => {
        const kind = kindIn(body)
        const request = this.reviews.read<KubeObject>(kind, body)
        if (history && password?.is(incoming.params.password)) hear(kind, request, history, gatherer.config)
        this.outcomes.set(incoming, 'allowed')
        return Promise.resolve(replyTo(request, {}))
      }),
    )
  }

  /** Refusals and warnings are what someone will ask about later. The rest is routine. */
  private note(
    kind: Kind,
    request: AdmissionRequest<KubeObject>,
    { refusal, warnings, audit }: Verdict,
  ): void {
    const { operation, dryRun, userInfo, object, oldObject } = request
    const said = refusal ?? warnings?.[0]
    // A collection delete has no request.name.
    const { name, namespace } = (object ?? oldObject)?.metadata ?? {}
    const fields = {
      kind,
      namespace,
      name,
      operation,
      dryRun,
      user: userInfo?.username,
      allowed: !refusal,
      reason: said?.reason,
    }
    if (audit && !dryRun) {
      const { action, volume } = audit
      const message = refusal
        ? `Refused: ${refusal.message}`
        : [action, ...(warnings ?? [])].map(each => each.message).join(' ')
      this.audit.info({ ...fields, ...volume, reason: action.reason, verdict: said?.reason }, message)
    } else {
      this.log[said ? 'info' : 'debug'](fields, said?.message ?? 'admitted')
    }
  }
}
