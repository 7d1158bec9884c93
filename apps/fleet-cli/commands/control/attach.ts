import { FleetError } from '#protocol/errors';
import type { PaneRef } from '#protocol/methods';
import type { PaneDocument } from '#protocol/views';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { resolvePanes } from '../../command-line/pane-batch.ts';
import { parseCount } from '../../input/arguments.ts';
import { isInteractive, promptForLine } from '../../input/terminal.ts';
import { writeStdout } from '../../output/print.ts';
import { formatTable } from '../../output/table.ts';
import { openShell, throwTerminalRequired } from '../start/shell.ts';
import { PANE_HEADINGS, PANE_TABLE_OPTIONS, toPaneRow } from '../watch/ls.ts';

interface Options {
  readOnly?: boolean;
}

async function choosePane(panes: PaneDocument[]): Promise<PaneRef | undefined> {
  if (panes.length <= 1) return panes[0];
  const [blockedLongest] = panes
    .filter(({ state }) => state === 'blocked')
    .sort((a, b) => a.since.localeCompare(b.since));
  if (blockedLongest) return blockedLongest;
  await writeStdout(
    await formatTable(
      ['#', ...PANE_HEADINGS],
      panes.map((pane, index) => [String(index + 1), ...toPaneRow(pane)]),
      PANE_TABLE_OPTIONS,
    ),
  );
  const answer = await promptForLine(`Attach to which? (1-${panes.length}) `);
  const named = panes.find(({ address }) => address === answer);
  return named ?? panes[parseCount(answer, 'the choice', { max: panes.length }) - 1];
}

/** Undefined if no pane was named and none is running. */
async function findPane(invocation: Invocation<Options>): Promise<PaneRef | undefined> {
  const { args, host, daemon } = invocation;
  const named = args.length > 0 ? await resolvePanes(invocation, args) : undefined;
  if (named?.length === 1) return named[0];
  // A stale replica cannot prove that the host has no panes. This call dials the host, or throws the reason.
  if (host !== undefined) await daemon.call('whoami', { host });
  const { panes } = await daemon.call('ls', { host });
  const running = panes.filter(
    (pane) => pane.alive && !pane.stale && (named?.some(({ id }) => id === pane.id) ?? true),
  );
  return (await choosePane(running)) ?? named?.[0];
}

export const attachCommand = defineCommand<Options>({
  usage: 'attach [pane]',
  summary: 'connect this terminal to a pane; Ctrl-\\ then d detaches',
  options: [{ flags: '--read-only', help: 'watch, without typing or resizing' }],
  examples: [
    'fleet attach fix-flaky-test/codex',
    'fleet attach --host build    # the only pane, or the one blocked longest, or a list to choose from',
  ],
  async run(invocation) {
    const { readOnly = false } = invocation.options;
    if (!isInteractive()) await throwTerminalRequired(invocation);
    const pane = await findPane(invocation);
    if (pane) await (await import('../../attach/session.ts')).attachToPane(invocation.daemon, pane, { readOnly });
    else if (readOnly) throw new FleetError('not_found', 'no pane is running', 'Start one with `fleet run`.');
    else await openShell(invocation, undefined);
  },
});
