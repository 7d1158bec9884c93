import { once } from 'node:events';
import { dialInteractively, type DialPrompter } from '../../daemon/interactive-dial.ts';
import type { DashboardContext } from '../components/page.ts';
import type { DashboardOverview } from '../subscriptions/overview.ts';
import type { PendingOperations } from './pending-operations.ts';
import { getHostKey, type Row } from './rows.ts';

function createPrompter(context: DashboardContext, name: string, onProgress: DialPrompter['onProgress']): DialPrompter {
  return {
    acceptKeys: [],
    canAsk: true,
    async promptUser(text, isSecret) {
      const fields = [{ label: 'Answer', isSecret }];
      return (
        await context.showDialog({ title: `${name} asks`, text: text.trim(), fields, confirmLabel: 'answer' })
      )?.[0];
    },
    onProgress,
  };
}

export async function addHost(context: DashboardContext, pendingOperations: PendingOperations): Promise<void> {
  const { overview } = context;
  const [name, destination] =
    (await context.showDialog({
      title: 'Add a host',
      text: 'fleet links to it over ssh, and installs itself there if necessary.',
      fields: [
        { label: 'Name', placeholder: 'such as build' },
        { label: 'ssh to', placeholder: 'such as me@example.com; if empty, the name', isOptional: true },
      ],
      confirmLabel: 'add',
    })) ?? [];
  if (!name) return;
  const operation = pendingOperations.begin('host', name);
  try {
    const params = { name, route: { destination: destination || name }, upgrade: false };
    const prompter = createPrompter(context, name, (text) => operation.reportProgress(text));
    if (!(await dialInteractively(overview.daemon, 'host.add', params, prompter))) return operation.rollBack();
    while (!overview.hosts.some((host) => host.name === name)) await once(overview.events, 'change');
    operation.complete(getHostKey(name));
    context.showSuccess(`Linked to ${name}`);
  } catch (error) {
    operation.rollBack(error, `${name} was not added`);
  }
}

/** Returns the row's host if its link is down, or else the stale host that the row's item names. */
export function findDisconnectedHost(
  { host, item, pane }: Row,
  { hosts }: Pick<DashboardOverview, 'hosts'>,
): string | undefined {
  if (host.link === 'stale') return host.name;
  const words = (!pane && item?.message?.split(/[\s:`]+/)) || [];
  return hosts.find(({ name, link }) => link === 'stale' && words.includes(name))?.name;
}

/** Dials immediately, ignoring the link's backoff. */
export async function reconnectHost(context: DashboardContext, name: string): Promise<void> {
  const prompter = createPrompter(context, name, () => {});
  const dialing = dialInteractively(context.overview.daemon, 'host.login', { name }, prompter);
  if (await context.trackProgress(`Reconnecting to ${name}`, dialing))
    context.showSuccess(`${name} is connected again`);
}
