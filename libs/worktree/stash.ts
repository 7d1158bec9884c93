import { existsSync } from 'node:fs';
import { lstat, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { listChangedEntries, isPresent, resolveTree } from './commits.ts';
import type { Git } from './git.ts';
import { mergeTrees } from './merge.ts';

export interface StashEntry {
  commit: string;
  message: string;
}

export const SHARED_STASH = 'refs/stash';
/** Git stores the refs under refs/worktree separately for each worktree. */
export const WORKTREE_STASH = 'refs/worktree/stash';

/** Newest first. */
export async function readStash(git: Git, ref: string): Promise<StashEntry[]> {
  if ((await git.resolveRef(ref)) === undefined) return [];
  const log = await git.readText(['log', '--walk-reflogs', '--no-show-signature', '--format=%H %gs', ref, '--']);
  return Array.from(log.matchAll(/^(\w+) (.*)$/gm), ([, commit = '', message = '']) => ({ commit, message }));
}

export async function pushStash(git: Git, ref: string, { commit, message }: StashEntry): Promise<void> {
  await git.run(['update-ref', '--create-reflog', '-m', message || 'WIP', ref, commit]);
}

/** fleet 0.1.0 wrote an attempt's stash as files also in a reftable repository, where git does not read them. */
export async function importLooseStash(worktree: Git, adminDirectory: string): Promise<void> {
  const reflog = join(adminDirectory, 'logs', WORKTREE_STASH);
  if (!existsSync(join(adminDirectory, '../../reftable')) || !existsSync(reflog) || !(await lstat(reflog)).isFile())
    return;
  for (const [, commit = '', message = ''] of (await readFile(reflog, 'utf8')).matchAll(/^\w+ (\w+) .*?\t(.*)$/gm)) {
    if (await worktree.resolveRef(`${commit}^{commit}`)) await pushStash(worktree, WORKTREE_STASH, { commit, message });
  }
  await Promise.all([reflog, join(adminDirectory, WORKTREE_STASH)].map((path) => rm(path, { force: true })));
}

/** Returns the branch on which the entry was created. Reads the commit, as the reflog message is arbitrary text. */
export async function getStashBranch(git: Git, { commit }: StashEntry): Promise<string | undefined> {
  return /\n\n(?:WIP on|On) ([^\s:]+): /.exec(await git.readShortText(['cat-file', 'commit', commit]))?.[1];
}

/** Whether `tree` already contains all changes of the stash entry. */
export async function containsStash(git: Git, tree: string, { commit }: StashEntry): Promise<boolean> {
  const merged = await mergeTrees(git, { base: `${commit}^1`, ours: tree, theirs: commit });
  if (merged.conflicts.length > 0 || merged.tree !== (await resolveTree(git, tree))) return false;
  const untracked = await git.resolveRef(`${commit}^3`);
  return untracked === undefined || !(await listChangedEntries(git, tree, untracked)).some(isPresent);
}
