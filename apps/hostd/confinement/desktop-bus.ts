import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { FleetPaths } from '#protocol/paths';
import { listSessionBusPaths } from './sockets.ts';
import { findSystemProgram } from './bubblewrap-probe.ts';

/** The keyring, where gh and git's credential helpers store credentials, and notifications. Neither runs commands. */
const ALLOWED_SERVICES = ['org.freedesktop.secrets', 'org.freedesktop.Notifications'];

/** Uses only the daemon's environment, because a pane's environment could name any socket. */
export const findSessionBus = (): string | undefined => listSessionBusPaths(process.env).find(existsSync);

const formatBusAddress = (path: string): string =>
  `unix:path=${Buffer.from(path)
    .toString('latin1')
    .replace(/[^\w/.-]/g, (byte) => `%${Buffer.from(byte, 'latin1').toString('hex')}`)}`;

let opening: Promise<string | undefined> | undefined;

async function startBusProxy(paths: FleetPaths, onExit: () => void): Promise<string | undefined> {
  const [bus, program] = [findSessionBus(), findSystemProgram('xdg-dbus-proxy')];
  if (!bus || !program) return undefined;
  // In the directory of the daemon's socket, so that running panes also find the proxy of the next daemon.
  const path = join(dirname(paths.socket), 'bus');
  // The proxy writes to descriptor 1 when it listens, and exits when that pipe closes, even if the daemon is killed.
  const args = ['--fd=1', formatBusAddress(bus), path, '--filter', ...ALLOWED_SERVICES.map((name) => `--talk=${name}`)];
  const proxy = spawn(program, args, { cwd: '/', env: {}, stdio: ['ignore', 'pipe', 'ignore'] });
  const exited = once(proxy, 'close').then(onExit, onExit);
  return Promise.race([once(proxy.stdout, 'data').then(() => formatBusAddress(path)), exited.then(() => undefined)]);
}

/**
 * Returns the address of a session bus proxy that allows only ALLOWED_SERVICES. Undefined without a desktop session or
 * without xdg-dbus-proxy.
 */
export async function openFilteredBus(paths: FleetPaths): Promise<string | undefined> {
  const clearCache = (): void => void (opening = undefined);
  const address = await (opening ??= startBusProxy(paths, clearCache));
  if (!address) clearCache();
  return address;
}
