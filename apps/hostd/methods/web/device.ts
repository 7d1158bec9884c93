import { deviceSchema } from '#protocol/methods/web';
import { defineMethod } from '../../rpc/method.ts';
import type { WebAccess } from '../../web/web-access.ts';

type Services = { web: WebAccess };

/** The methods that apply to the calling browser. */
export const DEVICE_METHOD_TABLE = {
  'device.get': defineMethod({
    name: 'device.get',
    permission: 'owner',
    async handle({ deviceId }, { web }: Services) {
      const device = web.getDevice(deviceId);
      const { publicKey } = await web.store.loadVapidKeys();
      return { ...deviceSchema.parse(device), push_key: publicKey, push: device.subscription !== undefined };
    },
  }),
  'device.push': defineMethod({
    name: 'device.push',
    permission: 'owner',
    async handle({ deviceId, params: { subscription } }, { web }: Services) {
      const device = web.getDevice(deviceId);
      // A browser that is paired again keeps its subscription.
      for (const other of web.store.state.devices)
        if (other.subscription?.endpoint === subscription?.endpoint) other.subscription = undefined;
      device.subscription = subscription ?? undefined;
      await web.store.save();
      return {};
    },
  }),
  'device.view': defineMethod({
    name: 'device.view',
    permission: 'owner',
    async handle({ deviceId, stream, emit }, { web }: Services) {
      web.getDevice(deviceId);
      web.viewerCount++;
      void emit({});
      await stream.ended;
      web.viewerCount--;
      return {};
    },
  }),
  'device.unpair': defineMethod({
    name: 'device.unpair',
    permission: 'owner',
    async handle({ deviceId }, { web }: Services) {
      await web.revokeDevice(web.getDevice(deviceId).id, `(web ${deviceId})`);
      return {};
    },
  }),
};
