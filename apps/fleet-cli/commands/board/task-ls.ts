import type { TaskEntry, TaskState } from '#protocol/board-document';
import { markStale } from '../../board/format.ts';
import { defineCommand } from '../../command-line/command.ts';
import { formatLines } from '../../output/print.ts';
import type { TextStyle } from '../../output/style.ts';
import { formatTable } from '../../output/table.ts';

const STATE_STYLES: Partial<Record<TaskState, TextStyle>> = {
  claimed: 'cyan',
  blocked: 'yellow',
  done: 'green',
  failed: 'red',
};

function formatTasks({ tasks }: { tasks: TaskEntry[] }): string | Promise<string> {
  if (tasks.length === 0) return formatLines('No tasks. `fleet task add TEXT` queues one.');
  const rows = tasks.map(({ address, stale, state, priority, claimed_by, agent, task, reason }) => [
    markStale(address, stale),
    { text: state, textStyle: STATE_STYLES[state] },
    `${priority}`,
    claimed_by ?? agent ?? '-',
    reason === null ? task : `${task} (${reason})`,
  ]);
  return formatTable(['ID', 'STATE', 'PRIORITY', 'BY', 'TASK'], rows);
}

export const taskLsCommand = defineCommand({
  usage: 'task ls',
  summary: 'list the tasks of every host, in claim order',
  examples: ['fleet task ls --host build'],
  run: async ({ host, daemon, print }) => print(await daemon.call('task.ls', { host }), formatTasks),
});
