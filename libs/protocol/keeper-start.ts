import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, fstatSync, mkdirSync, openSync, readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { FleetError } from './errors.ts';
import { startInGuiDomain } from './launchd.ts';
import { type FleetPaths, PROGRAMS } from './paths.ts';

/**
 * A keeper that finds the lock held exits with 0. The holder may have been stopping, so the start is retried. The delay
 * grows, or the keepers of many waiting commands would take the CPU from the daemon that they wait for.
 */
const FIRST_RESTART_DELAY_MS = 1000;
const RESTART_DELAY_FACTOR = 3;

const INHERITED_VARIABLES = /^(HOME|USER|LOGNAME|PATH|SHELL|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|SSH_AUTH_SOCK)$/;

/** The daemon outlives the command that started it, and must not inherit that command's API keys or identity. */
export function filterEnvironment(env: NodeJS.ProcessEnv): Record<string, string> {
  const inherited = Object.fromEntries(
    Object.entries(env).filter(([name]) => INHERITED_VARIABLES.test(name)),
  ) as Record<string, string>;
  return env.FLEET_HOME ? { ...inherited, FLEET_HOME: resolve(env.FLEET_HOME) } : inherited;
}

/** The line in the crash log by which a daemon of this installation reports a failed start to waiting commands. */
export function formatStartFailure(cause: string): string {
  return `${PROGRAMS.hostd} could not start: ${cause}`;
}

/** `child` is absent if launchd started the keeper. */
function startKeeper(paths: FleetPaths): { child?: ChildProcess; logOffset: number } {
  let crashLog: number;
  try {
    mkdirSync(paths.state, { recursive: true, mode: 0o700 });
    crashLog = openSync(paths.crashLog, 'a', 0o600);
  } catch (error) {
    const message = `cannot write to ${paths.state}: ${(error as Error).message}`;
    throw new FleetError('storage', message, 'Make that directory writable, or set FLEET_HOME to another one.');
  }
  const logOffset = fstatSync(crashLog).size;
  const [args, env] = [[PROGRAMS.hostd, 'keeper'], filterEnvironment(process.env)];
  const child =
    process.platform === 'darwin' && startInGuiDomain({ command: [process.execPath, ...args], env }, paths)
      ? undefined
      : spawn(process.execPath, args, { cwd: '/', env, detached: true, stdio: ['ignore', 'ignore', crashLog] });
  child?.unref();
  closeSync(crashLog);
  return { child, logOffset };
}

/**
 * Starts the keeper, and returns a function to poll until the daemon responds. That function throws if the daemon or
 * the keeper failed to start.
 */
export function createKeeperStarter(paths: FleetPaths): () => void {
  let attempt = startKeeper(paths);
  let restartDelayMs = FIRST_RESTART_DELAY_MS;
  let restartAt: number | undefined;
  const { logOffset } = attempt;
  return () => {
    const { child } = attempt;
    const hasGrown = (statSync(paths.crashLog, { throwIfNoEntry: false })?.size ?? 0) > logOffset;
    const printed = hasGrown ? readFileSync(paths.crashLog).subarray(logOffset).toString() : '';
    const reportedCause = printed.split(formatStartFailure(''))[1]?.split('\n')[0];
    if (reportedCause || child?.exitCode) {
      const cause = reportedCause ?? /^\w*Error\b.*$/m.exec(printed)?.[0] ?? `exit code ${child?.exitCode}`;
      throw new FleetError('internal', `the daemon could not start: ${cause}`, `See ${paths.crashLog}.`);
    }
    const hasExited = !child || child.exitCode === 0 || child.signalCode !== null;
    if (hasExited) restartAt ??= Date.now() + restartDelayMs;
    if (restartAt === undefined || Date.now() < restartAt) return;
    attempt = startKeeper(paths);
    restartDelayMs *= RESTART_DELAY_FACTOR;
    restartAt = undefined;
  };
}
