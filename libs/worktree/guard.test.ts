import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Git } from './git.ts';
import { formatGuardParameters, inferOwnedRefs, installGuard, removeGuards } from './guard.ts';
import { createCheckout, TestDirectory, startAttempt } from './sandbox.fixture.ts';
import { importLooseStash, WORKTREE_STASH, readStash } from './stash.ts';
import { BRANCH, IDENTITY, expectSuccess, expectRefusal, createGuardedAttempt } from './guard.fixture.ts';

describe('refs', () => {
  test.for(['loose', 'packed'])(
    '%s refs of the user, of fleet and of other attempts cannot change',
    async (storage) => {
      const { checkout, unwrapped, listRefs } = await createGuardedAttempt('echo 2 >a; git stash');
      if (storage === 'packed') checkout.runGit('pack-refs', '--all');
      unwrapped.commit({ a: '3\n' });
      const expectedRefs = listRefs();
      for (const command of [
        'branch -D wip',
        'branch -f wip HEAD',
        'checkout -B wip',
        'checkout -B wip wip',
        'tag -d v1',
        'tag -f v1',
        'update-ref refs/heads/main HEAD',
        'update-ref -d refs/heads/wip $(git rev-parse wip)',
        'update-ref refs/heads/fleet/fix/codex HEAD',
        'update-ref -d refs/fleet/fix/base',
        'update-ref refs/fleet/fix/kept/claude HEAD',
        'fetch . HEAD:wip',
        'push . HEAD:wip',
        'stash clear',
        'checkout wip; git reset --hard HEAD~',
        'commit --allow-empty -m Moves',
      ]) {
        expectRefusal(unwrapped, `git ${command}`);
      }
      expect(listRefs()).toBe(expectedRefs);
      expectSuccess(checkout, 'git tag -d v1; git commit --allow-empty -m User; git stash clear');
    },
  );

  test('a rename or copy cannot replace a branch of the user, and a rejected one changes nothing', async () => {
    const { checkout, unwrapped, wrapped, listRefs } = await createGuardedAttempt();
    unwrapped.commit({ a: '2\n' });
    const readState = () => [listRefs(), ...['wip', BRANCH].map((name) => checkout.runGit('reflog', 'show', name))];
    const expectedState = readState();
    for (const command of ['-m wip other', '-M wip', '-C wip', `-fc ${BRANCH} wip`, '-u main wip'])
      expectRefusal(wrapped, `git branch ${command}`);
    // With reftable, git runs no hook for a rename.
    if (!existsSync(join(checkout.path, '.git/reftable'))) {
      for (const command of ['-m wip other', '-M wip']) expectRefusal(unwrapped, `git branch ${command}`);
    }
    expect(readState()).toEqual(expectedState);
  });

  test.for(['wrapped', 'unwrapped'] as const)('an attempt manages its own refs with the %s git', async (kind) => {
    const { checkout, [kind]: worktree } = await createGuardedAttempt(
      'git init --bare ../origin; git remote add origin "$HOME/origin"; git push origin main',
    );
    checkout.commit({ b: 'upstream\n' });
    expectSuccess(
      worktree,
      `echo 2 >a; git commit -am One; git rebase main; git commit --amend -m Two; git fetch; git push -u origin HEAD
      git switch -c topic; git commit --allow-empty -m Three; git tag -am mine mine; git notes add -m Note
      git gc; git pack-refs --all; git reset --hard HEAD~; git tag -f mine; git tag -d mine
      git branch -m renamed; git commit --allow-empty -m Four; git branch -m again; git switch ${BRANCH}; git branch -D again
      git branch -m final; git commit --allow-empty -m Five; git fsck`,
    );
    expect(worktree.runGit('log', '--format=%s', 'main..final')).toBe('Five\nTwo');
    expect(worktree.runGit('rev-parse', '--abbrev-ref', '@{upstream}')).toBe(`origin/${BRANCH}`);
    expect(checkout.runGit('tag')).toBe('v1');
  });

  test("a branch becomes the user's when the user moves it or reuses its name", async () => {
    const { checkout, unwrapped } = await createGuardedAttempt();
    expectSuccess(unwrapped, 'git branch moved; git branch reused; git branch -D reused');
    expectSuccess(checkout, 'git branch -f moved HEAD~; git branch reused; git branch later');
    for (const name of ['moved', 'reused', 'later']) expectRefusal(unwrapped, `git branch -D ${name}`);
  });

  test('the guard also applies in the checkout, with other hooks, and in a worktree that the attempt adds', async () => {
    const { checkout, unwrapped, wrapped } = await createGuardedAttempt('git config --global alias.br branch');
    const parameters = formatGuardParameters(wrapped.env.FLEET_GIT_GUARD!, '/missing');
    expectRefusal(
      new TestDirectory(checkout.path, { ...checkout.env, GIT_CONFIG_PARAMETERS: parameters }),
      'git tag -d v1',
    );
    expectSuccess(unwrapped, 'git worktree add -b child ../child; git -C ../child commit --allow-empty -m Child');
    expectRefusal(unwrapped, 'git -C ../child branch -D wip');
    for (const script of [
      'git -c core.hooksPath=/dev/null branch -D wip',
      'GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0= git branch -D wip',
      'git br -C wip',
      `git -C '${checkout.path}' tag -d v1`,
      `cd '${checkout.path}'; git reset --hard`,
      'git -C ../codex stash',
      'git reflog expire --expire=now --all',
    ]) {
      expectRefusal(wrapped, script);
    }
    expect(expectSuccess(wrapped, `git -C '${checkout.path}' branch --show-current`)).toBe('main');
  });

  test("commands that run no hook cannot change the user's refs, reflogs or HEAD", async () => {
    const { checkout, wrapped, listRefs } = await createGuardedAttempt();
    const readState = () => [listRefs(), checkout.runGit('reflog', 'main'), checkout.runGit('symbolic-ref', 'HEAD')];
    const expectedState = readState();
    for (const command of [
      'reflog delete --updateref --rewrite main@{0}',
      'reflog expire --expire=now main',
      'symbolic-ref refs/heads/wip refs/heads/main',
      'symbolic-ref -m Reason refs/tags/v1 refs/heads/main',
      `-C '${checkout.path}' symbolic-ref HEAD refs/heads/wip`,
    ]) {
      expectRefusal(wrapped, `git ${command}`);
    }
    expect(readState()).toEqual(expectedState);
    expectSuccess(
      wrapped,
      `git -C '${checkout.path}' symbolic-ref --short HEAD; git reflog main; git branch own
      git symbolic-ref HEAD refs/heads/own; git reflog expire --expire=now own HEAD`,
    );
  });

  test('the wrapper restores the guard after the checkout has moved', async () => {
    const { home, wrapped } = await createGuardedAttempt();
    expectSuccess(home, 'mv "my project" renamed; git -C renamed worktree repair');
    expectRefusal(wrapped, 'git -C "$HOME/renamed" branch -D wip');
    expectRefusal(wrapped, 'git tag -d v1');
  });

  test('a push to the path of the checkout cannot change a ref of the user', async () => {
    const { checkout, home, unwrapped, wrapped, listRefs } = await createGuardedAttempt(
      'git pack-refs --all; git config receive.denyCurrentBranch updateInstead; git remote add home "$PWD"',
    );
    home.writeFiles({ 'my project/.git/hooks/pre-push': '#!/bin/sh\ncut -d " " -f 3 >>"$HOME/pushed"\n' }, 0o755);
    unwrapped.commit({ a: '2\n' });
    const expectedRefs = listRefs();
    for (const args of [
      '. HEAD:main',
      'home HEAD:main',
      'home "HEAD@{0 seconds ago}:wip"',
      '"$HOME/my project/.git" :wip',
      '--force "file://$HOME/my project" HEAD:refs/tags/v1',
      '../codex HEAD:wip',
    ]) {
      expectRefusal(unwrapped, `git push ${args}`);
    }
    expectRefusal(unwrapped, 'git push --no-verify . HEAD:wip');
    checkout.runGit('worktree', 'add', '--detach', '../linked');
    const pane = new TestDirectory(unwrapped.path, { ...unwrapped.env, FLEET_GIT_GUARD: wrapped.env.FLEET_GIT_GUARD! });
    for (const args of ['home HEAD:main', 'home :wip', '"$HOME/my project" :v1', '"$HOME/linked" HEAD:wip'])
      expectRefusal(pane, `git push --no-verify ${args}`);
    expect([listRefs(), checkout.readFile('a')]).toEqual([expectedRefs, '1\n']);
    expectSuccess(
      wrapped,
      `git push home HEAD:refs/heads/topic; git push home HEAD:topic; git push --no-verify --force home HEAD~:topic
      git init --bare ../other; git push --no-verify ../other HEAD:refs/heads/one; git push ../other HEAD:refs/heads/two
      git branch -D topic`,
    );
    expect(home.readFile('pushed')).toBe('refs/heads/topic\nrefs/heads/two\n');
  });

  test.for(['my project', 'linked'])("the user's push to %s is not restricted and runs their hooks", async (target) => {
    const { checkout, home } = await createGuardedAttempt(
      'git config receive.denyCurrentBranch updateInstead; git worktree add ../linked wip; git clone . ../clone',
    );
    for (const name of ['pre-receive', 'post-receive', 'push-to-checkout'])
      checkout.writeFiles({ [`.git/hooks/${name}`]: `#!/bin/sh\necho ${name} >>"$HOME/log"\n` }, 0o755);
    expectSuccess(home, `git -C clone push --force '../${target}' HEAD~:wip :v1`);
    expect(home.readFile('log')).toBe('pre-receive\npush-to-checkout\npost-receive\n');
    expect([checkout.runGit('tag'), checkout.runGit('rev-parse', 'wip')]).toEqual([
      '',
      checkout.runGit('rev-parse', 'main~'),
    ]);
  });

  test('an attempt that ran without a guard keeps the branches that it created', async () => {
    const checkout = createCheckout();
    expectSuccess(checkout, 'GIT_COMMITTER_DATE="2020-01-01 00:00" git branch wip');
    const startTime = Date.now();
    const { repo, worktree } = await startAttempt(checkout);
    expectSuccess(worktree, 'git switch -c first; git switch wip; git switch -c second');
    const ownedRefs = await inferOwnedRefs(Git.inWorktree(repo, worktree.path, worktree.env), startTime);
    await installGuard(repo, { path: worktree.path, branch: BRANCH, env: worktree.env }, ownedRefs);
    worktree.commit();
    expectSuccess(worktree, 'git branch -D first');
    expectRefusal(worktree, 'git branch -D wip');
  });
});

