import { DaemonClient, type DaemonTransport } from '#client/daemon-client';
import type { Connection } from '#protocol/connection';
import { pickConnectionEnv } from '#protocol/connection-env';
import type { FleetError } from '#protocol/errors';
import { connectIfRunning, connectToDaemon, getSocketPath } from '#protocol/local-daemon';
import type { Emitted, MethodName, Origin, Params, Result } from '#protocol/methods';
import { SocketTransport } from '#protocol/socket-transport';
import type { MessageHandler } from '#protocol/stream';
import { showProgress, withProgress } from '../output/progress.ts';

/** The directory may have been deleted, which matters only to a command that uses it. */
export function getWorkingDirectory(): string {
  try {
    return process.cwd();
  } catch (error) {
    if (!process.env.PWD) throw error;
    return process.env.PWD;
  }
}

/** Returns this process's working directory and environment, for a pane or git to inherit. */
export function getCallerOrigin(): Origin {
  return { cwd: getWorkingDirectory(), env: { ...process.env } as Origin['env'], umask: process.umask() };
}

/** Connects to the local daemon, and starts it if necessary. */
export async function openTransport(): Promise<DaemonTransport> {
  return new SocketTransport(await connectToDaemon());
}

export async function openTransportIfRunning(): Promise<DaemonTransport | undefined> {
  const socket = await connectIfRunning();
  return socket && new SocketTransport(socket);
}

function sendConnectionEnv(connection: Connection): void {
  // The daemon that started a pane ignores that pane's connection environment.
  const { FLEET_SOCKET } = process.env;
  if (FLEET_SOCKET && FLEET_SOCKET === getSocketPath()) return;
  connection.open({ method: 'host.reach', params: { env: pickConnectionEnv(process.env) } });
}

function showReconnectProgress({ message }: FleetError): void {
  // In raw mode, the command draws the entire terminal itself.
  if (!process.stdin.isRaw) showProgress(`reconnecting: ${message}`);
}

/** A client of this host's daemon, on its Unix socket. Shows the progress of slow calls on the terminal. */
export class LocalDaemonClient extends DaemonClient {
  constructor() {
    super({ connect: openTransport, onConnect: sendConnectionEnv, onReconnectWait: showReconnectProgress });
  }

  /** Unlike `call`, does not start the daemon. */
  async connectIfRunning(): Promise<boolean> {
    const transport = await openTransportIfRunning();
    if (transport) this.useTransport(transport);
    return transport !== undefined;
  }

  override call<Name extends MethodName>(
    method: Name,
    params: Params<Name>,
    onMessage?: MessageHandler<Emitted<Name>>,
  ): Promise<Result<Name>> {
    const result = super.call(method, params, onMessage);
    // Subscriptions and waits are expected to be long-running.
    if (onMessage || method === 'wait') return result;
    return withProgress(`waiting for ${(params as { host?: string }).host ?? 'an answer'}`, result);
  }
}
