import { toPaneParams } from '#client/pane-params';
import { parseDuration } from '#protocol/duration';
import { REPORTED_STATES } from '#protocol/status-report';
import type { PaneDocument } from '#protocol/views';
import { defineCommand, rejectAfterTimeout } from '../../command-line/command.ts';
import { resolvePanes, runBatch } from '../../command-line/pane-batch.ts';
import { parseChoice } from '../../input/arguments.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { withProgress } from '../../output/progress.ts';

/** With `--timeout 0s`, the daemon still needs time to report a pane that is already in the requested state. */
const MIN_TIMEOUT_MS = 100;

const formatPaneState = ({ address, state, message }: PaneDocument): string =>
  `${address}: ${state}${message ? `: ${message}` : ''}`;

export const waitCommand = defineCommand<{ until?: string; timeout?: string }>({
  usage: 'wait <panes...>',
  summary: 'wait until each pane, or each attempt of a fan, has finished or needs you',
  options: [
    {
      flags: '--until <states>',
      help: 'wait for any of these comma-separated states: idle, working, blocked, done, error, exit',
    },
    { flags: '--timeout <duration>', help: 'exit 124 after this time, such as 30s or 5m' },
  ],
  examples: ['fleet wait fix-flaky-test --until done,error', 'fleet wait build:tests --until exit --timeout 10m'],
  async run(invocation) {
    const { args, options, daemon, print, suggest } = invocation;
    const states = options.until ?? 'blocked,done,error,exit';
    const until = states
      .split(',')
      .map((state) => parseChoice(state.trim(), [...REPORTED_STATES, 'exit'] as const, 'state'));
    const timeoutMs = options.timeout === undefined ? undefined : parseDuration(options.timeout);

    let pending = new Set(args);
    const timeout = rejectAfterTimeout(
      timeoutMs === undefined ? undefined : Math.max(timeoutMs, MIN_TIMEOUT_MS),
      () => `still waiting for ${[...pending].join(', ')} after ${options.timeout}`,
      '`fleet ls` shows their states.',
    );
    const panes = await Promise.race([resolvePanes(invocation, args), timeout]);
    pending = new Set(panes.map(({ address }) => address));
    const waiting = runBatch(invocation, panes, (pane) =>
      daemon.call('wait', { ...toPaneParams(pane), until }).finally(() => pending.delete(pane.address)),
    );
    const { outcomes, exitCode } = await withProgress(
      `waiting for ${args.join(', ')}`,
      Promise.race([waiting, timeout]),
    );
    await print({ panes: outcomes }, () => formatSanitizedLines(...outcomes.map(formatPaneState)));
    const isAnyBlocked = outcomes.some(({ state }) => state === 'blocked');
    const fan = outcomes.find((pane) => pane.fan)?.fan;
    if (isAnyBlocked) suggest('`fleet inbox` lists the item ids for `fleet answer`.');
    else if (fan) suggest(`\`fleet compare ${fan}\` ranks the attempts.`);
    else if (outcomes[0]) suggest(`\`fleet peek ${outcomes[0].address}\` prints its screen.`);
    return exitCode;
  },
});
