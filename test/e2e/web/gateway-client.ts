import { once } from 'node:events';
import { type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { onTestFinished } from 'vitest';
import { createWebSocketStream, WebSocket } from 'ws';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import type { TestHost } from '../../support/test-host.ts';

/** Sends a POST if there is a `body`. `path` is sent as it is, without normalization. */
export async function sendRequest(url: string, path: string, headers: OutgoingHttpHeaders = {}, body?: string) {
  const outgoing = request(url, { path, headers, method: body === undefined ? 'GET' : 'POST', agent: false }).end(body);
  const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
  return { status: response.statusCode, headers: response.headers, text: (await response.toArray()).join('') };
}

export const postSecret = (url: string, path: string, secret: string, headers: OutgoingHttpHeaders = { origin: url }) =>
  sendRequest(url, path, headers, JSON.stringify({ secret, name: 'Test' }));

/** Starts the gateway of `host` if necessary, and returns a new pairing code. */
export async function createCode(host: TestHost, ...flags: string[]): Promise<{ url: string; code: string }> {
  const { url, pairing_url } = await host.runJson('web', '--port', '0', ...flags);
  return { url, code: pairing_url.split('#pair=')[1] };
}

export async function pairDevice(host: TestHost, ...flags: string[]): Promise<{ url: string; token: string }> {
  const { url, code } = await createCode(host, ...flags);
  return { url, token: JSON.parse((await postSecret(url, '/api/pair', code)).text).token };
}

/** Resolves with the open WebSocket's stream, or with the HTTP status of the refusal. */
export function openWebSocket(url: string, token: string | undefined, headers: OutgoingHttpHeaders = { origin: url }) {
  const socket = new WebSocket(`${url}/api/socket`, token ? ['fleet', token] : [], { headers });
  const stream = createWebSocketStream(socket).on('error', () => {});
  onTestFinished(() => socket.terminate());
  return new Promise<typeof stream | number | undefined>((resolve, reject) => {
    socket.on('open', () => resolve(stream)).on('error', reject);
    socket.on('unexpected-response', (_request, response) => resolve(response.statusCode));
  });
}

/** Connects like a paired page. `preamble` is sent before the handshake. */
export async function connectDevice({ url, token }: { url: string; token: string }, preamble?: Uint8Array) {
  const stream = await openWebSocket(url, token);
  if (typeof stream !== 'object') throw new Error(`the gateway responded with status ${stream}`);
  if (preamble) stream.write(preamble);
  const connection = new Connection(new DuplexTransport(stream), { side: 'dialer' });
  onTestFinished(() => connection.close());
  return connection;
}
