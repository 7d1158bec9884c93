import { toPaneParams } from '#client/pane-params';
import { parseDuration } from '#protocol/duration';
import { FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import type { PaneSummary } from '#protocol/methods/inbox';
import { formatCount } from '#protocol/text';
import type { ItemDocument } from '#protocol/views';
import { attachToPane } from '../../attach/session.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import type { DashboardContext } from '../components/page.ts';
import { getRowPanes, getRowPrompt, type Row } from './rows.ts';

const DEFAULT_SNOOZE = '30m';
const DELIVERY_LABELS = {
  sent: 'Sent',
  queued: 'Queued until the agent can take it',
  unconfirmed: 'Typed, but no turn has begun',
};

const toItemParams = ({ host, id }: ItemDocument): { host: string; item: string } => ({ host, item: id });
export const getRowName = (row: Row): string => row.pane?.address ?? row.name;
export const numberChoices = (choices: string[]): string[] => choices.map((label, index) => `${index + 1}. ${label}`);

function requireConnected({ host }: Row): void {
  if (host.link === 'stale')
    throw new FleetError('disconnected', `${host.name} is disconnected, and nothing was sent`, 'R reconnects.');
}

function requireRunningPanes(row: Row): PaneSummary[] {
  requireConnected(row);
  const running = getRowPanes(row).filter(({ alive }) => alive);
  if (running.length > 0) return running;
  if (getRowPanes(row).length === 0) throw new FleetError('usage', `${row.name} is not a pane`, 'Select one first.');
  throw new FleetError('not_running', `${getRowName(row)} is not running, and nothing was sent`, 'R resumes it.');
}

function requireItem(row: Row): ItemDocument {
  requireConnected(row);
  if (row.item && !(row.type === 'item' && row.isRemoved)) return row.item;
  throw new FleetError('not_found', `${getRowName(row)} has nothing in the inbox`, 'Tab goes to what needs you.');
}

/** The actions that keys perform on a row. Each uses the ids that the row had when it was drawn. */
export class RowActions {
  /** The id of the prompt that is completely visible. Any other prompt is shown in a dialog before it is approved. */
  visiblePromptId: string | undefined;
  /** Replies that could not be sent, by row name. They prefill the next reply dialog. */
  private readonly drafts = new Map<string, string>();

  constructor(private readonly context: DashboardContext) {}

  async attach(row: Row): Promise<void> {
    const [pane] = requireRunningPanes(row);
    const { daemon } = this.context.overview;
    await this.context
      .runSuspended(() => attachToPane(daemon, pane!, { readOnly: false }))
      .catch((error: unknown) => this.context.showError(error, `Cannot attach to ${getRowName(row)}`));
  }

  async answerPermission(row: Row, type: 'approve' | 'deny'): Promise<void> {
    requireRunningPanes(row);
    const prompt = getRowPrompt(row);
    if (!prompt) throw new FleetError('not_answerable', `${getRowName(row)} asks for no approval`, 'Nothing was sent.');
    const question = {
      title: `Approve this in ${getRowName(row)}?`,
      text: prompt.message ?? undefined,
      confirmLabel: 'approve',
    };
    if (type === 'approve' && prompt.id !== this.visiblePromptId && !(await this.context.showDialog(question))) return;
    await this.sendAnswer(row, prompt, { type });
    this.context.showSuccess(
      `${type === 'approve' ? 'Approved' : 'Denied'} in ${getRowName(row)}: ${prompt.message ?? 'its prompt'}`,
    );
  }

  async choose(row: Row): Promise<void> {
    requireRunningPanes(row);
    const { context } = this;
    const [name, prompt] = [getRowName(row), getRowPrompt(row)];
    if (!prompt?.choices.length)
      throw new FleetError('not_answerable', `${name} offers no choices`, 'Nothing was sent.');
    const { message, choices } = prompt;
    const [number] =
      (await context.showDialog({
        title: `Choose in ${name}`,
        text: [message, '', ...numberChoices(choices)].join('\n'),
        fields: [{ label: 'Number' }],
        confirmLabel: 'choose',
      })) ?? [];
    if (number === undefined) return;
    const text = choices.find((_, index) => `${index + 1}` === number);
    if (text === undefined)
      throw new FleetError('usage', `"${number}" is not a number from 1 to ${choices.length}`, 'Nothing was sent.');
    await this.sendAnswer(row, prompt, { type: 'text', text, matchesChoices: true });
    context.showSuccess(`Chose in ${name}: ${text}`);
  }

  async reply(row: Row): Promise<void> {
    const { context, drafts } = this;
    const panes = requireRunningPanes(row);
    const [name, prompt] = [getRowName(row), getRowPrompt(row)];
    const isDenial = prompt?.kind === 'permission';
    const [text] =
      (await context.showDialog({
        title: isDenial ? `Deny, and tell ${name} why` : `Reply to ${name}`,
        text: prompt?.message ?? undefined,
        fields: [{ label: isDenial ? 'Reason' : 'Text', value: drafts.get(name) }],
        confirmLabel: isDenial ? 'deny' : 'send',
      })) ?? [];
    if (text === undefined) return;
    drafts.set(name, text);
    const { daemon } = context.overview;
    const send = async (pane: PaneSummary): Promise<keyof typeof DELIVERY_LABELS> =>
      prompt
        ? ((await daemon.call('answer', { ...toItemParams(prompt), answer: { type: 'text', text } })).follow_up ??
          'sent')
        : (await daemon.call('send', { ...toPaneParams(pane), text, enter: true })).delivery;
    const deliveries = await context.trackProgress(`Sending to ${name}`, Promise.all(panes.map(send)));
    drafts.delete(name);
    context.showSuccess(`${DELIVERY_LABELS[deliveries.find((delivery) => delivery !== 'sent') ?? 'sent']}: ${name}`);
    // A reply implies that the user has seen the result. The item may already have been removed.
    if (row.item?.state === 'done') await daemon.call('ack', toItemParams(row.item)).catch(() => {});
  }

  async snooze(row: Row): Promise<void> {
    const item = requireItem(row);
    const fields = [
      { label: 'For', placeholder: `such as 5m or 2h; if empty, ${DEFAULT_SNOOZE}`, isOptional: true as const },
    ];
    const [durationText] =
      (await this.context.showDialog({ title: `Snooze ${getRowName(row)}`, fields, confirmLabel: 'snooze' })) ?? [];
    if (durationText === undefined) return;
    const duration = durationText || DEFAULT_SNOOZE;
    await this.context.overview.daemon.call('snooze', { ...toItemParams(item), ms: parseDuration(duration) });
    this.context.showSuccess(`Snoozed ${getRowName(row)} for ${duration}`);
  }

  dismiss(row: Row): Promise<unknown> {
    const item = requireItem(row);
    if (item.state === 'blocked' && row.pane)
      throw new FleetError('usage', `${getRowName(row)} still waits for an answer`, 'Answer it, or snooze it with s.');
    return this.context.overview.daemon.call('ack', toItemParams(item));
  }

  async kill(row: Row): Promise<void> {
    const panes = requireRunningPanes(row);
    const subject = panes.length > 1 ? formatCount(panes.length, 'attempt') : 'its program';
    const text = `This ends ${subject}, and all that was started there. Files stay, and R resumes it.`;
    if (!(await this.context.showDialog({ title: `Kill ${getRowName(row)}?`, text, confirmLabel: 'kill' }))) return;
    const { daemon } = this.context.overview;
    const killing = Promise.all(panes.map((pane) => daemon.call('kill', toPaneParams(pane))));
    await this.context.trackProgress(`Killing ${getRowName(row)}`, killing);
    this.context.showSuccess(`Killed ${getRowName(row)}`);
  }

  async remove(row: Row): Promise<void> {
    requireConnected(row);
    const { pane } = row;
    if (!pane || pane.alive) throw new FleetError('usage', 'only a pane that has ended can be removed', 'x kills one.');
    const text = 'Its screen and history are forgotten, and it can no longer be resumed. Files stay.';
    if (!(await this.context.showDialog({ title: `Remove ${pane.address}?`, text, confirmLabel: 'remove' }))) return;
    await this.context.overview.daemon.call('rm', { ...toPaneParams(pane), force: false });
    this.context.showSuccess(`Removed ${pane.address}`);
  }

  async resume(row: Row): Promise<void> {
    const exitedPanes = getRowPanes(row).filter(({ alive }) => !alive);
    if (exitedPanes.length === 0) return this.context.showSuccess(`${getRowName(row)} is running`);
    const { daemon } = this.context.overview;
    const resumes = exitedPanes.map((pane) =>
      daemon.call('resume', { ...toPaneParams(pane), origin: getCallerOrigin() }),
    );
    const outcomes = await this.context.trackProgress(`Resuming ${getRowName(row)}`, Promise.all(resumes));
    const isContinued = outcomes.every(({ resumed }) => resumed === 'continued');
    this.context.showSuccess(`Resumed ${getRowName(row)}${isContinued ? ', in its earlier conversation' : ''}`);
  }

  private sendAnswer(row: Row, prompt: ItemDocument, answer: Params<'answer'>['answer']): Promise<unknown> {
    const answering = this.context.overview.daemon.call('answer', { ...toItemParams(prompt), answer });
    return this.context.trackProgress(`Answering ${getRowName(row)}`, answering);
  }
}
