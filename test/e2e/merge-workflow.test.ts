import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../support/files.ts';
import { startGitHubApi } from '../support/github-api.ts';
import { createBarrier } from '../support/shell-snippets.ts';
import { TestHost } from '../support/test-host.ts';

/** Requires each of its arguments to be a file with the version in `version`. It fails on the base, so it needs few runs. */
const CHECK_SCRIPT = `for file; do
  grep -q "$(cat version)" $file || { echo "$file has the wrong version"; exit 1; }
done`;

test('three dependent tasks on two hosts become a pull request that passes the check', async () => {
  const laptop = TestHost.createWithProject({}, { version: 'v1\n', 'check.sh': CHECK_SCRIPT });
  const { barePath, pullRequests } = await startGitHubApi(laptop);
  const build = await laptop.linkHost();
  const barrier = createBarrier(laptop);
  build.configureScriptAgents({
    schema: `case "$1" in
      *"schema has the wrong version"*) echo "table v1" > schema; git commit -qam "Correct the version";;
      *) echo "table v0" > schema; git add schema; git commit -qm "Create the table";;
    esac`,
    client: `sed s/route/call/ api > client; git add client; git commit -qm "Call the route"
      fleet task done client; fleet report done --message "Added the client."
      while read -r line; do case "$line" in *"add a timeout"*) break;; esac; done
      fleet report working; echo timeout >> client; git commit -qam "Add a timeout"
      fleet report done --message "The client has a timeout."; echo revised; exec cat`,
  });
  laptop.configureScriptAgents({ api: `echo started; ${barrier.wait}; sed s/table/route/ schema > api` });
  const addTask = (id: string, ...flags: string[]) =>
    laptop.runOrThrow(
      'task',
      'add',
      `Add the ${id}`,
      '--id',
      id,
      '--agent',
      id,
      '--check',
      `sh check.sh ${id}`,
      ...flags,
    );
  const commitOnMain = (path: string) => {
    laptop.writeFile(join('home/my project', path), 'upstream\n');
    for (const args of [['add', path], ['commit', '-m', `Add ${path}`], ['push']]) laptop.runGit(...args);
  };

  await addTask('schema', '--hosts', 'build', '--retries', '2');
  await addTask('api', '--after', 'schema');
  const lastTask = addTask('client', '--after', 'api', '--hosts', 'build', '--wait');
  await laptop.waitForBoard(({ active_tasks }) => active_tasks.some(({ pane }) => pane === 'api/api'));
  commitOnMain('first');
  barrier.open();
  await lastTask;
  expect(await laptop.getPane('schema/schema')).toMatchObject({ host: 'build', retries: { count: 1 } });

  await laptop.runOrThrow('comment', 'add', 'client/client', 'client:1', 'add a timeout');
  commitOnMain('second');
  expect((await laptop.runJson('update', 'client')).attempts).toMatchObject([{ state: 'updated', host: 'build' }]);
  await laptop.runOrThrow('comment', 'send', 'client');
  await laptop.waitForText('client/client', 'revised');
  await laptop.runOrThrow('verify', 'client');

  expect(await laptop.runJson('pr', 'client/client', '--commits')).toMatchObject({ state: 'created' });
  expect(pullRequests).toMatchObject([{ title: 'Add the client', head: 'acme:client-client', base: 'main' }]);
  expect(pullRequests[0]!.body).toMatch(/The client has a timeout\.[^]*Verdict: fixed/);
  expect(laptop.runGit('status', '--porcelain')).toBe('');

  const clonePath = join(laptop.root, 'clone');
  laptop.runGit('clone', '--branch', 'client-client', barePath, clonePath);
  const log = laptop.runGit('-C', clonePath, 'log', '--reverse', '--format=%s:', '--name-only', 'HEAD~7..');
  expect(log.replaceAll(/:\n+/g, ': ').trim().split('\n')).toEqual([
    'Add first: first',
    'Add second: second',
    'Create the table: schema',
    'Correct the version: schema',
    'Add the api: api',
    'Call the route: client',
    'Add a timeout: client',
  ]);
  expect(['schema', 'api', 'client'].map((path) => readTextFile(clonePath, path))).toEqual([
    'table v1\n',
    'route v1\n',
    'call v1\ntimeout\n',
  ]);
  expect(await laptop.exec(['sh', 'check.sh', 'schema', 'api', 'client'], { cwd: clonePath })).toMatchObject({
    code: 0,
  });

  laptop.runGit('pull', 'origin', 'client-client');
  const { fans } = await laptop.runJson('clean', '--merged');
  expect(fans.map(({ fan }) => fan).sort()).toEqual(['api', 'client', 'schema']);
});
