import { existsSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';

const FIX_SCRIPT =
  'git config user.name Agent; echo fixed > a.txt; echo new > new.txt; echo key > .env; echo ready; exec sleep 600';
const FILES = { 'a.txt': 'broken\n', 'b.txt': 'one\n', '.gitignore': '.env\n' };
const DAY_MS = 24 * 3_600_000;

const createProject = () => TestHost.createWithProject({ fixer: FIX_SCRIPT, idle: 'true' }, FILES);

const listFanStates = async (host: TestHost) =>
  (await host.runJson('fans')).fans.map((fan: { state: string }) => fan.state);

test('keep, clean, restore and forget; the trash expires after a week', async () => {
  const host = createProject();
  host.writeFile('home/my project/b.txt', 'mine\n');
  await host.runOrThrow('fan', 'Fix a\n\nIn detail.', '--name', 'fix', '--agents', 'fixer,idle');
  await host.waitForText('fix/fixer', 'ready');
  const { cwd: worktree, id } = await host.getPane('fix/fixer');
  await expect.poll(() => host.runOrThrow('fans')).toMatch(/\nfix +open +\d+s +\d+ kB +[12]\/2 .* my project +Fix a/);

  for (const args of [['fix'], ['fix/fixer', '--merge', '--commit'], ['fix/fixer', '-m', 'Why']]) {
    expect((await host.runFleet('keep', ...args)).stderr).toMatch(/^fleet: .*\n.+\n$/);
  }
  host.writeFile('home/my project/a.txt', 'my own fix\n');
  expect(await host.runFleet('keep', 'fix/fixer')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('in a.txt'),
  });
  expect(await host.runFleet('keep', 'fix/fixer', '--merge')).toMatchObject({
    code: 5,
    stdout: expect.stringContaining('  new.txt\n  conflict: a.txt\n'),
  });
  host.runGit('checkout', 'a.txt');
  expect(await host.runOrThrow('keep', 'fix/fixer', '--commit', '--all')).toMatch(
    /^Kept fix\/fixer as commit \w{7}: 2 files/,
  );
  expect(host.runGit('show', '--format=%an: %B', '--name-only')).toBe('Dev: Fix a\n\n\na.txt\nnew.txt\n');
  expect(host.runGit('status', '--porcelain')).toBe(' M b.txt\n');

  writeFileSync(join(worktree, 'b.txt'), FILES['b.txt']);
  expect((await host.runFleet('keep', 'fix/fixer')).stderr).toContain('has undone your own changes to b.txt');
  expect(await host.runJson('keep', 'fix/fixer', '--keep-mine')).toMatchObject({ files: [], undone: ['b.txt'] });

  const { trash } = (await host.runJson('clean', 'fix')).attempts[0];
  expect([readTextFile(trash, '.env'), existsSync(dirname(worktree))]).toEqual(['key\n', false]);
  expect([await host.listPanes(), await host.listInboxItems(), await listFanStates(host)]).toEqual([
    [],
    [],
    ['cleaned'],
  ]);
  expect(host.runGit('branch', '--all')).toBe('* main\n');
  expect(await host.runOrThrow('diff', 'fix/fixer')).toContain('+fixed');

  await host.runOrThrow('restore', 'fix');
  expect([readTextFile(worktree, '.env'), readTextFile(worktree, 'a.txt')]).toEqual(['key\n', 'fixed\n']);
  expect(await host.getPane('fix/fixer')).toMatchObject({ id, alive: false });
  expect(await host.runOrThrow('peek', 'fix/fixer')).toContain('ready');
  await host.runOrThrow('resume', 'fix/fixer');

  await host.runOrThrow('clean', 'fix');
  const manifestPath = join(trash, '../label.json');
  writeFileSync(
    manifestPath,
    JSON.stringify({ ...JSON.parse(readTextFile(manifestPath)), at: Date.now() - 7 * DAY_MS }),
  );
  await host.runOrThrow('daemon', 'restart');
  await expect.poll(() => existsSync(trash)).toBe(false);
  await host.runOrThrow('restore', 'fix');
  expect([existsSync(join(worktree, '.env')), readTextFile(worktree, 'new.txt')]).toEqual([false, 'new\n']);

  expect((await host.runFleet('clean', 'fix', '--forget')).code).toBe(2);
  await host.runOrThrow('clean', 'fix', '--forget', '--yes');
  expect([host.runGit('for-each-ref', 'refs/fleet'), await listFanStates(host)]).toEqual(['', []]);
  await host.runOrThrow('fan', 'Again', '--name', 'fix', '--agents', 'idle');
});

