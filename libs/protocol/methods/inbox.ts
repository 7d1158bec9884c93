import { z } from 'zod';
import { transcriptEventSchema } from '../conversation.ts';
import { MAX_ROWS } from '../limits.ts';
import type { Delta } from '../replication.ts';
import { type HostDocument, type ItemDocument, MAX_CHOICES, type PaneDocument, paneStateSchema } from '../views.ts';
import { deliverySchema, createLocalSchema, hostParams, paneParams, textSchema, millisecondsSchema } from './fields.ts';

export interface Inbox {
  hosts: HostDocument[];
  items: ItemDocument[];
  /** The number of snoozed items, which `items` excludes. */
  snoozed: number;
}

/** A pane without its status records, of which there may be hundreds. */
export type PaneSummary = Omit<PaneDocument, 'records'>;

/** The first message is a snapshot, and each later one is a delta. */
export interface OverviewChange {
  hosts?: HostDocument[];
  panes: Delta<PaneSummary>;
  items: Delta<ItemDocument>;
  snoozed: number;
}

/** Each cell of a row may have its own colors and hyperlink. Longer rows are truncated. */
export const MAX_PREVIEW_ROW_LENGTH = 32 * 1024;

export const INBOX_METHODS = {
  /** Subscribes to what `ls` and `inbox` list. */
  overview: { params: z.object({}), emits: createLocalSchema<OverviewChange>(), result: z.object({}) },
  /** Subscribes to a pane's screen, without resizing it or marking it seen. An unchanged row is null. */
  preview: {
    params: paneParams,
    emits: z.array(z.string().max(MAX_PREVIEW_ROW_LENGTH).nullable()).max(MAX_ROWS),
    result: z.object({}),
  },
  ls: { params: hostParams, result: createLocalSchema<{ hosts: HostDocument[]; panes: PaneDocument[] }>() },
  inbox: {
    params: hostParams.extend({ watch: z.boolean().default(false) }),
    emits: createLocalSchema<Inbox>(),
    result: createLocalSchema<Inbox>(),
  },
  /**
   * Returns the complete request that an item summarizes, with its tool call and the number of its questions that have
   * been answered. The events are null if the item does not come from an agent's structured request.
   */
  'item.request': {
    params: hostParams.extend({ item: textSchema }),
    result: z.object({
      request: transcriptEventSchema.nullable(),
      tool_call: transcriptEventSchema.nullable(),
      answered: z.int().min(0),
    }),
  },
  ack: {
    params: hostParams.extend({ item: textSchema }),
    result: z.object({ id: z.string(), seen: z.boolean() }),
  },
  snooze: {
    params: hostParams.extend({ item: textSchema, ms: millisecondsSchema }),
    result: z.object({ id: z.string(), until: z.string() }),
  },
  answer: {
    params: hostParams.extend({
      item: textSchema,
      answer: z.union([
        z.object({ type: z.literal(['approve', 'deny']) }),
        // With `matchesChoices`, a text that equals one of the item's choices selects that choice.
        z.object({ type: z.literal('text'), text: textSchema, matchesChoices: z.boolean().optional() }),
        // One text for each question of a request.
        z.object({ type: z.literal('texts'), texts: z.array(textSchema).min(1).max(MAX_CHOICES) }),
      ]),
    }),
    result: z.object({
      id: z.string(),
      address: z.string(),
      state: paneStateSchema,
      follow_up: deliverySchema.nullable(),
    }),
  },
  notifications: { params: z.object({}), emits: createLocalSchema<ItemDocument>(), result: z.object({}) },
  /** `body` is that of an OSC 7501 sequence. Without `pane`, the caller reports for itself. */
  report: { params: paneParams.partial().extend({ body: textSchema }), result: z.object({}) },
  /** An event from the hooks of the agent in the caller's own pane. */
  hook: { params: z.object({ event: z.unknown() }), result: z.object({}) },
};
