import { FleetError } from '#protocol/errors';

export interface GitExit {
  /** Null if a signal terminated git; negative if git could not be started. */
  code: number | null;
  stdout: Buffer;
  stderr: string;
}

const MIN_GIT_VERSION = '2.34';
/** `keep` merges with `merge-tree --write-tree`. */
export const MIN_GIT_VERSION_FOR_MERGE = '2.38';
const UNKNOWN_OPTION_EXIT = 129;
/** Only the last lines of stderr are reported, because git may print one warning per file before the cause. */
const MAX_REASON_LINES = 4;

export function createGitError(args: string[], cwd: string, { code, stderr }: GitExit): FleetError {
  if (/spawn git E(NOENT|ACCES)/.test(stderr)) {
    return new FleetError('git', 'git is not installed, or not on PATH', `Install git ${MIN_GIT_VERSION} or later.`);
  }
  if (code === UNKNOWN_OPTION_EXIT) {
    const message = `this git is too old for fleet (${stderr.split('\n', 1).join('')})`;
    const minVersion = args[0] === 'merge-tree' ? MIN_GIT_VERSION_FOR_MERGE : MIN_GIT_VERSION;
    return new FleetError('git', message, `Install git ${minVersion} or later.`);
  }
  if (/^fatal: not a git repository/m.test(stderr)) {
    const hint = 'Run the command inside a checkout, or create one with `git init` and a first commit.';
    return new FleetError('not_a_repository', `${cwd} is not in a git repository`, hint);
  }
  if (/must be run in a work tree|^fatal: cannot use bare repository/m.test(stderr)) {
    const message = `${cwd} is a bare repository or a .git directory, not a checkout`;
    return new FleetError('not_a_repository', message, 'Run the command inside a checkout of it.');
  }
  const trustCommand = /git config --global --add safe\.directory .*/.exec(stderr)?.[0];
  if (trustCommand) {
    const message = `git does not trust the repository at ${cwd}, since another user owns it`;
    return new FleetError('git', message, `If you trust it, run: ${trustCommand}`);
  }
  const reason =
    stderr.trim().split('\n').slice(-MAX_REASON_LINES).join('; ') || (code === null ? 'it was killed' : `exit ${code}`);
  const message = `git ${args[0]} failed in ${cwd}: ${reason}`;
  return /No space left on device|Disk quota exceeded/.test(stderr)
    ? new FleetError('storage', message, 'Free some space, then run the command again.')
    : new FleetError('git', message, 'Fix the error that git reports, then run the command again.');
}

/** Returns a `catch` handler that rethrows a file system error as a `storage` error: "cannot ACTION: ...". */
export function createStorageErrorHandler(action: string): (error: unknown) => never {
  return (error) => {
    const fleetError = FleetError.from(error);
    if (fleetError.code === 'storage') throw fleetError;
    const message = `cannot ${action}: ${error instanceof Error ? error.message : String(error)}`;
    throw new FleetError('storage', message, 'Check the permissions and the free space there, then try again.');
  };
}
