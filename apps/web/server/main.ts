// The web gateway. Its arguments are the ports to try, in order. It reports its start to `fleet web` over IPC.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { DaemonClient } from '#client/daemon-client';
import { FleetError, getErrno } from '#protocol/errors';
import { SocketTransport } from '#protocol/socket-transport';
import { Gateway, requireDaemonSocket } from './gateway.ts';
import { sendPush } from './push.ts';

/** The gateway exits if the daemon is unreachable for this long. The keeper restarts a daemon much sooner. */
const DAEMON_TIMEOUT_MS = 60_000;
const RETRY_MS = 100;

const daemon = new DaemonClient({ connect: async () => new SocketTransport(await requireDaemonSocket()) });
const gateway = new Gateway(daemon);

async function listenOnLoopback(ports: number[]): Promise<number> {
  let errno: string | undefined;
  for (const port of ports) {
    errno = await once(gateway.server.listen(port, '127.0.0.1'), 'listening').then(() => undefined, getErrno);
    if (!errno) return (gateway.server.address() as AddressInfo).port;
  }
  const cause = errno === 'EADDRINUSE' ? 'is in use' : `cannot be opened (${errno})`;
  throw new FleetError('busy', `port ${ports[0]} ${cause}`, 'Choose another with --port.');
}

function reportStart(report: object): Promise<void> {
  return new Promise((resolve) => (process.connected ? process.send?.(report, () => resolve()) : resolve()));
}

/** Resolves when the daemon ends the registration. */
async function serveUntilStopped(port: number): Promise<void> {
  for (let deadline = Date.now() + DAEMON_TIMEOUT_MS; ; await delay(RETRY_MS)) {
    let isRegistered = false;
    try {
      const stream = await daemon.open('web.serve', { port, pid: process.pid }, (message) => {
        if ('push' in message)
          return void sendPush(message.push, (expiredEndpoint) => void stream.send({ expiredEndpoint }));
        gateway.origins = message.origins;
        if (!isRegistered) void reportStart({});
        isRegistered = true;
      });
      await stream.waitForResult();
      return;
    } catch (error) {
      if (isRegistered) deadline = Date.now() + DAEMON_TIMEOUT_MS;
      if (!['disconnected', 'unreachable'].includes(FleetError.from(error).code) || Date.now() > deadline) throw error;
    }
  }
}

process.title = 'fleet web';
void listenOnLoopback(process.argv.slice(2).map(Number))
  .then(serveUntilStopped)
  .catch((error: unknown) => reportStart({ error: FleetError.from(error).toBody() }))
  .then(() => {
    // Before the exit closes the daemon's connection, so that the port is free when `fleet web stop` returns.
    gateway.server.close();
    process.exit(0);
  });
