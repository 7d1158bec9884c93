import { existsSync, readFileSync } from 'node:fs';
import { cp, mkdir, rename, rm, rmdir, unlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { FleetError } from '#protocol/errors';
import { listChangedEntries } from './commits.ts';
import { forEachFile, grantOwnerAccess, moveEntry, removeEmptyDirectories, statWithin } from './files.ts';
import { Git, KEY_NOT_SET_EXIT } from './git.ts';
import { listNestedRepositories } from './nested.ts';
import { withDiscardedObjects } from './object-store.ts';
import { type Attempt, readWorkingTree, snapshotAttempt } from './snapshot.ts';
import { listParentPaths, joinWithNul, toDiskPath, parsePaths, type RawPath } from './parse-output.ts';
import { removeDirectories } from './remove-directories.ts';
import type { Repository } from './repository.ts';
import { isCheckedOut, readSavedState, saveState } from './saved-state.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import {
  findMovedWorktree,
  findAdminDirectoryByPath,
  isDirectory,
  readGitLink,
  findAdminDirectory,
} from './admin-directory.ts';

export interface ArchiveOptions extends Attempt {
  base: { head: string; commit: string };
  /** The attempt's directory in the trash, on the same file system as the worktree. */
  trash: string;
}

const manifestSchema = z.object({
  at: z.int(),
  nested: z.array(z.object({ path: z.string(), gitDir: z.string(), hasWork: z.boolean() })),
  /** Set if git could not read the worktree, so that no file may be deleted from this copy. */
  isWhole: z.boolean().optional(),
});
export type TrashManifest = z.infer<typeof manifestSchema>;
type WorktreeDescription = Omit<TrashManifest, 'at'>;

/** The `nested` value for a worktree that git could not read. */
const UNREADABLE_WORKTREE: TrashManifest['nested'] = [{ path: '.', gitDir: '', hasWork: true }];

export const getTrashFilesPath = (trash: string): string => join(trash, 'files');

export function readTrashManifest(trash: string): TrashManifest | undefined {
  const file = join(trash, 'label.json');
  return existsSync(file) ? manifestSchema.parse(JSON.parse(readFileSync(file, 'utf8'))) : undefined;
}

/** Returns the paths of the nested repositories that have changes. `.` is the worktree itself. */
export function listRepositoriesWithWork({ nested }: Pick<TrashManifest, 'nested'> = { nested: [] }): string[] {
  return nested.flatMap(({ path, hasWork }) => (hasWork ? path : []));
}

async function moveToTrash({ path, trash }: ArchiveOptions, manifest: WorktreeDescription): Promise<void> {
  await mkdir(trash, { recursive: true, mode: 0o700 });
  await writeFile(join(trash, 'label.new'), JSON.stringify({ at: Date.now(), ...manifest }), { flush: true });
  await rename(join(trash, 'label.new'), join(trash, 'label.json'));
  await moveEntry(path, getTrashFilesPath(trash));
}

/** Moves a worktree that git cannot read to the trash, where it never expires. */
export async function moveUnreadableToTrash(attempt: ArchiveOptions): Promise<void> {
  const { path, trash } = attempt;
  if (!existsSync(path)) return;
  // The trash already has this worktree, and a new directory was created at its path.
  const target = existsSync(getTrashFilesPath(trash)) ? `${trash}.${Date.now()}` : trash;
  await moveToTrash({ ...attempt, trash: target }, { nested: UNREADABLE_WORKTREE, isWhole: true });
  await rmdir(dirname(path)).catch(() => {});
}

/** Whether the trash holds a complete worktree. Release 0.1.0 did not write `isWhole`, but left the `.git` file there. */
export function hasCompleteTrashCopy(trash: string): boolean {
  const manifest = readTrashManifest(trash);
  if (!manifest?.nested.some(({ path }) => path === '.') || !existsSync(getTrashFilesPath(trash))) return false;
  return manifest.isWhole ?? readGitLink(getTrashFilesPath(trash)) !== undefined;
}

/** Git skips such a directory with a warning, so the files in it are in no snapshot. */
async function hasUnreadableDirectory(git: Git): Promise<boolean> {
  const { stderr } = await git.runAllowingCodes(['ls-files', '-z', '--others', '--exclude-standard'], []);
  return stderr.includes('Permission denied');
}

/** Copies the git directory of each submodule out of the worktree's admin directory, which is about to be deleted. */
async function embedSubmodules(git: Git, { trash }: ArchiveOptions, adminDirectory: string): Promise<void> {
  for (const { path, gitDir } of readTrashManifest(trash)?.nested ?? []) {
    if (!gitDir.startsWith(`${adminDirectory}/`)) continue;
    const embeddedGitDir = join(getTrashFilesPath(trash), path, '.git');
    await removeDirectories(embeddedGitDir);
    await cp(gitDir, embeddedGitDir, { recursive: true, verbatimSymlinks: true });
    const config = join(embeddedGitDir, 'config');
    await git.runAllowingCodes(['config', '--file', config, '--unset', 'core.worktree'], [KEY_NOT_SET_EXIT]);
  }
}

/** Excludes paths with a filter, which may store less than the file contains, as nbstripout does. LFS is lossless. */
async function excludeFilteredPaths(git: Git, paths: RawPath[]): Promise<RawPath[]> {
  const input = joinWithNul(paths);
  const fields = parsePaths(await git.run(['check-attr', '--cached', '-z', '--stdin', 'filter'], { input }));
  return paths.filter((_, index) => ['unspecified', 'unset', 'lfs'].includes(fields[3 * index + 2] ?? ''));
}

