// By convention, a filter stores its keys or objects in the git directory under its own name: git-crypt, crypt, fat.
import { existsSync } from 'node:fs';
import { cp, readdir, readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import type { GitLocation } from './git.ts';
import { findAdminDirectory } from './admin-directory.ts';

/** Directories of git and of LFS, which a filter's name may equal by chance. See gitrepository-layout(5). */
const RESERVED = /^(branches|common|hooks|info|lfs|logs|modules|objects|refs|reftable|remotes|sequencer|worktrees)$/;

/** Returns the names of the directories in `gitDir` that belong to the filters in `config`, from `formatSettings`. */
export async function listFilterDirectories(gitDir: string, config: Buffer): Promise<string[]> {
  const filters = Array.from(config.toString().matchAll(/^\[filter "(.+)"\]$/gm), ([, name = '']) => name);
  const entries = await readdir(gitDir, { withFileTypes: true }).catch(() => []);
  const names = entries.filter((entry) => entry.isDirectory() && !RESERVED.test(entry.name)).map(({ name }) => name);
  // git-crypt calls the filter of a named key git-crypt-NAME.
  return names.filter((name) => filters.some((filter) => `${filter}-`.startsWith(`${name}-`)));
}

/**
 * Links or copies the filters' directories into the worktree's admin directory, where filters run by the agent's git
 * look for them.
 */
export async function shareFilterState({ root, gitDir, settings }: GitLocation, worktree: string): Promise<void> {
  const adminDirectory = findAdminDirectory(gitDir, worktree);
  if (settings === undefined || adminDirectory === undefined) return;
  const config = await readFile(join(settings, 'config'));
  for (const source of new Set([findAdminDirectory(gitDir, root) ?? gitDir, gitDir])) {
    for (const name of await listFilterDirectories(source, config)) {
      if (existsSync(join(adminDirectory, name))) continue;
      // Copied, because `git-crypt lock` deletes the key, and through a symlink it would delete the user's only copy.
      if (name === 'git-crypt') await cp(join(source, name), join(adminDirectory, name), { recursive: true });
      else await symlink(join(source, name), join(adminDirectory, name));
    }
  }
}
