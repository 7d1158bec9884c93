import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { BaseCommits } from './base.ts';
import { type ChangeRecord, parseChangeRecord } from './change-record.ts';
import {
  listChangedEntries,
  type Commit,
  readCommit,
  readCommits,
  commitTree,
  buildDiffTreeArgs,
  isPresent,
} from './commits.ts';
import { statWithin } from './files.ts';
import { Git } from './git.ts';
import { publishRefs, type Quarantine, withQuarantine } from './object-store.ts';
import { joinWithNewline, parseNumstat, type DiffStats, type RawPath } from './parse-output.ts';
import { withRefreshedIndex } from './refreshed-index.ts';
import { parseFanName, getChangesRef, getFanRefs, getSavedRef, getSetupRef } from './refs.ts';
import type { Repository } from './repository.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { applyEntries, createPathMatcher } from './tree-edits.ts';
import { runSerialized } from '#protocol/keyed-mutex';

export interface Attempt {
  path: string;
  branch: string;
  /** From `getAttemptRef`. */
  ref: string;
  /** The paths that the `copy` setting selected. They may contain secrets, so they are excluded from snapshots. */
  copy?: string[];
  env: Environment;
}

/** Git fails if a file is truncated or deleted while it reads the file, which a running agent can cause. */
const MAX_READ_TRIES = 5;

/** The values of the refs that an attempt's snapshot and changes are computed from. */
export interface AttemptRefs {
  /** A ref's name stands in for a missing commit, so that git's error names it. */
  base: BaseCommits;
  snapshot: Commit | undefined;
  /** The commit of the change record. */
  changes: Commit | undefined;
  setup: ChangeRecord | undefined;
}

export async function readAttemptRefs(git: Git, ref: string): Promise<AttemptRefs> {
  const fanRefs = getFanRefs(parseFanName(ref));
  const revisions = [fanRefs.head, fanRefs.base, ref, getChangesRef(ref), getSetupRef(ref)];
  const [head, base, snapshot, changes, setup] = await readCommits(git, revisions);
  return {
    base: { head: head?.id ?? fanRefs.head, commit: base?.id ?? fanRefs.base },
    snapshot,
    changes,
    setup: parseChangeRecord(setup, getSetupRef(ref)),
  };
}

/** Writes the attempt's commits and uncommitted changes as one commit in `quarantine`, and updates no ref. */
export function writeSnapshot(
  repo: Repository,
  attempt: Attempt,
  refs: AttemptRefs,
  quarantine: Quarantine,
): Promise<string> {
  return existsSync(attempt.path)
    ? commitWorktree(Git.inWorktree(repo, attempt.path, attempt.env).withEnv(quarantine), attempt, refs)
    : findLatestCommit(Git.inStore(repo, attempt.env), attempt, refs.snapshot?.id);
}

/** Saves the attempt's commits and uncommitted changes as one commit. Returns the same commit until they change. */
export function snapshotAttempt(repo: Repository, attempt: Attempt): Promise<string> {
  const { ref, env } = attempt;
  return runSerialized(join(repo.gitDir, ref), async () => {
    const store = Git.inStore(repo, env);
    const refs = await readAttemptRefs(store, ref);
    return withQuarantine(repo.gitDir, async (quarantine) => {
      const commit = await writeSnapshot(repo, attempt, refs, quarantine);
      const updates = [{ ref, commit, previous: refs.snapshot?.id }];
      await publishRefUpdates(store, repo.gitDir, { updates, base: refs.base.commit, quarantine });
      return commit;
    });
  });
}

export interface RefUpdate {
  ref: string;
  commit: string;
  /** The ref's current value, if it is known. */
  previous?: string;
}

/**
 * Updates refs of the fan whose base is `base`, in one transaction. The reflog preserves earlier snapshots in case the
 * agent discards changes.
 */
export async function publishRefUpdates(
  store: Git,
  gitDir: string,
  { updates, base, quarantine }: { updates: RefUpdate[]; base: string; quarantine?: Quarantine },
): Promise<void> {
  const changed = updates.filter(({ commit, previous }) => commit !== previous);
  if (changed.length === 0) return;
  const commits = changed.map(({ commit }) => commit);
  const reachable = [base, ...updates.flatMap(({ previous }) => previous ?? [])];
  const input = joinWithNewline(changed.map(({ ref, commit }) => `update ${ref} ${commit}`));
  await publishRefs(store, { gitDir, quarantine, commits, reachable }, async () => {
    await store.run(['update-ref', '--create-reflog', '--stdin'], { input });
  });
}

