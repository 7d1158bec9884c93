import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { parseSettings, type GitSetting } from './config-snapshot.ts';
import { FATAL_EXIT, Git } from './git.ts';

// Queries on a pane's working directory, whose git config the pane may have modified.

/** Returns the git directory that all worktrees of the repository at `cwd` share, or undefined outside a repository. */
export function findCommonGitDir(cwd: string, env: Environment): Promise<string | undefined> {
  return Git.inDirectory(cwd, env).queryText(['rev-parse', '--path-format=absolute', '--git-common-dir'], [FATAL_EXIT]);
}

/** Returns the filter keys that the repository's config adds to the user's global and system config. */
export async function listRepositoryFilters(cwd: string, env: Environment): Promise<string[]> {
  const git = Git.inDirectory(cwd, env);
  const listing = await git.queryText(['config', '--show-scope', '-z', '--get-regexp', '^filter\\.']);
  const settings = parseSettings(Buffer.from(listing ?? ''));
  const isUserScope = ({ scope }: GitSetting): boolean => scope === 'global' || scope === 'system';
  const userSettings = new Set(settings.filter(isUserScope).map(({ key, value }) => `${key}=${value}`));
  return settings.filter(({ key, value }) => !userSettings.has(`${key}=${value}`)).map(({ key }) => key);
}

/** Disables all filters and all fetch protocols, so that git runs no command from the repository's config. */
async function disableConfigCommands(git: Git): Promise<Git> {
  const listing = await git.queryText(['config', '--name-only', '-z', '--get-regexp', '^filter\\.']);
  const keys = listing?.split('\0').filter(Boolean) ?? [];
  const overrides = keys.flatMap((key, index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, ''],
  ]);
  return git.withEnv({
    ...Object.fromEntries(overrides),
    GIT_CONFIG_COUNT: `${keys.length}`,
    GIT_ALLOW_PROTOCOL: 'none',
  });
}

/** Returns the uncommitted files of the checkout that were deleted, or were written after `since` (ms). */
export async function listFilesChangedSince(cwd: string, since: number, env: Environment): Promise<string[]> {
  const root = await Git.inDirectory(cwd, env).queryText(['rev-parse', '--show-toplevel'], [FATAL_EXIT]);
  if (root === undefined) return [];
  const git = await disableConfigCommands(Git.inDirectory(cwd, env));
  const flags = ['--porcelain', '-z', '--no-renames', '--ignore-submodules=all', '--untracked-files=all'];
  const paths = (await git.readText(['status', ...flags])).split('\0').flatMap((entry) => entry.slice(3) || []);
  return paths.filter((path) => (lstatSync(join(root, path), { throwIfNoEntry: false })?.ctimeMs ?? since) >= since);
}
