import { execFile, type ExecFileException } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Origin } from '#protocol/methods';
import type { DoctorResult } from '#protocol/methods/daemon';
import { PROGRAMS } from '#protocol/paths';
import { MIN_GIT_VERSION_FOR_MERGE } from '#worktree/errors';
import { engines } from '../../../../package.json';
import type { Agent } from '../../agents/agent.ts';
import { BUILT_IN_AGENTS } from '../../agents/catalog.ts';
import type { Settings } from '../../settings/schema.ts';
import { findProgram } from '../../system/find-program.ts';
import { programPolicy } from '../../system/program-policy.ts';

/** Gemini takes seconds to print its version on a small machine. */
const VERSION_TIMEOUT_MS = 30_000;

/** The versions that are pinned in test/agent-clis. */
const TESTED_VERSIONS: Record<string, string> = {
  claude: '2.1.361',
  codex: '0.183.0',
  gemini: '0.72.0',
  opencode: '1.19.6',
  pi: '1.12.0',
};

const isAtLeast = (version: string, minimumVersion: string): boolean =>
  version.localeCompare(minimumVersion, 'en', { numeric: true }) >= 0;

class VersionTimeoutError extends Error {}

/** The error's own message is not used, because it quotes the whole command line of the confinement. */
function createVersionError({ stderr = '', name, code, signal }: ExecFileException): Error {
  if (name === 'AbortError')
    return new VersionTimeoutError(`did not print its version within ${VERSION_TIMEOUT_MS / 1000} s`);
  const output = /^\w*Error\b.*/m.exec(stderr)?.[0] ?? stderr.trim().split('\n').at(-1);
  return new Error(output || `\`--version\` failed with ${signal ?? `code ${code}`}`);
}

/** Throws with the program's error output if it does not run. */
async function readVersion(path: string, origin: Origin): Promise<string> {
  // Agents update themselves from inside panes, so a pane can write them.
  const { command, env } = await programPolicy.confineCommand([path, '--version'], { ...origin, cwd: '/' });
  const [program = '', ...args] = command;
  const running = promisify(execFile)(program, args, {
    cwd: '/',
    env,
    signal: AbortSignal.timeout(VERSION_TIMEOUT_MS),
  });
  running.child.stdin?.end();
  const { stdout, stderr } = await running.catch((error: ExecFileException) => {
    throw createVersionError(error);
  });
  return /\d+\.\d+[\w.+-]*/.exec(stdout + stderr)?.[0] ?? 'of an unknown version';
}

export function checkNode(): DoctorResult {
  const minimumVersion = engines.node.replace('>=', '');
  const detail = `${process.versions.node} at ${process.execPath}`;
  const deleted = [PROGRAMS.cli, process.execPath].find((path) => !existsSync(path));
  if (deleted) {
    return {
      name: 'node',
      state: deleted === PROGRAMS.cli ? 'failed' : 'warning',
      detail: `the daemon was started from ${deleted}, which has been deleted`,
      fix: 'Run `fleet daemon restart`. Panes keep running.',
    };
  }
  if (isAtLeast(process.versions.node, minimumVersion)) return { name: 'node', state: 'ok', detail };
  const fix = `Install Node ${minimumVersion} or later, then run \`fleet daemon restart\`.`;
  return { name: 'node', state: 'failed', detail, fix };
}

export async function checkGit(origin: Origin): Promise<DoctorResult> {
  const path = programPolicy.findTrustedProgram('git', origin.env.PATH ?? '/usr/bin:/bin');
  const fix = `Install git ${MIN_GIT_VERSION_FOR_MERGE} or later.`;
  const version = path && (await readVersion(path, origin).catch(() => undefined));
  if (!version) return { name: 'git', state: 'failed', detail: path ? `${path} does not run` : 'not on the PATH', fix };
  const detail = `${version} at ${path}`;
  return isAtLeast(version, MIN_GIT_VERSION_FOR_MERGE)
    ? { name: 'git', state: 'ok', detail }
    : { name: 'git', state: 'failed', detail, fix };
}

async function checkBuiltIn({ name, install }: Agent, origin: Origin): Promise<DoctorResult> {
  const path = findProgram(name, '/', origin.env.PATH);
  if (!path) return { name, state: 'note', detail: 'not installed', fix: `To use it: \`${install}\`` };
  try {
    const version = await readVersion(path, origin);
    const detail = `${version} at ${path}`;
    const tested = TESTED_VERSIONS[name];
    if (!tested || !/^\d/.test(version) || isAtLeast(tested, version)) return { name, state: 'ok', detail };
    const fix = 'If `approve` is refused, answer with a choice from `fleet inbox`, or upgrade fleet.';
    return { name, state: 'note', detail: `${detail}, newer than the tested ${tested}`, fix };
  } catch (error) {
    if (error instanceof VersionTimeoutError) {
      const fix = 'Run `fleet doctor` again when the machine is less busy.';
      return { name, state: 'warning', detail: `${path} ${error.message}`, fix };
    }
    const detail = `${path} does not run: ${(error as Error).message}`;
    return { name, state: 'warning', detail, fix: `Install it again with \`${install}\`.` };
  }
}

/** For a configured agent only the existence of its program is checked, because it may not support `--version`. */
export async function checkAgents({ agents }: Settings, origin: Origin): Promise<DoctorResult[]> {
  const configured = Object.entries(agents).flatMap(([name, { command }]): DoctorResult | [] => {
    if (!command?.[0]) return [];
    const path = findProgram(command[0], origin.cwd, origin.env.PATH);
    const fix = `Install it, or correct agents.${name} in config.toml.`;
    return path
      ? { name, state: 'ok', detail: path }
      : { name, state: 'warning', detail: `${command[0]} is not on the PATH`, fix };
  });
  const builtIn = BUILT_IN_AGENTS.filter(({ name }) => !configured.some((check) => check.name === name));
  return [...(await Promise.all(builtIn.map((agent) => checkBuiltIn(agent, origin)))), ...configured];
}

/** Several products install a command of this name. */
export function checkFleetOnPath({ env }: Origin): DoctorResult {
  const name = 'PATH';
  const found = (env.PATH ?? '').split(':').flatMap((directory) => findProgram('fleet', '/', directory) ?? []);
  const daemonCli = found.find((path) => realpathSync(path) === PROGRAMS.cli);
  const [first] = found;
  if (!first) {
    // A release that a link installed is replaced by the next upgrade.
    const stablePath = PROGRAMS.cli.replace(/\/releases\/[^/]+(?=\/dist\/[^/]+$)/, '/releases/current');
    const fix = `To run commands on this host: \`ln -s ${stablePath} ~/.local/bin/fleet\`. Panes and links work without it.`;
    return { name, state: 'note', detail: 'no `fleet` is on the PATH', fix };
  }
  if (first === daemonCli) return { name, state: 'ok', detail: `\`fleet\` is ${first}` };
  const fix = daemonCli
    ? `Remove it, or put the directory of ${daemonCli} earlier on the PATH.`
    : 'If that is the fleet to use, run `fleet daemon restart` with it. Otherwise remove it.';
  return { name, state: 'warning', detail: `\`fleet\` is ${first}, which is not the daemon's ${PROGRAMS.cli}`, fix };
}
