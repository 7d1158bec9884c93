import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import { formatTruncatedList } from '#protocol/text';
import { type AttemptSource, previewAttemptChanges, readOperation } from './attempt-changes.ts';
import { UPDATE_ACTION } from './attempt-history.ts';
import type { AttemptChanges } from './change-record.ts';
import { CheckoutTransaction, findBlockingPaths } from './checkout-transaction.ts';
import { commitTree, isPresent, isSubmodule, listChangedEntries, resolveTree } from './commits.ts';
import { Git } from './git.ts';
import { isOwnedRef, recordOwnedRef } from './guard.ts';
import { withQuarantine } from './object-store.ts';
import { decodePath, type RawPath, toDiskPath, type TreeEntry } from './parse-output.ts';
import { getFanRefs, parseFanName } from './refs.ts';
import type { Repository } from './repository.ts';
import { getUpdateRefs } from './review-refs.ts';
import { publishRef, publishRefUpdates, readWorkingTree } from './snapshot.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { listChangedFiles, mergePreferringOurs } from './tree-edits.ts';

// An update computes the new commits, index and files as objects, and only then writes the files, the index and HEAD,
// in that order. It needs no journal: until HEAD has moved, a repeated update merges the same upstream changes again,
// and those that were already written are equal on both sides.

export type UpdateOutcome =
  | { state: 'current' | 'updated' }
  /** `upstream` is the commit that the attempt is still based on. */
  | { state: 'conflict'; conflicts: string[]; upstream: string };

/** `files` and `staged` are trees. */
interface WorktreeState {
  head: string;
  staged: string;
  files: string;
}

/** Returns a copy of `commit` on top of `parent`, or `parent` if that already has its changes. */
async function replayCommit(git: Git, commit: string, parent: string): Promise<string> {
  const text = (await git.run(['cat-file', 'commit', commit])).toString('latin1');
  const headerEnd = text.indexOf('\n\n');
  const headers = text.slice(0, headerEnd).split('\n');
  const base = headers.find((line) => line.startsWith('parent '))?.slice('parent '.length) ?? parent;
  const { tree } = await mergePreferringOurs(git, { base, ours: parent, theirs: commit });
  if (tree === (await resolveTree(git, parent))) return parent;
  // A signature would be invalid for the copy, so only these headers are kept.
  const keptHeaders = headers
    .filter((line) => /^(author|committer|encoding) /.test(line))
    .map((line) => line.replace(/^(committer .*> )\d+/, `$1${Math.floor(Date.now() / 1000)}`));
  const copy = [`tree ${tree}`, `parent ${parent}`, ...keptHeaders].join('\n') + text.slice(headerEnd);
  return git.readShortText(['hash-object', '-t', 'commit', '-w', '--stdin'], Buffer.from(copy, 'latin1'));
}

/** Merges the attempt's files with `onto`. Only its own changes can conflict; elsewhere `onto` takes precedence. */
async function mergeFiles(
  git: Git,
  { base: start }: AttemptSource,
  changes: AttemptChanges,
  onto: string,
): Promise<{ tree: string; conflicts: string[] }> {
  const addUncommittedWork = async (commit: string): Promise<string> =>
    (await mergePreferringOurs(git, { base: start.head, ours: commit, theirs: start.commit })).tree;
  // In `committed`, an edited submodule is a directory, and in the snapshot it is a gitlink.
  const base = await addUncommittedWork(changes.submodules.length > 0 ? changes.head : changes.committed);
  const ours = await addUncommittedWork(onto);
  const { tree, conflicts } = await mergePreferringOurs(git, { base, ours, theirs: changes.snapshot });
  if (conflicts.length === 0) return { tree, conflicts };
  // The snapshot also has the output of the setup command, and the gitlinks of submodules that were never updated.
  const foreignFiles = new Set(await listChangedFiles(git, changes.commit, changes.snapshot));
  for (const file of await listChangedFiles(git, changes.base, changes.commit)) foreignFiles.delete(file);
  return { tree, conflicts: conflicts.filter((file) => !foreignFiles.has(file)) };
}

/** Stores `state` in the layout of a stash entry. */
async function commitState(git: Git, { head, staged, files }: WorktreeState, subject: string): Promise<string> {
  return commitTree(git, files, [head, await commitTree(git, staged, [head], `Staged: ${subject}`)], subject);
}

/** Returns the ignored files that replacing `tree` with `newTree` would destroy. */
async function findIgnoredCollisions(git: Git, tree: string, newTree: string): Promise<string[]> {
  const listAbsent = async (from: string, to: string): Promise<RawPath[]> =>
    (await listChangedEntries(git, from, to)).filter((entry) => !isPresent(entry)).map(({ path }) => path);
  const [added, removed] = await Promise.all([listAbsent(newTree, tree), listAbsent(tree, newTree)]);
  return findBlockingPaths(git.cwd, added, removed).map(decodePath);
}

function createEditedError(files: string[]): FleetError {
  const message = `these files were edited during the update: ${formatTruncatedList(files)}`;
  return new FleetError('busy', message, 'No edit was lost. Run the command again.');
}

