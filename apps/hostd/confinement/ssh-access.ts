import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { MAX_SOCKET_PATH_BYTES } from '#protocol/socket-path';
import { readTcpSockets } from '#protocol/tcp-table';
import type { Settings } from '../settings/schema.ts';
import { isKernelPath, findRealPaths, buildEmptyMount } from './paths.ts';
import { createSshMounts, type SshFiles, type SshMountOptions, type SshMounts } from './ssh-mounts.ts';
import { tryCall } from '../system/try-call.ts';

/** Where a pane finds the proxy's sockets if their own path is too long for a socket address. */
const SHORT_SOCKET_DIRECTORY = '/dev/fleet-ssh';
const SSH_PORT = 22;

/** What confinement needs of the agent proxy. */
export interface SshProxyAccess {
  /** Holds the proxy's sockets, also those of the next daemon. */
  readonly socketDirectory: string;
  findFiles(): SshFiles;
  /** Returns a socket in `socketDirectory` that serves the key files and the keys of the agent at `agentSocket`. */
  openSocket(agentSocket: string | undefined): Promise<string>;
}

export interface SshAccessPlan extends SshMounts {
  variables: Environment;
  /** The directories of the daemon's state that the pane needs. */
  sharedDirectories: string[];
}

/** A pane could create a missing ~/.ssh, with authorized_keys for the local sshd or known_hosts for the agent's keys. */
function createSshDirectoryIfNeeded(env: Environment): void {
  const directory = join(homedir(), '.ssh');
  const hasSshd = (): boolean =>
    readTcpSockets().some(({ isListening, local }) => isListening && local.port === SSH_PORT);
  if (existsSync(directory) || !(env.SSH_AUTH_SOCK || env.SSH_CONNECTION || hasSshd())) return;
  // Fails if the home directory is missing or read-only.
  tryCall(() => mkdirSync(directory, { mode: 0o700 }));
}

/** Applies the `ssh_keys` setting to the ssh files of a command that has the variables `env`. */
export async function planSshAccess(
  sshKeys: Settings['confinement']['ssh_keys'],
  proxy: SshProxyAccess,
  { env, ...options }: Omit<SshMountOptions, 'hasProxy'> & { env: Environment },
): Promise<SshAccessPlan> {
  const withoutProxy = { variables: {}, sharedDirectories: [] };
  if (sshKeys === 'unrestricted')
    return { mounts: [], protectedPaths: [], configuredPaths: [], controlPatterns: [], ...withoutProxy };
  createSshDirectoryIfNeeded(env);
  const plan = createSshMounts(proxy.findFiles(), { ...options, hasProxy: sshKeys });
  if (!sshKeys) {
    // The caller's HOME may differ from the daemon's.
    const callerDirectories = findRealPaths([env.HOME && join(env.HOME, '.ssh', '/')]).filter(
      (path) => !isKernelPath(path),
    );
    return {
      ...plan,
      ...withoutProxy,
      mounts: [...plan.mounts, ...callerDirectories.flatMap(buildEmptyMount)],
    };
  }

  const { socketDirectory } = proxy;
  // A pane passes its own socket to a pane that it spawns.
  let socket = await proxy.openSocket(env.SSH_AUTH_SOCK?.replace(SHORT_SOCKET_DIRECTORY, () => socketDirectory));
  if (Buffer.byteLength(socket) > MAX_SOCKET_PATH_BYTES) {
    plan.mounts.push('--ro-bind-try', socketDirectory, SHORT_SOCKET_DIRECTORY);
    socket = join(SHORT_SOCKET_DIRECTORY, basename(socket));
  }
  return { ...plan, variables: { SSH_AUTH_SOCK: socket }, sharedDirectories: findRealPaths([socketDirectory]) };
}
