import { parseAddress } from '#protocol/address';
import { defineMethod } from '../../rpc/method.ts';
import {
  createTaskRequestContext,
  findCallingPane,
  forwardToQueue,
  selectQueueHostId,
  toTaskRef,
  type BoardMethodServices,
} from './board-caller.ts';

export const taskClaimMethod = defineMethod({
  name: 'task.claim',
  permission: 'board',
  async handle(call, services: BoardMethodServices) {
    const { params } = call;
    const { board } = services;
    const address = params.id === undefined ? undefined : parseAddress(params.id);
    const queueHostId = selectQueueHostId(call, services, address?.host ?? params.host);
    // Recorded first, because the claim may take effect even if its response is lost.
    const pane = findCallingPane(call, services);
    const claimedOn = pane && board.entries.getMetadata(pane).claimedOn;
    if (claimedOn && !claimedOn.includes(queueHostId))
      board.entries.updateMetadata(pane, { claimedOn: [queueHostId, ...claimedOn] });
    if (queueHostId === board.state.shards.own.hostId) {
      const task = board.queue.claim(createTaskRequestContext(call, services, address?.name), params.heartbeatMs);
      await board.state.store.journal.sync();
      return toTaskRef(board, task, board.queue.getText(task));
    }
    const { result, toRemoteRef } = await forwardToQueue(call, services, queueHostId, 'task.claim', {
      ...params,
      id: address?.name,
    });
    return toRemoteRef(result);
  },
});
