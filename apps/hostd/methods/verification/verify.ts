import { FleetError } from '#protocol/errors';
import type { CheckConfig, CheckProgress } from '#protocol/methods/checks';
import type { FleetPaths } from '#protocol/paths';
import { shellQuote } from '#protocol/text';
import { getAttemptHostName, groupAttemptsByHost } from '../../fans/attempt-host.ts';
import { type Attempt, type Fan, requireWorktrees } from '../../fans/fan-store.ts';
import { requireFan } from '../../fans/locate-fan.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToFan } from '../../rpc/resolve-attempt.ts';
import { CHECK_DEFAULTS, getConfiguredCheck, getSequentialSettings } from '../../verification/assess.ts';
import type { AttemptRecordStore } from '../../verification/attempt-record-store.ts';
import { findLatestCheck, type LateSettings, readLateSettings } from '../../verification/check-settings.ts';
import type { ComparisonDependencies } from '../../verification/comparison-row.ts';
import { buildComparison } from '../../verification/comparison.ts';
import { createLatestOnlySender } from './check.ts';
import { getRepositoryRelativePath, resolveAttempts } from './resolve-attempts.ts';

/** Uses the command from the request, else the most recently run one, else the fan's configured check. */
function resolveCheck(
  records: AttemptRecordStore,
  { params }: Call<'verify'>,
  fan: Fan,
  late: LateSettings,
): CheckConfig {
  const { command: argv = [], repeat = CHECK_DEFAULTS.repeat, timeoutMs, jobs, origin } = params;
  const sequential = params.repeat === undefined ? getSequentialSettings(fan, params.budgetMs) : undefined;
  const previousCheck =
    findLatestCheck(records, fan) ?? getConfiguredCheck(fan) ?? getConfiguredCheck({ ...fan, check: late.check });
  const preparation = {
    setup: params.setup ?? late.setup ?? previousCheck?.setup,
    copy: late.copy ?? previousCheck?.copy,
  };
  // A single argument is a shell command line, as with `--check`.
  const command = argv.length === 1 ? (argv[0] ?? '') : argv.map(shellQuote).join(' ');
  const requestedCheck = {
    ...CHECK_DEFAULTS,
    command,
    folder: getRepositoryRelativePath(fan, origin?.cwd) ?? fan.repository.prefix,
  };
  const check: CheckConfig | undefined = argv.length > 0 ? requestedCheck : previousCheck;
  if (check?.command.trim())
    return {
      ...check,
      ...preparation,
      repeat,
      sequential,
      timeoutMs: timeoutMs ?? check.timeoutMs,
      jobs: jobs ?? check.jobs,
    };
  const hint = `Name it, as in \`fleet verify ${params.fan} -- npm test\`, or set \`check\` in .fleet.toml.`;
  if (late.unconfirmed?.project.check !== undefined) {
    const message = `${late.unconfirmed.path} has a check, but is not confirmed`;
    throw new FleetError('needs_confirmation', message, 'Read it, then run the command at a terminal, or add --yes.');
  }
  throw new FleetError('usage', `${fan.name} has no check to run`, hint);
}

export const verifyMethod = defineMethod({
  name: 'verify',
  permission: 'owner',
  locate: routeToFan,
  async handle(call, dependencies: ComparisonDependencies & { paths: FleetPaths }) {
    const { signal, params } = call;
    const { fan: recorded, attempts } = resolveAttempts(dependencies.fans, params.fan);
    requireWorktrees(recorded);
    const origin = await call.getOrigin();
    const fan = await requireFan(dependencies.fans, recorded.name, origin);
    const { env } = origin;
    const late = await readLateSettings(dependencies.paths, fan, { confirmed: params.confirmed, env });
    const { unconfirmed } = late;
    if (unconfirmed && params.canConfirm)
      return { ...(await buildComparison({ dependencies, caller: call }, fan, env)), errors: [], unconfirmed };
    const check = resolveCheck(dependencies.verification.records, call, fan, late);
    const progress = new Map<string, CheckProgress[]>();
    const emit = createLatestOnlySender(call.emit);

    const checkOnHost = async (group: [Attempt, ...Attempt[]]): Promise<void> => {
      const name = getAttemptHostName(dependencies, group[0], call.hostName);
      const onProgress = (targets: Omit<CheckProgress, 'host'>[]): void => {
        const hostProgress = targets.map((target) => ({ ...target, host: name }));
        progress.set(name, hostProgress);
        emit([...progress.values()].flat());
      };
      const { fresh = false } = params;
      await dependencies.verification.getCheckHost(group).runCheck(fan, check, { fresh, onProgress }, { env, signal });
    };
    const groups = groupAttemptsByHost(attempts);
    const settledResults = await Promise.allSettled(groups.map(checkOnHost));
    signal.throwIfAborted();
    const errors = settledResults.flatMap((result) =>
      result.status === 'rejected' ? FleetError.from(result.reason) : [],
    );
    if (errors.length === groups.length) throw errors[0];
    const comparison = await buildComparison({ dependencies, caller: call }, dependencies.fans.get(fan.name), env);
    await dependencies.verification.records.save(fan);
    return { ...comparison, errors: errors.map((error) => error.toBody()), unconfirmed };
  },
});
