import { FleetError } from './errors.ts';
import { type Frame, isErrorBody, pack, unpack } from './frames.ts';
import { concatBytes, createProtocolError } from './framing.ts';
import { MAX_RESPONSE_MESSAGE_BYTES, MAX_CHUNK_BYTES, STREAM_WINDOW_BYTES, URGENT_CHUNK_BYTES } from './limits.ts';

/** What a stream needs from its connection. */
export interface StreamTransport {
  write(frame: Frame): void;
  isCongested(): boolean;
  getChunkBytes(): number;
  /** Calls `stream.flush()` when the transport is no longer congested. */
  flushOnDrain(stream: Stream): void;
  release(id: number): void;
  close(reason: FleetError): void;
}

/** While its promise is pending, no further message is delivered and no credit is returned. */
export type MessageHandler<Message = unknown> = (message: Message) => void | Promise<void>;

export type Outcome = { value: unknown } | { error: FleetError };

type Envelope = ['message' | 'result' | 'error', unknown];

/** Added to the cost of each chunk, so that a window of tiny chunks uses no more memory than one of large chunks. */
const CHUNK_OVERHEAD_BYTES = 64;
/** Credit is returned in batches, so that a key costs one frame and not two. */
const CREDIT_STEP_BYTES = STREAM_WINDOW_BYTES / 16;

const getChunkCost = (chunkBytes: number): number => chunkBytes + CHUNK_OVERHEAD_BYTES;

/** One call: messages in both directions, each with its own credit window, until the callee sends the outcome. */
export class Stream {
  /** Resolves when the stream ends for any reason. Never rejects. */
  readonly ended: Promise<Outcome>;
  private resolveEnded!: (outcome: Outcome) => void;
  private hasEnded = false;

  private credit = STREAM_WINDOW_BYTES;
  private readonly outgoing: { rest: Uint8Array; sent: () => void }[] = [];
  private creditWaiters: (() => void)[] = [];

  private handler: MessageHandler | undefined;
  private readonly incoming: { chunk: Uint8Array; endsMessage: boolean }[] = [];
  private parts: Uint8Array[] = [];
  private partBytes = 0;
  private uncreditedBytes = 0;
  private consumedBytes = 0;
  private isDelivering = false;

  constructor(
    readonly id: number,
    private readonly transport: StreamTransport,
    private readonly maxMessageBytes: number,
  ) {
    this.ended = new Promise((resolve) => (this.resolveEnded = resolve));
  }

  get isOpen(): boolean {
    return !this.hasEnded;
  }

  /** Whether a message sent now would have to wait. */
  get isBackedUp(): boolean {
    return this.outgoing.length > 0 || this.credit < getChunkCost(MAX_CHUNK_BYTES);
  }

  /** The bytes that were sent and whose credit has not been returned. */
  get unreadBytes(): number {
    return STREAM_WINDOW_BYTES - this.credit;
  }

  get isCaughtUp(): boolean {
    return this.outgoing.length === 0 && this.unreadBytes < CREDIT_STEP_BYTES;
  }

  /** Resolves when the message is written to the transport, or the stream has ended. */
  send(message: unknown): Promise<void> {
    return this.enqueue(['message', message]);
  }

  /** Resolves when the reader has handled nearly all sent messages, or the stream has ended. */
  waitUntilCaughtUp(): Promise<void> {
    if (this.hasEnded || this.isCaughtUp) return Promise.resolve();
    return new Promise((resolve) => this.creditWaiters.push(resolve));
  }

  onMessage(handler: MessageHandler): void {
    this.handler = handler;
    void this.deliverMessages();
  }

  /** Resolves with the call's result, or rejects with its error. */
  async waitForResult(): Promise<unknown> {
    const outcome = await this.ended;
    if ('error' in outcome) throw outcome.error;
    return outcome.value;
  }

  /** Sends the callee's outcome. It arrives after every earlier message. */
  async finish(outcome: Outcome): Promise<void> {
    await this.enqueue('error' in outcome ? ['error', outcome.error.toBody()] : ['result', outcome.value]);
    this.end(outcome);
  }

