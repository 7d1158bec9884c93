import { existsSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { type Base, type BaseCommits, readBase } from './base.ts';
import { copyGitFile, initWithAlternates } from './alternates.ts';
import { Git, type GitLocation } from './git.ts';
import { enableLfs, usesLfs } from './lfs.ts';
import { openRepository } from './repository.ts';
import { checkOutBase } from './worktrees.ts';
import { prefixPaths } from './nested.ts';

/** A submodule that is checked out, with a base of its own. */
export interface Submodule extends BaseCommits {
  /** Relative to the root of the outermost repository. */
  path: string;
  /** The git directory that has its objects. */
  gitDir: string;
}

interface ReadOptions {
  fan: string;
  /** Whether to include each submodule's uncommitted changes, and not only its recorded commit. */
  withChanges: boolean;
  /** Each submodule has its own config, which an agent may have written. */
  snapshotSubmoduleConfig: (submodule: GitLocation) => Promise<GitLocation>;
  env: Environment;
}

async function listGitlinks(git: Git, commit: string): Promise<{ path: string; id: string }[]> {
  if (!(await git.resolveRef(`${commit}:.gitmodules`))) return [];
  const listing = await git.readText(['ls-tree', '-r', '-d', '-z', commit]);
  const entries = listing.matchAll(/(?<=^|\0)160000 commit (\w+)\t([^\0]+)/g);
  return Array.from(entries, ([, id = '', path = '']) => ({ path, id }));
}

/** Returns the checked-out submodules, outermost first. Any other submodule stays an empty directory. */
export async function readSubmodules(
  outer: GitLocation,
  commit: string,
  options: ReadOptions,
): Promise<(Submodule & Base)[]> {
  const { fan, withChanges, snapshotSubmoduleConfig, env } = options;
  const found: (Submodule & Base)[] = [];
  for (const { path, id } of await listGitlinks(Git.inCheckout(outer, env), commit)) {
    const directory = join(outer.root, path);
    if (!existsSync(join(directory, '.git'))) continue;
    const { gitDir } = await openRepository(directory, env);
    const submodule = await snapshotSubmoduleConfig({ root: directory, gitDir });
    const git = Git.inCheckout(submodule, env);
    if (!(await git.resolveRef(`${id}^{commit}`))) {
      const message = `the submodule ${directory} lacks the commit ${id.slice(0, 7)}, which the base records`;
      throw new FleetError('not_found', message, 'Run `git fetch` in it, then run the command again.');
    }
    const includesChanges = withChanges && (await git.resolveRef('HEAD')) === id;
    const base = await readBase(submodule, { fan, ref: includesChanges ? undefined : id, env });
    const inner = await readSubmodules(submodule, base.commit, options);
    found.push({ ...base, path, gitDir }, ...prefixPaths(path, inner));
  }
  return found;
}

/** Creates each submodule as a separate repository, which is not registered in the user's repository. */
export async function checkOutSubmodules(
  repo: GitLocation,
  worktreeRoot: string,
  submodules: Submodule[],
  env: Environment,
): Promise<void> {
  for (const { path, gitDir, head, commit } of submodules) {
    const directory = join(worktreeRoot, path);
    const ownGitDir = join(directory, '.git');
    // An attempt may have removed the directory, and a sparse checkout may omit it.
    if (!existsSync(directory) || existsSync(ownGitDir)) continue;
    // An attempt may also have replaced it with a symlink to any directory.
    if (realpathSync(directory) !== join(realpathSync(worktreeRoot), path)) continue;
    const git = Git.inNewRepository(repo, directory, env);
    await initWithAlternates(git, gitDir, head);
    await copyGitFile(gitDir, ownGitDir, 'info/exclude');
    // LFS finds its objects next to the alternate object directory.
    if (existsSync(join(gitDir, 'lfs/objects')) && (await usesLfs(git, commit))) await enableLfs(git);
    await checkOutBase(git, { head, commit });
  }
}
