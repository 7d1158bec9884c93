import { existsSync, realpathSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { Git } from './git.ts';
import type { Repository } from './repository.ts';
import { withTemporaryDirectory } from './temporary-directory.ts';
import { runSerialized } from '#protocol/keyed-mutex';
import {
  type AttemptLocation,
  findMovedWorktree,
  findAdminDirectoryByBranch,
  findAdminDirectoryByPath,
  isDirectory,
  readSmallFile,
  isLinkedToWorktree,
  readGitLink,
  writeAttemptMarker,
} from './admin-directory.ts';

interface ReconnectOptions extends AttemptLocation {
  /** Where `branch` starts if the repository does not have it. */
  head: string;
  submodules: { path: string; gitDir: string }[];
  env: Environment;
}

/** Never follows a symbolic link, which an agent may have put at `file`. */
async function replaceLine(file: string, line: string): Promise<void> {
  await rm(file, { force: true });
  await writeFile(file, `${line}\n`, { flag: 'wx' });
}

/** Creates an admin directory on the attempt's branch, for a temporary path. Reads and writes no worktree file. */
async function createAdminDirectory(
  repo: Repository,
  { path, branch, head, env }: ReconnectOptions,
): Promise<string | undefined> {
  const [store, adminGit] = [Git.inStore(repo, env), Git.forWorktreeAdmin(repo, env)];
  // Without its index, the files that a sparse checkout omits would count as deleted.
  if ((await store.queryText(['config', '--type=bool', 'core.sparseCheckout'])) === 'true') return undefined;
  const ref = `refs/heads/${branch}`;
  if (!(await store.resolveRef(ref))) await store.run(['update-ref', ref, head, '']);
  return withTemporaryDirectory('fleet-worktree-', async (directory) => {
    const tempPath = join(directory, basename(path));
    await adminGit.run(['worktree', 'add', '--quiet', '--no-checkout', '--', tempPath, branch]);
    await Git.inWorktree(repo, tempPath, env).run(['read-tree', 'HEAD']);
    return findAdminDirectoryByPath(repo.gitDir, tempPath);
  });
}

/** A submodule in a worktree refers to the objects of the checkout's submodule by an absolute path. */
async function repairAlternates(worktree: string, submodules: ReconnectOptions['submodules']): Promise<void> {
  for (const { path, gitDir } of submodules) {
    const file = join(realpathSync(worktree), path, '.git/objects/info/alternates');
    const [recorded, expected] = [readSmallFile(file), join(gitDir, 'objects')];
    const isBroken = recorded !== '' && !existsSync(recorded) && existsSync(expected);
    if (isBroken && realpathSync(dirname(file)) === dirname(file)) await replaceLine(file, expected);
  }
}

/**
 * Repairs an attempt's worktree after the repository has moved or has lost the worktree's admin directory. Returns
 * whether a repair was made. A new admin directory has none of the old one's staged changes, stash or config.
 */
export function reconnectWorktree(repo: Repository, attempt: ReconnectOptions): Promise<boolean> {
  const { gitDir } = repo;
  const path = findMovedWorktree(gitDir, attempt) ?? attempt.path;
  const isDisconnected = (): boolean => {
    const link = readGitLink(path);
    return link !== undefined && !isLinkedToWorktree(link, join(realpathSync(dirname(path)), basename(path)));
  };
  const repairLinks = async (): Promise<boolean> => {
    if (!isDisconnected()) return false;
    const adminDirectory =
      findAdminDirectoryByPath(gitDir, path) ??
      findAdminDirectoryByBranch(gitDir, attempt) ??
      (await createAdminDirectory(repo, attempt));
    if (!adminDirectory) return false;
    await replaceLine(join(adminDirectory, 'gitdir'), join(realpathSync(path), '.git'));
    await replaceLine(join(path, '.git'), `gitdir: ${adminDirectory}`);
    await writeAttemptMarker(gitDir, { path, branch: attempt.branch });
    return true;
  };
  if (!isDirectory(path)) return Promise.resolve(false);
  return repairAlternates(path, attempt.submodules).then(() => isDisconnected() && runSerialized(gitDir, repairLinks));
}
