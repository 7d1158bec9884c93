// The script that browser.test.ts bundles: a client and a fake daemon, connected by an in-memory transport.
import { Connection } from '#protocol/connection';
import type { Stream } from '#protocol/stream';
import type { TransportListener } from '#protocol/transport';
import { DaemonClient, type DaemonTransport } from './daemon-client.ts';

export { OverviewReplica } from './overview-replica.ts';
export { toPaneParams } from './pane-params.ts';
export { isRetryable } from './reconnection.ts';
export { subscribe } from './subscription.ts';

interface Request {
  method: string;
  params: unknown;
  key?: string;
}

class MemoryTransport implements DaemonTransport {
  readonly isCongested = false;
  readonly bufferedBytes = 0;
  hasReceivedData = false;
  isClosedByPeer = false;
  peer!: MemoryTransport;
  listener: TransportListener | undefined;

  listen(listener: TransportListener): void {
    this.listener = listener;
  }

  write(bytes: Uint8Array): void {
    const copy = new Uint8Array(bytes);
    setTimeout(() => {
      this.peer.hasReceivedData = true;
      this.peer.listener?.onData(copy);
    });
  }

  close(): void {
    setTimeout(() => {
      this.peer.isClosedByPeer = true;
      this.peer.listener?.onEnd();
    });
  }
}

/** Creates a fake daemon that handles requests with `serve`. `connections` holds its end of each connection. */
export function createFakeDaemon(serve: (request: Request, stream: Stream) => Promise<unknown>): {
  connections: Connection[];
  connect: () => Promise<DaemonTransport>;
  createClient: () => DaemonClient;
} {
  const connections: Connection[] = [];
  const connect = async (): Promise<DaemonTransport> => {
    const [clientEnd, daemonEnd] = [new MemoryTransport(), new MemoryTransport()];
    [clientEnd.peer, daemonEnd.peer] = [daemonEnd, clientEnd];
    connections.push(
      new Connection(daemonEnd, { side: 'listener', serve: (request, stream) => serve(request as Request, stream) }),
    );
    return clientEnd;
  };
  return { connections, connect, createClient: () => new DaemonClient({ connect }) };
}
