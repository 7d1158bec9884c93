import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { waitForLinkState, createProxiedHost } from '../support/proxied-host.ts';

/** Echoes all received data, but only after the client has half-closed the connection. */
const ECHO_AT_END = `
  const server = require('net').createServer({ allowHalfOpen: true }, (socket) => {
    const chunks = [];
    socket.on('data', (chunk) => chunks.push(chunk)).on('end', () => socket.end(Buffer.concat(chunks))).on('error', () => {});
  });
  server.listen(0, '::1', () => console.log('port', server.address().port, 'open'));`;

async function sendAndReceive(port: number, bytes: Buffer): Promise<Buffer> {
  return Buffer.concat(await connect({ host: '127.0.0.1', port, allowHalfOpen: true }).end(bytes).toArray());
}

test('a forwarded port transfers connections intact, survives a disconnect, and closes when its pane exits', async () => {
  const laptop = new TestHost();
  const { host: build, proxy } = await createProxiedHost(laptop);
  const server = build.writeFile('server.cjs', ECHO_AT_END);
  await build.startPane('web', `node '${server}'; exit`);
  const port = Number(/port (\d+)/.exec(await build.waitForText('web', 'open'))![1]);

  const forwarding = laptop.spawn(['fleet', 'forward', 'build:web', '--json']);
  const [line] = await once(createInterface(forwarding.stdout), 'line');
  const { local_port: localPort, ...document } = JSON.parse(line);
  expect(document).toMatchObject({ host: 'build', name: 'web', port, url: `http://localhost:${localPort}` });
  const payloads = [0, 1, 3_000_000, 500_000].map((size) => randomBytes(size));
  const echoes = await Promise.all(payloads.map((bytes) => sendAndReceive(localPort, bytes)));
  expect(echoes.map((echo, index) => echo.equals(payloads[index]!))).toEqual([true, true, true, true]);

  proxy.disconnect();
  await waitForLinkState(laptop, 'stale');
  await expect(sendAndReceive(localPort, Buffer.from('lost'))).rejects.toThrow(/ECONNRESET|EPIPE/);
  proxy.restore();
  await expect.poll(async () => String(await sendAndReceive(localPort, Buffer.from('back')))).toBe('back');

  expect(await laptop.runFleet('forward', 'build:web', '--local-port', `${localPort}`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`port ${localPort} is in use`),
  });
  expect(await build.runOrThrow('forward', 'web')).toBe(`web is on this host: http://localhost:${port}\n`);
  await build.startPane('mute', 'exec cat');
  expect((await laptop.runFleet('forward', 'build:mute')).stderr).toContain('nothing in mute listens on a port yet');
  expect(await laptop.runInPane('agent', 'fleet forward build:web', '--grant', 'manage:build:*')).toContain(
    'only the owner',
  );

  const ended = once(forwarding, 'exit');
  await laptop.runOrThrow('kill', 'build:web');
  expect(await ended).toEqual([0, null]);

  const early = laptop.spawn(['fleet', 'forward', 'build:mute', `${port}`, '--json']);
  // Both hosts share one loopback interface here, so the same local port would forward to itself.
  const { local_port: otherPort } = JSON.parse(String(await once(early.stdout, 'data')));
  expect(otherPort).not.toBe(port);
  await expect(sendAndReceive(otherPort, Buffer.from('early'))).rejects.toThrow(/ECONNRESET|EPIPE/);
  expect(String(await once(early.stderr, 'data'))).toContain(`build: nothing listens on port ${port}`);
});
