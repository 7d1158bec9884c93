import { z } from 'zod';

const sessionSchema = z.object({
  /** A run begins in `waiting`, for its start conditions and its setup. */
  phase: z.enum(['waiting', 'trust', 'handshake', 'ready']),
  /** `ProtocolContext.state`. */
  protocol: z.unknown(),
  firstPrompt: z.string().optional(),
  isTrusted: z.boolean(),
  /** Set once the user has trusted the directory for this pane. Later runs do not ask again. */
  isApproved: z.boolean(),
  hasOutput: z.boolean(),
  /** The running turn, with the number of the operation that started it, and its last error. */
  turn: z.object({ operation: z.int().optional(), error: z.string().optional() }).optional(),
  /** In base64. */
  incompleteLine: z.string(),
  /** Why fleet terminates the agent. */
  failure: z.string().optional(),
  stderrTail: z.string(),
});

const displaySchema = z.object({
  /** The text that a viewer has typed and not submitted. */
  draft: z.string(),
  /** Set while the draft is on the screen: the column at which the output continues in the row above it. */
  outputColumn: z.int().optional(),
  /** The event types whose deltas have been shown, so that the complete event is not shown again. */
  streamedTypes: z.array(z.string()),
  /** The source of the last text. Text from another source starts on a new line. */
  lastSource: z.string().optional(),
});

/** What the headless driver adds to a pane's checkpoint. */
export const headlessStateSchema = z.object({ session: sessionSchema.optional(), display: displaySchema });

export type SessionState = z.infer<typeof sessionSchema>;
export type DisplayState = z.infer<typeof displaySchema>;
