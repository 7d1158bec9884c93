import { execFile } from 'node:child_process';
import type { AddressInfo, Server, Socket } from 'node:net';
import { findTcpSockets, type TcpEndpoint } from '#protocol/tcp-table';

/** Whether an open socket of this user has these endpoints. A listening socket has no `remote`. */
type SocketQuery = (local: TcpEndpoint, remote?: TcpEndpoint) => Promise<boolean>;

const isSameEndpoint = (a: TcpEndpoint, b: TcpEndpoint): boolean => a.port === b.port && a.address === b.address;

/** Root counts as this user: it can read the traffic anyway, and WSL relays connections from Windows as root. */
const queryProcTables: SocketQuery = async (local, remote = { address: '0.0.0.0', port: 0 }) => {
  const [socket] = findTcpSockets((each) => isSameEndpoint(each.local, local) && isSameEndpoint(each.remote, remote));
  return socket !== undefined && socket.inode !== 0 && [0, process.getuid?.()].includes(socket.uid);
};

/** Whether the `output` of `lsof -nP -Fn` lists a socket with these endpoints, in this direction. */
export function hasLsofSocket(output: string, local: TcpEndpoint, remote?: TcpEndpoint): boolean {
  const expected = [local, remote].flatMap((endpoint) => (endpoint ? `${endpoint.address}:${endpoint.port}` : []));
  const fields = output.replaceAll(/\[::(?:ffff:)?([\d.]+)\]/g, '$1').split('\n');
  return fields.includes(`n${expected.join('->')}`);
}

const queryLsof: SocketQuery = (local, remote) =>
  new Promise((resolve) => {
    const args = ['-nP', '-a', '-u', String(process.getuid?.()), `-iTCP:${local.port}`, '-Fn'];
    execFile('/usr/sbin/lsof', args, (_error, output) => resolve(hasLsofSocket(output, local, remote)));
  });

/** Whether the client of a connection is a process of this user that has not closed its socket. */
export type PeerCheck = (socket: Socket) => Promise<boolean>;

/**
 * Uses the query that finds the socket of `server` itself: /proc on Linux, lsof on macOS. Undefined on a system that
 * does not list sockets, such as WSL 1.
 */
export async function createPeerCheck(server: Server): Promise<PeerCheck | undefined> {
  for (const query of [queryProcTables, queryLsof]) {
    if (!(await query(server.address() as AddressInfo))) continue;
    return ({ remoteAddress = '0.0.0.0', remotePort = 0, localAddress = '0.0.0.0', localPort = 0 }) =>
      query({ address: remoteAddress, port: remotePort }, { address: localAddress, port: localPort });
  }
  return undefined;
}
