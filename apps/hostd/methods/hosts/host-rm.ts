import type { Links } from '../../links/links.ts';
import { defineMethod } from '../../rpc/method.ts';

export const hostRmMethod = defineMethod({
  name: 'host.rm',
  permission: 'owner',
  async handle({ params: { name } }, { links }: { links: Links }) {
    const link = links.get(name);
    await links.remove(link);
    return { name, running: link.listPanes().filter(({ alive }) => alive).length };
  },
});
