import { setTimeout as delay } from 'node:timers/promises';
import PQueue from 'p-queue';
import { describeQueueReason, type QueueReason } from '#arbiter/delivery';
import { FleetError } from '#protocol/errors';
import { MAX_QUEUED_PROMPTS } from '#protocol/limits';
import type { Pane, SendResult } from './pane.ts';

export type SenderStatus = 'allowed' | 'withdrawn' | 'unreachable';
/** Asks the host `hostId` whether its pane `sender` may still write to this host's pane `paneId`. */
export type ConfirmSender = (hostId: string, sender: string, paneId: string) => Promise<SenderStatus>;
export type QueuedPrompt = Pane['queued'][number];

/** The delay after a failed delivery, for example after a failed save or while the sender's link is down. */
const RETRY_MS = 3000;

const heldPanes = new WeakSet<Pane>();

export const arePromptsHeld = (pane: Pane): boolean => heldPanes.has(pane);

/** Queues the prompts for `pane` while `operation` rewrites its worktree. Calls for one pane must not overlap. */
export async function holdPrompts<Result>(pane: Pane, operation: () => Promise<Result>): Promise<Result> {
  heldPanes.add(pane);
  try {
    return await operation();
  } finally {
    heldPanes.delete(pane);
    // A waiting queue checks its reason again on this event.
    pane.emit('changed');
    pane.driver.promptQueue.deliverQueued();
  }
}

/** Stores the prompts that a pane's agent cannot accept yet. A subclass delivers them, one at a time. */
export abstract class PromptQueue {
  private readonly operations = new PQueue({ concurrency: 1 });
  private isDelivering = false;

  constructor(
    protected readonly pane: Pane,
    private readonly confirmSender: ConfirmSender,
  ) {}

  /** Runs `task` when no other input is being written. */
  runSerialized<Result>(task: () => Promise<Result>): Promise<Result> {
    return this.operations.add(task);
  }

  /** Removes the queued prompts of the pane `sender`, including those that are about to be queued. */
  removeBySender(sender: string): Promise<void> {
    return this.runSerialized(() => this.removeQueued(({ from }) => from === sender));
  }

  /** Delivers prompts until the queue is empty or `canStartDelivery` is false. */
  deliverQueued(): void {
    if (this.isDelivering || this.pane.queued.length === 0 || !this.canStartDelivery()) return;
    this.isDelivering = true;
    void this.runDelivery()
      .catch(() => delay(RETRY_MS))
      .finally(() => {
        this.isDelivering = false;
        this.deliverQueued();
      });
  }

  protected abstract canStartDelivery(): boolean;

  /** Tries to deliver one queued prompt. */
  protected abstract runDelivery(): Promise<void>;

  /** Resolves once `prompt` is on disk. */
  protected async enqueuePrompt(prompt: QueuedPrompt, reason: QueueReason): Promise<SendResult> {
    const { queued, saver, spec } = this.pane;
    if (queued.length >= MAX_QUEUED_PROMPTS) {
      const message = `${queued.length} texts already wait for ${spec.name}: ${describeQueueReason(reason)}`;
      throw new FleetError('busy', message, `Nothing was queued. Check the pane with \`fleet peek ${spec.name}\`.`);
    }
    queued.push(prompt);
    await saver.saveNow().catch((error: unknown) => {
      queued.pop();
      throw error;
    });
    this.deliverQueued();
    return { delivery: 'queued', reason };
  }

  /** The grant of a remote pane may have been revoked while the link was down. `prompt` is then removed. */
  protected async checkSender(prompt: QueuedPrompt): Promise<SenderStatus> {
    const { from, fromHost } = prompt;
    if (from === undefined || fromHost === undefined) return 'allowed';
    const status = await this.confirmSender(fromHost, from, this.pane.spec.id);
    if (status === 'withdrawn') await this.removeQueued((each) => each === prompt);
    return status;
  }

  protected async removeQueued(matches: (prompt: QueuedPrompt) => boolean): Promise<void> {
    const { pane } = this;
    const remaining = pane.queued.filter((prompt) => !matches(prompt));
    if (remaining.length === pane.queued.length) return;
    pane.queued.splice(0, Infinity, ...remaining);
    if (remaining.length === 0) pane.apply({ type: 'alert', kind: 'queued' });
    // A failed save is logged and retried.
    await pane.saver.saveNow().catch(() => {});
  }
}
