import { routeToHost } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';

export const whoamiMethod = defineMethod({
  name: 'whoami',
  // A request to another host may open a connection to it.
  permission: ({ host }) => (host === undefined ? 'none' : 'owner'),
  locate: routeToHost,
  handle({ caller, hostName }) {
    const isPane = caller.role === 'pane';
    return {
      role: caller.role === 'guest' ? 'unknown' : caller.role,
      host: hostName,
      pane: isPane ? caller.name : null,
      grants: isPane ? ['scopeSelf', ...caller.grants] : [],
    };
  },
});
