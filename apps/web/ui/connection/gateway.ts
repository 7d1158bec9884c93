import type { DaemonTransport } from '#client/daemon-client';
import { FleetError } from '#protocol/errors';
import { isErrorBody } from '#protocol/frames';
import { HANDSHAKE_TIMEOUT_MS } from '#protocol/limits';
import type { TransportListener } from '#protocol/transport';

/** Unlike a cookie, localStorage is separate for each port of a host. */
export const TOKEN_KEY = 'fleet.token';
/** The daemon sends a heartbeat every 5 s. */
const HEARTBEAT_TIMEOUT_MS = 7000;

const createUnreachableError = (): FleetError =>
  new FleetError('unreachable', 'the gateway is not reachable', 'Check the network, or run `fleet web`.');

async function postJson(path: string, body: object): Promise<unknown> {
  const request = { method: 'POST', body: JSON.stringify(body), signal: AbortSignal.timeout(HANDSHAKE_TIMEOUT_MS) };
  const document = (await fetch(path, request)
    .then((response) => response.json())
    .catch(() => Promise.reject(createUnreachableError()))) as { error?: unknown };
  if (isErrorBody(document.error)) throw FleetError.fromBody(document.error);
  return document;
}

function describeBrowser(): string {
  const findName = (names: Record<string, string>): string | undefined =>
    Object.entries(names).find(([marker]) => navigator.userAgent.includes(marker))?.[1];
  const browser = findName({ 'Edg/': 'Edge', Firefox: 'Firefox', Chrome: 'Chrome', Safari: 'Safari' }) ?? 'Browser';
  const system = findName({ iPhone: 'iPhone', Android: 'Android', Mac: 'Mac', Windows: 'Windows', Linux: 'Linux' });
  return system ? `${browser} on ${system}` : browser;
}

/** Exchanges a one-time code for this browser's token. */
export async function redeemPairingCode(code: string): Promise<void> {
  const { token } = (await postJson('/api/pair', { secret: code, name: describeBrowser() })) as { token: string };
  localStorage.setItem(TOKEN_KEY, token);
}

class WebSocketTransport implements DaemonTransport {
  /** The connection's congestion window limits bulk data, and a WebSocket has no drain event. */
  readonly isCongested = false;
  isClosedByPeer = false;
  private lastReceivedAt: number | undefined;
  private readonly closing = new AbortController();

  constructor(private readonly socket: WebSocket) {}

  get hasReceivedData(): boolean {
    return this.lastReceivedAt !== undefined;
  }

  get bufferedBytes(): number {
    return this.socket.bufferedAmount;
  }

  listen({ onData, onEnd }: TransportListener): void {
    this.socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      this.lastReceivedAt = Date.now();
      onData(new Uint8Array(data));
    };
    this.socket.onclose = () => {
      this.isClosedByPeer = true;
      onEnd();
    };
    // After sleep, a dead socket still looks open, and the heartbeat would take many seconds to time out.
    const endIfTimedOut = (): void => {
      if (!document.hidden && Date.now() - (this.lastReceivedAt ?? Infinity) > HEARTBEAT_TIMEOUT_MS) onEnd();
    };
    document.addEventListener('visibilitychange', endIfTimedOut, { signal: this.closing.signal });
  }

  write(bytes: Uint8Array): void {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(bytes as Uint8Array<ArrayBuffer>);
  }

  close(): void {
    this.closing.abort();
    this.socket.close();
  }
}

/** Rejects with `denied` if this browser is not paired. */
export async function openTransport(): Promise<DaemonTransport> {
  const token = localStorage.getItem(TOKEN_KEY);
  if (!token) throw new FleetError('denied', 'this browser is not paired', '');
  const socket = new WebSocket(`${location.origin.replace('http', 'ws')}/api/socket`, ['fleet', token]);
  socket.binaryType = 'arraybuffer';
  const timer = setTimeout(() => socket.close(), HANDSHAKE_TIMEOUT_MS);
  await new Promise((resolve) => (socket.onopen = socket.onclose = resolve));
  clearTimeout(timer);
  if (socket.readyState === WebSocket.OPEN) return new WebSocketTransport(socket);
  // A browser does not reveal why a WebSocket was refused.
  await postJson('/api/session', { secret: token }).catch((cause: unknown) => {
    const { code, message, hint } = FleetError.from(cause);
    throw new FleetError(code === 'denied' ? code : 'unreachable', message, hint);
  });
  throw createUnreachableError();
}
