import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MAX_UNTRACKED_FILE_BYTES } from '#protocol/limits';
import { deleteBase } from './base.ts';
import { findFreeBranchPrefix } from './repository.ts';
import { createCheckout, createSandbox, createBase, type TestDirectory } from './sandbox.fixture.ts';

async function createCheckoutBase(checkout: TestDirectory, ref?: string) {
  return createBase(await checkout.openRepository(), { fan: 'fix', ref, env: checkout.env });
}

test('a clean feature branch is its own base, unpushed commits included', async () => {
  const checkout = createCheckout();
  checkout.runGit('switch', '--create', 'feature', '--track', 'main');
  const head = checkout.commit({ 'a.txt': 'unpushed' });
  expect(await createCheckoutBase(checkout)).toMatchObject({
    head,
    commit: head,
    label: 'feature',
    modified: [],
    untracked: [],
  });
});

test('the label of a detached HEAD is its short hash', async () => {
  const checkout = createCheckout();
  checkout.runGit('switch', '--detach');
  expect((await createCheckoutBase(checkout)).label).toBe(checkout.runGit('rev-parse', '--short', 'HEAD'));
});

test('a base created from a subdirectory covers the whole checkout, and is on no branch', async () => {
  const checkout = createCheckout().writeFiles({ 'a.txt': 'edited', 'src/new': '1' });
  const base = await createCheckoutBase(checkout.getChild('src'));
  expect(base).toMatchObject({ modified: ['a.txt'], untracked: ['src/new'] });
  expect(checkout.runGit('for-each-ref', '--format=%(refname)', '--contains', base.commit)).toBe('refs/fleet/fix/base');
});

test.each(['v1', 'HEAD~1', ':/First'])('--base %s is that commit, without the uncommitted changes', async (ref) => {
  const checkout = createCheckout();
  checkout.runGit('commit', '--allow-empty', '--message=First');
  checkout.runGit('tag', '--message=Annotated', 'v1');
  const head = checkout.runGit('rev-parse', 'HEAD');
  checkout.commit({ 'a.txt': 'later' });
  checkout.writeFiles({ dirty: '1' });
  expect(await createCheckoutBase(checkout, ref)).toMatchObject({ head, commit: head, label: ref, untracked: [] });
});

test.each(['nope', '--all', '-', '', '^HEAD', 'HEAD..HEAD', 'HEAD:a.txt', '@{upstream}', 'HEAD@{9}', '1'.repeat(40)])(
  '--base %j is rejected',
  async (ref) => {
    await expect(createCheckoutBase(createCheckout(), ref)).rejects.toMatchObject({
      code: 'not_found',
      message: expect.stringContaining(`"${ref}" is not a commit`),
    });
  },
);

test('a repository with no commit is rejected', async () => {
  await expect(createCheckoutBase(createSandbox().getChild('new').initRepository())).rejects.toThrow(
    'has no commit yet',
  );
});

test('an oversized untracked file is rejected by name before anything is written, unless it is ignored', async () => {
  const checkout = createCheckout().writeFiles({ 'a.txt': 'edited', '数据 dump.bin': '' });
  checkout.runGit('add', 'a.txt');
  truncateSync(join(checkout.path, '数据 dump.bin'), MAX_UNTRACKED_FILE_BYTES + 1);
  const readStoreState = () => [checkout.runGit('count-objects'), checkout.runGit('for-each-ref')];
  const before = readStoreState();
  await expect(createCheckoutBase(checkout)).rejects.toMatchObject({
    code: 'too_large',
    message: expect.stringContaining('数据 dump.bin (51 MiB)'),
  });
  expect(readStoreState()).toEqual(before);
  expect((await createCheckoutBase(checkout.writeFiles({ '.gitignore': '*.bin' }))).untracked).toEqual(['.gitignore']);
});

test('a base is never overwritten, and deleting it frees the fan name', async () => {
  const checkout = createCheckout().writeFiles({ 'a.txt': 'first' });
  const { commit } = await createCheckoutBase(checkout);
  await expect(createCheckoutBase(checkout.writeFiles({ 'a.txt': 'second' }))).rejects.toMatchObject({
    code: 'name_in_use',
  });
  expect(checkout.runGit('rev-parse', 'refs/fleet/fix/base')).toBe(commit);
  const repo = await checkout.openRepository();
  await deleteBase(repo, 'fix', checkout.env);
  expect(await findFreeBranchPrefix(repo, 'fix', checkout.env)).toBe('fleet/fix');
});

test('exactly one of two concurrent fans with the same name succeeds', async () => {
  const checkout = createCheckout();
  const results = await Promise.allSettled([createCheckoutBase(checkout), createCheckoutBase(checkout)]);
  expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
});
