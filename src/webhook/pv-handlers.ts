// Gets the facts for a PV's admission, and asks the rules.

import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import type { Gatherer } from '../facts/gatherer.ts'
import { Reporter } from '../facts/reporter.ts'
import type { Freshness } from '../facts/watches.ts'
import { WithdrawnClaims } from '../facts/withdrawn-claims.ts'
import { inTurn, patched } from '../formats/merge-patch.ts'
import { SECOND } from '../formats/time.ts'
import type { Api } from '../kube/api.ts'
import type { Recorder } from '../kube/events.ts'
import { actionOf, actionOfCreate } from '../pv/admission/actions.ts'
import { admitCreate, isOursToAdmit } from '../pv/admission/create.ts'
import { admitDelete, objectionToEarlyDelete } from '../pv/admission/delete.ts'
import {
  changesWhatIsTrue,
  isManifest,
  keepWhatIsTrue,
  KUBECTL_PATCH,
  newClaimUid,
  type Change,
} from '../pv/admission/manifests.ts'
import {
  admitOptOut,
  admitRetain,
  admitSwitch,
  asksForRetain,
  checkClaimRef,
  checkValues,
  leavesRetain,
  objectionToUnmanagedSwitch,
  type UpdateVerdict,
} from '../pv/admission/update.ts'
import { auditFields } from '../pv/model/audit.ts'
import { objectionToPolicy } from '../pv/model/keeping.ts'
import { readPv } from '../pv/model/read-pv.ts'
import { recordsPatch } from '../pv/model/records.ts'
import { isManaged, isTwin } from '../pv/model/role.ts'
import type { PersistentVolume } from '../pv/model/shapes.ts'
import type { Facts, Pv } from '../pv/model/views.ts'
import { notice, type Notice } from '../reasons.ts'
import type { Verdict } from '../verdict.ts'
import { orRefuse } from './guard.ts'
import { announceNewcomer, CacheIsBehind } from './newcomers.ts'
import type { AdmissionRequest } from './review.ts'

type Request = AdmissionRequest<PersistentVolume>

const LIST_LIMIT = 6 * SECOND
/** For the watch to bring what a read has shown. */
const CATCH_UP = { tries: 20, pause: 100 }

export class PvHandlers {
  private readonly reporter: Reporter
  private readonly withdrawn: WithdrawnClaims

  constructor(
    private readonly parts: { api: Api; gatherer: Gatherer; freshness: Freshness; recorder: Recorder },
  ) {
    this.reporter = new Reporter(parts.recorder, () => parts.api.now())
    this.withdrawn = new WithdrawnClaims(parts.gatherer.caches.claims, () => parts.api.now())
  }

  async mutate(request: Request): Promise<Verdict> {
    const { operation, object, oldObject } = request
    const { config } = this.parts.gatherer
    if (!object) return {}
    if (operation === 'CREATE') return orRefuse(this.judgeCreate(readPv(object, config), request))
    return oldObject
      ? orRefuse(this.judgeWrite({ object, oldObject, before: readPv(oldObject, config) }, request))
      : {}
  }

  async validate(request: Request): Promise<Verdict> {
    const { operation, object, oldObject } = request
    const { config } = this.parts.gatherer
    const before = oldObject && readPv(oldObject, config)
    if (operation === 'CREATE' && object) return orRefuse(this.judgeStranger(readPv(object, config), request))
    if (operation !== 'DELETE' || !before) return {}
    if (!isManaged(before)) return isOursToAdmit(before) ? orRefuse(this.judgeEarlyDelete(before)) : {}
    const verdict = await orRefuse(this.judgeDelete(before, request))
    return audited(verdict, notice('PvDeleted', { pv: before.name }), before)
  }

  private async judgeStranger(pv: Pv, request: Request): Promise<Verdict> {
    const { gatherer } = this.parts
    if (isTwin(pv)) return {}
    await this.awaitPvs()
    const facts = gatherer.cached(pv)
    return { refusal: objectionToPolicy(facts) ?? (await this.checkStorage(facts, request)) }
  }

  private async judgeCreate(pv: Pv, request: Request): Promise<Verdict> {
    const { gatherer } = this.parts
    if (!isOursToAdmit(pv)) return this.judgeStranger(pv, request)
    await this.awaitPvs()
    const read = await gatherer.liveOnMiss(pv).catch(() => undefined)
    const facts = read ?? gatherer.cached(pv)
    const verdict = admitCreate(this.withdrawn.addTo(facts), read !== undefined, gatherer.context())
    const refusal = verdict.refusal ?? (await this.checkStorage(facts, request))
    return audited(refusal ? { ...verdict, refusal } : verdict, actionOfCreate(facts), pv)
  }

  /** Until the PVs are listed, no PV seems to share its storage. */
  private async awaitPvs(): Promise<void> {
    if (!this.parts.freshness.loaded) await this.listPvs()
  }

  private async checkStorage(facts: Facts, { dryRun = false }: Request): Promise<Notice | undefined> {
    const { api, gatherer } = this.parts
    for (let tries = 1; ; tries++) {
      try {
        return await announceNewcomer(
          { ...facts, sharers: gatherer.cached(facts.pv).sharers },
          dryRun,
          gatherer,
          api,
        )
      } catch (error) {
        if (!(error instanceof CacheIsBehind) || tries === CATCH_UP.tries) throw error
        await sleep(CATCH_UP.pause)
      }
    }
  }

