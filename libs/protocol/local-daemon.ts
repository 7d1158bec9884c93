import { connect, type Socket } from 'node:net';
import { getErrno, FleetError } from './errors.ts';
import { resolvePaths } from './paths.ts';
import { withSocketPath } from './socket-path.ts';

/** Long enough for a loaded machine to recover many panes. */
const START_TIMEOUT_MS = 20_000;
const MIN_RETRY_MS = 10;
/** The interval between connection attempts, as a fraction of the time waited. Many commands may be waiting. */
const RETRY_FRACTION = 0.05;

/** In a pane, returns the socket of the daemon that started it, unless FLEET_HOME names another. */
function findPaneSocket(): string | undefined {
  const { FLEET_HOME, FLEET_SOCKET } = process.env;
  return FLEET_HOME && resolvePaths(process.env).socket !== FLEET_SOCKET ? undefined : FLEET_SOCKET;
}

export function getSocketPath(): string {
  return findPaneSocket() || resolvePaths(process.env).socket;
}

/** Undefined when no daemon listens. */
export async function connectIfRunning(): Promise<Socket | undefined> {
  try {
    const socket = withSocketPath(getSocketPath(), (path) => connect({ path }));
    // Avoids `once` of node:events, which Node would first have to compile. The connection handles later errors.
    await new Promise((resolve, reject) => socket.on('connect', () => resolve(socket)).on('error', reject));
    return socket;
  } catch (error) {
    // Linux returns EAGAIN for a full backlog, and ECONNRESET if the listener exits while this connection is in the
    // backlog.
    if (['ENOENT', 'ECONNREFUSED', 'EAGAIN', 'ECONNRESET'].includes(getErrno(error) ?? '')) return undefined;
    const message = `cannot reach the daemon at ${getSocketPath()}: ${getErrno(error) ?? String(error)}`;
    throw new FleetError(
      'unreachable',
      message,
      'Check that you own the directory, and that no sandbox blocks sockets.',
    );
  }
}

/** Connects to the local daemon, and starts it if necessary. */
export async function connectToDaemon(): Promise<Socket> {
  const startedAt = Date.now();
  let pollKeeperStart: (() => void) | undefined;
  for (;;) {
    const socket = await connectIfRunning();
    if (socket) return socket;
    const elapsedMs = Date.now() - startedAt;
    if (elapsedMs > START_TIMEOUT_MS) {
      const message = `no daemon responded at ${getSocketPath()} within ${START_TIMEOUT_MS / 1000} s`;
      throw new FleetError('unreachable', message, `See ${resolvePaths(process.env).crashLog}.`);
    }
    // In a pane the keeper is running, and restarts the daemon itself.
    if (!findPaneSocket()) {
      pollKeeperStart ??= (await import('./keeper-start.ts')).createKeeperStarter(resolvePaths(process.env));
      pollKeeperStart();
    }
    await new Promise((resolve) => setTimeout(resolve, Math.max(MIN_RETRY_MS, elapsedMs * RETRY_FRACTION)));
  }
}
