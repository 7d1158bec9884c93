import { setImmediate as nextTurn } from 'node:timers/promises';
import { withdrawLocalPrompts } from '../../access/revocation-queue.ts';
import type { Panes } from '../../panes/panes.ts';
import { defineMethod } from '../../rpc/method.ts';

export const withdrawMethod = defineMethod({
  name: 'withdraw',
  permission: 'owner',
  async handle({ params }, services: { panes: Panes }) {
    // Lets a `send` that arrived just before this request enter the queue first.
    await nextTurn();
    await withdrawLocalPrompts(services, params);
    return {};
  },
});
