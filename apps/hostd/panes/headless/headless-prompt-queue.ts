import { findTurnReason, type QueueReason } from '#arbiter/delivery';
import { FleetError } from '#protocol/errors';
import { checkPrompt, escapePrompt, type Prompt } from '../../agents/launch.ts';
import type { Pane, SendOptions, SendResult } from '../pane.ts';
import { arePromptsHeld, type ConfirmSender, PromptQueue } from '../prompt-queue.ts';

interface PromptTarget {
  acceptsPrompt(): boolean;
  /** Returns false if another turn has begun first. With `isQueued`, it also removes the prompt from the queue. */
  startTurn(text: string, isQueued: boolean): Promise<boolean>;
}

/** Gives prompts to a headless agent, in order and only between turns. */
export class HeadlessPromptQueue extends PromptQueue {
  constructor(
    pane: Pane,
    confirmSender: ConfirmSender,
    private readonly target: PromptTarget,
  ) {
    super(pane, confirmSender);
  }

  send(prompt: Prompt, { enter, from, fromHost }: SendOptions): Promise<SendResult> {
    const { pane } = this;
    const { agent, queued, spec } = pane;
    return this.runSerialized(async (): Promise<SendResult> => {
      pane.requireAlive();
      if (!enter) throw new FleetError('usage', `${spec.name} is headless, and has no prompt box`, 'Omit --no-enter.');
      checkPrompt(prompt.text);
      const text = agent ? escapePrompt(agent, prompt) : prompt.text;
      if (queued.length === 0 && !this.findQueueReason() && (await this.target.startTurn(text, false)))
        return { delivery: 'sent' };
      return this.enqueuePrompt({ text, enter, from, fromHost }, this.findQueueReason() ?? 'earlier_prompts');
    });
  }

  protected canStartDelivery(): boolean {
    return !this.findQueueReason();
  }

  protected runDelivery(): Promise<void> {
    return this.runSerialized(() => this.deliverNext());
  }

  private findQueueReason(): QueueReason | undefined {
    const { pane } = this;
    if (pane.status.usageLimit) return 'usage_limit';
    if (arePromptsHeld(pane)) return 'updating';
    const isReady = pane.isAlive && this.target.acceptsPrompt();
    return isReady ? undefined : (findTurnReason(pane.view.state, { isBuiltIn: true }) ?? 'starting');
  }

  /** The prompts of a remote pane wait for its link. */
  private async deliverNext(): Promise<void> {
    const { queued, spec } = this.pane;
    for (const prompt of queued) {
      const status = await this.checkSender(prompt);
      if (status === 'unreachable') continue;
      if (status === 'allowed' && !this.findQueueReason()) await this.target.startTurn(prompt.text, true);
      return;
    }
    if (queued.length > 0)
      throw new FleetError('unreachable', `no sender of a prompt for ${spec.name} is reachable`, '');
  }
}
