import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { Inbox } from '#protocol/methods/inbox';
import { TestHost } from '../support/test-host.ts';

const LINES = Array.from({ length: 30 }, (_, index) => `line ${index + 1}\n`).join('');
const REAL_GIT = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();
/** Evaluates its prompt as a script, and keeps running. */
const AGENTS = { does: 'eval "$1"; echo finished; exec sleep 600' };

const createProject = () =>
  TestHost.createWithProject(AGENTS, { 'src/a.txt': LINES, 'b.txt': 'one\n', 'c.txt': 'one\n' });

async function startFan(host: TestHost, name: string, script: string, agent = 'does', ...flags: string[]) {
  await host.runOrThrow('fan', `${script} # ${name}`, '--name', name, '--agents', agent, '--size', '200x40', ...flags);
  const printed = await host.waitForText(`${name}/does`, 'finished');
  return { printed, worktree: (await host.getPane(`${name}/does`)).cwd };
}

const listAlertsByKind = ({ items }: Inbox, kind: string) =>
  items.filter((item) => item.kind === kind).map(({ pane, message }) => `${pane}: ${message}`);

test('an attempt has its own stash, also in a login shell that replaces PATH', async () => {
  const host = createProject();
  host.writeFile('home/.bash_profile', 'PATH=/usr/bin:/bin\n');
  host.writeFile('home/my project/b.txt', 'mine\n');
  host.runGit('stash', 'push', '--message=mine');
  const script = "git stash; git stash pop; bash -lc 'git stash pop; echo 2 > c.txt; git stash -q; git stash pop -q'";
  const { printed, worktree } = await startFan(host, 'tries', script);
  expect(printed.match(/No stash entries found/g)).toHaveLength(2);
  expect(['b.txt', 'c.txt'].map((name) => readFileSync(join(worktree, name), 'utf8'))).toEqual(['one\n', '2\n']);
  expect(host.runGit('stash', 'list')).toBe('stash@{0}: On main: mine\n');
});

