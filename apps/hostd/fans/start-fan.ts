import { computeDigest } from '#protocol/digest';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { CheckedParams, Origin } from '#protocol/methods';
import { openRepository, type Repository } from '#worktree/repository';
import { checkPrompt } from '../agents/launch.ts';
import { groupAttemptsByHost, type HostLaunchRequest, type LaunchResult } from './attempt-host.ts';
import type { Dependencies } from './dependencies.ts';
import { hasNoReadyWorktree, recordFan, repairFan, rollBackFan } from './fan-record.ts';
import { type Fan, isUnfinished } from './fan-store.ts';
import {
  type FanPlan,
  type FanRequestContext,
  type IncludedChanges,
  type PlanDependencies,
  planFan,
} from './plan-fan.ts';

export type StartFanDependencies = PlanDependencies & Dependencies<'log' | 'registry'>;

interface StartedFan extends Omit<LaunchResult, 'hasNoRemoteState'> {
  fan: Fan;
  includedChanges: IncludedChanges;
}

/** How long after an interrupted start has ended the same command counts as its retry, and not as a duplicate. */
const RETRY_WINDOW_MS = 60_000;
const PROGRESS_INTERVAL_MS = 200;

/** The start time of each command whose caller has disconnected, by command digest. */
const interruptedCommands = new Map<string, number>();

/** Excludes the terminal size and the confirmation, which may differ in a retry. */
function computeCommandDigest({ root, prefix }: Repository, params: CheckedParams<'fan'>): string {
  const { prompt, agents, hosts, name, base, check, raw, approve, after, unconfined, force } = params;
  const command = [
    root,
    prefix,
    prompt,
    agents,
    hosts,
    name,
    base,
    check,
    raw,
    approve,
    after,
    unconfined,
    force,
    params.headless,
    // Omitted by default, so that the digest of a fan of release 0.1.0 stays the same.
    ...(params.retries === undefined && params.model === undefined ? [] : [params.retries, params.model]),
  ];
  return computeDigest(JSON.stringify(command));
}

/** Returns a function that emits one progress line with the current stage of each host. */
function createStageReporter(emit: FanRequestContext['emit']): HostLaunchRequest['setStage'] {
  const stages = new Map<string, string>();
  let emittedAt = 0;
  return (hostName, stage, { isMinor = false } = {}) => {
    stages.set(hostName, stage);
    if (isMinor && performance.now() - emittedAt < PROGRESS_INTERVAL_MS) return;
    emittedAt = performance.now();
    void emit({ type: 'progress', text: [...stages].map((entry) => entry.join(': ')).join(', ') });
  };
}

/** Starts the attempts that have not started yet, on all hosts concurrently. */
async function executePlan(
  dependencies: StartFanDependencies,
  plan: FanPlan,
  context: FanRequestContext,
): Promise<StartedFan> {
  const setStage = createStageReporter(context.emit);
  const launches = groupAttemptsByHost(plan.fan.attempts.filter(({ isLaunched }) => !isLaunched)).map(([first]) => {
    const transferPlans = first.host && plan.transferPlans.get(first.host.id);
    return dependencies.attemptHosts
      .getByAttempt(first)
      .launchAttempts(plan.fan, { ...context, transferPlans, setStage });
  });
  const results = await Promise.all(launches);
  const fan = dependencies.fans.get(plan.fan.name);
  const starts = results.flatMap((result) => result.starts);
  const errors = starts.flatMap(({ error }) => error ?? []);
  const hasNoRemoteState = results.every((result) => result.hasNoRemoteState);
  if (errors[0] && hasNoRemoteState && hasNoReadyWorktree(fan) && !fan.attempts.some(({ isLaunched }) => isLaunched)) {
    await rollBackFan(dependencies, fan, context.origin.env);
    throw FleetError.fromBody(errors[0]);
  }
  dependencies.log.info({ attempts: fan.attempts.length, failed: errors.length }, 'fan started');
  const advice = isUnfinished(fan) ? ['the same command starts the attempts that are missing'] : [];
  return {
    starts,
    sent: results.flatMap(({ sent }) => sent),
    fan,
    includedChanges: plan.includedChanges,
    notes: [...plan.notes, ...results.flatMap(({ notes }) => notes), ...advice],
  };
}

async function resumeFanStart(
  dependencies: StartFanDependencies,
  fan: Fan,
  context: FanRequestContext,
): Promise<StartedFan> {
  await repairFan(fan, context.origin.env);
  const includedChanges = { modified: [], untracked: [], nestedRepositories: [] };
  const notes = [`resumed the interrupted start of ${fan.name}, from its original base`];
  return executePlan(dependencies, { fan, includedChanges, transferPlans: new Map(), notes }, context);
}

async function startNewFan(
  dependencies: StartFanDependencies,
  repository: Repository,
  command: string,
  context: FanRequestContext,
): Promise<StartedFan> {
  const plan = await planFan(dependencies, repository, context);
  try {
    await recordFan(dependencies.fans, { ...plan.fan, command }, context.origin.env);
    return await executePlan(dependencies, plan, context);
  } finally {
    dependencies.fans.startingNames.delete(plan.fan.name);
  }
}

interface StartFanOptions extends Partial<
  Pick<FanRequestContext, 'registry' | 'signal' | 'emit' | 'parentPane' | 'predecessors'>
> {
  /** Wraps the start, and may reject it. `isRetry` is true if the same command was just interrupted. */
  guard?: (start: () => Promise<StartedFan>, isRetry: boolean) => Promise<StartedFan>;
}

/** Starts a fan, or resumes the one whose start by the same command was interrupted. */
export async function startFan(
  dependencies: StartFanDependencies,
  params: CheckedParams<'fan'>,
  origin: Origin,
  options: StartFanOptions = {},
): Promise<StartedFan> {
  const { registry = dependencies.registry, signal = new AbortController().signal, emit = async () => {} } = options;
  const context = {
    params,
    origin,
    registry,
    signal,
    emit,
    parentPane: options.parentPane,
    predecessors: options.predecessors,
  };
  checkPrompt(params.prompt);
  const repository = await openRepository(origin.cwd, origin.env);
  const command = computeCommandDigest(repository, params);
  const interruptedSince = interruptedCommands.get(command);
  interruptedCommands.delete(command);
  const start = async (): Promise<StartedFan> => {
    // The local attempts of an interrupted command still start, so its fan may be complete although the caller received
    // no response.
    const isResumable = (fan: Fan): boolean =>
      isUnfinished(fan) || (fan.cleanedAt === undefined && fan.createdAt >= (interruptedSince ?? Infinity));
    const existingFan = dependencies.fans.all().find((fan) => fan.command === command && isResumable(fan));
    if (existingFan) {
      if (!hasNoReadyWorktree(existingFan) || existingFan.attempts.some((attempt) => attempt.host))
        return resumeFanStart(dependencies, existingFan, context);
      await rollBackFan(dependencies, existingFan, origin.env);
    }
    return startNewFan(dependencies, repository, command, context);
  };
  const { guard = (run) => run() } = options;
  const startedAt = interruptedSince ?? Date.now();
  const recordInterruption = (): void => void interruptedCommands.set(command, startedAt);
  signal.addEventListener('abort', recordInterruption);
  try {
    return await guard(() => runSerialized(command, start), interruptedSince !== undefined);
  } finally {
    signal.removeEventListener('abort', recordInterruption);
    if (signal.aborted) setTimeout(() => interruptedCommands.delete(command), RETRY_WINDOW_MS).unref();
  }
}
