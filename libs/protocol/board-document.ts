// The board as it appears in status.json and in `fleet status`. Times are ISO 8601.

interface Entry {
  /** A task's id, or a pane's name. */
  id: string;
  type: 'task' | 'pane';
  /** Unique across hosts: `id`, prefixed with its host if that is remote. */
  address: string;
  /** The host where it runs, or until it is claimed, the host where it is queued. */
  host: string;
  /** True while its host is unreachable. */
  stale: boolean;
}

interface WorkFields {
  task: string;
  pane: string | null;
  agent: string | null;
  pid: number | null;
  locks: string[];
}

export interface ActiveEntry extends Entry, WorkFields {
  last_heartbeat: string | null;
  /** In seconds. */
  heartbeat_interval: number | null;
}

export interface CompletedEntry extends Entry {
  task: string;
  finished_at: string;
  result_path: string | null;
  /** A failed pane is listed in `alerts` until the user has acknowledged it. */
  outcome: 'done' | 'killed' | 'failed';
}

interface BlockedEntry extends Entry, WorkFields {
  reason: string;
  eta: string | null;
  depends_on: string[];
}

export interface NextEntry extends Entry {
  task: string;
  priority: number;
  agent: string | null;
}

interface AlertEntry extends Entry {
  task: string;
  message: string;
}

export interface LockEntry {
  resource: string;
  host: string;
  /** A pane's address, or the command and its host. */
  holder: string;
  since: string;
  /** True if the link to the holder's host or to the lock's host is down. */
  stale: boolean;
  waiting: string[];
}

export interface BoardDocument {
  last_updated: string;
  active_tasks: ActiveEntry[];
  /** Newest first. */
  completed: CompletedEntry[];
  blocked: BlockedEntry[];
  next_steps: NextEntry[];
  alerts: AlertEntry[];
  locks: LockEntry[];
  hosts: { name: string; stale: boolean }[];
}

export const BOARD_LISTS = ['alerts', 'active_tasks', 'blocked', 'next_steps', 'completed'] as const;
export type BoardList = (typeof BOARD_LISTS)[number];

/** `totals` has the length of each list before `limit` was applied. */
export type BoardExcerpt = BoardDocument & { totals: Record<BoardList, number> };

export type TaskState = 'ready' | 'waiting' | 'claimed' | 'blocked' | 'done' | 'failed';

export interface TaskEntry extends Omit<Entry, 'type'> {
  task: string;
  state: TaskState;
  priority: number;
  agent: string | null;
  added_by: string;
  claimed_by: string | null;
  depends_on: string[];
  /** Why it waits, is blocked or has failed. */
  reason: string | null;
  result_path: string | null;
}

/** For display: open work that has an alert is shown only under `alerts`. */
export function omitAlertedEntries(board: BoardExcerpt): BoardExcerpt {
  const alerted = new Set(board.alerts.map(({ type, address }) => `${type} ${address}`));
  const totals = { ...board.totals };
  const filterList = <List extends 'active_tasks' | 'blocked'>(list: List): BoardExcerpt[List][number][] => {
    const entries = board[list].filter(({ type, address }) => !alerted.has(`${type} ${address}`));
    totals[list] -= board[list].length - entries.length;
    return entries;
  };
  return { ...board, active_tasks: filterList('active_tasks'), blocked: filterList('blocked'), totals };
}
