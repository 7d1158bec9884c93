import type { TaskRequestContext } from '#arbiter/board/tasks';
import { formatAddress } from '#protocol/address';
import type { Task } from '#protocol/board-rows';
import type { Params, Result } from '#protocol/methods';
import type { TaskRef } from '#protocol/methods/board';
import type { Board } from '../../board/board.ts';
import type { Pane } from '../../panes/pane.ts';
import type { Panes } from '../../panes/panes.ts';
import type { Call } from '../../rpc/method.ts';

export interface BoardMethodServices {
  board: Board;
  panes: Panes;
}

type QueueMethod = 'task.add' | 'task.claim' | 'task.change';
type AnyCall = Pick<Call<'task.ls'>, 'caller' | 'fromHostId'>;
type QueueCall = AnyCall &
  Pick<Call<'task.claim'>, 'signal'> & { params: Pick<Params<'task.claim'>, 'key' | 'by' | 'worker'> };

/** Returns the id of the host whose daemon sent the request over an inbound or outbound link. */
export function getSenderHostId({ caller, fromHostId }: AnyCall): string | undefined {
  if (caller.role === 'guest') return caller.host.id;
  return fromHostId ?? (caller.role === 'pane' ? caller.remote?.hostId : undefined);
}

export function findCallingPane({ caller }: AnyCall, { panes }: { panes: Panes }): Pane | undefined {
  return caller.role === 'pane' ? panes.get(caller.id ?? '') : undefined;
}

/** A remote daemon reports which of its panes is calling, but cannot act for another host. */
export function createTaskRequestContext(
  call: QueueCall,
  services: BoardMethodServices,
  id?: string,
): TaskRequestContext {
  const { board } = services;
  const hostId = getSenderHostId(call);
  const reported = { at: Date.now(), ...call.params.by };
  const by =
    hostId === undefined
      ? board.state.createActor(findCallingPane(call, services))
      : { ...reported, hostId, host: board.names.getHostName(hostId) };
  const { key, worker } = call.params;
  return { by, isOwner: call.caller.role === 'owner', key, worker, id, now: Date.now() };
}

/** Selects `hostName`, or else the host that started the calling pane. A request crosses at most one link. */
export function selectQueueHostId(call: AnyCall, services: BoardMethodServices, hostName: string | undefined): string {
  const { names, state } = services.board;
  const { shards } = state;
  if (getSenderHostId(call) !== undefined) return shards.own.hostId;
  return hostName === undefined
    ? (findCallingPane(call, services)?.spec.startedFrom ?? shards.own.hostId)
    : names.requireHostId(hostName);
}

export function toTaskRef({ state }: Board, { id }: Pick<Task, 'id'>, task: string): TaskRef {
  return { id, task, host: state.shards.own.name, address: id };
}

/** Sends a request to another host's queue. `toRemoteRef` gives a returned task the caller's name for that host. */
export async function forwardToQueue<Name extends QueueMethod>(
  call: QueueCall,
  services: BoardMethodServices,
  hostId: string,
  method: Name,
  params: Params<Name>,
): Promise<{ result: Result<Name>; toRemoteRef: (task: TaskRef) => TaskRef }> {
  const { names } = services.board;
  const peer = await names.connectToPeer(hostId, call.signal);
  const { by } = createTaskRequestContext(call, services);
  const pane = by.pane && { id: by.pane.id, address: formatAddress(by.host, by.pane.name), grants: [] };
  // The caller's working directory and environment are not forwarded.
  const forwardedParams = { ...params, host: undefined, origin: undefined, by };
  const result = await peer.call(method, forwardedParams, { pane, signal: call.signal });
  const host = names.getHostName(hostId);
  return { result, toRemoteRef: (task) => ({ ...task, host, address: formatAddress(host, task.id) }) };
}
