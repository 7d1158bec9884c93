import { formatAddress } from '#protocol/address';
import { type ActiveEntry, BOARD_LISTS, type BoardList, type LockEntry } from '#protocol/board-document';
import type { BoardContent } from './document.ts';

type Entry = BoardContent[BoardList][number];

/** A heartbeat's time is not significant. Changes to locks, waiters and stale hosts are reported separately. */
const IGNORED_KEYS = new Set(['last_heartbeat', 'locks', 'stale', 'waiting']);

const OUTCOMES = { done: 'is done', killed: 'was killed', failed: 'failed' };

function isEquivalent<Item extends object>(item: Item | undefined, other: Item | undefined): boolean {
  if (!item || !other) return false;
  for (const key in item) {
    if (item[key] === other[key] || IGNORED_KEYS.has(key)) continue;
    if (JSON.stringify(item[key]) !== JSON.stringify(other[key])) return false;
  }
  return true;
}

/** Returns the added or modified items, and the removed ones. */
function diffLists<Item extends object>(
  before: Item[],
  after: Item[],
  getKey: (item: Item) => string,
): { changed: Item[]; removed: Item[] } {
  // Most changes affect one position, so the common prefix and suffix are skipped.
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && isEquivalent(after[head], before[head])) head++;
  while (head + tail < shorter && isEquivalent(after.at(-1 - tail), before.at(-1 - tail))) tail++;
  const indexByKey = (list: Item[]): Map<string, Item> =>
    new Map(list.slice(head, list.length - tail).map((item) => [getKey(item), item]));
  const [previous, current] = [indexByKey(before), indexByKey(after)];
  return {
    changed: [...current.values()].filter((item) => !isEquivalent(item, previous.get(getKey(item)))),
    removed: [...previous.values()].filter((item) => !current.has(getKey(item))),
  };
}

/** A pane and a task may have the same name. */
const getEntryKey = ({ type, address }: Entry): string => (type === 'task' ? address : `pane ${address}`);

const getLockAddress = ({ host, resource }: LockEntry): string => formatAddress(host, resource);

const listLockWaits = ({ locks }: BoardContent): { waiter: string; lock: string }[] =>
  locks.flatMap((lock) => lock.waiting.map((waiter) => ({ waiter, lock: getLockAddress(lock) })));

const listHostStates = ({ hosts }: BoardContent): { name: string; state: string }[] =>
  hosts.map(({ name, stale }) => ({ name, state: stale ? 'stale' : 'on the board' }));

function describeActive({ address, type, task, host, pane }: ActiveEntry): string {
  const worker = pane === null ? host : formatAddress(host, pane);
  return `${address} ${type === 'task' ? `claimed by ${worker}` : 'is running'}: ${task}`;
}

/** Returns the entries of `removed` that did not move to another list. */
function findRemovedEntries(removed: Entry[], board: BoardContent): Entry[] {
  const remaining = new Map(removed.map((entry) => [getEntryKey(entry), entry]));
  for (const list of BOARD_LISTS)
    if (remaining.size > 0) for (const entry of board[list]) remaining.delete(getEntryKey(entry));
  return [...remaining.values()];
}

/** Returns one sentence per significant change. */
export function describeBoardChanges(before: BoardContent, after: BoardContent): string[] {
  const alerts = diffLists(before.alerts, after.alerts, getEntryKey);
  const completed = diffLists(before.completed, after.completed, getEntryKey);
  const active = diffLists(before.active_tasks, after.active_tasks, getEntryKey);
  const blocked = diffLists(before.blocked, after.blocked, getEntryKey);
  const ready = diffLists(before.next_steps, after.next_steps, getEntryKey);
  const locks = diffLists(before.locks, after.locks, getLockAddress);
  const waits = diffLists(listLockWaits(before), listLockWaits(after), ({ waiter, lock }) => `${lock} ${waiter}`);
  const hosts = diffLists(listHostStates(before), listHostStates(after), ({ name }) => name);
  const removed = [alerts, completed, active, blocked, ready].flatMap((list): Entry[] => list.removed);
  return [
    ...alerts.changed.map(({ address, message }) => `Alert for ${address}: ${message}`),
    ...completed.changed.map(({ address, outcome }) => `${address} ${OUTCOMES[outcome]}`),
    ...active.changed.map(describeActive),
    ...blocked.changed.map(({ address, reason }) => `${address} is blocked: ${reason}`),
    ...ready.changed.map(({ address, task }) => `${address} is ready: ${task}`),
    ...locks.changed.map((lock) => `${lock.holder} locked ${getLockAddress(lock)}`),
    ...waits.changed.map(({ waiter, lock }) => `${waiter} waits for ${lock}`),
    ...hosts.changed.map(({ name, state }) => `Host ${name} is ${state}`),
    ...alerts.removed.map(({ address }) => `The alert for ${address} is over`),
    ...findRemovedEntries(removed, after).map(({ address }) => `${address} left the board`),
    ...locks.removed.map((lock) => `${getLockAddress(lock)} is free`),
    ...waits.removed.map(({ waiter, lock }) => `${waiter} no longer waits for ${lock}`),
    ...hosts.removed.map(({ name }) => `Host ${name} left the board`),
  ];
}
