import { listTaskEntries } from '#arbiter/board/document';
import { BOARD_LISTS, type BoardDocument, type BoardExcerpt } from '#protocol/board-document';
import type { Board } from '../../board/board.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { runSubscription, emitIfChanged } from '../../rpc/subscription.ts';

/** Coalesces the changes caused by one event into one message. */
const THROTTLE_MS = 50;

/** Without `host`, the filter accepts every entry. */
function createHostFilter({ names }: Board, host: string | undefined): (entry: { host: string }) => boolean {
  const name = host && names.getHostName(names.requireHostId(host));
  return (entry) => name === undefined || entry.host === name;
}

function buildExcerpt({ params }: Call<'status'>, board: Board, document: BoardDocument): BoardExcerpt {
  const isSelected = createHostFilter(board, params.host);
  const lists = BOARD_LISTS.map((list) => [list, document[list].filter(isSelected)] as const);
  return {
    ...document,
    ...Object.fromEntries(lists.map(([list, entries]) => [list, entries.slice(0, params.limit)])),
    locks: document.locks.filter(isSelected),
    totals: Object.fromEntries(lists.map(([list, { length }]) => [list, length])) as BoardExcerpt['totals'],
  };
}

export const statusMethod = defineMethod({
  name: 'status',
  permission: 'board',
  async handle(call, { board }: { board: Board }) {
    const { at, watch } = call.params;
    board.state.refreshName();
    if (at !== undefined) {
      await board.files.flush();
      return buildExcerpt(call, board, await board.files.history.readAt(at));
    }
    const readExcerpt = (): BoardExcerpt =>
      buildExcerpt(call, board, { last_updated: board.files.lastUpdated, ...board.state.content });
    if (watch) await runSubscription(call, board.state, emitIfChanged(readExcerpt, call.emit), THROTTLE_MS);
    return readExcerpt();
  },
});

export const statusPathMethod = defineMethod({
  name: 'status.path',
  permission: 'identified',
  locate: routeToHost,
  async handle(_call, { board }: { board: Board }) {
    await board.files.flush();
    return { path: board.files.path };
  },
});

export const taskLsMethod = defineMethod({
  name: 'task.ls',
  permission: 'board',
  handle({ params: { host } }, { board }: { board: Board }) {
    const hosts = board.state.shards.all.filter(
      ({ hostId }) => host === undefined || hostId === board.names.requireHostId(host),
    );
    return { tasks: listTaskEntries(board.state.shards, hosts) };
  },
});

export const lockLsMethod = defineMethod({
  name: 'lock.ls',
  permission: 'board',
  handle: ({ params }, { board }: { board: Board }) => ({
    locks: board.state.content.locks.filter(createHostFilter(board, params.host)),
  }),
});
