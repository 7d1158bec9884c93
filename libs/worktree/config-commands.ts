import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { isUserSetting, listSettings, type GitSetting, decodeLatin1, isCommandSetting } from './config-snapshot.ts';
import { Git, type GitLocation } from './git.ts';
import { isDirectory } from './admin-directory.ts';

/** A submodule's name may contain slashes, and its own submodules are under its `modules` directory. */
function listSubmoduleConfigs(directory: string): string[] {
  if (!isDirectory(directory)) return [];
  if (existsSync(join(directory, 'HEAD')))
    return [join(directory, 'config'), ...listSubmoduleConfigs(join(directory, 'modules'))];
  return readdirSync(directory).flatMap((name) => listSubmoduleConfigs(join(directory, name)));
}

/**
 * Returns the commands in `settings` and in the submodules' configs as `key = value`. `personal` are from the user's
 * config, and `own` from the repository's.
 */
export async function listConfigCommands(
  repo: GitLocation,
  settings: GitSetting[],
  env: Environment,
): Promise<Record<'personal' | 'own', string[]>> {
  const git = Git.inDirectory(repo.root, env);
  const files = listSubmoduleConfigs(join(repo.gitDir, 'modules')).filter(existsSync);
  const submoduleSettings = await Promise.all(files.map((file) => listSettings(git, ['--file', file])));
  const formatCommands = (selected: GitSetting[]): string[] =>
    selected.filter(isCommandSetting).map(({ key, value }) => decodeLatin1(`${key} = ${value}`));
  return {
    personal: formatCommands(settings.filter(isUserSetting)),
    own: formatCommands([...settings.filter((each) => !isUserSetting(each)), ...submoduleSettings.flat()]),
  };
}
