import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { commitTree } from './commits.ts';
import { Git } from './git.ts';
import { publishRefs, withDiscardedObjects, withQuarantine } from './object-store.ts';
import { createSandbox } from './sandbox.fixture.ts';
import { TemporaryIndex } from './temporary-index.ts';

const REF = 'refs/fleet/fix/attempts/claude';

async function createRepository() {
  const checkout = createSandbox().getChild('a:"quoted" project').initRepository();
  const head = checkout.commit({ tracked: '1' });
  checkout.writeFiles({ 'directory/untracked': 'work' });
  const repo = await checkout.openRepository();
  const store = Git.inCheckout(repo, checkout.env);
  const commitFiles = async (variables: Record<string, string>) => {
    const git = store.withEnv(variables);
    const tree = await TemporaryIndex.withCopy(git, async (index) =>
      index.writeWorkingTree((await index.listUntracked()).files),
    );
    return commitTree(git, tree, [head], 'Snapshot');
  };
  const listPacks = () => readdirSync(join(repo.gitDir, 'objects/pack'));
  return { checkout, gitDir: repo.gitDir, store, head, commitFiles, listPacks };
}

test('without gc, published objects are loose', async () => {
  const { checkout, gitDir, store, head, commitFiles, listPacks } = await createRepository();
  await withQuarantine(gitDir, async (quarantine) => {
    const commit = await commitFiles(quarantine);
    await publishRefs(store, { gitDir, quarantine, commits: [commit], reachable: [head] }, () =>
      store.updateRefs([`update ${REF} ${commit}`]),
    );
  });
  expect([checkout.runGit('show', `${REF}:directory/untracked`), listPacks()]).toEqual(['work', []]);
});

test('a gc that has read the refs before the update prunes no published object', async () => {
  const { checkout, gitDir, store, head, commitFiles, listPacks } = await createRepository();
  checkout.runGit('gc', '--quiet');
  await withQuarantine(gitDir, async (quarantine) => {
    const commit = await commitFiles(quarantine);
    await publishRefs(store, { gitDir, quarantine, commits: [commit], reachable: [head] }, async () => {
      writeFileSync(join(gitDir, 'gc.pid'), '');
      await store.updateRefs([`update ${REF} ${commit}`]);
    });
  });
  // Simulates the next step of that gc: everything else is packed, so it saw each loose object as unreachable.
  for (const name of readdirSync(join(gitDir, 'objects')).filter((each) => each.length === 2)) {
    rmSync(join(gitDir, 'objects', name), { recursive: true });
  }
  expect(checkout.runGit('fsck')).toBe('');
  expect(checkout.runGit('show', `${REF}:directory/untracked`)).toBe('work');
  expect(listPacks().filter((name) => name.endsWith('.keep'))).toEqual([]);
});

test('an unreachable object that gc prunes between the write and the update is written again', async () => {
  const { checkout, gitDir, store, head, commitFiles } = await createRepository();
  checkout.runGit('hash-object', '-w', 'directory/untracked');
  let tryCount = 0;
  await withQuarantine(gitDir, async (quarantine) => {
    const commit = await commitFiles(quarantine);
    tryCount++;
    checkout.runGit('gc', '--prune=now', '--quiet');
    await publishRefs(store, { gitDir, quarantine, commits: [commit], reachable: [head] }, () =>
      store.updateRefs([`update ${REF} ${commit}`]),
    );
  });
  expect([tryCount, checkout.runGit('fsck'), checkout.runGit('show', `${REF}:directory/untracked`)]).toEqual([
    2,
    '',
    'work',
  ]);
});

test('withDiscardedObjects stores no git object and no LFS object', async () => {
  const { checkout, gitDir, commitFiles } = await createRepository();
  checkout.runGit('config', 'filter.lfs.process', 'git-lfs filter-process');
  checkout.runGit('config', 'filter.lfs.required', 'true');
  checkout.writeFiles({ '.gitattributes': '*.bin filter=lfs\n', 'large.bin': 'content' });
  const listObjects = () =>
    readdirSync(gitDir, { recursive: true, encoding: 'utf8' }).filter((path) => /objects\/\w\w\//.test(path));
  const before = listObjects();
  const pointer = await withDiscardedObjects(gitDir, checkout.env, async (variables) => {
    const commit = await commitFiles(variables);
    return Git.inDirectory(checkout.path, checkout.env)
      .withEnv(variables)
      .readText(['cat-file', 'blob', `${commit}:large.bin`]);
  });
  expect(pointer).toContain('oid sha256:');
  expect(listObjects()).toEqual(before);
});
