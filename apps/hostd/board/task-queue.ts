import { assertQueueCapacity } from '#arbiter/board/queue-limits';
import { getActorKey } from '#arbiter/board/shards';
import {
  applyTaskChange,
  type TaskRequestContext,
  claimTask,
  findPrunableTasks,
  reconcileTask,
} from '#arbiter/board/tasks';
import { isDottedName } from '#arbiter/names';
import type { Dependency, Task } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import { MAX_NAME_LENGTH } from '#protocol/limits';
import type { TaskChange } from '#protocol/methods/board';
import type { TaskFanOptions } from '#protocol/methods/fans';
import { checkPromptSize } from '../agents/launch.ts';
import type { Panes } from '../panes/panes.ts';
import type { BoardState } from './board-state.ts';
import type { StoredRow } from './board-store.ts';
import { computeTaskFingerprint, createDuplicateError, type DuplicateDetector } from './duplicate-detector.ts';
import { truncateTitle } from './pane-entries.ts';

/** Ends the wait of a pane whose row never arrives, such as an attempt of another host's fan with the same name. */
const CLAIM_TIMEOUT_MS = 10_000;

export interface NewTasks {
  texts: string[];
  priority: number;
  after: Dependency[];
  repository: string;
  force: boolean;
  heartbeatMs?: number;
  agent?: string;
  cwd?: string;
  hosts?: string;
  headless?: boolean;
  fanOptions?: TaskFanOptions;
}

/** The tasks that this host owns. */
export class TaskQueue {
  constructor(
    private readonly state: BoardState,
    private readonly duplicates: Pick<DuplicateDetector, 'listActiveJobs'>,
    private readonly dependencies: { panes: Pick<Panes, 'hasName'> },
  ) {}

  getText({ id, title }: Task): string {
    return this.state.store.brief.get(id)?.text ?? title;
  }

  /** Returns the tasks added by an earlier delivery of the same request. */
  findAddedTasks({ key, by }: TaskRequestContext): Task[] {
    const tasks = [...this.state.shards.own.task.values()];
    return tasks.filter(({ keys, addedBy }) => keys.added === key && getActorKey(addedBy) === getActorKey(by));
  }

  /** Adds all tasks or none. */
  add(context: TaskRequestContext, request: NewTasks): Task[] {
    const { store, shards } = this.state;
    const { texts, priority, after, agent, cwd, hosts, headless, heartbeatMs, fanOptions } = request;
    const isChecked = (fanOptions?.check ?? fanOptions?.retries) === undefined ? undefined : true;
    const existing = this.findAddedTasks(context);
    if (existing.length > 0) return existing;
    this.validateNewTasks(context, request);
    const active = request.force ? undefined : this.duplicates.listActiveJobs();
    let order = store.counter.get('tasks')?.value ?? 0;
    const put: StoredRow[] = [];
    const tasks = texts.map((text, index): Task => {
      const fingerprint = computeTaskFingerprint(request.repository, text);
      const original = active?.get(fingerprint);
      if (original) throw createDuplicateError(original);
      active?.set(fingerprint, `line ${index + 1}`);
      do order++;
      while (shards.own.task.has(`t${order}`) || shards.own.pane.has(`t${order}`));
      const id = context.id ?? `t${order}`;
      const title = truncateTitle(text);
      if (title !== text || agent !== undefined)
        put.push({ type: 'brief', id, text, cwd, hosts, headless, fanOptions });
      const heartbeat = heartbeatMs === undefined ? undefined : { intervalMs: heartbeatMs, last: context.now };
      const provenance = { addedBy: context.by, keys: { added: context.key } };
      return {
        type: 'task',
        id,
        title,
        priority,
        order,
        fingerprint,
        after,
        agent,
        isChecked,
        heartbeat,
        ...provenance,
      };
    });
    store.commit({ put: [...put, ...tasks, { type: 'counter', id: 'tasks', value: order }] });
    return tasks;
  }

  claim(context: TaskRequestContext, heartbeatMs: number | undefined): Task {
    const task = claimTask(this.state.shards, context, heartbeatMs);
    this.state.store.commit({ put: [task] });
    return task;
  }

  /** An agent becomes the claimant of its task once its pane's row has arrived, which may be after its first request. */
  async waitForCallerClaim({ id = '', by }: TaskRequestContext): Promise<void> {
    const isPending = (): boolean => {
      const { fan, claimedBy, end } = this.state.shards.own.task.get(id) ?? {};
      return fan !== undefined && !claimedBy && !end && by.pane?.name.startsWith(`${fan}/`) === true;
    };
    if (!isPending()) return;
    const signal = AbortSignal.timeout(CLAIM_TIMEOUT_MS);
    while (isPending() && !signal.aborted) await this.state.waitForChange(signal);
  }

  change(context: TaskRequestContext, change: TaskChange): Task[] {
    const tasks = applyTaskChange(this.state.shards, context, change);
    if (change.type === 'rm') this.deleteTasks(tasks);
    else this.state.store.commit({ put: tasks });
    return tasks;
  }

  reconcile(): void {
    const { shards, store } = this.state;
    const now = Date.now();
    const put: Task[] = [];
    for (const task of shards.own.task.values()) {
      const reconciled = reconcileTask(shards, task, now);
      if (reconciled !== task) put.push(reconciled);
    }
    store.commit({ put });
    this.deleteTasks(findPrunableTasks(shards));
  }

  private deleteTasks(tasks: Task[]): void {
    this.state.store.commit({ drop: tasks.flatMap((task) => [task, { type: 'brief' as const, id: task.id }]) });
  }

  private isIdInUse(id: string): boolean {
    return this.state.shards.own.task.has(id) || this.dependencies.panes.hasName(id);
  }

  private validateNewTasks(context: TaskRequestContext, { texts, after }: NewTasks): void {
    const { id } = context;
    if (id !== undefined && (!isDottedName(id) || texts.length > 1)) {
      const hint = `An id applies to a single task. Use up to ${MAX_NAME_LENGTH} letters, digits, "-", "_" and ".".`;
      throw new FleetError('usage', `"${id}" is not a valid task id`, hint);
    }
    if (id !== undefined && this.isIdInUse(id)) {
      const removeCommand = this.state.shards.own.task.has(id) ? 'task rm' : 'rm';
      throw new FleetError(
        'name_in_use',
        `the id "${id}" is in use`,
        `Choose another, or free it with \`fleet ${removeCommand} ${id}\`.`,
      );
    }
    if (texts.some((text) => text.trim() === ''))
      throw new FleetError('usage', 'the task is empty', 'Give a description of the task.');
    texts.forEach(checkPromptSize);
    assertQueueCapacity(this.state.shards.own, context, { texts, after }, (task) => this.getText(task));
  }
}
