import { join } from 'node:path';
import { expect, test } from 'vitest';
import { buildGitWrapper, WRAPPER_DIRECTORY } from './worktree-stash.ts';
import { createCheckout, TestDirectory, startAttempt } from './sandbox.fixture.ts';

async function createTwoWorktrees() {
  const checkout = createCheckout({ 'src/a': '1\n', b: '1\n' });
  checkout.writeFiles({ b: 'of the user\n' }).runGit('stash', 'push', '--message=mine');
  const home = checkout.getChild('..');
  const { worktree } = await startAttempt(checkout);
  checkout.runGit('worktree', 'add', '--detach', join(worktree.path, '../codex'));
  home.writeFiles({ [`${WRAPPER_DIRECTORY}/git`]: buildGitWrapper(join(home.path, 'fleet data')) }, 0o755);
  const env = { ...home.env, PATH: `${home.path}/${WRAPPER_DIRECTORY}:${home.env.PATH}` };
  const withWrapper = ({ path }: TestDirectory) => new TestDirectory(path, env);
  return {
    checkout,
    withWrapper,
    unwrapped: worktree,
    claude: withWrapper(worktree),
    codex: withWrapper(worktree.getChild('../codex')),
  };
}

test("each attempt has a separate stash that survives gc, and the user's stash is unchanged", async () => {
  const { checkout, withWrapper, claude, codex } = await createTwoWorktrees();
  expect(claude.runGit('stash')).toBe('No local changes to save');
  expect(() => claude.runGit('stash', 'pop')).toThrow('No stash entries found');
  expect(() => claude.runGit('show', 'stash@{0}')).toThrow('stash');

  claude.writeFiles({ 'src/a': 'claude\n', 'src/new': '1' }).getChild('src').runGit('stash', '--include-untracked');
  codex
    .writeFiles({ 'src/a': 'codex\n' })
    .getChild('..')
    .runGit('-C', 'codex', 'stash', 'push', '-m', 'two words', 'src/a');
  expect([claude.getStatus(), codex.getStatus()]).toEqual(['', '']);
  expect(claude.runGit('stash', 'list')).toMatch(/^stash@\{0\}: WIP on fleet\/fix\/claude: \w+ Work$/);
  expect(codex.runGit('stash', 'list')).toBe('stash@{0}: On (no branch): two words');
  expect(claude.runGit('show', 'stash@{0}:src/a')).toBe('claude');
  checkout.runGit('gc', '--prune=now', '--quiet');

  claude.commit({ b: 'moved on\n' });
  claude.runGit('stash', 'pop');
  expect([claude.readFile('src/a'), claude.getStatus()]).toEqual(['claude\n', ' M src/a\n?? src/new']);
  claude.runGit('stash');
  claude.runGit('stash', 'clear');
  codex.runGit('stash', 'branch', 'from-stash');
  expect([codex.readFile('src/a'), codex.runGit('branch', '--show-current')]).toEqual(['codex\n', 'from-stash']);
  expect([claude.runGit('stash', 'list'), codex.runGit('stash', 'list')]).toEqual(['', '']);
  expect(withWrapper(checkout).runGit('stash', 'list')).toBe('stash@{0}: On main: mine');
});

test("an entry that the attempt pushed without the wrapper can be popped, but the user's entry cannot", async () => {
  const { checkout, unwrapped, claude } = await createTwoWorktrees();
  unwrapped.writeFiles({ 'src/a': 'claude\n' }).runGit('stash');
  claude.runGit('stash', 'pop');
  expect(claude.readFile('src/a')).toBe('claude\n');
  expect(() => claude.runGit('stash', 'pop')).toThrow('No stash entries found');
  expect(checkout.runGit('stash', 'list')).toBe('stash@{0}: On main: mine');
});

test("a repository that the attempt's tests create uses the normal stash", async () => {
  const fixture = (await createTwoWorktrees()).claude.getChild('fixture').initRepository();
  fixture.commit({ a: '1' });
  fixture.writeFiles({ a: '2' }).runGit('stash');
  expect(fixture.runGit('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main\nrefs/stash');
});
