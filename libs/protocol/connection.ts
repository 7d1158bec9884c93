import { CongestionWindow } from './congestion-window.ts';
import { FleetError } from './errors.ts';
import { decodeFrame, encodeFrame, type Frame, type Hello } from './frames.ts';
import { concatBytes, FrameSplitter, createProtocolError } from './framing.ts';
import { Heartbeat } from './heartbeat.ts';
import {
  HANDSHAKE_TIMEOUT_MS,
  MAX_RESPONSE_MESSAGE_BYTES,
  MAX_CALLER_MESSAGE_BYTES,
  MAX_CHUNK_BYTES,
  MAX_STREAMS,
  MAX_UNREAD_BYTES,
  URGENT_CHUNK_BYTES,
} from './limits.ts';
import { type MessageHandler, Stream, type StreamTransport } from './stream.ts';
import type { Transport } from './transport.ts';
import { negotiateVersion, OWN_HELLO } from './version.ts';

export interface ConnectionOptions {
  /** The dialer uses odd call ids and the listener even ones, so that both may call. */
  side: 'dialer' | 'listener';
  /** Handles the peer's calls. Without it, each call is denied. */
  serve?: (request: unknown, stream: Stream) => Promise<unknown>;
  onBridge?: (environment: unknown) => void;
  onDevice?: (id: string) => void;
}

function createDisconnectedError(cause: string): FleetError {
  return new FleetError('disconnected', cause, 'Check with `fleet ls` whether the command took effect.');
}

/** Multiplexes calls over one byte stream. A protocol error of the peer closes only this connection, with a reason. */
export class Connection {
  /** Resolves with the close reason. Never rejects. */
  readonly closed: Promise<FleetError>;
  private resolveClosed!: (reason: FleetError) => void;
  private closeReason: FleetError | undefined;

  private peerHello: Hello | undefined;
  private readonly handshakeTimer: ReturnType<typeof setTimeout>;
  private readonly splitter = new FrameSplitter();
  private readonly streams = new Map<number, Stream>();
  private readonly blockedStreams = new Set<Stream>();
  private nextId: number;
  /** Set on a link. The listener detects a link by the `bridge` frame, and the dialer by the first `beat` frame. */
  private link: { heartbeat: Heartbeat; window: CongestionWindow } | undefined;

  private readonly streamTransport: StreamTransport = {
    write: (frame) => this.writeFrame(frame),
    isCongested: () => this.isCongested,
    getChunkBytes: () => this.link?.window.chunkBytes ?? MAX_CHUNK_BYTES,
    flushOnDrain: (stream) => void this.blockedStreams.add(stream),
    release: (id) => void this.streams.delete(id),
    close: (reason) => this.close(reason),
  };

  constructor(
    private readonly transport: Transport,
    private readonly options: ConnectionOptions,
  ) {
    this.closed = new Promise((resolve) => (this.resolveClosed = resolve));
    this.nextId = options.side === 'dialer' ? 1 : 2;
    this.handshakeTimer = setTimeout(
      () => this.close(createDisconnectedError(`no handshake within ${HANDSHAKE_TIMEOUT_MS / 1000} s`)),
      HANDSHAKE_TIMEOUT_MS,
    );
    transport.listen({
      onData: (chunk) => this.receiveBytes(chunk),
      onDrain: () => this.flushBlockedStreams(),
      onError: (error) => this.shutDown(createDisconnectedError(`the connection failed: ${error.message}`)),
      onEnd: () => this.handleTransportEnd(),
    });
    this.writeFrame(['hello', OWN_HELLO]);
  }

  get isOpen(): boolean {
    return !this.closeReason;
  }

  /** The release of fleet at the other end. Empty before the handshake, which precedes every call. */
  get peerVersion(): string {
    return this.peerHello?.version ?? '';
  }

  open(request: unknown, onMessage: MessageHandler = () => {}): Stream {
    if (this.streams.size >= MAX_STREAMS) {
      throw new FleetError(
        'busy',
        `${MAX_STREAMS} calls are open on this connection`,
        'End some of these calls, then try again.',
      );
    }
    const stream = new Stream(this.nextId, this.streamTransport, MAX_RESPONSE_MESSAGE_BYTES);
    const call = encodeFrame(['call', stream.id, request]);
    this.nextId += 2;
    this.streams.set(stream.id, stream);
    stream.onMessage(onMessage);
    if (this.closeReason) stream.end({ error: this.closeReason });
    else this.transport.write(call);
    return stream;
  }

  /** Sends `reason`, if given, to the peer. */
  close(reason?: FleetError): void {
    if (reason) this.writeFrame(['bye', reason.toBody()]);
    this.shutDown(reason ?? createDisconnectedError('the connection was closed'));
  }

