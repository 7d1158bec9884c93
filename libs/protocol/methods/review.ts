import { z } from 'zod';
import { objectIdSchema } from './fans.ts';
import {
  deliverySchema,
  errorBodySchema,
  hostParams,
  originParams,
  sizeSchema,
  startedPaneSchema,
  startOptions,
  textSchema,
} from './fields.ts';

/** The `base` and the `to` of a `diff` result. */
export const versionSchema = z.object({ base: objectIdSchema, commit: objectIdSchema });
/** `old` is a line of the base, such as one that the attempt removed. */
export const sideSchema = z.enum(['new', 'old']);

const commentSchema = z.object({
  id: z.string(),
  /** The address of the attempt. */
  attempt: z.string(),
  /** The current location; unless `is_line_changed`, in which case it is the original one. */
  file: z.string(),
  line: z.int(),
  side: sideSchema,
  is_line_changed: z.boolean(),
  /** The text of the line when the comment was written. */
  code: z.string(),
  text: z.string(),
  /** `user`, or the reviewing agent. */
  author: z.string(),
  /** `outdated` is a comment whose line changed before it was sent. */
  state: z.enum(['pending', 'sent', 'outdated']),
});
export type Comment = z.infer<typeof commentSchema>;

const idsSchema = z.array(textSchema).max(1000);

// Each `fan` is the address of a fan, or of one of its attempts. Comments are stored on the fan's origin host.
export const REVIEW_METHODS = {
  'comment.add': {
    params: originParams.extend({
      attempt: textSchema,
      file: textSchema.min(1),
      line: z.int().min(1),
      side: sideSchema.default('new'),
      text: textSchema,
      /** The diff that `line` refers to. Defaults to the current one. */
      version: versionSchema.optional(),
    }),
    result: commentSchema,
  },
  'comment.ls': {
    /** With `version`, the locations refer to that diff. */
    params: originParams.extend({ fan: textSchema.optional(), version: versionSchema.optional() }),
    result: z.object({ comments: z.array(commentSchema) }),
  },
  'comment.rm': {
    params: hostParams.extend({ ids: idsSchema.min(1) }),
    result: z.object({ removed: z.array(z.string()) }),
  },
  'comment.send': {
    /** `ids` selects comments in any state. Without it, the pending ones are sent. */
    params: originParams.extend({ fan: textSchema, ids: idsSchema.optional() }),
    result: z.object({
      attempts: z.array(
        z.object({
          name: z.string(),
          sent: z.array(z.string()),
          /** The ids of the outdated comments that were not sent. */
          outdated: z.array(z.string()),
          delivery: deliverySchema.nullable(),
          error: errorBodySchema.nullable(),
        }),
      ),
    }),
  },
  review: {
    params: originParams.extend({
      fan: textSchema,
      agent: textSchema,
      instructions: textSchema.optional(),
      size: sizeSchema.optional(),
      headless: startOptions.headless,
    }),
    result: startedPaneSchema.extend({ attempts: z.array(z.string()), notes: z.array(z.string()) }),
  },
};
