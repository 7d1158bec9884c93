import { readFileSync, readlinkSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { hostname } from 'node:os';
import { MAX_CHUNK_BYTES } from './limits.ts';
import type { Stream } from './stream.ts';

/** Bytes of a TCP connection, or null for the end of one direction. */
export type TunnelMessage = Buffer | null;

/** A server that binds `localhost` gets either address, and the name may resolve to only one of them. */
const LOOPBACK_ADDRESSES = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
];

/** Equal for processes that share loopback ports, such as two users of one machine, or `docker --network host`. */
export function getLoopbackId(): string {
  if (process.platform !== 'linux') return hostname();
  return readFileSync('/proc/sys/kernel/random/boot_id', 'latin1').trim() + readlinkSync('/proc/self/ns/net');
}

export function connectToLoopback(port: number): Socket {
  return connect({
    host: 'localhost',
    port,
    lookup: (_name, _options, callback) => process.nextTick(callback, null, LOOPBACK_ADDRESSES),
    autoSelectFamily: true,
    allowHalfOpen: true,
    noDelay: true,
  });
}

/** Forwards the data of a half-open socket to `stream`, with backpressure. */
export function pipeToStream(socket: Socket, stream: Stream): void {
  socket.on('data', (bytes: Buffer) => {
    const sending: Promise<void>[] = [];
    for (let offset = 0; offset < bytes.length; offset += MAX_CHUNK_BYTES) {
      sending.push(stream.send(bytes.subarray(offset, offset + MAX_CHUNK_BYTES)));
    }
    socket.pause();
    void Promise.all(sending).then(() => socket.resume());
  });
  socket.on('end', () => void stream.send(null));
}

/** Resolves when the socket has written the message, so that a slow reader delays the stream's credit. */
export function writeToSocket(socket: Socket, message: TunnelMessage): Promise<void> {
  return new Promise((resolve) => (message ? socket.write(message, () => resolve()) : socket.end(resolve)));
}