describe('config', () => {
  test('what an attempt sets applies to it alone', async () => {
    const { checkout, home, wrapped } = await createGuardedAttempt('git remote add origin ../origin');
    const expectedConfig = checkout.readFile('.git/config');
    expectSuccess(
      wrapped,
      `git config user.email agent@example.com; git config --local --add my.list -1; git config --worktree my.key --global
      git -C '${checkout.path}' config user.name Agent; git commit --allow-empty -m Work
      git remote add -f fork '${checkout.path}'; git rev-parse fork/wip; git remote set-url --push fork nowhere`,
    );
    expect(expectSuccess(wrapped, 'git log -1 --format="%an %ae"')).toBe('Agent agent@example.com');
    expect(
      expectSuccess(wrapped, 'git config --local my.list; git config my.key; git remote get-url --push fork'),
    ).toBe('-1\n--global\nnowhere');
    expect(expectSuccess(wrapped, 'git remote remove fork; git remote; git branch --remotes')).toBe('origin');
    for (const command of [
      'config --unset remote.origin.url',
      'config --remove-section core',
      `config --file '${checkout.path}/.git/config' a.b c`,
      'config --global user.name Agent',
      'config -f ~/.gitconfig user.name Agent',
      'remote set-url origin elsewhere',
      'remote remove origin',
      'maintenance register',
    ]) {
      expectRefusal(wrapped, `git ${command}`);
    }
    expect([checkout.readFile('.git/config'), home.readFile('.gitconfig')]).toEqual([expectedConfig, IDENTITY]);
    expect(expectSuccess(checkout, 'git config user.email')).toBe('user@example.com');
  });

  test('git init and a sparse checkout leave the shared config unchanged', async () => {
    const { checkout, wrapped, unwrapped } = await createGuardedAttempt();
    const expectedConfig = checkout.readFile('.git/config');
    for (const command of [
      'init --shared',
      'init --separate-git-dir ../moved .',
      `init --shared=all "${checkout.path}"`,
    ])
      expectRefusal(wrapped, `git ${command}`);
    expectSuccess(wrapped, 'mkdir x y z; touch x/f y/f z/f; git add .; git commit -m Add; git init --shared ../new');
    expect(expectSuccess(wrapped, 'git sparse-checkout set x; git sparse-checkout add y; echo *')).toBe('a x y');
    expect(expectSuccess(unwrapped, 'git sparse-checkout list; git status --porcelain')).toBe('x\ny');
    expect(expectSuccess(wrapped, 'git sparse-checkout disable; echo *; git config core.sparseCheckout')).toBe(
      'a x y z\nfalse',
    );
    expect(checkout.readFile('.git/config')).toBe(expectedConfig);
  });

  test("a repository or a HOME that the attempt's tests create is not restricted", async () => {
    const { wrapped } = await createGuardedAttempt();
    expectSuccess(
      wrapped,
      `git init fixture; cd fixture; git config a.b local; HOME=$PWD git config --global a.b global
      git commit --allow-empty -m One; git branch wip; git branch -M wip`,
    );
    for (const name of ['.git/config', '.gitconfig']) expect(wrapped.readFile(`fixture/${name}`)).toContain('[a]');
  });

  test("removing the last guard restores the repository's original state", async () => {
    const { checkout, repo, attempt, wrapped, originalConfig } = await createGuardedAttempt();
    const other = { ...attempt, path: join(attempt.path, '../codex'), branch: 'fleet/fix/codex' };
    await installGuard(repo, other);
    expectSuccess(wrapped, 'git branch -u main; git worktree add ../child');
    checkout.runGit('worktree', 'remove', attempt.path);
    checkout.runGit('update-ref', '-d', `refs/heads/${BRANCH}`);
    await removeGuards(repo, [BRANCH], attempt.env);
    expectRefusal(new TestDirectory(other.path, attempt.env), 'git branch -D wip');
    expectSuccess(checkout, 'git worktree add ../claude; git -C ../claude branch -D wip');
    await removeGuards(repo, [other.branch], attempt.env);
    expect(checkout.readFile('.git/config')).toBe(originalConfig);
    expect(expectSuccess(checkout, 'find .git -name "fleet-*"')).toBe('');
  });
});

