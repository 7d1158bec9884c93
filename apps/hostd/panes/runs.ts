// Launches and terminates one run of a pane's program.
import { randomInt } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { type FleetPaths, getCommandPath } from '#protocol/paths';
import type { GitStore } from '#worktree/repository';
import { createDeniedError } from '#arbiter/authorize';
import type { StartupPhase } from '#arbiter/pane-status';
import { confineCommand, type ConfinedCommand } from '../confinement/confine.ts';
import { addCodexProfile, findSandboxConflict, replaceSshAgent } from './agent-sandbox.ts';
import type { SshProxyAccess } from '../confinement/ssh-access.ts';
import { type Invocation, buildInvocation, requireProgram } from '../agents/launch.ts';
import type { Settings } from '../settings/schema.ts';
import { withUmask } from '../system/umask.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import { listChildPids } from '../system/processes.ts';
import type { Size } from '#terminal/screen';
import { terminateProcesses } from './terminate-processes.ts';
import type { Pane } from './pane.ts';
import { buildPaneEnvironment } from './environment.ts';
import { prependGateCommand, prependReleaseCommand } from './start-condition.ts';
import { requireDirectory } from './working-directory.ts';

/** bubblewrap starts in about 20 ms on an idle machine, and does not report when it is ready. */
const PID_POLL_MS = 4;
const PID_TIMEOUT_MS = 10_000;

export interface RunDependencies {
  log: Logger;
  settings(): Settings;
  paths: FleetPaths;
  sshProxy: SshProxyAccess;
  isGated(spec: PaneSpec): boolean;
  isPaneUnconfined(paneId: string): boolean;
  findProtectedRepositories(spec: PaneSpec): GitStore[];
  /** Makes a pane in an attempt's worktree run that worktree's code. */
  adaptEnvironment: (spec: PaneSpec, env: Environment) => Promise<Environment>;
}

interface RunOptions {
  env: Environment;
  size?: Size;
  resume: boolean;
  /** Called when the pane's process has started, before any of its output. */
  onStarted: () => void;
}

export function getStartupPhase({ spec, status }: Pane, dependencies: RunDependencies): StartupPhase | undefined {
  const hasStartupPhase = dependencies.isGated(spec) || (spec.setup !== undefined && !status.wasReached);
  return hasStartupPhase ? { stage: 'waiting', message: 'starting' } : undefined;
}

/** Builds the command that the keeper executes: the pane's program, after `fleet gate`, inside its confinement. */
async function buildLaunchCommand(
  pane: Pane,
  dependencies: RunDependencies,
  { env: inherited, resume, isGated }: RunOptions & { isGated: boolean },
): Promise<Invocation & ConfinedCommand & Pick<PaneSpec, 'keepsOwnSandbox' | 'usesCodexProfile'>> {
  const { spec } = pane;
  const { cwd, writable, spawnedBy } = spec;
  const { paths, sshProxy, adaptEnvironment } = dependencies;
  const repositories = dependencies.findProtectedRepositories(spec);
  const evidence = pane.getConversationEvidence();
  const settings = dependencies.settings();
  const mayBeUnconfined = !spawnedBy || dependencies.isPaneUnconfined(spawnedBy.at(-1) ?? '');
  const fleetCommand = getCommandPath(paths);
  requireDirectory(cwd);
  const paneEnv = buildPaneEnvironment(inherited, spec, paths);
  // An attempt can write the settings in its worktree, and not those in the checkout.
  const projectDirectory = spec.worktree?.origin ?? cwd;
  const context = { program: spec.program, env: paneEnv, projectDirectory, settings, paths, sshProxy };
  const conflict = spec.unconfined ? undefined : await findSandboxConflict(context);
  const deniesPaths = conflict !== undefined;
  const withProfile =
    deniesPaths || spec.usesCodexProfile ? await addCodexProfile(context, { deniesPaths }) : undefined;
  const launchedSpec = { ...spec, program: withProfile ?? spec.program };
  const invocation = await buildInvocation(launchedSpec, paneEnv, { resume, fleetCommand, evidence });
  // Must follow `buildInvocation`, which may run the agent unconfined: the adapted PATH has directories that the pane
  // can write.
  const env = await adaptEnvironment(spec, invocation.env);
  requireProgram(invocation.command[0] ?? '', { cwd, env }, 'Check its spelling, or give its full path.');
  const program = invocation.headless ? prependReleaseCommand(invocation.command) : invocation.command;
  const gatedCommand = isGated ? prependGateCommand(program, fleetCommand) : program;
  const command = withUmask(gatedCommand, spec.umask);
  if (spec.unconfined) return { ...invocation, command, env, isConfined: false };
  if (conflict && mayBeUnconfined) {
    const proxiedEnv = await replaceSshAgent(settings, sshProxy, env);
    const usesCodexProfile = withProfile && true;
    return { ...invocation, command, env: proxiedEnv, isConfined: false, keepsOwnSandbox: true, usesCodexProfile };
  }
  if (conflict) {
    const message = `${spec.name} must be confined as its parent is, and its sandbox needs a nested bubblewrap, which fails here (${conflict})`;
    throw createDeniedError(message, 'Start another agent, or ask the owner to run `fleet doctor`.');
  }
  const isSpawned = spawnedBy !== undefined;
  const request = { command, env, cwd, writable, repositories, isSpawned, hasTerminal: true };
  return { ...invocation, ...(await confineCommand(paths, settings, sshProxy, request)) };
}

