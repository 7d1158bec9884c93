import { z } from 'zod';
import { MAX_PANES_PER_HOST } from '../limits.ts';
import { hostParams, paneParams, textSchema } from './fields.ts';

const confinementSchema = z.object({
  /** At `socket` only the daemon's own checks apply. */
  level: z.enum(['confined', 'socket']),
  /** Why the level is `socket`, and how to raise it. */
  reason: z.string().nullable(),
  hint: z.string().nullable(),
});
export type Confinement = z.infer<typeof confinementSchema>;

export const auditEntrySchema = z.object({
  at: z.string(),
  kind: z.enum(['denied', 'granted', 'revoked', 'spawned', 'input', 'managed']),
  /** A pane's address, `(owner)` or `(unknown)`. */
  by: z.string(),
  pane: z.string().nullable(),
  detail: z.string(),
});
export type AuditEntry = z.infer<typeof auditEntrySchema>;

const grantChangeSchema = paneParams.extend({ grants: z.array(textSchema).min(1).max(64) });
const paneGrantsSchema = z.object({
  host: z.string(),
  name: z.string(),
  address: z.string(),
  grants: z.array(z.string()),
});

/**
 * Pane ids: `sender` is on the calling host, and `panes` are those of the called host that it may no longer send to.
 */
export const withdrawalSchema = z.object({ sender: textSchema, panes: z.array(textSchema).max(MAX_PANES_PER_HOST) });
export type Withdrawal = z.infer<typeof withdrawalSchema>;

export const ACCESS_METHODS = {
  grant: { params: grantChangeSchema, result: paneGrantsSchema },
  revoke: { params: grantChangeSchema, result: paneGrantsSchema.extend({ also_from: z.array(z.string()) }) },
  /** Cancels the sender's queued prompts in those panes. */
  withdraw: { params: withdrawalSchema, result: z.object({}) },
  /**
   * Called by a dialed host before it delivers a queued prompt: has `sender` lost the permission to send to its `pane`?
   */
  'send.confirm': {
    params: z.object({ sender: textSchema, pane: textSchema }),
    result: z.object({ withdrawn: z.boolean() }),
  },
  audit: {
    params: hostParams.extend({ pane: textSchema.optional(), limit: z.int().positive() }),
    result: z.object({ host: z.string(), entries: z.array(auditEntrySchema), earlier: z.int() }),
  },
  confinement: { params: hostParams, result: confinementSchema },
  whoami: {
    params: hostParams,
    result: z.object({
      role: z.enum(['owner', 'pane', 'unknown']),
      host: z.string(),
      pane: z.string().nullable(),
      grants: z.array(z.string()),
    }),
  },
};
