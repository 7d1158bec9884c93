// A built-in agent has no shell above it, so nothing would continue it after Ctrl-Z.
import { getForegroundGroup } from '../../system/processes.ts';
import type { MonitoredPane } from '../monitored-pane.ts';

/** Ctrl-Z as a control character, in the kitty keyboard protocol, and with modifyOtherKeys. */
const SUSPEND_KEY = /\x1a|\x1b\[122[:\d]*;(?:5|69|133|197)[:\d]*u|\x1b\[27;5;122~/;
/** An agent restores the terminal before it waits for SIGCONT, so the first signal can be too early. */
const SIGNAL_INTERVAL_MS = 250;
const SUSPEND_TIMEOUT_MS = 10_000;

export function hasSuspendKey(keys: Buffer): boolean {
  return SUSPEND_KEY.test(keys.toString('latin1'));
}

/** Sends SIGCONT to the foreground process group of the pane's terminal. */
export function continueForegroundGroup({ isAlive, run }: MonitoredPane): void {
  const group = isAlive && run ? getForegroundGroup(run.pid) : undefined;
  try {
    if (group) process.kill(-group, 'SIGCONT');
  } catch {
    // The group has exited.
  }
}

/** Continues the agent if it suspends itself soon. Each agent turns bracketed paste off for as long as it is suspended. */
export function continueAfterSuspendKey(pane: MonitoredPane, hasBracketedPaste: () => boolean): NodeJS.Timeout {
  let remainingChecks = SUSPEND_TIMEOUT_MS / SIGNAL_INTERVAL_MS;
  const timer = setInterval(() => {
    if (!pane.isAlive || --remainingChecks === 0) clearInterval(timer);
    else if (!hasBracketedPaste()) continueForegroundGroup(pane);
  }, SIGNAL_INTERVAL_MS);
  return timer;
}
