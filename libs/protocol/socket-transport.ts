import type { Socket } from 'node:net';
import { DuplexTransport } from './duplex-transport.ts';

/** The transport of a client of the local daemon. */
export class SocketTransport extends DuplexTransport {
  constructor(private readonly socket: Socket) {
    super(socket);
  }

  get hasReceivedData(): boolean {
    return this.socket.bytesRead !== 0;
  }

  get isClosedByPeer(): boolean {
    return this.socket.readableEnded || Boolean(this.socket.errored);
  }
}
