import { join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { type AttemptChanges, describeAmbiguity, writeChangeRecord } from './change-record.ts';
import { readCheckout } from './checkout.ts';
import { listChangedEntries, isPresent, isSubmodule } from './commits.ts';
import { createStorageErrorHandler } from './errors.ts';
import { Git } from './git.ts';
import { createConflictError, MAX_LISTED_FILES, formatFileList, type PreparedCommit } from './keep-commit.ts';
import { type CommitTarget, prepareCommits, requireSubmodules } from './keep-submodules.ts';
import { combineByPaths, type KeepRequest, loadKeepPlan, type KeepPlan, selectPaths } from './keep-plan.ts';
import { CheckoutTransaction, findBlockingPaths, type TransactionPlan } from './checkout-transaction.ts';
import { type MergeLabels, mergeTrees } from './merge.ts';
import { getKeptRef, getMergeSideRefs } from './refs.ts';
import { publishRefs } from './object-store.ts';
import { publishRef } from './snapshot.ts';
import { type RawPath, decodePath, type TreeEntry } from './parse-output.ts';
import type { Repository } from './repository.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';
import { listChangedFiles, mergePreferringOurs, toRemoval } from './tree-edits.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import { assertNoRevertedChanges, findRevertedFiles, restoreRevertedChanges } from './reverted-changes.ts';

export type KeepMode = { as: 'edits'; markers: boolean } | CommitTarget;

export interface KeepResult {
  files: string[];
  conflicts: string[];
  /** Submodules whose gitlink the attempt changed. The user's submodule checkouts are not updated. */
  submodules: string[];
  /** Files in which the agent reverted the user's uncommitted changes. The name is a JSON key of `keep`. */
  undone: string[];
  /** Files in which the checkout lacks changes that an earlier `keep` applied. */
  skipped: string[];
  commit: string | null;
}

const getPaths = (entries: { path: RawPath }[]): RawPath[] => entries.map(({ path }) => path);

function createConcurrentEditError(paths: RawPath[]): FleetError {
  const message = `${formatFileList(paths.map(decodePath))} changed while keep was running, and was not overwritten`;
  return new FleetError('busy', message, 'Run the same command again.');
}

/** Completes an interrupted transaction. Returns its plan if that plan already covers `keepPlan`. */
async function resumeInterruptedKeep(
  transaction: CheckoutTransaction,
  keepPlan: KeepPlan,
): Promise<TransactionPlan | undefined> {
  const lastPlan = transaction.readLastPlan();
  if (!lastPlan?.isUnfinished) return undefined;
  const appliedPaths = await transaction.listAppliedPaths(lastPlan);
  // No step is applied: the transaction had not started, or the user has reverted it.
  if (appliedPaths.length === 0) return undefined;
  if (lastPlan.attempt !== keepPlan.name) {
    const hint = `Finish it with \`fleet keep ${lastPlan.attempt}\`, or undo its changes to ${formatFileList(appliedPaths.map(decodePath))}.`;
    throw new FleetError('busy', `keeping ${lastPlan.attempt} was interrupted`, hint);
  }
  const changed = await transaction.applyPlan(lastPlan).catch(createStorageErrorHandler('write to the checkout'));
  return changed.length === 0 && lastPlan.snapshot === keepPlan.snapshot ? lastPlan : undefined;
}

/** Merges the attempt's changes with the checkout, and writes the resulting files to the staging directory. */
function planEdits(
  git: Git,
  transaction: CheckoutTransaction,
  keepPlan: KeepPlan,
  labels: MergeLabels | undefined,
): Promise<TransactionPlan> {
  return TemporaryIndex.withCopy(git, async (index) => {
    const ours = await readCheckout(index, [keepPlan]);
    const lastPlan = transaction.readLastPlan();
    // A second merge would nest conflict markers.
    if (lastPlan?.snapshot === keepPlan.snapshot && lastPlan.tree === ours && lastPlan.conflicts.length > 0)
      return { ...lastPlan, steps: [] };

    const sides = { base: keepPlan.kept ?? keepPlan.base.commit, ours, theirs: keepPlan.snapshot };
    const { tree, conflicts } = await mergeTrees(git, sides, labels);
    if (conflicts.length > 0 && !labels) throw createConflictError(keepPlan.name, conflicts);
    await assertNoRevertedChanges(git, keepPlan, ours, tree);

    const [newEntries, oldEntries] = await Promise.all([
      listChangedEntries(git, ours, tree),
      listChangedEntries(git, tree, ours),
    ]);
    const entries = newEntries.flatMap((entry, index): TreeEntry[] => {
      const old = oldEntries[index] as TreeEntry;
      if (isSubmodule(entry)) return isPresent(old) && !isSubmodule(old) ? [toRemoval(entry)] : [];
      return isSubmodule(old) && !isPresent(entry) ? [] : [entry];
    });
    const added = getPaths(oldEntries.filter((old, index) => isNewFile(old, newEntries[index] as TreeEntry)));
    const blockers = findBlockingPaths(git.cwd, added, getPaths(entries.filter((entry) => !isPresent(entry))));
    if (blockers.length > 0) {
      const message = `${keepPlan.name} would overwrite files that git does not track: ${formatFileList(blockers.map(decodePath))}`;
      throw new FleetError('conflict', message, 'Nothing was changed. Move these files, or use --branch NAME.');
    }

    const steps = entries.length === 0 ? [] : await transaction.stageFiles(git, tree, entries);
    const written = new Set(getPaths(entries));
    const changed = getPaths(await index.listStaleEntries()).filter((path) => written.has(path));
    if (changed.length > 0) throw createConcurrentEditError(changed);
    return { attempt: keepPlan.name, snapshot: keepPlan.snapshot, tree, conflicts, steps };
  });
}

function isNewFile(old: TreeEntry, entry: TreeEntry): boolean {
  return (!isPresent(old) || isSubmodule(old)) && isPresent(entry) && !isSubmodule(entry);
}

async function applyEdits(
  git: Git,
  transaction: CheckoutTransaction,
  keepPlan: KeepPlan,
  labels: MergeLabels | undefined,
): Promise<TransactionPlan> {
  const plan = await planEdits(git, transaction, keepPlan, labels);
  if (plan.steps.length === 0) return plan;
  const changed = await transaction
    .storePlan(plan)
    .then(() => transaction.applyPlan(plan))
    .catch(createStorageErrorHandler('write to the checkout'));
  if (changed.length > 0) throw createConcurrentEditError(changed);
  return plan;
}

/**
 * Applies the `mine` option to `keepPlan`. `conflictedFiles` are the files in which restoring the user's reverted
 * changes conflicts.
 */
async function resolveRevertedChanges(
  git: Git,
  keepPlan: KeepPlan,
  mode: KeepMode,
  labels: MergeLabels,
): Promise<{ keepPlan: KeepPlan; undone: string[]; conflictedFiles: string[] }> {
  const undone = keepPlan.mine ? await findRevertedFiles(git, keepPlan, keepPlan.base.commit, keepPlan.snapshot) : [];
  if (keepPlan.mine !== 'keep' || undone.length === 0) return { keepPlan, undone, conflictedFiles: [] };
  const { snapshot, conflicts } = await restoreRevertedChanges(git, keepPlan, undone, labels);
  if (conflicts.length > 0 && !(mode.as === 'edits' && mode.markers)) {
    const message = `${keepPlan.name} conflicts with the changes of yours that it undid, in ${formatFileList(conflicts)}`;
    throw new FleetError('conflict', message, 'Nothing was changed. --keep-mine with --merge writes conflict markers.');
  }
  return { keepPlan: { ...keepPlan, snapshot }, undone, conflictedFiles: conflicts };
}

async function assertUnambiguousChanges(git: Git, keepPlan: KeepPlan, { ambiguities }: AttemptChanges): Promise<void> {
  if (ambiguities.length === 0) return;
  const changed = new Set(await listChangedFiles(git, keepPlan.kept ?? keepPlan.base.commit, keepPlan.snapshot));
  const reasons = ambiguities.flatMap(({ source, files: all }) => {
    const files = all.filter((file) => changed.has(file));
    return files.length > 0 ? describeAmbiguity({ source, files }, MAX_LISTED_FILES) : [];
  });
  if (reasons.length === 0) return;
  const hint = `Nothing was changed. Read \`fleet diff ${keepPlan.name}\`; --accept-ambiguous keeps what it shows.`;
  throw new FleetError('conflict', `the changes of ${keepPlan.name} ${reasons.join(', and ')}`, hint);
}

/** The files of `checkoutTree` that would change if all of the attempt's changes were applied again. */
async function listSkippedFiles(git: Git, { base, kept, snapshot }: KeepPlan, checkoutTree: string): Promise<string[]> {
  if (kept === undefined) return [];
  const { tree } = await mergePreferringOurs(git, { base: base.commit, ours: checkoutTree, theirs: snapshot });
  return listChangedFiles(git, checkoutTree, tree);
}

/** Throws if `branch` is checked out at another commit than `commit`, since its files and index would not follow. */
async function assertMovableBranch(
  repo: Repository,
  branch: string,
  commit: string | null,
  env: Environment,
): Promise<void> {
  const args = ['for-each-ref', '--format=%(objectname) %(worktreepath)', `refs/heads/${branch}`];
  const [, current, worktree] = /^(\w+) (.+)/.exec(await Git.forWorktreeAdmin(repo, env).readText(args)) ?? [];
  if (!worktree || current === commit) return;
  const hint = 'Nothing was changed. Switch to another branch there, then run the command again.';
  throw new FleetError('busy', `the branch ${branch} is checked out in ${worktree}`, hint);
}

/** Applies an attempt's changes to the repository. The directory `journals` stores the plan of an unfinished `keep`. */
export function keepAttempt(
  repo: Repository,
  { request, mode, journals, env }: { request: KeepRequest; mode: KeepMode; journals: string; env: Environment },
): Promise<KeepResult> {
  const directory = join(journals, computeDigest(repo.root).slice(0, 16));
  const runKeep = async (tempDirectory: string): Promise<KeepResult> => {
    const git = Git.inCheckout(repo, env);
    const { changes, plan: fullPlan } = await loadKeepPlan(git, request);
    const requestedPlan = await selectPaths(git, fullPlan);
    const checkedPlan = mode.as === 'branch' ? { ...requestedPlan, kept: undefined } : requestedPlan;
    if (!request.acceptsAmbiguous) await assertUnambiguousChanges(git, checkedPlan, changes);
    requireSubmodules(repo, requestedPlan);
    const labels = { gitDir: repo.gitDir, refs: getMergeSideRefs(requestedPlan.ref) };
    const { keepPlan, undone, conflictedFiles } = await resolveRevertedChanges(git, requestedPlan, mode, labels);
    const changedEntries = await listChangedEntries(git, keepPlan.base.commit, keepPlan.snapshot);
    const movedSubmodules = [
      ...getPaths(changedEntries.filter(isSubmodule)).map(decodePath),
      ...keepPlan.submodules.flatMap(({ path, base, commit }) => (base === commit ? [] : path)),
    ];
    const commonResult = { conflicts: [], skipped: [], undone, submodules: movedSubmodules };
    const context = { repo, env, tempDirectory };
    const publishCommit = ({ objects, publish }: PreparedCommit): Promise<void> =>
      publishRefs(git, { gitDir: repo.gitDir, ...objects }, publish);
    if (mode.as === 'branch') {
      const prepared = await prepareCommits(git, context, keepPlan, mode);
      await assertMovableBranch(repo, mode.branch, prepared.commit, env);
      await publishCommit(prepared);
      return { ...commonResult, commit: prepared.commit, files: prepared.files };
    }

    const transaction = new CheckoutTransaction(repo.root, directory);
    const finished = await resumeInterruptedKeep(transaction, keepPlan);
    const commit = mode.as === 'commit' ? await prepareCommits(git, context, keepPlan, mode) : undefined;
    const hasMarkers = mode.as === 'edits' && mode.markers;
    const { steps, conflicts, tree } =
      finished ?? (await applyEdits(git, transaction, keepPlan, hasMarkers ? labels : undefined));
    if (commit && conflicts.length > 0) throw createConflictError(keepPlan.name, conflicts);
    if (commit) await publishCommit(commit);
    const keptCommit = keepPlan.pathspecs
      ? await combineByPaths(git, fullPlan.kept ?? fullPlan.base.commit, keepPlan.snapshot, keepPlan.pathspecs)
      : keepPlan.snapshot;
    const { id } = await writeChangeRecord(git, { ...changes, commit: keptCommit });
    await publishRef(git, repo.gitDir, { ref: getKeptRef(keepPlan.ref), commit: id });
    return {
      ...commonResult,
      files: commit?.commit ? commit.files : getPaths(steps).map(decodePath),
      conflicts: [...new Set([...conflicts, ...conflictedFiles])],
      skipped: await listSkippedFiles(git, keepPlan, tree),
      commit: commit?.commit ?? null,
    };
  };
  return runSerialized(directory, () => withTemporaryDirectory('fleet-nested-', runKeep));
}
