import { WEB_METHODS } from '#protocol/methods/web';
import { defineMethod } from '../../rpc/method.ts';
import type { WebAccess } from '../../web/web-access.ts';

type Services = { web: WebAccess };

/** The methods of `fleet web` and of the gateway. No browser may call them. */
export const GATEWAY_METHOD_TABLE = {
  'web.status': defineMethod({
    name: 'web.status',
    permission: 'owner',
    handle: (_call, { web }: Services) => web.getStatus(),
  }),
  'web.stop': defineMethod({
    name: 'web.stop',
    permission: 'owner',
    handle: async (_call, { web }: Services) => ({ was_running: await web.stopGateway() }),
  }),
  'web.pair': defineMethod({
    name: 'web.pair',
    permission: 'owner',
    handle: ({ params }, { web }: Services) => web.createPairingUrl(params),
  }),
  'web.devices': defineMethod({
    name: 'web.devices',
    permission: 'owner',
    handle: (_call, { web }: Services) => ({ devices: web.listDevices() }),
  }),
  'web.revoke': defineMethod({
    name: 'web.revoke',
    permission: 'owner',
    handle: ({ params }, { web }: Services) => web.revokeDevice(params.device),
  }),
  'web.serve': defineMethod({
    name: 'web.serve',
    permission: 'owner',
    async handle({ params, stream, connection }, { web }: Services) {
      stream.onMessage((message) => {
        const { expiredEndpoint } = WEB_METHODS['web.serve'].accepts.parse(message);
        for (const device of web.store.state.devices)
          if (device.subscription?.endpoint === expiredEndpoint) device.subscription = undefined;
        web.store.save().catch(() => {});
      });
      await web.serveGateway(params, stream, connection);
      return {};
    },
  }),
  'web.redeem': defineMethod({
    name: 'web.redeem',
    permission: 'owner',
    handle: async ({ params }, { web }: Services) => ({ token: await web.redeemCode(params) }),
  }),
  'web.authenticate': defineMethod({
    name: 'web.authenticate',
    permission: 'owner',
    handle: ({ params }, { web }: Services) => web.authenticate(params),
  }),
};
