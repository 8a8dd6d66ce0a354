// What all commands share: the global flags, the settings, and the way in which one is run.

import { parse } from 'node:path'
import { Command, Help, Option, type ParseOptionsResult } from 'commander'
import manifest from '../../package.json' with { type: 'json' }
import { clusterOf, type Invocation } from '../commands/invocation.ts'
import type { Terminal } from '../commands/terminal.ts'
import { flagOf, OPTIONS, parseConfig, variableOf, type ConfigKey } from '../config.ts'
import { messageOf } from '../errors.ts'
import { spellOutDryRun } from './flags.ts'
import { parseName, parseNames } from './values.ts'

export interface Definition {
  usage: string
  summary: string
  examples: readonly string[]
  /** The settings that it takes as flags. */
  keys: readonly ConfigKey[]
  flags?: readonly Option[]
  /** What is wrong with this combination of arguments and flags, if anything. */
  misuse?(names: string[], options: object): string | undefined
  /** Returns the exit code. */
  run(invocation: Invocation, names: string[], options: object): Promise<number>
}

/** For examples. It is whole, since a part of a name finds nothing. */
export const SOME_PV = 'pvc-7f3a9c2e-5b1d-4e8a-9c47-0d2f6b8e1a35'

const FIRST_STEPS = ['list', 'explain shop/orders', 'restore -n shop --all', `undelete ${SOME_PV}`, 'doctor']

class Program extends Command {
  override parseOptions(words: string[]): ParseOptionsResult {
    return super.parseOptions(spellOutDryRun(words))
  }
}

/** The command that runs leaves its result in process.exitCode. */
export function createProgram(definitions: readonly Definition[], terminal: Terminal): Command {
  const isPlugin = parse(process.argv[1] ?? '').name === 'kubectl-warden'
  const name = isPlugin ? 'kubectl warden' : 'volume-warden'
  const program = new Program(name)
    .description(manifest.description)
    .version(manifest.version)
    .option('--kubeconfig <file>', 'the kubeconfig to use (KUBECONFIG)', parseName)
    .option('--context <name>', 'the kubeconfig context to use (VOLUME_WARDEN_CONTEXT)', parseName)
    .option('--as <user>', 'act as this user or service account', parseName)
    .option('--as-group <group>', 'act as a member of this group; may be repeated', parseNames)
    .option('--as-uid <uid>', 'act with this uid', parseName)
    .exitOverride()
    .configureOutput({ outputError: text => terminal.say(text.trim().replaceAll('\n', ' ')) })

  const examplesOf = new Map<Command, readonly string[]>([[program, FIRST_STEPS]])
  program.configureHelp({
    showGlobalOptions: true,
    formatHelp(command, help) {
      const [usage, summary, ...flags] = Help.prototype.formatHelp.call(help, command, help).split('\n\n')
      const lines = examplesOf.get(command)?.map(example => `  ${name} ${example}`)
      return [usage, summary, ...(lines ? [`Examples:\n${lines.join('\n')}`] : []), ...flags].join('\n\n')
    },
  })

  for (const definition of definitions) {
    const { usage, summary, examples, keys, flags = [] } = definition
    const command = program.command(usage).description(summary)
    examplesOf.set(command, examples)
    for (const flag of [...flags, ...keys.map(settingFlag)]) command.addOption(flag)
    command.action(async () => {
      const misuse = definition.misuse?.(command.args, command.opts())
      if (misuse) command.error(`error: ${misuse}`)
      process.exitCode = await definition.run(invocationOf(command, terminal), command.args, command.opts())
    })
  }
  return program
}

function settingFlag(key: ConfigKey): Option {
  const { help, fallback } = OPTIONS[key]
  const description = `${help} (${fallback && `default ${fallback}; `}${variableOf(key)})`
  return new Option(`${flagOf(key)} <value>`, description).helpGroup('Settings:')
}

function invocationOf(command: Command, terminal: Terminal): Invocation {
  const { env } = process
  const sources = { flags: command.optsWithGlobals<Record<string, string | undefined>>(), env }
  const cluster = clusterOf(command.optsWithGlobals(), env)
  try {
    return { sources, config: parseConfig(sources), cluster, terminal }
  } catch (error) {
    return command.error(`error: ${messageOf(error)}`)
  }
}
