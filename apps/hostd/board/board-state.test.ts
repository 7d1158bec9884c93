import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pino from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { InboundLinks } from '../links/inbound-links.ts';
import { BoardPublisher } from './board-publisher.ts';
import { BoardState } from './board-state.ts';
import { PeerBoardReplica } from './peer-board-replica.ts';
import { TaskQueue } from './task-queue.ts';

function createStateDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-board-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

function openQueue(directory = createStateDirectory()) {
  const quarantine = vi.fn<(path: string) => void>();
  const state = new BoardState({
    identity: { id: 'own' },
    paths: { state: directory },
    log: pino({ enabled: false }),
    corruptFiles: { quarantine },
    links: { all: () => [] },
    inboundLinks: new InboundLinks('own'),
    registry: { local: { name: 'laptop' } },
  });
  const queue = new TaskQueue(state, { listActiveJobs: () => new Map() }, { panes: { hasName: () => false } });
  const createContext = (key: string, id?: string) => ({ by: state.createActor(), isOwner: true, key, id, now: 1 });
  const addTasks = (key: string, ...texts: string[]) =>
    queue.add(createContext(key), { texts, priority: 1, after: [], repository: '', force: false });
  const listIds = () => [...state.shards.own.task.keys()];
  return { directory, state, queue, quarantine, createContext, addTasks, listIds };
}

test('tasks, claims and the id counter survive a restart', () => {
  const original = openQueue();
  const longText = 'x'.repeat(5000);
  original.addTasks('add', longText, 'second');
  original.queue.claim(original.createContext('claim'), undefined);
  original.queue.change(original.createContext('remove', 't2'), { type: 'rm' });
  const { state, queue, addTasks, listIds } = openQueue(original.directory);
  const task = state.shards.own.task.get('t1')!;
  expect([task.claimedBy?.hostId, queue.getText(task)]).toEqual(['own', longText]);
  addTasks('add again', 'third');
  expect(listIds()).toEqual(['t1', 't3']);
});

test('a retried request adds nothing, and a batch with a duplicate adds no task', () => {
  const { addTasks, listIds } = openQueue();
  const added = addTasks('key', 'first');
  expect(addTasks('key', 'first')).toEqual(added);
  expect(() => addTasks('other key', 'Fix  it', 'fix it')).toThrow('has the same text');
  expect(listIds()).toEqual(['t1']);
});

test("an agent's change of its task waits until its claim is recorded", async () => {
  const { state, queue, addTasks } = openQueue();
  const task = { ...addTasks('add', 'first')[0]!, agent: 'shell', fan: 't1' };
  state.store.commit({ put: [task] });
  const by = { hostId: 'other', host: 'build', pane: { id: 'p', name: 't1/shell', run: 7 }, at: 0 };
  const context = { by, isOwner: false, key: 'done', id: 't1', now: 1 };
  const changing = queue.waitForCallerClaim(context).then(() => queue.change(context, { type: 'done' }));
  await new Promise(setImmediate);
  state.store.commit({ put: [{ ...task, claimedBy: by }] });
  expect(await changing).toMatchObject([{ end: { outcome: 'done' } }]);
});

test('a torn last line of the journal is ignored, and later changes are stored', () => {
  const { directory, addTasks } = openQueue();
  addTasks('first', 'first');
  appendFileSync(join(directory, 'ledger.jsonl'), '{"put":[{"type":"ta');
  const restarted = openQueue(directory);
  restarted.addTasks('second', 'second');
  expect(restarted.quarantine).not.toHaveBeenCalled();
  expect(openQueue(directory).listIds()).toEqual(['t1', 't2']);
});

test('a corrupt line quarantines the journal, and the other lines still apply', () => {
  const { directory, addTasks } = openQueue();
  addTasks('first', 'first');
  addTasks('second', 'second');
  const path = join(directory, 'ledger.jsonl');
  writeFileSync(path, readFileSync(path, 'utf8').replace('{"put"', 'corrupt'));
  const { quarantine, listIds } = openQueue(directory);
  expect(quarantine).toHaveBeenCalledWith(path);
  expect(listIds()).toEqual(['t2']);
});

test('changes are reconciled in one batch, and a failed update schedules a retry', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { state, addTasks } = openQueue();
  const reconcile = vi.fn<() => void>();
  state.open({ onChange() {}, reconcile });
  addTasks('first', 'first');
  addTasks('second', 'second');
  vi.runAllTimers();
  expect(reconcile).toHaveBeenCalledTimes(1);
  state.tryUpdate(() => {
    throw new Error('disk full');
  });
  vi.runAllTimers();
  expect(reconcile).toHaveBeenCalledTimes(2);
  await state.close();
  addTasks('third', 'third');
  expect(vi.getTimerCount()).toBe(0);
});

test('a subscriber receives a snapshot, then only the latest state of each changed row', () => {
  const { state, queue, createContext, addTasks } = openQueue();
  addTasks('add', 'first', 'second', 'third');
  const publisher = new BoardPublisher(state, 'peer');
  const replica = new PeerBoardReplica('own');
  replica.apply(publisher.takeUpdates()!);
  expect(publisher.takeUpdates()).toBeUndefined();
  queue.claim(createContext('claim', 't1'), undefined);
  queue.change(createContext('done', 't1'), { type: 'done' });
  queue.change(createContext('remove', 't2'), { type: 'rm' });
  const updates = publisher.takeUpdates()!;
  expect(updates).toMatchObject([
    { isWhole: false, put: [{ id: 't1', end: { outcome: 'done' } }], drop: [{ type: 'task', id: 't2' }] },
  ]);
  replica.apply(updates);
  expect(replica.own?.listRows()).toEqual(state.store.shard.listRows());
  expect(() => new PeerBoardReplica('own').apply(updates)).toThrow('without a snapshot');
  expect(() => new PeerBoardReplica('other').apply(updates)).toThrow('another host');
});

test('a lock request is published only to the host that owns the resource', () => {
  const { state } = openQueue();
  const request = { id: 'request', hold: 'session', by: state.createActor(), within: [], waits: true, names: ['db'] };
  state.store.commit({ put: [{ type: 'wish', on: 'owner', ...request }] });
  const countRows = (subscriberId: string) => new BoardPublisher(state, subscriberId).takeUpdates()![0]!.put.length;
  expect([countRows('owner'), countRows('other')]).toEqual([1, 0]);
});
