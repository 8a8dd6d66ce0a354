// Gathers what the rules need to know about a PV. The webhook, the sweeper and the commands all ask here.

import type { Config } from '../config.ts'
import { keyOf, type Identity, type NamespacedName } from '../formats/wire.ts'
import type { Api } from '../kube/api.ts'
import { CLAIMS, CLASSES, NAMESPACES, PVS } from '../kube/resources.ts'
import type { Store } from '../kube/store.ts'
import { holds } from '../pv/model/holders.ts'
import { placeShownBy } from '../pv/model/origin.ts'
import { readPv } from '../pv/model/read-pv.ts'
import { readClaim, readNamespace, readStorageClass } from '../pv/model/read-surroundings.ts'
import { isSwitchedTwin, isTwin, standsForDeletedPv } from '../pv/model/role.ts'
import { isTerminating } from '../pv/model/scope.ts'
import type { PersistentVolume, PersistentVolumeClaim, StorageClassObject } from '../pv/model/shapes.ts'
import { livesOn, mayCarrySnapshots } from '../pv/model/snapshots.ts'
import { overlaps, sharerKeys } from '../pv/model/storage/identity.ts'
import { volumeName } from '../pv/model/twins.ts'
import type {
  Claim,
  Context,
  Facts,
  Namespace,
  Pv,
  Situation,
  Snapshot,
  StorageClass,
} from '../pv/model/views.ts'
import { endOfOrder } from '../pv/reclaim/in-place.ts'
import { mayGuardStorage } from '../pv/reclaim/newcomers.ts'
import { PROVISIONING, type Caches } from './caches.ts'
import { Evidence, type Surroundings } from './evidence.ts'

export async function readClusterId(api: Api): Promise<string> {
  const uid = (await api.find(NAMESPACES, { name: 'kube-system' }))?.metadata.uid
  if (!uid) throw new Error('the cluster has no namespace kube-system')
  return uid
}

export class Gatherer {
  /** The Situations of sharers, which every step on their disk asks for again. */
  private remembered = { changes: 0, situations: new WeakMap<Pv, { name: string; situation: Situation }>() }

  constructor(
    private readonly api: Api,
    readonly caches: Caches,
    readonly config: Config,
    private readonly clusterId: string,
    private readonly watched: Pick<Context, 'staleBefore' | 'rewoundAt'> = {
      staleBefore: -Infinity,
      rewoundAt: -Infinity,
    },
    private readonly evidence: Evidence = new Evidence(api, config),
  ) {}

  context(): Context {
    const { config, clusterId } = this
    const { staleBefore, rewoundAt } = this.watched
    return { config, clusterId, now: this.api.now(), staleBefore, rewoundAt }
  }

  cached(pv: Pv): Facts {
    const changes = this.caches.changesAroundPvs
    if (changes !== this.remembered.changes) this.remembered = { changes, situations: new WeakMap() }
    return this.factsOf(
      this.situationOf(pv),
      this.sharersOf(pv).map(other => this.rememberedSituationOf(other)),
    )
  }

  /** From the caches where they have an answer. */
  liveOnMiss(pv: Pv): Promise<Facts> {
    const cached = pv.claimRef && this.caches.claims.get(keyOf(pv.claimRef))
    const missed = pv.claimRef?.uid !== undefined && cached?.uid !== pv.claimRef.uid
    return missed ? this.fresh(pv) : this.completed(this.cached(pv))
  }

  /** With every claim that is known to concern the PV read from the API server. */
  async fresh(pv: Pv): Promise<Facts> {
    const name = this.nameInUse(pv)
    const suspects = [...(pv.claimRef ? [pv.claimRef] : []), ...this.situationOf(pv).holders]
    const distinct = new Map(suspects.map(claim => [keyOf(claim), claim]))
    const claims = await Promise.all([...distinct.values()].map(claim => this.claim(claim)))
    const holders = claims.filter(claim => claim !== undefined).filter(claim => holds(claim, pv, name))
    return this.completed({ ...this.cached(pv), holders, namesake: pv.claimRef && claims[0] })
  }

  /**
   * Reads what surrounds the PV, and each sharer that is leaving too, as the API server has it now. Returns
   * what joins that to the PVs that the cache holds at the moment of asking.
   */
  async confirm(pv: Pv, { toHandBack = false } = {}): Promise<(latest: Pv) => Facts> {
    const concerned = [pv, ...this.sharersOf(pv).filter(other => isTerminating(other) || isTwin(other))]
    const distinct = [...new Map(concerned.map(each => [whereabouts(each), each]))]
    const risksSnapshots =
      (toHandBack || standsForDeletedPv(pv) || endOfOrder(pv) !== undefined) &&
      concerned.some(each => mayCarrySnapshots(each, this.config))
    const [snapshots, ...places] = await Promise.all([
      risksSnapshots ? this.evidence.snapshots() : undefined,
      ...distinct.map(async ([place, each]) => [place, await this.evidence.around(each)] as const),
    ])
    const byPlace = new Map(places)
    const waiting = mayGuardStorage(pv) && { provisioning: await this.evidence.provisioning() }
    const situationOf = (each: Pv): Situation =>
      this.situationOf(each, byPlace.get(whereabouts(each)), snapshots)
    return latest => ({
      ...this.factsOf(situationOf(latest), this.sharersOf(latest).map(situationOf)),
      ...waiting,
    })
  }

