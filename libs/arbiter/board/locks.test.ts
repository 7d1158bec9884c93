import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Resource, LockRequest } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import { ModelFleet } from './fleet.fixture.ts';
import { getLockId, reconcileLocks } from './locks.ts';
import { isOverlapping, parseResource, splitResource } from './resources.ts';
import { getNextAcquisitionStep, type HostLockRequest } from './lock-acquisition.ts';

const HOSTS = ['a', 'b', 'c'];
const PATHS = ['/x', '/x/one', '/x/two', '/xy'];

interface Process {
  hold: string;
  host: string;
  hostRequests: HostLockRequest[];
  waits: boolean;
  parent?: Process;
  state: 'requesting' | 'running' | 'ended';
  rejection?: string;
}

const resolveResources = ({ names }: LockRequest): Resource[] => names.map((path) => ({ kind: 'path', path }));
/** Independent of the code under test. */
const isConflicting = (a: Process, b: Process) =>
  a.hostRequests.some((ours) =>
    b.hostRequests.some(
      (theirs) =>
        ours.on === theirs.on &&
        ours.names.some((x) => theirs.names.some((y) => `${x}/`.startsWith(`${y}/`) || `${y}/`.startsWith(`${x}/`))),
    ),
  );

class Model extends ModelFleet {
  readonly processes: Process[] = [];

  start(host: string, requested: [string, string][], waits = true, parent?: Process): Process {
    const hostRequests = HOSTS.map((on) => ({
      on,
      names: requested.filter(([at]) => at === on).map(([, path]) => path),
    }));
    const hold = `p${this.processes.length}`;
    const process: Process = {
      hold,
      host,
      waits,
      parent,
      state: 'requesting',
      hostRequests: hostRequests.filter(({ names }) => names[0]),
    };
    this.processes.push(process);
    this.step(process);
    return process;
  }

  step(process: Process): void {
    if (process.state !== 'requesting') return;
    const { own, all } = this.getVisibleShards(process.host);
    const lockRequests = [...own.wish.values()].filter(({ hold }) => hold === process.hold);
    const findLock = (lockRequest: LockRequest) =>
      all
        .find(({ hostId, isStale }) => hostId === lockRequest.on && !isStale)
        ?.lock.get(getLockId(process.host, lockRequest));
    const step = getNextAcquisitionStep({ ...process, lockRequests }, findLock);
    if (step.type === 'held') process.state = 'running';
    else if (step.type === 'rejected') this.end(Object.assign(process, { rejection: step.rejection.cause }));
    else if (step.type === 'request') {
      if (step.withdrawsExisting) this.withdraw(process);
      const within: string[] = [];
      for (let outer = process.parent; outer; outer = outer.parent) within.push(outer.hold);
      for (const hostRequest of step.hostRequests) {
        const by = this.createActor(process.host, process.hold);
        const lockRequest: LockRequest = {
          type: 'wish',
          id: `w${by.at}`,
          by,
          hold: process.hold,
          within,
          waits: step.waits,
          ...hostRequest,
        };
        this.getShard(process.host).wish.set(lockRequest.id, lockRequest);
      }
    }
  }

  end(process: Process): void {
    for (const child of this.processes) if (child.parent === process) this.end(child);
    process.state = 'ended';
    this.withdraw(process);
  }

  reconcile(host: string): void {
    const shards = this.getVisibleShards(host);
    const connectedShards = shards.all.filter(({ isStale }) => !isStale);
    const table = reconcileLocks({ shards, connectedShards, resolveResources, now: this.now++ });
    this.getShard(host).lock = new Map(table.map((lock) => [lock.id, lock]));
  }

  /** Runs without faults until the state is stable. */
  runUntilIdle(): void {
    for (let round = 0; round < 3; round++) {
      for (const process of [undefined, ...this.processes]) {
        if (process?.state === 'ended') continue;
        // One process at a time, which models the daemon's random delay before a retry.
        for (let steps = 0; steps < 3; steps++) {
          if (process) this.step(process);
          this.deliverAll();
          for (const host of HOSTS) this.reconcile(host);
          this.deliverAll();
        }
      }
    }
  }

