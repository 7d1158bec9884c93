import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, mkdir, readdir, rename, rm, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { grantOwnerAccess, moveEntry, statWithin } from './files.ts';
import { Git } from './git.ts';
import { publishRefs } from './object-store.ts';
import { getRestoredRef, getSavedRef } from './refs.ts';
import { toDiskPath, type RawPath } from './parse-output.ts';
import {
  getTrashFilesPath,
  hasCompleteTrashCopy,
  moveUnreadableToTrash,
  archiveWorktree,
  removeBranch,
  removeAdminDirectory,
  type ArchiveOptions,
} from './archive-worktree.ts';
import { removeDirectories } from './remove-directories.ts';
import type { Repository } from './repository.ts';
import { isCheckedOut, readSavedState, type SavedState } from './saved-state.ts';
import { WORKTREE_STASH, pushStash } from './stash.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import { findMovedWorktree, isDirectory, findAdminDirectory } from './admin-directory.ts';

/** Creates the branch at `head`, and a worktree on it with the files of `commit`. */
type CreateWorktree = (commits: { head: string; commit: string }) => Promise<unknown>;

/** While this marker file exists, the worktree is incomplete. */
const getIncompleteMarkerPath = (trash: string): string => join(trash, 'half-made');

/** Whether `restoreWorktree` was interrupted. It must complete before the worktree can be archived again. */
export function isRestoreInProgress({ path, trash }: ArchiveOptions): boolean {
  return existsSync(getIncompleteMarkerPath(trash)) || (existsSync(path) && existsSync(getTrashFilesPath(trash)));
}

/**
 * Moves the files in the trash over those that git has checked out. A nested repository replaces its whole directory.
 * Directories keep the mode that they have in the trash.
 */
async function moveFilesFromTrash(trash: string, to: string, directory = ''): Promise<void> {
  const from = getTrashFilesPath(trash);
  for (const name of await readdir(toDiskPath(from, directory as RawPath), 'latin1')) {
    const path = `${directory}${name}` as RawPath;
    if (path === '.git') continue;
    const [source, target] = [toDiskPath(from, path), toDiskPath(to, path)];
    const mode = await grantOwnerAccess(source);
    if (mode !== undefined && isDirectory(target) && !statWithin(from, `${path}/.git` as RawPath)) {
      await grantOwnerAccess(target);
      await moveFilesFromTrash(trash, to, `${path}/`);
      await rmdir(source);
    } else {
      // The replaced entry is deleted with the rest of the trash.
      if (statWithin(to, path)) await moveEntry(target, join(trash, `replaced-${randomUUID()}`));
      await rename(source, target);
    }
    if (mode !== undefined) await chmod(target, mode);
  }
}

/** Restores the stash, HEAD and the branch tip. Expects a new worktree on its own branch at the saved HEAD commit. */
async function restoreRefs(repo: Repository, { path, branch, env }: ArchiveOptions, saved: SavedState): Promise<void> {
  const { head, checkedOut, branchTip, stash } = saved;
  const [git, branchRef] = [Git.inWorktree(repo, path, env), `refs/heads/${branch}`];
  for (const entry of stash.toReversed()) await pushStash(git, WORKTREE_STASH, entry);
  if (checkedOut === branchRef) return;
  const canCheckOut =
    checkedOut !== null &&
    (await git.resolveRef(checkedOut)) === head &&
    !(await isCheckedOut(Git.forWorktreeAdmin(repo, env), checkedOut));
  await git.run(canCheckOut ? ['symbolic-ref', 'HEAD', checkedOut] : ['update-ref', '--no-deref', 'HEAD', head]);
  if (branchTip) await git.run(['update-ref', branchRef, branchTip]);
}

