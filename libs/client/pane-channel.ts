import { MAX_CHUNK_BYTES } from '#protocol/limits';
import type { Emitted } from '#protocol/methods';
import type { ChannelMessage } from '#protocol/methods/conversations';
import type { Stream } from '#protocol/stream';
import type { DaemonClient } from './daemon-client.ts';
import { runWithReconnect } from './reconnection.ts';

/** Bounds the memory that is used while no daemon runs. The oldest events are dropped. */
const MAX_UNACKNOWLEDGED_EVENTS = 10_000;

export interface PaneChannelOptions {
  /** Returns `AgentConnection.hello`. Called for each connection, so also after a daemon restart. */
  getHello(): unknown;
  /** Handles an `AgentConnection.request`, which returns its result or throws its error. */
  onCommand(command: unknown): unknown;
}

function sendMessage(stream: Stream, message: ChannelMessage): void {
  const bytes = new TextEncoder().encode(JSON.stringify(message));
  for (let start = 0; start < bytes.length; start += MAX_CHUNK_BYTES) {
    const end = start + MAX_CHUNK_BYTES;
    void stream.send({ part: bytes.subarray(start, end), isLast: end >= bytes.length });
  }
}

/** Connects an agent's plugin or hook process to the adapter of its pane, and reconnects after a daemon restart. */
export class PaneChannel {
  /** Resolves when the adapter closes the connection, or the daemon refuses it. Never rejects. */
  readonly closed: Promise<void>;
  private readonly id = Math.random().toString(36).slice(2) + Date.now().toString(36);
  private readonly unacknowledged = new Map<number, unknown>();
  private eventCount = 0;
  private stream: Stream | undefined;
  private isClosed = false;
  private drainListeners: (() => void)[] = [];

  constructor(
    private readonly daemon: DaemonClient,
    private readonly options: PaneChannelOptions,
  ) {
    this.closed = runWithReconnect(
      (resetBackoff) => this.connect(resetBackoff),
      ({ code }) => code === 'disconnected' || code === 'unreachable',
    )
      .catch(() => {})
      .then(() => void (this.isClosed = true));
  }

  /** Passes `event` to the adapter's `onHook`, in order. It is sent again until a daemon has handled it. */
  post(event: unknown): void {
    if (this.isClosed) return;
    const number = ++this.eventCount;
    this.unacknowledged.set(number, event);
    this.unacknowledged.delete(number - MAX_UNACKNOWLEDGED_EVENTS);
    if (this.stream) sendMessage(this.stream, { type: 'event', number, event });
  }

  /** Resolves once a daemon has handled all posted events, or the channel has closed. */
  async waitUntilEmpty(): Promise<void> {
    if (this.unacknowledged.size > 0)
      await Promise.race([this.closed, new Promise<void>((resolve) => this.drainListeners.push(resolve))]);
  }

  private async connect(resetBackoff: () => void): Promise<void> {
    const stream = await this.daemon.open('channel.open', { id: this.id }, (message) => {
      resetBackoff();
      void this.onMessage(stream, message);
    });
    this.stream = stream;
    sendMessage(stream, { type: 'hello', hello: this.options.getHello() });
    for (const [number, event] of this.unacknowledged) sendMessage(stream, { type: 'event', number, event });
    await stream.waitForResult();
  }

  private async onMessage(stream: Stream, message: Emitted<'channel.open'>): Promise<void> {
    if ('acknowledged' in message) {
      this.unacknowledged.delete(message.acknowledged);
      if (this.unacknowledged.size === 0) for (const resolve of this.drainListeners.splice(0)) resolve();
      return;
    }
    const { number, command } = message;
    try {
      sendMessage(stream, { type: 'reply', number, result: await this.options.onCommand(command) });
    } catch (error) {
      sendMessage(stream, { type: 'reply', number, error: error instanceof Error ? error.message : String(error) });
    }
  }
}
