import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { Origin, Result } from '#protocol/methods';
import type { Approval, LaunchOptions } from '#protocol/methods/fans';
import { readIdentityVariables } from '#worktree/repository';
import { findBuiltInAgent } from '../agents/catalog.ts';
import { resolveAgentProgram } from '../agents/launch.ts';
import type { Program } from '../storage/pane-spec.ts';
import type { ParentPane } from './callbacks.ts';
import { createWorktree } from './create-worktree.ts';
import type { Dependencies } from './dependencies.ts';
import { type Attempt, type Fan, getAttemptPaneName, listLocalAttempts } from './fan-store.ts';
import { getPortVariables } from './ports.ts';

export type AttemptStart = Result<'fan.share'>['starts'][number];

export type LaunchDependencies = Dependencies<'paths' | 'log' | 'settings' | 'panes' | 'fans' | 'fanListener'>;

interface LaunchCaller {
  origin: Origin;
  parentPane?: ParentPane;
}

/** Includes the author identity: Gemini hides the user's git config from its tools, so its commits would fail. */
export async function getAttemptEnvironment(fan: Fan, attempt: Attempt, env: Environment): Promise<Environment> {
  return { ...env, ...(await readIdentityVariables(fan.repository, env)), ...getPortVariables(attempt.ports) };
}

/** Adds the agent's flags for `approval` that are not in `args` yet. Some agents exit if a flag is repeated. */
function withApproval(program: Program, approval: Approval | undefined): Program {
  if (program.type === 'command' || approval === undefined) return program;
  const givenFlags = new Set(program.args.map((arg) => arg.split('=')[0]));
  const flags = (findBuiltInAgent(program.base)?.approval?.[approval] ?? []).filter(
    ({ args: [name], conflictingFlags = [] }) => ![name, ...conflictingFlags].some((each) => givenFlags.has(each)),
  );
  return { ...program, args: [...program.args, ...flags.flatMap(({ args }) => args)] };
}

/** Replaces a model in `args`, because some agents exit if a flag is repeated. Every built-in agent has `--model`. */
function withModel(program: Program, model: string | undefined): Program {
  if (program.type === 'command' || model === undefined) return program;
  const isModelFlag = (arg: string | undefined): boolean => arg === '--model' || arg === '-m';
  const otherArgs = program.args.filter(
    (arg, index) => !isModelFlag(arg.split('=')[0]) && !isModelFlag(program.args[index - 1]),
  );
  return { ...program, args: [...otherArgs, '--model', model] };
}

async function launchAttempt(
  dependencies: LaunchDependencies,
  fan: Fan,
  attempt: Attempt,
  options: LaunchOptions,
  { origin, parentPane }: LaunchCaller,
): Promise<void> {
  const { raw, approve, size, after, unconfined, headless } = options;
  const { root, prefix } = fan.repository;
  const path = attempt.worktree;
  const agentProgram = resolveAgentProgram(attempt.agent, { text: fan.prompt, raw }, dependencies.settings, origin);
  const program = withModel(withApproval(agentProgram, approve), attempt.model);
  const isReady = attempt.ports && existsSync(path);
  const ports = isReady ? attempt.ports : await createWorktree(dependencies, fan, attempt, { env: origin.env });
  const hasSetup = fan.setup !== undefined || Boolean(fan.checkoutHooks?.length);
  const spec = {
    name: getAttemptPaneName(fan, attempt),
    fan: fan.name,
    // Attempts are listed, and queued for an agent slot, in the order of `--agents`.
    createdAt: fan.createdAt + fan.attempts.findIndex(({ name }) => name === attempt.name),
    program,
    cwd: join(path, prefix),
    worktree: { path, origin: join(root, prefix), siblings: dirname(dirname(path)) },
    setup: hasSetup ? { command: fan.setup, hooks: fan.checkoutHooks, cwd: path } : undefined,
    startedFrom: fan.home?.id,
    grants: [],
    after,
    unconfined,
    headless,
    umask: fan.umask,
    spawnedBy: parentPane?.requireLineage(),
  };
  const pane = await dependencies.panes.start(spec, { ...origin.env, ...getPortVariables(ports) }, size);
  const failure = await pane.driver.detectExecFailure();
  if (failure) throw failure;
}

/** Starts each local attempt that has never had a pane, as soon as its own worktree is ready. */
export async function launchAttempts(
  dependencies: LaunchDependencies,
  fan: Fan,
  options: LaunchOptions,
  { origin, parentPane }: LaunchCaller,
): Promise<AttemptStart[]> {
  const env = { ...origin.env, ...(await readIdentityVariables(fan.repository, origin.env)) };
  dependencies.fanListener.onLaunch(fan, origin.env);
  const starts = listLocalAttempts(fan).map(async (attempt): Promise<AttemptStart> => {
    const { name } = attempt;
    if (attempt.isLaunched) return { name, isLaunched: true };
    const hasPane = (): boolean => dependencies.panes.hasName(getAttemptPaneName(fan, attempt));
    const launch = hasPane()
      ? Promise.resolve()
      : launchAttempt(dependencies, fan, attempt, options, { origin: { ...origin, env }, parentPane });
    const error = await launch.then(
      () => undefined,
      (cause: unknown) => FleetError.from(cause).toBody(),
    );
    const start = { name, isLaunched: !error || hasPane(), error };
    await recordAttemptStart(dependencies, fan, start);
    return start;
  });
  return Promise.all(starts);
}

/** A failure to store the result is only logged, because the agent is already running. */
export async function recordAttemptStart(
  dependencies: Dependencies<'fans' | 'log'>,
  fan: Fan,
  { name, isLaunched, error }: AttemptStart,
): Promise<void> {
  await dependencies.fans
    .updateAttempt(fan.name, name, { isLaunched, failure: error?.message })
    .catch(() => dependencies.log.error('fan not saved'));
}
