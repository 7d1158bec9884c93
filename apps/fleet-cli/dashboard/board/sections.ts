import type { BoardExcerpt, LockEntry } from '#protocol/board-document';
import type { DashboardContext } from '../components/page.ts';
import { STATE_STYLES, type StateStyle } from '../components/state-styles.ts';
import { createGap, createSpan, fitLine, fitName, justifyLine, type Line, renderRule } from '../terminal/line.ts';
import { getTextWidth } from '../terminal/width.ts';

/** A task or a pane, on which the board's key bindings act. */
export interface WorkEntry {
  type: 'task' | 'pane';
  address: string;
  task: string;
}

export interface BoardLine {
  work?: WorkEntry;
  render: () => Line;
}

interface Entry {
  work?: WorkEntry;
  stateStyle: Pick<StateStyle, 'symbol' | 'styleToken'>;
  name: string;
  text: string;
  /** Secondary text, such as the assignee. */
  note?: string | false | null;
  stale: boolean;
}

interface Section {
  title: string;
  total: number;
  entries: Entry[];
}

const OUTCOME_STYLES = { done: STATE_STYLES.done, killed: STATE_STYLES.killed, failed: STATE_STYLES.error };
const MAX_NAME_RATIO = 0.3;
const MAX_NOTE_RATIO = 0.25;

const formatList = (label: string, names: string[]): string | false =>
  names.length > 0 && `${label} ${names.join(', ')}`;
const joinParts = (...texts: (string | false | null)[]): string => texts.filter(Boolean).join(' · ');

function buildSections(board: BoardExcerpt, context: DashboardContext): Section[] {
  const { totals } = board;
  const createSection = <Item extends (WorkEntry | LockEntry) & { stale: boolean }>(
    title: string,
    items: Item[],
    total: number,
    describe: (item: Item) => Omit<Entry, 'stale' | 'name'> & { name?: string },
  ): Section => ({
    title,
    total,
    entries: items.map((item) => {
      const work = 'address' in item ? (item as WorkEntry) : undefined;
      return { work, name: work?.address ?? '', stale: item.stale, ...describe(item) };
    }),
  });
  return [
    createSection('Alerts', board.alerts, totals.alerts, ({ message, task }) => ({
      stateStyle: STATE_STYLES.alert,
      text: message,
      note: task,
    })),
    createSection('Active', board.active_tasks, totals.active_tasks, ({ type, task, pane, agent, locks }) => ({
      stateStyle: STATE_STYLES.working,
      text: task,
      note: joinParts(type === 'task' ? pane : agent, formatList('holds', locks)),
    })),
    createSection('Blocked', board.blocked, totals.blocked, ({ task, reason }) => ({
      stateStyle: STATE_STYLES.blocked,
      text: reason,
      note: task,
    })),
    createSection('Next', board.next_steps, totals.next_steps, ({ task, priority, agent }) => ({
      stateStyle: STATE_STYLES.idle,
      text: task,
      note: joinParts(agent, `priority ${priority}`),
    })),
    createSection('Locks', board.locks, board.locks.length, ({ resource, holder, since, waiting }) => ({
      stateStyle: { symbol: '⊡', styleToken: 'tool' },
      name: resource,
      text: joinParts(`held by ${holder}`, formatList('awaited by', waiting)),
      note: context.formatLiveAge(since),
    })),
    createSection('Completed', board.completed, totals.completed, ({ task, outcome, finished_at, result_path }) => ({
      stateStyle: OUTCOME_STYLES[outcome],
      text: joinParts(task, result_path),
      note: `${outcome} ${context.formatLiveAge(finished_at)} ago`,
    })),
  ].filter(({ total }) => total > 0);
}

/** Returns one render function per line: there may be thousands, and only visible lines are rendered. */
export function renderBoard(board: BoardExcerpt, cols: number, context: DashboardContext): BoardLine[] {
  const sections = buildSections(board, context);
  if (sections.length === 0) {
    const hint = [createGap(2), createSpan('a', 'key'), createSpan(' adds a task.', 'faint')];
    return [renderRule([createSpan('Board', 'strong')], [], cols), [createSpan('  The board is empty.')], [], hint].map(
      (line) => ({ render: () => line }),
    );
  }
  const longest = Math.max(...sections.flatMap(({ entries }) => entries.map(({ name }) => getTextWidth(name))));
  const nameWidth = Math.min(longest, Math.floor(cols * MAX_NAME_RATIO));
  const renderEntry = ({ stateStyle, name, text, note, stale }: Entry): Line => {
    const { symbol, styleToken } = stale ? STATE_STYLES.disconnected : stateStyle;
    const noteSpan = createSpan(joinParts(stale && STATE_STYLES.disconnected.label, note ?? null), 'faint');
    return justifyLine(
      [createSpan(`  ${symbol} `, styleToken), ...fitName(createSpan(name), nameWidth), createGap(2), createSpan(text)],
      [createGap(2), ...fitLine([noteSpan], Math.min(noteSpan.width, Math.floor(cols * MAX_NOTE_RATIO))), createGap(2)],
      cols,
    );
  };
  return sections.flatMap(({ title, total, entries }): BoardLine[] => [
    { render: () => renderRule([createSpan(title, 'strong'), createSpan(` ${total}`, 'faint')], [], cols) },
    ...entries.map((entry) => ({ work: entry.work, render: () => renderEntry(entry) })),
    {
      render: () =>
        total > entries.length ? [createSpan(`    and ${total - entries.length} more, in fleet status`, 'faint')] : [],
    },
  ]);
}
