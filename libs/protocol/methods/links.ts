import { z } from 'zod';
import { type Change } from '../views.ts';
import { bytesSchema, errorBodySchema, createLocalSchema, hostParams, paneParams, textSchema } from './fields.ts';

export const responseSchema = z.union([
  z.object({ error: errorBodySchema }),
  z.object({ value: z.unknown().nonoptional() }),
]);
export type StoredResponse = z.infer<typeof responseSchema>;

const portSchema = z.int().min(1).max(65_535);
const fingerprintSchema = z.string().max(64);
const keyedRequestParams = z.object({ method: textSchema, key: textSchema });

export const LINK_METHODS = {
  /** One TCP connection to a loopback port of that host. Null ends a direction. */
  forward: {
    params: hostParams.extend({ port: portSchema }),
    accepts: bytesSchema.nullable(),
    emits: bytesSchema.nullable(),
    result: z.object({}),
  },
  /**
   * Returns `port` if given, or else the port of a running pane's server. `isHere` is true if the pane is on the
   * caller's host.
   */
  'forward.port': {
    params: paneParams.extend({ port: portSchema.optional() }),
    result: z.object({ port: portSchema, isHere: z.boolean(), loopbackId: textSchema }),
  },
  /** Called by a host that has dialed this one, to maintain its replica. The call lasts as long as the link. */
  'host.follow': {
    params: z.object({ callerName: textSchema }),
    emits: createLocalSchema<Change>(),
    result: z.object({}),
  },
  /** A dialer sends the ssh host keys of itself and its other links, and receives those of the dialed host. */
  'host.keys': {
    params: z.object({ fingerprints: z.array(fingerprintSchema).max(16_384) }),
    result: z.object({ fingerprints: z.array(fingerprintSchema).max(256) }),
  },
  /** Returns the stored response to the caller's request with `key`. Null if that request had no effect. */
  'request.answer': { params: keyedRequestParams, result: z.object({ answer: responseSchema.nullable() }) },
  /** Deletes the stored response, because the caller will not retry that request. */
  'request.forget': { params: keyedRequestParams, result: z.object({}) },
};