  async pv(name: string): Promise<{ pv: Pv; object: PersistentVolume } | undefined> {
    const object = await this.api.find<PersistentVolume>(PVS, { name })
    return object && { pv: readPv(object, this.config), object }
  }

  async claim({ namespace, name }: NamespacedName): Promise<(Claim & Identity) | undefined> {
    const claim = await this.api.find<PersistentVolumeClaim>(CLAIMS, { namespace, name })
    return (
      claim && { ...readClaim(claim, this.config), resourceVersion: claim.metadata.resourceVersion ?? '' }
    )
  }

  async namespace(name: string, { live = false } = {}): Promise<Namespace | undefined> {
    const cached = live ? undefined : this.caches.namespaces.get(name)
    if (cached) return cached
    const namespace = await this.api.find(NAMESPACES, { name })
    return namespace && readNamespace(namespace)
  }

  sharersOf(pv: Pv): Pv[] {
    const located = this.located(pv)
    return this.caches.pvs
      .lookupAny(sharerKeys(located))
      .filter(other => other.uid !== pv.uid && overlaps(located, this.located(other)))
  }

  situationOf(
    pv: Pv,
    confirmed?: Surroundings,
    snapshots: Store<Snapshot> = this.caches.snapshots,
  ): Situation {
    const { claims, namespaces, classes, attachments, deleteFailures } = this.caches
    const name = this.nameInUse(pv)
    const located = this.located(pv)
    const local: Store<Claim> = confirmed?.claims ?? claims
    const namesake = pv.claimRef && local.get(keyOf(pv.claimRef))
    const elsewhere = confirmed
      ? claims.lookup(name).filter(claim => claim.namespace !== pv.claimRef?.namespace)
      : []
    const suspects = new Set([...local.lookup(name), ...elsewhere, ...(namesake ? [namesake] : [])])
    return {
      pv: located,
      holders: [...suspects].filter(claim => holds(claim, pv, name)),
      namesake,
      namespace: confirmed ? confirmed.namespace : pv.claimRef && namespaces.get(pv.claimRef.namespace),
      storageClass: confirmed ? confirmed.storageClass : classes.get(pv.className),
      attachments: (confirmed?.attachments ?? attachments).lookup(name),
      snapshots: snapshots.lookupAny(sharerKeys(located)).filter(each => livesOn(each, located, this.config)),
      deleteFailure: deleteFailures.lookup(pv.uid).toSorted((a, b) => b.time - a.time)[0],
    }
  }

  private rememberedSituationOf(pv: Pv): Situation {
    const name = this.nameInUse(pv)
    const known = this.remembered.situations.get(pv)
    if (known?.name === name) return known.situation
    const situation = this.situationOf(pv)
    this.remembered.situations.set(pv, { name, situation })
    return situation
  }

  private factsOf(situation: Situation, sharers: Situation[]): Facts {
    const provisioning = isSwitchedTwin(situation.pv) ? this.caches.claims.lookup(PROVISIONING) : []
    return Object.assign(situation, { sharers, provisioning })
  }

  /** Claims and attachments know a twin's disk by its original's name, unless another PV has taken that. */
  private nameInUse(pv: Pv): string {
    const name = volumeName(pv)
    return name !== pv.name && this.caches.pvs.get(name) ? pv.name : name
  }

  /** With the place that only its class shows, where it has none on record. */
  private located(pv: Pv, storageClass = this.caches.classes.get(pv.className)): Pv {
    if (pv.records.place !== undefined && pv.records.place === pv.place) return pv
    const place = placeShownBy(storageClass, pv)
    return place === undefined ? pv : { ...pv, place }
  }

  /** Fills the caches' misses. With no claim left, a missing namespace or class is just another thing that went. */
  private async completed(known: Facts): Promise<Facts> {
    const { namespaces, classes } = this.caches
    const { pv, holders } = known
    if (known.namespace && known.storageClass) return known
    const worthReading = holders.length > 0 || !namespaces.loaded || !classes.loaded
    const [namespace, storageClass] = await Promise.all([
      known.namespace ?? (worthReading && pv.claimRef ? this.namespace(pv.claimRef.namespace) : undefined),
      known.storageClass ?? (worthReading && pv.className ? this.storageClass(pv.className) : undefined),
    ])
    const located = this.located(pv, storageClass)
    const placed = located.place === pv.place ? known : { pv: located, sharers: this.cached(located).sharers }
    return { ...known, ...placed, namespace, storageClass }
  }

  private async storageClass(name: string): Promise<StorageClass | undefined> {
    const storageClass = await this.api.find<StorageClassObject>(CLASSES, { name })
    return storageClass && readStorageClass(storageClass)
  }
}

function whereabouts({ claimRef, className }: Pv): string {
  return `${claimRef?.namespace} ${className}`
}
