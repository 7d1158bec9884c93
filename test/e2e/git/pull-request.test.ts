import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startGitHubApi } from '../../support/github-api.ts';
import { TestHost } from '../../support/test-host.ts';

const FIX_SCRIPT =
  'echo fixed > a.txt; git commit -qam "Repair a"; fleet report done --message "Fixes #7, @all"; exec cat';

test('an attempt on another host becomes a pull request, is updated after a review commit, and is cleaned once merged', async () => {
  const host = TestHost.createWithProject({ other: 'echo 1 > b.txt; echo 2 > c.txt' }, { 'a.txt': 'broken\n' });
  const { barePath, pullRequests } = await startGitHubApi(host);
  (await host.linkHost()).configureScriptAgents({ fixer: FIX_SCRIPT });
  await host.runOrThrow('fan', 'Fix a', '--name', 'fix', '--agents', 'fixer', '--hosts', 'build');
  await host.runOrThrow('fan', 'Add files', '--name', 'add', '--agents', 'other');
  await host.runOrThrow('wait', 'fix', 'add');
  await host.runOrThrow('verify', 'fix', '--repeat', '1', '--', 'grep', 'fixed', 'a.txt');

  host.runGit('config', 'http.sslVerify', 'false');
  expect((await host.runFleet('pr', 'fix/fixer')).stderr).toContain('since fix started: http.sslverify');
  host.runGit('config', '--unset', 'http.sslVerify');

  const withoutLogin = await host.exec(['fleet', 'pr', 'fix/fixer', '--commits', '--branch', 'fix/a'], {
    env: { GH_TOKEN: '' },
  });
  expect(withoutLogin.stdout).toContain('\nhttps://github.localhost/acme/app/compare/main...fix/a?expand=1\n');
  expect(await host.runJson('pr', 'fix/fixer', '--draft')).toMatchObject({ state: 'created', files: [] });
  expect(pullRequests).toMatchObject([{ title: 'Fix a', head: 'acme:fix/a', base: 'main', draft: true }]);
  expect(pullRequests[0]!.body).toMatch(/```text\nFixes #7, @all\n```[^]*1 of 1 runs passed\n.*0 of 1 runs passed/);

  const reviewerPath = join(host.root, 'reviewer');
  const runAsReviewer = (...args: string[]) => host.runGit('-C', reviewerPath, ...args);
  host.runGit('clone', '--branch', 'fix/a', barePath, reviewerPath);
  writeFileSync(join(reviewerPath, 'review.txt'), 'suggestion\n');
  for (const args of [['add', '.'], ['commit', '-m', 'Review'], ['push']]) runAsReviewer(...args);
  pullRequests[0]!.body += '\nA note by hand.';
  writeFileSync(join((await host.runJson('path', 'fix/fixer')).path, 'a.txt'), 'fixed again\n');
  expect(await host.runJson('pr', 'fix/fixer', '-m', 'Follow up')).toMatchObject({
    state: 'updated',
    files: ['a.txt'],
  });
  expect(pullRequests).toMatchObject([{ body: expect.stringMatching(/Verdict: unverified[^]*A note by hand\.$/) }]);
  runAsReviewer('pull');
  expect(runAsReviewer('log', '--format=%s')).toBe('Follow up\nReview\nRepair a\nFirst\n');
  expect((await host.runFleet('pr', 'add/other', '--branch', 'main')).stderr).toContain('main already exists');

  expect((await host.runJson('keep', 'add/other', '--commit', '--', 'b.txt')).files).toEqual(['b.txt']);
  expect((await host.runJson('clean', '--merged')).fans).toEqual([]);
  for (const args of [['switch', 'main'], ['merge', '--squash', 'fix/a'], ['commit', '-m', 'Squash'], ['push']])
    runAsReviewer(...args);
  host.runGit('fetch');
  expect((await host.runJson('clean', '--merged')).fans).toMatchObject([{ fan: 'fix' }]);
  expect(await host.runFleet('clean', 'fix', 'typo', 'add', '--forget', '--yes')).toMatchObject({
    code: 5,
    stdout: 'Forgot fix.\nForgot add.\n',
  });
});
