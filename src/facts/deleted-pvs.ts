// A twin is made from the whole PV, of which the cache holds only a view. The watch has just brought the rest.

import type { PersistentVolume } from '../pv/model/shapes.ts'
import { isTwin } from '../pv/model/twins.ts'
import type { Pv } from '../pv/model/views.ts'

/** In characters. Several hundred ordinary PVs. */
const ROOM = 2 * 1024 * 1024

/** The watch may lag. The late twin of such a PV leaves by itself, where one that is held or an heir would stay. */
function isPlainlyDeleted(pv: Pv): boolean {
  const isMarked = (pv.records.reclaiming ?? pv.records.kept ?? pv.settings.hold) !== undefined
  return pv.deletedAt !== undefined && !isMarked && !isTwin(pv)
}

/** The PVs that were deleted last, whole. What does not fit is read when it is needed. */
export class DeletedPvs {
  /** By uid, oldest first. */
  private readonly texts = new Map<string, string>()
  private size = 0

  note(pv: Pv, object: PersistentVolume): void {
    this.forget(pv.uid)
    if (!isPlainlyDeleted(pv)) return
    const text = JSON.stringify(object)
    this.texts.set(pv.uid, text)
    this.size += text.length
    for (const oldest of this.texts.keys()) {
      if (this.size <= ROOM) break
      this.forget(oldest)
    }
  }

  /** Only the very version that `pv` is a view of, and only once, so that a second try asks the server. */
  take(pv: Pv): PersistentVolume | undefined {
    const text = this.texts.get(pv.uid)
    this.forget(pv.uid)
    const object = text === undefined ? undefined : (JSON.parse(text) as PersistentVolume)
    return object?.metadata.resourceVersion === pv.resourceVersion ? object : undefined
  }

  private forget(uid: string): void {
    this.size -= this.texts.get(uid)?.length ?? 0
    this.texts.delete(uid)
  }
}
