import { EXIT } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { formatLines, printNotice } from '../../output/print.ts';
import type { TextStyle } from '../../output/style.ts';
import { type Cell, formatTable } from '../../output/table.ts';
import { parseSince } from './usage.ts';

const DEFAULT_PERIOD_MS = 24 * 3_600_000;
const TYPE_TEXT_STYLES: Record<string, TextStyle> = {
  asked: 'yellow',
  failed: 'red',
  task_failed: 'red',
  finished: 'green',
  task_done: 'green',
  verdict: 'cyan',
};

function toEventRow({ time, address, type, message }: Result<'log'>['events'][number]): Cell[] {
  const date = new Date(time);
  const localTime = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString();
  return [
    localTime.slice(5, 16).replace('T', ' '),
    address,
    { text: type, textStyle: TYPE_TEXT_STYLES[type] },
    message,
  ];
}

export const logCommand = defineCommand<{ since?: number }>({
  usage: 'log',
  summary: 'list what has happened on every host: starts, questions, results, verdicts and keeps',
  options: [{ flags: '--since <time>', help: 'start at a date, or a duration ago (default: 24h)', parse: parseSince }],
  examples: ['fleet log --since 8h', 'fleet log --since 2027-01-31 --host build'],
  async run({ options: { since = Date.now() - DEFAULT_PERIOD_MS }, host, json, daemon, print }) {
    const log = await daemon.call('log', { host, since });
    await print(log, ({ events }) =>
      events.length === 0
        ? formatLines('Nothing has happened in that time.')
        : formatTable(['TIME', 'ADDRESS', 'EVENT', 'MESSAGE'], events.map(toEventRow)),
    );
    if (!json && log.omitted > 0) printNotice(`${log.omitted} older events are not shown.`);
    for (const { host: name, reason } of json ? [] : log.unavailable) printNotice(`${name} is not included: ${reason}`);
    return log.unavailable.length > 0 ? EXIT.partial : EXIT.done;
  },
});
