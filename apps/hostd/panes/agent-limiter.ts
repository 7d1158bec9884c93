import { occupiesSlot } from '#arbiter/placement';
import { formatCount } from '#protocol/text';
import type { SettingsFile } from '../settings/settings-file.ts';
import type { StartCondition, WaitContext } from './start-condition.ts';
import type { Pane } from './pane.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';

interface LimiterDependencies {
  panes: { all(): Pane[] };
  settings: SettingsFile;
  registry: { events: { on(event: 'change', listener: () => void): unknown } };
}

interface Waiter extends WaitContext {
  pane: Pane;
  resume: () => void;
}

/** Enforces `max_agents`: queues agents in start order. */
export class AgentLimiter implements StartCondition {
  /** The runs that have a slot. They may still wait for a later start condition. */
  private readonly admitted = new WeakSet<object>();
  private readonly waiters = new Set<Waiter>();
  private isScheduled = false;

  constructor(private readonly dependencies: LimiterDependencies) {
    dependencies.registry.events.on('change', () => this.scheduleAdmission());
  }

  /** Infinity without a limit. */
  get freeSlots(): number {
    const hasSlot = (pane: Pane): boolean =>
      occupiesSlot(pane.view) || (pane.view.prelude === 'waiting' && this.isAdmitted(pane));
    return this.limit - this.dependencies.panes.all().filter(hasSlot).length;
  }

  private get limit(): number {
    return this.dependencies.settings.readLastValid().max_agents ?? Infinity;
  }

  appliesTo({ program }: PaneSpec): boolean {
    return program.agent !== undefined && this.limit < Infinity;
  }

  async waitUntilMet(pane: Pane, context: WaitContext): Promise<void> {
    const { signal } = context;
    if (!pane.run || this.isAdmitted(pane)) return;
    await new Promise<void>((resume) => {
      this.waiters.add({ ...context, pane, resume });
      signal.addEventListener('abort', () => this.scheduleAdmission());
      this.scheduleAdmission();
    });
    signal.throwIfAborted();
  }

  private isAdmitted({ run }: Pane): boolean {
    return run !== undefined && this.admitted.has(run);
  }

  private scheduleAdmission(): void {
    if (this.isScheduled || this.waiters.size === 0) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.admitWaiters();
    });
  }

  /** One pass over the panes serves all waiters. */
  private admitWaiters(): void {
    const waitingPanes = new Set([...this.waiters].filter(({ signal }) => !signal.aborted).map(({ pane }) => pane));
    // `isQueued` is stored, because after a daemon restart the panes call again in any order.
    const queue = this.dependencies.panes
      .all()
      .filter((pane) => (waitingPanes.has(pane) || pane.status.prelude?.isQueued) && !this.isAdmitted(pane))
      .sort((a, b) => a.spec.createdAt - b.spec.createdAt);
    for (const { run } of queue.slice(0, Math.max(this.freeSlots, 0))) if (run) this.admitted.add(run);

    const reason = `queued: this host runs at most ${formatCount(this.limit, 'agent')} at once`;
    for (const waiter of this.waiters) {
      if (waiter.signal.aborted || this.isAdmitted(waiter.pane)) {
        this.waiters.delete(waiter);
        waiter.resume();
      } else waiter.onWait(reason, { isQueued: true });
    }
  }
}
