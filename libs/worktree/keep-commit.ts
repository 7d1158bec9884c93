import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { formatTruncatedList } from '#protocol/text';
import { findFilesWithUserLines } from './uncommitted-lines.ts';
import { listChangedEntries, isPresent } from './commits.ts';
import type { Git } from './git.ts';
import { commitChanges } from './keep-history.ts';
import type { KeepPlan } from './keep-plan.ts';
import { readLineChanges } from './line-changes.ts';
import { type MergeResult, mergeTrees } from './merge.ts';
import { joinWithNul, parsePaths, decodePath, type TreeEntry } from './parse-output.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { applyEntries, listChangedFiles, mergePreferringOurs } from './tree-edits.ts';

/** Commits that no ref points to until `publish` is called. */
export interface PreparedCommit {
  /** Null if the changes were already committed. */
  commit: string | null;
  files: string[];
  /** For `publishRefs`. */
  objects: { commits: string[]; reachable: string[] };
  publish: () => Promise<void>;
}

const OPERATION_MARKERS = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD', 'rebase-merge', 'rebase-apply'];

/** The maximum number of file names in an error message. */
export const MAX_LISTED_FILES = 20;

export const formatFileList = (paths: string[]): string => formatTruncatedList(paths, MAX_LISTED_FILES);

export function createConflictError(name: string, files: string[]): FleetError {
  return new FleetError(
    'conflict',
    `${name} conflicts with your later changes in ${formatFileList(files)}`,
    `Nothing was changed. \`fleet keep ${name} --merge\` writes conflict markers; --branch NAME creates a branch.`,
  );
}

export function createMixedChangesError(name: string, files: string[]): FleetError {
  return new FleetError(
    'conflict',
    `the changes of ${name} cannot be told apart from your own uncommitted work in ${formatFileList(files)}`,
    'Nothing was changed. Commit your own work first, or keep it as uncommitted edits, without --commit or --branch.',
  );
}

/**
 * Returns the tree of `parent` plus the changes of the previous `keep` that `checkoutTree` still has. A commit thus
 * includes what was kept as edits, except what the user has discarded since.
 */
async function addKeptEdits(
  git: Git,
  { base, kept }: KeepPlan,
  parent: string,
  checkoutTree: string,
): Promise<MergeResult> {
  if (kept === undefined) return { tree: parent, conflicts: [] };
  const withoutKept = await mergePreferringOurs(git, { base: kept, ours: checkoutTree, theirs: base.commit });
  const [keptEntries, edited] = await Promise.all([
    listChangedEntries(git, withoutKept.tree, checkoutTree),
    listChangedFiles(git, parent, checkoutTree).then((paths) => new Set(paths)),
  ]);
  // Files that `parent` already has are left out of the merge, where git could mistake identical ones for renames.
  const committed = keptEntries.filter(({ path }) => !edited.has(decodePath(path)));
  const mergeBase = await applyEntries(git, withoutKept.tree, committed);
  const merged = await mergeTrees(git, { base: mergeBase, ours: parent, theirs: checkoutTree });
  if (withoutKept.conflicts.length === 0) return merged;

  // The user has edited kept lines. If those were never committed, no tree has the attempt's version alone.
  const withKept = await mergePreferringOurs(git, { base: base.commit, ours: parent, theirs: kept });
  const uncommitted = await listChangedFiles(git, parent, withKept.tree);
  const ambiguousFiles = withoutKept.conflicts.filter((path) => uncommitted.includes(path) && edited.has(path));
  return { ...merged, conflicts: [...merged.conflicts, ...ambiguousFiles] };
}

/**
 * Returns the tree of `parent` plus only the agent's changes. `mixedFiles` are the files in which those cannot be
 * separated from the user's.
 */