  /** What a manifest has wrong is put right first, and the rest is judged as anyone's write. */
  private async judgeWrite(sent: Change, request: Request): Promise<Verdict> {
    const { gatherer } = this.parts
    const { before } = sent
    const manager = request.options?.fieldManager
    const mends = isManifest(manager) && isOursToAdmit(before)
    const mending = mends ? await this.mend(sent) : {}
    const change = { ...sent, object: patched(sent.object, mending.patch) }
    const pv = readPv(change.object, gatherer.config)

    await this.awaitPvs()
    const isUnguarded = pv.policy !== before.policy && !isManaged(before) && !isTwin(before)
    const refusal = isUnguarded ? objectionToUnmanagedSwitch(gatherer.cached(pv)) : undefined
    if (refusal) return { refusal }
    const proof = { patch: recordsPatch(pv, { checked: before.resourceVersion }) }
    // Kubernetes may act before the sweeper could put it back, so the admission policy wants proof that we have looked.
    const isFinal = isUnguarded && before.policy === 'Retain'
    if (!(isOursToAdmit(before) || (isTwin(before) && before.ofOurDriver))) return isFinal ? proof : {}

    const isBarePatch = manager === KUBECTL_PATCH && changesNothing(change)
    const verdict = inOneWrite(mending, await this.judgeUpdate(pv, before, isBarePatch, request))
    const result = { ...sent, object: patched(sent.object, verdict.patch) }
    // The admission policy cannot tell these from writes that came past us while we were down.
    const needsProof = mends
      ? changesWhatIsTrue(result)
      : manager === KUBECTL_PATCH && !isBarePatch && changesNothing(result)
    return audited(
      inOneWrite(verdict, needsProof || isFinal ? proof : {}),
      verdict.action ?? actionOf(pv, before),
      pv,
    )
  }

  private async mend(change: Change): Promise<Verdict> {
    const { namespace, name } = change.object.spec.claimRef ?? {}
    const isNews = namespace && name && newClaimUid(change)
    return keepWhatIsTrue(change, isNews ? await this.parts.gatherer.claim({ namespace, name }) : undefined)
  }

  private async judgeUpdate(
    pv: Pv,
    before: Pv,
    isBarePatch: boolean,
    request: Request,
  ): Promise<UpdateVerdict> {
    const { gatherer } = this.parts
    const values = checkValues(pv, before)
    if (values.refusal) return values
    if (leavesRetain(pv, before)) return this.judgeSwitch(pv, before, request)
    const retaining = asksForRetain(pv, before, isBarePatch)
      ? admitRetain(gatherer.cached(pv), gatherer.context())
      : {}
    const optOut = pv.settings.protect === before.settings.protect ? {} : admitOptOut(pv, gatherer.context())
    return inOneWrite(values, checkClaimRef(pv, before), retaining, optOut)
  }

  private async judgeSwitch(after: Pv, before: Pv, { userInfo, dryRun }: Request): Promise<UpdateVerdict> {
    const { gatherer } = this.parts
    const { settings, mistakes, skipReclaim, finalizers } = after
    const pv = { ...before, settings, mistakes, skipReclaim, finalizers }
    const user = userInfo?.username ?? ''
    // Most are turned down for their claim, which needs no list.
    let verdict = admitSwitch(await gatherer.fresh(pv), user, gatherer.context())
    if (!verdict.refusal && !verdict.overruled) {
      const [, factsOf] = await Promise.all([this.listPvs(), gatherer.confirm(pv, { toHandBack: true })])
      verdict = admitSwitch(factsOf(pv), user, gatherer.context())
    }
    if (verdict.overruled && !dryRun) await this.reporter.report(pv, verdict.overruled)
    return verdict
  }

  private async judgeDelete(pv: Pv, { userInfo }: Request): Promise<Verdict> {
    const { gatherer } = this.parts
    const cached = gatherer.cached(pv)
    const { pvs, claims, namespaces, classes } = gatherer.caches
    const isPlainTombstone = pv.phase === 'Released' && cached.holders.length === 0
    const trusted = isPlainTombstone && [pvs, claims, namespaces, classes].every(store => store.loaded)
    return admitDelete(trusted ? cached : await gatherer.fresh(pv), gatherer.context(), userInfo?.username)
  }

  private async judgeEarlyDelete(pv: Pv): Promise<Verdict> {
    const { gatherer } = this.parts
    await this.awaitPvs()
    return { refusal: objectionToEarlyDelete(await gatherer.liveOnMiss(pv), gatherer.context()) }
  }

  private async listPvs(): Promise<void> {
    const isLate = await Promise.race([
      this.parts.freshness.listPvs(),
      sleep(LIST_LIMIT, true, { ref: false }),
    ])
    if (isLate) throw new CacheIsBehind()
  }
}

/** The API server has noted the writer in `managedFields` by now, which is no change of the writer's. */
function changesNothing({ object, oldObject }: Change): boolean {
  const [now, old] = [object, oldObject].map(pv => [{ ...pv.metadata, managedFields: undefined }, pv.spec])
  return isDeepStrictEqual(now, old)
}

function inOneWrite(...verdicts: UpdateVerdict[]): UpdateVerdict {
  return verdicts.reduce((all, next) => ({
    ...all,
    ...next,
    patch: inTurn(all.patch, next.patch),
    warnings: next.warnings ? [...(all.warnings ?? []), ...next.warnings] : all.warnings,
  }))
}

/** A controller that is overruled at every reconcile changes nothing, and would drown the log. */
function audited(verdict: UpdateVerdict, action: Notice | undefined, pv: Pv): Verdict {
  if (verdict.overruled) return verdict
  return action ? { ...verdict, audit: { action, volume: auditFields(pv) } } : verdict
}
