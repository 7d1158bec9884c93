import type { AuditEntry } from '#protocol/methods/access';
import { defineCommand } from '../../command-line/command.ts';
import { parseCount } from '../../input/arguments.ts';
import { formatLines } from '../../output/print.ts';
import { type Cell, formatTable } from '../../output/table.ts';

const DEFAULT_LINES = 50;

function toAuditRow({ at, kind, by, pane, detail }: AuditEntry): Cell[] {
  const time = new Date(at);
  const local = new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString();
  const textStyle = kind === 'denied' ? 'red' : undefined;
  return [local.slice(0, 19).replace('T', ' '), { text: kind, textStyle }, by, pane ?? '-', detail];
}

export const auditCommand = defineCommand<{ lines?: number }>({
  usage: 'audit [pane]',
  summary: 'list denied requests, grants, and actions of panes on other panes (input text is not logged)',
  options: [
    {
      flags: '--lines <count>',
      help: `number of newest entries to show (default: ${DEFAULT_LINES})`,
      parse: parseCount,
    },
  ],
  examples: ['fleet audit', 'fleet audit lead --lines 500', 'fleet audit --host build --json'],
  async run({ args: [pane], options, host, daemon, print, suggest }) {
    const result = await daemon.call('audit', { host, pane, limit: options.lines ?? DEFAULT_LINES });
    await print(result, ({ entries }) =>
      entries.length === 0
        ? formatLines('No denials, grants or input between panes.')
        : formatTable(['TIME', 'WHAT', 'BY', 'PANE', 'DETAIL'], entries.map(toAuditRow), { wrapsLastColumn: true }),
    );
    if (result.earlier > 0) suggest(`${result.earlier} earlier entries: use --lines to show them.`);
  },
});
