import type { Duplex } from 'node:stream';
import type { Transport, TransportListener } from './transport.ts';

/** How long a closing transport may take to send its buffered bytes, which include the close reason. */
const CLOSE_TIMEOUT_MS = 1000;

/** Adapts a Node stream, such as a socket or an ssh channel, to `Transport`. */
export class DuplexTransport implements Transport {
  constructor(private readonly duplex: Duplex) {}

  get isCongested(): boolean {
    return this.duplex.writableNeedDrain;
  }

  get bufferedBytes(): number {
    return this.duplex.writableLength;
  }

  listen({ onData, onDrain, onError, onEnd }: TransportListener): void {
    this.duplex.on('data', onData).on('drain', onDrain).on('error', onError).on('end', onEnd).on('close', onEnd);
  }

  write(bytes: Uint8Array): void {
    this.duplex.write(bytes);
  }

  close(): void {
    this.duplex.end(() => this.duplex.destroy());
    setTimeout(() => this.duplex.destroy(), CLOSE_TIMEOUT_MS).unref();
  }
}
