import { setTimeout as delay } from 'node:timers/promises';
import {
  describeQueueReason,
  requiresUserInput,
  planRecovery,
  type QueueReason,
  TYPING_TIMEOUT_MS,
} from '#arbiter/delivery';
import { FleetError } from '#protocol/errors';
import { MAX_STATUS_MESSAGE_BYTES } from '#protocol/limits';
import { escapePrompt, type Prompt } from '../../agents/launch.ts';
import type { SendOptions, SendResult } from '../pane.ts';
import { type ConfirmSender, PromptQueue, type QueuedPrompt } from '../prompt-queue.ts';
import { AgentInput, type Delivery } from './agent-input.ts';
import { RESPONSE_TIMEOUT_MS, stripControlCharacters, writeToProgram } from './input-injection.ts';
import type { PaneTerminal } from './pane-terminal.ts';
import { continueForegroundGroup } from './suspension.ts';

type DeliveryProgress = NonNullable<QueuedPrompt['progress']>;

/** No event marks the end of a user's typing. */
const TYPING_POLL_MS = 250;
/** How long the prompt box may block the queue, without user input, before an alert is raised. */
const QUEUE_ALERT_MS = 10_000;

/**
 * Writes `fleet send` texts to one pane, one at a time. An agent receives them only between turns, and a built-in agent
 * only in an empty prompt box.
 */
export class PtyPromptQueue extends PromptQueue {
  readonly input: AgentInput;

  constructor(
    private readonly terminal: PaneTerminal,
    confirmSender: ConfirmSender,
  ) {
    super(terminal.pane, confirmSender);
    this.input = new AgentInput(terminal);
  }

  send(prompt: Prompt, options: SendOptions): Promise<SendResult> {
    const { pane } = this;
    const { enter, from, fromHost } = options;
    return this.runSerialized(async () => {
      const { agent, queued, spec } = pane;
      pane.requireAlive();
      if (options.toAgentOnly) this.requireAgent();
      if (!this.input.hasForegroundAgent()) {
        if (pane.status.prelude) {
          const message = `${spec.name} has not started: ${pane.status.prelude.message}`;
          throw new FleetError('not_running', message, 'Nothing was typed. Send it once the program runs.');
        }
        await writeToProgram(this.terminal, prompt.text, () => enter);
        return { delivery: 'sent' };
      }
      // Escape the text as the agent will receive it: a leading control character must not hide a `!`.
      const plainText = agent ? stripControlCharacters(prompt.text) : prompt.text;
      const text = agent ? escapePrompt(agent, { ...prompt, text: plainText }) : plainText;
      // The agent may have suspended itself on a key other than Ctrl-Z, or while no daemon was running.
      if (spec.program.type === 'built-in' && !this.terminal.screen.bracketedPaste) continueForegroundGroup(pane);
      if (queued.length === 0) await this.waitForTransientState();
      pane.requireAlive();
      const reason = this.input.findQueueReason() ?? (queued.length > 0 ? 'earlier_prompts' : undefined);
      const entry = { text, unescapedText: text === plainText ? undefined : plainText, enter, from, fromHost };
      return reason ? this.enqueuePrompt(entry, reason) : { delivery: await this.input.typeIntoAgent(entry) };
    });
  }

  /** Types `text` during a turn. */
  steer(text: string): Promise<Delivery> {
    return this.runSerialized(() => this.input.typeDuringTurn(text));
  }

  requireAgent(): void {
    if (this.input.hasForegroundAgent()) return;
    const { name } = this.pane.spec;
    const hint = `Nothing was typed. \`fleet send ${name} TEXT\` types into whatever runs there.`;
    throw new FleetError('not_answerable', `no agent is waiting for a reply in ${name}`, hint);
  }

  protected canStartDelivery(): boolean {
    return this.pane.isAlive;
  }

  protected async runDelivery(): Promise<void> {
    await this.waitUntilDeliverable();
    await this.runSerialized(() => this.deliverNext());
  }

  /** A redraw or a user's typing ends quickly, so wait briefly before queueing the text. */
  private async waitForTransientState(): Promise<void> {
    const isSettled = (): boolean => !['typing', 'unrecognized', 'failed'].includes(this.input.findQueueReason() ?? '');
    await this.terminal.waitForOutput(isSettled, AbortSignal.timeout(TYPING_TIMEOUT_MS));
  }

  private async waitUntilDeliverable(): Promise<void> {
    const { pane } = this;
    const findReason = (): QueueReason | undefined => {
      const [next] = pane.queued;
      return next && !next.progress && pane.isAlive && this.input.hasAgent() ? this.input.findQueueReason() : undefined;
    };
    for (let reason = findReason(); reason; reason = findReason()) {
      const hasChanged = (): boolean => findReason() !== reason;
      if (reason === 'typing' || reason === 'failed') await delay(TYPING_POLL_MS);
      else if (!requiresUserInput(reason)) await this.terminal.waitForOutput(hasChanged);
      else {
        const waitedSince = Date.now();
        await this.terminal.waitForOutput(hasChanged, AbortSignal.timeout(QUEUE_ALERT_MS));
        if (hasChanged() || this.input.hasUserTypedSince(waitedSince)) continue;
        pane.apply({ type: 'alert', kind: 'queued', message: `a prompt is queued: ${describeQueueReason(reason)}` });
        await this.terminal.waitForOutput(hasChanged);
      }
    }
    if (pane.isAlive) pane.apply({ type: 'alert', kind: 'queued' });
  }

