import { formatAddress } from '#protocol/address';
import type { Dependency } from '#protocol/board-rows';
import { formatTruncatedList } from '#protocol/text';
import { getDependencyKey } from './dependencies.ts';
import { type BoardShards, findActorPaneRow, formatBoardAddress } from './shards.ts';

/** Work that the end of a pane's turn does not complete. `task` is the argument for `task done`. */
interface UnfinishedWork {
  task: string;
  message: string;
}

const PROMPT_SUFFIX_PATTERN = /\n\nWhen this is finished, say so with the fleet tool task_done, .*$/;

/** For an agent that keeps running after its turn. */
export const appendCompletionRequest = (text: string, id: string): string =>
  `${text}\n\nWhen this is finished, say so with the fleet tool task_done, or by running \`fleet task done ${id}\`.`;

export const removeCompletionRequest = (prompt: string): string => prompt.replace(PROMPT_SUFFIX_PATTERN, '');

/** By `getDependencyKey`, the addresses of the tasks and panes that still wait. */
function indexDependents(shards: BoardShards): Map<string, string[]> {
  const dependents = new Map<string, string[]>();
  for (const { hostId, task, pane } of shards.all) {
    for (const { id, end, after } of [...task.values(), ...pane.values()]) {
      for (const key of end ? [] : after.filter(({ isMet }) => !isMet).map(getDependencyKey)) {
        const address = formatBoardAddress(shards, hostId, id);
        if (dependents.get(key)?.push(address) === undefined) dependents.set(key, [address]);
      }
    }
  }
  return dependents;
}

/** By pane id, for each local agent: its first open task, or else the pane itself if something waits for it. */
export function findUnfinishedWork(shards: BoardShards): Map<string, UnfinishedWork> {
  const { own } = shards;
  const workByPaneId = new Map<string, UnfinishedWork>();
  const agentRows = [...own.pane.values()].filter(({ agent, end }) => agent !== undefined && !end);
  if (agentRows.length === 0) return workByPaneId;
  const dependents = indexDependents(shards);
  const addWork = (paneId: string, work: Dependency, hostName: string): void => {
    const waiters = dependents.get(getDependencyKey(work));
    if (workByPaneId.has(paneId) || (work.type === 'pane' && !waiters)) return;
    // The message is read on any host, where a bare name must not select other work.
    const isAmbiguous = shards.all.some(
      ({ hostId, task, pane }) => hostId !== work.hostId && (task.has(work.name) || pane.has(work.name)),
    );
    const task = formatAddress(isAmbiguous ? hostName : undefined, work.name);
    const clauses = [
      work.type === 'task' && `task ${work.name} is not done`,
      waiters && `waiting for it: ${formatTruncatedList(waiters)}`,
      `\`fleet task done ${task}\` completes it`,
    ];
    workByPaneId.set(paneId, { task, message: clauses.filter(Boolean).join('; ') });
  };
  for (const { hostId, name, task } of shards.all) {
    for (const { id, end, claimedBy } of task.values()) {
      const row = !end && claimedBy?.hostId === own.hostId ? findActorPaneRow(shards, claimedBy) : undefined;
      if (row?.agent !== undefined && !row.end) addWork(row.paneId, { hostId, type: 'task', name: id }, name);
    }
  }
  for (const { id, paneId } of agentRows) addWork(paneId, { hostId: own.hostId, type: 'pane', name: id }, own.name);
  return workByPaneId;
}
