import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { crashDaemon, killSimultaneously } from '../../support/processes.ts';
import { createBarrier } from '../../support/shell-snippets.ts';
import { waitForLinkState, createProxiedHost } from '../../support/proxied-host.ts';
import { listAddresses } from './status-file.ts';

const waitForHolders = (host: TestHost, ...holders: string[]) =>
  host.waitForBoard(({ locks }) => locks.map(({ holder }) => holder).join() === holders.join());

test('a path lock covers its subtree in any spelling, and several locks are acquired atomically', async () => {
  const host = new TestHost();
  mkdirSync(join(host.home, 'src/deep'), { recursive: true });
  symlinkSync('src/deep', join(host.home, 'link'));
  symlinkSync('src/not-yet', join(host.home, 'dangling'));
  await host.startPane(
    'holder',
    'sleep 600',
    '--lock',
    'src',
    '--lock',
    'port:080',
    '--lock',
    'branch:main',
    '--lock',
    'db',
  );
  await host.waitForBoard(({ locks }) => locks.length === 4);
  const lockedResources = [
    './src/',
    '~/src/new/file',
    'link/..',
    'dangling',
    '.',
    'local:port:80',
    'branch:refs/heads/main',
  ];
  const freeResources = ['src-2', 'port:81', 'gpu:0'];
  const results = await Promise.all(lockedResources.map((resource) => host.runFleet('lock', resource, '--', 'true')));
  expect(results).toMatchObject(
    lockedResources.map(() => ({ code: 1, stderr: expect.stringContaining('held by holder') })),
  );
  expect(await host.exec(['fleet', 'lock', 'db', '--', 'true'], { cwd: host.root })).toMatchObject({ code: 1 });
  for (const resource of freeResources)
    expect(await host.runFleet('lock', resource, '--', 'sh', '-c', 'exit 7')).toMatchObject({ code: 7 });

  await host.startPane('both', 'echo started', '--lock', 'cache', '--lock', 'db');
  const { locks } = await host.waitForBoard((board) => board.locks.some(({ waiting }) => waiting.length > 0));
  expect(locks.map(({ holder }) => holder)).not.toContain('both');
  expect(await host.runFleet('lock', 'db', '--timeout', '50ms', '--', 'true')).toMatchObject({ code: 124 });
  expect(await host.runFleet('lock', 'port:http', '--', 'true')).toMatchObject({ code: 2 });
  expect(await host.runFleet('run', '--lock', 'biuld:port:1', '--', 'true')).toMatchObject({
    stderr: expect.stringContaining('no host "biuld"'),
  });
  await host.runOrThrow('kill', 'holder');
  await host.waitForText('both', 'started');
});

test('waiters keep their order after a daemon crash, and a lock is held until its command exits', async () => {
  const host = new TestHost();
  const { wait, open } = createBarrier(host);
  const holder = host.spawn(['fleet', 'lock', 'db', '--', 'sh', '-c', `echo; ${wait}; echo holder >> order`]);
  await new Promise((resolve) => holder.stdout.once('data', resolve));
  for (const [index, name] of ['c', 'a', 'b'].entries()) {
    if (name === 'a') await host.startPane(name, 'fleet lock db --wait -- sh -c "echo a >> order"');
    else await host.startPane(name, `echo ${name} >> order`, '--lock', 'db');
    await host.waitForBoard(({ locks }) => locks[0]?.waiting.length === index + 1);
  }
  await killSimultaneously(holder.pid!, (await host.getDaemonStatus()).pid);
  expect((await host.runJson('lock', 'ls')).locks).toMatchObject([{ resource: 'db', waiting: ['c', 'a', 'b'] }]);
  open();
  await host.runOrThrow('wait', 'b', '--until', 'exit');
  expect(readFileSync(join(host.home, 'order'), 'utf8')).toBe('holder\nc\na\nb\n');
});

