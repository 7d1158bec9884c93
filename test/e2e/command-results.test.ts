import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';

test('fan reports a host that was skipped because it lacks the agent', async () => {
  const host = TestHost.createWithProject({ mine: 'true' });
  await host.linkHost('build');
  const { attempts, notes } = await host.runJson('fan', 'x', '--agents', 'mine:2', '--hosts', 'local,build');
  expect(attempts.map(({ host }: { host: string }) => host)).not.toContain('build');
  expect(notes).toEqual([expect.stringMatching(/^left out build for mine: .*mine/)]);
});

test.each([
  { phase: 'reading the base', filter: 'clean', retryAgents: 'idle' },
  { phase: 'reading the base', filter: 'clean', retryAgents: 'idle:2' },
  { phase: 'checking out', filter: 'smudge', retryAgents: 'idle' },
])('after Ctrl-C while $phase, fan --agents $retryAgents creates exactly one fan', async ({ filter, retryAgents }) => {
  const host = TestHost.createWithProject({ idle: 'read line' }, { '.gitattributes': 'slow filter=slow\n' });
  host.writeFile('home/my project/slow', 'untracked\n');
  const fifo = join(host.root, 'fifo');
  execFileSync('mkfifo', [fifo]);
  host.runGit('config', `filter.slow.${filter}`, `if mkdir '${fifo}.used'; then cat '${fifo}'; fi; cat`);

  const first = host.spawn(['fleet', 'fan', 'x', '--agents', 'idle']);
  const writer = await open(fifo, 'w');
  first.kill('SIGINT');
  await once(first, 'exit');
  // The retry has arrived once the daemon runs git with the retry's PATH.
  host.writeFile('spy/git', `#!/bin/sh\n: > '${fifo}.retried'\nPATH=\${PATH#*:} exec git "$@"\n`, 0o755);
  const env = { PATH: `${host.root}/spy:${host.env.PATH}` };
  const retry = host.exec(['fleet', 'fan', 'x', '--agents', retryAgents], { env });
  await expect.poll(() => existsSync(`${fifo}.retried`)).toBe(true);
  await host.runOrThrow('ls');
  await writer.close();

  expect(await retry).toMatchObject({ code: 0 });
  const expected = retryAgents === 'idle' ? ['x/idle'] : ['x/idle', 'x/idle-2'];
  expect((await host.listPanes()).map(({ name }) => name)).toEqual(expected);
  expect(await host.runFleet('fan', 'x', '--agents', retryAgents)).toMatchObject({
    stderr: expect.stringContaining('fan x has the same text'),
  });
});

test('run --lock returns only once its request is queued', async () => {
  const host = new TestHost();
  // Simulates machine load: delays the `fleet` process that requests the lock inside the pane.
  const preload = host.writeFile(
    'slow.cjs',
    `if (process.argv.includes('gate')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);`,
  );
  const env = { NODE_OPTIONS: `--require "${preload}"` };
  for (const name of ['holder', 'waiter'])
    await host.exec(['fleet', 'run', '--name', name, '--lock', 'database', '--', 'cat'], { env });
  expect((await host.getPane('waiter')).message).toMatch(/^waiting for a lock: .*holder/);
  expect((await host.runFleet('lock', 'database', '--', 'true')).stderr).toContain('holder');
});

test('a finished agent that is killed is listed as done', async () => {
  const host = new TestHost();
  await host.startPane('finished', 'fleet report done; read line');
  await host.runOrThrow('wait', 'finished', '--until', 'done');
  await host.runOrThrow('kill', 'finished');
  expect(await host.getPane('finished')).toMatchObject({ state: 'done', alive: false, message: 'killed' });
});

test('why, peek and JSON output contain no bidirectional control character', async () => {
  const host = TestHost.createWithProject({ writer: "printf 'a\\342\\200\\256b\\n' | tee text" });
  await host.runOrThrow('fan', 'x', '--agents', 'writer', '--check', 'cat text; false', '--wait');
  expect(await host.runOrThrow('why', 'x/writer')).toContain('a\ufffdb');
  expect(await host.runOrThrow('peek', 'x/writer')).not.toContain('\u202e');
  expect(await host.runOrThrow('why', 'x/writer', '--json')).toContain('a\\u202eb');
});

test('`git config --global` in the login shell of a confined agent names fleet as the cause', async () => {
  const host = new TestHost();
  host.writeFile('home/.profile', 'PATH=/usr/bin:/bin\n');
  const script = `#!/bin/sh\ncase "$*" in *configure*) bash -lc 'git config --global user.name Agent';; esac\n`;
  host.writeFile('bin/claude', script, 0o755);
  await host.runOrThrow('run', '--name', 'agent', '--size', '200x24', '--agent', 'claude', 'configure');
  await host.runFleet('wait', 'agent', '--until', 'exit');
  expect(await host.runOrThrow('peek', 'agent')).toMatch(/fleet: .*\.gitconfig is read-only in a confined pane/);
});
