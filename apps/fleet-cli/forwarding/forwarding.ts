import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import type { DaemonClient } from '#client/daemon-client';
import { getErrno, FleetError } from '#protocol/errors';
import { connectToLoopback, getLoopbackId, pipeToStream, writeToSocket } from '#protocol/tunnel';
import { printNotice } from '../output/print.ts';
import { createPeerCheck, type PeerCheck } from './tcp-peer.ts';

/** Each connection uses one of the link's limited streams. A browser opens six. */
const MAX_CONNECTIONS = 256;

/**
 * A bind is not a reliable test: macOS allows 127.0.0.1 while a server listens on all addresses, and a server may use
 * ::1.
 */
async function isPortListening(port: number): Promise<boolean> {
  const probe = connectToLoopback(port);
  const isConnected = await once(probe, 'connect').then(Boolean, () => false);
  probe.destroy();
  return isConnected;
}

/** Returns the error code if `server` cannot listen on `port`. */
async function tryListen(server: Server, port: number): Promise<string | undefined> {
  if (port !== 0 && (await isPortListening(port))) return 'EADDRINUSE';
  return once(server.listen(port, '127.0.0.1'), 'listening').then(() => undefined, getErrno);
}

/** Forwards each connection on a local loopback port to `port` on `host`. Resolves with the local port. */
export async function startForwarding(
  daemon: DaemonClient,
  { loopbackId: remoteLoopbackId, ...target }: { host: string; port: number; loopbackId: string },
  localPort: number | undefined,
): Promise<number> {
  let lastErrorMessage: string | undefined;
  const forwardConnection = async (socket: Socket): Promise<void> => {
    const isOwnUser = await peerCheck;
    if (isOwnUser && !(await isOwnUser(socket))) {
      const message = 'refused a connection from another user, or from a client that has already closed it';
      throw new FleetError('denied', message, 'Connect as the user who runs this command.');
    }
    const stream = await daemon.open('forward', target, (message) => writeToSocket(socket, message));
    socket.on('error', () => stream.cancel());
    if (socket.destroyed) return stream.cancel();
    pipeToStream(socket, stream);
    socket.resume();
    await stream.waitForResult();
    lastErrorMessage = undefined;
    socket.destroySoon();
  };
  const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
    forwardConnection(socket.on('error', () => {})).catch((error: unknown) => {
      // Reset, because a normal close would make a partial response look complete.
      if (!socket.destroyed) socket.resetAndDestroy();
      const { message } = FleetError.from(error);
      if (message !== lastErrorMessage) printNotice(message);
      lastErrorMessage = message;
    });
  });
  server.maxConnections = MAX_CONNECTIONS;
  const peerCheck = new Promise<PeerCheck | undefined>((resolve) =>
    server.once('listening', () => resolve(createPeerCheck(server))),
  );

  // If both hosts share a loopback interface, the port belongs to the target even before it listens, and the tunnel
  // would connect to itself.
  const isTargetPort = (localPort ?? target.port) === target.port && remoteLoopbackId === getLoopbackId();
  let failure = isTargetPort ? 'EADDRINUSE' : await tryListen(server, localPort ?? target.port);
  if (failure && localPort === undefined) failure = await tryListen(server, 0);
  if (!failure) return (server.address() as AddressInfo).port;
  const cause = failure === 'EADDRINUSE' ? 'is in use' : `cannot be opened (${failure})`;
  throw new FleetError('busy', `port ${localPort ?? target.port} ${cause} here`, 'Choose another with --local-port.');
}
