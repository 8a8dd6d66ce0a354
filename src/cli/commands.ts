// Every command, with its flags and its help.

import { abandon } from '../commands/abandon.ts'
import { adopt, type AdoptOptions } from '../commands/adopt.ts'
import { anchor } from '../commands/anchor.ts'
import { doctor } from '../commands/doctor/command.ts'
import { explain } from '../commands/explain.ts'
import { exportVolumes } from '../commands/export.ts'
import { history } from '../commands/history/command.ts'
import { list } from '../commands/list/command.ts'
import { SORT_VALUES } from '../commands/list/rows.ts'
import { purge } from '../commands/purge.ts'
import { claimNamed } from '../commands/restore/candidates.ts'
import { restore, type RestoreOptions } from '../commands/restore/command.ts'
import { serve } from '../commands/serve.ts'
import { stripFinalizers } from '../commands/strip-finalizers.ts'
import { teardown } from '../commands/teardown.ts'
import { undelete } from '../commands/undelete.ts'
import { OPTIONS, RULE_KEYS, variableOf, type ConfigKey } from '../config.ts'
import { CHANGING, CHOOSING, flag, IN_ONE_NAMESPACE, output, unclearChoice } from './flags.ts'
import { SOME_PV, type Definition } from './program.ts'
import { parseClaim, parseGrouping, parseMoment } from './values.ts'

const COMMON_KEYS: ConfigKey[] = ['install', 'requestTimeout']

