/* oxlint-disable vitest/no-conditional-expect -- each kind of event in the model has its own check */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Actor, Dependency, Task } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import { assertNoCycle } from './dependencies.ts';
import { buildBoardContent } from './document.ts';
import { createEmptyShard, ModelFleet } from './fleet.fixture.ts';
import { describeBoardChanges } from './change-summary.ts';
import { getHeartbeatDeadline } from './progress.ts';
import { findActorPaneRow } from './shards.ts';
import { applyTaskChange, type TaskRequestContext, claimTask, findPrunableTasks, reconcileTask } from './tasks.ts';

const HOSTS = ['queue', 'far'];
const OWNER: Actor = { hostId: 'queue', host: 'queue', at: 0 };

const createDependency = (name: string): Dependency => ({ hostId: 'queue', type: 'task', name });

function createTask(order: number, fields: Partial<Task> = {}): Task {
  const id = `t${order}`;
  const source = { fingerprint: id, addedBy: OWNER, keys: { added: id } };
  return { type: 'task', id, title: id, priority: 1, order, after: [], ...source, ...fields };
}

function catchFleetError<Result>(act: () => Result): Result | FleetError {
  try {
    return act();
  } catch (error) {
    if (error instanceof FleetError) return error;
    throw error;
  }
}

const which = fc.nat(99);
const event = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ type: fc.constant('add'), priority: fc.nat(2), after: fc.array(which, { maxLength: 2 }) }),
  },
  { weight: 2, arbitrary: fc.record({ type: fc.constant('spawn'), host: fc.constantFrom(...HOSTS) }) },
  { weight: 6, arbitrary: fc.record({ type: fc.constantFrom('claim', 'claim', 'repeat'), which }) },
  { weight: 5, arbitrary: fc.record({ type: fc.constantFrom('done', 'done', 'fail'), which, task: which }) },
  { weight: 1, arbitrary: fc.record({ type: fc.constantFrom('die', 'remove'), which }) },
  { weight: 5, arbitrary: fc.record({ type: fc.constantFrom('send', 'deliver', 'cut') }) },
);

test('each task is claimed once, in priority order, and only tasks of dead panes are marked as died', () => {
  let claims = 0;
  fc.assert(
    fc.property(fc.array(event, { minLength: 40, maxLength: 120 }), (events) => {
      const fleet = new ModelFleet(HOSTS);
      const { task: tasks } = fleet.getShard('queue');
      const panes: { host: string; name: string; isAlive: boolean }[] = [];
      const claimed: { asking: TaskRequestContext; id: string }[] = [];
      const getShards = () => fleet.getVisibleShards('queue');
      const reconcile = () => tasks.forEach((task) => tasks.set(task.id, reconcileTask(getShards(), task, fleet.now)));
      const isAlive = (task: Task) => panes.some((pane) => pane.name === task.claimedBy?.pane?.name && pane.isAlive);

      for (const each of events) {
        const alive = panes.filter((pane) => pane.isAlive);
        const pane = 'which' in each ? alive[each.which % alive.length] : undefined;
        const context = pane && {
          by: fleet.createActor(pane.host, pane.name),
          isOwner: false,
          key: `k${fleet.now}`,
          now: fleet.now,
        };
        if (each.type === 'add') {
          const after = tasks.size > 0 ? each.after.map((index) => createDependency(`t${index % tasks.size}`)) : [];
          tasks.set(`t${tasks.size}`, createTask(tasks.size, { priority: each.priority, after }));
        } else if (each.type === 'spawn') {
          const name = `p${panes.length}`;
          panes.push({ host: each.host, name, isAlive: true });
          fleet
            .getShard(each.host)
            .pane.set(name, { type: 'pane', id: name, paneId: name, run: 1, pid: 1, title: '', after: [] });
        } else if (each.type === 'claim' && context) {
          const ready = [...tasks.values()]
            .filter(({ id }) => !claimed.some((earlier) => earlier.id === id))
            .filter(({ after }) => after.every(({ name }) => tasks.get(name)!.end?.outcome === 'done'));
          const best = ready.find(({ priority }) => priority === Math.min(...ready.map((task) => task.priority)));
          const result = catchFleetError(() => claimTask(getShards(), context));
          expect(result instanceof FleetError ? undefined : result.id).toBe(best?.id);
          if (result instanceof FleetError) continue;
          tasks.set(result.id, result);
          claimed.push({ asking: context, id: result.id });
        } else if (each.type === 'repeat' && claimed.length > 0) {
          const earlier = claimed[each.which % claimed.length]!;
          expect(claimTask(getShards(), earlier.asking)).toBe(tasks.get(earlier.id));
        } else if ('task' in each && context && claimed.length > 0) {
          const task = tasks.get(claimed[each.task % claimed.length]!.id)!;
          const change = () =>
            catchFleetError(() => applyTaskChange(getShards(), { ...context, id: task.id }, { type: each.type }));
          const changed = change();
          expect(Array.isArray(changed)).toBe(task.claimedBy?.pane?.name === pane.name && !task.end);
          if (!Array.isArray(changed)) continue;
          tasks.set(task.id, changed[0]!);
          expect(change()).toEqual(changed);
        } else if ((each.type === 'die' || each.type === 'remove') && pane) {
          const rows = fleet.getShard(pane.host).pane;
          pane.isAlive = false;
          if (each.type === 'remove') rows.delete(pane.name);
          else
            rows.set(pane.name, {
              ...rows.get(pane.name)!,
              exit: 'died',
              end: { outcome: 'died', at: 1, reason: 'died' },
            });
        } else if (each.type === 'send' || each.type === 'deliver' || each.type === 'cut')
          fleet[each.type]('far', 'queue');
        reconcile();
        expect([...tasks.values()].filter((task) => task.end?.outcome === 'died' && isAlive(task))).toEqual([]);
      }
      fleet.deliverAll();
      reconcile();
      expect([...tasks.values()].filter((task) => task.claimedBy && !task.end && !isAlive(task))).toEqual([]);

      const { active_tasks, blocked, next_steps, completed, alerts } = buildBoardContent(getShards());
      const listed = [...active_tasks, ...blocked, ...next_steps, ...completed].map(({ id }) => id);
      const failed = alerts.map(({ id }) => id).filter((id) => !listed.includes(id));
      const workers = [...tasks.values()].flatMap(({ claimedBy, end }) =>
        claimedBy && (!end || end.outcome === 'died') ? (findActorPaneRow(getShards(), claimedBy) ?? []) : [],
      );
      const everything = getShards()
        .all.flatMap((shard) => [...shard.task.values(), ...shard.pane.values()])
        .flatMap((row) => (workers.some((worker) => worker === row) ? [] : row.id));
      expect([...listed, ...failed].sort()).toEqual(everything.sort());
      claims += claimed.length;
    }),
    { seed: 8, numRuns: 150 },
  );
  expect(claims).toBeGreaterThan(300);
});

