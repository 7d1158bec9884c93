import { expect, test } from 'vitest';
import { createPlainChanges } from './change-record.ts';
import { Git } from './git.ts';
import { mergePredecessors, type Predecessor } from './inherited-work.ts';
import { createCheckout } from './sandbox.fixture.ts';

async function createRepository() {
  const checkout = createCheckout();
  const git = Git.inStore(await checkout.openRepository(), checkout.env);
  const base = checkout.runGit('rev-parse', 'HEAD');
  const commitOn = (parent: string, files: Record<string, string>) => {
    checkout.runGit('checkout', '--detach', parent);
    return checkout.commit(files);
  };
  const runAttempt = async (name: string, files: Record<string, string>, after: Predecessor[] = []) => {
    const { commit, sources } = await mergePredecessors(git, base, after);
    return {
      name,
      sources,
      subject: name,
      startedAt: 0,
      changes: createPlainChanges({ head: base, commit: base }, commitOn(commit, files)),
    };
  };
  const readMergedFiles = async (start: string, predecessors: Predecessor[]) => {
    const { commit } = await mergePredecessors(git, start, predecessors);
    const paths = checkout.runGit('ls-tree', '--name-only', commit).split('\n');
    return Object.fromEntries(paths.map((path) => [path, checkout.runGit('show', `${commit}:${path}`)]));
  };
  return { base, commitOn, runAttempt, readMergedFiles };
}

test('work that two predecessors share is merged once, in any order, and onto a checkout that has it', async () => {
  const { base, commitOn, runAttempt, readMergedFiles } = await createRepository();
  const schema = await runAttempt('schema', { schema: 'v1\n' });
  const api = await runAttempt('api', { schema: 'v2\n', api: 'api\n' }, [schema]);
  const docs = await runAttempt('docs', { docs: 'docs\n' }, [schema]);
  const expected = { 'a.txt': 'one', schema: 'v2', api: 'api', docs: 'docs' };
  expect(await readMergedFiles(base, [api, docs])).toEqual(expected);
  expect(await readMergedFiles(base, [docs, api, schema])).toEqual(expected);
  const moved = commitOn(base, { schema: 'v1\n', 'a.txt': 'two\n' });
  expect(await readMergedFiles(moved, [api, docs])).toEqual({ ...expected, 'a.txt': 'two' });
});

test('a conflict names the attempts and the files', async () => {
  const { base, commitOn, runAttempt, readMergedFiles } = await createRepository();
  const left = await runAttempt('left', { 'a.txt': 'left\n' });
  const right = await runAttempt('right', { 'a.txt': 'right\n', other: 'other\n' });
  await expect(readMergedFiles(base, [left, right])).rejects.toThrow(
    /^the work of right conflicts with left, the checkout in a.txt$/,
  );
  await expect(readMergedFiles(commitOn(base, { 'a.txt': 'main\n' }), [left])).rejects.toThrow(
    /^the work of left conflicts with the checkout in a.txt$/,
  );
});
