import type { Access } from '../../access/access.ts';
import { defineMethod } from '../../rpc/method.ts';

export const confirmSenderMethod = defineMethod({
  name: 'send.confirm',
  permission: 'board',
  handle: ({ caller, params }, { access }: { access: Access }) => ({
    withdrawn: caller.role === 'guest' && access.revocations.isPending(caller.host.name, params),
  }),
});
