import { stripVTControlCharacters } from 'node:util';
import { getWarnings } from '#client/fan-text';
import type { Result } from '#protocol/methods';
import { formatTruncatedList, sanitizeLine, sanitizeLines } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatLines, formatSanitizedLines } from '../../output/print.ts';
import { createStyler } from '../../output/style.ts';
import { toVerdictCell } from '../../output/verdict.ts';

const MAX_PRINTED_TESTS = 10;

function formatTests({ tests, passes }: Result<'why'>): string[] {
  if (!tests) return [];
  const lists: [label: string, names: string[]][] = [
    ['fixed', tests.fixed],
    ['broken', tests.broken],
    ['failing on the base too', tests.failing],
    ['excused, because they are as flaky on the base', tests.excused],
    ["new, and failing on the base's source", tests.failing_on_base],
    ['added', tests.added],
    ['skipped', tests.skipped],
    [passes > 0 ? 'removed' : 'removed or not reached', tests.removed],
  ];
  const quote = (name: string): string => `"${name}"`;
  const renames = tests.renamed.map(({ from, to }) => `${quote(from)} to ${quote(to)}`);
  return [...lists.map(([label, names]) => ({ label, items: names.map(quote) })), { label: 'renamed', items: renames }]
    .filter(({ items }) => items.length > 0)
    .map(({ label, items }) => `tests ${label}: ${formatTruncatedList(items, MAX_PRINTED_TESTS)}`);
}

function formatExplanation(row: Result<'why'>): string {
  const { name, reason, flags, flag_details, check, host, output, output_of } = row;
  const style = createStyler(process.stdout);
  const { text, textStyle } = toVerdictCell(row);
  const heading = `A failed run of ${output_of === 'base' ? 'the base' : name} on ${host}:`;
  const clearedFlags = flag_details
    .filter(({ severity }) => severity === 'cleared')
    .map((flag) => `${flag.text} (accepted: the new expectation fails on the base's source)`);
  const summary =
    formatLines(`${sanitizeLine(name)} is ${style(textStyle, text)}: ${sanitizeLine(reason)}`) +
    formatSanitizedLines(
      check !== null && `  check: ${check}`,
      ...[...formatTests(row), ...flags, ...clearedFlags, ...getWarnings(row)].map((note) => `  ${note}`),
    );
  if (output === null) return summary + formatLines(output_of === 'base' && 'No run of the base has failed beside it.');
  const plainOutput = sanitizeLines(stripVTControlCharacters(output).replace(/\r\n?/g, '\n'));
  return summary + formatLines('', style('dim', sanitizeLine(heading))) + plainOutput;
}

export const whyCommand = defineCommand<{ base?: boolean }>({
  usage: 'why <attempt>',
  summary: "explain an attempt's verdict, and print the output of a failed run",
  options: [{ flags: '--base', help: 'print a failed run of the base instead' }],
  examples: ['fleet why fix-flaky-test/gemini', 'fleet why fix-flaky-test/codex --base'],
  progressText: 'reading the attempt',
  async run({ args: [attempt = ''], options, host, daemon, print, suggest }) {
    const row = await daemon.call('why', { host, origin: getCallerOrigin(), attempt, base: options.base });
    await print(row, formatExplanation);
    if (row.files.length > 0)
      suggest(`Read it with \`fleet diff ${row.address}\`, or follow up with \`fleet send ${row.address} TEXT\`.`);
  },
});
