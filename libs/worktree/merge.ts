import { listChangedEntries, commitTree, resolveTrees } from './commits.ts';
import { type Git, FALSE_EXIT } from './git.ts';
import { publishRefs } from './object-store.ts';
import { parsePaths, decodePath } from './parse-output.ts';
import { parseFanName, getFanRefs } from './refs.ts';

/** Each is a tree or a commit. */
export interface MergeSides {
  base: string;
  ours: string;
  theirs: string;
}

export interface MergeResult {
  /** Contains conflict markers in the files that conflict. */
  tree: string;
  conflicts: string[];
}

/** With fixed dates, repeating a merge creates no new objects. */
export const FIXED_DATES = { GIT_AUTHOR_DATE: '@946684800 +0000', GIT_COMMITTER_DATE: '@946684800 +0000' };

/** Refs of a fan in `gitDir` that store the two sides of a merge. Their names label the conflict markers. */
export interface MergeLabels {
  gitDir: string;
  refs: [ours: string, theirs: string];
}

/** Merges without a working tree or an index. */
export async function mergeTrees(git: Git, sides: MergeSides, labels?: MergeLabels): Promise<MergeResult> {
  const [base = '', ours = '', theirs = ''] = await resolveTrees(git, [sides.base, sides.ours, sides.theirs]);
  if (base === ours) return { tree: theirs, conflicts: [] };
  // This shortcut also avoids rename detection among identical files, which can give different results for the two
  // sides.
  const [theirChanges, unappliedChanges] = await Promise.all([
    listChangedEntries(git, base, theirs),
    listChangedEntries(git, ours, theirs),
  ]);
  const differing = new Set(unappliedChanges.map(({ path }) => path));
  if (!theirChanges.some(({ path }) => differing.has(path))) return { tree: ours, conflicts: [] };

  // Before git 2.40, `merge-tree` has no option for the merge base, so it gets a synthetic history with that base.
  const dated = git.withEnv(FIXED_DATES);
  const parent = await commitTree(dated, base, [], 'Base');
  let tips = await Promise.all([ours, theirs].map((tree) => commitTree(dated, tree, [parent], 'One side of a merge')));
  if (labels) {
    const { gitDir, refs } = labels;
    const updates = refs.map((ref, side) => `update ${ref} ${tips[side]}`);
    const reachable = [getFanRefs(parseFanName(refs[0])).base];
    await publishRefs(git, { gitDir, commits: tips, reachable }, () => git.updateRefs(updates));
    tips = refs.map((ref) => ref.replace(/^refs\//, ''));
  }
  const command = ['merge-tree', '--write-tree', '--name-only', '--no-messages'];
  // A new file stays in the directory where the agent created it, even if the user has moved the other files there.
  const { stdout } = await git
    .withConfig({ 'merge.directoryRenames': 'false' })
    .runAllowingCodes([...command, '-z', ...tips], [FALSE_EXIT]);
  const [tree = '', ...paths] = parsePaths(stdout).map(decodePath);
  // In a file/directory conflict, git reports the renamed file as PATH~SIDE.
  const suffixes = tips.map((tip) => `~${tip.replaceAll('/', '_')}`);
  const stripSideSuffix = (path: string): string =>
    suffixes.reduce((name, suffix) => (name.endsWith(suffix) ? name.slice(0, -suffix.length) : name), path);
  return { tree, conflicts: [...new Set(paths.map(stripSideSuffix))] };
}
