import type { Links } from '../../links/links.ts';
import { defineMethod } from '../../rpc/method.ts';

export const hostReachMethod = defineMethod({
  name: 'host.reach',
  // Every command sends this request, so one from a pane is ignored instead of being counted as a denial.
  permission: 'none',
  handle({ caller, params, fromHostId }, { links }: { links: Links }) {
    if (caller.role === 'owner' && fromHostId === undefined) links.updateConnectionEnv(params.env);
    return {};
  },
});