/** Returns whether the agent continued its earlier conversation. */
export async function launchRun(pane: Pane, dependencies: RunDependencies, options: RunOptions): Promise<boolean> {
  const { spec } = pane;
  const { size, resume } = options;
  const run = randomInt(2 ** 32, 2 ** 48);
  const startupPhase = getStartupPhase(pane, dependencies);
  const launch = await buildLaunchCommand(pane, dependencies, { ...options, isGated: startupPhase !== undefined });
  const { command, env, continuesConversation, resumed, isConfined, keepsOwnSandbox } = launch;
  const usesCodexProfile = spec.usesCodexProfile ?? launch.usesCodexProfile;
  const protection = { confined: isConfined, keepsOwnSandbox, usesCodexProfile };
  if (
    spec.confined !== isConfined ||
    spec.keepsOwnSandbox !== keepsOwnSandbox ||
    spec.usesCodexProfile !== usesCodexProfile
  ) {
    await pane.files.writeSpec({ ...spec, ...protection });
    Object.assign(spec, protection);
  }
  if (resume) pane.apply({ type: 'resumed', ...resumed });
  const onStarted = (pid: number): void => {
    options.onStarted();
    dependencies.log.info({ pane: spec.id, pid, agent: spec.program.agent }, 'pane started');
  };
  await pane.driver.spawn({
    run: { id: run, idle: continuesConversation, startupPhase },
    command,
    env,
    headless: launch.headless,
    size,
    onStarted,
  });
  await recordProgramPid(pane);
  // If the keeper dies and the program survives, only a stored run can be found and terminated.
  await pane.saver.flush();
  return continuesConversation;
}

/** Waits for the program below bubblewrap's two processes, because users signal and inspect that pid. */
export async function recordProgramPid(pane: Pane): Promise<void> {
  const { run } = pane;
  const deadline = performance.now() + PID_TIMEOUT_MS;
  while (run && pane.spec.confined && pane.isAlive && performance.now() < deadline) {
    run.programPid ??= listChildPids(run.pid).flatMap(listChildPids)[0];
    if (run.programPid) return pane.publish();
    await delay(PID_POLL_MS);
  }
}

/** Whether the program may have outlived its terminal, or a bubblewrap process that was killed. */
export function mayHaveOrphans({ spec, status: { ending } }: Pane): boolean {
  return ending?.how === 'disconnected' || (spec.confined === true && (ending?.code ?? 0) > 128);
}

export async function terminateRun(pane: Pane): Promise<void> {
  const { run } = pane;
  if (!run) return;
  if (pane.isAlive) {
    run.killed = true;
    // Stored first. Otherwise a daemon that takes over during the kill would report the signal as an error.
    await pane.saver.saveNow().catch(() => {});
  }
  const leader = pane.isAlive ? run.pid : undefined;
  const survivors = await terminateProcesses({ tag: run.id, leader, isConfined: pane.spec.confined ?? false });
  if (survivors.length > 0) {
    const message = `${pane.spec.name} has processes that could not be killed: ${survivors.join(', ')}`;
    throw new FleetError('busy', message, 'They may belong to root, or be waiting for a disk. See `ps`.');
  }
  await pane.waitUntil(() => !pane.isAlive);
}
