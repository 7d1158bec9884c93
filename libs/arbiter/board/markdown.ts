import type { BoardDocument } from '#protocol/board-document';
import { sanitizeLine } from '#protocol/text';

/** status.md is for human readers. status.json has every row. */
const MAX_ROWS = 200;

type Cell = string | number | null;

const escapeCell = (cell: Cell): string => sanitizeLine(String(cell ?? '')).replace(/[\\`*_[\]<>|&~]/g, '\\$&');
const formatRow = (cells: Cell[]): string => `| ${cells.map(escapeCell).join(' | ')} |\n`;

function formatSection<Entry>(
  title: string,
  entries: Entry[],
  columns: Record<string, (entry: Entry) => Cell>,
): string {
  if (entries.length === 0) return `\n## ${title}\n\nNone.\n`;
  const headings = Object.keys(columns);
  const rows = entries.slice(0, MAX_ROWS).map((entry) => formatRow(Object.values(columns).map((cell) => cell(entry))));
  const omissionNotice = entries.length > MAX_ROWS ? `\n${entries.length - MAX_ROWS} more are in status.json.\n` : '';
  return `\n## ${title}\n\n${formatRow(headings)}${formatRow(headings.map(() => '---'))}${rows.join('')}${omissionNotice}`;
}

export function formatBoardMarkdown(board: BoardDocument): string {
  const Id = ({ address, stale }: { address: string; stale: boolean }): Cell => `${address}${stale ? ' (stale)' : ''}`;
  const Task = ({ task }: { task: string }): Cell => task;
  return [
    `# The board\n\nAs of ${board.last_updated}. fleet writes this file, and replaces any edit.\n`,
    formatSection('Alerts', board.alerts, { Id, Message: (entry) => entry.message }),
    formatSection('Active', board.active_tasks, {
      Id,
      Task,
      Host: (entry) => entry.host,
      Pane: (entry) => entry.pane,
      Agent: (entry) => entry.agent,
      Locks: (entry) => entry.locks.join(', '),
    }),
    formatSection('Blocked', board.blocked, { Id, Task, Reason: (entry) => entry.reason, ETA: (entry) => entry.eta }),
    formatSection('Next steps', board.next_steps, { Id, Task, Priority: (entry) => entry.priority }),
    formatSection('Locks', board.locks, {
      Resource: (entry) => entry.resource,
      Host: (entry) => entry.host,
      Holder: (entry) => `${entry.holder}${entry.stale ? ' (stale)' : ''}`,
      Waiting: (entry) => entry.waiting.join(', '),
    }),
    formatSection('Completed', board.completed, {
      Id,
      Task,
      Outcome: (entry) => entry.outcome,
      Finished: (entry) => entry.finished_at,
      Result: (entry) => entry.result_path,
    }),
  ].join('');
}
