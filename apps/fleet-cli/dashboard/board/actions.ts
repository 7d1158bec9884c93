import { FleetError } from '#protocol/errors';
import { callTaskMethod } from '../../board/task-requests.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import type { DashboardContext } from '../components/page.ts';

const CHANGES = {
  done: { title: 'Complete', result: 'Completed', effect: 'The work that waits for it can then start.' },
  retry: { title: 'Retry', result: 'Queued', effect: 'It is queued again. Its current worker is not stopped.' },
  rm: {
    title: 'Remove',
    result: 'Removed',
    effect: 'Its pane and its files stay. Work that waits for it will not start.',
  },
};

/** Asks for confirmation, because each change can start or cancel other work. */
export async function changeTask(
  context: DashboardContext,
  type: keyof typeof CHANGES,
  { address, task }: { address: string; task?: string },
): Promise<void> {
  const { title, result, effect } = CHANGES[type];
  const text = [task, effect].filter(Boolean).join('\n\n');
  if (!(await context.showDialog({ title: `${title} ${address}?`, text, confirmLabel: title.toLowerCase() }))) return;
  await callTaskMethod(context.overview.daemon, 'task.change', { id: address, change: { type } });
  context.showSuccess(`${result} ${address}`);
}

/** Shows the dialog again, with the same values and the error, until the task is added or the user cancels. */
export async function addTask(context: DashboardContext, values: string[] = [], errorText?: string): Promise<void> {
  const fields = [
    { label: 'Task' },
    { label: 'Agent', placeholder: 'none: a worker claims it', isOptional: true as const },
    { label: 'After', placeholder: 'tasks or panes to wait for', isOptional: true as const },
  ].map((field, index) => ({ ...field, value: values[index] }));
  const entered = await context.showDialog({ title: 'Add a task', text: errorText, fields, confirmLabel: 'add' });
  if (!entered) return;
  const [text = '', agent, after = ''] = entered;
  const params = {
    origin: getCallerOrigin(),
    texts: [text],
    agent: agent || undefined,
    after: after.match(/[^\s,]+/g) ?? [],
  };
  try {
    const { tasks } = await context.trackProgress(
      'Adding the task',
      callTaskMethod(context.overview.daemon, 'task.add', params),
    );
    context.showSuccess(`Added ${tasks[0]?.address}`);
  } catch (cause) {
    const { message, hint } = FleetError.from(cause);
    await addTask(context, entered, `${message}\n${hint}`);
  }
}
