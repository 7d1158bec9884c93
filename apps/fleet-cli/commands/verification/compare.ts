import type { Comparison } from '#protocol/methods/verification';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatComparison, getNextStep } from '../../output/comparison.ts';
import { showProgress } from '../../output/progress.ts';

export async function printComparison({ print, suggest }: Invocation<unknown>, comparison: Comparison): Promise<void> {
  await print(comparison, formatComparison);
  const next = getNextStep(comparison);
  const failing = comparison.attempts.find(({ verdict }) => verdict === 'failing');
  if (failing && !next?.includes('fleet why')) suggest(`\`fleet why ${failing.address}\` prints a failed run.`);
  suggest(next);
}

export async function fetchAndPrintComparison(
  invocation: Invocation<unknown>,
  fan: string,
  { wait = false } = {},
): Promise<void> {
  showProgress(wait ? 'waiting for the checks' : 'reading the attempts');
  const { host, daemon } = invocation;
  await printComparison(invocation, await daemon.call('compare', { host, origin: getCallerOrigin(), fan, wait }));
}

export const compareCommand = defineCommand<{ wait?: boolean }>({
  usage: 'compare <fan>',
  summary: "rank a fan's attempts, with their verdicts and the files they changed",
  options: [{ flags: '--wait', help: 'first wait for the checks that are running' }],
  examples: ['fleet compare fix-flaky-test', "fleet compare fix-flaky-test --json | jq -r '.attempts[0].verdict'"],
  run: (invocation) => fetchAndPrintComparison(invocation, invocation.args[0] ?? '', invocation.options),
});
