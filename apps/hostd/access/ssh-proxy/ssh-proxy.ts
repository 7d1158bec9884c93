import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { HostKeyTrust, SignatureRejection } from '#arbiter/ssh-signing';
import { computeDigest } from '#protocol/digest';
import { listenOwnerOnly } from '#protocol/socket-path';
import type { LinkSshFiles } from '../../links/links.ts';
import type { Service } from '../../system/service.ts';
import { writeAtomically } from '../../storage/stored-file.ts';
import type { SshProxyAccess } from '../../confinement/ssh-access.ts';
import { readMessages } from './messages.ts';
import { ProxySession } from './proxy-session.ts';
import { findSshFiles, type UserSshFiles } from './ssh-files.ts';
import { encodeStrings } from './wire-format.ts';
import { readOrEmpty } from '../../system/try-call.ts';

/** For each socket. ssh holds its connection only while it logs in. */
const MAX_CONNECTIONS = 256;
/** Beside each socket, a file with this suffix holds the path of its agent, for the next daemon. */
const AGENT_FILE_SUFFIX = '.agent';

/** The process at the other end of a connection. */
export interface ProxyClient {
  /** Runs `handle` within the client's rate limit. */
  throttle(handle: () => Promise<Buffer>): Promise<Buffer>;
  recordRejection(rejection: SignatureRejection): void;
}

export interface SshProxyServices {
  identifyClient(socket: Socket): Promise<ProxyClient>;
  findFleetHostKeys(): Promise<HostKeyTrust['fleetHosts']>;
  findLinkFiles(): LinkSshFiles;
  hasProxiedPanes(): boolean;
  onFailure(): void;
}

/** The ssh agent of confined panes and checks. It has one socket for each of the user's agents. */
export class SshProxy implements Service, SshProxyAccess {
  readonly socketDirectory: string;
  private readonly sockets = new Map<string, Promise<string>>();

  constructor(
    stateDirectory: string,
    private readonly services: SshProxyServices,
  ) {
    this.socketDirectory = join(stateDirectory, 'ssh');
  }

  /** Panes outlive the daemon, and keep the path of their socket. */
  async start(): Promise<void> {
    const isInUse = this.services.hasProxiedPanes();
    for (const name of readOrEmpty(() => readdirSync(this.socketDirectory))) {
      const path = join(this.socketDirectory, name);
      if (!isInUse && this.sockets.size === 0) rmSync(path, { force: true });
      else if (name.endsWith(AGENT_FILE_SUFFIX)) await this.openSocket(readFileSync(path, 'utf8'));
    }
  }

  close(): void {}

  findFiles(): UserSshFiles {
    return findSshFiles(this.services.findLinkFiles());
  }

  async openSocket(agentSocket = ''): Promise<string> {
    if (dirname(agentSocket) === this.socketDirectory) return agentSocket;
    const path = join(this.socketDirectory, computeDigest(agentSocket).slice(0, 12));
    const opening =
      this.sockets.get(agentSocket) ??
      this.listen(path, agentSocket).catch(() => {
        // A full disk must not prevent a pane from starting. The next pane tries again.
        this.sockets.delete(agentSocket);
        this.services.onFailure();
        return path;
      });
    this.sockets.set(agentSocket, opening);
    return opening;
  }

  private async listen(path: string, agentSocket: string): Promise<string> {
    mkdirSync(this.socketDirectory, { recursive: true, mode: 0o700 });
    rmSync(path, { force: true });
    const server = createServer((socket) => {
      this.serveClient(
        socket.on('error', () => {}),
        agentSocket,
      ).catch(() => socket.destroy());
    });
    server.maxConnections = MAX_CONNECTIONS;
    listenOwnerOnly(server, path);
    await once(server, 'listening');
    await writeAtomically(path + AGENT_FILE_SUFFIX, agentSocket).catch(() => this.services.onFailure());
    return path;
  }

  private async serveClient(socket: Socket, agentSocket: string): Promise<void> {
    const disconnection = new AbortController();
    socket.once('close', () => disconnection.abort());
    const client = await this.services.identifyClient(socket);
    let hasRejected = false;
    const session = new ProxySession({
      agentSocket,
      signal: disconnection.signal,
      findFiles: () => this.findFiles(),
      findFleetHostKeys: () => this.services.findFleetHostKeys(),
      // ssh tries each key that the server accepts, which is still one login.
      onRejection(rejection) {
        if (!hasRejected) client.recordRejection(rejection);
        hasRejected = true;
      },
    });
    async function* handleMessages(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const message of readMessages(chunks))
        yield encodeStrings(await client.throttle(() => session.handleMessage(message)));
    }
    await pipeline(socket, handleMessages, socket);
  }
}
