import { posix } from 'node:path';
import { FleetError } from '#protocol/errors';
import { listChangedEntries, readCommit, resolveTree } from './commits.ts';
import type { Git } from './git.ts';
import { applyAgentChanges, createMixedChangesError, formatFileList, type PreparedCommit } from './keep-commit.ts';
import { commitAsUser, commitChanges } from './keep-history.ts';
import { type KeepPlan, listSelectedEntries } from './keep-plan.ts';
import { mergeTrees } from './merge.ts';
import { getBranchRecordRef } from './refs.ts';
import { assertNoRevertedChanges } from './reverted-changes.ts';
import { applyEntries, createPathMatcher, createStableCommit, mergePreferringOurs } from './tree-edits.ts';

// A branch only ever gains commits. Its record holds the attempt's changes as of the last keep, so the next keep merges
// only the difference into whatever the branch contains by then.

export interface BranchTarget {
  as: 'branch';
  branch: string;
  message: string;
  /** Starts a new branch at the attempt's upstream commit, even if the checkout's HEAD is newer. */
  ignoresHead?: boolean;
  /** The commit of this branch on a remote. The branch gets its commits too. */
  remoteTip?: string;
}

/** `tree` is the tree of the upstream commit `parent` plus only the attempt's changes. */
interface BranchContent {
  parent: string;
  tree: string;
}

const isAncestor = async (git: Git, ancestor: string, commit: string): Promise<boolean> =>
  (await git.queryText(['merge-base', '--is-ancestor', ancestor, commit])) !== undefined;

export async function assertValidBranchName(git: Git, branch: string): Promise<void> {
  if (!/^(-|HEAD$)/.test(branch) && (await git.queryText(['check-ref-format', `refs/heads/${branch}`])) !== undefined)
    return;
  throw new FleetError(
    'usage',
    `${JSON.stringify(branch)} is not a valid branch name`,
    'Use a name such as fix/flaky.',
  );
}

/** Whether `commit` contains any of the changes from `before` to `after`. */
async function hasAnyChange(git: Git, before: string, after: string, commit: string): Promise<boolean> {
  const reverted = await mergePreferringOurs(git, { base: after, ours: commit, theirs: before });
  return reverted.tree !== (await resolveTree(git, commit));
}

/** Applies the changes to `candidate` if it descends from the attempt's start and they apply; otherwise to that start. */
async function buildContent(
  git: Git,
  plan: KeepPlan,
  candidate: string | undefined,
  checkoutTree: string,
): Promise<BranchContent> {
  let parent = candidate && (await isAncestor(git, plan.start, candidate)) ? candidate : plan.start;
  // A branch gets all changes, unless its parent commit contains changes of the previous keep.
  const fullPlan = { ...plan, kept: undefined };
  const hasKeptChanges =
    parent === candidate && plan.kept !== undefined && (await hasAnyChange(git, plan.base.commit, plan.kept, parent));
  let merged = await applyAgentChanges(git, hasKeptChanges ? plan : fullPlan, parent, checkoutTree);
  const isApplicable = merged.conflicts.length === 0 && merged.tree !== (await resolveTree(git, parent));
  if (!isApplicable && parent !== plan.start)
    merged = await applyAgentChanges(git, fullPlan, (parent = plan.start), checkoutTree);
  const ambiguousFiles = [...new Set([...merged.mixedFiles, ...merged.conflicts])];
  if (ambiguousFiles.length > 0) throw createMixedChangesError(plan.name, ambiguousFiles);
  await assertNoRevertedChanges(git, plan, parent, merged.tree);
  return { parent, tree: merged.tree };
}

/** Returns the tree of `content` moved to the upstream commit `parent`. */
async function moveContent(git: Git, content: BranchContent, parent: string): Promise<string> {
  return (await mergePreferringOurs(git, { base: content.parent, ours: content.tree, theirs: parent })).tree;
}

/** Adds the paths of `previous` that a keep of some paths has not selected, so that they stay on the branch. */
async function addUnselectedPaths(
  git: Git,
  { pathspecs }: KeepPlan,
  { parent, tree }: BranchContent,
  previous: BranchContent | undefined,
): Promise<BranchContent> {
  if (!pathspecs || !previous) return { parent, tree };
  const moved = await moveContent(git, previous, parent);
  const entries = [
    ...(pathspecs.length > 0 ? await listSelectedEntries(git, moved, tree, pathspecs) : []),
    ...(await listChangedEntries(git, parent, tree)),
  ];
  return { parent, tree: await applyEntries(git, moved, entries) };
}

