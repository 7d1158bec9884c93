import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { findAttemptBase } from './attempt-base.ts';
import { type FormerBase, readAttemptHistory } from './attempt-history.ts';
import type { BaseCommits } from './base.ts';
import {
  type AttemptChanges,
  type ChangeRecord,
  parseChangeRecord,
  readChangeRecord,
  writeChangeRecord,
} from './change-record.ts';
import { readCommit } from './commits.ts';
import { Git } from './git.ts';
import { type Quarantine, withQuarantine } from './object-store.ts';
import {
  type Attempt,
  type AttemptRefs,
  publishRef,
  publishRefUpdates,
  readAttemptRefs,
  type RefUpdate,
  writeFilesTree,
  readWorkingTree,
  removeCopiedFiles,
  writeSnapshot,
} from './snapshot.ts';
import { parsePaths, decodePath } from './parse-output.ts';
import { getChangesRef, getSetupRef } from './refs.ts';
import type { Repository } from './repository.ts';
import { getUpdateRefs } from './review-refs.ts';
import {
  alignSubmodules,
  carrySubmoduleChanges,
  expandSubmodules,
  forEachSubmodule,
  hasSubmodules,
  type SubmoduleChanges,
} from './submodule-changes.ts';
import { createStableCommit, deriveCommit, listChangedFiles, mergePreferringOurs } from './tree-edits.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import { isCheckoutOf, readSmallFile } from './admin-directory.ts';
import { selectBelow } from './nested.ts';

// The only definition of an attempt's changes. Diff, flags, verify, overlaps and keep all compare its `base` and
// `commit`.

/** The data that a fan stores about one attempt. */
export interface AttemptSource extends Attempt {
  base: BaseCommits;
  copy: string[];
  submodules: (BaseCommits & { path: string })[];
  /** When the fan was created, in milliseconds. */
  startedAt: number;
}

/** One repository of an attempt: the outermost, or a submodule. */
interface RepositoryState extends Pick<AttemptSource, 'base' | 'copy' | 'submodules' | 'startedAt' | 'env'> {
  /** The outermost repository. */
  repo: Repository;
  snapshot: string;
  /** Undefined if `git` has no access to the worktree. */
  operation: GitOperation | undefined;
  checkout?: Git;
  knownUpstream?: string[];
  ontoRef?: string;
  previous?: ChangeRecord;
  setup?: ChangeRecord;
}

/** The git operation that is in progress in a worktree. */
interface GitOperation {
  mergeHeads: string[];
  isRebasing: boolean;
}

export async function readOperation(worktree: Git): Promise<GitOperation> {
  const gitDirectory = dirname(await worktree.getIndexPath());
  return {
    mergeHeads: readSmallFile(join(gitDirectory, 'MERGE_HEAD')).match(/^[\da-f]{40,64}$/gm) ?? [],
    isRebasing: ['rebase-merge', 'rebase-apply'].some((name) => existsSync(join(gitDirectory, name))),
  };
}

const getCacheKey = ({ operation, setup }: RepositoryState): string => JSON.stringify([operation, setup?.id]);

/** Returns a commit of `tree` on top of the worktree's HEAD. Its id depends only on these two. */
async function commitOnHead(worktree: Git, tree: string): Promise<string> {
  const head = await readCommit(worktree, 'HEAD');
  return head?.tree === tree ? head.id : createStableCommit(worktree, tree, head ? [head.id] : [], 'Snapshot of files');
}

function readSubmoduleChanges(git: Git, state: RepositoryState, outer: AttemptChanges): Promise<SubmoduleChanges[]> {
  const { repo, startedAt, env } = state;
  return forEachSubmodule(git, { repo, outer, env }, async (inner, { path, id: gitlink }) => {
    const base = state.submodules.find((each) => each.path === path) ?? { head: gitlink, commit: gitlink };
    const copy = state.copy.filter((each) => each.startsWith(`${path}/`)).map((each) => each.slice(path.length + 1));
    const changes = await computeChanges(inner, {
      repo,
      startedAt,
      env,
      base,
      copy,
      submodules: selectBelow(path, state.submodules),
      snapshot: await commitOnHead(inner, await writeFilesTree(inner, { base, copy })),
      operation: await readOperation(inner),
      knownUpstream: [gitlink],
    });
    // Git does not update a submodule's checkout when a rebase or checkout changes its gitlink.
    return { changes, gitlink: changes.head === base.head ? gitlink : changes.head };
  });
}

