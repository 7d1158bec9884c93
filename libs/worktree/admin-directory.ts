import { existsSync, lstatSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';

/** Longer than any path. */
const MAX_LINK_BYTES = 8192;

/** A file in an attempt's admin directory. It identifies the attempt after the worktree is moved. */
const ATTEMPT_MARKER = 'fleet-attempt';

/** Where fleet created an attempt's worktree, and on which branch. */
export interface AttemptLocation {
  path: string;
  branch: string;
}

/**
 * Returns the content of one of git's small files without the final newline, or ''. Reads only regular files, because
 * an agent could create a FIFO that blocks the reader.
 */
export function readSmallFile(file: string): string {
  try {
    const stat = lstatSync(file);
    return stat.isFile() && stat.size < MAX_LINK_BYTES ? readFileSync(file, 'utf8').replace(/\r?\n$/, '') : '';
  } catch {
    return '';
  }
}

export function isLinkedToWorktree(adminDirectory: string, worktree: string): boolean {
  return resolve(adminDirectory, readSmallFile(join(adminDirectory, 'gitdir'))) === join(worktree, '.git');
}

/** Git stores real paths. The last component is not resolved, because an agent could replace it with a symlink. */
function resolveParentPath(path: string): string {
  try {
    return join(realpathSync(dirname(path)), basename(path));
  } catch {
    return path;
  }
}

/** Identifies a directory across renames. The birth time distinguishes two directories that reuse one inode. */
export function getFileId(path: string): string | undefined {
  try {
    const { ino, birthtimeNs } = statSync(path, { bigint: true });
    return `${ino}-${birthtimeNs}`;
  } catch {
    return undefined;
  }
}

/** The git directory that the `.git` file in `directory` names. Undefined if there is no such file. */
export function readGitLink(directory: string): string | undefined {
  const target = /^gitdir: (.+)/s.exec(readSmallFile(join(directory, '.git')))?.[1];
  return target && resolve(resolveParentPath(directory), target);
}

export function listAdminDirectories(gitDir: string): string[] {
  const adminRoot = join(gitDir, 'worktrees');
  return isDirectory(adminRoot) ? readdirSync(adminRoot).map((name) => join(adminRoot, name)) : [];
}

/** Returns the admin directory that names `path` as its worktree, regardless of what is at that path now. */
export function findAdminDirectoryByPath(gitDir: string, path: string): string | undefined {
  const worktree = resolveParentPath(path);
  const linkedDirectory = join(gitDir, 'worktrees', basename(readSmallFile(join(path, '.git'))));
  return isLinkedToWorktree(linkedDirectory, worktree)
    ? linkedDirectory
    : listAdminDirectories(gitDir).find((adminDirectory) => isLinkedToWorktree(adminDirectory, worktree));
}

/** Records the attempt's branch and the worktree's file id in the admin directory of a new worktree. */
export async function writeAttemptMarker(gitDir: string, { path, branch }: AttemptLocation): Promise<void> {
  const adminDirectory = findAdminDirectoryByPath(gitDir, path);
  if (adminDirectory) await writeFile(join(adminDirectory, ATTEMPT_MARKER), `${getFileId(path)} ${branch}\n`);
}

function readAttemptMarker(adminDirectory: string): { fileId?: string; branch?: string } {
  const [, fileId, branch] = /^(\S+) (.+)$/.exec(readSmallFile(join(adminDirectory, ATTEMPT_MARKER))) ?? [];
  return { fileId, branch };
}

/** Returns the attempt's admin directory, even if `git worktree move` has changed the worktree's path. */
export function findAdminDirectoryByBranch(gitDir: string, { path, branch }: AttemptLocation): string | undefined {
  // Release 0.1.0 wrote no marker. Git names the admin directory after the worktree, with a numeric suffix if that name
  // is in use.
  const isUnmarkedMatch = (adminDirectory: string): boolean =>
    basename(adminDirectory).startsWith(basename(path)) &&
    readSmallFile(join(adminDirectory, 'HEAD')) === `ref: refs/heads/${branch}`;
  return listAdminDirectories(gitDir).find((adminDirectory) => {
    const markedBranch = readAttemptMarker(adminDirectory).branch;
    return markedBranch === undefined ? isUnmarkedMatch(adminDirectory) : markedBranch === branch;
  });
}

/**
 * Returns the worktree's admin directory: the directory under `worktrees` in `gitDir` that holds its HEAD and index.
 * The search starts from the repository, because the agent may have removed or replaced `.git` in its worktree. Returns
 * undefined if an unrelated directory has replaced the worktree.
 */
export function findAdminDirectory(gitDir: string, path: string): string | undefined {
  const adminDirectory = findAdminDirectoryByPath(gitDir, path);
  if (!adminDirectory || !existsSync(path) || basename(readGitLink(path) ?? '') === basename(adminDirectory))
    return adminDirectory;
  const { fileId } = readAttemptMarker(adminDirectory);
  return fileId === undefined || fileId === getFileId(path) ? adminDirectory : undefined;
}

/** Returns the new path of the attempt's worktree, if `git worktree move` or `git worktree repair` has changed it. */
export function findMovedWorktree(gitDir: string, attempt: AttemptLocation): string | undefined {
  const adminDirectory = findAdminDirectoryByPath(gitDir, attempt.path)
    ? undefined
    : findAdminDirectoryByBranch(gitDir, attempt);
  if (!adminDirectory) return undefined;
  const path = dirname(resolve(adminDirectory, readSmallFile(join(adminDirectory, 'gitdir'))));
  // An agent can write any path into its admin directory, but cannot create a `.git` file in a directory that is
  // read-only for it.
  const link = readGitLink(path);
  const isLinked =
    link !== undefined &&
    (link === adminDirectory || (basename(link) === basename(adminDirectory) && !existsSync(link)));
  return isLinked && isDirectory(path) ? path : undefined;
}

/** Whether `root` still is a checkout of `gitDir`, or that directory itself. */
export function isCheckoutOf({ root, gitDir }: { root: string; gitDir: string }): boolean {
  const rootId = getFileId(root);
  if (rootId === undefined) return false;
  const target = readGitLink(root) ?? join(root, '.git');
  if (root === gitDir || target === gitDir) return true;
  const gitDirId = getFileId(gitDir);
  if (existsSync(target)) return [target, dirname(dirname(target))].some((path) => getFileId(path) === gitDirId);
  // A checkout has no `.git` only if core.worktree names it.
  const configured = /^\s*worktree = (.+)$/m.exec(readSmallFile(join(gitDir, 'config')))?.[1];
  return configured !== undefined && getFileId(resolve(gitDir, configured)) === rootId;
}

/** False for a symlink to a directory. */
export function isDirectory(path: string | Buffer): boolean {
  try {
    return lstatSync(path).isDirectory();
  } catch {
    return false;
  }
}
