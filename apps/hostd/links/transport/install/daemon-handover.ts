import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { connectIfRunning } from '#protocol/local-daemon';
import { resolvePaths, PROGRAMS } from '#protocol/paths';

// An upgrade must replace a daemon with which it may share no protocol version, so it writes the new daemon's command
// to a file and sends a signal. This mechanism must stay the same in every release.

const SIGNAL = 'SIGUSR2';
const getCommandPath = (stateDirectory: string): string => join(stateDirectory, 'successor');

/** Runs in the daemon. Calls `onHandover` with the command of the release that replaces it. */
export function listenForHandover(stateDirectory: string, onHandover: (command: string[]) => void): void {
  process.on(SIGNAL, () => {
    const command = JSON.parse(readFileSync(getCommandPath(stateDirectory), 'utf8')) as string[];
    rmSync(getCommandPath(stateDirectory));
    onHandover(command);
  });
}

/** Requests that the running daemon, if any, hand over to this release. Resolves when it has stopped listening. */
export async function requestHandover(): Promise<void> {
  const socket = await connectIfRunning();
  if (!socket) return;
  const closed = new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));
  // Before its hello, the daemon has not accepted the connection and would not close it.
  await Promise.race([closed, new Promise((resolve) => socket.on('data', resolve))]);
  if (socket.destroyed) return requestHandover();
  const { pid } = (await import('../../../system/platform.ts')).getSocketPeer(socket);
  if (!pid)
    throw new FleetError(
      'denied',
      'the running daemon is not visible from this process',
      'Upgrade from outside any sandbox',
    );
  const command = [process.execPath, PROGRAMS.hostd, 'daemon'];
  writeFileSync(getCommandPath(resolvePaths(process.env).state), JSON.stringify(command), { mode: 0o600 });
  process.kill(pid, SIGNAL);
  await closed;
}
