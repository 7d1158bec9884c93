import { z } from 'zod';
import { objectIdSchema } from './fans.ts';
import { errorBodySchema, originParams, textSchema } from './fields.ts';

const outcomeSchema = z.object({
  /** `prompted` is a conflict that was sent to the agent. */
  state: z.enum(['updated', 'current', 'prompted', 'conflict', 'failed']),
  conflicts: z.array(z.string()),
  error: errorBodySchema.nullable(),
});
export type UpdateResult = z.infer<typeof outcomeSchema>;

export const UPDATE_METHODS = {
  update: {
    params: originParams.extend({
      /** The address of a fan, or of one of its attempts. */
      fan: textSchema,
      onto: textSchema.optional(),
      /** False leaves a conflict to the user. */
      promptsAgent: z.boolean().default(true),
    }),
    /** The names of the attempts whose turns have not ended. */
    emits: z.array(z.string()),
    result: z.object({
      fan: z.string(),
      onto: z.object({ commit: z.string(), label: z.string() }),
      /** `saved` is the ref, on `host`, of the state before the update. */
      attempts: z.array(outcomeSchema.extend({ name: z.string(), host: z.string(), saved: z.string().nullable() })),
    }),
  },
  /** A fan's origin host calls this on the host of an attempt, after `fan.receive` has sent the commit `onto`. */
  'share.update': {
    params: z.object({ id: z.uuid(), attempt: textSchema, onto: objectIdSchema, promptsAgent: z.boolean() }),
    /** Whether it waits for the agent's turn to end. */
    emits: z.boolean(),
    result: outcomeSchema,
  },
};
