import { FleetError } from '#protocol/errors';
import { BoardPublisher } from '../../board/board-publisher.ts';
import { Board } from '../../board/board.ts';
import { defineMethod } from '../../rpc/method.ts';
import { getSenderHostId } from './board-caller.ts';

export const boardFollowMethod = defineMethod({
  name: 'board.follow',
  permission: 'board',
  async handle(call, { board }: { board: Board }) {
    const subscriberId = getSenderHostId(call);
    if (subscriberId === undefined)
      throw new FleetError('usage', 'only a daemon can subscribe to the board', 'Use `fleet status --watch`.');
    const publisher = new BoardPublisher(board.state, subscriberId);
    try {
      while (!call.signal.aborted) {
        const updates = publisher.takeUpdates();
        if (!updates) await board.state.waitForChange(call.signal);
        else {
          // A lock grant or request that another host acts on must survive a power loss on this host.
          await board.state.store.journal.sync();
          await call.emit(updates);
        }
      }
    } finally {
      publisher.close();
    }
    return {};
  },
});
