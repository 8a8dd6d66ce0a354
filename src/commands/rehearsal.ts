// Dry runs of the sweeper's two writes, with the operator's credentials, to hear what other policies say of them.

import { randomUUID } from 'node:crypto'
import { messageOf, UserError } from '../errors.ts'
import { isStale } from '../kube/api.ts'
import { PVS } from '../kube/resources.ts'
import { ApiError } from '../kube/transport.ts'
import { isTwin } from '../pv/model/role.ts'
import type { PersistentVolume } from '../pv/model/shapes.ts'
import { twinFor } from '../pv/model/twin-object.ts'
import { volumeName } from '../pv/model/twins.ts'
import type { Pv } from '../pv/model/views.ts'
import { kindOf, rehearsalOfSwitch } from '../pv/reclaim/destruction.ts'
import type { Survey } from './survey.ts'

export class Rehearsals {
  private readonly passed = new Set<string>()

  constructor(private readonly survey: Survey) {}

  /** Fails if a write is refused. A PV that has changed meanwhile passes, as the purge reads it again. */
  async rehearse(pv: Pv): Promise<void> {
    if (isTwin(pv) && this.passed.has(kindOf(pv))) return
    const { api, gatherer } = this.survey
    const context = gatherer.context()
    const object = isTwin(pv) ? undefined : await api.find<PersistentVolume>(PVS, pv)
    if (object) {
      const twin = twinFor({ object, situation: gatherer.situationOf(pv) }, context, randomUUID())
      await api.create(PVS, twin, { dryRun: true }).catch(refused(pv, 'creating its twin'))
    }
    await api
      .patch(PVS, pv, rehearsalOfSwitch(pv, context), { dryRun: true })
      .then(() => this.passed.add(kindOf(pv)), refused(pv, 'the switch to Delete'))
  }
}

function refused(pv: Pv, what: string): (error: unknown) => void {
  return error => {
    if (isStale(error)) return
    if (!(error instanceof ApiError)) throw error
    throw new UserError(
      `${volumeName(pv)} is left alone, because a dry run of ${what} was refused: ${messageOf(error)}. ` +
        'Allow that write or, if it is refused only to you and not to volume-warden, add --no-check.',
    )
  }
}