/** Returns a commit that contains both tips of the branch. */
async function mergeRemoteTip(git: Git, local: string | undefined, target: BranchTarget): Promise<string | undefined> {
  const { branch, remoteTip } = target;
  if (!local || !remoteTip) return local ?? remoteTip;
  const base = await git.queryText(['merge-base', local, remoteTip]);
  if (base === local) return remoteTip;
  if (base === remoteTip) return local;
  const merged = base ? await mergeTrees(git, { base, ours: local, theirs: remoteTip }) : undefined;
  if (merged?.conflicts.length === 0)
    return commitAsUser(git, merged.tree, [local, remoteTip], `Merge the remote's commits into ${branch}`);
  const reason = merged ? `conflicts in ${formatFileList(merged.conflicts)}` : 'has no commit in common';
  const hint = `Nothing was changed. Check out ${branch}, merge ${remoteTip.slice(0, 12)}, and run the command again.`;
  throw new FleetError('conflict', `the branch ${branch} ${reason} with the remote's branch`, hint);
}

/**
 * Returns the tree that `tip` has with the changes from `previous` to `content`, and the commit on which to commit it.
 * That is a merge commit if the attempt has moved to an upstream commit that `tip` lacks.
 */
async function mergeIntoBranch(
  git: Git,
  { name, branch, tip }: { name: string; branch: string; tip: string },
  content: BranchContent,
  previous: BranchContent | undefined,
): Promise<BranchContent> {
  const upstream = await git.queryText(['merge-base', tip, content.parent]);
  if (!upstream) throw createNameInUseError(branch);
  const base = previous ? await moveContent(git, previous, upstream) : upstream;
  const { tree, conflicts } = await mergeTrees(git, { base, ours: tip, theirs: content.tree });
  if (conflicts.length > 0) {
    const message = `${name} conflicts with other commits on the branch ${branch} in ${formatFileList(conflicts)}`;
    throw new FleetError('conflict', message, 'Nothing was changed. Use --branch with a new name, and merge the two.');
  }
  if (upstream === content.parent) return { tree, parent: tip };
  // The attempt has resolved the conflicts with upstream already, so those files get their final content.
  const merged = await mergePreferringOurs(git, { base: upstream, ours: tip, theirs: content.parent });
  const isConflicted = createPathMatcher(merged.conflicts);
  const resolutions = (await listChangedEntries(git, merged.tree, tree)).filter(({ path }) => isConflicted(path));
  const mergedTree = await applyEntries(git, merged.tree, resolutions);
  const message = `Merge ${content.parent.slice(0, 12)} into ${branch}`;
  return { tree, parent: await commitAsUser(git, mergedTree, [tip, content.parent], message) };
}

const createNameInUseError = (branch: string): FleetError =>
  new FleetError('name_in_use', `the branch ${branch} already exists`, 'Choose another name with --branch.');

/** Prepares a new branch, or new commits on a branch that an earlier keep of the same fan has created. */
export async function prepareBranch(
  git: Git,
  plan: KeepPlan,
  target: BranchTarget & { checkoutTree: string },
): Promise<PreparedCommit> {
  const { branch, message, checkoutTree } = target;
  await assertValidBranchName(git, branch);
  const [ref, recordRef] = [`refs/heads/${branch}`, getBranchRecordRef(plan.ref, branch)];
  const [existing, record, anyRecord, head] = await Promise.all([
    git.resolveRef(ref),
    readCommit(git, recordRef),
    git.readText(['for-each-ref', '--count=1', posix.dirname(recordRef)]),
    target.ignoresHead ? undefined : git.resolveRef('HEAD'),
  ]);
  const tips = [existing ?? [], target.remoteTip ?? []].flat();
  const recorded =
    tips.length > 0 && record?.firstParent ? { parent: record.firstParent, tree: record.tree } : undefined;
  // An update does not merge later commits of the checkout, unless the attempt has them.
  const isUpdate = tips.length > 0 && anyRecord !== '';
  const selected = await buildContent(git, plan, isUpdate ? recorded?.parent : head, checkoutTree);
  // Without a record, a branch is fleet's only if it has exactly these changes, as after an interrupted keep.
  for (const each of isUpdate ? [] : tips) {
    const isSame = each !== selected.parent && (await resolveTree(git, each)) === selected.tree;
    if (!isSame || !(await isAncestor(git, selected.parent, each))) throw createNameInUseError(branch);
  }

  const tip = await mergeRemoteTip(git, existing, target);
  const previous = plan.appliesAll ? undefined : recorded;
  const content = await addUnselectedPaths(git, plan, selected, previous);
  const update = tip ? await mergeIntoBranch(git, { name: plan.name, branch, tip }, content, previous) : content;
  const { commit: created, files } = await commitChanges(git, plan, { ...update, message });
  const commit = created ?? update.parent;
  const newRecord = await createStableCommit(git, content.tree, [content.parent], `The changes on ${branch}`);
  const publish = async (): Promise<void> => {
    // After a crash between the two updates, the next keep finds its changes on the branch already.
    if (commit !== existing)
      await git.run(['update-ref', '-m', `fleet keep ${plan.name}`, ref, commit, existing ?? '']);
    await git.updateRefs([`update ${recordRef} ${newRecord}`]);
  };
  const objects = { commits: [commit, newRecord], reachable: [content.parent] };
  return { commit: tip ? commit : created, files, objects, publish };
}
