import { compareAttempts, getTestEvidence, type RankedAttempt } from '#arbiter/ranking';
import { sumUsage } from '#arbiter/usage';
import type { Environment } from '#protocol/environment';
import type { Comparison } from '#protocol/methods/verification';
import { findCheckoutConflicts } from '#worktree/checkout';
import { groupAttemptsByHost } from '../fans/attempt-host.ts';
import { createKeepRequest } from '../fans/attempt-snapshot.ts';
import type { Attempt, Fan } from '../fans/fan-store.ts';
import { buildComparisonRow, type ComparisonContext, type EvaluatedAttempt, toCallerRow } from './comparison-row.ts';

/** With `waitSignal`, first waits for the running checks. */
export async function evaluateAttempts(
  context: ComparisonContext,
  fan: Fan,
  attempts: Attempt[],
  env: Environment,
  waitSignal?: AbortSignal,
): Promise<EvaluatedAttempt[]> {
  const resultsByHost = groupAttemptsByHost(attempts).map(async (group) => {
    const checkStates = await context.dependencies.verification.getCheckHost(group).loadCheckStates(fan, waitSignal);
    return Promise.all(
      group.map((attempt) => buildComparisonRow(context, fan, attempt, env, checkStates.get(attempt.name))),
    );
  });
  return (await Promise.all(resultsByHost))
    .flat()
    .sort((a, b) => attempts.indexOf(a.attempt) - attempts.indexOf(b.attempt));
}

async function markConflicts(fan: Fan, evaluated: EvaluatedAttempt[], env: Environment): Promise<void> {
  const changed = evaluated.flatMap(({ attempt, row, changes }) =>
    changes && row.files.length > 0 ? { row, request: createKeepRequest(fan, attempt, changes) } : [],
  );
  if (changed.length === 0 || fan.home) return;
  const requests = changed.map(({ request }) => request);
  // The comparison is still useful if the checkout no longer exists.
  const conflicts = await findCheckoutConflicts(fan.repository, requests, env).catch((): string[][] => []);
  for (const [index, { row }] of changed.entries()) row.conflicts = conflicts[index] ?? [];
}

export async function buildComparison(
  context: ComparisonContext,
  fan: Fan,
  env: Environment,
  waitSignal?: AbortSignal,
): Promise<Comparison> {
  const evaluated = await evaluateAttempts(context, fan, fan.attempts, env, waitSignal);
  await markConflicts(fan, evaluated, env);
  const toRanked = ({ row, assessment }: EvaluatedAttempt): RankedAttempt => ({
    ...row,
    ...getTestEvidence(assessment?.trial),
  });
  evaluated.sort((a, b) => compareAttempts(toRanked(a), toRanked(b)));
  for (const { row, assessment } of evaluated.filter((each) => each.row.files.length > 0)) {
    const first = evaluated.find((other) => other.assessment?.tree === assessment?.tree)?.row;
    if (first && first !== row) row.same_as = first.name;
  }
  const attempts = evaluated.map(({ row }) => toCallerRow(context, row));
  const { base_runs: runs = 0, base_passes: passes = 0 } = attempts.find((row) => row.base_runs > 0) ?? {};
  return {
    fan: fan.name,
    address: context.caller.getAddress(fan.name),
    base: { commit: fan.base.commit, label: fan.base.label, runs, passes },
    attempts,
    usage: sumUsage(attempts.map(({ usage }) => usage)),
  };
}
