import { z } from 'zod';
import type { BoardExcerpt, LockEntry, TaskEntry } from '../board-document.ts';
import {
  DEFAULT_PRIORITY,
  MAX_DEPENDENCIES,
  MAX_OPEN_TASKS,
  MAX_PRIORITY,
  MAX_SHORT_TEXT_LENGTH,
  MAX_RESOURCES_PER_PANE,
  MIN_HEARTBEAT_MS,
} from '../board-limits.ts';
import { actorSchema, shardUpdateSchema } from '../board-rows.ts';
import { MAX_NAME_LENGTH } from '../limits.ts';
import { taskFanOptionsSchema } from './fans.ts';
import { createLocalSchema, hostParams, optionalOrigin, textSchema, millisecondsSchema } from './fields.ts';

const addressSchema = textSchema.max(4 * MAX_NAME_LENGTH);
const shortTextSchema = textSchema.min(1).max(MAX_SHORT_TEXT_LENGTH);
const tokenSchema = z.string().regex(/^[\w.]{1,64}$/);

const queueParams = hostParams.extend({
  /** The idempotency key. It is stored with the task, so it survives daemon restarts. */
  key: tokenSchema,
  /** Set by the daemon that forwards the request to the queue's host. Ignored from any other caller. */
  by: actorSchema.optional(),
  /** The pid of the command's parent. It grants no permission, and only selects among the caller's own claims. */
  worker: z.int().optional(),
});

const taskChangeSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal(['beat', 'unblock', 'retry', 'rm']) }),
  z.object({ type: z.literal('block'), reason: shortTextSchema, etaMs: millisecondsSchema.optional() }),
  z.object({ type: z.literal('done'), result: shortTextSchema.optional() }),
  z.object({ type: z.literal('fail'), reason: shortTextSchema.optional() }),
]);

const taskRefSchema = z.object({ id: z.string(), task: z.string(), host: z.string(), address: z.string() });

export const BOARD_METHODS = {
  status: {
    params: hostParams.extend({
      watch: z.boolean().default(false),
      limit: z.int().positive().optional(),
      /** A past time, in milliseconds since the epoch. */
      at: z.int().min(0).max(8e15).optional(),
    }),
    emits: createLocalSchema<BoardExcerpt>(),
    result: createLocalSchema<BoardExcerpt>(),
  },
  /** Also updates the board's files and their history. */
  'status.path': { params: hostParams, result: z.object({ path: z.string() }) },

  'task.add': {
    params: queueParams.extend({
      origin: optionalOrigin,
      texts: z.array(textSchema).min(1).max(MAX_OPEN_TASKS),
      id: addressSchema.optional(),
      priority: z.int().min(0).max(MAX_PRIORITY).default(DEFAULT_PRIORITY),
      after: z.array(addressSchema).max(MAX_DEPENDENCIES).default([]),
      agent: addressSchema.optional(),
      cwd: textSchema.optional(),
      hosts: shortTextSchema.optional(),
      headless: z.boolean().optional(),
      fanOptions: taskFanOptionsSchema.optional(),
      /** Confirms the current content of the repository's `.fleet.toml`. */
      yes: z.boolean().default(false),
      heartbeatMs: millisecondsSchema.min(MIN_HEARTBEAT_MS).optional(),
      force: z.boolean().default(false),
      /** Identifies the repository in a request from another host. */
      repository: addressSchema.optional(),
    }),
    result: z.object({ tasks: z.array(taskRefSchema) }),
  },
  'task.claim': {
    params: queueParams.extend({
      id: addressSchema.optional(),
      heartbeatMs: millisecondsSchema.min(MIN_HEARTBEAT_MS).optional(),
    }),
    result: taskRefSchema,
  },
  /** Without `id`: the task that the caller has claimed, or else the caller's own pane. */
  'task.change': {
    params: queueParams.extend({ id: addressSchema.optional(), change: taskChangeSchema }),
    result: z.object({ tasks: z.array(taskRefSchema) }),
  },
  'task.ls': { params: hostParams, result: createLocalSchema<{ tasks: TaskEntry[] }>() },

  /**
   * Acquires locks, and lasts while they are held. The caller opens the FIFO `lifeline`, sends `ready`, and passes the
   * descriptor to its command. The locks are held while any process has it open, even if this call or this daemon ends.
   */
  'lock.hold': {
    params: hostParams.extend({
      token: tokenSchema,
      resources: z.array(shortTextSchema).min(1).max(MAX_RESOURCES_PER_PANE),
      cwd: textSchema.max(4 * MAX_SHORT_TEXT_LENGTH),
      waits: z.boolean(),
      /** The tokens of the enclosing `lock.hold` calls. */
      within: z.array(tokenSchema).max(MAX_RESOURCES_PER_PANE - 1),
      program: addressSchema,
      /** True when the caller reconnects for locks that it already holds. */
      isHeld: z.boolean(),
    }),
    accepts: z.enum(['ready', 'release']),
    emits: z.union([
      z.object({ lifeline: z.string() }),
      z.object({ waiting: z.string() }),
      z.object({ held: z.array(z.string()) }),
      z.object({ lost: z.string() }),
    ]),
    result: z.object({}),
  },
  'lock.ls': { params: hostParams, result: createLocalSchema<{ locks: LockEntry[] }>() },
  'lock.break': {
    params: hostParams.extend({ resource: shortTextSchema, origin: optionalOrigin }),
    result: z.object({ broken: z.array(z.object({ resource: z.string(), holder: z.string(), stale: z.boolean() })) }),
  },

  /** Called by the daemon at the other end of a link. Each message lists every shard, the sender's own first. */
  'board.follow': { params: z.object({}), emits: z.array(shardUpdateSchema).min(1).max(1024), result: z.object({}) },
};

export type TaskChange = z.infer<typeof taskChangeSchema>;
export type TaskRef = z.infer<typeof taskRefSchema>;
