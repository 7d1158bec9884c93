import { z } from 'zod';
import { parseDuration } from '#protocol/duration';
import type { TaskChange } from '#protocol/methods/board';
import { BLOCK_KINDS, formatStatusReport, REPORTED_STATES } from '#protocol/status-report';
import { callTaskMethod, parseEtaMs, resolveResultPath } from '../board/task-requests.ts';
import { getCallerOrigin } from '../daemon/local-client.ts';
import type { ToolRegistry } from './tool-registry.ts';

/** Maximum rows per list: a queue may be long, and a model's context is limited. */
const DEFAULT_ROWS = 25;

const id = z.string().optional().describe('Without it: the task that you have claimed, or else your own pane.');

export function registerBoardTools(registry: ToolRegistry): void {
  const { daemon, host } = registry;
  const changeTask = (task: string | undefined, taskChange: TaskChange): Promise<unknown> =>
    callTaskMethod(daemon, 'task.change', { host, id: task, change: taskChange });

  registry.register({
    name: 'status',
    description: 'The board: active, blocked, next and completed tasks, alerts and locks, on every host.',
    input: z.object({ limit: z.int().positive().default(DEFAULT_ROWS).describe('Maximum rows per list.') }),
    isReadOnly: true,
    run: ({ limit }) => daemon.call('status', { limit }),
  });
  registry.register({
    name: 'task_add',
    description: 'Queue a task for someone to claim.',
    input: z.object({
      text: z.string(),
      id: z.string().optional(),
      priority: z.int().optional().describe('Lower numbers run first.'),
      after: z.array(z.string()).optional().describe('Tasks or panes that have to be done first.'),
      agent: z.string().optional().describe('Start this agent on it. Needs the spawn grant.'),
    }),
    run: async ({ text, ...requestOptions }) =>
      (await callTaskMethod(daemon, 'task.add', { host, origin: getCallerOrigin(), texts: [text], ...requestOptions }))
        .tasks[0],
  });
  registry.register({
    name: 'task_claim',
    description:
      'Claim the named task, or else the ready task with the highest priority. The claim is exclusive. Fails if none is ready.',
    input: z.object({
      id: z.string().optional(),
      heartbeat: z.string().optional().describe('Promise a task_beat this often, such as 5m.'),
    }),
    run: ({ id: task, heartbeat }) =>
      callTaskMethod(daemon, 'task.claim', {
        host,
        id: task,
        heartbeatMs: heartbeat ? parseDuration(heartbeat) : undefined,
      }),
  });
  registry.register({
    name: 'task_beat',
    description: 'Send a heartbeat for your pane and its claimed tasks.',
    input: z.object({}),
    run: () => changeTask(undefined, { type: 'beat' }),
  });
  registry.register({
    name: 'task_block',
    description: 'List a task as blocked, until task_unblock.',
    input: z.object({ id, reason: z.string(), eta: z.string().optional().describe('Such as 20m.') }),
    run: ({ id: task, reason, eta }) => changeTask(task, { type: 'block', reason, etaMs: parseEtaMs(eta) }),
  });
  registry.register({
    name: 'task_unblock',
    description: 'Mark a blocked task as active again.',
    input: z.object({ id }),
    run: ({ id: task }) => changeTask(task, { type: 'unblock' }),
  });
  registry.register({
    name: 'task_done',
    description: 'Mark a task as done. Dependent tasks then start.',
    input: z.object({ id, result: z.string().optional().describe('The path of its result.') }),
    run: ({ id: task, result }) => changeTask(task, { type: 'done', result: resolveResultPath(result) }),
  });
  registry.register({
    name: 'task_fail',
    description: 'Mark a task as failed. Dependent tasks do not start.',
    input: z.object({ id, reason: z.string().optional() }),
    run: ({ id: task, reason }) => changeTask(task, { type: 'fail', reason }),
  });
  registry.register({
    name: 'report',
    description: 'Set the status that the user sees for your pane.',
    input: z.object({
      state: z.enum(REPORTED_STATES),
      message: z.string().optional(),
      kind: z.enum(BLOCK_KINDS).optional().describe('The reason for the blocked state.'),
      progress: z.int().min(0).max(100).optional(),
    }),
    async run({ message: msg, ...rest }) {
      const report = { id: '', msg, ...rest };
      await daemon.call('report', { body: formatStatusReport(report) });
      return report;
    },
  });
}
