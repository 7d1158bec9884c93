import type { Links } from '../../links/links.ts';
import { defineMethod } from '../../rpc/method.ts';
import { InteractiveDialSession } from './interactive-dial.ts';

export const hostUpgradeMethod = defineMethod({
  name: 'host.upgrade',
  permission: 'owner',
  async handle(call, { links }: { links: Links }) {
    const link = links.get(call.params.name);
    const session = new InteractiveDialSession(call, links);
    await session.upgrade(link);
    return session.buildReport(link);
  },
});
