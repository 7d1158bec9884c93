import { mkdirSync, realpathSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import { findGuardDirectory, formatGuardParameters } from '#worktree/guard';
import { buildGitWrapper, WRAPPER_DIRECTORY } from '#worktree/worktree-stash';
import type { PaneSpec } from '../storage/pane-spec.ts';
import { writeIfChanged } from '../storage/stored-file.ts';
import { formatStartupFiles, getStartupVariables } from './shell-startup.ts';

const getWrapperDirectory = (paths: FleetPaths): string => join(paths.state, 'bin', WRAPPER_DIRECTORY);

/** The git config file through which the running panes of an attempt find `guard` after the repository has moved. */
export const getRelocationFile = (paths: FleetPaths, guard: string): string =>
  join(getWrapperDirectory(paths), `${basename(guard)}.config`);

export async function installGitWrapper(paths: FleetPaths): Promise<void> {
  const directory = getWrapperDirectory(paths);
  mkdirSync(paths.worktrees, { recursive: true, mode: 0o700 });
  const files = { git: buildGitWrapper(realpathSync(paths.worktrees)), ...formatStartupFiles(directory) };
  const writes = Object.entries(files).map(([name, content]) =>
    writeIfChanged(join(directory, name), content, name === 'git' ? 0o700 : 0o600),
  );
  await Promise.all(writes);
}

/** Returns the variables by which the wrapper and git recognize the attempt when it runs git outside its worktree. */
function getGuardVariables(env: Environment, { worktree, unconfined }: PaneSpec, paths: FleetPaths): Environment {
  const guard = worktree && findGuardDirectory(worktree.path);
  if (!guard) return {};
  return {
    FLEET_WORKTREE: worktree.path,
    FLEET_GIT_GUARD: guard,
    // With `--unconfined`, the user has allowed the pane to write their own files.
    FLEET_GIT_GLOBAL: unconfined ? '' : (env.GIT_CONFIG_GLOBAL ?? `${env.HOME}/.gitconfig`),
    GIT_CONFIG_PARAMETERS: [env.GIT_CONFIG_PARAMETERS, formatGuardParameters(guard, getRelocationFile(paths, guard))]
      .filter(Boolean)
      .join(' '),
  };
}

/**
 * Puts the `git` wrapper on a pane's PATH. For an attempt or a built-in agent it stays there in login shells, in which
 * agents run their commands. Outside a worktree its only task is to explain a write to a read-only config file.
 */
export function withGitWrapper(env: Environment, spec: PaneSpec, paths: FleetPaths): Environment {
  const directory = getWrapperDirectory(paths);
  const PATH = `${directory}:${env.PATH}`;
  const isInWorktree = spec.worktree !== undefined || spec.cwd.startsWith(`${paths.worktrees}/`);
  if (!isInWorktree && spec.unconfined) return env;
  if (!isInWorktree && spec.program.type !== 'built-in') return { ...env, PATH };
  return { ...env, ...getStartupVariables(directory, env), ...getGuardVariables(env, spec, paths), PATH };
}
