import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { MAX_ATTEMPTS } from '#protocol/limits';
import { createCheckout, startAttempt, createBase, type TestDirectory } from './sandbox.fixture.ts';
import { addWorktree } from './worktrees.ts';

async function createFan(checkout: TestDirectory, ref?: string) {
  const { env } = checkout;
  const repo = await checkout.openRepository();
  const base = await createBase(repo, { fan: 'fix', ref, env });
  const directory = checkout.getChild('../data/fix');
  const addAttempt = (name: string) =>
    addWorktree(repo, { base, branch: `fleet/fix/${name}`, path: directory.getChild(name).path, env });
  return { directory, addAttempt };
}

const readRegistrations = (checkout: TestDirectory) => [
  checkout.runGit('for-each-ref'),
  checkout.runGit('worktree', 'list'),
];

test('eight concurrent worktrees from a remote branch start at the same commit and have no upstream', async () => {
  const origin = createCheckout();
  origin.runGit('clone', '.', '../clone');
  const checkout = origin.getChild('../clone');
  checkout.runGit('config', 'branch.autoSetupMerge', 'always');
  const config = checkout.readFile('.git/config');
  const { directory, addAttempt } = await createFan(checkout, 'origin/main');
  const names = Array.from({ length: MAX_ATTEMPTS }, (_, index) => `claude-${index}`);
  await Promise.all(names.map(addAttempt));
  for (const name of names) {
    expect(directory.getChild(name).runGit('status', '--porcelain', '--branch')).toBe(`## fleet/fix/${name}`);
    expect(directory.getChild(name).runGit('rev-parse', 'HEAD')).toBe(origin.runGit('rev-parse', 'HEAD'));
  }
  expect(checkout.readFile('.git/config')).toBe(config);
});

test("the user's subdirectory is created even if it has no tracked file", async () => {
  const checkout = createCheckout({ '.gitignore': 'build' }).writeFiles({ 'build/out/file': '1' });
  const { worktree } = await startAttempt(checkout.getChild('build/out'));
  expect(readdirSync(worktree.getChild('build/out').path)).toEqual([]);
});

test('an existing branch is not reused', async () => {
  const checkout = createCheckout();
  checkout.runGit('branch', 'fleet/fix/claude');
  checkout.commit({ 'a.txt': 'newer' });
  const { directory, addAttempt } = await createFan(checkout);
  const before = readRegistrations(checkout);
  await expect(addAttempt('claude')).rejects.toMatchObject({ code: 'name_in_use' });
  expect(readRegistrations(checkout)).toEqual(before);
  expect(existsSync(directory.path)).toBe(false);
});

test('an existing directory is not reused', async () => {
  const checkout = createCheckout();
  const { directory, addAttempt } = await createFan(checkout);
  directory.writeFiles({ 'claude/notes': 'mine' });
  const before = readRegistrations(checkout);
  await expect(addAttempt('claude')).rejects.toMatchObject({ code: 'name_in_use' });
  expect(readRegistrations(checkout)).toEqual(before);
  expect(directory.readFile('claude/notes')).toBe('mine');
});

test('the admin directory of a deleted worktree is not reused', async () => {
  const checkout = createCheckout();
  const { directory, addAttempt } = await createFan(checkout);
  checkout.runGit('worktree', 'add', '--detach', directory.getChild('claude').path);
  directory.removePath('claude');
  const before = readRegistrations(checkout);
  await expect(addAttempt('claude')).rejects.toThrow('already');
  expect(readRegistrations(checkout)).toEqual(before);
});

test('a failed checkout is rolled back and can be retried', async () => {
  const checkout = createCheckout({ '.gitattributes': 'z filter=broken', a: '1', z: '1' });
  const { addAttempt } = await createFan(checkout);
  checkout.runGit('config', 'filter.broken.smudge', 'false');
  checkout.runGit('config', 'filter.broken.required', 'true');
  const before = readRegistrations(checkout);
  await expect(addAttempt('claude')).rejects.toThrow('smudge filter broken failed');
  expect(readRegistrations(checkout)).toEqual(before);
  expect(existsSync(checkout.getChild('../data').path)).toBe(false);
  checkout.runGit('config', '--remove-section', 'filter.broken');
  await expect(addAttempt('claude')).resolves.toBeUndefined();
});