  /** A prompt stays in the stored queue until it has been delivered or reported. */
  private async deliverNext(): Promise<void> {
    const { pane } = this;
    const [next] = pane.queued;
    if (!next || !pane.isAlive) return;
    // An agent that was started from a shell has exited, and its prompt must not reach the shell.
    if (!this.input.hasAgent()) return this.reportUndelivered(next, 'was not delivered, because the agent has exited');
    if (next.progress) return this.recoverDelivery(next, next.progress);
    if (!(await this.isSenderAllowed(next)) || this.input.findQueueReason()) return;

    const started = {
      run: pane.run?.id ?? 0,
      serial: pane.status.serial,
      at: Date.now(),
      isAppended: this.input.hasOwnDraft(),
    };
    // A channel, and an agent that is not built in, get the text and the Enter in one step.
    const progress: DeliveryProgress = {
      ...started,
      step: pane.agent && !this.input.usesChannel(next) ? 'paste' : 'enter',
    };
    let isReady = false;
    try {
      next.progress = progress;
      await pane.saver.saveNow();
      isReady = !this.input.findQueueReason();
    } finally {
      if (!isReady) next.progress = undefined;
    }
    if (!isReady) return pane.saver.saveNow();
    const usesChannel = this.input.usesChannel(next);
    try {
      await this.finishDelivery(next, await this.input.typeIntoAgent(next));
    } catch (error) {
      if (!usesChannel) throw error;
      await this.reportUndelivered(next, `was not accepted (${FleetError.from(error).message})`);
    }
  }

  /**
   * Returns whether `prompt`, the first in the queue, may be written. The prompts of a remote pane wait for its link,
   * and local prompts move ahead. Throws if all prompts must wait.
   */
  private async isSenderAllowed(prompt: QueuedPrompt): Promise<boolean> {
    const { queued, spec } = this.pane;
    const status = await this.checkSender(prompt);
    if (status !== 'unreachable') return status === 'allowed';
    const index = queued.findIndex((each) => each.fromHost === undefined);
    if (index < 0)
      throw new FleetError('unreachable', `the link to the sender of a prompt for ${spec.name} is down`, '');
    queued.unshift(...queued.splice(index, 1));
    return false;
  }

  /** Handles a prompt whose delivery a previous daemon had started. */
  private async recoverDelivery(prompt: QueuedPrompt, progress: DeliveryProgress): Promise<void> {
    const { pane } = this;
    const isSameProcess = (): boolean => pane.isAlive && pane.run?.id === progress.run;
    const hasTurnBegun = (): boolean => this.input.hasTurnBegun(prompt, progress.serial);
    // The agent may not have read the last keys yet.
    await this.terminal.waitForOutput(
      () => !isSameProcess() || hasTurnBegun(),
      AbortSignal.timeout(RESPONSE_TIMEOUT_MS),
    );
    const isBoxReliable = !progress.isAppended && !this.input.hasUserTypedSince(progress.at);
    const box = isBoxReliable ? this.terminal.readPromptBox() : undefined;
    const plan = planRecovery({ ...progress, isSameProcess: isSameProcess(), hasTurnBegun: hasTurnBegun(), box });
    if (plan === 'retype') prompt.progress = undefined;
    else if (plan === 'delivered') await this.finishDelivery(prompt, 'sent');
    else if (plan === 'submit')
      await this.finishDelivery(prompt, await this.input.submitPrompt(prompt, this.terminal.holdUserKeys()));
    else await this.reportUndelivered(prompt, 'may not have been delivered, because fleet stopped while typing it');
  }

  private async finishDelivery(prompt: QueuedPrompt, delivery: Delivery): Promise<void> {
    const { pane } = this;
    const wasSubmitted = prompt.progress?.step === 'enter';
    if (!wasSubmitted && (!pane.isAlive || pane.run?.id !== prompt.progress?.run)) {
      prompt.progress = undefined;
      return pane.saver.saveNow();
    }
    // An agent's own command need not begin a turn.
    if (delivery === 'sent' || (wasSubmitted && this.input.isCommand(prompt)))
      return this.removeQueued((queued) => queued === prompt);
    await this.reportUndelivered(prompt, 'was typed, but the agent did not begin a turn');
  }

  private reportUndelivered(prompt: QueuedPrompt, outcome: string): Promise<void> {
    const { pane } = this;
    const earlier = pane.status.alerts.find(({ kind }) => kind === 'undelivered')?.message;
    const report = `a queued prompt ${outcome}: ${JSON.stringify(prompt.text)}`;
    const message = (earlier ? `${report}; ${earlier}` : report).slice(0, MAX_STATUS_MESSAGE_BYTES);
    pane.apply({ type: 'alert', kind: 'undelivered', message });
    return this.removeQueued((queued) => queued === prompt);
  }
}
