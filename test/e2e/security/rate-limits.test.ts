import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { MAX_CLAIMS_PER_PANE, MAX_RESOURCES_PER_PANE, MAX_TASKS_ADDED_PER_PANE } from '#protocol/board-limits';
import { MAX_CONNECTIONS, MAX_OPEN_CALLS } from '../../../apps/hostd/access/rate-limiter.ts';
import { TestHost } from '../../support/test-host.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { openConnection, createPaneSocket, getRequestOutcome } from './callers.ts';

const WHOAMI = { method: 'whoami', params: {} };

test('a pane that exceeds its limits is rejected or throttled, and other panes are still served', async () => {
  const host = new TestHost();
  const [greedy, modest] = [
    await createPaneSocket(host, 'greedy'),
    openConnection(await createPaneSocket(host, 'modest')),
  ];

  const connections = Array.from({ length: MAX_CONNECTIONS }, () => openConnection(greedy));
  expect(new Set(await Promise.all(connections.map((each) => getRequestOutcome(each, WHOAMI))))).toEqual(
    new Set(['allowed']),
  );
  expect(await getRequestOutcome(openConnection(greedy), WHOAMI)).toBe('limit');

  const [first, second] = connections;
  const wait = { method: 'wait', params: { pane: 'greedy', until: ['exit'] } };
  const waits = Array.from({ length: MAX_OPEN_CALLS }, () => first!.open(wait));
  expect(await getRequestOutcome(first!, WHOAMI)).toBe('limit');
  expect(await getRequestOutcome(second!, WHOAMI)).toBe('limit');
  expect(await getRequestOutcome(modest, WHOAMI)).toBe('allowed');
  for (const each of waits) each.cancel();
  await expect.poll(() => getRequestOutcome(first!, WHOAMI)).toBe('allowed');

  // The limit is a burst of 400, then 200 per second. Machine load can only increase the duration.
  const startedAt = performance.now();
  for (let count = 0; count < 600; count++) await getRequestOutcome(first!, WHOAMI);
  expect(performance.now() - startedAt).toBeGreaterThan(950);
});

test('a pane cannot exceed its spawn limit with concurrent requests', async () => {
  const host = new TestHost();
  const lead = openConnection(await createPaneSocket(host, 'lead', ['--grant', 'spawn']));
  const params = { program: { command: ['cat'] }, origin: { cwd: host.home, env: host.env } };
  const outcomes = await Promise.all(
    Array.from({ length: 20 }, () => getRequestOutcome(lead, { method: 'run', params })),
  );
  expect(outcomes.toSorted()).toEqual([...Array(16).fill('allowed'), ...Array(4).fill('limit')]);
});

test("a pane's tasks, claims and locks are limited, and the limits do not affect another pane", async () => {
  const host = new TestHost();
  const [greedy, modest] = [await ScriptedPane.start(host, 'greedy'), await ScriptedPane.start(host, 'modest')];
  expect((await greedy.runScript(`seq ${MAX_TASKS_ADDED_PER_PANE} | fleet task add --lines -`)).code).toBe(0);
  expect((await greedy.runScript('fleet task add more')).output).toContain(`${MAX_TASKS_ADDED_PER_PANE} open tasks`);
  const locked =
    await greedy.runScript(`fleet lock $(seq -f r%g ${MAX_RESOURCES_PER_PANE}) -- sh -c 'touch held; sleep 600' &
    until [ -e held ]; do sleep 0.05; done; fleet lock more -- true`);
  expect(locked.output).toContain(`one pane may`);

  const raw = openConnection(await createPaneSocket(host, 'raw'));
  const createKey = () => randomBytes(12).toString('hex');
  const claimTask = () => getRequestOutcome(raw, { method: 'task.claim', params: { key: createKey() } });
  const claims = await Promise.all(Array.from({ length: MAX_CLAIMS_PER_PANE + 1 }, claimTask));
  expect(claims.filter((each) => each !== 'allowed')).toEqual(['limit']);
  // Each request allocates a liveness FIFO, and never proceeds to acquire its lock.
  const params = { resources: ['any'], cwd: '/', waits: false, within: [], program: 'sh', isHeld: false };
  const requestLock = () =>
    new Promise((resolve) => {
      const stream = raw.open({ method: 'lock.hold', params: { ...params, token: createKey() } }, () =>
        resolve('allowed'),
      );
      void stream.ended.then((outcome) => resolve('error' in outcome && outcome.error.code));
    });
  const holds = await Promise.all(Array.from({ length: MAX_RESOURCES_PER_PANE + 1 }, requestLock));
  expect(holds.filter((each) => each !== 'allowed')).toEqual(['limit']);

  expect(await modest.getExitCodes('fleet task add more', 'fleet task claim', 'fleet lock more -- true')).toEqual([
    0, 0, 0,
  ]);
});