test('an attempt removes, moves and prunes only the worktrees that it added', async () => {
  const { checkout, wrapped } = await createGuardedAttempt();
  const expectedList = checkout.runGit('worktree', 'list');
  for (const command of ['remove --force ../codex', 'remove codex', 'move ../codex ../moved', 'remove .'])
    expectRefusal(wrapped, `git worktree ${command}`);
  expectSuccess(
    wrapped,
    `git worktree add -b one ../one; git worktree move ../one ../two; git worktree remove two; git branch -D one
    git worktree add --no-checkout --detach inner; git -C inner reset --hard; rm -r inner; git worktree prune`,
  );
  expectRefusal(wrapped, 'mv ../codex ../away; git worktree prune');
  expectSuccess(wrapped, 'mv ../away ../codex');
  expect(checkout.runGit('worktree', 'list')).toBe(expectedList);
});

test("git itself reads an attempt's stash, in any ref format", async () => {
  const { repo, wrapped } = await createGuardedAttempt();
  expectSuccess(
    wrapped,
    'for name in one two three four; do echo $name >a; git stash -m "$name  x"; done; git stash drop 2; git stash pop',
  );
  const entries = await readStash(Git.inWorktree(repo, wrapped.path, wrapped.env), WORKTREE_STASH);
  expect(entries.map(({ message }) => message)).toEqual([`On ${BRANCH}: three x`, `On ${BRANCH}: one x`]);
  expect(expectSuccess(wrapped, 'cat a; git show stash@{1}:a; git stash list --format=%H')).toBe(
    ['four', 'one', ...entries.map(({ commit }) => commit)].join('\n'),
  );
});

test('a stash that was written as loose files is read in any ref format', async () => {
  const { checkout, repo, unwrapped } = await createGuardedAttempt();
  const commit = unwrapped.writeFiles({ a: '2\n' }).runGit('stash', 'create');
  const adminDirectory = checkout.getChild('.git/worktrees/claude').writeFiles({
    [WORKTREE_STASH]: `${commit}\n`,
    [`logs/${WORKTREE_STASH}`]: `${'0'.repeat(commit.length)} ${commit} User <user@example.com> 1700000000 +0000\tOld entry\n`,
  });
  const git = Git.inWorktree(repo, unwrapped.path, unwrapped.env);
  await importLooseStash(git, adminDirectory.path);
  expect(await readStash(git, WORKTREE_STASH)).toEqual([{ commit, message: 'Old entry' }]);
});
