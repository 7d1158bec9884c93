import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';

test('a fan in a git-crypt repository can be verified, cleaned, restored and kept', async () => {
  const host = TestHost.createWithProject({ agent: 'echo more >> secret; git commit -qam More && cat secret' });
  host.runGit('crypt', 'init');
  host.writeFile('home/my project/.gitattributes', 'secret filter=git-crypt diff=git-crypt\n');
  host.writeFile('home/my project/secret', 'plain\n');
  for (const args of [
    ['add', '.'],
    ['commit', '-m', 'Secret'],
  ])
    host.runGit(...args);
  await host.runOrThrow('fan', 'x', '--agents', 'agent', '--wait');
  expect(await host.runOrThrow('peek', 'x/agent')).toBe('plain\nmore\n');
  const { attempts } = await host.runJson('verify', 'x', '--repeat', '1', '--', 'grep', 'more', 'secret');
  expect(attempts).toMatchObject([{ passes: 1 }]);
  await host.runOrThrow('clean', 'x', '--yes');
  await host.runOrThrow('restore', 'x');
  expect(readTextFile((await host.getPane('x/agent')).cwd, 'secret')).toBe('plain\nmore\n');
  await host.runOrThrow('keep', 'x/agent', '--commit');
  expect(readTextFile(host.cwd, 'secret')).toBe('plain\nmore\n');
  expect(host.runGit('cat-file', 'blob', 'HEAD:secret')).toMatch(/^\0GITCRYPT\0/);
});

test('no two attempts share a Docker Compose project name, by directory or by variable', async () => {
  const agents = { Agent: 'echo "$COMPOSE_PROJECT_NAME" > project' };
  const host = TestHost.createWithProject(agents);
  host.env.COMPOSE_PROJECT_NAME = 'of-the-checkout';
  (await host.linkHost('build')).configureScriptAgents(agents);
  const startFan = async (name: string, agentSpec = 'Agent'): Promise<string> => {
    const { attempts } = await host.runJson('fan', name, '--agents', agentSpec);
    await host.runOrThrow('wait', name, '--until', 'exit');
    expect(readTextFile(attempts[0].worktree, 'project')).toBe(`${basename(attempts[0].worktree).toLowerCase()}\n`);
    return basename(attempts[0].worktree);
  };
  const names = [await startFan('x'), await startFan('y'), await startFan('z', 'Agent@build')];
  await host.runOrThrow('clean', 'x', '--forget', '--yes');
  host.createRepository(undefined, 'other project');
  expect(new Set([...names, await startFan('x')]).size).toBe(4);
});

test('a post-checkout hook is confirmed and confined like setup, and its output files are not changes', async () => {
  const host = TestHost.createWithProject(
    { agent: 'cat generated; echo work > work' },
    { '.fleet.toml': 'setup = "echo setup >> generated"' },
  );
  const writeHook = (script: string) =>
    host.writeFile('home/my project/.git/hooks/post-checkout', `#!/bin/sh\n${script}\n`, 0o755);
  writeHook(`touch '${host.cwd}/escaped' 2> /dev/null; echo "$@" > generated`);
  const unconfirmed = { code: 2, stderr: expect.stringMatching(/hooks\/post-checkout .* is not confirmed/) };
  expect(await host.runFleet('fan', 'x', '--agents', 'agent')).toMatchObject(unconfirmed);

  await host.runOrThrow('fan', 'x', '--agents', 'agent', '--yes', '--size', '400x30', '--wait');
  const head = host.runGit('rev-parse', 'HEAD').trim();
  expect(await host.runOrThrow('peek', 'x/agent')).toContain(`\n${'0'.repeat(head.length)} ${head} 1\nsetup\n`);
  expect(existsSync(join(host.cwd, 'escaped'))).toBe(false);
  expect(await host.runOrThrow('diff', 'x/agent', '--name-only')).toBe('work\n');
  const { attempts } = await host.runJson('verify', 'x', '--repeat', '1', '--', 'grep', ' 1$', 'generated');
  expect(attempts).toMatchObject([{ passes: 1 }]);
  await host.runOrThrow('fan', 'y', '--agents', 'agent');

  writeHook('exit 3');
  host.runGit('rm', '.fleet.toml');
  expect(await host.runFleet('fan', 'z', '--agents', 'agent')).toMatchObject(unconfirmed);
  await host.runOrThrow('fan', 'z', '--agents', 'agent', '--yes', '--wait');
  expect(await host.runOrThrow('diff', 'z/agent', '--name-only')).toBe('work\n');
  expect(await host.listInboxItems()).toContainEqual(
    expect.objectContaining({ pane: 'z/agent', message: 'the post-checkout hook exited with code 3' }),
  );
});

test('fan reports the hooks that will not run', async () => {
  const host = TestHost.createWithProject({ agent: 'true' }, { '.gitignore': '.hooks\n' });
  (await host.linkHost('build')).configureScriptAgents({ agent: 'true' });
  host.runGit('config', 'core.hooksPath', '.hooks');
  host.writeFile('home/my project/.hooks/pre-commit', '#!/bin/sh\n', 0o755);
  host.writeFile('home/my project/.hooks/post-checkout', '#!/bin/sh\n');
  expect((await host.runJson('fan', 'x', '--agents', 'agent,agent@build')).notes).toEqual([
    expect.stringMatching(/\.hooks\/post-checkout does not run: it is not executable$/),
    'these git hooks do not run on build: pre-commit',
    expect.stringMatching(/^these git hooks do not run in the attempts: pre-commit\. core\.hooksPath is \.hooks,/),
  ]);
  host.writeFile('home/my project/.fleet.toml', 'copy = [".hooks"]');
  expect((await host.runJson('fan', 'y', '--agents', 'agent', '--yes')).notes).toHaveLength(1);
});
