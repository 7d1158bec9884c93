import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { libc } from '../../../system/libc.ts';
import { KEEPALIVE_INTERVAL_MS, MAX_UNANSWERED_KEEPALIVES } from '../limits.ts';
import { dialInTest, sendAndReceive, createFakeHost } from '../../fake-host.fixture.ts';
import { createPrompter, startSshdHost } from './sshd-host.fixture.ts';

test('a stopped host closes the link and refuses connections, and can be dialed after its restart', async () => {
  const host = await startSshdHost();
  const link = await host.dial();
  const [[error]] = await Promise.all([once(link, 'error'), host.stop()]);
  expect(error.message).toContain('the session on box was disconnected');
  await expect(host.dial()).rejects.toMatchObject({
    code: 'unreachable',
    message: `cannot connect to 127.0.0.1 port ${host.port}: connection refused`,
  });
  await host.start();
  expect(await sendAndReceive(host.dial(), 'hello')).toBe('hello');
});

test('ssh keepalives are enabled, and close an unresponsive connection', async () => {
  const host = await startSshdHost();
  const sockets = [];
  const relay = createServer((clientSocket) => {
    const serverSocket = connect(host.port, '127.0.0.1');
    sockets.push(clientSocket, serverSocket);
    clientSocket.pipe(serverSocket).pipe(clientSocket);
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => {
    vi.useRealTimers();
    relay.close();
    for (const socket of sockets) socket.destroy();
  });
  const link = await host.dial([`Port ${relay.address().port}`], { acceptKeys: [host.fingerprint] });
  for (const socket of sockets) socket.unpipe().on('error', () => {});
  vi.advanceTimersByTime((MAX_UNANSWERED_KEEPALIVES + 1) * KEEPALIVE_INTERVAL_MS);
  const [error] = await once(link, 'error');
  expect(error.message).toContain('the host stopped answering');
});

test('the socket has TCP_NODELAY set', async () => {
  const host = await startSshdHost();
  const sockets = [];
  const recordSocket = ({ socket }) => sockets.push(socket);
  subscribe('net.client.socket', recordSocket);
  await host.dial().finally(() => unsubscribe('net.client.socket', recordSocket));
  const [IPPROTO_TCP, TCP_NODELAY, value] = [6, 1, Int32Array.of(0)];
  const getsockopt = libc.func('int getsockopt(int, int, int, void *, void *)');
  getsockopt(sockets[0]._handle.fd, IPPROTO_TCP, TCP_NODELAY, value, Uint32Array.of(4));
  expect(value[0]).toBe(1);
});

test('a waiting user sees the output of the proxy and the server banner', async () => {
  const banner = join(createFakeHost().dir, 'banner');
  writeFileSync(banner, 'Approve it on your phone\x1b[2J\n');
  const host = await startSshdHost([`Banner "${banner}"`]);
  const proxy = `ProxyCommand sh -c 'echo Sign in first >&2; exec ssh -q -F "${host.sshConfig}" -W %h:%p box'`;
  const shown = [];
  await host.dial([proxy], { prompter: createPrompter(), onProgress: (text) => shown.push(text) });
  expect(shown).toEqual(['Sign in first', 'Approve it on your phone']);
});

test('the link survives rekeying, and records an accepted key once', async () => {
  const host = await startSshdHost(['RekeyLimit 16K']);
  const link = await host.dial(['HostKeyAlias new'], { acceptKeys: [host.fingerprint] });
  let received = 0;
  for await (const chunk of link.end(Buffer.alloc(200_000))) received += chunk.length;
  expect(received).toBe(200_000);
  expect(readFileSync(host.knownHosts, 'utf8').match(/^new /gm)).toHaveLength(1);
});

test.each(['first', 'first,ssh://second:PORT,third'])('ProxyJump %s', async (hops) => {
  const host = await startSshdHost();
  const proxyJump = `ProxyJump ${hops.replace('PORT', host.port)}`;
  const link = await host.dial([proxyJump]);
  expect(await sendAndReceive(link, 'hello')).toBe('hello');
  await Promise.all([once(link, 'error'), host.stop()]);
  await expect(host.dial([proxyJump])).rejects.toThrow(/^the jump through first.*Connection refused/);
});

test('tokens in ProxyCommand are expanded', async () => {
  const host = await startSshdHost();
  expect(await sendAndReceive(host.dial([`ProxyCommand ssh -F "${host.sshConfig}" -W %h:%p %n`]), 'hello')).toBe(
    'hello',
  );
  await expect(host.dial([`ProxyCommand sh -c 'echo %n 100%% >&2; exit 2'`])).rejects.toThrow(
    'the ProxyCommand exited with 2: box 100%',
  );
});

test('a cycle of jump hosts is rejected', async () => {
  const { dir, env } = createFakeHost();
  const sshConfig = join(dir, 'config');
  writeFileSync(sshConfig, 'Host a\nProxyJump b\nHost b\nProxyJump a\nHost *\nHostName 127.0.0.1\n');
  await expect(dialInTest({ destination: 'a', sshConfig }, { env })).rejects.toThrow('more than 5 jump hosts');
});

test.each([
  [[], [], undefined],
  [['MACs umac-64@openssh.com', 'Ciphers aes128-ctr'], [], 'its MAC'],
  [
    ['KexAlgorithms sntrup761x25519-sha512@openssh.com'],
    ['RemoteCommand false', 'RequestTTY force'],
    'its key exchange algorithm',
  ],
  [[], ['KexAlgorithms sntrup761x25519-sha512@openssh.com'], 'its key exchange algorithm'],
  [[], ['RevokedHostKeys /dev/null', 'ProxyJump first'], 'RevokedHostKeys'],
])('with %j and %j the system’s ssh is used for: %s', async (serverConfig, directives, reason) => {
  const link = await (await startSshdHost(serverConfig)).dial(directives);
  expect([link.systemSshReason, await sendAndReceive(link, 'hello')]).toEqual([reason, 'hello']);
});

test('a host that allows no session produces a specific error', async () => {
  const host = await startSshdHost(['MaxSessions 0']);
  await expect(host.dial()).rejects.toThrow('the session on box could not be opened');
});

test.each([
  [{ destination: '-V', sshConfig: '/dev/null' }, {}, 'cannot start with "-"'],
  [{ destination: '127.0.0.1', sshConfig: '/no/such/config' }, {}, '/no/such/config'],
  [{ destination: '127.0.0.1', sshConfig: '/dev/null' }, { PATH: '/no/such/directory' }, 'ssh could not be started'],
])('%j %j fails before connecting', async (route, env, message) => {
  await expect(dialInTest(route, { env: { ...createFakeHost().env, ...env } })).rejects.toThrow(message);
});