export async function applyAgentChanges(
  git: Git,
  plan: KeepPlan,
  parent: string,
  checkoutTree: string,
): Promise<MergeResult & { mixedFiles: string[] }> {
  const ours = await addKeptEdits(git, plan, parent, checkoutTree);
  if (ours.conflicts.length > 0) return { ...ours, mixedFiles: ours.conflicts };
  const merged = await mergeTrees(git, { base: plan.kept ?? plan.base.commit, ours: ours.tree, theirs: plan.snapshot });
  if (plan.base.head === plan.base.commit) return { ...merged, mixedFiles: [] };

  // The user's changes that were uncommitted at the start of the fan and are still uncommitted.
  const dirtyPaths = new Set((await readLineChanges(git, plan.base.head, plan.base.commit)).map(({ path }) => path));
  const user = (await readLineChanges(git, parent, plan.base.commit)).filter(({ path }) => dirtyPaths.has(path));
  if (merged.conflicts.length > 0) {
    const userPaths = new Set(user.map(({ path }) => path));
    return { ...merged, mixedFiles: merged.conflicts.filter((path) => userPaths.has(path)) };
  }
  const [agent, commit] = await Promise.all([
    readLineChanges(git, plan.base.commit, plan.snapshot),
    readLineChanges(git, parent, merged.tree),
  ]);
  return { ...merged, mixedFiles: findFilesWithUserLines({ user, agent, commit }) };
}

async function requireIdleCheckout(git: Git): Promise<{ head: string; staged: string }> {
  const directory = dirname(await git.getIndexPath());
  if (existsSync(join(directory, 'index.lock'))) {
    const hint = `If no other git is running, remove ${join(directory, 'index.lock')}. Nothing was changed.`;
    throw new FleetError('busy', 'another git process is using the index', hint);
  }
  const [head, staged] = await Promise.all([
    git.resolveRef('HEAD'),
    TemporaryIndex.withCopy(git, (index) => index.writeStagedTree()),
  ]);
  if (head && staged && !OPERATION_MARKERS.some((name) => existsSync(join(directory, name)))) return { head, staged };
  const message = head ? 'a merge, rebase or cherry-pick is in progress' : 'the current branch has no commit yet';
  throw new FleetError('busy', message, 'Finish that first, or use --branch NAME. Nothing was changed.');
}

/** Writes `entries` to the index. Git clears the flags of a replaced entry, so the same command sets them again. */
async function stageEntries(git: Git, entries: TreeEntry[]): Promise<void> {
  const tags = new Map(parsePaths(await git.run(['ls-files', '-z', '-v'])).map((line) => [line.slice(2), line[0]]));
  // The tag is S for skip-worktree, and in lower case for assume-unchanged.
  const selectByTag = (pattern: RegExp): TreeEntry[] =>
    entries.filter((each) => isPresent(each) && pattern.test(tags.get(each.path) ?? ''));
  const toArgument = ({ path }: TreeEntry): string => `./${decodePath(path)}`;
  const flagged = new Set(selectByTag(/[a-zS]/));
  const indexInfo = entries.flatMap((each) => (flagged.has(each) ? [] : `${each.mode} ${each.id}\t${each.path}`));
  // One process applies its arguments in order, and writes the index once.
  const flags = [
    ...[...flagged].flatMap(({ mode, id, path }) => ['--cacheinfo', `${mode},${id},${decodePath(path)}`]),
    '--skip-worktree',
    ...selectByTag(/[sS]/).map(toArgument),
    '--assume-unchanged',
    ...selectByTag(/[a-z]/).map(toArgument),
  ];
  await git.run(['update-index', ...flags, '-z', '--index-info'], { input: joinWithNul(indexInfo) });
  await git.run(['update-index', '-q', '--ignore-submodules', '--refresh']);
}

/** `checkoutTree` holds the user's files as they are on disk. What the user has staged stays staged. */
export async function prepareCommit(
  git: Git,
  plan: KeepPlan,
  { message, checkoutTree }: { message: string; checkoutTree: string },
): Promise<PreparedCommit> {
  const { head, staged } = await requireIdleCheckout(git);
  const { tree, conflicts, mixedFiles } = await applyAgentChanges(git, plan, head, checkoutTree);
  if (mixedFiles.length > 0) throw createMixedChangesError(plan.name, mixedFiles);
  if (conflicts.length > 0) throw createConflictError(plan.name, conflicts);
  const index = await mergeTrees(git, { base: head, ours: staged, theirs: tree });
  if (index.conflicts.length > 0) throw createMixedChangesError(plan.name, index.conflicts);
  const entries = await listChangedEntries(git, staged, index.tree);
  const { commit, files } = await commitChanges(git, plan, { tree, parent: head, message });

  // The index is written first: after a crash in between, the changes are staged, and repeating the command commits
  // them.
  const publish = async (): Promise<void> => {
    if (commit === null) return;
    await stageEntries(git, entries);
    await git.run(['update-ref', '-m', `fleet keep ${plan.name}`, 'HEAD', commit, head]);
  };
  return { commit, files, objects: { commits: commit ? [commit] : [], reachable: [head] }, publish };
}
