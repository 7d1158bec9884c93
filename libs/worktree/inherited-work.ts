import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { InheritedWork, WorkSource } from '#protocol/methods/fans';
import { formatTruncatedList } from '#protocol/text';
import type { BaseCommits } from './base.ts';
import { type AttemptChanges, writeChangeRecord } from './change-record.ts';
import { listChangedEntries, resolveTree, resolveTrees } from './commits.ts';
import { Git } from './git.ts';
import { getFanRefs, removeRefLocks } from './refs.ts';
import type { GitStore } from './repository.ts';
import { publishRef } from './snapshot.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { createStableCommit, deriveCommit, mergePreferringOurs } from './tree-edits.ts';

// A fan may start with the work of earlier attempts. That work is not part of its base, so it counts as changes of each
// new attempt, and `diff`, `verify` and `keep` cover the whole chain.

export interface Predecessor {
  /** The attempt's name, as shown to the user. */
  name: string;
  changes: AttemptChanges;
  /** The work with which the attempt itself started. */
  sources: WorkSource[];
  /** The subject and the author date (ms) of a commit of its uncommitted changes. */
  subject: string;
  startedAt: number;
}

const MAX_LISTED_FILES = 10;

/** Returns a base from which `changes` apply without a merge. */
export async function getPredecessorBase(git: Git, { head, base }: AttemptChanges): Promise<BaseCommits> {
  return { head, commit: await deriveCommit(git, head, await resolveTree(git, base), 'Base of an earlier attempt') };
}

const mergeSource = (git: Git, { baseTree, tree }: WorkSource, ours: string): ReturnType<typeof mergePreferringOurs> =>
  mergePreferringOurs(git, { base: baseTree, ours, theirs: tree });

/**
 * Lists those of `sources` that `target` already has, newest first, without those that a listed one includes.
 * `mergedTrees` are the `tree`s of sources that are known to be in `target`.
 */
export async function listMergedSources(
  git: Git,
  target: string,
  sources: WorkSource[],
  mergedTrees: ReadonlySet<string> = new Set(),
): Promise<WorkSource[]> {
  if (sources.length === 0) return [];
  const targetTree = await resolveTree(git, target);
  const mergedSources: WorkSource[] = [];
  for (const source of sources.toReversed()) {
    if (mergedSources.some(({ includedTrees }) => includedTrees.includes(source.tree))) continue;
    const merged = mergedTrees.has(source.tree) ? undefined : await mergeSource(git, source, targetTree);
    if (!merged || (merged.conflicts.length === 0 && merged.tree === targetTree)) mergedSources.push(source);
  }
  return mergedSources;
}

/**
 * Returns `base` plus those of `sources` that `target` already has, or undefined if it has none. As the base of a merge
 * into `target`, it prevents a conflict between inherited lines and later edits of them.
 */
export async function findSharedWork(
  git: Git,
  { base, target, sources }: { base: string; target: string; sources: WorkSource[] },
  mergedTrees?: ReadonlySet<string>,
): Promise<string | undefined> {
  let shared: string | undefined;
  for (const source of await listMergedSources(git, target, sources, mergedTrees))
    shared = (await mergeSource(git, source, shared ?? base)).tree;
  return shared;
}

/** Like `findSharedWork` for the files of the checkout, which have a source if the user has kept or merged it. */
export async function findWorkInCheckout(git: Git, base: string, sources: WorkSource[]): Promise<string | undefined> {
  if (sources.length === 0) return undefined;
  const changedPaths = new Set<string>();
  for (const { baseTree, tree } of sources)
    for (const { path } of await listChangedEntries(git, baseTree, tree)) changedPaths.add(path);
  const target = await TemporaryIndex.withCopy(git, async (index) =>
    index.writeWorkingTree((await index.listUntracked()).files.filter((path) => changedPaths.has(path))),
  );
  return findSharedWork(git, { base, target, sources });
}

function createConflictError(name: string, merged: string[], files: string[]): FleetError {
  const others = formatTruncatedList([...merged, 'the checkout']);
  return new FleetError(
    'conflict',
    `the work of ${name} conflicts with ${others} in ${formatTruncatedList(files, MAX_LISTED_FILES)}`,
    'Resolve the conflict in one of them, or choose another start with --base.',
  );
}

/** Merges the work of `predecessors` into the commit `base`. Writes objects but no refs. Throws on a conflict. */
export async function mergePredecessors(git: Git, base: string, predecessors: Predecessor[]): Promise<InheritedWork> {
  /** By `tree`. A source comes after those that it includes. */
  const allSources = new Map<string, WorkSource>();
  const mergedNames: string[] = [];
  let ours = await resolveTree(git, base);
  for (const { name, changes, sources, subject, startedAt } of predecessors) {
    if (changes.submodules.length > 0) {
      const paths = formatTruncatedList(changes.submodules.map(({ path }) => path));
      const message = `${name} has edits inside the submodule ${paths}, which cannot be passed to another attempt`;
      throw new FleetError('conflict', message, `Run \`fleet keep ${name}\`, and start from the checkout.`);
    }
    const [baseTree = '', tree = ''] = await resolveTrees(git, [changes.base, changes.commit]);
    if (tree === baseTree || allSources.has(tree)) continue;
    let merged = await mergePreferringOurs(git, { base: baseTree, ours, theirs: tree });
    if (merged.conflicts.length > 0) {
      const shared = await findSharedWork(git, { base: baseTree, target: ours, sources }, new Set(allSources.keys()));
      if (shared) merged = await mergePreferringOurs(git, { base: shared, ours, theirs: tree });
    }
    if (merged.conflicts.length > 0) throw createConflictError(name, mergedNames, merged.conflicts);
    ours = merged.tree;
    mergedNames.push(name);
    const includedTrees = sources.map((source) => source.tree);
    const history = { record: (await writeChangeRecord(git, changes)).id, subject, startedAt };
    // An attempt that has changed nothing has the tree of its predecessor, and must not replace that source.
    for (const source of [...sources, { baseTree, tree, includedTrees, history }])
      if (!allSources.has(source.tree)) allSources.set(source.tree, source);
  }

  // As in a stash, the second parent is the index. Staged files survive an agent's `git checkout .` and `git clean`.
  // Its own parents keep the trees of the sources reachable after their fans have been deleted.
  const parents = [base];
  for (const tree of new Set([...allSources.values()].flatMap((source) => [source.baseTree, source.tree])))
    parents.push(await createStableCommit(git, tree, [base], 'Work of an earlier attempt'));
  const index = await createStableCommit(git, ours, parents, 'Staged work of earlier attempts');
  const commit = await createStableCommit(git, ours, [base, index], 'With the work of earlier attempts');
  return { commit, attempts: predecessors.map(({ name }) => name), sources: [...allSources.values()] };
}

/** Protects the inherited work of `fan` from garbage collection. Without `work`, deletes that ref. */
export async function setInheritedRef(
  store: GitStore,
  fan: string,
  work: InheritedWork | undefined,
  env: Environment,
): Promise<void> {
  const [git, ref] = [Git.inStore(store, env), `${getFanRefs(fan).root}/inherited`];
  await removeRefLocks(store, [ref]);
  if (!work) return git.updateRefs([`delete ${ref}`]);
  // The records are not ancestors of `work.commit`, so that they are not sent to other hosts.
  const parents = [work.commit, ...work.sources.flatMap(({ history }) => history?.record ?? [])];
  const commit = await createStableCommit(git, `${work.commit}^{tree}`, parents, 'History of earlier attempts');
  await publishRef(git, store.gitDir, { ref, commit });
}
