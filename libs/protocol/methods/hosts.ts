import { z } from 'zod';
import { type HostDocument } from '../views.ts';
import { environmentSchema, createLocalSchema, hostParams, originSchema, textSchema } from './fields.ts';

export interface LinkDocument extends HostDocument {
  /** The link's transport: the ssh2 library, the system's ssh, or a `--via` command. */
  carrier: 'ssh2' | 'ssh' | 'via' | null;
  /** Why the system's ssh is needed, such as "a certificate". */
  carrier_reason: string | null;
  /** For a stale link: the code of its error, and the next step. */
  code: string | null;
  hint: string | null;
}

export interface DialDocument extends LinkDocument {
  /** Whether this command installed fleet on the host. */
  installed: boolean;
  /** Null if the host did not report them. */
  agents: string[] | null;
  running: number;
}

const dialParams = z.object({
  name: textSchema,
  acceptKeys: z.array(textSchema).max(16),
  /** Whether a user can answer the emitted prompts. */
  canAsk: z.boolean(),
  origin: originSchema,
});

/** A dial that may prompt the user. Each `ask` message gets one answer. */
const interactiveDialSchemas = {
  emits: createLocalSchema<{ type: 'ask'; prompt: string; isSecret: boolean } | { type: 'progress'; text: string }>(),
  accepts: z.object({ answer: textSchema }),
  result: createLocalSchema<DialDocument>(),
};

export const HOST_METHODS = {
  'host.add': {
    ...interactiveDialSchemas,
    params: dialParams.extend({
      route: z.union([
        z.object({ via: textSchema }),
        z.object({ destination: textSchema, sshConfig: textSchema.optional() }),
      ]),
      upgrade: z.boolean(),
    }),
  },
  'host.login': { ...interactiveDialSchemas, params: dialParams },
  'host.upgrade': { ...interactiveDialSchemas, params: dialParams },
  'host.ls': { params: hostParams, result: createLocalSchema<{ hosts: LinkDocument[] }>() },
  'host.rm': { params: z.object({ name: textSchema }), result: createLocalSchema<{ name: string; running: number }>() },
  /** The agents on the PATH of a login shell on that host. */
  'host.agents': { params: hostParams, result: z.object({ agents: z.array(z.string().max(256)).max(1024) }) },
  /** Sent before each command, with the variables from `pickConnectionEnv`. */
  'host.reach': { params: z.object({ env: environmentSchema }), result: z.object({}) },
};
