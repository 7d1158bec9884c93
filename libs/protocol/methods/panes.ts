import { z } from 'zod';
import { type PaneDocument, paneStateSchema, paneViewSchema } from '../views.ts';
import {
  bytesSchema,
  deliverySchema,
  createLocalSchema,
  hostParams,
  paneParams,
  optionalOrigin,
  paneRefSchema,
  sizeSchema,
  startedPaneSchema,
  startOptions,
  textSchema,
  originParams,
} from './fields.ts';

const viewerInputSchema = z.union([
  /** `byPerson` is false for focus and mouse reports, which a terminal sends even if no user is present. */
  z.object({ keys: bytesSchema, byPerson: z.boolean() }),
  z.object({ size: sizeSchema }),
  z.object({ notice: z.string().max(1024) }),
  z.object({ detach: z.literal(true) }),
  z.object({ colour: z.enum(['foreground', 'background']), rgb: z.int().min(0).max(0xffffff) }),
]);

/** The position of `peek --follow`: `lines` lines from `row` have been sent, the last of them up to `length`. */
const followPositionSchema = z.object({
  row: z.int().min(0),
  lines: z.int().min(0),
  length: z.int().min(0),
  midLine: z.boolean(),
  onLastLine: z.boolean(),
});

/** Shell commands that run in a pane before its program: the repository's post-checkout hooks, then `command`. */
export const setupSchema = z.object({
  hooks: z.array(z.string()).optional(),
  command: z.string().optional(),
  cwd: z.string(),
});

export const PANE_METHODS = {
  run: {
    params: originParams.extend({
      name: textSchema.optional(),
      cwd: textSchema.optional(),
      size: sizeSchema.optional(),
      grants: z.array(textSchema).max(64).default([]),
      program: z.union([
        z.object({ command: z.array(textSchema).min(1) }),
        z.object({ agent: textSchema, prompt: textSchema }),
      ]),
      raw: z.boolean().default(false),
      locks: z.array(textSchema).max(64).optional(),
      heartbeatMs: z.int().positive().optional(),
      ...startOptions,
    }),
    result: startedPaneSchema,
  },
  shell: {
    params: originParams.extend({
      attempt: textSchema.optional(),
      size: sizeSchema.optional(),
      unconfined: startOptions.unconfined,
    }),
    result: startedPaneSchema,
  },
  /** Returns the panes that a pane's or a fan's address refers to. */
  resolve: {
    params: hostParams.extend({ address: textSchema }),
    result: z.array(paneRefSchema.extend({ alive: z.boolean() })),
  },
  attach: {
    params: paneParams.extend({
      size: sizeSchema,
      readOnly: z.boolean(),
      /** The scrollback that this terminal already has, when it reconnects. */
      historyFrom: z.int().min(0),
      notice: z.string().max(1024).optional(),
    }),
    accepts: viewerInputSchema,
    emits: z.union([
      /** `keysTaken` counts this call's `keys` messages that the user typed and that were written to the pane. */
      z.object({ output: bytesSchema, historyEnd: z.int(), keysTaken: z.int().optional() }),
      z.object({ status: paneViewSchema.pick({ state: true, kind: true, message: true, agent: true }) }),
    ]),
    /** `lastRow` is where the pane's text ends, for the prompt that follows. */
    result: z.object({ ended: z.object({ how: z.string(), message: z.string() }).nullable(), lastRow: z.int() }),
  },
  peek: {
    params: paneParams.extend({
      lines: z.int().positive().optional(),
      follow: z.boolean().default(false),
      from: followPositionSchema.optional(),
    }),
    emits: z.object({ text: z.string(), id: z.string(), place: followPositionSchema }),
    result: z.object({ host: z.string(), name: z.string(), lines: z.array(z.string()) }),
  },
  send: {
    params: paneParams.extend({ text: textSchema, enter: z.boolean(), raw: z.boolean().default(false) }),
    /** `reason` says why the text is queued. */
    result: z.object({ delivery: deliverySchema, reason: z.string().optional() }),
  },
  wait: {
    params: paneParams.extend({ until: z.array(z.union([paneStateSchema, z.literal('exit')])).min(1) }),
    result: createLocalSchema<PaneDocument>(),
  },
  /** Returns when the caller's own pane may start its program. Until then it emits what the pane waits for. */
  'gate.wait': {
    params: z.object({}),
    emits: z.string(),
    result: z.object({ setup: setupSchema.nullable() }),
  },
  /** Reports the end of the set-up that `gate.wait` returned. */
  'gate.leave': {
    params: z.object({ failure: textSchema.max(1024).optional(), hookFailure: textSchema.max(1024).optional() }),
    result: z.object({}),
  },
  kill: { params: paneParams, result: z.object({ was_alive: z.boolean() }) },
  resume: {
    /** `headless` selects the driver. Without it, the pane keeps its driver. */
    params: paneParams.extend({ origin: optionalOrigin, headless: startOptions.headless }),
    result: z.object({ pid: z.int().nullable(), resumed: z.enum(['continued', 'restarted', 'already_running']) }),
  },
  rm: { params: paneParams.extend({ force: z.boolean() }), result: z.object({ worktree: z.string().nullable() }) },
};

export type ViewerInput = z.infer<typeof viewerInputSchema>;
export type FollowPosition = z.infer<typeof followPositionSchema>;
