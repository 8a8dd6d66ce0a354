// The product's story, told with real kubectl on the sandbox. With --stay the cluster is left up to play with.

import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { stringify } from 'yaml'
import { CLASSES, PVS, VOLUMES } from '../../src/kube/resources.ts'
import { statefulSet } from './apps.ts'
import { BUNDLE } from './pod.ts'
import { run } from './processes.ts'
import { Sandbox } from './sandbox.ts'
import { until } from './waiting.ts'

const { stay } = parseArgs({ options: { stay: { type: 'boolean' } } }).values
const sandbox = await Sandbox.start({ ironcore: 'pruning', say: console.log })
console.log('Installing the chart with Helm ...')
await sandbox.install()
const annotations = { 'storageclass.kubernetes.io/is-default-class': 'true' }
await sandbox.api.patch(CLASSES, { name: 'delete' }, { metadata: { annotations } })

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
  statefulSet({ namespace: 'shop', name: 'db', replicas: 1 }),
]
writeFileSync(join(sandbox.folder, 'shop.yaml'), manifests.map(each => stringify(each)).join('---\n'))
const pod = () => sandbox.workloads.running('shop', 'db-0')

/** What `kubectl exec` would show, if the pod here were more than its mounts. */
async function readOrders() {
  console.log(`  db-0 reads orders.txt: ${(await pod()).read('orders.txt') ?? 'no such file'}`)
}

scene('A StatefulSet on a class whose policy is Delete. Here a disk is a folder.')
await show('kubectl apply -f shop.yaml')
const first = await pod()
first.write('orders.txt', '3 orders, 120 EUR')
await readOrders()
const [{ pv, disk }] = first.mounts
const lookAtDisk = `cat ${disk.replace(`${sandbox.folder}/`, '')}/orders.txt && echo`

async function deleteClaim() {
  await show('kubectl delete statefulset,pvc --all -n shop')
  await until('the PV is Released', async () => {
    return (await sandbox.api.find<any>(PVS, { name: pv })).status.phase === 'Released'
  })
}

scene('Its claim is deleted by mistake, and it is deployed again, on an empty disk.')
await deleteClaim()
await show('kubectl apply -f shop.yaml')
await readOrders()

scene('The old data is still there, and one command swaps it back in.')
await show('volume-warden list')
await show('volume-warden restore -n shop --all --replace --yes')
await readOrders()

scene('A PV in use cannot be deleted.')
await show(`kubectl delete pv ${pv}`, { fails: true })

scene('Once its claim has gone, it can. Its disk then waits a day in the trash.')
await deleteClaim()
await show(`kubectl delete pv ${pv}`)
await show('volume-warden list')
await show(`volume-warden undelete ${pv} --yes`)
await show(`kubectl get pv ${pv} -o name`)

scene('It is deleted again, and this time we do not wait.')
await show(`kubectl delete pv ${pv}`)
await show(lookAtDisk)
await show(`volume-warden purge --now ${pv} --yes`)
await until('the driver has deleted the disk', () => !existsSync(disk))
await show(lookAtDisk, { fails: true })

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
    `${programs}\n\nThe classes are "delete", the default, and "retain". The manifests and the disks are in ${sandbox.folder}`,
  )
} else {
  await sandbox.stop()
  process.exit()
}