export const COMMANDS: Definition[] = [
  {
    usage: 'list [volume...]',
    summary: 'Show what is kept, or what the install or another setting would change',
    examples: [
      'list',
      'list --all -n shop -o json',
      "list -n 'ci-*' --older-than 30d --sort-by size",
      'list --total-by label=team',
      'list --expire-after 30d    # preview a setting',
    ],
    keys: [...COMMON_KEYS, ...RULE_KEYS],
    flags: [
      output('wide'),
      ...CHOOSING,
      flag('--all', 'add the volumes in use, and every Delete PV that is not protected'),
      flag('--sort-by <column>', 'the order, smallest first')
        .choices(Object.keys(SORT_VALUES))
        .default('claim'),
      flag('--total-by <group>', 'sum up what is kept by namespace, class or label=KEY', parseGrouping),
      flag('--no-headers', 'leave out the headings'),
    ],
    run: list,
  },
  {
    usage: 'explain <pv>',
    summary:
      "Say whether a PV, or a NAMESPACE/CLAIM's, is managed, what deleting it would do, and what it waits for",
    examples: [`explain ${SOME_PV}`, 'explain shop/orders', 'explain volume/db-root -n shop'],
    keys: COMMON_KEYS,
    flags: [output(), IN_ONE_NAMESPACE],
    run: explain,
  },
  {
    usage: 'history [volume...]',
    summary: 'Show who deleted which claim, namespace or PV, when, and what became of the disk',
    examples: ['history -n shop', 'history --since 2h', 'history shop/orders -o json'],
    keys: COMMON_KEYS,
    flags: [output('wide'), ...CHOOSING, flag('--no-headers', 'leave out the headings')],
    run: history,
  },
  {
    usage: 'doctor',
    summary: 'Check the install and its volumes. Exits 1 on a fault',
    examples: ['doctor'],
    keys: COMMON_KEYS,
    flags: [output(), IN_ONE_NAMESPACE],
    run: doctor,
  },
  {
    usage: 'restore [pv...]',
    summary: "Give a PV's data back to a claim, even if the PV was deleted",
    examples: [
      `restore ${SOME_PV}`,
      `restore ${SOME_PV} --claim shop/orders-copy`,
      'restore shop/orders --reserve',
      'restore -n shop --all',
      'restore -n shop --all --replace --at 2h',
    ],
    keys: [...COMMON_KEYS, 'timeout'],
    flags: [
      IN_ONE_NAMESPACE,
      flag('--claim <namespace/name>', 'the claim to restore to, instead of the former one', parseClaim),
      flag('--all', "restore all of the namespace's claims").conflicts('claim'),
      flag(
        '--reserve',
        "only reserve the PV for the claim's name, so that GitOps can create the claim",
      ).conflicts('replace'),
      flag('--replace', 'swap out a claim that is in the way, keep its disk, and restart its pods'),
      flag(
        '--at <time>',
        'the disk that each claim had then: a time like 2030-01-31T09:00Z, or a duration ago',
        parseMoment,
      ),
      flag('--cancel', 'restore nothing, and lift the pin that an unfinished restore left').conflicts([
        'replace',
        'reserve',
        'at',
      ]),
      ...CHANGING,
    ],
    misuse(pvs, { all, namespace, claim, at }: RestoreOptions) {
      const isClear = all ? pvs.length === 0 && namespace : pvs.length > 0 || claim
      if (!isClear) return 'name a PV, or give --claim NAMESPACE/NAME, or -n NAMESPACE --all'
      if (pvs.length > 1 && claim) return '--claim takes one PV'
      return at && !pvs.every(claimNamed)
        ? '--at chooses a PV, so give --claim or --all in its place'
        : undefined
    },
    run: restore,
  },
  {
    usage: 'undelete [pv...]',
    summary: 'Make deleted PVs what they were before. Creates no claim',
    examples: [`undelete ${SOME_PV}`, 'undelete --all --since 10m', 'undelete -n shop --dry-run'],
    keys: [...COMMON_KEYS, 'timeout'],
    flags: [...CHOOSING, flag('--all', 'every deleted PV that the other flags allow'), ...CHANGING],
    misuse: unclearChoice,
    run: undelete,
  },
  {
    usage: 'purge [volume...]',
    summary: 'Delete tombstones and retained Volumes, and so destroy their disks',
    examples: ["purge -n 'ci-*' --older-than 30d", 'purge -l app=cache --dry-run', `purge --now ${SOME_PV}`],
    keys: [...COMMON_KEYS, 'timeout'],
    flags: [
      ...CHOOSING,
      flag('--all', 'everything kept that the other flags allow'),
      flag('--now', 'also end the reclaim delay, so that there is no undo'),
      flag(
        '--no-check',
        "skip the dry runs of the sweeper's writes, where a policy refuses them only to you",
      ),
      ...CHANGING,
    ],
    misuse: unclearChoice,
    run: purge,
  },
  {
    usage: 'export [pv...]',
    summary: 'Print PVs and claims that bind to the same disks in another cluster, or a rebuilt one',
    examples: [
      'export -n shop > shop.yaml',
      'export -n shop --hand-over > shop.yaml',
      'export shop/orders -o json',
    ],
    keys: COMMON_KEYS,
    flags: [
      ...CHOOSING,
      flag('--all', 'every PV that the other flags allow'),
      flag('--hand-over', 'also see to it that no clean-up here destroys the disks'),
      flag('--no-namespaces', 'leave out the namespaces, where the other cluster has them'),
      ...CHANGING,
    ],
    misuse: unclearChoice,
    run: exportVolumes,
  },
  {
    usage: 'teardown',
    summary: 'Free the disks of a cluster, or of namespaces, going for good. There is no undo',
    examples: ['teardown --dry-run', "teardown -n 'ci-*' --yes", 'teardown --all'],
    keys: COMMON_KEYS,
    flags: [
      ...CHOOSING,
      flag('--all', 'also the volumes that came with Retain, and pinned ones'),
      flag('--timeout <duration>', 'give up when nothing has moved for this long')
        .env(variableOf('timeout'))
        .default('5m'),
      ...CHANGING,
    ],
    run: teardown,
  },
  {
    usage: 'abandon <pv...>',
    summary: 'Give up a reclaim that cannot finish. The disk may leak',
    examples: [`abandon ${SOME_PV}`],
    keys: [...COMMON_KEYS, 'timeout'],
    flags: CHANGING,
    run: abandon,
  },
  {
    usage: 'adopt [pv...]',
    summary: 'Take over foreign, unproven or unmanaged PVs',
    examples: [`adopt ${SOME_PV}`, 'adopt -l velero.io/restore-name=recovery', 'adopt --all --dry-run'],
    keys: COMMON_KEYS,
    flags: [
      IN_ONE_NAMESPACE,
      flag('-l, --selector <labels>', 'the PVs with these labels'),
      flag('--all', 'every such PV that is not exempt'),
      ...CHANGING,
    ],
    misuse(pvs, { selector, all }: AdoptOptions) {
      const ways = [pvs.length > 0, selector, all].filter(Boolean)
      return ways.length === 1 ? undefined : 'name the PVs, or give one of -l and --all'
    },
    run: adopt,
  },
  {
    usage: 'serve',
    summary: 'Run the admission webhook and the sweeper',
    examples: ['serve --tls-cert-file tls.crt --tls-key-file tls.key --reclaim-delay 24h'],
    keys: (Object.keys(OPTIONS) as ConfigKey[]).filter(key => key !== 'timeout'),
    run: invocation => serve(invocation, stopSignal()),
  },
  {
    usage: 'anchor [object...]',
    summary:
      "Have the install's webhooks and policies go when its namespace does, and let the history name users",
    examples: ['anchor', 'anchor ValidatingAdmissionPolicy/volume-warden    # first wait for that one'],
    keys: [...COMMON_KEYS, 'timeout'],
    run: anchor,
  },
  {
    usage: 'strip-finalizers',
    summary: 'Stop an install, or remove what one has left, and let go of its PVs. Always exits 0',
    examples: [
      'strip-finalizers --install volume-warden/volume-warden',
      'strip-finalizers --drivers ebs.csi.aws.com',
    ],
    keys: [...COMMON_KEYS, 'drivers', 'provisioners', 'finalizer', 'clonePrefix', 'timeout'],
    flags: [flag('--if-gone', "do nothing while the install's Deployment exists")],
    run: (invocation, _, options) => stripFinalizers(invocation, options, stopSignal()),
  },
]

/** PID 1 has no default action for signals, so these must be asked for. */
function stopSignal(): AbortSignal {
  const stop = new AbortController()
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => stop.abort())
  return stop.signal
}