/** Replaces the files of the tree `from` with those of `to`. Never overwrites a file that differs from `from`. */
async function writeFiles(git: Git, attempt: AttemptSource, from: string, to: string): Promise<void> {
  const entries = await listChangedEntries(git, from, to);
  await withTemporaryDirectory('fleet-index-', async (directory) => {
    const transaction = new CheckoutTransaction(git.cwd, join(directory, 'transaction'));
    const steps = await transaction.stageFiles(git, to, entries);
    // The transaction detects only the edits that follow `stageFiles`.
    const paths = new Set(entries.map(({ path }) => path));
    const isAffected = ({ path }: TreeEntry): boolean => paths.has(path);
    const edited = (await listChangedEntries(git, from, await readWorkingTree(git, attempt))).filter(isAffected);
    if (edited.length > 0) throw createEditedError(edited.map(({ path }) => decodePath(path)));
    const plan = { attempt: attempt.ref, snapshot: from, tree: to, conflicts: [], steps };
    await transaction.storePlan(plan);
    const skipped = await transaction.applyPlan(plan);
    if (skipped.length > 0) throw createEditedError(skipped.map(decodePath));
  });
  // Without its directory, a new submodule would count as deleted.
  for (const { path } of entries.filter(isSubmodule)) await mkdir(toDiskPath(git.cwd, path), { recursive: true });
}

/** Returns the branch that is checked out, or undefined for a detached HEAD. Throws if an update must not move HEAD. */
async function requireMovableHead(
  git: Git,
  repo: Repository,
  { branch }: AttemptSource,
  head: string,
): Promise<string | undefined> {
  const { isRebasing, mergeHeads } = await readOperation(git);
  if (isRebasing || mergeHeads.length > 0) {
    const message = `a ${isRebasing ? 'rebase' : 'merge'} is in progress in ${git.cwd}`;
    throw new FleetError('busy', message, 'Finish or abort it, then run the command again.');
  }
  const ref = await git.queryText(['symbolic-ref', '--quiet', 'HEAD']);
  if (ref === undefined || isOwnedRef(repo.gitDir, branch, ref, head)) return ref;
  const message = `${ref} is checked out in ${git.cwd}, and the attempt did not create that branch`;
  throw new FleetError('conflict', message, 'Run `git switch -c NAME` there, then run the command again.');
}

async function rebaseWorktree(repo: Repository, attempt: AttemptSource, onto: string): Promise<UpdateOutcome> {
  const { ref, env, branch } = attempt;
  const [worktree, store] = [Git.inWorktree(repo, attempt.path, env), Git.inStore(repo, env)];
  const head = await worktree.readShortText(['rev-parse', '--verify', 'HEAD']);
  const checkedOut = await requireMovableHead(worktree, repo, attempt, head);
  if ((await worktree.queryText(['merge-base', '--is-ancestor', onto, head])) !== undefined)
    return { state: 'current' };
  const refs = getUpdateRefs(ref);
  // Also needed after a conflict, when the agent rebases onto this commit.
  await publishRef(store, repo.gitDir, { ref: refs.onto, commit: onto });

  const plan = await withQuarantine(repo.gitDir, async (quarantine) => {
    const git = worktree.withEnv(quarantine);
    const staged = await TemporaryIndex.withCopy(git, (index) => index.writeStagedTree());
    if (staged === undefined)
      throw new FleetError('busy', `${git.cwd} has unmerged files`, 'Resolve them, then run the command again.');
    const changes = await previewAttemptChanges(repo, attempt, quarantine);
    const before = { head, staged, files: await resolveTree(git, changes.snapshot) };
    const { tree, conflicts } = await mergeFiles(git, attempt, changes, onto);
    if (conflicts.length === 0) conflicts.push(...(await findIgnoredCollisions(git, before.files, tree)));
    if (conflicts.length > 0) return { conflicts, upstream: changes.head };

    // A commit may conflict although the files do not, if later work reverted or replaced those lines.
    const range = [head, '--not', onto, ...changes.upstream, '--'];
    const commits = await git.readText(['rev-list', '--reverse', '--topo-order', '--no-merges', ...range]);
    let tip = onto;
    for (const commit of commits.match(/\w+/g) ?? []) tip = await replayCommit(git, commit, tip);
    const index = await mergePreferringOurs(git, { base: head, ours: tip, theirs: staged });
    const after = { head: tip, staged: index.tree, files: tree };
    const updates = [
      { ref: refs.before, commit: await commitState(git, before, `${branch} before an update`) },
      { ref: refs.after, commit: await commitState(git, after, `${branch} after an update`) },
    ];
    await publishRefUpdates(store, repo.gitDir, { updates, base: getFanRefs(parseFanName(ref)).base, quarantine });
    return { before, after };
  });
  if (plan.conflicts) return { state: 'conflict', conflicts: plan.conflicts, upstream: plan.upstream };

  const { before, after } = plan;
  await writeFiles(worktree, attempt, before.files, after.files);
  await worktree.run(['read-tree', '--reset', after.staged]);
  if (checkedOut) recordOwnedRef(repo.gitDir, branch, checkedOut, after.head);
  const reason = `${UPDATE_ACTION}: onto ${onto}`;
  await worktree.run(['update-ref', '--create-reflog', '-m', reason, 'HEAD', after.head, head]);
  return { state: 'updated' };
}

/** Rebases the attempt's commits, index and files onto the commit `onto`. After a conflict, none of them has changed. */
export function updateAttempt(repo: Repository, attempt: AttemptSource, onto: string): Promise<UpdateOutcome> {
  // Serialized with snapshots and with `clean`.
  return runSerialized(join(repo.gitDir, attempt.ref), () => rebaseWorktree(repo, attempt, onto));
}
