import {
  formatCost,
  formatTokenCount,
  groupUsage,
  sumUsage,
  USAGE_GROUPINGS,
  type UsageGrouping,
} from '#arbiter/usage';
import { tryParseDuration } from '#protocol/duration';
import { FleetError } from '#protocol/errors';
import type { Usage } from '#protocol/views';
import { defineCommand } from '../../command-line/command.ts';
import { runBatch } from '../../command-line/pane-batch.ts';
import { parseChoice } from '../../input/arguments.ts';
import { formatLines } from '../../output/print.ts';
import { formatTable } from '../../output/table.ts';

const DAY_MS = 86_400_000;

/** Returns the time in ms. A date without a time means local midnight. */
export function parseSince(text: string, flag: string): number {
  const ageMs = /^\d+d$/.test(text) ? parseInt(text) * DAY_MS : tryParseDuration(text);
  const isoText = /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00` : /^\d{4}-\d\d-\d\dT/.test(text) ? text : '';
  const time = ageMs === undefined ? Date.parse(isoText) : Date.now() - ageMs;
  if (!Number.isNaN(time)) return Math.max(0, time);
  throw new FleetError(
    'usage',
    `${flag} cannot be "${text}"`,
    'Give a duration such as 12h or 30d, or a date such as 2027-01-31.',
  );
}

function toCells(key: string, usage: Usage): string[] {
  const counts = [usage.input_tokens, usage.cached_tokens, usage.output_tokens];
  return [key, ...counts.map(formatTokenCount), formatCost(usage.cost_usd)];
}

export const usageCommand = defineCommand<{ since?: number; by?: UsageGrouping }>({
  usage: 'usage',
  summary: 'show the tokens and cost of the agents on every host, including removed panes',
  options: [
    { flags: '--since <time>', help: 'count from a date, or from a duration ago', parse: parseSince },
    {
      flags: '--by <key>',
      help: 'group by agent (the default), fan, host or day',
      parse: (text) => parseChoice(text, USAGE_GROUPINGS, 'grouping'),
    },
  ],
  examples: ['fleet usage --since 7d --by day', 'fleet usage --by fan --host build'],
  async run(invocation) {
    const { options, daemon, print, suggest } = invocation;
    const { since = 0, by: grouping = 'agent' } = options;
    const hosts =
      invocation.host === undefined ? (await daemon.call('host.ls', {})).hosts : [{ name: invocation.host }];
    const { outcomes, exitCode } = await runBatch(invocation, hosts, async ({ name: host }) =>
      (await daemon.call('usage', { host, since })).rows.map((row) => ({ ...row, host })),
    );
    const rows = groupUsage(outcomes.flat(), grouping);
    const total = sumUsage(rows);
    await print({ rows, total }, () =>
      rows.length === 0
        ? formatLines('No agent has used tokens.')
        : formatTable(
            [grouping.toUpperCase(), 'INPUT', 'CACHED', 'OUTPUT', 'COST'],
            [...rows.map((row) => toCells(row.key ?? '-', row)), toCells('total', total)],
          ),
    );
    suggest(
      rows.length > 0 && total.cost_usd === null && 'For a missing cost, add the model to [prices] in config.toml.',
    );
    return exitCode;
  },
});
