import { MAX_DEPENDENCIES, MAX_OPEN_TASKS, MAX_TASKS_ADDED_PER_PANE } from '#protocol/board-limits';
import type { Dependency, Task } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';
import { getActorKey, type BoardShard } from './shards.ts';
import type { TaskRequestContext } from './tasks.ts';

/** A remote host reports which of its panes is calling, so its panes also have a combined limit. */
const MAX_TASKS_ADDED_PER_HOST = MAX_OPEN_TASKS / 4;
const MAX_TEXT_PER_AUTHOR = 8 * 1024 * 1024;

/** Throws if adding `texts` would exceed a limit of the queue or of the caller. */
export function assertQueueCapacity(
  queue: BoardShard,
  { by, isOwner }: TaskRequestContext,
  { texts, after }: { texts: string[]; after: Dependency[] },
  getText: (task: Task) => string,
): void {
  const tasks = [...queue.task.values()];
  const paneTasks = tasks.filter(({ addedBy }) => getActorKey(addedBy) === getActorKey(by));
  const authorTasks =
    by.hostId === queue.hostId ? paneTasks : tasks.filter(({ addedBy }) => addedBy.hostId === by.hostId);
  const countOpenTasks = (subset: Task[]): number => subset.filter(({ end }) => !end).length + texts.length;
  const length = [...authorTasks.map(getText), ...texts].reduce((sum, text) => sum + text.length, 0);
  const commonLimits: [number, number, string][] = [
    [after.length, MAX_DEPENDENCIES, 'one task may have % dependencies'],
    [countOpenTasks(tasks), MAX_OPEN_TASKS, 'one host may have % open tasks'],
  ];
  const paneLimits: typeof commonLimits = [
    [countOpenTasks(paneTasks), MAX_TASKS_ADDED_PER_PANE, 'one pane may have % open tasks'],
    [countOpenTasks(authorTasks), MAX_TASKS_ADDED_PER_HOST, 'the panes of one host may have % open tasks here'],
    [length, MAX_TEXT_PER_AUTHOR, 'one pane may queue % characters'],
  ];
  const [, limit, template] =
    [...commonLimits, ...(isOwner ? [] : paneLimits)].find(([count, max]) => count > max) ?? [];
  if (template)
    throw new FleetError('limit', template.replace('%', `${limit}`), 'Finish some, or use `fleet task rm`.');
}
