import { type PaneParams, toPaneParams } from '#client/pane-params';
import { EXIT, FleetError } from '#protocol/errors';
import type { PaneRef } from '#protocol/methods';
import { formatSanitizedLines, printError } from '../output/print.ts';
import type { Invocation } from './command.ts';

/** Resolves `addresses` to distinct panes. A fan's name resolves to all its attempts. */
export async function resolvePanes({ daemon, host }: Invocation<unknown>, addresses: string[]): Promise<PaneRef[]> {
  const found = await Promise.all(addresses.map((address) => daemon.call('resolve', { host, address })));
  return [...new Map(found.flat().map((pane) => [pane.id, pane])).values()];
}

/**
 * Runs `action` on all items concurrently. Throws if all fail; if only some fail, prints their errors and returns exit
 * code 5.
 */
export async function runBatch<Item, Outcome>(
  { json }: Invocation<unknown>,
  items: Item[],
  action: (item: Item) => Promise<Outcome>,
): Promise<{ outcomes: Outcome[]; exitCode: number }> {
  const settled = await Promise.allSettled(items.map(action));
  const outcomes = settled.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []));
  const errors = settled.flatMap((each) => (each.status === 'rejected' ? FleetError.from(each.reason) : []));
  const lastError = outcomes.length === 0 ? errors.pop() : undefined;
  for (const error of errors) printError(error, { json });
  if (lastError) throw lastError;
  return { outcomes, exitCode: errors.length > 0 ? EXIT.partial : EXIT.done };
}

interface PaneBatch<Outcome> {
  action: (params: PaneParams) => Promise<Outcome>;
  describe: (outcome: Outcome) => string;
  getNextStep: (address: string, first: Outcome) => string | false;
}

/** Shared by `send`, `kill`, `resume` and `rm`: makes one call and prints one line per pane. */
export async function runPaneBatch<Outcome extends object>(
  invocation: Invocation<unknown>,
  addresses: string[],
  { action, describe, getNextStep }: PaneBatch<Outcome>,
): Promise<number> {
  const { outcomes, exitCode } = await runBatch(invocation, await resolvePanes(invocation, addresses), async (pane) => {
    const { host, name, address } = pane;
    return { host, name, address, ...(await action(toPaneParams(pane))) };
  });
  await invocation.print({ panes: outcomes }, () =>
    formatSanitizedLines(...outcomes.map((each) => `${each.address}: ${describe(each)}`)),
  );
  if (outcomes[0])
    invocation.suggest(getNextStep(addresses.length === 1 ? (addresses[0] ?? '') : outcomes[0].address, outcomes[0]));
  return exitCode;
}