  /** Cancels the call from the caller's side. */
  cancel(): void {
    if (this.hasEnded) return;
    this.transport.write(['cancel', this.id]);
    this.end({ value: undefined });
  }

  end(outcome: Outcome): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.transport.release(this.id);
    for (const { sent } of this.outgoing.splice(0)) sent();
    this.resolveCreditWaiters();
    this.resolveEnded(outcome);
  }

  receiveCredit(bytes: number): void {
    this.credit += bytes;
    if (this.credit > STREAM_WINDOW_BYTES) throw createProtocolError('more credit than was used');
    this.flush();
    if (this.isCaughtUp) this.resolveCreditWaiters();
  }

  receiveChunk(chunk: Uint8Array, endsMessage: boolean): void {
    this.uncreditedBytes += getChunkCost(chunk.length);
    if (this.uncreditedBytes > STREAM_WINDOW_BYTES) throw createProtocolError('a stream sent more than its credit');
    this.incoming.push({ chunk, endsMessage });
    void this.deliverMessages();
  }

  flush(): void {
    for (let next = this.outgoing[0]; next; next = this.outgoing[0]) {
      const chunk = next.rest.subarray(0, this.transport.getChunkBytes());
      if (getChunkCost(chunk.length) > this.credit) return;
      if (chunk.length > URGENT_CHUNK_BYTES && this.transport.isCongested()) return this.transport.flushOnDrain(this);
      this.credit -= getChunkCost(chunk.length);
      next.rest = next.rest.subarray(chunk.length);
      if (next.rest.length === 0) this.outgoing.shift()?.sent();
      this.transport.write(['data', this.id, chunk, next.rest.length === 0]);
    }
  }

  private resolveCreditWaiters(): void {
    for (const resolveWaiter of this.creditWaiters) resolveWaiter();
    this.creditWaiters = [];
  }

  private enqueue(envelope: Envelope): Promise<void> {
    if (this.hasEnded) return Promise.resolve();
    const rest = pack(envelope);
    // The reader would close the whole connection for an oversized message. The 1% margin covers the chunk overhead.
    if (rest.length > 0.99 * MAX_RESPONSE_MESSAGE_BYTES) {
      const error = new FleetError(
        'too_large',
        `the response has ${rest.length} bytes, which is over the limit`,
        'Request less data.',
      );
      return this.finish({ error });
    }
    return new Promise((sent) => {
      this.outgoing.push({ rest, sent });
      this.flush();
    });
  }

  private async deliverMessages(): Promise<void> {
    if (this.isDelivering || !this.handler) return;
    this.isDelivering = true;
    try {
      for (let next = this.incoming.shift(); next; next = this.incoming.shift()) {
        const handling = this.assembleMessage(next.chunk, next.endsMessage);
        if (handling) await handling;
        this.returnCredit(getChunkCost(next.chunk.length));
      }
      this.isDelivering = false;
    } catch (error) {
      this.transport.close(FleetError.from(error));
    }
  }

  private assembleMessage(chunk: Uint8Array, endsMessage: boolean): void | Promise<void> {
    this.parts.push(chunk);
    this.partBytes += getChunkCost(chunk.length);
    if (this.partBytes > this.maxMessageBytes)
      throw createProtocolError(`a message over ${this.maxMessageBytes} bytes`);
    if (!endsMessage) return;
    const envelope = unpack(this.parts.length === 1 ? chunk : concatBytes(this.parts));
    this.parts = [];
    this.partBytes = 0;
    const [kind, value] = Array.isArray(envelope) ? (envelope as Envelope) : [];
    if (kind === 'message') return this.handler?.(value);
    if (kind === 'result') return this.end({ value });
    if (kind === 'error' && isErrorBody(value)) return this.end({ error: FleetError.fromBody(value) });
    throw createProtocolError('an ill-formed message');
  }

  private returnCredit(bytes: number): void {
    this.consumedBytes += bytes;
    if (this.consumedBytes < CREDIT_STEP_BYTES || this.hasEnded) return;
    this.uncreditedBytes -= this.consumedBytes;
    this.transport.write(['credit', this.id, this.consumedBytes]);
    this.consumedBytes = 0;
  }
}
