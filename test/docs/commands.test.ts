// Generates docs/commands.md from the command definitions. `npm test -- commands --update` rewrites that file.
import { format } from 'prettier';
import { expect, test } from 'vitest';
import type { CommandSpec, OptionSpec } from '../../apps/fleet-cli/command-line/command.ts';
import { COMMAND_GROUPS } from '../../apps/fleet-cli/commands/groups.ts';
import { GLOBAL_OPTIONS, parseUsage } from '../../apps/fleet-cli/command-line/usage.ts';
import { prettier } from '../../package.json';

const getCommandName = (spec: CommandSpec) => parseUsage(spec).words.join(' ');
const groups = COMMAND_GROUPS.map((group) => ({
  ...group,
  commands: group.commands.filter(({ isHidden }) => !isHidden),
}));

/** Escapes `<` and `*` outside code spans, where Markdown would interpret them. */
const escapeMarkdown = (text: string) =>
  text.replace(/`[^`]*`|[<*]/g, (found) => (found.length > 1 ? found : `\\${found}`));
const formatRow = (...cells: string[]) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;

function formatOptionTable(options: OptionSpec[] = []): string[] {
  const rows = options.map(({ flags, help, required, repeatable }) =>
    formatRow(
      `\`${flags}\``,
      [escapeMarkdown(help), required && 'required', repeatable && 'may be repeated'].filter(Boolean).join('; '),
    ),
  );
  return rows.length > 0 ? [[formatRow('Option', 'Description'), formatRow('-', '-'), ...rows].join('\n')] : [];
}

function formatSection(spec: CommandSpec): string[] {
  const { usage, summary, options, examples = [] } = spec;
  const sentence = `\`fleet ${usage}\`: ${escapeMarkdown(summary)}.`;
  return [
    `### ${getCommandName(spec)}`,
    sentence,
    ...formatOptionTable(options),
    ['```sh', ...examples, '```'].join('\n'),
  ];
}

function formatPage(): string {
  const formatLink = (spec: CommandSpec) => `[${getCommandName(spec)}](#${getCommandName(spec).replace(' ', '-')})`;
  return [
    '# Commands',
    '<!-- Generated from the command definitions by `npm test -- commands --update`. -->',
    'This page lists every command and option. `fleet help COMMAND` prints the same text for one command, for example\n`fleet help fan`. `fleet` without arguments opens [the dashboard](dashboard.md). The first command starts the daemon.\n[Scripting](scripting.md) describes addresses, exit codes and JSON output.',
    groups.map(({ heading, commands }) => `- ${heading}: ${commands.map(formatLink).join(', ')}`).join('\n'),
    'Every command accepts these options:',
    ...formatOptionTable(GLOBAL_OPTIONS),
    ...groups.flatMap(({ heading, commands }) => [`## ${heading}`, ...commands.flatMap(formatSection)]),
  ].join('\n\n');
}

test('every command has an example, and its examples use only options that it accepts', () => {
  for (const spec of groups.flatMap(({ commands }) => commands)) {
    const ownExamples = (spec.examples ?? []).flatMap(
      (line) => new RegExp(`fleet ${getCommandName(spec)}( [^|;&)]*|$|[;)])`).exec(line)?.[0] ?? [],
    );
    expect([getCommandName(spec), ownExamples.length > 0]).toEqual([getCommandName(spec), true]);
    const knownFlags = [...(spec.options ?? []), ...GLOBAL_OPTIONS].flatMap(({ flags }) => flags.split(/[ ,]+/));
    const usedFlags = ownExamples.flatMap(
      (line) =>
        line
          .split(' -- ')[0]!
          .replace(/"[^"]*"|'[^']*'/g, '')
          .match(/--[\w-]+/g) ?? [],
    );
    expect([getCommandName(spec), usedFlags.filter((flag) => !knownFlags.includes(flag))]).toEqual([
      getCommandName(spec),
      [],
    ]);
  }
});

test('docs/commands.md matches the command definitions', async () => {
  await expect(await format(formatPage(), { ...prettier, parser: 'markdown' })).toMatchFileSnapshot(
    '../../docs/commands.md',
  );
});
