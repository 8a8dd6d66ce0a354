// Makes the write that a step asks for, and says so.

import { randomUUID } from 'node:crypto'
import { messageOf } from '../errors.ts'
import type { Gatherer } from '../facts/gatherer.ts'
import type { Reporter } from '../facts/reporter.ts'
import type { Freshness } from '../facts/watches.ts'
import { formatTime, SECOND } from '../formats/time.ts'
import type { MergePatch } from '../formats/wire.ts'
import { labelsToKeep } from '../history/askers.ts'
import { OURSELVES } from '../history/entry.ts'
import type { History } from '../history/history.ts'
import { sightingOf } from '../history/sightings.ts'
import { ignore, type Api } from '../kube/api.ts'
import type { Recorder } from '../kube/events.ts'
import { CLAIMS, PVS } from '../kube/resources.ts'
import { subjectOf } from '../pv/model/audit.ts'
import { readPv } from '../pv/model/read-pv.ts'
import { needsRegistering } from '../pv/model/registration.ts'
import { isTwin } from '../pv/model/role.ts'
import { RESTORED_AT, RESTORED_FROM } from '../pv/model/settings.ts'
import type { PersistentVolume } from '../pv/model/shapes.ts'
import type { Step, Write } from '../pv/model/steps.ts'
import { replacementFor, savedInto, twinFor } from '../pv/model/twin-object.ts'
import type { Claim, Facts, Pv } from '../pv/model/views.ts'
import { deletionTime } from '../pv/reclaim/deadline.ts'
import { kindOf } from '../pv/reclaim/destruction.ts'
import { traitsOf, type Notice, type Reason } from '../reasons.ts'

export interface SweeperParts {
  api: Api
  gatherer: Gatherer
  freshness: Freshness
  recorder: Recorder
  countReclaim: (result: Reason, age: number) => void
  /** Outside an install there is nowhere to keep one. */
  history?: History
}

/** How long we give a write to come back through the watch, and trust a rehearsal. */
const A_MOMENT = 5 * SECOND

export class PvWriter {
  /** When we last wrote to one version of a PV, oldest first. Until the cache moves on, there is nothing to judge. */
  private readonly written = new Map<string, number>()
  private readonly rehearsed = new Map<string, number>()

  constructor(
    private readonly parts: SweeperParts,
    private readonly reporter: Reporter,
  ) {}

  /** When to look again, if the step would only repeat a write that is on its way back to us. */
  pendingUntil(step: Step, pv: Pv): number | undefined {
    const time =
      this.recent(this.written, versionOf(step, pv)) ?? this.recent(this.written, versionOf(undefined, pv))
    return time === undefined ? undefined : time + A_MOMENT
  }

  async perform(step: Write, facts: Facts): Promise<void> {
    const { api, recorder, history } = this.parts
    const { pv } = facts
    const subject = subjectOf(pv)
    switch (step.do) {
      case 'edit':
        // A warning that was lost would have warned nobody, so it goes first.
        if (step.notice?.type === 'Warning') await recorder.record(PVS, subject, step.notice)
        await this.update(step.target ?? pv, step.patch)
        if (step.notice?.type === 'Normal') await recorder.report(PVS, subject, step.notice)
        break
      case 'rebind':
        await this.update(pv, step.patch)
        await this.wake(step.claim, pv, step.notice)
        break
      case 'expire':
        history?.hear(pv.uid, { user: OURSELVES, cause: step.notice.reason })
        await api.delete(PVS, pv)
        await recorder.report(PVS, subject, step.notice)
        break
      case 'createTwin':
        await this.createTwin(facts)
        break
      case 'handOver':
        await this.handOver(step.target, step.patch, facts)
        break
      case 'commit':
        await this.rehearse(step.rehearsal.twin, step.rehearsal.patch)
        await this.update(pv, step.patch)
        recorder.note(PVS, subject, step.notice)
        break
      case 'switch':
        await this.update(step.target, step.patch)
        break
      case 'callOff':
        await this.update(step.target, step.patch)
        if (step.notice) await recorder.report(PVS, subject, step.notice)
        break
      case 'release':
        await this.release(pv, step)
        break
      case 'deleteTwin':
        await api.delete(PVS, pv)
        break
    }
    this.remember(this.written, versionOf(step, pv))
  }

  private update(pv: Pv, patch: MergePatch): Promise<unknown> {
    const { api, freshness } = this.parts
    return freshness.write(() => api.update(PVS, pv, patch))
  }

