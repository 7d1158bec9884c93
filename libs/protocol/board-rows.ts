import { z } from 'zod';
import { MAX_DEPENDENCIES, MAX_SHORT_TEXT_LENGTH, MAX_RESOURCES_PER_PANE, MAX_TITLE_LENGTH } from './board-limits.ts';
import { labelSchema, longTextSchema, timeSchema } from './views.ts';

// A host's shard of the board is a set of rows. Only that host writes them; linked hosts hold replicas.

const shortTextSchema = z.string().max(MAX_SHORT_TEXT_LENGTH);
const titleSchema = z.string().max(MAX_TITLE_LENGTH);

/** The sender of a request: a pane, or the user if `pane` is absent. */
export const actorSchema = z.object({
  hostId: labelSchema,
  /** The host's name at that time, used if `hostId` is unknown. */
  host: labelSchema,
  /** `run` distinguishes the pane's processes before and after `resume`. */
  pane: z.object({ id: labelSchema, name: labelSchema, run: z.int() }).optional(),
  /** The time of the request, by that host's clock. */
  at: timeSchema,
});

export const dependencySchema = z.object({
  hostId: labelSchema,
  type: z.enum(['task', 'pane']),
  name: labelSchema,
  /** Stays true once set, whatever happens to the dependency later. */
  isMet: z.boolean().optional(),
  /** The fan that did the task's work. It is set together with `isMet`, because the task may be removed later. */
  fan: labelSchema.optional(),
});

/** Progress as reported by the worker. Tasks and panes have the same fields. */
export const progressSchema = z.object({
  block: z
    .object({
      reason: shortTextSchema,
      eta: timeSchema.optional(),
      /** Set if fleet blocked the task, because it could not merge or fetch the work of its dependencies. */
      cause: z.enum(['conflict', 'unreachable']).optional(),
    })
    .optional(),
  heartbeat: z.object({ intervalMs: z.int().positive().optional(), last: timeSchema }).optional(),
  /** Set after three missed heartbeats: a summary of the locks, waiters and files that are affected. */
  silence: longTextSchema.optional(),
  end: z
    .object({
      /** `died` is a failure that the worker did not report. */
      outcome: z.enum(['done', 'failed', 'died', 'killed']),
      at: timeSchema,
      reason: longTextSchema.optional(),
      result: shortTextSchema.optional(),
    })
    .optional(),
});

const taskSchema = progressSchema.extend({
  type: z.literal('task'),
  id: labelSchema,
  title: titleSchema,
  priority: z.int(),
  /** Increases with each task that is added on this host. */
  order: z.int(),
  /** Equal for the same text in the same repository. */
  fingerprint: labelSchema,
  after: z.array(dependencySchema).max(MAX_DEPENDENCIES),
  /** The agent that the task starts automatically, and the fan in which it was started. */
  agent: labelSchema.optional(),
  fan: labelSchema.optional(),
  /** True if the task ends only once its check has a final verdict. */
  isChecked: z.boolean().optional(),
  /** The agent's `task done`, which waits for that verdict. */
  reportedEnd: progressSchema.shape.end,
  /** Set once the task was blocked for work in another host's checkout. `task retry` then omits that work. */
  ignoresRemoteWork: z.boolean().optional(),
  addedBy: actorSchema,
  claimedBy: actorSchema.optional(),
  /** The pid that claimed the task. It distinguishes workers in the same pane, and workers outside any pane. */
  worker: z.int().optional(),
  /** The idempotency keys of the requests that added, claimed and last changed the task. */
  keys: z.object({ added: labelSchema, claimed: labelSchema.optional(), changed: labelSchema.optional() }),
});

const paneRowSchema = progressSchema.extend({
  type: z.literal('pane'),
  /** The pane's name. */
  id: labelSchema,
  paneId: labelSchema,
  run: z.int(),
  pid: z.int().nullable(),
  title: titleSchema,
  agent: labelSchema.optional(),
  fan: labelSchema.optional(),
  after: z.array(dependencySchema).max(8 * MAX_DEPENDENCIES),
  /** What fleet has detected that the pane waits for. `block` is what the pane itself reported. */
  waitsFor: longTextSchema.optional(),
  /** The exit status and failure summary. `task done` can complete a pane before it exits. */
  exit: longTextSchema.optional(),
  /** Only with `--retries`: the verdict of the last turn, once no retry can follow it. */
  finalVerdict: labelSchema.optional(),
  /** Whether the user has acknowledged its failure. */
  isSeen: z.boolean().optional(),
});

const resourceSchema = z.object({
  /** A bare word may be a name or a path. `kind` is the more likely; the other form is kept to detect conflicts. */
  kind: z.enum(['path', 'name']),
  name: longTextSchema.optional(),
  path: longTextSchema.optional(),
});

const lockFieldsSchema = z.object({
  id: labelSchema,
  by: actorSchema,
  /** The id of the holder: a run of a pane, or one command. */
  hold: labelSchema,
  /** The enclosing holders, which cannot exit before this one. */
  within: z.array(labelSchema).max(MAX_RESOURCES_PER_PANE),
  /** The name of the program that runs with the lock. */
  program: labelSchema.optional(),
});

/** A request of a local process for resources on the host `on`. The row exists as long as that process may use them. */
const lockRequestSchema = lockFieldsSchema.extend({
  type: z.literal('wish'),
  on: labelSchema,
  names: z.array(shortTextSchema).min(1).max(MAX_RESOURCES_PER_PANE),
  cwd: longTextSchema.optional(),
  waits: z.boolean(),
});

/** The response to a lock request, from the host that owns the resources. It exists as long as the request does. */
const lockSchema = lockFieldsSchema.extend({
  type: z.literal('lock'),
  resources: z.array(resourceSchema).max(MAX_RESOURCES_PER_PANE),
  state: z.enum(['waiting', 'held', 'refused']),
  refusal: z.object({ cause: z.enum(['taken', 'deadlock', 'limit', 'broken']), message: longTextSchema }).optional(),
  order: z.int(),
  since: timeSchema,
});

export const sharedRowSchema = z.discriminatedUnion('type', [taskSchema, paneRowSchema, lockRequestSchema, lockSchema]);
export const SHARED_TYPES = ['task', 'pane', 'wish', 'lock'] as const;

export const shardUpdateSchema = z.object({
  hostId: labelSchema,
  name: labelSchema,
  isStale: z.boolean(),
  /** By that host's clock. Every pane that existed at that time has a row. */
  asOf: timeSchema,
  /** True if `put` is a complete snapshot. */
  isWhole: z.boolean(),
  put: z.array(sharedRowSchema),
  drop: z.array(z.object({ type: z.enum(SHARED_TYPES), id: labelSchema })),
});

export type Actor = z.infer<typeof actorSchema>;
export type Dependency = z.infer<typeof dependencySchema>;
export type Progress = z.infer<typeof progressSchema>;
export type Task = z.infer<typeof taskSchema>;
export type PaneRow = z.infer<typeof paneRowSchema>;
export type Resource = z.infer<typeof resourceSchema>;
export type LockRequest = z.infer<typeof lockRequestSchema>;
export type Lock = z.infer<typeof lockSchema>;
export type SharedRow = z.infer<typeof sharedRowSchema>;
export type ShardUpdate = z.infer<typeof shardUpdateSchema>;
