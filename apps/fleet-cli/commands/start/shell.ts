import { toPaneParams } from '#client/pane-params';
import { FleetError } from '#protocol/errors';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { getTerminalSize, isInteractive } from '../../input/terminal.ts';
import { UNCONFINED_OPTION } from './run.ts';

/** Always throws. A caller in a pane gets `denied`, because it would be denied with a terminal too. */
export async function throwTerminalRequired({ daemon }: Invocation<unknown>): Promise<never> {
  const { role } = await daemon.call('whoami', {});
  if (role !== 'owner')
    throw new FleetError('denied', 'only the owner may do this', 'Run it from a terminal outside fleet.');
  throw new FleetError(
    'usage',
    'this needs a terminal',
    'A script can use `fleet run`, `fleet peek` and `fleet send`.',
  );
}

export async function openShell(
  { host, daemon }: Invocation<unknown>,
  attempt: string | undefined,
  unconfined?: boolean,
): Promise<void> {
  const size = getTerminalSize();
  const pane = await daemon.call('shell', { host, origin: getCallerOrigin(), attempt, unconfined, size });
  const ended = await (await import('../../attach/session.ts')).attachToPane(daemon, pane, { readOnly: false });
  // Remove the pane of a shell that exited normally: it has nothing to resume.
  if (ended?.id === pane.id && ended.hasExitedNormally)
    await daemon.call('rm', { ...toPaneParams(pane), force: false });
}

export const shellCommand = defineCommand<{ unconfined?: boolean }>({
  usage: 'shell [attempt]',
  summary: 'start a shell in a new pane and attach to it; with an attempt, start in its worktree',
  options: [UNCONFINED_OPTION],
  examples: ['fleet shell fix-flaky-test/claude', 'fleet shell --host build'],
  run: (invocation) =>
    isInteractive()
      ? openShell(invocation, invocation.args[0], invocation.options.unconfined)
      : throwTerminalRequired(invocation),
});
