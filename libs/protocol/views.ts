import { z } from 'zod';
import { MAX_NAME_LENGTH, MAX_STATUS_RECORDS } from './limits.ts';
import { BLOCK_KINDS, REPORTED_STATES } from './status-report.ts';

// The state that a host publishes. Times are milliseconds since the epoch in views, and ISO 8601 in documents.

export const labelSchema = z.string().max(4 * MAX_NAME_LENGTH);
export const longTextSchema = z.string().max(8192);
export const timeSchema = z.int().min(0).max(8e15);

export const paneStateSchema = z.enum([...REPORTED_STATES, 'unknown']);
export const blockKindSchema = z.enum(BLOCK_KINDS);
export const sourceSchema = z.enum(['report', 'hook', 'sequence', 'title', 'screen', 'exit']);

export const statusRecordSchema = z.object({
  id: labelSchema,
  state: z.enum(REPORTED_STATES),
  kind: blockKindSchema.optional(),
  progress: z.int().optional(),
  app: labelSchema.optional(),
  title: longTextSchema.optional(),
  msg: longTextSchema.optional(),
});

/** A longer list of choices does not fit on a usual screen. */
export const MAX_CHOICES = 64;

export const itemViewSchema = z.object({
  id: labelSchema,
  state: z.enum(['blocked', 'error', 'alert', 'done']),
  kind: labelSchema.nullable(),
  message: longTextSchema.nullable(),
  /** The labels that `answer` can select. Absent if there are none. */
  choices: z.array(longTextSchema).max(MAX_CHOICES).optional(),
  since: timeSchema,
  snoozed_until: timeSchema.optional(),
  /** For a turn that has ended with work unfinished: the argument for `task done`. */
  task: labelSchema.optional(),
  /** For a usage limit. */
  resets_at: timeSchema.optional(),
});

/** `input_tokens` includes `cached_tokens`. `cost_usd` is null if it is unknown. A 0.1.0 host sends no usage. */
export const usageSchema = z
  .object({
    input_tokens: z.number(),
    output_tokens: z.number(),
    cached_tokens: z.number(),
    cost_usd: z.number().nullable(),
  })
  .default({ input_tokens: 0, output_tokens: 0, cached_tokens: 0, cost_usd: null });

const itemViewsSchema = z.array(itemViewSchema).max(2 * MAX_STATUS_RECORDS);

export const paneViewSchema = z.object({
  /** Random, so that a new pane with an old name inherits nothing. */
  id: labelSchema,
  name: labelSchema,
  fan: labelSchema.nullable(),
  agent: labelSchema.nullable(),
  pid: z.int().nullable(),
  cwd: longTextSchema,
  created: timeSchema,
  alive: z.boolean(),
  exit_code: z.int().nullable(),
  confined: z.boolean(),
  /** Release 0.1.0 sends none. */
  driver: z.enum(['pty', 'headless']).default('pty'),
  grants: z.array(labelSchema).max(64),
  /** The ids of the panes that it descends from, its parent last. Absent if the owner started it. */
  spawned_by: z.array(labelSchema).max(8).optional(),
  /** Set until the program has started. `message` then says what the pane waits for, or what it runs first. */
  prelude: z.enum(['waiting', 'setup']).nullable(),
  verdict: labelSchema.nullable(),
  /** Only with `fan --retries`. `pending` is true while the pane is `done` but may get another turn. */
  retries: z.object({ count: z.int(), limit: z.int(), pending: z.boolean() }).optional(),
  state: paneStateSchema,
  kind: blockKindSchema.nullable(),
  message: longTextSchema.nullable(),
  since: timeSchema,
  source: sourceSchema.nullable(),
  progress: z.int().nullable(),
  /** The tool that is running, or that has just failed. */
  tool: longTextSchema.nullable(),
  context_percent: z.number().nullable(),
  usage: usageSchema,
  activity: z.enum(['generating', 'tool', 'approval', 'tool_failed', 'disconnected']).nullable(),
  records: z.array(statusRecordSchema).max(MAX_STATUS_RECORDS),
  items: itemViewsSchema,
});

const changeBodySchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('pane'), pane: paneViewSchema }),
  z.object({ type: z.literal('removed'), id: labelSchema }),
  /** The items that belong to no pane. */
  z.object({ type: z.literal('alerts'), alerts: itemViewsSchema }),
  /** Marks the end of the initial snapshot. */
  z.object({ type: z.literal('whole'), hostId: labelSchema, version: labelSchema }),
]);

/** One update of a host's replica. `number` increases by one, so that a gap is detectable. */
export const changeSchema = changeBodySchema.and(z.object({ number: z.int() }));

export type ChangeBody = z.infer<typeof changeBodySchema>;
export type PaneState = z.infer<typeof paneStateSchema>;
export type Usage = z.infer<typeof usageSchema>;
export type ItemView = z.infer<typeof itemViewSchema>;
export type PaneView = z.infer<typeof paneViewSchema>;
export type Change = z.infer<typeof changeSchema>;

export interface HostDocument {
  name: string;
  link: 'local' | 'up' | 'stale';
  /** For a stale link: when it was last up, and why it is down. */
  stale_since: string | null;
  reason: string | null;
  /** The ssh destination or the `--via` command. */
  route: string | null;
  version: string | null;
}

interface Placement {
  host: string;
  since: string;
  stale: boolean;
}

export type PaneDocument = Omit<PaneView, 'since' | 'created' | 'items'> &
  Placement & { address: string; created: string };
export type ItemDocument = Omit<ItemView, 'since' | 'snoozed_until' | 'choices' | 'resets_at'> &
  Placement & { pane: string | null; address: string | null; choices: string[]; resets_at: string | null };
