import { z } from 'zod';
import { createLocalSchema, hostParams, textSchema, originParams } from './fields.ts';

const daemonStatusSchema = z.object({
  running: z.boolean(),
  pid: z.int(),
  keeper_pid: z.int(),
  version: z.string(),
  socket: z.string(),
  log: z.string(),
});

const doctorResultSchema = z.object({
  name: z.string(),
  /** `note` is informational, such as an optional program that is not installed. */
  state: z.enum(['ok', 'note', 'warning', 'failed']),
  detail: z.string(),
  fix: z.string().optional(),
});

export type DoctorResult = z.infer<typeof doctorResultSchema>;

export const DAEMON_METHODS = {
  settings: {
    params: z.object({}),
    result: createLocalSchema<{ prefix: string; agents: string[]; defaultAgents?: string[] }>(),
  },
  doctor: {
    params: originParams,
    result: z.object({ host: z.string(), checks: z.array(doctorResultSchema).max(1024) }),
  },
  'daemon.status': { params: hostParams, result: daemonStatusSchema },
  /** `program` is the argv of the release that replaces this daemon. */
  'daemon.restart': {
    params: hostParams.extend({ program: z.array(textSchema).min(1).optional() }),
    result: daemonStatusSchema,
  },
  'daemon.stop': { params: hostParams.extend({ killPanes: z.boolean() }), result: daemonStatusSchema },
};
