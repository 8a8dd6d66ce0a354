// The product's story, told with real kubectl on the sandbox. With --stay the cluster is left up to play with.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { stringify } from 'yaml'
import { EVENTS, VOLUMES } from '../../src/kube/resources.ts'
import { statefulSet } from './apps.ts'
import { BUNDLE } from './pod.ts'
import { run } from './processes.ts'
import { Sandbox } from './sandbox.ts'
import { until } from './waiting.ts'

const { stay } = parseArgs({ options: { stay: { type: 'boolean' } } }).values
const sandbox = await Sandbox.start({ ironcore: 'pruning', say: console.log })
console.log('Installing the chart with Helm ...')
await sandbox.install()

const programs = `export KUBECONFIG=${sandbox.plane.kubeconfig} PATH="${sandbox.plane.bin}:$PATH"; volume-warden() { node ${BUNDLE} "$@"; }`

function scene(title: string) {
  console.log(process.stdout.isTTY && !process.env.NO_COLOR ? `\n\x1b[1m${title}\x1b[0m` : `\n== ${title}`)
}

/** Shows a command and runs it. The demo stops if it does not end as the story says. */
async function show(command: string, { fails = false } = {}) {
  console.log(`$ ${command}`)
  const env = { ...sandbox.env, PATH: process.env.PATH }
  const { code, stdout } = await run('bash', ['-c', `exec 2>&1; ${programs}; ${command}`], {
    cwd: sandbox.folder,
    env,
  })
  process.stdout.write(stdout.replace(/^(?=.)/gm, '  '))
  if ((code !== 0) !== fails) throw new Error(`that was meant to ${fails ? 'fail' : 'succeed'}`)
}

const manifests = [
  { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },
  statefulSet({ namespace: 'shop', name: 'db', replicas: 2 }),
]
writeFileSync(join(sandbox.folder, 'shop.yaml'), manifests.map(each => stringify(each)).join('---\n'))
const pods = () => Promise.all(['db-0', 'db-1'].map(name => sandbox.workloads.running('shop', name)))

/** What `kubectl exec` would show, if the pods here were more than their mounts. */
async function readOrders() {
  for (const pod of await pods()) {
    console.log(`  ${pod.name} reads orders.txt: ${pod.read('orders.txt') ?? 'no such file'}`)
  }
}

scene('A StatefulSet on a class whose policy is Delete. Here a disk is a folder.')
await show('kubectl apply -f shop.yaml')
const [first, second] = await pods()
first.write('orders.txt', '3 orders, 120 EUR')
second.write('orders.txt', '5 orders, 410 EUR')
await readOrders()

scene('GitOps prunes the namespace by mistake and creates it again. The pods start on empty disks.')
await show('kubectl delete namespace shop')
await show('kubectl apply -f shop.yaml')
await readOrders()
const [empty] = (await pods())[0].mounts

scene('The old data is still there, and the new claims say so.')
await until('both claims are told', async () => {
  const selection = { namespace: 'shop', fieldSelector: 'reason=ShadowsTombstone' }
  return (await sandbox.api.list(EVENTS, selection, event => event)).items.length === 2
})
await show('kubectl get events -n shop --field-selector reason=ShadowsTombstone -o custom-columns=:message')
await show('volume-warden list')

scene('One command swaps it back in.')
await show('volume-warden restore -n shop --all --replace --yes')
await readOrders()
await show('volume-warden list')

scene('A disk in use cannot be deleted.')
await show(`kubectl delete pv ${first.mounts[0].pv}`, { fails: true })

scene('Deleting a PV that no claim uses destroys its disk.')
const disk = empty.disk.replace(`${sandbox.folder}/`, '')
await show(`ls -d ${disk}/`)
await show(`kubectl delete pv ${empty.pv}`)
await show(`ls -d ${disk}/`, { fails: true })

scene("An IronCore Machine's Volumes outlive it, unless they are marked Delete.")
const scratch = { metadata: { labels: { 'volume-warden.io/reclaim-policy': 'Delete' } } }
const volumes = Object.entries({ root: {}, scratch }).map(([name, template]) => ({
  name,
  ephemeral: {
    volumeTemplate: {
      ...template,
      spec: { volumeClassRef: { name: 'fast' }, resources: { storage: '10Gi' } },
    },
  },
}))
const machine = {
  apiVersion: 'compute.ironcore.dev/v1alpha1',
  kind: 'Machine',
  metadata: { name: 'build-01' },
  spec: { machineClassRef: { name: 'small' }, volumes },
}
writeFileSync(join(sandbox.folder, 'machine.yaml'), stringify(machine))
const volumesNow = async () => (await sandbox.api.list<any>(VOLUMES, {}, each => each)).items
await show('kubectl apply -f machine.yaml')
await until(
  'both Volumes are claimed',
  async () => (await volumesNow()).filter(each => each.spec.claimRef).length === 2,
)
await show('kubectl get volumes -L volume-warden.io/reclaim-policy')
await show('kubectl delete machine build-01')
await until('one Volume is left, retained', async () =>
  (await volumesNow()).every(each => each.metadata.labels['volume-warden.io/retained']),
)
await show('volume-warden list')

if (stay) {
  scene('The cluster stays up until Ctrl-C. In another terminal:')
  console.log(
    `${programs}\n\nThe classes are "delete" and "retain". The manifests and the disks are in ${sandbox.folder}`,
  )
} else {
  await sandbox.stop()
  process.exit()
}
