import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import { encodeFrame } from '#protocol/frames';
import { resolvePaths } from '#protocol/paths';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../../support/test-host.ts';

/** Proxies each connection to the daemon, so that the daemon identifies the proxy process as the caller. */
const PROXY_SCRIPT = `net.createServer((outer) => {
  const inner = net.connect(process.env.FLEET_SOCKET);
  for (const [from, to] of [[outer, inner], [inner, outer]]) from.on('error', () => to.destroy()).pipe(to);
}).listen(process.argv[1], () => console.log('listening'))`;

export function openConnection(path: string, preamble?: Uint8Array): Connection {
  const socket = connect(path);
  if (preamble) socket.write(preamble);
  const connection = new Connection(new DuplexTransport(socket), { side: 'dialer' });
  onTestFinished(() => connection.close());
  return connection;
}

/** Starts a pane, and returns the path of a socket whose requests are attributed to that pane. */
export async function createPaneSocket(host: TestHost, name: string, flags: string[] = [], launcher = 'exec') {
  const socketPath = join(host.root, `${name}.sock`);
  await host.startPane(
    name,
    `${launcher} node -e ${shellQuote(PROXY_SCRIPT)} ${shellQuote(socketPath)}; exec cat`,
    ...flags,
  );
  await host.waitForText(name, 'listening');
  return socketPath;
}

/** Like `createPaneSocket`, for a process that has left its pane's session. */
export const createOrphanSocket = (host: TestHost) => createPaneSocket(host, 'orphan', ['--unconfined'], 'setsid -f');

/**
 * Links `host` to a real second host through a proxy in the test. `getRemoteConnection()` returns the remote end of the
 * link, whose requests come from a dialed host. `transform` can replace the messages that the host sends.
 */
export async function addInterceptedLink(host: TestHost, transform = (message: unknown) => message) {
  const build = new TestHost();
  await build.runOrThrow('ls');
  const env = { FLEET_HOME: join(build.root, 'between') };
  const { socket: path } = resolvePaths(env);
  mkdirSync(dirname(path), { recursive: true });
  const connections: Connection[] = [];
  const server = createServer((socket) => {
    const upstream = openConnection(resolvePaths(build.env).socket, encodeFrame(['bridge', build.env]));
    const serve = async (request, stream) =>
      transform(await upstream.open(request, (message) => stream.send(transform(message))).waitForResult());
    connections.push(new Connection(new DuplexTransport(socket), { side: 'listener', onBridge: () => {}, serve }));
    socket.on('close', () => upstream.close());
  });
  await once(server.listen(path), 'listening');
  onTestFinished(() => {
    server.close();
    for (const end of connections) end.close();
  });
  const via = build.via.replace(/ sh -c$/, ` ${shellQuote(`FLEET_HOME=${env.FLEET_HOME}`)} sh -c`);
  await host.runOrThrow('host', 'add', 'build', '--via', via);
  return { build, getRemoteConnection: () => connections.at(-1)! };
}

/** Returns `allowed` after a response or a first stream message, and otherwise the error code. */
export async function getRequestOutcome(connection: Connection, request: object): Promise<string> {
  const stream = connection.open(request, () => stream.cancel());
  const outcome = await stream.ended;
  return 'error' in outcome ? outcome.error.code : 'allowed';
}
