import { z } from 'zod';
import { transcriptEventSchema } from '../conversation.ts';
import { MAX_IMAGE_BYTES } from '../limits.ts';
import { timeSchema, usageSchema } from '../views.ts';
import { bytesSchema, deliverySchema, hostParams, paneParams, textSchema } from './fields.ts';

/** What an agent's plugin or hook process sends on `channel.open`, as JSON. `hello` is first. */
export const channelMessageSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('hello'), hello: z.unknown().optional() }),
  z.object({ type: z.literal('event'), number: z.int(), event: z.unknown().optional() }),
  z.object({ type: z.literal('reply'), number: z.int(), result: z.unknown().optional(), error: z.string().optional() }),
]);

export type ChannelMessage = z.infer<typeof channelMessageSchema>;

/** `tree` stands for `conversation.ls`, `fork`, `switch`, `thinking` and `export`. */
export type ConversationOperation = 'steer' | 'interrupt' | 'compact' | 'model' | 'tree' | 'packages';

const deliveryResult = z.object({ delivery: deliverySchema, reason: z.string().optional() });

export const CONVERSATION_METHODS = {
  /** Emits the events whose `sequence` is above `after`, with deltas only for `follow`. With `last`, emits none. */
  transcript: {
    params: paneParams.extend({
      after: z.int().min(0).default(0),
      /** Replaces `after`: starts this many events before the end. The first message then has a `range`. */
      tail: z.int().positive().optional(),
      /** Ends the stream before this `sequence`, also with `follow`. */
      before: z.int().positive().optional(),
      follow: z.boolean().default(false),
      last: z.boolean().default(false),
    }),
    emits: z.object({
      id: z.string(),
      events: z.array(transcriptEventSchema),
      range: z.object({ after: z.int(), last: z.int() }).optional(),
    }),
    result: z.object({ last: transcriptEventSchema.nullable() }),
  },
  /** What the pane's agent offers now. `operations` are `ConversationOperation`s, or those of a later release. */
  'conversation.info': {
    params: paneParams,
    result: z.object({
      has_transcript: z.boolean(),
      operations: z.array(z.string()),
      model: z.string().nullable(),
      thinking_levels: z.array(z.string()),
    }),
  },
  /** Writes one part of an image for the pane's agent. The file is deleted with the pane. */
  'image.write': {
    params: paneParams.extend({
      name: z.string().regex(/^[0-9a-f]{1,16}\.(png|jpg|gif|webp)$/),
      offset: z.int().min(0).max(MAX_IMAGE_BYTES),
      part: bytesSchema,
    }),
    result: z.object({ path: z.string() }),
  },
  /** With `keepsTurn`, only cancels the continuation after a usage limit. */
  interrupt: {
    params: paneParams.extend({ keepsTurn: z.boolean().optional() }),
    result: z.object({ was_running: z.boolean() }),
  },
  /** Not a parameter of `send`, which a 0.1.0 host would ignore. */
  steer: { params: paneParams.extend({ text: textSchema, raw: z.boolean().default(false) }), result: deliveryResult },
  'conversation.compact': {
    params: paneParams.extend({ instructions: textSchema.optional() }),
    result: deliveryResult,
  },
  'conversation.model': {
    params: paneParams.extend({
      model: textSchema
        .min(1)
        .max(256)
        .refine((name) => !/\s/.test(name), 'must be one word'),
    }),
    result: deliveryResult,
  },
  /** Returns one row for each pane and 15-minute interval. */
  usage: {
    params: hostParams.extend({ since: timeSchema }),
    result: z.object({
      rows: z.array(z.object({ time: timeSchema, agent: z.string(), fan: z.string().nullable(), usage: usageSchema })),
    }),
  },
  /** Connects a process of the caller's own pane to its adapter. `id` stays the same when the process reconnects. */
  'channel.open': {
    params: z.object({ id: z.string().max(64) }),
    /** A `ChannelMessage` is sent in parts, because it may exceed the limit of a caller's message. */
    accepts: z.object({ part: bytesSchema, isLast: z.boolean() }),
    emits: z.union([z.object({ acknowledged: z.int() }), z.object({ number: z.int(), command: z.unknown() })]),
    result: z.object({}),
  },
};
