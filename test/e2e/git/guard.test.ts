import { existsSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

/** Runs its prompt, then each line that is sent to it. `$REAL_GIT` bypasses the wrapper. */
const AGENTS = {
  shell: 'REAL_GIT=/usr/bin/git; eval "$1"; echo finished; while read -r line; do eval "$line"; done',
};
const REJECTION_PATTERN = /fleet: refs\/heads\/wip was not created by this attempt/g;

function createProject({ isConfined = true } = {}) {
  const host = TestHost.createWithProject(AGENTS, { a: '1\n' });
  const settings = readFileSync(join(host.fleetHome, 'config.toml'), 'utf8');
  if (!isConfined) host.writeConfig(`${settings}\n[confinement]\nenabled = false\n`);
  host.runGit('branch', 'wip');
  return host;
}

async function runAttempt(host: TestHost, name: string, script: string, agent = 'shell') {
  await host.runOrThrow('fan', `${script} # ${name}`, '--name', name, '--agents', agent, '--size', '250x50');
  return host.waitForText(`${name}/shell`, 'finished');
}

async function runInAttempt(host: TestHost, name: string, script: string) {
  await host.runOrThrow(
    'run',
    '--name',
    'extra',
    '--cwd',
    (await host.getPane(`${name}/shell`)).cwd,
    '--size',
    '250x50',
    '--',
    'sh',
    '-c',
    script,
  );
  await host.runFleet('wait', 'extra', '--until', 'exit');
  const output = await host.runOrThrow('peek', 'extra');
  await host.runOrThrow('rm', 'extra');
  return output;
}

async function findAdminDirectory(host: TestHost, name: string) {
  return host.runGit('-C', (await host.getPane(`${name}/shell`)).cwd, 'rev-parse', '--absolute-git-dir').trimEnd();
}

async function waitForAlerts(host: TestHost, count: number) {
  const isAlert = ({ kind }: { kind: string | null }) => kind === 'repository';
  const { items } = await host.waitForInbox((inbox) => inbox.items.filter(isAlert).length >= count);
  return items.filter(isAlert).map(({ message }) => String(message));
}

async function runRestoreCommands(host: TestHost, messages: string[]) {
  for (const message of messages) {
    expect(await host.exec(['sh', '-c', /`(.*)`/.exec(message)![1]!])).toMatchObject({ code: 0 });
  }
  await host.waitForInbox(({ items }) => items.every(({ kind }) => kind !== 'repository'));
}

test("without confinement, login shells cannot change the user's refs, stash or config", async () => {
  const host = createProject({ isConfined: false });
  for (const name of ['.profile', '.zprofile']) host.writeFile(`home/${name}`, 'export PATH=/usr/bin:/bin SEEN=yes\n');
  host.writeFile('home/.config/fish/config.fish', 'set -gx PATH /usr/bin /bin; set -gx SEEN yes\n');
  host.writeFile('home/my project/a', 'mine\n');
  host.runGit('stash');
  const readConfig = () => readFileSync(join(host.cwd, '.git/config'), 'utf8');
  const originalConfig = readConfig();
  const output = await runAttempt(
    host,
    'login',
    `for shell in bash zsh fish; do $shell -lc 'git stash; git stash pop; git config user.name $SEEN; git config user.name'; done
    sh -lc 'git branch -D wip; git -C "$HOME/my project" branch -D wip'; env -i $REAL_GIT branch -D wip
    git config --global user.name Agent`,
  );
  expect(output.match(/No stash entries found\.\s+yes/g)).toHaveLength(3);
  expect(output.match(REJECTION_PATTERN)).toHaveLength(3);
  expect(output).toContain("fleet: an attempt may not change the user's global git config");
  expect(host.runGit('config', 'user.name') + host.runGit('stash', 'list')).toMatch(/^Dev\nstash@\{0\}: WIP on main/);
  await host.runOrThrow('clean', 'login', '--forget', '--yes');
  expect([readConfig(), existsSync(join(host.cwd, '.git/fleet-guard'))]).toEqual([originalConfig, false]);
});

test('a restored attempt has its stash, its config and its branches, and is guarded', async () => {
  const host = createProject();
  await runAttempt(host, 'work', 'git switch -c topic; git config my.key kept; echo 2 >a; git stash; git gc');
  for (const command of ['clean', 'restore']) await host.runOrThrow(command, 'work');
  const script = 'git stash pop -q; git commit -qam "$(git config my.key)"; git branch -D wip';
  expect(await runInAttempt(host, 'work', script)).toMatch(REJECTION_PATTERN);
  expect(host.runGit('show', '--format=%s', 'topic')).toMatch(/^kept\n.*\+2\n$/s);
});

test('a worktree without a guard gets one when the daemon starts', async () => {
  const host = createProject();
  await runAttempt(host, 'old', 'git switch -c topic');
  for (const directory of [await findAdminDirectory(host, 'old'), join(host.cwd, '.git')])
    rmSync(join(directory, 'fleet-guard'), { recursive: true });
  await host.runOrThrow('daemon', 'restart');
  expect(await runInAttempt(host, 'old', 'git commit --allow-empty -m Later; git branch -D wip')).toMatch(
    REJECTION_PATTERN,
  );
  expect(host.runGit('log', '-1', '--format=%s', 'topic')).toBe('Later\n');
});

test('the guard follows a checkout that has moved', async () => {
  const host = createProject();
  await runAttempt(host, 'moved', 'echo 2 >a');
  renameSync(host.cwd, (host.cwd = join(host.home, 'renamed')));
  host.runGit('worktree', 'repair');
  await host.runOrThrow('compare', 'moved');
  expect(await runInAttempt(host, 'moved', 'git branch -D wip')).toMatch(REJECTION_PATTERN);
});

test('a pane that started before the checkout moved is still guarded and monitored', async () => {
  const host = createProject({ isConfined: false });
  for (const name of ['v1', 'v2']) host.runGit('tag', name);
  await runAttempt(host, 'early', ':');
  renameSync(host.cwd, (host.cwd = join(host.home, 'renamed')));
  await host.runOrThrow('send', 'early/shell', '$REAL_GIT -C ~/renamed tag -d v1');
  await host.waitForText('early/shell', 'Deleted tag');
  host.runGit('worktree', 'repair');
  await runRestoreCommands(host, await waitForAlerts(host, 1));
  const waitForGuard = 'until $REAL_GIT -C ~/renamed config core.hooksPath; do sleep 0.1; done';
  await host.runOrThrow('send', 'early/shell', `${waitForGuard}; $REAL_GIT -C ~/renamed tag -d v2`);
  await host.waitForText('early/shell', 'fleet: refs/tags/v2 was not created by this attempt');
  expect(host.runGit('tag')).toBe('v1\nv2\n');
});

test('a ref that is deleted or rewound without hooks raises an alert whose command restores it', async () => {
  const host = createProject();
  host.runGit('tag', '--annotate', '--message=Release', 'v1');
  for (const name of ['deleted', 'team/rewound'])
    host.runGit('branch', name, host.runGit('commit-tree', '-p', 'HEAD', '-m', name, 'HEAD^{tree}').trimEnd());
  const listRefs = () => host.runGit('show-ref', 'v1', 'deleted', 'team/rewound');
  const expectedRefs = listRefs();
  await runAttempt(
    host,
    'unhooked',
    `git tag own; git tag -d own; $REAL_GIT -c core.hooksPath=/dev/null tag -d v1; cd "$HOME/my project"
    env -i $REAL_GIT branch -D deleted; env -i $REAL_GIT branch -f team/rewound main`,
  );
  const messages = await waitForAlerts(host, 3);
  expect(messages).toHaveLength(3);
  await runRestoreCommands(host, messages);
  expect(listRefs()).toBe(expectedRefs);
});

test("an attempt on another host cannot change another attempt's branch", async () => {
  const host = createProject();
  (await host.linkHost()).configureScriptAgents(AGENTS);
  await runAttempt(host, 'first', 'git commit --allow-empty -m First', 'shell@build');
  const script = 'git update-ref -d refs/heads/fleet/first/shell; git commit --allow-empty -m Second';
  const output = await runAttempt(host, 'second', script, 'shell@build');
  expect(output).toMatch(/fleet: refs\/heads\/fleet\/first\/shell was not created.*\] Second/s);
});

