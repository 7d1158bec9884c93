import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { createWebSocketStream, WebSocketServer } from 'ws';
import type { DaemonClient } from '#client/daemon-client';
import { computeDigest } from '#protocol/digest';
import { type ErrorCode, FleetError } from '#protocol/errors';
import { encodeFrame } from '#protocol/frames';
import { MAX_FRAME_BYTES } from '#protocol/limits';
import { connectIfRunning } from '#protocol/local-daemon';
import type { Device } from '#protocol/methods/web';
import { AttemptLimiter, checkHost, requireOrigin, SECURITY_HEADERS } from './request-policy.ts';
import { serveStaticFile } from './static-files.ts';

const MAX_TCP_CONNECTIONS = 512;
/** Each page has one WebSocket. */
const MAX_WEBSOCKETS = 64;
const MAX_BODY_BYTES = 1024;
const REQUEST_TIMEOUT_MS = 10_000;
/** A browser can set no header on a WebSocket, so it offers this subprotocol and, as a second one, its token. */
const SUBPROTOCOL = 'fleet';

const STATUS_BY_CODE: Partial<Record<ErrorCode, number>> = {
  usage: 400,
  denied: 403,
  not_found: 404,
  too_large: 413,
  busy: 429,
  limit: 429,
};
const getHttpStatus = ({ code }: FleetError): number => STATUS_BY_CODE[code] ?? 503;

export async function requireDaemonSocket(): Promise<Socket> {
  const socket = await connectIfRunning();
  if (!socket) throw new FleetError('unreachable', 'the daemon is not running', 'Any fleet command starts it.');
  return socket;
}

async function readJsonBody(request: IncomingMessage): Promise<{ secret: string; name: string }> {
  // Without the header, the length is NaN.
  if (!(Number(request.headers['content-length']) <= MAX_BODY_BYTES))
    throw new FleetError('too_large', `the body must declare at most ${MAX_BODY_BYTES} bytes`, 'Reload the page.');
  try {
    const { secret, name } = JSON.parse(Buffer.concat(await request.toArray()).toString()) as Record<string, unknown>;
    if (typeof secret === 'string') return { secret, name: typeof name === 'string' ? name : 'Browser' };
  } catch {
    // Reported below.
  }
  throw new FleetError('usage', 'the body is not a JSON object with a `secret`', 'Reload the page.');
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json', 'cache-control': 'no-store', connection: 'close' });
  response.end(JSON.stringify(body));
}

/** Serves the app, and connects each paired browser to its own connection of the daemon. It parses no frame. */
export class Gateway {
  readonly server: Server;
  /** The origins that the owner has named. */
  origins: string[] = [];
  private readonly limiter = new AttemptLimiter();
  /** The hashes of tokens that were valid at their last use. A flood of other requests does not delay these. */
  private readonly knownTokenHashes = new Set<string>();
  private readonly webSockets = new WebSocketServer({
    noServer: true,
    maxPayload: 2 * MAX_FRAME_BYTES,
    handleProtocols: () => SUBPROTOCOL,
  });

  constructor(private readonly daemon: DaemonClient) {
    const timeouts = { requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: REQUEST_TIMEOUT_MS };
    this.server = createServer(timeouts, (request, response) => {
      for (const [name, value] of Object.entries(SECURITY_HEADERS)) response.setHeader(name, value);
      this.handleRequest(request, response).catch((cause: unknown) => {
        const error = FleetError.from(cause);
        sendJson(response, getHttpStatus(error), { error: error.toBody() });
      });
    });
    this.server.maxConnections = MAX_TCP_CONNECTIONS;
    this.server.on('upgrade', (request, socket, head) => {
      socket.on('error', () => {});
      this.handleUpgrade(request, socket, head).catch((error: unknown) => {
        const status = getHttpStatus(FleetError.from(error));
        socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\n\r\n`, () => socket.destroy());
      });
    });
  }

  private async handleRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    checkHost(request.headers, this.origins);
    const [path = ''] = (request.url ?? '').split('?');
    const isRead = request.method === 'GET' || request.method === 'HEAD';
    if (isRead && !path.startsWith('/api/')) return serveStaticFile(path, request, response);
    const origin = requireOrigin(request.headers, this.origins);
    if (request.method !== 'POST' || (path !== '/api/pair' && path !== '/api/session'))
      throw new FleetError('not_found', 'there is no such endpoint', 'Reload the page.');
    const { secret, name } = await readJsonBody(request);
    // A browser hides why a WebSocket was refused, so the page asks here.
    if (path === '/api/session') return sendJson(response, 200, await this.authenticate(request, origin, secret));
    this.limiter.chargeAttempt(performance.now());
    const clientPort = request.socket.remotePort ?? 0;
    sendJson(response, 200, await this.daemon.call('web.redeem', { secret, name, origin, clientPort }));
  }

  private async handleUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    checkHost(request.headers, this.origins);
    const origin = requireOrigin(request.headers, this.origins);
    if (request.url !== '/api/socket') throw new FleetError('not_found', 'there is no such endpoint', '');
    const [, token = ''] = (request.headers['sec-websocket-protocol'] ?? '').split(/, */);
    const device = await this.authenticate(request, origin, token);
    if (this.webSockets.clients.size >= MAX_WEBSOCKETS) throw new FleetError('limit', 'too many pages are open', '');
    const daemonSocket = await requireDaemonSocket();
    // The daemon applies the device's rights to everything that follows this frame.
    daemonSocket.write(encodeFrame(['device', device.id]));
    if (socket.destroyed) return void daemonSocket.destroy();
    socket.once('close', () => daemonSocket.destroy());
    this.webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      const browser = createWebSocketStream(webSocket);
      pipeline(browser, daemonSocket, () => {});
      pipeline(daemonSocket, browser, () => {});
    });
  }

  private async authenticate(request: IncomingMessage, origin: string, secret: string): Promise<Device> {
    const tokenHash = computeDigest(secret);
    if (!this.knownTokenHashes.has(tokenHash)) this.limiter.chargeAttempt(performance.now());
    try {
      const clientPort = request.socket.remotePort ?? 0;
      const device = await this.daemon.call('web.authenticate', { secret, origin, clientPort });
      this.knownTokenHashes.add(tokenHash);
      return device;
    } catch (error) {
      if (FleetError.from(error).code === 'denied') this.knownTokenHashes.delete(tokenHash);
      throw error;
    }
  }
}
