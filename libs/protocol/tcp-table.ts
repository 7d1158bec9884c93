// Linux's tables of TCP sockets: /proc/net/tcp and /proc/net/tcp6.
import { readFileSync } from 'node:fs';
import { endianness } from 'node:os';

const TCP_LISTEN = '0A';
/** The local and remote endpoints, the state, three fields of queues and timers, the uid, a counter and the inode. */
const ROW = /^ *\d+: (\w+:\w+) (\w+:\w+) (\w+)(?: +\S+){3} +(\d+) +\d+ +(\d+)/gm;
const IPV4_MAPPED_PREFIX = Buffer.from('00000000000000000000ffff', 'hex');

export interface TcpEndpoint {
  /** An IPv4 address, also for an IPv4-mapped one. Undefined for any other IPv6 address. */
  address: string | undefined;
  port: number;
}

export interface TcpSocket {
  local: TcpEndpoint;
  remote: TcpEndpoint;
  isListening: boolean;
  uid: number;
  /** 0 once the process has closed the socket. `uid` is then 0 too, whoever created it. */
  inode: number;
}

/** The kernel prints an address as 32-bit words in host byte order. */
function parseEndpoint(field: string): TcpEndpoint {
  const [words = '', port = ''] = field.split(':');
  const bytes = Buffer.from(words, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  const isIpv4 = bytes.length === 4 || bytes.subarray(0, -4).equals(IPV4_MAPPED_PREFIX);
  return { address: isIpv4 ? bytes.subarray(-4).join('.') : undefined, port: parseInt(port, 16) };
}

export function parseTcpTable(text: string): TcpSocket[] {
  return Array.from(text.matchAll(ROW), ([, local = '', remote = '', state, uid, inode]) => ({
    local: parseEndpoint(local),
    remote: parseEndpoint(remote),
    isListening: state === TCP_LISTEN,
    uid: Number(uid),
    inode: Number(inode),
  }));
}

/** The sockets of this network namespace. */
export function readTcpSockets(): TcpSocket[] {
  return ['/proc/net/tcp', '/proc/net/tcp6'].flatMap((path) => {
    try {
      return parseTcpTable(readFileSync(path, 'latin1'));
    } catch {
      // IPv6 is disabled, or this is not Linux.
      return [];
    }
  });
}

/** The kernel lists sockets page by page, and can skip a row if another socket closes between two pages. */
const MAX_TABLE_READS = 3;

/** Returns the sockets that satisfy `predicate`, and reads the table again if there is none. */
export function findTcpSockets(predicate: (socket: TcpSocket) => boolean): TcpSocket[] {
  let sockets: TcpSocket[] = [];
  for (let readCount = 0; readCount < MAX_TABLE_READS && sockets.length === 0; readCount++)
    sockets = readTcpSockets().filter(predicate);
  return sockets;
}
