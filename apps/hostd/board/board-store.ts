import { join } from 'node:path';
import type { Logger } from 'pino';
import { z } from 'zod';
import { dependencySchema, progressSchema, SHARED_TYPES, sharedRowSchema } from '#protocol/board-rows';
import { taskFanOptionsSchema } from '#protocol/methods/fans';
import type { FleetPaths } from '#protocol/paths';
import type { Quarantine } from '../storage/stored-file.ts';
import { MutableBoardShard } from './board-shard.ts';
import { Journal } from './journal.ts';

/** The board's data on a pane that is not part of its status. `id` is the pane id. Stored as `note`. */
const paneMetadataSchema = progressSchema.extend({
  type: z.literal('note'),
  id: z.string(),
  /** The pid of the run that this row describes. */
  run: z.int(),
  after: z.array(dependencySchema).optional(),
  /** The hosts on which the pane may have claimed tasks, most recent first. */
  claimedOn: z.array(z.string()),
  exit: z.string().optional(),
  /** The message of the pane's last ghost alert, so that a seen alert is not raised again. */
  told: z.string().optional(),
});

/** The fields of a task that are not replicated. Stored as `brief`. */
const taskDetailsSchema = z.object({
  type: z.literal('brief'),
  id: z.string(),
  text: z.string(),
  cwd: z.string().optional(),
  hosts: z.string().optional(),
  headless: z.boolean().optional(),
  fanOptions: taskFanOptionsSchema.optional(),
});
const counterSchema = z.object({ type: z.literal('counter'), id: z.string(), value: z.int() });

const rowSchema = z.union([sharedRowSchema, paneMetadataSchema, taskDetailsSchema, counterSchema]);
const keySchema = z.object({ type: z.enum([...SHARED_TYPES, 'note', 'brief', 'counter']), id: z.string() });
const changeSchema = z.object({ put: z.array(rowSchema).optional(), drop: z.array(keySchema).optional() });

export type PaneMetadata = z.infer<typeof paneMetadataSchema>;
export type TaskDetails = z.infer<typeof taskDetailsSchema>;
export type StoredRow = z.infer<typeof rowSchema>;
export type StoreTransaction = z.infer<typeof changeSchema>;

export interface BoardStoreDependencies {
  identity: { readonly id: string };
  paths: Pick<FleetPaths, 'state'>;
  log: Logger;
  corruptFiles: Quarantine;
}

/**
 * This host's persisted rows. Pane rows are not persisted: they are recomputed at startup and put directly into
 * `shard`.
 */
export class BoardStore {
  readonly shard: MutableBoardShard;
  // Each map is named after the stored `type` of its rows.
  readonly note = new Map<string, PaneMetadata>();
  readonly brief = new Map<string, TaskDetails>();
  readonly counter = new Map<string, z.infer<typeof counterSchema>>();
  readonly journal: Journal<StoreTransaction>;

  constructor(
    { identity, paths, log, corruptFiles }: BoardStoreDependencies,
    private readonly onChange: () => void,
  ) {
    this.shard = new MutableBoardShard(identity.id);
    const path = join(paths.state, 'ledger.jsonl');
    this.journal = new Journal(
      path,
      () => this.getSnapshot(),
      () => log.error('failed to sync the board journal'),
    );
    for (const change of this.journal.read(changeSchema, corruptFiles)) this.apply(change);
  }

  /** Applies the change atomically. Await `journal.sync()` before acting on it or publishing it. */
  commit({ put = [], drop = [] }: StoreTransaction): void {
    if (put.length + drop.length === 0) return;
    const change = { put, drop: drop.map(({ type, id }) => ({ type, id })) };
    this.journal.append(change);
    this.apply(change);
    this.onChange();
  }

  private apply({ put = [], drop = [] }: StoreTransaction): void {
    for (const { type, id } of drop) {
      if (type === 'note' || type === 'brief' || type === 'counter') this[type].delete(id);
      else this.shard.drop({ type, id });
    }
    for (const row of put) {
      if (row.type === 'note' || row.type === 'brief' || row.type === 'counter') {
        (this[row.type] as Map<string, StoredRow>).set(row.id, row);
      } else this.shard.put(row);
    }
  }

  private getSnapshot(): StoreTransaction[] {
    const replicated = this.shard.listRows().filter(({ type }) => type !== 'pane');
    const rows = [...replicated, ...this.note.values(), ...this.brief.values(), ...this.counter.values()];
    // One row per line, so that a corrupt line loses only one row.
    return rows.map((row) => ({ put: [row] }));
  }
}
