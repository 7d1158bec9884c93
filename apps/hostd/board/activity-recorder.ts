import type { Task } from '#protocol/board-rows';
import type { HostRegistry } from '../links/replication/host-registry.ts';
import type { Pane } from '../panes/pane.ts';
import type { Panes } from '../panes/panes.ts';
import type { ActivityEvent, ActivityLog } from '../storage/activity-log.ts';
import type { Service } from '../system/service.ts';
import type { BoardState } from './board-state.ts';
import { formatPaneTitle } from './pane-entries.ts';

/** A program can change its status thousands of times per second, which would evict all other events. */
const MAX_EVENTS_PER_WINDOW = 20;
const WINDOW_MS = 60_000;

interface RecorderDependencies {
  panes: Panes;
  registry: Pick<HostRegistry, 'events'>;
  activityLog: ActivityLog;
}

interface PaneHistory {
  /** The key and message of each current event. */
  recorded: Set<string>;
  windowStart: number;
  eventCount: number;
  timer?: NodeJS.Timeout;
}

/** Returns the events that led to the pane's current state. Their keys are the same after a daemon restart. */
function listPaneEvents({ spec, view, status, run }: Pane, startedAt: number): ActivityEvent[] {
  const { state, since, message } = view;
  const events: ActivityEvent[] = [];
  const addEvent = (type: ActivityEvent['type'], id: unknown, at: number, text: string | null): number =>
    events.push({ key: `${spec.id} ${type} ${String(id)}`, at, name: spec.name, type, message: text ?? '' });
  const hasStarted = view.alive ? view.prelude !== 'waiting' : status.wasReached;
  if (run && hasStarted) addEvent('started', run.pid, startedAt, formatPaneTitle(spec.program));
  for (const item of view.items.filter((each) => each.state === 'blocked'))
    addEvent('asked', item.since, item.since, item.message ?? item.kind);
  if (status.ending?.how === 'killed') addEvent('killed', run?.pid, since, '');
  else if (state === 'done' || state === 'error')
    addEvent(state === 'done' ? 'finished' : 'failed', since, since, message);
  const { verdict } = status;
  if (verdict && verdict.name !== 'checking')
    addEvent('verdict', `${since} ${verdict.name}`, Date.now(), verdict.summary);
  return events.map((event) => (event.type === 'started' ? { ...event, at: Math.min(event.at, since) } : event));
}

/** Records the changes of this host's panes and tasks in the activity log. */
export class ActivityRecorder implements Service {
  private readonly histories = new WeakMap<Pane, PaneHistory>();
  private readonly lifetime = new AbortController();

  constructor(
    private readonly state: BoardState,
    private readonly dependencies: RecorderDependencies,
  ) {}

  start(): void {
    const { panes, registry } = this.dependencies;
    // A pane may have changed while no daemon ran.
    for (const pane of panes.all()) this.recordPane(pane, pane.spec.createdAt);
    registry.events.on('change', this.onChange);
    void this.watchTasks();
  }

  close(): void {
    this.dependencies.registry.events.off('change', this.onChange);
    this.lifetime.abort();
  }

  private readonly onChange = (localPaneId?: string): void => {
    const pane = this.dependencies.panes.get(localPaneId ?? '');
    if (pane) this.recordPane(pane, Date.now());
  };

  private recordPane(pane: Pane, startedAt: number): void {
    const now = Date.now();
    const history = this.histories.get(pane) ?? { recorded: new Set(), windowStart: now, eventCount: 0 };
    this.histories.set(pane, history);
    if (now - history.windowStart >= WINDOW_MS) Object.assign(history, { windowStart: now, eventCount: 0 });
    if (history.eventCount >= MAX_EVENTS_PER_WINDOW && pane.isAlive) {
      const recordLatest = (): void => {
        history.timer = undefined;
        if (!this.lifetime.signal.aborted) this.onChange(pane.spec.id);
      };
      history.timer ??= setTimeout(recordLatest, history.windowStart + WINDOW_MS - now + 1).unref();
      return;
    }
    const events = new Map(listPaneEvents(pane, startedAt).map((event) => [`${event.key} ${event.message}`, event]));
    for (const [id, event] of events) {
      if (history.recorded.has(id)) continue;
      history.eventCount++;
      this.dependencies.activityLog.record(event);
    }
    history.recorded = new Set(events.keys());
  }

  private async watchTasks(): Promise<void> {
    const { signal } = this.lifetime;
    const { task: tasks } = this.state.store.shard;
    // Tasks change only while a daemon runs, so the earlier ends are in the log already.
    const recorded = new WeakSet<NonNullable<Task['end']>>([...tasks.values()].flatMap(({ end }) => end ?? []));
    while (!signal.aborted) {
      await this.state.waitForChange(signal);
      for (const { id: name, title, end } of tasks.values()) {
        if (!end || recorded.has(end)) continue;
        recorded.add(end);
        const isDone = end.outcome === 'done';
        const message = isDone || !end.reason ? title : `${end.reason} (${title})`;
        const type = isDone ? 'task_done' : 'task_failed';
        this.dependencies.activityLog.record({ key: `${name} ${type} ${end.at}`, at: end.at, name, type, message });
      }
    }
  }
}