/** Deletes the files that equal the base. They are compared again in the trash, where no process writes to them. */
async function deleteUnchangedFiles(git: Git, attempt: ArchiveOptions): Promise<void> {
  const { base } = attempt;
  const changed = await listChangedEntries(git, base.commit, await readWorkingTree(git, attempt));
  const differing = new Set(changed.map(({ path }) => path));
  // Git does not check the paths that a sparse checkout omits, so a parent of one may be a symlink.
  const directories = new Map<RawPath | undefined, boolean>([[undefined, true]]);
  const hasNoSymlinkParent = (path: RawPath): boolean => {
    const directory = listParentPaths(path).at(-1);
    if (directory && !directories.has(directory))
      directories.set(directory, statWithin(git.cwd, directory)?.isDirectory() === true);
    return directories.get(directory) === true;
  };
  const all = parsePaths(await git.run(['ls-tree', '-r', '-z', '--name-only', base.commit]));
  const candidates = all.filter((path) => !differing.has(path) && hasNoSymlinkParent(path));
  const unchangedPaths = await excludeFilteredPaths(git, candidates);
  // A file that cannot be deleted now is deleted when the trash expires.
  await forEachFile(unchangedPaths, (path) => unlink(toDiskPath(git.cwd, path)).catch(() => {}));
  await removeEmptyDirectories(git.cwd, unchangedPaths);
}

/**
 * Renames the directory first, so that git never sees an incomplete one, and a retry never deletes a newer one with the
 * same name.
 */
export function removeAdminDirectory({ gitDir }: Repository, path: string): Promise<void> {
  return runSerialized(gitDir, async () => {
    const adminDirectory = findAdminDirectoryByPath(gitDir, path);
    const deletionPath = join(gitDir, 'fleet-removed-worktree');
    await rm(deletionPath, { recursive: true, force: true });
    if (adminDirectory) await rename(adminDirectory, deletionPath);
    await rm(deletionPath, { recursive: true, force: true });
  });
}

/** Deletes the attempt's branch, unless the user has checked it out or moved it away from `tip`. */
export async function removeBranch(repo: Repository, { branch, env }: Attempt, tip: string | null): Promise<void> {
  const [store, ref] = [Git.inStore(repo, env), `refs/heads/${branch}`];
  await runSerialized(repo.gitDir, async () => {
    if (tip === null || (await store.resolveRef(ref)) !== tip) return;
    if (!(await isCheckedOut(Git.forWorktreeAdmin(repo, env), ref))) await store.run(['update-ref', '-d', ref, tip]);
  });
}

async function saveAttempt(repo: Repository, attempt: ArchiveOptions): Promise<void> {
  const { path, ref, branch, base, env } = attempt;
  const [store, adminDirectory] = [Git.inStore(repo, env), findAdminDirectory(repo.gitDir, path)];
  const snapshot = await snapshotAttempt(repo, attempt).catch((error: unknown) => {
    if (existsSync(path) || FleetError.from(error).code !== 'not_found') throw error;
    return base.commit;
  });
  const worktreeGit = adminDirectory === undefined ? undefined : store.withEnv({ GIT_DIR: adminDirectory });
  await saveState(store, repo.gitDir, { ref, branch, snapshot, start: base.head, worktreeGit });
}

async function describeWorktree(repo: Repository, { path, base, env }: ArchiveOptions): Promise<WorktreeDescription> {
  const git = Git.inWorktree(repo, path, env);
  const [nested, isWhole] = await Promise.all([
    listNestedRepositories(git, base.commit, env),
    hasUnreadableDirectory(git),
  ]);
  return { nested: isWhole || isDirectory(join(path, '.git')) ? [...UNREADABLE_WORKTREE, ...nested] : nested, isWhole };
}

/**
 * Saves an attempt whose processes have exited, and removes its worktree and branch. The progress is derived from the
 * state on disk, so a second call completes an interrupted one. Nothing is deleted before the worktree is in the trash.
 * A worktree that the user has moved out of fleet's directory is saved but not removed.
 */
export async function archiveWorktree(repo: Repository, attempt: ArchiveOptions): Promise<void> {
  const { path, ref, trash, env } = attempt;
  const movedPath = findMovedWorktree(repo.gitDir, attempt);
  if (movedPath) return saveAttempt(repo, { ...attempt, path: movedPath });
  await grantOwnerAccess(path);
  const adminDirectory = findAdminDirectory(repo.gitDir, path);
  if (!(adminDirectory && isDirectory(path))) await moveUnreadableToTrash(attempt);
  if (!existsSync(repo.gitDir)) return;

  const store = Git.inStore(repo, env);
  if (existsSync(path) || !(await readSavedState(store, ref))) await saveAttempt(repo, attempt);
  if (existsSync(path)) {
    const manifest = await describeWorktree(repo, attempt);
    // Serialized with snapshots, which would otherwise read the directory while it is being emptied.
    await runSerialized(join(repo.gitDir, ref), () => moveToTrash(attempt, manifest));
  }
  const trashFiles = getTrashFilesPath(trash);
  if (adminDirectory && isDirectory(trashFiles)) {
    await embedSubmodules(store, attempt, adminDirectory);
    if (!hasCompleteTrashCopy(trash)) {
      const git = store.withEnv({ GIT_DIR: adminDirectory }).withWorkTree(trashFiles);
      await withDiscardedObjects(repo.gitDir, env, (variables) =>
        deleteUnchangedFiles(git.withEnv(variables), attempt),
      );
    }
    const link = join(trashFiles, '.git');
    if (!isDirectory(link)) await rm(link, { force: true });
  }
  await removeAdminDirectory(repo, path);
  await removeBranch(repo, attempt, (await readSavedState(store, ref))?.branchTip ?? null);
  await rmdir(dirname(path)).catch(() => {});
}