async function recreateWorktree(
  repo: Repository,
  attempt: ArchiveOptions,
  saved: SavedState,
  createWorktree: CreateWorktree,
): Promise<void> {
  const { path, trash, branch, env } = attempt;
  if (existsSync(getIncompleteMarkerPath(trash))) {
    // The incomplete worktree is preserved, because someone may have worked in it.
    await moveUnreadableToTrash({ ...attempt, trash: `${trash}.${Date.now()}` });
    await removeAdminDirectory(repo, path);
    await removeBranch(repo, attempt, saved.head);
  }
  await removeBranch(repo, attempt, saved.branchTip);
  if (await Git.inStore(repo, env).resolveRef(`refs/heads/${branch}`)) {
    const hint = `Rename it with \`git branch -m ${branch} NAME\`, then run the command again.`;
    throw new FleetError('name_in_use', `the branch ${branch} is in use`, hint);
  }
  await mkdir(trash, { recursive: true, mode: 0o700 });
  await writeFile(getIncompleteMarkerPath(trash), '', { flush: true });
  await createWorktree(saved);
  await restoreRefs(repo, attempt, saved);
  await rm(getIncompleteMarkerPath(trash));
}

/**
 * Restores a worktree that was moved to the trash while its repository was missing, so that no state was saved. `repo`
 * is undefined if the repository is still missing.
 */
export async function restoreUnsavedWorktree(repo: Repository | undefined, attempt: ArchiveOptions): Promise<void> {
  const { path, trash, ref, env } = attempt;
  if (existsSync(path) || !hasCompleteTrashCopy(trash)) return;
  if (repo && (await readSavedState(Git.inStore(repo, env), ref))) return;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await moveEntry(getTrashFilesPath(trash), path);
  await removeDirectories(trash);
}

/** Saves the branch and the last snapshot of a worktree whose directory and saved state are both missing. */
async function archiveMissingWorktree(repo: Repository, attempt: ArchiveOptions): Promise<void> {
  const { path, trash, branch, ref, env } = attempt;
  const store = Git.inStore(repo, env);
  if ((await store.resolveRef(ref)) || (await store.resolveRef(`refs/heads/${branch}`)))
    return archiveWorktree(repo, attempt);
  const hint = existsSync(getTrashFilesPath(trash))
    ? `The files that it changed are in ${getTrashFilesPath(trash)}.`
    : '`git fsck --lost-found` may still find its commits.';
  throw new FleetError('not_found', `${path}, the branch ${branch} and ${getSavedRef(ref)} are all missing`, hint);
}

/** Reverts `archiveWorktree`, even an interrupted one. If this call is interrupted, a second call completes it. */
export async function restoreWorktree(
  repo: Repository,
  attempt: ArchiveOptions,
  createWorktree: CreateWorktree,
): Promise<void> {
  const { trash, ref, env } = attempt;
  const store = Git.inStore(repo, env);
  const path = findMovedWorktree(repo.gitDir, attempt) ?? attempt.path;
  const isMissing = !existsSync(path) || existsSync(getIncompleteMarkerPath(trash));
  if (isMissing && !isRestoreInProgress(attempt)) {
    await ((await readSavedState(store, ref)) ? archiveWorktree : archiveMissingWorktree)(repo, attempt);
  }
  if (!isMissing && !findAdminDirectory(repo.gitDir, path)) {
    const hint = 'Move that directory away, then run the command again.';
    throw new FleetError('name_in_use', `${path} is not the attempt's worktree`, hint);
  }
  const saved = await readSavedState(store, ref);
  if (!saved) return;
  await runSerialized(join(repo.gitDir, ref), async () => {
    if (isMissing) await recreateWorktree(repo, attempt, saved, createWorktree);
    if (isDirectory(getTrashFilesPath(trash))) await moveFilesFromTrash(trash, path);
    // A repository that an agent created in place of `.git` cannot be restored, so it stays in the trash under another
    // name.
    if (isDirectory(join(getTrashFilesPath(trash), '.git')))
      await rename(trash, `${trash}.${saved.commit.slice(0, 8)}`);
    await removeDirectories(trash);
    await publishRefs(store, { gitDir: repo.gitDir, commits: [saved.commit], reachable: [attempt.base.commit] }, () =>
      store.updateRefs([`update ${getRestoredRef(ref)} ${saved.commit}`, `delete ${getSavedRef(ref)}`]),
    );
  });
}
