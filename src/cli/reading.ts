// The commands that change nothing.

import { Option, type Command } from 'commander'
import type { ListOptions } from '../commands/list/command.ts'
import type { Format } from '../commands/output.ts'
import { RULE_KEYS } from '../config.ts'
import { choosing, inOneNamespace } from './flags.ts'
import type { Program } from './program.ts'
import { parseGrouping } from './values.ts'

const SORT_KEYS: ListOptions['sortBy'][] = ['name', 'state', 'claim', 'class', 'size', 'age', 'deadline']

export function defineReadingCommands(program: Program): void {
  const list = program.defineForOperators(
    {
      usage: 'list [volume...]',
      summary: 'Show what is kept, or what the install or another setting would change',
      keys: RULE_KEYS,
      examples: [
        'list',
        'list --all -n shop -o json',
        "list -n 'ci-*' --older-than 30d --sort-by size",
        'list --total-by label=team',
        'list --expire-after 30d    # preview a setting',
      ],
    },
    ['wide'],
  )
  choosing(list)
    .option('--all', 'add the volumes in use, and every Delete PV that is not protected')
    .addOption(
      new Option('--sort-by <column>', 'the order, smallest first').choices(SORT_KEYS).default('claim'),
    )
    .option('--total-by <group>', 'sum up what is kept by namespace, class or label=KEY', parseGrouping)
    .option('--no-headers', 'leave out the headings')
    .action((names: string[], options: ListOptions, command: Command) =>
      program.run(command, async call =>
        (await import('../commands/list/command.ts')).list(call, names, options),
      ),
    )

  const explain = program.defineForOperators({
    usage: 'explain <pv>',
    summary:
      "Say whether a PV, or a NAMESPACE/CLAIM's, is managed, what deleting it would do, and what it waits for",
    examples: ['explain pvc-7f3a', 'explain shop/orders', 'explain volume/db-root -n shop'],
  })
  inOneNamespace(explain).action((name: string, options: { output?: Format }, command: Command) =>
    program.run(command, async call => (await import('../commands/explain.ts')).explain(call, name, options)),
  )

  const doctor = program.defineForOperators({
    usage: 'doctor',
    summary: 'Check the install and its volumes. Exits 1 on a fault',
    examples: ['doctor'],
  })
  inOneNamespace(doctor).action((options: { output?: Format }, command: Command) =>
    program.run(command, async call => (await import('../commands/doctor/command.ts')).doctor(call, options)),
  )
}
