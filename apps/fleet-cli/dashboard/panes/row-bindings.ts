import { FleetError } from '#protocol/errors';
import { changeTask } from '../board/actions.ts';
import { ComparisonPage } from '../comparison/page.ts';
import type { Binding, DashboardContext } from '../components/page.ts';
import { getRowName, type RowActions } from './actions.ts';
import type { Cursor } from './cursor.ts';
import { findDisconnectedHost, reconnectHost } from './hosts.ts';
import { getRowPanes, getRowPrompt, type Row } from './rows.ts';

interface RowDependencies {
  context: DashboardContext;
  cursor: Cursor;
  actions: RowActions;
  fold: (row: Row, shouldFold: boolean) => void;
}

/** Moves the cursor to the next item immediately, and back if the request fails. */
async function dismissRow(row: Row, { cursor, actions }: RowDependencies): Promise<void> {
  const dismissing = actions.dismiss(row);
  const hasNextItem = row.type === 'item' && cursor.rows.inbox.at(-1) !== row;
  if (hasNextItem) cursor.move(1, Date.now());
  const next = cursor.key;
  await dismissing.catch((error: unknown) => {
    if (cursor.key === next) cursor.autoSelect(row.key, Date.now());
    throw error;
  });
}

function completeTask(row: Row, address: string | undefined, context: DashboardContext): Promise<void> {
  if (address !== undefined) return changeTask(context, 'done', { address, task: row.item?.message ?? undefined });
  throw new FleetError('not_found', `${getRowName(row)} has left no task unfinished`, '2 shows the board.');
}

function openComparison(row: Row, context: DashboardContext): void {
  const [pane] = getRowPanes(row);
  if (!pane?.fan) throw new FleetError('usage', `${getRowName(row)} belongs to no fan`, 'f starts one.');
  context.openPage(new ComparisonPage(context, { fan: pane.fan, host: pane.host, attempt: row.pane?.name }));
}

/** Every key is bound, so that an inapplicable one can report why. Only applicable keys have a label. */
export function getRowBindings(row: Row, dependencies: RowDependencies): Binding[] {
  const { context, cursor, actions, fold } = dependencies;
  const isStale = row.host.link === 'stale';
  const bindKey = (key: string, label: string | false | undefined, action: () => unknown): Binding => ({
    keys: [key],
    label: label || undefined,
    run() {
      const now = Date.now();
      const cause = 'what is selected has only just changed, and nothing was done';
      if (!isStale && !cursor.isSeen(now)) throw new FleetError('busy', cause, 'Read it, then press the key again.');
      cursor.hold(now);
      return action();
    },
  });
  const panes = getRowPanes(row);
  const disconnectedHost = findDisconnectedHost(row, context.overview);
  const isRunning = !isStale && panes.some(({ alive }) => alive);
  const hasEnded = !isStale && panes.some(({ alive }) => !alive);
  const prompt = isStale ? undefined : getRowPrompt(row);
  const isPermission = prompt?.kind === 'permission';
  const hasItem = !isStale && row.item !== undefined && !(row.type === 'item' && row.isRemoved);
  const message = isStale ? row.host.reason : (row.item?.message ?? row.pane?.tool ?? row.pane?.message);
  const task = hasItem ? row.item?.task : undefined;
  const isFolded = 'isFolded' in row && row.isFolded;
  const foldLabel = 'panes' in row && row.panes.length > 0 ? (isFolded ? 'unfold' : 'fold') : undefined;
  const toggleFold = (): void => fold(row, !isFolded);

  const bindEnter = (): Binding => {
    if (row.type === 'fan') return bindKey('enter', 'compare', () => openComparison(row, context));
    return row.type === 'host'
      ? { keys: ['enter'], run: toggleFold }
      : bindKey('enter', isRunning && 'attach', () => actions.attach(row));
  };
  return [
    bindKey('y', isPermission && 'approve', () => actions.answerPermission(row, 'approve')),
    bindKey('n', isPermission && 'deny', () => actions.answerPermission(row, 'deny')),
    bindKey('o', !!prompt?.choices.length && 'choose', () => actions.choose(row)),
    disconnectedHost
      ? { keys: ['R'], label: 'reconnect', run: () => reconnectHost(context, disconnectedHost) }
      : bindKey('R', hasEnded && 'resume', () => actions.resume(row)),
    bindEnter(),
    bindKey('D', task !== undefined && 'complete task', () => completeTask(row, task, context)),
    bindKey('r', isRunning && !isPermission && 'reply', () => actions.reply(row)),
    bindKey('d', hasItem && !prompt && 'dismiss', () => dismissRow(row, dependencies)),
    bindKey('s', hasItem && row.pane && 'snooze', () => actions.snooze(row)),
    bindKey('c', typeof row.pane?.fan === 'string' && 'compare', () => openComparison(row, context)),
    bindKey('x', isRunning && 'kill', () => actions.kill(row)),
    bindKey('X', hasEnded && row.pane && 'remove', () => actions.remove(row)),
    { keys: ['m'], run: () => message && context.showDialog({ title: getRowName(row), text: message }) },
    { keys: [' '], label: foldLabel, run: toggleFold },
    { keys: ['left', 'h'], run: () => fold(row, true) },
    { keys: ['right', 'l'], run: () => fold(row, false) },
  ];
}
