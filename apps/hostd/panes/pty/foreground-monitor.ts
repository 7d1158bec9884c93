import { getErrno } from '#protocol/errors';
import type { StatusSequenceEvent } from '#arbiter/status-sequences';
import { readAncestry, getForegroundGroup } from '../../system/processes.ts';
import type { MonitoredPane } from '../monitored-pane.ts';

/** A shell prints its prompt and regains the foreground well within this time. */
const CHECK_DELAY_MS = 200;

function hasGroupExited(group: number): boolean {
  try {
    return !process.kill(-group, 0);
  } catch (error) {
    return getErrno(error) === 'ESRCH';
  }
}

/**
 * Detects the exit of a reporting program under a shell that sends no prompt sequences, and ends its status records.
 */
export class ForegroundMonitor {
  private group: number | undefined;
  private checkedAt = -Infinity;
  private timer: NodeJS.Timeout | undefined;
  private candidateTimer: NodeJS.Timeout | undefined;

  constructor(private readonly pane: MonitoredPane) {}

  /** Called when the foreground job has reported through its terminal. */
  onReport(): void {
    const isSameJob = this.group !== undefined && !hasGroupExited(this.group);
    if (isSameJob && performance.now() - this.checkedAt < CHECK_DELAY_MS) return;
    this.checkedAt = performance.now();
    this.group = this.getForegroundJob();
  }

  /** A `fleet report` run from the shell prompt is a job that exits immediately, and its status must persist. */
  onReportByCommand(callerPid?: number): void {
    const candidate = this.getForegroundJob();
    this.group = undefined;
    clearTimeout(this.candidateTimer);
    if (candidate === undefined || candidate === callerPid) return;
    this.candidateTimer = setTimeout(
      () => (this.group ??= hasGroupExited(candidate) ? undefined : candidate),
      CHECK_DELAY_MS,
    );
  }

  /** False if the job that reported has been suspended, or has just ended. */
  isReporterInForeground(): boolean {
    return this.group === undefined || this.group === this.getForegroundJob();
  }

  onOutput(): void {
    if (this.group !== undefined) this.timer ??= setTimeout(() => this.checkJobExit(), CHECK_DELAY_MS);
  }

  dispose(): void {
    clearTimeout(this.timer);
    clearTimeout(this.candidateTimer);
  }

  /** The pane's own program does not count as a job: its exit ends the pane. */
  private getForegroundJob(): number | undefined {
    const pid = this.pane.run?.pid;
    const group = pid && getForegroundGroup(pid);
    // A confined shell leads its own process group, below bubblewrap's two processes.
    const isOwn = group === pid || (group && this.pane.spec.confined && readAncestry(group)[2]?.pid === pid);
    return isOwn ? undefined : group;
  }

  private checkJobExit(): void {
    this.timer = undefined;
    if (this.group === undefined || !hasGroupExited(this.group)) return;
    this.group = undefined;
    const { agent, status } = this.pane;
    const { state } = status.current;
    const events: StatusSequenceEvent[] = [{ type: 'job_ended' }];
    if (agent && (state === 'working' || state === 'blocked'))
      events.push({ type: 'notification', text: `${agent.name} ended while it was ${state}` });
    this.pane.apply({ type: 'sequences', events });
  }
}