  private get isCongested(): boolean {
    return this.transport.isCongested || (this.link?.window.isFull ?? false);
  }

  private handleTransportEnd(): void {
    if (this.closeReason) return;
    if (this.splitter.isMidFrame) this.close(createDisconnectedError('the connection ended with a truncated frame'));
    else this.shutDown(createDisconnectedError('the connection was lost'));
  }

  private shutDown(reason: FleetError): void {
    if (this.closeReason) return;
    this.closeReason = reason;
    clearTimeout(this.handshakeTimer);
    this.link?.heartbeat.stop();
    for (const stream of this.streams.values()) stream.end({ error: reason });
    this.transport.close();
    this.resolveClosed(reason);
  }

  private writeFrame(frame: Frame): void {
    if (this.closeReason) return;
    const bytes = encodeFrame(frame);
    const bulkBytes = frame[0] === 'data' && frame[2].length > URGENT_CHUNK_BYTES ? frame[2].length : 0;
    if (bulkBytes) this.link?.window.recordSent(bulkBytes);
    this.transport.write(bulkBytes && this.link ? concatBytes([bytes, encodeFrame(['ping'])]) : bytes);
    if (this.transport.bufferedBytes > MAX_UNREAD_BYTES)
      this.shutDown(createProtocolError('the peer does not read its responses'));
  }

  private flushBlockedStreams(): void {
    // A stream that is still blocked adds itself to the end of the set, so bulk streams are served round-robin.
    for (const stream of this.blockedStreams) {
      if (this.isCongested) return;
      this.blockedStreams.delete(stream);
      stream.flush();
    }
  }

  private receiveBytes(chunk: Uint8Array): void {
    if (this.closeReason) return;
    this.link?.heartbeat.recordActivity();
    try {
      for (const body of this.splitter.split(chunk)) {
        this.handleFrame(decodeFrame(body));
        if (this.closeReason) return;
      }
    } catch (error) {
      this.close(FleetError.from(error));
    }
  }

  private handleFrame(frame: Frame): void {
    if (frame[0] === 'bye') return this.shutDown(FleetError.fromBody(frame[1]));
    if (!this.peerHello) return this.handleHandshake(frame);
    switch (frame[0]) {
      case 'call':
        return this.acceptCall(frame[1], frame[2]);
      // Frames may still arrive for a stream that this side has ended.
      case 'data':
        return this.streams.get(frame[1])?.receiveChunk(frame[2], frame[3]);
      case 'credit':
        return this.streams.get(frame[1])?.receiveCredit(frame[2]);
      case 'cancel':
        return this.streams.get(frame[1])?.end({ error: createDisconnectedError('the call was cancelled') });
      case 'beat':
        return this.enableLinkMode();
      case 'ping':
        return this.writeFrame(['pong']);
      case 'pong':
        this.link?.window.recordPong();
        return this.flushBlockedStreams();
      default:
        throw createProtocolError(`a ${frame[0]} frame after the handshake`);
    }
  }

  private handleHandshake(frame: Frame): void {
    const { onBridge, onDevice } = this.options;
    // Only the relay sends one of these frames. A second one would come from the peer behind it.
    if (!this.link && ((frame[0] === 'bridge' && onBridge) || (frame[0] === 'device' && onDevice))) {
      if (frame[0] === 'bridge') onBridge?.(frame[1]);
      else onDevice?.(frame[1]);
      this.enableLinkMode();
      return this.writeFrame(['beat']);
    }
    if (frame[0] !== 'hello') throw createProtocolError(`a ${frame[0]} frame before the handshake`);
    negotiateVersion(OWN_HELLO, frame[1]);
    this.peerHello = frame[1];
    clearTimeout(this.handshakeTimer);
  }

  private enableLinkMode(): void {
    this.link ??= {
      heartbeat: new Heartbeat({
        sendHeartbeat: () => this.writeFrame(['beat']),
        onTimeout: () => this.close(createDisconnectedError('the link sent no heartbeat')),
      }),
      window: new CongestionWindow(),
    };
  }

  private acceptCall(id: number, request: unknown): void {
    if (id % 2 === this.nextId % 2 || this.streams.has(id))
      throw createProtocolError(`call id ${id} is invalid or in use`);
    if (this.streams.size >= MAX_STREAMS) throw createProtocolError(`more than ${MAX_STREAMS} calls at once`);
    const stream = new Stream(id, this.streamTransport, MAX_CALLER_MESSAGE_BYTES);
    this.streams.set(id, stream);
    const response =
      this.options.serve?.(request, stream) ??
      Promise.reject(
        new FleetError('denied', 'this end of the connection accepts no calls', 'Link to it with `fleet host add`.'),
      );
    void response.then(
      (value) => stream.finish({ value }),
      (error: unknown) => stream.finish({ error: FleetError.from(error) }),
    );
  }
}
