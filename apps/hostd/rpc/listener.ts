import { once } from 'node:events';
import { mkdirSync, rmSync, statSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname } from 'node:path';
import type { Logger } from 'pino';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { createProtocolError } from '#protocol/framing';
import { environmentSchema } from '#protocol/methods/fields';
import { listenOwnerOnly } from '#protocol/socket-path';
import type { Access } from '../access/access.ts';
import type { PeerIdentity } from '../access/caller.ts';
import { type RateLimiter, MAX_CONNECTIONS } from '../access/rate-limiter.ts';
import type { WebAccess } from '../web/web-access.ts';
import type { Dispatch } from './dispatch.ts';
import { identifyPeer, type IdentifyServices } from './identify.ts';
import { findRateLimiter } from './peer.ts';

interface ListenerServices extends IdentifyServices {
  log: Logger;
  access: Access;
  web: WebAccess;
  dispatch: Dispatch;
}

/** A connection above the limit stays open this long, so that its first call receives the error. */
const REJECTED_CONNECTION_TIMEOUT_MS = 10_000;

/** Throws if the caller has too many connections, and pauses `socket` while the caller exceeds its rate. */
function enforceRateLimit(limiter: RateLimiter, socket: Socket): void {
  socket.on('data', (chunk: Buffer) => {
    limiter.chargeBytes(chunk.length);
    if (limiter.throttleDelayMs === 0) return;
    socket.pause();
    setTimeout(() => socket.resume(), limiter.throttleDelayMs);
  });
  socket.once('close', () => limiter.connectionCount--);
  if (++limiter.connectionCount > MAX_CONNECTIONS) {
    const delayMs = limiter.connectionCount > 2 * MAX_CONNECTIONS ? 0 : REJECTED_CONNECTION_TIMEOUT_MS;
    setTimeout(() => socket.destroy(), delayMs).unref();
    const message = `this pane has ${MAX_CONNECTIONS} connections to the daemon`;
    throw new FleetError('limit', message, 'Run fewer `fleet` commands at once.');
  }
}

/** The daemon's only entry point: a Unix socket in a directory that only the owner can access. */
export class Listener {
  private readonly server = createServer((socket) => this.acceptConnection(socket));
  private readonly connections = new Map<Connection, Socket>();
  private inode: number | undefined;

  constructor(
    private readonly services: ListenerServices,
    private readonly onInternalError: (error: unknown) => void,
  ) {}

  async listen(): Promise<void> {
    const { socket } = this.services.paths;
    mkdirSync(dirname(socket), { recursive: true, mode: 0o700 });
    // This daemon holds the lock, so an existing socket is stale.
    rmSync(socket, { force: true });
    listenOwnerOnly(this.server, socket);
    await once(this.server, 'listening');
    this.inode = statSync(socket).ino;
  }

  /** Whether the socket file is still the one that this daemon created. */
  get isReachable(): boolean {
    return (
      this.inode !== undefined && this.inode === statSync(this.services.paths.socket, { throwIfNoEntry: false })?.ino
    );
  }

  /** Resolves after each connection has been closed with `reason`. */
  async close(reason: FleetError): Promise<void> {
    if (this.isReachable) rmSync(this.services.paths.socket, { force: true });
    const closing = [...this.connections].map(([connection, socket]) => {
      connection.close(reason);
      return new Promise((resolve) => socket.once('close', resolve));
    });
    await Promise.all(closing);
  }

  private acceptConnection(socket: Socket): void {
    const { services } = this;
    let loginSession: Environment | undefined;
    let deviceId: string | undefined;
    const connection: Connection = new Connection(new DuplexTransport(socket), {
      side: 'listener',
      onBridge: (environment) => {
        loginSession = environmentSchema.safeParse(environment).data;
        if (!loginSession) throw createProtocolError('an ill-formed environment');
      },
      onDevice: (id) => {
        deviceId = id;
        void identified.then(
          (identity) => identity === 'owner' && services.web.bindConnection(connection, id),
          () => {},
        );
      },
      serve: async (request, stream) => {
        try {
          const identity = await identified;
          // The daemon runs the shell that a link's environment names, so only the owner's environment is trusted.
          const peer = {
            identity,
            connection,
            loginSession: undefined,
            ...(identity === 'owner' && { loginSession, deviceId }),
          };
          return await services.dispatch(peer, request, stream);
        } catch (error) {
          if (!(error instanceof FleetError) && stream.isOpen) this.onInternalError(error);
          throw error;
        }
      },
    });
    const identified: Promise<PeerIdentity> = identifyPeer(socket, services)
      .catch(() => 'unknown' as const)
      .then((identity) => {
        const limiter = socket.destroyed ? undefined : findRateLimiter(services, identity);
        if (limiter) enforceRateLimit(limiter, socket);
        return identity;
      });
    identified.catch(() => {});
    this.connections.set(connection, socket);
    socket.once('close', () => this.connections.delete(connection));
    void connection.closed.then(({ code, message }) => {
      if (code === 'protocol' || code === 'version')
        services.log.warn({ reason: message.slice(0, 200) }, 'connection refused');
    });
  }
}
