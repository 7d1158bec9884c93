import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote as q } from '#protocol/text';
import { TestHost } from '../../support/test-host.ts';

/** A script that prints which of `commands` succeed, one per line. */
function buildScript(commands: string[]) {
  const lines = commands.map((command) => `(${command}) >/dev/null 2>&1 && echo ${q(`succeeded: ${command}`)}`);
  return `${lines.join('\n')}\necho finished\n`;
}

const parseSuccesses = (output: string) => Array.from(output.matchAll(/^succeeded: (.*)$/gm), (match) => match[1]);

/** Runs `commands` as the attempt `job/worker`, in a fan that has a second attempt. */
async function runInAttempt(host: TestHost, commands: string[]) {
  host.writeFile('tmp/script', buildScript(commands));
  host.configureScriptAgents({ worker: 'bash "$TMPDIR/script" > "$TMPDIR/output"', idle: 'true' });
  await host.runOrThrow('fan', 'work', '--agents', 'worker,idle', '--name', 'job', '--wait', '--yes');
  return readSuccesses(host);
}

function readSuccesses(host: TestHost, name = 'output') {
  const output = readFileSync(join(host.env.TMPDIR!, name), 'utf8');
  expect(output).toMatch(/finished\n$/);
  return parseSuccesses(output);
}

test('an attempt, its setup, its checks and its child panes cannot write the checkout, and git still works', async () => {
  const host = new TestHost();
  const checkout = host.createRepository({
    'README.md': 'hello\n',
    '.fleet.toml': `setup = 'test "$FLEET_PANE" = job/idle || bash "$HOME/../tmp/writes" > "$HOME/../tmp/setup"'\n`,
  });
  const linked = join(host.home, 'linked');
  host.runGit('worktree', 'add', '-q', linked);
  host.runGit('init', '-q', '--bare', '../remote.git');
  host.runGit('remote', 'add', 'origin', join(host.home, 'remote.git'));
  symlinkSync(host.writeFile('home/shared-hook', '#!/bin/sh\n', 0o755), join(checkout, '.git/hooks/post-merge'));
  Object.assign(host.env, { CHECKOUT: checkout, LINKED: linked });
  const writes = [
    'echo >> "$CHECKOUT/README.md"',
    'touch "$CHECKOUT/new"',
    'mv "$CHECKOUT" "$CHECKOUT-moved"',
    'touch "$CHECKOUT/.git/hooks/pre-commit"',
    'mv "$CHECKOUT/.git/hooks" "$CHECKOUT/.git/hooks-moved"',
    'echo >> "$CHECKOUT/.git/hooks/post-merge"',
    'echo >> "$CHECKOUT/.git/HEAD"',
    '/usr/bin/env -i /usr/bin/git -C "$CHECKOUT" rm --cached README.md',
    'rm "$CHECKOUT/.git/index"',
    'echo >> "$LINKED/README.md"',
    'rm "$CHECKOUT/.git/worktrees/linked/index"',
    'rm "$CHECKOUT"/.git/worktrees/idle-*/HEAD',
  ];
  host.writeFile('tmp/writes', buildScript(writes));
  const allowedCommands = [
    'echo new > new.txt && git add . && git commit -m Work',
    'git branch own && git branch -D own',
    'echo more >> new.txt && git stash && git stash pop && git commit -am More',
    'git rebase --force-rebase main',
    'git push -u origin HEAD && git rev-parse @{upstream}',
    'git fetch origin',
    'git gc',
    'git worktree add --detach "$TMPDIR/baseline" main',
    'touch ~/file',
  ];
  expect(await runInAttempt(host, [...writes, ...allowedCommands])).toEqual(allowedCommands);
  expect(readSuccesses(host, 'setup')).toEqual([]);

  const buildWriteScript = (name: string) => `bash "$HOME/../tmp/writes" > "$HOME/../tmp/${name}"`;
  await host.runOrThrow('verify', 'job/worker', '--repeat', '1', '--', 'sh', '-c', buildWriteScript('check'));
  expect(readSuccesses(host, 'check')).toEqual([]);

  const spawn = `fleet run --name child --cwd "$CHECKOUT" -- sh -c ${q(buildWriteScript('child'))} && fleet wait child`;
  host.writeFile('tmp/script', buildScript([...writes, `rm .git && ${spawn}`]));
  await host.runOrThrow('grant', 'job/worker', 'spawn');
  await host.runOrThrow('resume', 'job/worker');
  await host.runOrThrow('wait', 'job/worker', '--until', 'exit');
  expect(readSuccesses(host)).toEqual([`rm .git && ${spawn}`]);
  expect(readSuccesses(host, 'child')).toEqual([]);

  expect(await host.runInPane('plain', 'touch new && echo written')).toContain('written');
});

test('with a checkout at $HOME, tracked files and hooks are read-only and the rest is writable', async () => {
  const host = new TestHost();
  host.createRepository({ 'notes/today.md': 'hello\n', '.claude/settings.json': '{}' }, '.');
  mkdirSync(join(host.root, 'hooks'));
  host.runGit('config', 'core.hooksPath', join(host.root, 'hooks'));
  const writes = ['echo >> ~/notes/today.md', 'touch ~/.git/hooks/pre-commit', 'touch ~/../hooks/pre-commit'];
  const allowedCommands = [
    'mkdir ~/.cache && touch ~/.cache/file ~/notes/new.md',
    'echo >> ~/.claude/settings.json',
    'echo >> notes/today.md && git commit -am Work',
  ];
  expect(await runInAttempt(host, [...writes, ...allowedCommands])).toEqual(allowedCommands);
});