async function subtractSetup(git: Git, changes: AttemptChanges, setup: ChangeRecord): Promise<AttemptChanges> {
  if (setup.base === setup.commit) return changes;
  const aligned = await alignSubmodules(git, changes, setup);
  const afterSetup = await mergePreferringOurs(git, { base: setup.base, ours: setup.commit, theirs: aligned.base });
  const merged = await mergePreferringOurs(git, { base: afterSetup.tree, ours: aligned.commit, theirs: aligned.base });
  return {
    ...aligned,
    commit: await deriveCommit(git, aligned.commit, merged.tree, 'Without what the setup command wrote'),
    ambiguities: [...aligned.ambiguities, { source: 'setup', files: merged.conflicts }],
  };
}

async function computeChanges(git: Git, state: RepositoryState): Promise<AttemptChanges> {
  const { base: start, snapshot, operation, previous, setup, copy } = state;
  const history = await readAttemptHistory(git, {
    start: start.head,
    startedAt: state.startedAt,
    heads: [snapshot, ...(operation?.mergeHeads ?? [])],
    hasWorktree: operation !== undefined,
    checkout: state.checkout,
    knownUpstream: [start.commit, ...(state.knownUpstream ?? [])],
    ontoRef: state.ontoRef,
    previous,
  });
  // Without a reflog, a rewrite of the attempt's start commit cannot be detected, so it is assumed.
  const assumedBases: FormerBase[] = operation
    ? []
    : [{ commits: [start.head], operation: 'rebase', isCarried: false }];
  const storedBases = (previous?.formerBases ?? assumedBases).map((each) => ({ ...each, isCarried: false }));
  const distinct = new Map(
    [...storedBases, ...history.formerBases].map((each) => [each.operation + each.commits, each]),
  );
  const [upstream, formerBases] = [history.upstream, [...distinct.values()]];
  // If a worktree was deleted before its first snapshot, the fan's base is its snapshot.
  const found = await findAttemptBase(git, {
    start,
    snapshot,
    history: { ...history, formerBases, upstream: upstream.map((id) => (id === start.commit ? start.head : id)) },
  });
  const excludeCopiedFiles = async (commit: string): Promise<string> => {
    if (copy.length === 0 || commit === start.commit || commit === start.head) return commit;
    const tree = await removeCopiedFiles(git, commit, { base: start, copy });
    return tree === commit ? commit : deriveCommit(git, commit, tree, 'Without the copied files');
  };
  let changes: AttemptChanges = {
    ...found,
    base: await excludeCopiedFiles(found.base),
    commit: await excludeCopiedFiles(snapshot),
    snapshot,
    upstream,
    formerBases,
    cherryPicks: history.cherryPicks,
    submodules: [],
    inspected: [],
    cacheKey: getCacheKey(state),
  };
  if (operation) changes = await expandSubmodules(git, changes, await readSubmoduleChanges(git, state, changes));
  else if (previous) changes = await carrySubmoduleChanges(git, changes, previous);
  if (setup) changes = await subtractSetup(git, changes, setup);

  if (!operation?.isRebasing && changes.ambiguities.every(({ files }) => files.length === 0))
    return { ...changes, ambiguities: [] };
  const changed = await listChangedFiles(git, changes.base, changes.commit);
  const ambiguities = changes.ambiguities.map(({ source, files }) => {
    const ambiguousFiles = new Set(files);
    return { source, files: changed.filter((file) => ambiguousFiles.has(file)) };
  });
  if (operation?.isRebasing) ambiguities.push({ source: 'rebase', files: changed });
  return { ...changes, ambiguities: ambiguities.filter(({ files }) => files.length > 0) };
}

async function readRepositoryState(
  repo: Repository,
  attempt: AttemptSource,
  { git, refs, snapshot, hasWorktree }: { git: Git; refs: AttemptRefs; snapshot: string; hasWorktree: boolean },
): Promise<RepositoryState> {
  const [previous, setup] = [parseChangeRecord(refs.changes, getChangesRef(attempt.ref)), refs.setup];
  const operation = hasWorktree ? await readOperation(git) : undefined;
  const hasCheckout = repo.root !== repo.gitDir && isCheckoutOf(repo);
  const checkout = hasCheckout ? Git.inCheckout(repo, attempt.env) : undefined;
  return { ...attempt, repo, snapshot, operation, previous, setup, checkout, ontoRef: getUpdateRefs(attempt.ref).onto };
}

/**
 * Returns the stored record if its inputs are unchanged. With submodules it is always recomputed, because a snapshot
 * does not cover them.
 */
function findCurrentRecord(git: Git, state: RepositoryState): ChangeRecord | undefined {
  const { previous, snapshot, operation } = state;
  if (previous?.snapshot !== snapshot) return undefined;
  return !operation || (previous.cacheKey === getCacheKey(state) && !hasSubmodules(git)) ? previous : undefined;
}

