import { type BoardExcerpt, type BoardList, type LockEntry, omitAlertedEntries } from '#protocol/board-document';
import { formatAge } from '#protocol/duration';
import { sanitizeLine } from '#protocol/text';
import { formatLines } from '../output/print.ts';
import { createStyler, type TextStyle } from '../output/style.ts';
import { type Cell, formatTable } from '../output/table.ts';

export const markStale = (text: string, stale: boolean): Cell =>
  stale ? { text: `${text} (stale)`, textStyle: 'yellow' } : text;

function formatEta(eta: string | null): string {
  if (eta === null) return '-';
  const ms = Date.parse(eta) - Date.now();
  return ms < 0 ? `${formatAge(eta)} ago` : `in ${formatAge(new Date(Date.now() - ms).toISOString())}`;
}

export function formatLockTable(locks: LockEntry[]): Promise<string> {
  return formatTable(
    ['RESOURCE', 'HOST', 'HOLDER', 'FOR', 'WAITING'],
    locks.map(({ resource, host, holder, stale, since, waiting }) => [
      resource,
      host,
      markStale(holder, stale),
      formatAge(since),
      waiting.join(', '),
    ]),
  );
}

/** Empty lists are omitted. */
export async function formatBoard(excerpt: BoardExcerpt): Promise<string> {
  const board = omitAlertedEntries(excerpt);
  const style = createStyler(process.stdout);
  const formatSection = async <List extends BoardList>(
    list: List,
    title: string,
    textStyle: TextStyle,
    headings: string[],
    toCells: (entry: BoardExcerpt[List][number]) => Cell[],
  ): Promise<string> => {
    const entries: BoardExcerpt[List][number][] = board[list];
    const rows = entries.map((entry) => [markStale(entry.address, entry.stale), ...toCells(entry)]);
    const hiddenCount = board.totals[list] - rows.length;
    const footer = formatLines(hiddenCount > 0 && style('dim', `… and ${hiddenCount} more; --all shows them`));
    return rows.length === 0
      ? ''
      : formatLines(style(textStyle, title)) + (await formatTable(['ID', ...headings], rows)) + footer;
  };
  const sections = await Promise.all([
    formatSection('alerts', 'Alerts', 'red', ['MESSAGE'], ({ message, task }) => [
      task ? `${message} (${task})` : message,
    ]),
    formatSection('active_tasks', 'Active', 'cyan', ['HOST', 'PANE', 'AGENT', 'BEAT', 'TASK'], (entry) => [
      entry.host,
      entry.pane ?? '-',
      entry.agent ?? '-',
      entry.last_heartbeat && entry.heartbeat_interval ? `${formatAge(entry.last_heartbeat)} ago` : '-',
      entry.task,
    ]),
    formatSection('blocked', 'Blocked', 'yellow', ['ETA', 'REASON'], (entry) => [
      formatEta(entry.eta),
      `${entry.reason} (${entry.task})`,
    ]),
    formatSection('next_steps', 'Next steps', 'bold', ['PRIORITY', 'TASK'], (entry) => [
      `${entry.priority}`,
      entry.task,
    ]),
    board.locks.length === 0
      ? ''
      : formatLockTable(board.locks).then((text) => formatLines(style('bold', 'Locks')) + text),
    formatSection('completed', 'Completed', 'green', ['OUTCOME', 'AGO', 'TASK'], (entry) => [
      entry.outcome,
      formatAge(entry.finished_at),
      entry.result_path === null ? entry.task : `${entry.task} → ${entry.result_path}`,
    ]),
  ]);
  const stale = board.hosts
    .filter((host) => host.stale)
    .map(({ name }) => style('yellow', sanitizeLine(`${name} is stale.`)));
  return (sections.filter(Boolean).join('\n') || formatLines('The board is empty.')) + formatLines(...stale);
}
