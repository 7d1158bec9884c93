import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { BRANCH, expectSuccess, expectRefusal, createGuardedAttempt } from './guard.fixture.ts';

describe('hooks', () => {
  const LOGGING_HOOK = '#!/bin/sh\necho "$0 $1 $(cat)" >>"$HOME/log"\n';

  test("the repository's hooks run with their arguments and input, and can reject", async () => {
    const { checkout, home, unwrapped, wrapped } = await createGuardedAttempt();
    checkout.writeFiles(
      { '.git/hooks/reference-transaction': LOGGING_HOOK, '.git/hooks/commit-msg': LOGGING_HOOK },
      0o755,
    );
    const commit = unwrapped.commit();
    expect(home.readFile('log')).toMatch(/\.git\/hooks\/commit-msg .*COMMIT_EDITMSG/);
    expect(home.readFile('log')).toContain(`${commit} refs/heads/${BRANCH}`);
    expectRefusal(unwrapped, 'git branch -D wip');
    checkout.writeFiles({ '.git/hooks/pre-commit': '#!/bin/sh\necho rejected; exit 1\n' }, 0o755);
    expect(() => unwrapped.commit()).toThrow('rejected');
    expectSuccess(unwrapped, 'git commit --allow-empty --no-verify -m Work');
    expectSuccess(wrapped, 'git -c core.hooksPath= commit --allow-empty -m Work');
  });

  test('a hook can use git in another repository', async () => {
    const { checkout, wrapped } = await createGuardedAttempt();
    const hook = `#!/bin/sh -e
      unset GIT_DIR GIT_INDEX_FILE; git init -b main ~/fixture; git -C ~/fixture commit --allow-empty -m Fixture`;
    checkout.writeFiles({ '.git/hooks/pre-commit': hook }, 0o755);
    expectSuccess(wrapped, 'git -C . commit --allow-empty -m Work; git -C ~/fixture rev-parse main');
  });

  test('a push uploads LFS objects in a repository that has no LFS hooks', async () => {
    const { wrapped } = await createGuardedAttempt('git lfs install --skip-repo; git init --bare ../origin');
    wrapped.commit({ '.gitattributes': 'large filter=lfs\n', large: 'content' });
    expectSuccess(wrapped, 'git remote add origin "file://$HOME/origin"; git push origin HEAD');
    expect(expectSuccess(wrapped, 'cat $(find ~/origin/lfs/objects -type f)')).toBe('content');
  });

  test('pre-commit and git-lfs install their hooks for the attempt alone', async () => {
    const { checkout, wrapped } = await createGuardedAttempt();
    const hook = { id: 'check', name: 'check', entry: 'touch checked', language: 'system' };
    wrapped.writeFiles({ '.pre-commit-config.yaml': JSON.stringify({ repos: [{ repo: 'local', hooks: [hook] }] }) });
    const expectedHooks = expectSuccess(checkout, 'ls .git/hooks');
    expectSuccess(wrapped, 'pre-commit install; git lfs update; git add .; git commit -m Work; test -e checked');
    expect(existsSync(join(wrapped.env.FLEET_GIT_GUARD!, 'installed/hooks/pre-push'))).toBe(true);
    expect(expectSuccess(checkout, 'ls .git/hooks')).toBe(expectedHooks);
  });

  test.for([
    'git config core.hooksPath .husky/_',
    'git config extensions.worktreeConfig true; git config --worktree core.hooksPath .husky/_',
  ])('the hooks of `%s` run, until the attempt sets its own', async (setupScript) => {
    const { checkout, home, wrapped } = await createGuardedAttempt(setupScript);
    wrapped.writeFiles({ '.husky/_/pre-commit': LOGGING_HOOK, 'own/pre-commit': LOGGING_HOOK }, 0o755).commit();
    wrapped.runGit('config', 'core.hooksPath', 'own');
    wrapped.commit();
    expect(home.readFile('log').match(/\S+/g)).toEqual(['.husky/_/pre-commit', 'own/pre-commit']);
    expectRefusal(wrapped, 'git branch -D wip');
    expect(checkout.runGit('config', 'core.hooksPath')).toBe('.husky/_');
  });
});
