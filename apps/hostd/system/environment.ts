import { homedir } from 'node:os';
import type { Environment } from '#protocol/environment';

/** Returns the home directory of a process with `env`, which can differ from the daemon's. */
export function getHomeDirectory(env: Environment): string {
  return env.HOME || homedir();
}

/** What a shell profile may set for the daemon's own programs. git's settings files are vetted when a fan starts. */
const ALLOWED_FROM_PROFILE =
  /^(PATH|XDG_CONFIG_HOME|SSH_AUTH_SOCK|GIT_CONFIG_GLOBAL|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|(https?|all|no)_proxy)$/i;
/** A symbol, so that it survives `{ ...env }` and reaches no child process. */
const BEFORE_PROFILE = Symbol('environment before the shell profile');

/** Records in `env` that it is what a shell profile, which a pane may have written, made of `before`. */
export function markProfileEnvironment(env: Environment, before: Environment): Environment {
  return Object.assign({ [BEFORE_PROFILE]: before }, env);
}

/** Removes the variables that a shell profile has set in `env`, such as LD_PRELOAD. */
export function removeProfileVariables(env: Environment): Environment {
  const before = (env as { [BEFORE_PROFILE]?: Environment })[BEFORE_PROFILE];
  if (!before) return env;
  return { ...before, ...Object.fromEntries(Object.entries(env).filter(([name]) => ALLOWED_FROM_PROFILE.test(name))) };
}
