import type { BoardShard } from '#arbiter/board/shards';
import {
  type Lock,
  type PaneRow,
  SHARED_TYPES,
  type SharedRow,
  type Task,
  type LockRequest,
} from '#protocol/board-rows';
import { KeyedReplica } from '#protocol/replication';

export type RowKey = Pick<SharedRow, 'type' | 'id'>;

/** One host's rows in memory. Rows are immutable: an update replaces the row. */
export class MutableBoardShard implements BoardShard {
  readonly task: KeyedReplica<Task>;
  readonly pane: KeyedReplica<PaneRow>;
  readonly wish: KeyedReplica<LockRequest>;
  readonly lock: KeyedReplica<Lock>;
  /** Called with the key of each row that is put or dropped. */
  readonly watchers = new Set<(key: RowKey) => void>();
  name = '';
  isStale = false;
  asOf = Infinity;

  constructor(
    readonly hostId: string,
    getRowCost?: (row: SharedRow) => number,
  ) {
    this.task = new KeyedReplica<Task>(getRowCost);
    this.pane = new KeyedReplica<PaneRow>(getRowCost);
    this.wish = new KeyedReplica<LockRequest>(getRowCost);
    this.lock = new KeyedReplica<Lock>(getRowCost);
  }

  /** The sum of `getRowCost` over all rows. */
  get totalCost(): number {
    return SHARED_TYPES.reduce((sum, type) => sum + this[type].totalCost, 0);
  }

  listRows(): SharedRow[] {
    return SHARED_TYPES.flatMap((type): SharedRow[] => [...this[type].values()]);
  }

  put(row: SharedRow): void {
    (this[row.type] as KeyedReplica<SharedRow>).apply([[row.id, row]]);
    for (const watcher of this.watchers) watcher(row);
  }

  drop(key: RowKey): void {
    this[key.type].apply([[key.id, null]]);
    for (const watcher of this.watchers) watcher(key);
  }
}
