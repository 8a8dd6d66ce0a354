// The cache holds only what the rules read, and a twin is made from all of its original. So deleted PVs are also kept
// as the watch brought them, while there is room. That spares the API server two reads for each.

import { hasRole, isCommitted } from '../pv/model/role.ts'
import type { PersistentVolume } from '../pv/model/shapes.ts'
import type { Pv } from '../pv/model/views.ts'

/** In characters of JSON, which is over a thousand ordinary PVs. */
const ROOM = 4_000_000

export class WholePvs {
  private readonly texts = new Map<string, string>()
  private size = 0

  /** `pv` is the view of `object`. */
  saw(pv: Pv, object: PersistentVolume): void {
    this.forget(pv)
    if (!hasRole(pv, 'deleted') || isCommitted(pv)) return
    const text = JSON.stringify(object)
    if (this.size + text.length > ROOM) return
    this.texts.set(pv.uid, text)
    this.size += text.length
  }

  forget({ uid }: Pv): void {
    this.size -= this.texts.get(uid)?.length ?? 0
    this.texts.delete(uid)
  }

  /** In the latest version that was seen. */
  get({ uid }: Pv): PersistentVolume | undefined {
    const text = this.texts.get(uid)
    return text === undefined ? undefined : (JSON.parse(text) as PersistentVolume)
  }
}
