import type { Access } from '../../access/access.ts';
import { routeToHost, resolveAddress } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';

export const auditMethod = defineMethod({
  name: 'audit',
  permission: 'owner',
  // The pane may have been removed.
  locate(params, context) {
    if (params.pane === undefined) return routeToHost(params, context);
    const { host, name } = resolveAddress(params.pane, params, context.registry);
    return routeToHost({ ...params, host, pane: name }, context);
  },
  handle({ hostName, params }, { access }: { access: Access }) {
    const entries = access.audit.read().filter(({ by, pane }) => !params.pane || [by, pane].includes(params.pane));
    return {
      host: hostName,
      entries: entries.slice(-params.limit),
      earlier: Math.max(0, entries.length - params.limit),
    };
  },
});
