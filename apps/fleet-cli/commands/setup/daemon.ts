import { LOCAL_HOST } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import { getSocketPath } from '#protocol/local-daemon';
import type { Result } from '#protocol/methods';
import { PROGRAMS } from '#protocol/paths';
import { VERSION } from '#protocol/version';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { formatLines, formatSanitizedLines, printNotice } from '../../output/print.ts';

const POLL_INTERVAL_MS = 20;
const RESTART_TIMEOUT_MS = 20_000;

const waitForNextPoll = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
const isLocal = ({ host }: Invocation<unknown>): boolean => host === undefined || host === LOCAL_HOST;

/** Querying the local daemon must not start it. */
async function isStopped(invocation: Invocation<unknown>): Promise<boolean> {
  return isLocal(invocation) && !(await invocation.daemon.connectIfRunning());
}

function printStopped({ print }: Invocation<unknown>, text: string): Promise<void> {
  return print({ running: false, pid: null, keeper_pid: null, version: null, socket: getSocketPath() }, () =>
    formatLines(text),
  );
}

function formatDaemonStatus({ pid, keeper_pid, version, socket, log }: Result<'daemon.status'>): string {
  return formatSanitizedLines(
    `running: fleet ${version}, pid ${pid}, keeper ${keeper_pid}`,
    `socket: ${socket}`,
    `log: ${log}`,
  );
}

/** Signal 0 only tests whether the process exists. */
function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export const daemonStatusCommand = defineCommand({
  usage: 'daemon status',
  summary: 'show whether the daemon is running, and the paths of its socket and log',
  examples: ['fleet daemon status --host build'],
  async run(invocation) {
    if (await isStopped(invocation)) return printStopped(invocation, 'not running; any command starts it');
    const status = await invocation.daemon.call('daemon.status', { host: invocation.host });
    await invocation.print(status, formatDaemonStatus);
    if (isLocal(invocation) && status.version !== VERSION) {
      printNotice(`This is fleet ${VERSION}. \`fleet daemon restart\` upgrades the daemon, and keeps the panes.`);
    }
  },
});

export const daemonRestartCommand = defineCommand({
  usage: 'daemon restart',
  summary: 'restart or start the daemon, for example after an upgrade; panes keep running',
  examples: ['fleet daemon restart', 'fleet daemon restart --host build'],
  progressText: 'waiting for the daemon',
  async run(invocation) {
    const { host, daemon, print } = invocation;
    if (await isStopped(invocation)) return print(await daemon.call('daemon.status', {}), formatDaemonStatus);
    const previous = await daemon.call('daemon.restart', { host, program: [process.execPath, PROGRAMS.hostd] });
    for (const deadline = Date.now() + RESTART_TIMEOUT_MS; Date.now() < deadline; await waitForNextPoll()) {
      const status = await daemon.call('daemon.status', { host }).catch((error: unknown) => {
        if (FleetError.from(error).code !== 'disconnected') throw error;
      });
      if (status && status.pid !== previous.pid) return print(status, formatDaemonStatus);
    }
    throw new FleetError('unreachable', 'the daemon did not restart in time', `See the logs in ${previous.log}.`);
  },
});

export const daemonStopCommand = defineCommand<{ killPanes?: boolean }>({
  usage: 'daemon stop',
  summary: 'stop the daemon; fails while a pane is running',
  options: [{ flags: '--kill-panes', help: 'kill the running panes first' }],
  examples: ['fleet daemon stop --kill-panes'],
  progressText: 'stopping',
  async run(invocation) {
    const { options, host, daemon } = invocation;
    if (await isStopped(invocation)) return printStopped(invocation, 'not running');
    const { pid } = await daemon.call('daemon.stop', { host, killPanes: options.killPanes ?? false });
    // The daemon's writes are complete once it has exited. The keeper reaps it and then exits too.
    const deadline = Date.now() + RESTART_TIMEOUT_MS;
    while (isLocal(invocation) && isRunning(pid) && Date.now() < deadline) await waitForNextPoll();
    await printStopped(invocation, 'stopped');
    invocation.suggest('Any command starts it again.');
  },
});
