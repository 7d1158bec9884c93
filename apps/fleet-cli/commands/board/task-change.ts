import type { TaskChange } from '#protocol/methods/board';
import { callTaskMethod, parseEtaMs, resolveResultPath } from '../../board/task-requests.ts';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';

/** Prints `outcome` after each task's address, or nothing if `outcome` is undefined. */
async function changeTask(
  { args: [id], host, daemon, print, suggest }: Invocation<unknown>,
  taskChange: TaskChange,
  outcome?: string,
): Promise<void> {
  const { tasks } = await callTaskMethod(daemon, 'task.change', { host, id, change: taskChange });
  const formatOutcome = (): string =>
    formatSanitizedLines(...tasks.map(({ address }) => outcome && `${address} ${outcome}`));
  await print(taskChange.type === 'beat' ? { tasks } : tasks[0], formatOutcome);
  if (taskChange.type === 'fail' && tasks[0]) suggest(`\`fleet task retry ${tasks[0].address}\` queues it again.`);
  else if (outcome) suggest('`fleet status` shows the board.');
}

export const taskBeatCommand = defineCommand({
  usage: 'task beat [task]',
  summary: 'send a heartbeat for this pane and each task that it has claimed',
  examples: ['while sleep 30; do fleet task beat; done &'],
  run: (invocation) => changeTask(invocation, { type: 'beat' }),
});

export const taskBlockCommand = defineCommand<{ reason: string; eta?: string }>({
  usage: 'task block [task]',
  summary: 'mark your claimed task (without one, this pane) as blocked; heartbeats are then not required',
  options: [
    { flags: '--reason <text>', help: 'why the task is blocked', required: true },
    { flags: '--eta <time>', help: 'when it is expected to continue: a duration such as 20m, or a date and time' },
  ],
  examples: ['fleet task block --reason "CI is running" --eta 20m'],
  run(invocation) {
    const { reason, eta } = invocation.options;
    return changeTask(
      invocation,
      { type: 'block', reason, etaMs: parseEtaMs(eta) },
      'is blocked until `fleet task unblock`',
    );
  },
});

export const taskUnblockCommand = defineCommand({
  usage: 'task unblock [task]',
  summary: 'mark a blocked task as active again',
  examples: ['fleet task unblock schema'],
  run: (invocation) => changeTask(invocation, { type: 'unblock' }, 'is active again'),
});

export const taskDoneCommand = defineCommand<{ result?: string }>({
  usage: 'task done [task]',
  summary: 'mark your claimed task (without one, this pane) as done; dependent tasks then start',
  options: [{ flags: '--result <path>', help: 'the path or URL of the result' }],
  examples: ['fleet task done --result report.md', 'fleet task done fix-login/claude'],
  run: (invocation) =>
    changeTask(invocation, { type: 'done', result: resolveResultPath(invocation.options.result) }, 'is done'),
});

export const taskFailCommand = defineCommand<{ reason?: string }>({
  usage: 'task fail [task]',
  summary: 'mark your claimed task (without one, this pane) as failed; dependent tasks do not start',
  options: [{ flags: '--reason <text>', help: 'why the task failed' }],
  examples: ['fleet task fail --reason "the API is gone"'],
  run: (invocation) => changeTask(invocation, { type: 'fail', reason: invocation.options.reason }, 'has failed'),
});

export const taskRetryCommand = defineCommand({
  usage: 'task retry <task>',
  summary: 'put a failed or claimed task back in the queue',
  examples: ['fleet task retry schema'],
  run: (invocation) => changeTask(invocation, { type: 'retry' }, 'is queued again'),
});

export const taskRmCommand = defineCommand({
  usage: 'task rm <task>',
  summary: 'remove a task from the board',
  examples: ['fleet task rm t7'],
  run: (invocation) => changeTask(invocation, { type: 'rm' }, 'is removed'),
});
