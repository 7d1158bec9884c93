import { findDependencies } from '#arbiter/board/dependencies';
import { listClaimedTasks } from '#arbiter/board/tasks';
import { parseAddress } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import type { TaskRef } from '#protocol/methods/board';
import type { Board } from '../../board/board.ts';
import type { Pane } from '../../panes/pane.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import {
  createTaskRequestContext,
  findCallingPane,
  forwardToQueue,
  selectQueueHostId,
  toTaskRef,
  getSenderHostId,
  type BoardMethodServices,
} from './board-caller.ts';

type ChangeCall = Call<'task.change'>;

/** A pane appears on the board as a task of its own. */
function changePane(call: ChangeCall, services: BoardMethodServices, pane: Pane): TaskRef {
  const { board } = services;
  const { change } = call.params;
  const { name } = pane.spec;
  if (call.caller.role !== 'owner' && findCallingPane(call, services) !== pane) {
    throw new FleetError('denied', `${name} is another pane`, 'A pane can change only itself and its own tasks.');
  }
  if (change.type === 'rm' || change.type === 'retry') {
    throw new FleetError(
      'usage',
      `${name} is a pane`,
      `Use \`fleet ${change.type === 'rm' ? 'rm' : 'resume'} ${name}\`.`,
    );
  }
  if (change.type !== 'done') pane.requireAlive();
  board.entries.applyTaskChange(pane, change);
  return toTaskRef(board, { id: name }, board.state.shards.own.pane.get(name)?.title ?? '');
}

async function changeTaskOnHost(
  call: ChangeCall,
  services: BoardMethodServices,
  hostId: string,
  id: string | undefined,
): Promise<TaskRef[]> {
  const { board, panes } = services;
  if (hostId !== board.state.shards.own.hostId) {
    const { result, toRemoteRef } = await forwardToQueue(call, services, hostId, 'task.change', { ...call.params, id });
    return result.tasks.map(toRemoteRef);
  }
  const pane = id === undefined || board.state.shards.own.task.has(id) ? undefined : panes.findByName(id);
  if (pane) return [changePane(call, services, pane)];
  const context = createTaskRequestContext(call, services, id);
  await board.queue.waitForCallerClaim(context);
  return board.queue.change(context, call.params.change).map((task) => toTaskRef(board, task, task.title));
}

function changeNamedTask(call: ChangeCall, services: BoardMethodServices, text: string): Promise<TaskRef[]> {
  const { host = call.params.host, name } = parseAddress(text);
  const queueHostId = selectQueueHostId(call, services, host);
  const searchesAllHosts = host === undefined && getSenderHostId(call) === undefined;
  const [found] = searchesAllHosts ? findDependencies(services.board.state.shards.all, name, queueHostId) : [];
  return changeTaskOnHost(call, services, found?.name === name ? found.hostId : queueHostId, name);
}

/**
 * The hosts on which `pane` may have tasks: this one, those where it requested a claim, and those that started it for a
 * task.
 */
function listQueueHostIds(board: Board, pane: Pane): Set<string> {
  const assigningShards = board.state.shards.all.filter(
    (shard) => listClaimedTasks(shard, board.state.createActor(pane)).length > 0,
  );
  return new Set([
    board.state.shards.own.hostId,
    ...board.entries.getMetadata(pane).claimedOn,
    ...assigningShards.map(({ hostId }) => hostId),
  ]);
}

/** Changes the caller's claimed task on any host, or else its own pane. A heartbeat applies to all of them. */
async function changeCallerTasks(call: ChangeCall, services: BoardMethodServices): Promise<TaskRef[]> {
  const { board } = services;
  const { host, change } = call.params;
  const pane = findCallingPane(call, services);
  const isHeartbeat = change.type === 'beat';
  const changed = pane && isHeartbeat ? [changePane(call, services, pane)] : [];
  const hosts = pane && host === undefined ? listQueueHostIds(board, pane) : [selectQueueHostId(call, services, host)];
  for (const hostId of hosts) {
    changed.push(...(await changeTaskOnHost(call, services, hostId, undefined)));
    if (changed.length > 0 && !isHeartbeat) break;
  }
  if (changed.length > 0 || getSenderHostId(call) !== undefined) return changed;
  if (
    pane &&
    (change.type === 'done' || change.type === 'fail') &&
    board.entries.getMetadata(pane).claimedOn.length > 0
  ) {
    // Marking the pane as finished instead would start the pane's dependents.
    const hint = `The task was finished, retried or removed. For this pane itself, use \`fleet task ${change.type} ${pane.spec.name}\`.`;
    throw new FleetError('conflict', 'you hold no task now', hint);
  }
  if (pane) return [changePane(call, services, pane)];
  throw new FleetError(
    'usage',
    'you have claimed no task, and this command is not running in a pane',
    'Name a task. `fleet task ls` lists them.',
  );
}

export const taskChangeMethod = defineMethod({
  name: 'task.change',
  permission: 'board',
  async handle(call, services: BoardMethodServices) {
    const { id } = call.params;
    const tasks = await (id === undefined ? changeCallerTasks(call, services) : changeNamedTask(call, services, id));
    await services.board.state.store.journal.sync();
    return { tasks };
  },
});
