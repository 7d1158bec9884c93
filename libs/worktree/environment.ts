import { isAbsolute } from 'node:path';
import type { Environment } from '#protocol/environment';

/**
 * The GIT_ variables that hold the user's settings, or that a filter such as LFS needs to connect to its server. All
 * others are removed, because they select a repository or an index, or change git's output.
 */
const USER_VARIABLES =
  /^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+)|(AUTHOR|COMMITTER)_(NAME|EMAIL)|(SSH|SSL|LFS|PROXY|HTTP).*|ASKPASS|EXEC_PATH|ATTR_NOSYSTEM|CEILING_DIRECTORIES|DISCOVERY_ACROSS_FILESYSTEM)$/;

let filterEnvironment = (env: Environment): Environment => env;

/** Sets a filter that is applied to the environment of every git process that this process starts afterwards. */
export function setGitEnvironmentFilter(filter: (env: Environment) => Environment): void {
  filterEnvironment = filter;
}

/**
 * Excludes relative PATH entries such as node_modules/.bin, which would find programs in an agent's worktree, and the
 * directory of the panes' git wrapper.
 */
export const isSearchedForGit = (directory: string): boolean =>
  isAbsolute(directory) && !directory.endsWith('/attempt-bin');

/** Returns the caller's environment, adjusted for a non-interactive git process. */
export function buildGitEnvironment(callerEnv: Environment): Environment {
  const { PATH, ...variables } = callerEnv;
  const env = filterEnvironment(variables);
  return {
    ...Object.fromEntries(
      Object.entries(env).filter(([name]) => !name.startsWith('GIT_') || USER_VARIABLES.test(name)),
    ),
    PATH: PATH?.split(':').filter(isSearchedForGit).join(':') || '/usr/bin:/bin',
    GIT_NO_REPLACE_OBJECTS: '1',
    // Also applies to the `git status` that git runs in each submodule.
    GIT_OPTIONAL_LOCKS: '0',
    GIT_TERMINAL_PROMPT: '0',
    // Some failures can only be identified by their English message.
    LC_ALL: 'C',
  };
}

/** Filters PATH for each process, since a `Git` may outlive the state that the filter depends on. */
export function withFilteredPath(env: Environment): Environment {
  return { ...env, ...filterEnvironment({ PATH: env.PATH ?? '' }) };
}

/** Returns the config keys that `env` sets through GIT_CONFIG_COUNT. */
export function listConfigKeys(env: Environment): string[] {
  return Object.entries(env).flatMap(([name, key]) => (name.startsWith('GIT_CONFIG_KEY_') ? [key] : []));
}
