import { Command, CommanderError, type HelpConfiguration, Option } from 'commander';
import { LOCAL_HOST } from '#protocol/address';
import { EXIT, FleetError } from '#protocol/errors';
import { formatJson } from '#protocol/text';
import { VERSION } from '#protocol/version';
import type { CommandGroup, CommandSpec, Invocation, OptionSpec } from '../command-line/command.ts';
import { createUnknownCommandError, createUsageError } from '../command-line/usage-error.ts';
import { getCommandName, GLOBAL_OPTIONS, parseUsage } from '../command-line/usage.ts';
import { runWithHostAutoAdd } from '../commands/hosts/auto-add.ts';
import { LocalDaemonClient } from '../daemon/local-client.ts';
import { isInteractive } from '../input/terminal.ts';
import { printError, printNotice, writeStdout } from '../output/print.ts';
import { showProgress } from '../output/progress.ts';
import { createStyler } from '../output/style.ts';

const PROGRAM_EXAMPLES = [
  'fleet demo       # a tour that needs no agent',
  'fleet fan "fix flaky test" --agents claude,codex',
  'fleet            # the dashboard',
  'fleet help fan   # options and examples',
];

const formatBold = (text: string): string => createStyler(process.stdout)('bold', text);

const formatExamples = (examples: string[]): string =>
  `\n${formatBold('Examples:')}\n${examples.map((line) => `  ${line}`).join('\n')}`;

const HELP_LAYOUT: HelpConfiguration = {
  showGlobalOptions: true,
  minWidthToWrap: 20,
  styleTitle: formatBold,
  // Omits the arguments, which would leave too little width for the summaries.
  subcommandTerm: (command) => command.name(),
};

/** Returns the command that `words` name. If a word is unknown, returns the deepest match and that word. */
function findSubcommand(program: Command, words: string[]): { command: Command; unknown?: string } {
  let command = program;
  for (const word of words) {
    if (command.commands.length === 0) break;
    const next = command.commands.find((known) => known.name() === word);
    if (!next) return { command, unknown: word };
    command = next;
  }
  return { command };
}

/** Marks text that only resembles an option, such as "-v is broken". No argument can contain a NUL. */
const TEXT_MARKER = '\0';
const markText = (arg: string): string => (/^-[^=]*\s/.test(arg) ? TEXT_MARKER + arg : arg);

function unmarkText<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(unmarkText) as Value;
  return (typeof value === 'string' ? value.replace(TEXT_MARKER, '') : value) as Value;
}

type InvocationContext = Pick<Invocation<never>, 'groups' | 'afterDashes'>;

async function invokeCommand(
  spec: CommandSpec,
  command: Command,
  { groups, afterDashes }: InvocationContext,
): Promise<number> {
  const entries = Object.entries(command.optsWithGlobals()).map(([key, value]) => [key, unmarkText(value)]);
  const { host, json = false, ...options } = Object.fromEntries(entries) as { host?: string; json?: boolean };
  if (spec.hostUnsupportedHint && host !== undefined && host !== LOCAL_HOST) {
    throw new FleetError('usage', `\`fleet ${getCommandName(spec)}\` takes no --host`, spec.hostUnsupportedHint);
  }
  if (spec.progressText) showProgress(spec.progressText);
  const invocation: Invocation<never> = {
    args: unmarkText(command.args),
    afterDashes,
    options: options as never,
    host,
    json,
    daemon: new LocalDaemonClient(),
    groups,
    print: async (document, describe) => writeStdout(json ? `${formatJson(document)}\n` : await describe(document)),
    suggest(text) {
      if (text && !json && process.stdout.isTTY) printNotice(text);
    },
  };
  return (await runWithHostAutoAdd(invocation.daemon, () => spec.run(invocation))) ?? EXIT.done;
}

function createOption({ flags, help, required, repeatable, parse }: OptionSpec): Option {
  const option = new Option(flags, help).makeOptionMandatory(required ?? false);
  if (repeatable) return option.argParser((text, previous?: string[]) => [...(previous ?? []), text]);
  return parse ? option.argParser((text) => parse(unmarkText(text), option.long ?? flags)) : option;
}