/**
 * Snapshots the attempt, and stores and returns its changes. With `isFetched` the attempt is on another host, and this
 * returns the record that came with its last snapshot. A host of release 0.1.0 sends none, so it is computed here.
 */
export function recordAttemptChanges(
  repo: Repository,
  attempt: AttemptSource,
  { isFetched = false } = {},
): Promise<ChangeRecord> {
  const { path, env } = attempt;
  const [store, ref] = [Git.inStore(repo, env), getChangesRef(attempt.ref)];
  const storeChanges = async (quarantine: Quarantine): Promise<ChangeRecord> => {
    const refs = await readAttemptRefs(store, attempt.ref);
    const snapshot = await (isFetched
      ? store.readShortText(['rev-parse', '--verify', attempt.ref])
      : writeSnapshot(repo, attempt, refs, quarantine));
    const updates: RefUpdate[] = [{ ref: attempt.ref, commit: snapshot, previous: refs.snapshot?.id }];
    try {
      const hasWorktree = !isFetched && existsSync(path);
      const git = (hasWorktree ? Git.inWorktree(repo, path, env) : store).withEnv(quarantine);
      const state = await readRepositoryState(repo, attempt, { git, refs, snapshot, hasWorktree });
      const changes = findCurrentRecord(git, state) ?? (await writeChangeRecord(git, await computeChanges(git, state)));
      updates.push({ ref, commit: changes.id, previous: state.previous?.id });
      return changes;
    } finally {
      // The snapshot is saved even if its changes cannot be computed.
      await publishRefUpdates(store, repo.gitDir, { updates, base: refs.base.commit, quarantine });
    }
  };
  return runSerialized(join(repo.gitDir, ref), () =>
    // Serialized with `clean`, which moves the worktree to the trash.
    runSerialized(join(repo.gitDir, attempt.ref), () => withQuarantine(repo.gitDir, storeChanges)),
  );
}

/** Computes the changes in the attempt's worktree, and updates no ref. `variables` may set the object directory. */
export async function previewAttemptChanges(
  repo: Repository,
  attempt: AttemptSource,
  variables: Environment,
): Promise<AttemptChanges> {
  const git = Git.inWorktree(repo, attempt.path, attempt.env).withEnv(variables);
  const refs = await readAttemptRefs(git, attempt.ref);
  const snapshot = await commitOnHead(git, await readWorkingTree(git, attempt, refs));
  return computeChanges(git, await readRepositoryState(repo, attempt, { git, refs, snapshot, hasWorktree: true }));
}

/** Call before the setup command runs. Earlier edits in the worktree, such as a manual fix, still count as changes. */
export async function recordSetupStart(repo: Repository, attempt: AttemptSource): Promise<void> {
  const store = Git.inStore(repo, attempt.env);
  // If the previous run was killed, the files that it wrote still belong to the setup command.
  const last = (await readChangeRecord(store, getSetupRef(attempt.ref)))?.setup;
  if (last?.isRunning) return;
  const changes = await previewAttemptChanges(repo, attempt, {});
  const setup = { ignored: [], endedAt: 0, ...last, isRunning: true };
  const { id } = await writeChangeRecord(store, { ...changes, base: changes.commit, setup });
  await publishRef(store, repo.gitDir, { ref: getSetupRef(attempt.ref), commit: id });
}

/** Call when the setup command has ended, before the agent starts. */
export async function recordSetupEnd(repo: Repository, attempt: AttemptSource): Promise<void> {
  const git = Git.inWorktree(repo, attempt.path, attempt.env);
  const flags = ['--porcelain', '-z', '--no-renames', '--ignored=matching', '-unormal', '--ignore-submodules=all'];
  const [started, changes, status] = await Promise.all([
    readChangeRecord(git, getSetupRef(attempt.ref)),
    previewAttemptChanges(repo, attempt, {}),
    git.run(['status', ...flags]),
  ]);
  const ignored = parsePaths(status).flatMap((line) => (line.startsWith('!! ') ? decodePath(line).slice(3) : []));
  const isEdited = started !== undefined && (await listChangedFiles(git, started.base, attempt.base.commit)).length > 0;
  const setup = { ignored, endedAt: Date.now(), isRunning: false };
  const { id } = await writeChangeRecord(git, { ...changes, base: isEdited ? started.base : changes.base, setup });
  await publishRef(Git.inStore(repo, attempt.env), repo.gitDir, { ref: getSetupRef(attempt.ref), commit: id });
}
