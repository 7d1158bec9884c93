import { expect, test } from 'vitest';
import { readIdentityVariables, findFreeBranchPrefix, openRepository } from './repository.ts';
import { createCheckout, createSandbox, startAttempt } from './sandbox.fixture.ts';

test('finds the root, the git directory and the prefix, even with unusual names', async () => {
  const checkout = createSandbox().getChild('项目\nname ').initRepository();
  checkout.commit({ 'src/my\napp/a': '1' });
  const repo = { root: checkout.path, gitDir: `${checkout.path}/.git` };
  expect(await checkout.openRepository()).toEqual({ ...repo, prefix: '' });
  expect(await checkout.getChild('src/my\napp').openRepository()).toEqual({ ...repo, prefix: 'src/my\napp' });
  expect(await (await startAttempt(checkout)).listSnapshotChanges()).toEqual([]);
});

test('reports why a directory cannot be used', async () => {
  const home = createSandbox();
  const checkout = home.getChild('checkout').initRepository();
  const matchError = (code: string, text: string) => ({ code, message: expect.stringContaining(text) });
  await expect(home.openRepository()).rejects.toMatchObject(
    matchError('not_a_repository', 'is not in a git repository'),
  );
  await expect(home.getChild('bare').initRepository('--bare').openRepository()).rejects.toMatchObject(
    matchError('not_a_repository', 'is a bare'),
  );
  await expect(home.getChild('missing').openRepository()).rejects.toMatchObject(
    matchError('not_found', 'does not exist'),
  );
  await expect(openRepository(checkout.path, { PATH: home.path })).rejects.toMatchObject(
    matchError('git', 'git is not installed'),
  );
});

test("reports git's safe.directory command for a repository that another user owns", async () => {
  const home = createSandbox();
  // The variable simulates a chown, which needs root. fleet removes the variable, so a wrapper sets it.
  home.writeFiles(
    { 'bin/git': `#!/bin/sh\nPATH='${home.env.PATH}' GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec git "$@"` },
    0o755,
  );
  const { path } = home.getChild('theirs').initRepository();
  await expect(openRepository(path, { ...home.env, PATH: `${home.path}/bin` })).rejects.toMatchObject({
    message: expect.stringContaining('another user owns it'),
    hint: expect.stringContaining(`safe.directory ${path}`),
  });
});

test.each(['refs/heads/fleet/fix', 'refs/heads/fleet/fix/claude', 'refs/fleet/fix/base'])(
  '%s reserves the fan name fix, and no other name',
  async (ref) => {
    const checkout = createCheckout();
    checkout.runGit('update-ref', ref, 'HEAD');
    const repo = await checkout.openRepository();
    const prefixes = await Promise.all(
      ['fix', 'fi', 'fix-2'].map((fan) => findFreeBranchPrefix(repo, fan, checkout.env)),
    );
    expect(prefixes).toEqual([undefined, 'fleet/fi', 'fleet/fix-2']);
  },
);

test('the branch prefix is fleet-FAN if a branch named fleet exists', async () => {
  const checkout = createCheckout();
  const repo = await checkout.openRepository();
  expect(await findFreeBranchPrefix(repo, '修复', checkout.env)).toBe('fleet/修复');
  checkout.runGit('branch', 'fleet');
  checkout.runGit('branch', 'fleet-taken');
  expect((await startAttempt(checkout)).worktree.runGit('branch', '--show-current')).toBe('fleet-fix/claude');
  expect(await findFreeBranchPrefix(repo, 'taken', checkout.env)).toBeUndefined();
});

test("the identity comes from the repository's config, and is never guessed", async () => {
  const checkout = createCheckout();
  const repo = await checkout.openRepository();
  expect(await readIdentityVariables(repo, checkout.env)).toEqual({});
  checkout.runGit('config', 'user.name', '李 Lee');
  checkout.runGit('config', 'user.email', 'lee@example.com');
  expect(await readIdentityVariables(repo, { ...checkout.env, GIT_COMMITTER_NAME: 'Other' })).toEqual({
    GIT_AUTHOR_NAME: '李 Lee',
    GIT_AUTHOR_EMAIL: 'lee@example.com',
    GIT_COMMITTER_NAME: 'Other',
    GIT_COMMITTER_EMAIL: 'lee@example.com',
  });
});