test('a new task is rejected exactly when it would create a cycle', () => {
  const edges = fc.array(fc.array(fc.nat(5), { maxLength: 2 }), { minLength: 6, maxLength: 6 });
  fc.assert(
    fc.property(edges, (graph) => {
      const own = createEmptyShard('queue');
      const [first = [], ...rest] = graph.map((targets) => targets.map((target) => createDependency(`t${target}`)));
      rest.forEach((after, index) => own.task.set(`t${index + 1}`, createTask(index + 1, { after })));
      const reached = new Set(graph[0]);
      for (const node of reached) for (const next of graph[node]!) reached.add(next);
      const error = catchFleetError(() => assertNoCycle({ own, all: [own] }, createDependency('t0'), first));
      expect(error instanceof FleetError).toBe(reached.has(0));
    }),
    { seed: 8, numRuns: 300 },
  );
});

test('a heartbeat is not a significant change, and three missed heartbeats expire a task unless it is blocked', () => {
  const own = createEmptyShard('queue');
  const buildBoard = (task: Task) =>
    buildBoardContent({ own, all: [Object.assign(own, { task: new Map([[task.id, task]]) })] });
  const createClaimedTask = (last: number) =>
    createTask(1, { claimedBy: OWNER, heartbeat: { intervalMs: 1000, last } });
  expect(describeBoardChanges(buildBoard(createClaimedTask(1)), buildBoard(createClaimedTask(2)))).toEqual([]);
  expect(describeBoardChanges(buildBoard(createTask(1)), buildBoard(createClaimedTask(2)))).toEqual([
    't1 claimed by queue: t1',
  ]);
  expect([getHeartbeatDeadline(createClaimedTask(500), 0), getHeartbeatDeadline(createClaimedTask(500), 9000)]).toEqual(
    [3500, 12_000],
  );
  expect(getHeartbeatDeadline({ ...createClaimedTask(500), block: { reason: 'CI' } }, 0)).toBe(Infinity);
});

test('the oldest finished tasks are pruned, and a success never evicts a failure', () => {
  const own = createEmptyShard('queue');
  for (let order = 0; order < 1003; order++) {
    own.task.set(`t${order}`, createTask(order, { end: { outcome: order === 0 ? 'failed' : 'done', at: order } }));
  }
  expect(findPrunableTasks({ own, all: [own] }).map(({ id }) => id)).toEqual(['t2', 't1']);
  expect(buildBoardContent({ own, all: [own] }).completed).toHaveLength(1000);
});

test('the change summary lists exactly the added, modified and removed tasks, at any queue position', () => {
  const orders = ['1', '2', '3', '4', '5', '6'];
  const queues = fc.dictionary(fc.constantFrom(...orders), fc.integer({ min: 1, max: 3 }));
  const buildBoard = (queue: Record<string, number>) => {
    const own = createEmptyShard('queue');
    for (const [n, priority] of Object.entries(queue)) own.task.set(`t${n}`, { ...createTask(Number(n)), priority });
    return buildBoardContent({ own, all: [own] });
  };
  const property = fc.property(queues, queues, (before, after) => {
    const expected = orders
      .filter((n) => before[n] !== after[n])
      .map((n) => (after[n] ? `t${n} is ready: t${n}` : `t${n} left the board`));
    expect(describeBoardChanges(buildBoard(before), buildBoard(after)).sort()).toEqual(expected);
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});
