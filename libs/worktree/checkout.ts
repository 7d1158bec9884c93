import type { Environment } from '#protocol/environment';
import { MAX_UNTRACKED_FILE_BYTES } from '#protocol/limits';
import { listChangedEntries, isPresent, isSubmodule } from './commits.ts';
import { statWithin } from './files.ts';
import { Git } from './git.ts';
import { type KeepRequest, loadKeepPlan, type KeepPlan } from './keep-plan.ts';
import { mergeTrees } from './merge.ts';
import type { TreeEntry } from './parse-output.ts';
import type { Repository } from './repository.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { createGitlink, listEntries } from './submodule-changes.ts';
import { createPathMatcher, toRemoval } from './tree-edits.ts';

/**
 * Fills `index` with the user's files as they are on disk, and returns its tree. Paths that `plans` change are read
 * even if they are ignored or marked as unchanged, because they are about to be written. Their submodules are expanded.
 */
export async function readCheckout(index: TemporaryIndex, plans: KeepPlan[]): Promise<string> {
  const { git } = index;
  const root = git.cwd;
  const submodules = plans.flatMap((plan) => plan.submodules.map(({ path, base }) => createGitlink(path, base)));
  const diffs = plans.flatMap(({ base, kept, snapshot }) =>
    [base.commit, kept ?? []].flat().map((from) => listChangedEntries(git, from, snapshot)),
  );
  const expanded = plans.flatMap((plan) => {
    const paths = plan.submodules.map(({ path }) => path);
    return paths.length > 0 ? listEntries(git, plan.base.commit, paths) : [];
  });
  const touched = (await Promise.all([...expanded, ...diffs])).flat();
  const isFile = (entry: TreeEntry): boolean => statWithin(root, entry.path)?.isDirectory() === false;
  const present = touched.filter((entry) => !isSubmodule(entry) && isFile(entry));
  // Must run before the submodules are expanded, or git would list all of their files as untracked.
  const { files } = await index.listUntracked();
  // A placeholder blob clears the entry's index flags and forces git to read the file.
  const id = await git.readShortText(['hash-object', '-w', '--stdin']);
  const placeholders = present.map((entry) => ({ ...entry, id, mode: isPresent(entry) ? entry.mode : '100644' }));
  await index.setEntries([...submodules.map(toRemoval), ...placeholders]);
  const isCopied = createPathMatcher(plans.flatMap(({ copy }) => copy));
  return index.writeWorkingTree(
    files.filter((path) => !isCopied(path) && (statWithin(root, path)?.size ?? 0) <= MAX_UNTRACKED_FILE_BYTES),
  );
}

/** Returns, for each request, the files in which `keep` would conflict. Does not modify the checkout. */
export async function findCheckoutConflicts(
  repo: Repository,
  requests: KeepRequest[],
  env: Environment,
): Promise<string[][]> {
  const git = Git.inCheckout(repo, env);
  const plans = await Promise.all(requests.map(async (request) => (await loadKeepPlan(git, request)).plan));
  const readTree = (selected: KeepPlan[]): Promise<string> =>
    TemporaryIndex.withCopy(git, (index) => readCheckout(index, selected));
  const sharedTree = await readTree(plans.filter(({ submodules }) => submodules.length === 0));
  return Promise.all(
    plans.map(async (plan) => {
      const ours = plan.submodules.length === 0 ? sharedTree : await readTree([plan]);
      return (await mergeTrees(git, { base: plan.kept ?? plan.base.commit, ours, theirs: plan.snapshot })).conflicts;
    }),
  );
}
