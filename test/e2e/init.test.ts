import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';

const FILES = {
  'package.json': '\ufeff{ "scripts": { "test": "node test.js" }, "dependencies": { "x": "1" } }\r\n',
  'package-lock.json': '{}',
  '.gitignore': '.env*\nnode_modules\nyarn.lock\n',
};

function createHost() {
  const host = TestHost.createWithProject({}, FILES);
  for (const name of ['.env', '.env.production', 'yarn.lock']) host.writeFile(`home/my project/${name}`, 'KEY=1\n');
  host.writeFile('bin/npm', '#!/bin/sh\necho "npm $1" > node_modules\n', 0o755);
  host.writeConfig('default_agents = ["agent"]\n[agents.agent]\ncommand = ["cat", "node_modules", ".env"]\n');
  return host;
}

test('init writes the settings, which a fan of the default agents uses without a confirmation', async () => {
  const host = createHost();
  const path = join(host.cwd, '.fleet.toml');
  expect((await host.runJson('fan', 'first')).notes).toEqual([expect.stringContaining('`fleet init`')]);
  const settings = { path, tools: ['npm'], setup: 'npm ci', check: 'npm test', copy: ['.env'] };
  expect(await host.runJson('init', '--dry-run')).toEqual({ ...settings, written: false });
  expect(existsSync(path)).toBe(false);
  host.writeFile('home/my project/.fleet.toml', 'check = "mine"\n');
  expect(await host.runFleet('init')).toMatchObject({ code: 1, stderr: expect.stringContaining('--force') });
  expect(readFileSync(path, 'utf8')).toBe('check = "mine"\n');
  expect(await host.runJson('init', '--force')).toEqual({ ...settings, written: true });
  expect(await host.runOrThrow('init')).toContain('setup    npm ci');
  expect((await host.runJson('fan', 'second')).notes).toEqual([]);
  await host.waitForText('second/agent', /npm ci\s+KEY=1/);
});

test('a fan on a terminal offers the settings until the user has declined or accepted them', async () => {
  const host = createHost();
  const runOnTerminal = async (prompt: string, answer: string) => {
    const child = host.spawn(['script', '-qec', `fleet fan ${prompt}`, '/dev/null']);
    let output = '';
    for await (const chunk of child.stdout.setEncoding('utf8')) {
      const wasAsked = output.includes('[y/N]');
      if ((output += chunk).includes('[y/N]') && !wasAsked) child.stdin.write(`${answer}\r`);
    }
    return output;
  };
  expect(await runOnTerminal('first', 'n')).toMatch(/npm ci[^]*\[y\/N\][^]*1 attempt/);
  expect(await runOnTerminal('second', 'y')).not.toMatch(/\[y\/N\]|fleet init/);
  expect(existsSync(join(host.cwd, '.fleet.toml'))).toBe(false);
  host.createRepository(FILES, 'other project');
  await runOnTerminal('third', 'y');
  await host.waitForText('third/agent', 'npm ci');
});

test('a model reaches a built-in agent on any host, from fan and from task add', async () => {
  const laptop = TestHost.createWithProject({ script: 'true' });
  const build = await laptop.linkHost();
  for (const host of [laptop, build]) host.writeFile('bin/gemini', '#!/bin/sh\necho "$@" > arguments\n', 0o755);
  build.writeConfig('[agents.gemini]\nargs = ["-m", "configured", "--debug"]\n');
  const readArguments = (worktree: string) => readTextFile(join(worktree, 'arguments'));

  const { attempts } = await laptop.runJson('fan', 'go on', '--agents', 'gemini=flash@build');
  expect(attempts).toMatchObject([{ name: 'go-on/gemini-flash', host: 'build' }]);
  await expect.poll(() => readArguments(attempts[0].worktree)).toMatch(/^--debug --model flash /);
  await laptop.runOrThrow('task', 'add', 'do it', '--agent', 'gemini', '--model', 'pro', '--approve', 'edits');
  await laptop.waitForBoard(({ completed }) => completed.some(({ id }) => id === 't1'));
  expect(readArguments((await laptop.runOrThrow('path', 't1/gemini')).trim())).toMatch(
    /^--approval-mode auto_edit --model pro /,
  );
  expect(await laptop.runFleet('fan', 'x', '--agents', 'script=pro')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('script has its own command'),
  });
});