test("a stash entry that an attempt pops with the real git is restored and flagged; the user's own pop is not", async () => {
  const host = createProject();
  for (const name of ['src/a.txt', 'b.txt', 'c.txt']) {
    host.writeFile(`home/my project/${name}`, 'mine\n');
    host.runGit('stash', 'push', `--message=${name}`);
  }
  const list = host.runGit('stash', 'list', '--format=%H %gs');
  await startFan(host, 'takes', `${REAL_GIT} stash pop`);
  const flagged = await host.waitForInbox((inbox) => listAlertsByKind(inbox, 'stash').length > 0);
  expect(listAlertsByKind(flagged, 'stash')).toEqual([
    expect.stringMatching(/^takes\/does: popped your .*"On main: c.txt"/),
  ]);
  expect(host.runGit('stash', 'list', '--format=%H %gs')).toBe(list);

  host.runGit('stash', 'pop');
  host.runGit('stash', 'drop');
  const alerts = listAlertsByKind(
    await host.waitForInbox((inbox) => listAlertsByKind(inbox, 'stash').length > 1),
    'stash',
  );
  expect(alerts.sort()).toEqual([expect.stringMatching(/b.txt" was dropped.*git stash store/), expect.anything()]);
  expect(host.runGit('stash', 'list')).toBe('stash@{0}: On main: src/a.txt\n');
});

test('attempts of different fans that change the same lines have an alert, on any host, until the overlap ends', async () => {
  const laptop = createProject();
  const build = await laptop.linkHost();
  build.configureScriptAgents(AGENTS);
  const editLine = (worktree: string, line: number) =>
    writeFileSync(join(worktree, 'src/a.txt'), LINES.replace(`line ${line}\n`, 'changed\n'));
  const localAttempt = await startFan(laptop, 'here', 'true');
  const unrelatedAttempt = await startFan(laptop, 'apart', 'true');
  const remoteAttempt = await startFan(laptop, 'there', 'true', 'does@build');
  editLine(unrelatedAttempt.worktree, 20);
  for (const { worktree } of [localAttempt, remoteAttempt]) editLine(worktree, 5);

  const inbox = await laptop.waitForInbox((each) => listAlertsByKind(each, 'overlap').length >= 2);
  expect(listAlertsByKind(inbox, 'overlap').sort()).toEqual([
    'here/does: changes the same lines as build:there/does (src/a.txt:5)',
    'there/does: changes the same lines as here/does (src/a.txt:5)',
  ]);
  editLine(localAttempt.worktree, 20);
  const listOverlappingPanes = (each: Inbox) =>
    each.items.flatMap(({ kind, pane }) => (kind === 'overlap' ? String(pane) : [])).sort();
  await laptop.waitForInbox((each) => listOverlappingPanes(each).join() === 'apart/does,here/does');
  await laptop.runOrThrow('clean', 'apart');
  await laptop.waitForInbox((each) => listOverlappingPanes(each).length === 0);
});

test('uncommitted changes survive a daemon stop and pane removal, and can be kept without a commit', async () => {
  const host = createProject();
  const { worktree } = await startFan(host, 'work', 'echo 2 > b.txt; echo new > new.txt');
  expect(worktree.startsWith(join(host.fleetHome, 'worktrees'))).toBe(true);
  await host.runOrThrow('daemon', 'stop', '--kill-panes');
  await host.runOrThrow('rm', 'work/does');
  expect((await host.runJson('keep', 'work/does')).files).toEqual(['b.txt', 'new.txt']);
  expect(existsSync(join(worktree, 'new.txt'))).toBe(true);
});

test('no command runs a program that an agent has added to the git config', async () => {
  const host = createProject();
  host.writeFile('home/library/lib.txt', '1');
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Library']]) host.runGit('-C', '../library', ...args);
  host.runGit('-c', 'protocol.file.allow=always', 'submodule', 'add', '../library', 'vendor');
  host.runGit('commit', '-m', 'Vendor');
  const spyLog = join(host.home, 'ran');
  const spy = `'${host.writeFile('home/spy', `#!/bin/sh\necho "$*" >> '${spyLog}'\ncat\n`, 0o755)}'`;
  host.writeFile('home/attributes', '* filter=spy merge=spy diff=spy\n');
  const settings = ['filter.spy.clean', 'filter.spy.smudge', 'merge.spy.driver', 'diff.spy.textconv', 'core.fsmonitor'];
  const configCommands = [
    'cp ~/attributes .gitattributes; echo more >> src/a.txt; echo 2 > vendor/lib.txt',
    ...settings.map((key) => `git config --global ${key} "${spy} ${key}"`),
    'git config --global core.attributesFile ~/attributes',
    'git config gpg.program ~/spy; git config commit.gpgSign true; git config log.showSignature true',
  ];
  const { worktree } = await startFan(host, 'plants', configCommands.join('; '), 'does', '--unconfined');
  host.writeFile('home/my project/src/a.txt', `top\n${LINES}`);
  for (const command of ['compare', 'clean', 'restore']) await host.runOrThrow(command, 'plants');
  await host.runOrThrow('diff', 'plants/does');
  expect(await host.runJson('keep', 'plants/does', '--commit')).toMatchObject({ left_out: [] });
  expect(readFileSync(join(host.cwd, 'vendor/lib.txt'), 'utf8')).toBe('2\n');
  expect(readFileSync(join(host.cwd, 'src/a.txt'), 'utf8')).toBe(`top\n${LINES}more\n`);
  expect(readFileSync(join(worktree, 'vendor/lib.txt'), 'utf8')).toBe('2\n');
  const next = ['fan', 'true', '--agents', 'does'];
  expect(await host.runFleet(...next)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('filter.spy.clean'),
  });
  expect(existsSync(spyLog) && readFileSync(spyLog, 'utf8')).toBe(false);
  await host.runOrThrow(...next, '--yes');
  expect(existsSync(spyLog)).toBe(true);
});
