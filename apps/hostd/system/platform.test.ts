import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { copyTree, getSocketPeer, platform } from './platform.ts';
import { readAncestry, listProcesses } from './processes.ts';

// These run against the real kernel of whichever platform runs the tests.

function createDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

test('this process is listed, and its ancestry starts with its parent', () => {
  expect(listProcesses().map(({ pid }) => pid)).toContain(process.pid);
  expect(readAncestry(process.pid).slice(0, 2)).toMatchObject([{ pid: process.pid }, { pid: process.ppid }]);
});

test('the kernel names the peer of a Unix socket, and the ports of a process', async () => {
  const path = join(createDirectory(), 'socket');
  const [unix, tcp] = [createServer().listen(path), createServer().listen(0, '127.0.0.1')];
  await Promise.all([once(unix, 'listening'), once(tcp, 'listening')]);
  const client = connect(path);
  const [socket] = (await once(unix, 'connection')) as [Socket];
  expect(getSocketPeer(socket)).toEqual({ pid: process.pid, uid: process.getuid!() });
  expect(platform.listListeningPorts([process.pid])).toEqual([(tcp.address() as AddressInfo).port]);
  const { port } = tcp.address() as AddressInfo;
  const tcpClient = connect(port, '127.0.0.1');
  await once(tcpClient, 'connect');
  expect([process.pid, process.ppid].map((pid) => platform.hasConnection([pid], tcpClient.localPort!, port))).toEqual([
    true,
    false,
  ]);
  tcpClient.destroy();
  client.destroy();
  for (const server of [unix, tcp]) server.close();
});

test('a copied tree keeps modes, times and symbolic links', async () => {
  const directory = createDirectory();
  const [source, destination] = [join(directory, 'source'), join(directory, 'destination')];
  mkdirSync(source);
  writeFileSync(join(source, 'tool'), 'text', { mode: 0o700 });
  utimesSync(join(source, 'tool'), 1000, 1000);
  symlinkSync('../missing', join(source, 'link'));
  await copyTree(source, destination);
  expect(statSync(join(destination, 'tool'))).toMatchObject({ mode: 0o100700, mtimeMs: 1_000_000 });
  expect(readlinkSync(join(destination, 'link'))).toBe('../missing');
});