function addCommand(program: Command, group: CommandGroup, spec: CommandSpec): Command {
  const { words, args } = parseUsage(spec);
  const [first = '', second] = words;
  const parent = second
    ? (program.commands.find((known) => known.name() === first) ??
      program.command(first).description(group.parents?.[first] ?? ''))
    : program;
  const command = parent
    .command([second ?? first, ...args].join(' '), { hidden: spec.isHidden })
    .description(spec.summary);
  // For a command that also has subcommands, such as `lock`, commander would print both forms on one line.
  if (args.length > 0) command.usage(['[options]', ...args].join(' '));
  for (const option of spec.options ?? []) command.addOption(createOption(option));
  const { examples } = spec;
  if (examples) command.addHelpText('after', () => formatExamples(examples));
  return command;
}

/** Removes the global options before the command name. */
function withoutGlobals(argv: string[]): string[] {
  const [first = ''] = argv;
  if (first === '--host' && argv.length > 1) return withoutGlobals(argv.slice(2));
  return first === '--json' || first.startsWith('--host=') ? withoutGlobals(argv.slice(1)) : argv;
}

async function main(argv: string[], groups: CommandGroup[]): Promise<number> {
  let exitCode: number = EXIT.done;
  const words = withoutGlobals(argv);
  const dashesIndex = argv.indexOf('--');
  const afterDashes = dashesIndex < 0 ? undefined : argv.slice(dashesIndex + 1);
  const specs = groups.flatMap(({ commands }) => commands);
  const program = new Command('fleet')
    .description('Run coding agents on your machines, watch one inbox, and compare what they did.')
    .configureHelp(HELP_LAYOUT)
    .helpOption('-h, --help', 'show this help')
    .addHelpText('after', () => formatExamples(PROGRAM_EXAMPLES))
    .configureOutput({ outputError: () => {}, writeOut: (text) => void writeStdout(text) })
    .exitOverride();
  for (const { flags, help } of GLOBAL_OPTIONS) program.option(flags, help);
  // Declare only the named command: declaring all of them takes longer than most commands run.
  const isNamed = (spec: CommandSpec): boolean => parseUsage(spec).words[0] === words[0];
  const isKnownCommand = specs.some(isNamed);
  // After a command name, `--version` belongs to that command, as in `fleet run node --version`.
  if (!isKnownCommand) program.version(VERSION, '-v, --version', 'print the version');
  for (const group of groups) {
    program.commandsGroup(`${group.heading}:`);
    for (const spec of isKnownCommand ? group.commands.filter(isNamed) : group.commands) {
      const command = addCommand(program, group, spec);
      command.action(async () => void (exitCode = await invokeCommand(spec, command, { groups, afterDashes })));
    }
  }
  program
    .command('help [command...]')
    .description('show the options and examples of a command')
    .action((commandWords: string[]) => {
      const { command, unknown } = findSubcommand(program, commandWords);
      if (unknown !== undefined)
        throw createUnknownCommandError(unknown, command === program ? [] : [command.name()], specs);
      command.help();
    });

  try {
    await program.parseAsync(argv.map(markText), { from: 'user' });
    return exitCode;
  } catch (cause) {
    if (cause instanceof CommanderError && cause.exitCode === 0) return EXIT.done;
    if (cause instanceof CommanderError && cause.code === 'commander.help') return EXIT.usage;
    const error =
      cause instanceof CommanderError
        ? createUsageError(cause.message.replaceAll(TEXT_MARKER, ''), words, specs)
        : FleetError.from(cause);
    printError(error, { json: argv.slice(0, dashesIndex < 0 ? undefined : dashesIndex).includes('--json') });
    return error.exitCode;
  }
}

/** Without a command, runs `dashboard`, or `status` if there is no usable terminal. */
function withDefaultCommand(argv: string[]): string[] {
  if (withoutGlobals(argv).length > 0) return argv;
  const canDraw = argv.length === 0 && isInteractive() && process.env.TERM !== 'dumb';
  return [canDraw ? 'dashboard' : 'status', ...argv];
}

/** Runs the command in `process.argv`, and exits. */
export async function runProgram(groups: CommandGroup[]): Promise<never> {
  const code = await main(withDefaultCommand(process.argv.slice(2)), groups);
  // Waits until pending output has been written to a pipe.
  await writeStdout('');
  process.exit(code);
}