test('an attempt on another host is kept, and is cleaned when that host reconnects', async () => {
  const laptop = createProject();
  const build = new TestHost();
  build.configureScriptAgents({ fixer: FIX_SCRIPT });
  const viaScript = laptop.writeFile('via-script', `#!/bin/sh\nexec ${build.via} "$@"\n`, 0o755);
  await laptop.runOrThrow('host', 'add', 'build', '--via', `'${viaScript}'`);
  await laptop.runOrThrow('fan', 'Fix', '--agents', 'fixer@build,idle');
  await laptop.waitForText('fix/fixer', 'ready');
  const { cwd: worktree } = await build.getPane('fix/fixer');
  await laptop.runOrThrow('keep', 'build:fix/fixer', '--branch', 'fixed');
  expect(laptop.runGit('show', 'fixed:a.txt')).toBe('fixed\n');
  writeFileSync(join(worktree, 'late.txt'), 'late\n');

  renameSync(viaScript, `${viaScript}.disabled`);
  await laptop.runOrThrow('daemon', 'restart');
  expect(await laptop.runFleet('keep', 'fix/fixer')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('--stale'),
  });
  expect(await laptop.runFleet('clean', 'fix')).toMatchObject({
    code: 5,
    stdout: expect.stringContaining('fix/fixer: will be cleaned when build is back'),
  });
  expect((await laptop.runFleet('clean', 'fix', '--forget', '--yes')).code).toBe(3);
  expect((await laptop.runJson('fans')).fans).toMatchObject([{ state: 'cleaning', unmeasured_hosts: ['build'] }]);
  expect(existsSync(worktree)).toBe(true);

  renameSync(`${viaScript}.disabled`, viaScript);
  await expect.poll(() => listFanStates(laptop), { interval: 500 }).toEqual(['cleaned']);
  expect([existsSync(worktree), await build.listPanes()]).toEqual([false, []]);
  expect((await laptop.runJson('keep', 'fix/fixer')).files).toEqual(['a.txt', 'late.txt', 'new.txt']);
  await laptop.runOrThrow('restore', 'fix');
  expect([readTextFile(worktree, '.env'), readTextFile(worktree, 'late.txt')]).toEqual(['key\n', 'late\n']);
  await laptop.runOrThrow('clean', 'fix', '--forget', '--yes');
  expect([await listFanStates(build), await listFanStates(laptop)]).toEqual([[], []]);
});

/**
 * The daemon is killed at every STRIDE-th git call. The crash tests in libs/worktree cover the file writes between the
 * calls.
 */
const STRIDE = process.env.FLEET_FULL_SIZE ? 1 : 30;

async function expectKept(host: TestHost) {
  expect([host.runGit('log', '--format=%s'), host.runGit('status', '--porcelain')]).toEqual(['Fix\nFirst\n', '']);
  expect(readTextFile(host.cwd, 'a.txt')).toBe('fixed\n');
}

async function expectCleaned(host: TestHost, fan: string, worktree: string) {
  expect([existsSync(worktree), await host.listPanes()]).toEqual([false, []]);
  await host.runOrThrow('restore', fan);
  expect(['.env', 'a.txt', 'b.txt'].map((name) => readTextFile(worktree, name))).toEqual(['key\n', 'fixed\n', 'one\n']);
}

test.for([
  ['keep', '--commit'],
  ['clean', '--json'],
])('repeating %s completes it after a daemon crash', { timeout: 1_800_000 }, async ([command, flag]) => {
  const host = createProject();
  const [count, limit] = [join(host.root, 'count'), join(host.root, 'limit')];
  const killScript = `echo >> '${count}'; [ -e '${limit}' ] && [ $(wc -l < '${count}') -ge $(cat '${limit}') ] && rm '${limit}' && kill -KILL $PPID`;
  const wrapperDirectory = dirname(
    host.writeFile('wrapper/git', `#!/bin/sh\n{ ${killScript}; } 2>/dev/null\nPATH=\${PATH#*:} exec git "$@"\n`, 0o755),
  );
  const first = host.runGit('rev-parse', 'HEAD').trim();
  let killCount = 0;
  for (let call = Math.ceil(STRIDE * 0.8); ; call += STRIDE) {
    const [fan, pane] = [`fan-${call}`, `fan-${call}/fixer`];
    host.runGit('reset', '--hard', first);
    await host.runOrThrow('fan', 'Fix', '--name', fan, '--agents', 'fixer');
    await host.waitForText(pane, 'ready');
    const [{ cwd }, { pid }] = [await host.getPane(pane), await host.getDaemonStatus()];
    const args = [command!, command === 'keep' ? pane : fan, flag!];
    writeFileSync(count, '');
    writeFileSync(limit, String(call));
    await host.exec(['fleet', ...args], { env: { PATH: `${wrapperDirectory}:${host.env.PATH}` } });
    await host.runOrThrow(...args);
    await (command === 'keep' ? expectKept : expectCleaned)(host, fan, cwd);
    await host.runOrThrow('clean', fan);
    if ((await host.getDaemonStatus()).pid === pid) break;
    killCount++;
  }
  expect(killCount).toBeGreaterThanOrEqual(Math.floor(30 / STRIDE));
});

test('a thousand old fans are listed', async () => {
  const host = createProject();
  await host.runOrThrow('fan', 'Old', '--agents', 'idle');
  await host.runOrThrow('clean', 'old');
  const directory = join(host.fleetHome, 'state/fans');
  const fan = JSON.parse(readTextFile(directory, readdirSync(directory)[0]!));
  for (let number = 1; number < 1000; number++) {
    const copy = { ...fan, id: `id${number}`, name: `old-${number}`, createdAt: fan.createdAt - number * DAY_MS };
    writeFileSync(join(directory, `${copy.name}.json`), JSON.stringify(copy));
  }
  await host.runOrThrow('daemon', 'restart');
  const rows = (await host.runOrThrow('fans')).trimEnd().split('\n');
  expect([rows.length, rows.at(-1)]).toEqual([1001, expect.stringMatching(/^old-999 +cleaned +999d +0 B /)]);
});
