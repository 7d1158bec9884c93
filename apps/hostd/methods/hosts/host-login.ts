import type { Links } from '../../links/links.ts';
import { defineMethod } from '../../rpc/method.ts';
import { InteractiveDialSession } from './interactive-dial.ts';

export const hostLoginMethod = defineMethod({
  name: 'host.login',
  permission: 'owner',
  async handle(call, { links }: { links: Links }) {
    const link = links.get(call.params.name);
    const session = new InteractiveDialSession(call, links);
    await session.logIn(link);
    return session.buildReport(link);
  },
});
