import {
  findInputReason,
  findTurnReason,
  type PromptBoxState,
  type QueueReason,
  TYPING_TIMEOUT_MS,
} from '#arbiter/delivery';
import { FleetError } from '#protocol/errors';
import type { Pane, SendResult } from '../pane.ts';
import { arePromptsHeld, type QueuedPrompt } from '../prompt-queue.ts';
import {
  pasteAndWaitForEcho,
  pressEnterAndWaitForTurn,
  PROGRAM_RESPONSE_TIMEOUT_MS,
  RESPONSE_TIMEOUT_MS,
  writeToProgram,
} from './input-injection.ts';
import type { PaneTerminal } from './pane-terminal.ts';

export type Delivery = SendResult['delivery'];

/** An agent may report a failed turn this long before the event that names a usage limit as its cause. */
const FAILURE_CAUSE_DELAY_MS = 1000;

/** Reads whether a pane's agent accepts a prompt, and types and submits one. The caller serializes the writes. */
export class AgentInput {
  private readonly pane: Pane;
  /** What `send --no-enter` has left in the prompt box, and when. The next text continues it. */
  private ownDraft: { text: string; at: number } | undefined;

  constructor(private readonly terminal: PaneTerminal) {
    this.pane = terminal.pane;
  }

  /** Whether the pane runs a built-in agent, also one started from a shell, or an agent from config.toml. */
  hasAgent(): boolean {
    return this.pane.agent !== undefined || this.pane.spec.program.agent !== undefined;
  }

  /** An agent that was started from a shell may have been suspended. */
  hasForegroundAgent(): boolean {
    const { pane } = this;
    return (
      pane.spec.program.agent !== undefined ||
      (this.hasAgent() && this.terminal.foregroundMonitor.isReporterInForeground())
    );
  }

  hasUserTypedSince(time: number): boolean {
    return (this.pane.status.attendedAt ?? -Infinity) >= time;
  }

  hasOwnDraft(): boolean {
    return this.ownDraft !== undefined && !this.hasUserTypedSince(this.ownDraft.at);
  }

  isCommand({ text }: QueuedPrompt): boolean {
    return this.pane.agent?.isCommand(text) ?? false;
  }

  usesChannel(prompt: QueuedPrompt): boolean {
    return prompt.enter && !!this.pane.channel?.prompt && !this.isCommand(prompt) && !this.hasOwnDraft();
  }

  /** Returns why Enter must not be pressed now, regardless of the prompt box's content. */
  private findAgentReason(): QueueReason | undefined {
    const { pane } = this;
    const { agent } = pane;
    if (pane.status.prelude || !pane.isAlive) return 'starting';
    const reason = findTurnReason(pane.view.state, { isBuiltIn: agent !== undefined });
    if (reason) return reason;
    if (pane.status.usageLimit) return 'usage_limit';
    const { state, since } = pane.view;
    if (agent && state === 'error' && Math.abs(Date.now() - since) < FAILURE_CAUSE_DELAY_MS) return 'failed';
    if (!this.hasForegroundAgent()) return 'unrecognized';
    // Any of the agent's tools can report for the pane, and the state lags the screen.
    return agent?.readScreen(this.terminal.screenText)?.shows === 'dialog' ? 'blocked' : undefined;
  }

  findQueueReason(): QueueReason | undefined {
    const { pane } = this;
    const reason = arePromptsHeld(pane) ? 'updating' : this.findAgentReason();
    const box = reason ? undefined : this.terminal.readPromptBox();
    if (!box) return reason;
    return findInputReason({
      box,
      isOwnDraft: this.hasOwnDraft(),
      msSinceUserKey: Math.abs(Date.now() - (pane.status.attendedAt ?? 0)),
      hasOutputSinceUserKey: this.terminal.hasOutputSinceUserKey,
    });
  }

  /** `serial` is that of the pane's status before `prompt` was typed. A command may also end the agent. */
  hasTurnBegun(prompt: QueuedPrompt, serial: number): boolean {
    const { state, episode } = this.pane.status.current;
    if (this.isCommand(prompt) && !this.pane.isAlive) return true;
    const hasExited = !this.pane.isAlive || state === 'unknown';
    return episode.serial > serial && state !== 'idle' && (!hasExited || this.isCommand(prompt));
  }

