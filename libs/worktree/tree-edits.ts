import { posix } from 'node:path';
import { listChangedEntries, commitTree, resolveTree } from './commits.ts';
import type { Git } from './git.ts';
import { FIXED_DATES, type MergeResult, mergeTrees, type MergeSides } from './merge.ts';
import { listParentPaths, type RawPath, decodePath, type TreeEntry, toRawPath } from './parse-output.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';

// Operations on trees that read and write only objects. Each parameter that names a tree also accepts a commit.

/** A merge driver that resolves each conflicting hunk to the first side. For a binary file it leaves that side as it is. */
const PREFER_OURS = {
  'merge.default': 'fleet-ours',
  'merge.fleet-ours.driver': 'git merge-file --quiet --ours %A %O %B || true',
};

/** The index entry that removes the path of `entry`. */
export const toRemoval = (entry: TreeEntry): TreeEntry => ({ ...entry, mode: '000000' });

/** Returns a predicate that is true for each of `roots` and for every path below one. */
export function createPathMatcher(roots: string[]): (path: RawPath) => boolean {
  const rawRoots = new Set(roots.map((root) => toRawPath(posix.normalize(root).replace(/\/$/, ''))));
  return (path) => rawRoots.has(path) || listParentPaths(path).some((directory) => rawRoots.has(directory));
}

/** Returns `tree` with `entries` applied in order. An entry replaces a conflicting directory or file. */
export async function applyEntries(git: Git, tree: string, entries: TreeEntry[]): Promise<string> {
  if (entries.length === 0) return resolveTree(git, tree);
  return TemporaryIndex.withCopy(git, async (index) => {
    await index.git.run(['read-tree', tree]);
    await index.setEntries(entries);
    return index.git.readShortText(['write-tree']);
  });
}

/** Creates a commit whose id depends only on the arguments. */
export function createStableCommit(git: Git, tree: string, parents: string[], message: string): Promise<string> {
  return commitTree(git.withEnv(FIXED_DATES), tree, [...new Set(parents)], message);
}

/** Returns `commit` if `tree` is its tree, and otherwise a child of `commit` that has `tree`. */
export async function deriveCommit(git: Git, commit: string, tree: string, message: string): Promise<string> {
  return (await resolveTree(git, commit)) === tree ? commit : createStableCommit(git, tree, [commit], message);
}

/** Whether both lists change one path in different ways, or one changes a file where the other has a directory. */
function haveOverlap(first: TreeEntry[], second: TreeEntry[]): boolean {
  const hasCollision = (entries: TreeEntry[], others: TreeEntry[]): boolean => {
    const byPath = new Map(others.map(({ mode, id, path }) => [path, `${mode} ${id}`]));
    return entries.some(({ mode, id, path }) =>
      byPath.has(path) ? byPath.get(path) !== `${mode} ${id}` : listParentPaths(path).some((each) => byPath.has(each)),
    );
  };
  return hasCollision(first, second) || hasCollision(second, first);
}

/** A three-way merge whose tree has no conflict markers: in each of `conflicts`, the conflicting part is that of `ours`. */
export async function mergePreferringOurs(git: Git, sides: MergeSides): Promise<MergeResult> {
  const { base, ours, theirs } = sides;
  if (base === ours) return { tree: await resolveTree(git, theirs), conflicts: [] };
  const [ourChanges, theirChanges] = await Promise.all([
    listChangedEntries(git, base, ours),
    listChangedEntries(git, base, theirs),
  ]);
  if (!haveOverlap(ourChanges, theirChanges))
    return { tree: await applyEntries(git, ours, theirChanges), conflicts: [] };
  // In an empty directory, so that no merge driver is a script from an agent's worktree.
  return withTemporaryDirectory('fleet-index-', async (directory) => {
    const isolated = git.withWorkTree(directory);
    const merged = await mergeTrees(isolated, sides);
    if (merged.conflicts.length === 0) return merged;
    const { tree, conflicts } = await mergeTrees(isolated.withConfig(PREFER_OURS), sides);
    const isUnresolved = createPathMatcher(conflicts);
    // Git moves a file that collides with a directory to PATH~COMMIT.
    const restored = (await listChangedEntries(git, tree, ours)).filter(({ path }) =>
      isUnresolved(path.replace(/~[\da-f]{40,}$/, '') as RawPath),
    );
    return { tree: await applyEntries(git, tree, restored), conflicts: merged.conflicts };
  });
}

export async function listChangedFiles(git: Git, from: string, to: string): Promise<string[]> {
  return (await listChangedEntries(git, from, to)).map(({ path }) => decodePath(path));
}
