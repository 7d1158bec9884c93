import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

/** Runs the first line of its prompt as a shell command. */
const SHELL_AGENT = { shell: 'eval "$(printf "%s\\n" "$1" | head -n 1)"' };

const addTask = (host: TestHost, id: string, command: string, ...flags: string[]) =>
  host.runOrThrow('task', 'add', command, '--id', id, '--agent', 'shell', ...flags);
const waitForTask = async (host: TestHost, id: string) => {
  const isTask = (entry: { type: string; id: string }) => entry.type === 'task' && entry.id === id;
  return (await host.waitForBoard(({ completed }) => completed.some(isTask))).completed.find(isTask);
};
const readCheckoutFile = (host: TestHost, path: string) => readFileSync(join(host.cwd, path), 'utf8');

test('a task starts from the checked work of its dependencies on any host, and keep brings the whole chain', async () => {
  const laptop = TestHost.createWithProject(SHELL_AGENT);
  const build = await laptop.linkHost();
  build.configureScriptAgents(SHELL_AGENT);
  laptop.writeFile('home/my project/notes', 'mine\n');
  const failOnce = 'fleet task done schema; if [ -e schema ]; then echo v1 > schema; else echo wrong > schema; fi';
  await addTask(laptop, 'schema', failOnce, '--hosts', 'build', '--check', 'grep v1 schema', '--retries', '1');
  await addTask(
    laptop,
    'api',
    'cp schema api; echo v2 > schema; git add api schema; git commit -qm API',
    '--after',
    'schema',
  );
  await addTask(laptop, 'docs', 'git checkout .; cp schema docs', '--after', 'schema', '--hosts', 'build');
  await addTask(laptop, 'last', 'cat schema api docs notes > last', '--after', 'api', '--after', 'docs');
  expect(await waitForTask(laptop, 'last')).toMatchObject({ outcome: 'done' });

  await laptop.runOrThrow('keep', 'schema/shell');
  await laptop.runOrThrow('keep', 'last/shell');
  expect(['schema', 'api', 'docs', 'last'].map((path) => readCheckoutFile(laptop, path))).toEqual([
    'v2\n',
    'v1\n',
    'v1\n',
    'v2\nv1\nv1\nmine\n',
  ]);

  await laptop.runOrThrow('keep', 'last/shell', '--commits', '--branch', 'chain');
  const log = laptop.runGit('log', '--reverse', '--format=%<(10,trunc)%s', '--name-only', 'main..chain');
  expect(log.trim().split(/ *\n+/)).toEqual(
    [
      ['fleet ta..', 'schema'],
      ['API', 'api', 'schema'],
      ['git chec..', 'docs'],
      ['cat sche..', 'last'],
    ].flat(),
  );

  await addTask(laptop, 'other', 'true', '--host', 'build', '--cwd', build.createRepository(), '--wait');
  await addTask(laptop, 'next', 'touch next', '--after', 'build:other');
  await laptop.waitForInbox(({ items }) =>
    items.some(({ message }) => message?.includes('the work of build:other is in a checkout on another host')),
  );
  await laptop.runOrThrow('task', 'retry', 'next');
  expect(await waitForTask(laptop, 'next')).toMatchObject({ outcome: 'done' });
});

test('a conflict blocks a task until it is resolved, and --base chooses another start', async () => {
  const host = TestHost.createWithProject(SHELL_AGENT);
  await addTask(host, 'left', 'echo left > README.md');
  await addTask(host, 'right', 'echo right > README.md; echo right > right');
  await addTask(host, 'both', 'cat README.md right > both', '--after', 'left', '--after', 'right');
  const reason = 'the work of right/shell conflicts with left/shell, the checkout in README.md';
  await host.waitForBoard(({ blocked }) => blocked.some((entry) => entry.reason === reason));
  await host.waitForInbox(({ items }) =>
    items.some(({ message }) => message?.includes(`both cannot start: ${reason}`)),
  );

  await addTask(host, 'plain', 'grep hello README.md', '--after', 'left', '--base', 'HEAD');
  await expect(addTask(host, 'failing', 'touch new', '--check', 'test ! -e new', '--wait')).rejects.toThrow(
    /exited with 1: [^]*failing: failed: its verdict is failing/,
  );
  expect(await waitForTask(host, 'plain')).toMatchObject({ outcome: 'done' });
  await host.waitForBoard(({ alerts }) => alerts.some(({ message }) => message.includes('its verdict is failing')));

  host.runGit('commit', '--allow-empty', '-m', 'Later');
  const fan = await host.runJson('fan', 'true', '--agents', 'shell', '--base', 'right/shell');
  expect(fan.base).toMatchObject({ inherited: ['right/shell'], head: host.runGit('rev-parse', 'HEAD^').trim() });
  expect(host.runGit('-C', fan.attempts[0].worktree, 'status', '--porcelain')).toBe('M  README.md\nA  right\n');

  const rightWorktree = (await host.runOrThrow('path', 'right/shell')).trim();
  host.runGit('-C', rightWorktree, 'checkout', 'README.md');
  await host.runOrThrow('task', 'retry', 'both');
  expect(await waitForTask(host, 'both')).toMatchObject({ outcome: 'done' });
  await host.runOrThrow('keep', 'both/shell');
  expect(readCheckoutFile(host, 'both')).toBe('left\nright\n');
});