/** Points one of a fan's refs at `commit`. */
export function publishRef(store: Git, gitDir: string, update: RefUpdate): Promise<void> {
  return publishRefUpdates(store, gitDir, { updates: [update], base: getFanRefs(parseFanName(update.ref)).base });
}

export async function readDiffStats(repo: Repository, from: string, to: string, env: Environment): Promise<DiffStats> {
  if (from === to) return { files: [], added: 0, removed: 0 };
  const command = buildDiffTreeArgs(from, to, ['--numstat', '-z', '--find-renames']);
  return parseNumstat(await Git.inStore(repo, env).run(command));
}

async function commitWorktree(git: Git, attempt: Attempt, refs: AttemptRefs): Promise<string> {
  const [{ branch }, last] = [attempt, refs.snapshot];
  const tree = await readWorkingTree(git, attempt, refs);
  // HEAD takes precedence, because the agent may have detached it or switched to another branch.
  const head = (await readCommit(git, 'HEAD')) ?? (await readCommit(git, `refs/heads/${branch}`));
  if (tree === head?.tree) return head.id;
  if (tree === last?.tree && head?.id === last.firstParent) return last.id;
  return commitTree(git, tree, head ? [head.id] : [], `Snapshot of ${branch}`);
}

/** Paths that are excluded from a snapshot even if no ignore rule matches them any more. */
interface Exclusions {
  base: BaseCommits;
  copy: string[];
  /** From the record of the setup command. */
  setup?: ChangeRecord['setup'];
}

/** Returns `tree` without the files at or below the paths of `copy`, except those that the base has. */
export async function removeCopiedFiles(git: Git, tree: string, { base, copy }: Exclusions): Promise<string> {
  if (copy.length === 0) return tree;
  const isCopied = createPathMatcher(copy);
  const removals = (await listChangedEntries(git, tree, base.commit)).filter(
    (each) => !isPresent(each) && isCopied(each.path),
  );
  return removals.length === 0 ? tree : applyEntries(git, tree, removals);
}

/** Returns the tree of the files in the worktree of `git`, without `exclusions`. */
export async function writeFilesTree(git: Git, exclusions: Exclusions): Promise<string> {
  const { base, copy, setup } = exclusions;
  const [isCopied, wasIgnored] = [createPathMatcher(copy), createPathMatcher(setup?.ignored ?? [])];
  const isExcluded = (path: RawPath): boolean =>
    isCopied(path) || (wasIgnored(path) && (statWithin(git.cwd, path)?.mtimeMs ?? 0) <= (setup?.endedAt ?? 0));
  // The user's uncommitted files are included as long as they are on disk. Otherwise a `git reset` or a new ignore rule
  // would look like a deletion by the agent.
  const inherited = (await listChangedEntries(git, base.head, base.commit)).filter(isPresent);
  for (let tryCount = 1; ; tryCount++) {
    try {
      const tree = await TemporaryIndex.withCopy(await withRefreshedIndex(git), async (index) => {
        await index.clearIndexFlags();
        await index.setEntries(inherited);
        return index.writeWorkingTree((await index.listUntracked()).files.filter((path) => !isExcluded(path)));
      });
      return await removeCopiedFiles(git, tree, exclusions);
    } catch (error) {
      if (tryCount === MAX_READ_TRIES || FleetError.from(error).code !== 'git') throw error;
    }
  }
}

export async function readWorkingTree(git: Git, { ref, copy = [] }: Attempt, refs?: AttemptRefs): Promise<string> {
  const { base, setup } = refs ?? (await readAttemptRefs(git, ref));
  return writeFilesTree(git, { base, copy, setup: setup?.setup });
}

/** Returns the newer of the branch tip and the last snapshot. Before the first snapshot, the base is used instead. */
async function findLatestCommit(git: Git, { path, branch, ref }: Attempt, last: string | undefined): Promise<string> {
  if (last && (await git.resolveRef(getSavedRef(ref)))) return last;
  const tip = await git.resolveRef(`refs/heads/${branch}`);
  const snapshot = last ?? (tip && (await git.resolveRef(getFanRefs(parseFanName(ref)).base)));
  if (tip && snapshot) {
    if ((await git.queryText(['merge-base', '--is-ancestor', tip, snapshot])) !== undefined) return snapshot;
    // rev-list sorts newest first, and commits of the same second in argument order.
    return git.readShortText(['rev-list', '--max-count=1', tip, snapshot, '--']);
  }
  const remainingCommit = tip ?? snapshot;
  if (remainingCommit) return remainingCommit;
  const message = `the worktree ${path} and the branch ${branch} were deleted, and no snapshot exists`;
  throw new FleetError('not_found', message, '`git fsck --lost-found` may still find its commits.');
}
