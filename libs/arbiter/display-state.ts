import type { PaneSummary } from '#protocol/methods/inbox';
import type { ItemDocument } from '#protocol/views';

/** The states that the dashboard and the web app tell apart. */
export type DisplayState =
  | PaneSummary['state']
  | NonNullable<PaneSummary['activity'] | PaneSummary['prelude']>
  | 'question'
  | 'auth'
  | 'alert'
  | 'killed';

/** A shell reports termination by signal N as exit code 128 + N. */
const SIGNAL_EXIT_BASE = 128;

function getBlockedState(kind: string | null): DisplayState {
  if (kind === 'permission') return 'approval';
  return kind === 'question' || kind === 'auth' ? kind : 'blocked';
}

export function getPaneDisplayState(pane: PaneSummary): DisplayState {
  if (pane.stale || pane.activity === 'disconnected') return 'disconnected';
  if (!pane.alive && pane.message === 'killed') return 'killed';
  if ((pane.exit_code ?? 0) > SIGNAL_EXIT_BASE) return 'disconnected';
  if (pane.prelude) return pane.prelude;
  return pane.state === 'blocked' ? getBlockedState(pane.kind) : (pane.activity ?? pane.state);
}

export function getItemDisplayState(item: ItemDocument, pane: PaneSummary | undefined): DisplayState {
  const hasDied = item.state === 'error' && pane && getPaneDisplayState(pane) === 'disconnected';
  if (item.stale || hasDied) return 'disconnected';
  return item.state === 'blocked' ? getBlockedState(item.kind) : item.state;
}
