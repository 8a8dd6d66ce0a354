import { existsSync, readdirSync, readFileSync } from 'node:fs'
import t from 'tap'
import { ROOT } from '../sandbox/pod.ts'
import { resultOf, run, start, succeeded } from '../sandbox/processes.ts'
import { until } from '../sandbox/waiting.ts'

function childrenOf(parent: number | undefined) {
  return readdirSync('/proc').filter(
    pid => /^\d+$/.test(pid) && statusOf(pid).includes(`\nPPid:\t${parent}\n`),
  )
}

function statusOf(pid: string) {
  try {
    return readFileSync(`/proc/${pid}/status`, 'utf8')
  } catch {
    return ''
  }
}

t.test(
  'the demo tells its story, stays to be played with, and leaves nothing behind after Ctrl-C',
  async t => {
    const demo = start(process.execPath, ['--import=tsx', 'test/sandbox/demo.ts', '--stay'], { cwd: ROOT })
    const result = resultOf(demo)
    let output = ''
    demo.stdout!.on('data', text => (output += text))
    await until('the demo is over', () => output.includes('The classes are') || demo.exitCode !== null, {
      timeout: 240_000,
    })
    if (demo.exitCode !== null) throw new Error(JSON.stringify(await result))
    const orders = '3 orders, 120 EUR'
    t.same(output.match(/(?<=reads orders.txt: ).*/g), [orders, 'no such file', orders])
    t.match(output, /is in use by claim[^]*Trashed[^]*undelete[^]*3 orders[^]*purge --now[^]*No such file/)
    t.match(output, /volume\/build-01-root +Retained/)

    const [line, folder] = /^export KUBECONFIG=(.*)\/kubeconfig.*$/m.exec(output)!
    t.match(
      await succeeded(run('bash', ['-c', `${line}; kubectl get storageclass; volume-warden list`])),
      /retain[^]*build-01-root/,
    )

    const drill = `kubectl apply -f docs/drill.yaml && kubectl wait -n warden-drill pvc/data --for 'jsonpath={.status.phase}=Bound' --timeout 2m`
    await t.resolves(succeeded(run('bash', ['-c', `${line}; ${drill}`], { cwd: ROOT })))

    const children = childrenOf(demo.pid)
    t.ok(children.length >= 5)
    // To the demo alone, which is harder than a terminal's Ctrl-C: that reaches its children too.
    demo.kill('SIGINT')
    await until('every process has ended', () => children.every(pid => !/State:\t[^Z]/.test(statusOf(pid))))
    t.notOk(existsSync(folder))
  },
)
