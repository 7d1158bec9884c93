import { z } from 'zod';
import { MAX_COLS, MAX_ROWS } from '../limits.ts';

export const textSchema = z.string().refine((value) => !value.includes('\0'), 'must not contain a NUL character');
export const bytesSchema = z.instanceof(Buffer);
export const environmentSchema = z.record(textSchema, textSchema);
export const sizeSchema = z.object({ cols: z.int().min(2).max(MAX_COLS), rows: z.int().min(1).max(MAX_ROWS) });

/** The calling command's working directory, environment and umask. They are never sent over a link. */
export const originSchema = z.object({
  cwd: textSchema,
  env: environmentSchema,
  umask: z.int().min(0).max(0o777).optional(),
});
export const optionalOrigin = originSchema.optional();

export const hostParams = z.object({ host: textSchema.optional() });
export const originParams = hostParams.extend({ origin: originSchema.optional() });
export const millisecondsSchema = z
  .int()
  .min(0)
  .max(2 ** 31);
/** `id` selects the same pane as an earlier response, even if another pane now has its name. */
export const paneParams = hostParams.extend({ pane: textSchema, id: textSchema.optional() });

export const errorBodySchema = z.object({ code: z.string(), message: z.string(), hint: z.string() });
export const paneRefSchema = z.object({ host: z.string(), name: z.string(), id: z.string(), address: z.string() });
export const startedPaneSchema = paneRefSchema.extend({ pid: z.int().nullable() });

export const deliverySchema = z.enum(['sent', 'unconfirmed', 'queued']);

/** A schema without validation, for values that the local daemon produces and that are never sent over a link. */
export const createLocalSchema = <Value>(): z.ZodType<Value> => z.custom<Value>();

/** The options that `run` and `fan` share. */
export const startOptions = {
  after: z.array(textSchema).max(64).optional(),
  unconfined: z.boolean().optional(),
  headless: z.boolean().optional(),
};
