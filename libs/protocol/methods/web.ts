import { z } from 'zod';
import type { ItemDocument } from '../views.ts';
import { createLocalSchema, textSchema } from './fields.ts';

const portSchema = z.int().min(1).max(65_535);
const originSchema = textSchema.max(300);

/** A browser's request to the gateway: its `Origin`, and the port from which its TCP connection comes. */
const credentialParams = z.object({ secret: textSchema.max(128), origin: originSchema, clientPort: portSchema });

export const deviceSchema = z.object({
  id: z.string(),
  name: z.string(),
  read_only: z.boolean(),
  /** The only origin from which the device's token is accepted. */
  origin: z.string(),
  paired_at: z.string(),
  last_seen: z.string(),
});
export type Device = z.infer<typeof deviceSchema>;

export const pushSubscriptionSchema = z.object({
  endpoint: textSchema.max(2048).startsWith('https://'),
  keys: z.object({ p256dh: textSchema.max(128), auth: textSchema.max(64) }),
});

export interface PushRequest {
  item: ItemDocument;
  vapidKeys: { publicKey: string; privateKey: string };
  subscriptions: z.infer<typeof pushSubscriptionSchema>[];
}

export const WEB_METHODS = {
  /** `url` is null if no gateway is running. `port` is that of the last gateway. */
  'web.status': { params: z.object({}), result: z.object({ url: z.string().nullable(), port: portSchema.nullable() }) },
  'web.stop': { params: z.object({}), result: z.object({ was_running: z.boolean() }) },
  /** Without `origin`, the URL is on loopback. */
  'web.pair': {
    params: z.object({ readOnly: z.boolean(), origin: originSchema.optional() }),
    result: z.object({ url: z.string(), pairing_url: z.string(), expires_at: z.string() }),
  },
  'web.devices': {
    params: z.object({}),
    result: z.object({ devices: z.array(deviceSchema.extend({ connected: z.boolean(), push: z.boolean() })) }),
  },
  'web.revoke': { params: z.object({ device: textSchema }), result: deviceSchema },

  // Called by the gateway.

  /** Registers the gateway, and returns when it has to exit. `origins` are those of all devices and pairing codes. */
  'web.serve': {
    params: z.object({ port: portSchema, pid: z.int().positive() }),
    emits: createLocalSchema<{ origins: string[] } | { push: PushRequest }>(),
    /** A subscription that its push service no longer knows. */
    accepts: z.object({ expiredEndpoint: textSchema }),
    result: z.object({}),
  },
  /** Exchanges a pairing code for a new device's token. */
  'web.redeem': {
    params: credentialParams.extend({ name: textSchema.min(1).max(64) }),
    result: z.object({ token: z.string() }),
  },
  'web.authenticate': { params: credentialParams, result: deviceSchema },

  // Called by a device.

  'device.get': { params: z.object({}), result: deviceSchema.extend({ push_key: z.string(), push: z.boolean() }) },
  'device.push': { params: z.object({ subscription: pushSubscriptionSchema.nullable() }), result: z.object({}) },
  /** Lasts while the page is visible. Meanwhile no push message is sent. It emits once, when it is in effect. */
  'device.view': { params: z.object({}), emits: z.object({}), result: z.object({}) },
  'device.unpair': { params: z.object({}), result: z.object({}) },
};
