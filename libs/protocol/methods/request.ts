import { z } from 'zod';
import { MAX_NAME_LENGTH } from '../limits.ts';
import { textSchema } from './fields.ts';

const labelSchema = textSchema.max(4 * MAX_NAME_LENGTH);

export const requestSchema = z.object({
  method: z.string(),
  params: z.unknown(),
  /** The idempotency key: the same for each retry of one request, so that it takes effect once. */
  key: labelSchema.optional(),
  /** Set by a daemon that sends a request over a link. */
  relay: z
    .object({
      /** The sender's id. */
      hostId: labelSchema,
      /** The sender's name for the receiving host. */
      alias: labelSchema,
      /** The requesting pane, with its grants on the receiving host. Absent for the owner. */
      pane: z.object({ id: labelSchema, address: labelSchema, grants: z.array(labelSchema).max(64) }).optional(),
    })
    .optional(),
});

export type Request = z.infer<typeof requestSchema>;