test('a change that bypasses the wrapper raises an alert whose command restores the old state', async () => {
  const host = createProject({ isConfined: false });
  const hook = host.writeFile('home/my project/.git/hooks/pre-push', '#!/bin/sh\necho mine\n', 0o750);
  host.runGit('config', 'alias.both', '!echo `date`\necho two');
  const readState = () => [host.runGit('config', '--get-regexp', '^(user|alias)'), host.runGit('rev-parse', 'wip')];
  const expectedState = readState();
  await runAttempt(
    host,
    'bypass',
    `git commit --allow-empty -m Work; hooks=$(git rev-parse --git-common-dir)/hooks
    echo broken >"$hooks/pre-push"; echo new >"$hooks/pre-commit"; $REAL_GIT branch -C wip
    $REAL_GIT config user.email agent@example.com; $REAL_GIT config --unset alias.both; $REAL_GIT branch -u main`,
  );
  const messages = await waitForAlerts(host, 5);
  expect(messages).toEqual(Array(5).fill(expect.stringContaining('either by you or by bypass/shell')));
  await runRestoreCommands(host, messages);
  expect(readState()).toEqual(expectedState);
  expect([readFileSync(hook, 'utf8'), statSync(hook).mode & 0o777]).toEqual(['#!/bin/sh\necho mine\n', 0o750]);
  expect(existsSync(join(hook, '../pre-commit'))).toBe(false);
});

test("the user's own work raises no alert, and an unregistered attempt does", async () => {
  const host = createProject();
  await runAttempt(host, 'lost', 'echo 2 >a');
  host.writeFile('home/my project/.git/hooks/pre-push', '#!/bin/sh\n', 0o755);
  host.runGit('remote', 'add', 'origin', 'elsewhere');
  host.runGit('commit', '--amend', '--message=Amended');
  host.runGit('branch', '--delete', '--force', 'wip');
  const { cwd } = await host.getPane('lost/shell');
  rmSync(await findAdminDirectory(host, 'lost'), { recursive: true });
  const messages = await waitForAlerts(host, 1);
  expect(messages).toEqual([expect.stringContaining('the worktree of lost/shell was removed')]);
  expect(await host.exec(['sh', '-c', /`(.*)`/.exec(messages[0]!)![1]!])).toMatchObject({ code: 0 });
  expect(host.runGit('-C', cwd, 'status', '--porcelain')).toBe(' M a\n');
});

test('a confined pane gets an error that explains why the global config is read-only', async () => {
  const output = await new TestHost().runInPane(
    'plain',
    'git config --global user.name Agent; git config --global user.name',
  );
  expect(output).toMatch(/fleet: .*\.gitconfig is read-only in a confined pane.*\nDev/s);
});