  private withdraw({ host, hold }: Process): void {
    const lockRequests = this.getShard(host).wish;
    for (const each of lockRequests.values()) if (each.hold === hold) lockRequests.delete(each.id);
  }
}

const host = fc.constantFrom(...HOSTS);
const requested = fc.array(fc.tuple(host, fc.constantFrom(...PATHS)), { minLength: 1, maxLength: 3 });
const event = fc.oneof(
  { weight: 3, arbitrary: fc.record({ type: fc.constant('start'), host, requested, waits: fc.boolean() }) },
  { weight: 3, arbitrary: fc.record({ type: fc.constant('nest'), index: fc.nat(), requested }) },
  { weight: 1, arbitrary: fc.record({ type: fc.constant('end'), index: fc.nat() }) },
  { weight: 6, arbitrary: fc.record({ type: fc.constantFrom('send', 'deliver', 'tell'), from: host, to: host }) },
  { weight: 6, arbitrary: fc.record({ type: fc.constant('work'), host }) },
  { weight: 4, arbitrary: fc.record({ type: fc.constant('round') }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom('cut', 'kill'), from: host, to: host }) },
);

test('with delayed updates, disconnects and daemon crashes, no lock has two holders and no request waits forever', () => {
  const counts = { running: 0, deadlock: 0, taken: 0 };
  fc.assert(
    fc.property(fc.array(event, { minLength: 30, maxLength: 70 }), (events) => {
      const model = new Model(HOSTS);
      const listRunning = () => model.processes.filter(({ state }) => state === 'running');
      const expectOneHolder = () => {
        const conflicting = listRunning().filter((one) =>
          listRunning().some((other) => one !== other && isConflicting(one, other)),
        );
        expect(conflicting).toEqual([]);
      };
      const stepHost = (at: string) => {
        model.reconcile(at);
        for (const process of model.processes) if (process.host === at) model.step(process);
      };
      for (const each of events) {
        const selected = 'index' in each ? listRunning()[each.index % listRunning().length] : undefined;
        if (each.type === 'start') model.start(each.host, each.requested, each.waits);
        else if (each.type === 'nest' && selected) model.start(selected.host, each.requested, true, selected);
        else if (each.type === 'end' && selected) model.end(selected);
        else if (each.type === 'work') stepHost(each.host);
        else if (each.type === 'cut') model.cut(each.from, each.to);
        else if (each.type === 'kill') model.killDaemon(each.from);
        else if (each.type === 'round') {
          model.deliverAll();
          HOSTS.forEach(stepHost);
        } else if ('from' in each) {
          if (each.type !== 'deliver') model.send(each.from, each.to);
          if (each.type !== 'send') model.deliver(each.from, each.to);
        }
        expectOneHolder();
      }
      // A command exits after its nested commands.
      for (
        let left = model.processes.length + 1;
        left > 0 && model.processes.some(({ state }) => state !== 'ended');
        left--
      ) {
        model.runUntilIdle();
        expectOneHolder();
        const isFree = (outer: Process) =>
          !model.processes.some(({ parent, state }) => parent === outer && state !== 'ended');
        counts.running += listRunning().length;
        for (const process of listRunning().filter(isFree)) model.end(process);
      }
      model.runUntilIdle();
      expect(model.processes.filter(({ state }) => state !== 'ended')).toEqual([]);
      expect(HOSTS.flatMap((each) => [...model.getShard(each).lock.keys()])).toEqual([]);
      for (const { rejection } of model.processes)
        if (rejection === 'deadlock' || rejection === 'taken') counts[rejection]++;
    }),
    { seed: 8, numRuns: 150 },
  );
  expect(Math.min(...Object.values(counts))).toBeGreaterThan(20);
});

