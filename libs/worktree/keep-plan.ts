import { FleetError } from '#protocol/errors';
import type { WorkSource } from '#protocol/methods/fans';
import type { BaseCommits } from './base.ts';
import { type AttemptChanges, createPlainChanges, readChangeRecord } from './change-record.ts';
import { buildDiffTreeArgs } from './commits.ts';
import type { Git } from './git.ts';
import { findWorkInCheckout } from './inherited-work.ts';
import { parseRawDiff, type TreeEntry } from './parse-output.ts';
import { removeCopiedFiles } from './snapshot.ts';
import { getKeptRef } from './refs.ts';
import { alignSubmodules } from './submodule-changes.ts';
import { applyEntries, createStableCommit, mergePreferringOurs } from './tree-edits.ts';

export interface KeepRequest {
  /** The attempt's name, as shown to the user. */
  name: string;
  /** From `getAttemptRef`. */
  ref: string;
  /** The fan's base. */
  base: BaseCommits;
  copy: string[];
  changes: AttemptChanges;
  /** The work of earlier attempts that `changes` includes. */
  sources?: WorkSource[];
  /**
   * Whether to keep or drop the user's uncommitted changes that the agent reverted. If unset, `keep` fails on such
   * changes. The name is that of the wire field.
   */
  mine?: 'keep' | 'drop';
  /** Whether to ignore earlier keeps and apply all changes. */
  appliesAll?: boolean;
  acceptsAmbiguous?: boolean;
  /** If set, only the changes to these paths are kept. */
  pathspecs?: string[];
  /** Whether to copy the agent's commits, instead of creating one commit. */
  preservesCommits?: boolean;
}

/**
 * The input of a keep's merge: the diff from `kept`, or else from `base.commit`, to `snapshot`. Each is a tree or a
 * commit.
 */
export interface KeepPlan extends Pick<KeepRequest, 'name' | 'ref' | 'copy' | 'mine' | 'pathspecs' | 'appliesAll'> {
  /** `commit` includes the user's uncommitted changes at the start of the fan, and `head` does not. */
  base: BaseCommits;
  snapshot: string;
  /** `base.commit` with the changes that the last `keep` applied. */
  kept: string | undefined;
  /** The upstream commit on which a branch can start. */
  start: string;
  submodules: AttemptChanges['submodules'];
  /** Set if the commits of the agent, and of the earlier attempts in `sources`, are preserved. */
  history: { changes: AttemptChanges; sources: WorkSource[] } | undefined;
}

async function readKeptChanges(git: Git, request: KeepRequest): Promise<AttemptChanges | undefined> {
  const kept = request.appliesAll ? undefined : await git.resolveRef(getKeptRef(request.ref));
  if (kept === undefined) return undefined;
  // A snapshot of release 0.1.0 may hold copied files, which would now look as if the agent had deleted them.
  return (
    (await readChangeRecord(git, kept)) ?? createPlainChanges(request.base, await removeCopiedFiles(git, kept, request))
  );
}

/** Also returns the request's changes, with the same submodules expanded as in `plan`. */
export async function loadKeepPlan(
  git: Git,
  request: KeepRequest,
): Promise<{ plan: KeepPlan; changes: AttemptChanges }> {
  const { name, ref, copy, mine, pathspecs, appliesAll } = request;
  const previous = await readKeptChanges(git, request);
  const changes = previous ? await alignSubmodules(git, request.changes, previous) : request.changes;
  // The attempt may have moved to another base since the previous keep.
  const replayed =
    previous && (await mergePreferringOurs(git, { base: previous.base, ours: changes.base, theirs: previous.commit }));
  const { committed, base, commit: snapshot, head: start, submodules } = changes;
  const history = request.preservesCommits ? { changes, sources: request.sources ?? [] } : undefined;
  const plan = {
    name,
    ref,
    copy,
    mine,
    pathspecs,
    appliesAll,
    snapshot,
    start,
    submodules,
    history,
    kept: replayed?.tree ?? (await findWorkInCheckout(git, changes.base, request.sources ?? [])),
  };
  return { changes, plan: { ...plan, base: { head: committed, commit: base } } };
}

/** Like `listChangedEntries`, for the paths that match `pathspecs`. */
export async function listSelectedEntries(
  git: Git,
  from: string,
  to: string,
  pathspecs: string[],
): Promise<TreeEntry[]> {
  return parseRawDiff(await git.run([...buildDiffTreeArgs(from, to, ['--raw', '-z', '--no-renames']), ...pathspecs]));
}

/** Returns a commit with the files of `to` that match `pathspecs`, and the other files of `from`. */
export async function combineByPaths(git: Git, from: string, to: string, pathspecs: string[]): Promise<string> {
  const tree = await applyEntries(git, from, await listSelectedEntries(git, from, to, pathspecs));
  return createStableCommit(git, tree, [], 'The selected paths');
}

/** Returns `plan` as if the attempt had changed only the paths in its `pathspecs`. Throws if one matches no change. */
export async function selectPaths(git: Git, plan: KeepPlan): Promise<KeepPlan> {
  const { name, base, kept, snapshot, pathspecs } = plan;
  if (!pathspecs) return plan;
  for (const pathspec of pathspecs.filter((each) => !/^:\([^)]*exclude/.test(each))) {
    const changes = await Promise.all(
      [snapshot, kept ?? []].flat().map((tree) => listSelectedEntries(git, base.commit, tree, [pathspec])),
    );
    if (changes.flat().length > 0) continue;
    const hint = `Nothing was changed. \`fleet diff ${name} --name-only\` lists its files.`;
    throw new FleetError('not_found', `${name} has no changes in ${pathspec.replace(':(top)', '') || '.'}`, hint);
  }
  const select = (tree: string): Promise<string> => combineByPaths(git, base.commit, tree, pathspecs);
  return { ...plan, snapshot: await select(snapshot), kept: kept && (await select(kept)) };
}
