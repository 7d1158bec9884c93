import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { crashDaemon } from '../../support/processes.ts';
import { getNumberLines } from '../../support/shell-snippets.ts';
import { createProxiedHost } from '../../support/proxied-host.ts';
import { readStatusFile } from './status-file.ts';

const SIZE = process.env.FLEET_FULL_SIZE
  ? { hosts: 4, panesEach: 8, tasks: 1000, faultEvery: 40, timeout: 3_600_000 }
  : { hosts: 3, panesEach: 2, tasks: 36, faultEvery: 6, timeout: 300_000 };

/**
 * Records evidence in files, independently of fleet: one line per claim, and a `mkdir` that fails if two workers hold
 * the lock.
 */
const WORKER = `
  while :; do
    claimed=$(fleet task claim); case $? in 0) ;; 3) continue ;; *) break ;; esac
    echo "$claimed" >> "$1/claims"
    fleet lock laptop:the-one --wait -- sh -c 'mkdir "$0/held" || echo twice >> "$0/faults"; sleep 0.02; rmdir "$0/held"; echo >> "$0/turns"' "$1" ||
      echo "lock $?" >> "$1/faults"
    until fleet task done; [ $? != 3 ]; do :; done
  done`;

test(
  `${SIZE.hosts * SIZE.panesEach} panes on ${SIZE.hosts} hosts compete for ${SIZE.tasks} tasks and one lock, while daemons crash and links disconnect`,
  { timeout: SIZE.timeout },
  async () => {
    const laptop = new TestHost();
    laptop.writeConfig('name = "laptop"');
    const others = [];
    for (const name of getNumberLines(1, SIZE.hosts - 1).map((n) => `host${n}`))
      others.push({ name, ...(await createProxiedHost(laptop, { name })) });
    const texts = getNumberLines(1, SIZE.tasks);
    await laptop.exec(['fleet', 'task', 'add', '--lines', '-'], { stdin: texts.join('\n') });
    await laptop.runOrThrow('task', 'add', 'the start barrier', '--id', 'barrier');
    const panes = ['laptop', ...others.map(({ name }) => name)].flatMap((host) =>
      getNumberLines(1, SIZE.panesEach).map((n) => ({ host, name: `${host}-${n}` })),
    );
    for (const { host, name } of panes) {
      await laptop.runOrThrow(
        'run',
        '--host',
        host,
        '--name',
        name,
        '--after',
        'barrier',
        '--',
        'bash',
        '-c',
        WORKER,
        'worker',
        laptop.home,
      );
    }
    await laptop.runOrThrow('task', 'done', 'barrier');

    const readLines = (file: string) =>
      existsSync(join(laptop.home, file)) ? readFileSync(join(laptop.home, file), 'utf8').split('\n').slice(0, -1) : [];
    const waitForLockCount = (count: number) =>
      expect.poll(() => readLines('turns').length).toBeGreaterThanOrEqual(count);
    for (let fault = 1; fault * SIZE.faultEvery < SIZE.tasks; fault++) {
      await waitForLockCount(fault * SIZE.faultEvery);
      const { host, proxy, name } = others[fault % others.length]!;
      const kind = (fault + Math.floor(fault / 3)) % 3;
      if (kind === 0) await crashDaemon(laptop);
      else if (kind === 1) await crashDaemon(host);
      else {
        proxy.disconnect();
        await laptop.waitForInbox(({ hosts }) => hosts.some((host) => host.name === name && host.link === 'stale'));
        proxy.restore();
      }
    }
    await waitForLockCount(SIZE.tasks);
    await laptop.runOrThrow('wait', ...panes.map(({ name }) => name), '--until', 'exit');

    expect(readLines('faults')).toEqual([]);
    expect(
      readLines('claims')
        .map((line) => line.split('\t')[1]!)
        .sort(),
    ).toEqual(texts.toSorted());
    const { tasks } = await laptop.runJson('task', 'ls');
    expect(tasks.filter(({ state }: { state: string }) => state !== 'done')).toEqual([]);
    expect(
      new Set(tasks.map((task: { claimed_by: string | null }) => task.claimed_by?.split('-')[0])).size,
    ).toBeGreaterThanOrEqual(SIZE.hosts);
    expect(await laptop.runJson('status')).toMatchObject({ alerts: [], locks: [] });
  },
);

test('a board of 10,000 tasks is complete in the status file and truncated on the screen', async () => {
  const host = new TestHost();
  await host.exec(['fleet', 'task', 'add', '--lines', '-'], { stdin: getNumberLines(1, 10_000).join('\n') });
  await host.runOrThrow('task', 'add', 'urgent', '--priority', '1');
  expect(await host.runJson('task', 'claim')).toMatchObject({ task: 'urgent' });
  expect(await host.runOrThrow('status')).toContain('and 9980 more');
  await host.runOrThrow('status', '--path');
  expect(readStatusFile(host).next_steps).toHaveLength(10_000);
  expect(
    await host.exec(['fleet', 'task', 'add', '--lines', '-'], { stdin: getNumberLines(10_001, 20_000).join('\n') }),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('20000 open tasks'),
  });
});