test('conflicting requests are granted in request order', () => {
  const paths = fc.array(fc.constantFrom(...PATHS), { minLength: 1, maxLength: 2 });
  fc.assert(
    fc.property(fc.array(fc.tuple(host, paths), { maxLength: 7 }), fc.nat(), (requests, choice) => {
      const model = new Model(HOSTS);
      for (const [from, names] of requests) {
        model.start(
          from,
          names.map((name) => ['a', name]),
        );
        model.deliverAll();
        model.reconcile('a');
      }
      while (model.processes.some(({ state }) => state !== 'ended')) {
        model.runUntilIdle();
        const open = model.processes.filter(({ state }) => state !== 'ended');
        const expected = open.filter(
          (one, index) => !open.slice(0, index).some((earlier) => isConflicting(one, earlier)),
        );
        expect(open.filter(({ state }) => state === 'running')).toEqual(expected);
        model.end(expected[choice % expected.length]!);
      }
    }),
    { seed: 8, numRuns: 60 },
  );
});

test('a nested request bypasses a waiter of its enclosing lock, and only the newest request in a deadlock is rejected', () => {
  const model = new Model(HOSTS);
  const startAndRun = (...args: Parameters<Model['start']>) => {
    const process = model.start(...args);
    model.runUntilIdle();
    return process;
  };
  const [first, second] = [startAndRun('a', [['a', '/x']]), startAndRun('b', [['b', '/x']])];
  startAndRun('c', [
    ['a', '/x'],
    ['a', '/xy'],
  ]);
  expect(startAndRun('a', [['a', '/xy']], true, first).state).toBe('running');
  const older = startAndRun('a', [['b', '/x']], true, first);
  expect(startAndRun('b', [['a', '/x']], true, second).rejection).toBe('deadlock');
  expect(older.state).toBe('requesting');
});

test('the number of locks per pane is limited', () => {
  const model = new Model(HOSTS);
  const many = Array.from({ length: 65 }, (_, index): [string, string] => ['a', `/${index}`]);
  const [overLimit, withinLimit] = [model.start('b', many), model.start('b', many.slice(1))];
  model.runUntilIdle();
  expect([overLimit.rejection, withinLimit.state]).toEqual(['limit', 'running']);
});

test.each<[Resource, Resource, boolean]>([
  [{ kind: 'name', name: 'db', path: '/a/db' }, { kind: 'name', name: 'db', path: '/b/db' }, true],
  [{ kind: 'name', name: 'db', path: '/a/db' }, { kind: 'path', name: 'db', path: '/b/db' }, true],
  [{ kind: 'path', name: 'src', path: '/a/src' }, { kind: 'path', name: 'src', path: '/b/src' }, false],
  [{ kind: 'name', name: 'out', path: '/a/out' }, { kind: 'path', path: '/a/out/x' }, true],
  [{ kind: 'name', name: 'db', path: '/a/db' }, { kind: 'path', path: '/a' }, false],
  [{ kind: 'name', name: 'new.ts', path: '/a/new.ts' }, { kind: 'path', path: '/' }, true],
])('a bare word is a name or a file: %j and %j', (a, b, overlaps) => {
  expect([isOverlapping(a, b), isOverlapping(b, a)]).toEqual([overlaps, overlaps]);
});

test('any text parses as a resource or throws a FleetError, and a host prefix changes only the host', () => {
  const text = fc
    .array(fc.constantFrom('port', 'branch', ':', '/', '.', '~', '80', 'x', ' ', 'refs/heads/'))
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(text, (resource) => {
      expect(splitResource(`build:${resource}`, (name) => name === 'build')).toEqual({ host: 'build', name: resource });
      let parsed;
      try {
        parsed = parseResource(splitResource(resource, () => false).name);
      } catch (error) {
        if (error instanceof FleetError) return;
        throw error;
      }
      const canonical = 'name' in parsed ? parsed.name : resource;
      expect(parseResource(canonical)).toEqual(parsed);
    }),
    { seed: 8, numRuns: 500 },
  );
});
