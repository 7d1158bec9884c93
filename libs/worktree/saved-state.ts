import { z } from 'zod';
import { commitTree, resolveTree } from './commits.ts';
import { FATAL_EXIT, type Git } from './git.ts';
import { publishRefs, withQuarantine } from './object-store.ts';
import { parseFanName, getFanRefs, getRestoredRef, getSavedRef } from './refs.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { WORKTREE_STASH, readStash, type StashEntry } from './stash.ts';

/** The state that a commit's tree and parents cannot express. It is stored in the commit message. */
const metadataSchema = z.object({
  /** The ref that was checked out; null if HEAD was detached. */
  checkedOut: z.string().nullable(),
  branchTip: z.string().nullable(),
  stash: z.array(z.object({ commit: z.string(), message: z.string() })),
});

/**
 * Has the same layout as a base: `commit` has the files, its first parent is `head`, and its second parent has the
 * staged changes.
 */
export type SavedState = z.infer<typeof metadataSchema> & { head: string; commit: string };

interface SaveOptions {
  ref: string;
  branch: string;
  snapshot: string;
  /** Used as HEAD if neither the worktree's HEAD nor its branch exists. */
  start: string;
  /** Runs in the worktree's admin directory. Undefined if that no longer exists. */
  worktreeGit: Git | undefined;
}

/** Returns the commits that the worktree's own HEAD, reflog and refs point to. */
async function listWorktreeCommits(worktreeGit: Git, stash: StashEntry[]): Promise<string[]> {
  const visited = (await worktreeGit.queryText(['rev-list', '--walk-reflogs', 'HEAD', '--'], [FATAL_EXIT])) ?? '';
  const prefixes = ['refs/worktree', 'refs/bisect'];
  const refTargets = await worktreeGit.readText(['for-each-ref', '--format=%(objectname)', ...prefixes]);
  const all = [...`${visited}\n${refTargets}`.split('\n'), ...stash.map(({ commit }) => commit)];
  return [...new Set(all.filter(Boolean))];
}

async function commitState(store: Git, { ref, branch, snapshot, start, worktreeGit }: SaveOptions): Promise<string> {
  const branchTip = (await store.resolveRef(`refs/heads/${branch}`)) ?? null;
  const head = (await worktreeGit?.resolveRef('HEAD')) ?? branchTip ?? start;
  const checkedOut = worktreeGit
    ? await worktreeGit.queryText(['symbolic-ref', '--quiet', 'HEAD'])
    : `refs/heads/${branch}`;
  const stash = worktreeGit ? await readStash(worktreeGit, WORKTREE_STASH) : [];
  const staged = worktreeGit && (await TemporaryIndex.withCopy(worktreeGit, (index) => index.writeStagedTree()));
  const earlier = await Promise.all([getSavedRef(ref), getRestoredRef(ref)].map((each) => store.resolveRef(each)));
  const worktreeCommits = worktreeGit ? await listWorktreeCommits(worktreeGit, stash) : [];
  const retained = [head, snapshot, branchTip, ...earlier, ...worktreeCommits];

  const parents = [...new Set(retained.filter((commit) => typeof commit === 'string'))];
  const index = await commitTree(store, staged ?? (await resolveTree(store, head)), parents, `Staged in ${branch}`);
  const metadataJson = JSON.stringify({ checkedOut: checkedOut ?? null, branchTip, stash });
  return commitTree(store, await resolveTree(store, snapshot), [head, index], `Put away ${branch}\n\n${metadataJson}`);
}

/** Atomically stores, under one ref, everything that removing the worktree and its branch would make unreachable. */
export function saveState(store: Git, gitDir: string, options: SaveOptions): Promise<void> {
  const { ref, worktreeGit } = options;
  return withQuarantine(gitDir, async (quarantine) => {
    const commit = await commitState(store.withEnv(quarantine), {
      ...options,
      worktreeGit: worktreeGit?.withEnv(quarantine),
    });
    const publication = { gitDir, quarantine, commits: [commit], reachable: [getFanRefs(parseFanName(ref)).base] };
    await publishRefs(store, publication, () => store.updateRefs([`update ${getSavedRef(ref)} ${commit}`]));
  });
}

export async function readSavedState(store: Git, ref: string): Promise<SavedState | undefined> {
  const commit = await store.resolveRef(getSavedRef(ref));
  if (commit === undefined) return undefined;
  const metadataJson = (await store.readShortText(['cat-file', 'commit', commit])).split('\n').at(-1) ?? '';
  const metadata = metadataSchema.parse(JSON.parse(metadataJson));
  return { ...metadata, commit, head: await store.readShortText(['rev-parse', `${commit}^1`]) };
}

/** Whether any worktree has this ref checked out. */
export async function isCheckedOut(adminGit: Git, ref: string): Promise<boolean> {
  return (await adminGit.readText(['worktree', 'list', '--porcelain'])).split('\n').includes(`branch ${ref}`);
}
