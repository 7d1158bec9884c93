import { z } from 'zod';
import { labelSchema, longTextSchema, timeSchema } from '../views.ts';
import { hostParams } from './fields.ts';

/** The most events that `log` returns for one host. More would exceed the size limit of a response. */
export const MAX_LOG_EVENTS = 2000;

export const ACTIVITY_METHODS = {
  log: {
    params: hostParams.extend({ since: timeSchema }),
    result: z.object({
      /** Oldest first. `type` is a string, because a newer host may have more types. */
      events: z.array(
        z.object({
          time: labelSchema,
          host: labelSchema,
          address: labelSchema,
          type: labelSchema,
          message: longTextSchema,
        }),
      ),
      /** The number of older events that exceed `MAX_LOG_EVENTS`. */
      omitted: z.int(),
      unavailable: z.array(z.object({ host: labelSchema, reason: longTextSchema })),
    }),
  },
};
