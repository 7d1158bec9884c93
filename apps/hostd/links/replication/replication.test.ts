import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FleetError } from '#protocol/errors';
import { SimulatedHost, SimulatedLink } from './network.fixture.ts';

const RUNS = process.env.FLEET_FULL_SIZE ? 5000 : 100;
const WEIGHTS = {
  deliver: 30,
  report: 10,
  connect: 6,
  proceed: 6,
  markSeen: 4,
  remove: 2,
  alert: 2,
  burst: 1,
  lose: 2,
  double: 2,
  deliverLate: 2,
  cut: 1,
  giveUp: 1,
  restartHost: 1,
  restartDialer: 1,
};
type OutcomeCounts = Record<'answered' | 'answeredAfterRepeats' | 'unsure', number>;
type Action = keyof typeof WEIGHTS;

const action = fc.oneof(
  ...Object.entries(WEIGHTS).map(([name, weight]) => ({ weight, arbitrary: fc.constant(name as Action) })),
);
const step = fc.tuple(action, fc.nat(2), fc.noBias(fc.nat(100_000)));

/** Creates a link that records a violation if its replica regresses, or shows a removed pane or item again. */
function createCheckedLink(host: SimulatedHost, violations: string[]): SimulatedLink {
  let previous = new Map<string, number>();
  const removedIds = new Set<string>();
  const link = new SimulatedLink(host, () => {
    const panes = [...link.replica.panes.values()];
    const all = [...panes, ...panes.flatMap(({ items }) => items), ...link.replica.alerts];
    const current = new Map(all.map(({ id, since }) => [id, since]));
    if (current.size < all.length) violations.push('something is doubled');
    for (const [id, since] of current) {
      if (removedIds.has(id) || since < (previous.get(id) ?? 0)) violations.push(`${id} was brought back`);
    }
    for (const id of previous.keys()) if (!current.has(id)) removedIds.add(id);
    previous = current;
  });
  return link;
}

async function simulate(steps: [Action, number, number][], directory: string, counts: OutcomeCounts) {
  const violations: string[] = [];
  const [shared, other] = ['shared', 'other'].map((id) => new SimulatedHost(id, join(directory, id)));
  const links = [shared!, shared!, other!].map((host) => createCheckedLink(host, violations));
  const requests: { host: SimulatedHost; outcome?: unknown; sends: number }[] = [];

  for (const [name, linkIndex, n] of steps) {
    const link = links[linkIndex]!;
    const { host } = link;
    const channel = link.channels[n % 3 === 0 ? 0 : 1];
    const actions: Record<Action, () => unknown> = {
      deliver: () => channel.deliver(n % 2 ? n : n % 600),
      report: () => host.report(n % 40, n % 100),
      connect: () => link.connect(),
      proceed: () => host.paused.shift()?.(),
      markSeen() {
        const request: (typeof requests)[number] = { host, sends: 0 };
        const paneId = [...link.replica.panes.keys()][n % 4] ?? '';
        const recordOutcome = (outcome: unknown) => (request.outcome = outcome);
        link.markSeen(requests.push(request) - 1, paneId, () => request.sends++).then(recordOutcome, recordOutcome);
      },
      remove: () => host.remove(n % 4),
      alert: () => host.alert(),
      // Exceeds the stream's window, so that changes are queued and coalesced.
      burst: () => Array.from({ length: 40 }, (_, slot) => host.report(slot, 8000)),
      lose: () => channel.corruptFrames(n, 0),
      double: () => channel.corruptFrames(n, 2),
      deliverLate: () => link.abandoned.at(-1)?.deliver(n),
      cut: () => link.cut(),
      giveUp: () => link.closeLocally(),
      restartHost: () => host.restart(),
      restartDialer: () => link.restart(),
    };
    actions[name]();
    await turn();
  }

  // The network recovers.
  for (let turns = 0, quietTurns = 0; quietTurns < 3 && turns++ < 200; await turn()) {
    for (const link of links) link.connect();
    const channels = links
      .flatMap((link) => [...link.channels, ...link.abandoned])
      .filter(({ frames }) => frames.length > 0);
    const paused = [shared!, other!].flatMap((host) => host.paused.splice(0));
    for (const channel of channels) channel.deliver(Infinity);
    for (const proceed of paused) proceed();
    quietTurns = channels.length + paused.length > 0 ? 0 : quietTurns + 1;
  }

  expect(violations).toEqual([]);
  for (const { replica, host } of links) {
    expect(
      isDeepStrictEqual([new Map(replica.panes), replica.alerts], [host.panes, host.alerts]),
      'the replica is exact',
    ).toBe(true);
  }
  for (const [number, { host, outcome, sends }] of requests.entries()) {
    const effects = host.effectCounts.get(number) ?? 0;
    const isIndeterminate = outcome instanceof FleetError && outcome.hint.includes('may have taken effect');
    expect(isIndeterminate ? [0, 1] : [1]).toContain(effects);
    expect(isIndeterminate ? number : outcome).toBe(number);
    counts[isIndeterminate ? 'unsure' : sends > 1 ? 'answeredAfterRepeats' : 'answered']++;
  }
  for (const link of links) link.cut();
}

test('with dropped and duplicated frames and restarts, replicas converge and each request takes effect once', async () => {
  const counts = { answered: 0, answeredAfterRepeats: 0, unsure: 0 };
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 400, size: 'max' }), async (steps) => {
      const directory = mkdtempSync(join(tmpdir(), 'fleet-simulation-'));
      await simulate(steps, directory, counts).finally(() => rmSync(directory, { recursive: true }));
    }),
    { seed: 5, numRuns: RUNS },
  );
  for (const count of Object.values(counts)) expect(count).toBeGreaterThan(RUNS / 2);
  if (process.env.FLEET_FULL_SIZE) console.log(counts);
});
