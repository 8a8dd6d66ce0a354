// The process behind least-admission.ts. It sweeps and answers between the messages `true` and `false`.

import { pino } from 'pino'
import { Api } from '../../src/kube/api.ts'
import { Credentials } from '../../src/kube/credentials.ts'
import { Recorder } from '../../src/kube/events.ts'
import { PVS } from '../../src/kube/resources.ts'
import { HttpTransport } from '../../src/kube/transport.ts'
import { notice } from '../../src/reasons.ts'
import { mirror } from '../sandbox/controller.ts'
import { startWebhook } from '../sandbox/other-webhook.ts'
import { bareSweeper } from './bare-sweeper.ts'

const { kubeconfig, ...certificates } = JSON.parse(process.argv[2])
const api = new Api(new HttpTransport(new Credentials({ kubeconfig, env: {} })), 60_000)
const recorder = new Recorder(api, pino({ level: 'silent' }))

function sweep() {
  const term = new AbortController()
  const pvs = mirror(api, PVS, term.signal)
  bareSweeper(api, pvs, term.signal)
  pvs.subscribe((now, gone) => {
    if (now || !gone.name.startsWith('pv-')) return
    const disk = { driver: gone.spec.csi.driver, handle: gone.spec.csi.volumeHandle }
    void recorder.report(PVS, gone, notice('Reclaimed', disk))
  })
  return term
}

let term: AbortController | undefined
process.on('message', on => (on ? (term = sweep()) : term?.abort()))
process.send!(await startWebhook(certificates, () => true))