  private async release(pv: Pv, { target, patch, outcome }: Extract<Step, { do: 'release' }>): Promise<void> {
    const disk = outcome && traitsOf(outcome.reason).disk
    if (outcome) {
      await (disk === 'left' ? this.reporter.record(pv, outcome) : this.reporter.report(pv, outcome))
    }
    await this.update(target ?? pv, patch)
    if (disk === 'destroyed') this.parts.history?.saw(sightingOf('Reclaimed', pv))
    if (disk === 'left' && outcome) this.parts.history?.saw(sightingOf(outcome.reason, pv))
    const context = this.parts.gatherer.context()
    if (disk && !target) this.parts.countReclaim(outcome.reason, context.now - deletionTime(pv, context))
  }

  /** Left alone, the binder looks at a waiting claim only every 15 seconds. So this may fail. */
  private async wake(claim: Claim, pv: Pv, news: Notice): Promise<void> {
    const { api, recorder } = this.parts
    const annotations = { [RESTORED_FROM]: pv.name, [RESTORED_AT]: formatTime(api.now()) }
    await api.patch(CLAIMS, claim, { metadata: { uid: claim.uid, annotations } }).catch(() => {})
    await recorder.report(CLAIMS, { ...claim, fields: subjectOf(pv).fields }, news)
  }

  private async createTwin(facts: Facts): Promise<void> {
    const { api, gatherer } = this.parts
    // Kubernetes takes its own finalizer off a deleted PV just now. A twin is harmless, so any version will do.
    const object = await this.objectOf(facts.pv)
    if (object?.metadata.uid !== facts.pv.uid) return
    const original = { object, situation: { ...facts, pv: readPv(object, gatherer.config) } }
    // The cache has no labels, and this is the last time that we read them.
    const labels = labelsToKeep(object.metadata)
    if (!isTwin(facts.pv)) {
      this.parts.history?.saw(sightingOf('Deleted', facts.pv, { at: facts.pv.deletedAt, labels }))
    }
    const context = gatherer.context()
    const twin = isTwin(facts.pv)
      ? replacementFor(original.object, context)
      : twinFor(original, context, randomUUID())
    const created = await api.create(PVS, twin).catch(ignore(409)).catch(refusedTwin)
    if (created) return

    const name = twin.metadata.name ?? ''
    const namesake = await api.find<PersistentVolume>(PVS, { name })
    if (namesake && !isTwin(readPv(namesake, gatherer.config))) {
      throw new Error(`the twin's name is taken by PV ${name}`)
    }
  }

  /** What is saved must be the very version that was judged. */
  private async handOver(twin: Pv, patch: MergePatch, situation: Facts): Promise<void> {
    const object = await this.objectOf(situation.pv)
    if (object?.metadata.resourceVersion !== situation.pv.resourceVersion) return
    await this.update(twin, savedInto(twin, { object, situation }, this.parts.gatherer.context(), patch))
  }

  /** The watch may not show an undelete yet, and the removal of a stray twin would unregister the disk again. */
  private async objectOf(pv: Pv): Promise<PersistentVolume | undefined> {
    const { api, gatherer } = this.parts
    const seen = needsRegistering(pv, gatherer.config) ? undefined : gatherer.caches.wholePvs.get(pv)
    return seen ?? api.find<PersistentVolume>(PVS, pv)
  }

  /** Another policy may refuse the switch, and after the commit it would be too late to restore. */
  private async rehearse(twin: Pv, patch: MergePatch): Promise<void> {
    const { api } = this.parts
    const kind = kindOf(twin)
    if (this.recent(this.rehearsed, kind) !== undefined) return
    await api.patch(PVS, twin, patch, { dryRun: true }).catch(refusedTwin)
    this.remember(this.rehearsed, kind)
  }

  /** A key keeps its place in a Map, so it keeps its first time too. */
  private remember(times: Map<string, number>, key: string): void {
    if (!times.has(key)) times.set(key, this.parts.api.now())
  }

  private recent(times: Map<string, number>, key: string): number | undefined {
    const now = this.parts.api.now()
    for (const [each, time] of times) {
      if (now < time + A_MOMENT) break
      times.delete(each)
    }
    return times.get(key)
  }
}

/** What a step replaces: a version of its target, or the want of a twin. */
function versionOf(step: Step | undefined, pv: Pv): string {
  const { uid, resourceVersion } = (step && 'target' in step && step.target) || pv
  return step?.do === 'createTwin' ? `twin of ${uid}` : `${uid} ${resourceVersion}`
}

function refusedTwin(error: unknown): never {
  throw new Error(`the API server did not take its twin: ${messageOf(error)}`, { cause: error })
}