test("across a link: the origin host's queue, --after, a deadlock, and a lock held by a disconnected host", async () => {
  const laptop = new TestHost();
  laptop.writeConfig('name = "laptop"');
  const { host: build, proxy } = await createProxiedHost(laptop);
  const third = await laptop.linkHost('third');
  await laptop.runOrThrow('task', 'add', 'one', '--id', 'one');
  await laptop.runOrThrow('task', 'add', 'two', '--id', 'two');
  const script = 'fleet task claim; fleet task done; fleet task rm two; echo "=$?"; fleet task claim; sleep 600';
  await laptop.startPane('first', `${createBarrier(third).wait}`, '--host', 'third');
  await build.waitForBoard(({ active_tasks }) => active_tasks.some(({ id }) => id === 'first'));
  await laptop.startPane('worker', script, '--host', 'build', '--after', 'third:first', '--lock', 'laptop:db');
  expect((await laptop.waitForBoard(({ blocked }) => blocked[0]?.depends_on[0])).blocked).toMatchObject([
    { id: 'worker', host: 'build', depends_on: ['third:first'] },
  ]);
  createBarrier(third).open();
  await laptop.waitForText('worker', /=4\s+laptop:two/);
  const thirdBoard = await third.waitForBoard(({ active_tasks }) =>
    active_tasks.some(({ id, locks }) => id === 'two' && locks.length > 0),
  );
  expect(thirdBoard.active_tasks).toContainEqual(
    expect.objectContaining({ id: 'two', host: 'build', pane: 'worker', locks: ['laptop:db'] }),
  );
  expect(listAddresses(thirdBoard.completed).sort()).toEqual(['first', 'laptop:one']);

  await laptop.startPane(
    'here',
    `${createBarrier(laptop).wait}; fleet lock build:y --wait -- true; echo "=$?"`,
    '--lock',
    'x',
  );
  await waitForHolders(laptop, 'build:worker', 'here');
  await laptop.startPane('there', 'fleet lock laptop:x --wait -- echo got it', '--host', 'build', '--lock', 'y');
  await build.waitForBoard(({ locks }) => locks.some(({ waiting }) => waiting.length > 0));
  createBarrier(laptop).open();
  expect(await laptop.waitForText('here', /=\d/)).toMatch(/cannot end while this waits[^]*=1/);
  await laptop.waitForText('there', 'got it');
  await waitForHolders(laptop, 'build:worker');

  proxy.disconnect();
  await waitForLinkState(laptop, 'stale');
  await crashDaemon(laptop);
  // The stored replica of build can be 2 s old, so it may list a lock that build has released.
  expect((await laptop.runJson('lock', 'ls', '--host', 'local')).locks).toMatchObject([
    { resource: 'db', stale: true },
  ]);
  expect((await laptop.runJson('status')).active_tasks).toContainEqual(
    expect.objectContaining({ id: 'two', stale: true }),
  );
  await build.runOrThrow('kill', 'worker');
  expect(await laptop.runFleet('lock', 'db', '--', 'true')).toMatchObject({ code: 1 });
  expect(await laptop.runOrThrow('lock', 'break', 'db')).toContain('db is free');
  await laptop.runOrThrow('lock', 'db', '--', 'true');
  proxy.restore();
  // Until the pane is replicated to the laptop, the task has a separate inbox item.
  const { items } = await laptop.waitForInbox((inbox) => {
    const ghosts = inbox.items.filter(({ kind }) => kind === 'ghost');
    return ghosts.length > 0 && ghosts.every(({ pane }) => pane !== null);
  });
  expect(items.filter(({ kind }) => kind === 'ghost')).toMatchObject([
    { host: 'build', pane: 'worker', message: expect.stringContaining('left task laptop:two unfinished') },
  ]);
});

test('an agent task starts on another host, and completes when the agent runs `task done`', async () => {
  const laptop = new TestHost();
  laptop.createRepository();
  const build = await laptop.linkHost();
  build.configureScriptAgents({ worker: 'fleet task done --result /srv/out; sleep 600' });
  await laptop.runOrThrow('task', 'add', 'build it', '--id', 'job', '--agent', 'worker', '--hosts', 'build');
  // If the agent reports before its claim is recorded, its pane completes first.
  const listTasks = ({ completed }) => completed.filter(({ type }) => type === 'task');
  const board = await laptop.waitForBoard((each) => listTasks(each).length + each.alerts.length > 0);
  expect(board.alerts).toEqual([]);
  expect(listTasks(board)).toMatchObject([{ id: 'job', host: 'build', result_path: '/srv/out' }]);
});

test('two hosts that dial each other share one board, which keeps working when one link is removed', async () => {
  const laptop = new TestHost();
  const build = new TestHost();
  // Starts the daemon first. If the link started it, it would descend from the laptop's keeper and be identified as an
  // orphan process.
  await build.runOrThrow('ls');
  await laptop.runOrThrow('host', 'add', 'build', '--via', build.via);
  await build.runOrThrow('host', 'add', 'laptop', '--via', laptop.via);
  await build.startPane('holder', 'sleep 600', '--lock', 'laptop:db');
  expect((await waitForHolders(laptop, 'build:holder')).hosts).toHaveLength(2);
  await laptop.runOrThrow('host', 'rm', 'build');
  expect(await laptop.runFleet('lock', 'db', '--', 'true')).toMatchObject({ code: 1 });
  await build.runOrThrow('kill', 'holder');
  await laptop.runOrThrow('lock', 'db', '--wait', '--', 'true');
});