  async typeIntoAgent(prompt: QueuedPrompt): Promise<Delivery> {
    const { pane } = this;
    const { enter } = prompt;
    const [draft, text] = [this.getOwnDraftText(), this.getTextToPaste(prompt)];
    if (this.usesChannel(prompt)) {
      const { serial } = pane.status;
      await pane.channel?.prompt?.(text);
      // The next prompt must not find the state of the previous turn.
      const hasBegun = (): boolean => !pane.isAlive || this.hasTurnBegun(prompt, serial);
      await pane.waitUntil(hasBegun, AbortSignal.timeout(RESPONSE_TIMEOUT_MS));
      return 'sent';
    }
    if (!pane.agent) {
      const { serial } = pane.status;
      const isSubmitted = await writeToProgram(this.terminal, text, () => enter && !this.findAgentReason());
      // If the agent reports its turns, wait briefly for this one to begin before the next text is written.
      const hasBegun = (): boolean => !pane.isAlive || this.hasTurnBegun(prompt, serial);
      if (isSubmitted && pane.view.state !== 'unknown')
        await pane.waitUntil(hasBegun, AbortSignal.timeout(PROGRAM_RESPONSE_TIMEOUT_MS));
      return isSubmitted === enter ? 'sent' : 'unconfirmed';
    }
    const releaseUserKeys = this.terminal.holdUserKeys();
    try {
      // Without the space, a last word such as `@path` opens a menu that consumes the Enter, and a backslash escapes
      // it. A bare slash command is the exception: it is meant for the menu.
      if (text) await pasteAndWaitForEcho(this.terminal, enter && !/^\/\S*$/.test(text) ? `${text} ` : text);
      const isShown = (): boolean => text.trim() === '' || !pane.isAlive || this.terminal.readPromptBox() !== 'empty';
      if (!(await this.terminal.waitForOutput(isShown, AbortSignal.timeout(RESPONSE_TIMEOUT_MS)))) return 'unconfirmed';
      return await this.submitPrompt(prompt, releaseUserKeys, draft + text);
    } finally {
      releaseUserKeys();
    }
  }

  /** Submits `prompt`, once the prompt box holds `boxText`. The keys of users are held until Enter has been sent. */
  async submitPrompt(prompt: QueuedPrompt, releaseUserKeys: () => void, boxText = prompt.text): Promise<Delivery> {
    const { pane } = this;
    const { serial } = pane.status;
    const startedAt = Date.now();
    const mayEnter = (): boolean =>
      !this.findAgentReason() &&
      !this.hasUserTypedSince(startedAt) &&
      (this.isCommand(prompt) || this.terminal.readPromptBox() !== 'shell');
    let submitted: Promise<boolean>;
    try {
      this.ownDraft = prompt.enter ? undefined : { text: boxText, at: startedAt };
      if (!prompt.enter) return 'sent';
      if (prompt.progress && mayEnter()) {
        prompt.progress = { ...prompt.progress, step: 'enter', serial };
        await pane.saver.saveNow();
      }
      if (!mayEnter()) return 'unconfirmed';
      submitted = pressEnterAndWaitForTurn(this.terminal, {
        hasBegun: () => this.hasTurnBegun(prompt, serial),
        mayEnter,
        // A command may fill the prompt box itself.
        isStillDraft: () => !this.isCommand(prompt) && this.terminal.readPromptBox() === 'draft',
      });
    } finally {
      releaseUserKeys();
    }
    return (await submitted) ? 'sent' : 'unconfirmed';
  }

  /** Enter would approve a dialog, so the screen is checked directly before it. */
  async typeDuringTurn(text: string): Promise<Delivery> {
    const { pane, terminal } = this;
    const showsBox = (expected: PromptBoxState): boolean =>
      pane.view.state !== 'blocked' &&
      pane.agent?.readScreen(terminal.screenText)?.shows !== 'dialog' &&
      terminal.readPromptBox() === expected;
    if (!(await terminal.waitForOutput(() => showsBox('empty'), AbortSignal.timeout(TYPING_TIMEOUT_MS)))) {
      const message = `${pane.spec.name} does not show an empty prompt box`;
      throw new FleetError('busy', message, 'Nothing was typed. Without --steer, the text is queued.');
    }
    const releaseUserKeys = terminal.holdUserKeys();
    try {
      await pasteAndWaitForEcho(terminal, `${text} `);
      if (!showsBox('draft')) return 'unconfirmed';
      await terminal.writeInput(Buffer.from('\r'));
    } finally {
      releaseUserKeys();
    }
    const isSubmitted = (): boolean => terminal.readPromptBox() !== 'draft';
    return (await terminal.waitForOutput(isSubmitted, AbortSignal.timeout(RESPONSE_TIMEOUT_MS)))
      ? 'sent'
      : 'unconfirmed';
  }

  /** Returns the text to paste for `prompt`. After a draft it needs no escape, unless the two form a command. */
  private getTextToPaste({ text, unescapedText }: QueuedPrompt): string {
    const draft = this.getOwnDraftText();
    if (!draft || unescapedText === undefined) return text;
    const { agent } = this.pane;
    // Only `--raw` leaves a command as a draft, and the text is then its argument.
    return agent?.isCommand(draft) || !agent?.isCommand(draft + unescapedText) ? unescapedText : text;
  }

  private getOwnDraftText(): string {
    return this.hasOwnDraft() && this.terminal.readPromptBox() === 'draft' ? (this.ownDraft?.text ?? '') : '';
  }
}
