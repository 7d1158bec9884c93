import { getNextDeadline } from '#arbiter/pane-status';
import { parseDuration } from '#protocol/duration';
import { AgentEventMonitor } from './agent-event-monitor.ts';
import type { MonitoredPane } from './monitored-pane.ts';

/** The maximum delay of `setTimeout`. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Raises the `silent` alert when a pane in the `working` state shows no activity. */
class InactivityMonitor {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly pane: MonitoredPane,
    /** Returns a duration, or "off". */
    private readonly getLimit: () => string,
  ) {}

  onActivity(): void {
    this.timer?.refresh();
    if (this.pane.status.alerts.some(({ kind }) => kind === 'silent')) this.pane.apply({ type: 'inactivity' });
  }

  onStatus(): void {
    const { state, source } = this.pane.status.current;
    // A shell reports an open editor as a running command.
    if (state !== 'working' || source === 'sequence') return this.dispose();
    if (this.timer) return;
    const duration = this.getLimit();
    if (duration !== 'off')
      this.timer = setTimeout(() => this.pane.apply({ type: 'inactivity', duration }), parseDuration(duration));
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}

/** The status sources that every driver shares. An idle pane has no running timer, except for an actual deadline. */
export class StatusMonitors {
  readonly agentEvents: AgentEventMonitor;
  readonly inactivity: InactivityMonitor;
  private deadline: { at: number; timer: NodeJS.Timeout } | undefined;

  constructor(
    private readonly pane: MonitoredPane,
    getInactivityLimit: () => string,
  ) {
    this.inactivity = new InactivityMonitor(pane, getInactivityLimit);
    this.agentEvents = new AgentEventMonitor(pane);
  }

  onStatus(): void {
    this.inactivity.onStatus();
    this.agentEvents.onStatus();
    const at = getNextDeadline(this.pane.status);
    if (at === this.deadline?.at) return;
    clearTimeout(this.deadline?.timer);
    this.deadline = undefined;
    if (at === undefined) return;
    const expire = (): void => {
      this.deadline = undefined;
      this.pane.apply({ type: 'deadline' });
    };
    this.deadline = { at, timer: setTimeout(expire, Math.min(Math.max(at - Date.now(), 1), MAX_TIMER_MS)) };
  }

  dispose(): void {
    clearTimeout(this.deadline?.timer);
    this.inactivity.dispose();
    this.agentEvents.dispose();
  }
}
