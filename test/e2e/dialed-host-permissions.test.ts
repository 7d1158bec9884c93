import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import { VERSION } from '#protocol/version';
import { TestHost } from '../support/test-host.ts';
import { waitForLinkState } from '../support/proxied-host.ts';

const readHostId = (host: TestHost) => JSON.parse(readFileSync(`${host.fleetHome}/state/host.json`, 'utf8')).id;

/** Replaces the daemon of `host` with a fake that responds to each dial with `identity.hostId`. */
async function startFakeDaemon(host: TestHost, identity: { hostId: string }): Promise<Connection[]> {
  const { socket } = await host.getDaemonStatus();
  await host.runOrThrow('daemon', 'stop');
  const connections: Connection[] = [];
  const server = createServer((transport) => {
    const connection = new Connection(new DuplexTransport(transport), {
      side: 'listener',
      onBridge() {},
      async serve(request, stream) {
        if ((request as { method: string }).method !== 'host.follow')
          throw new Error('the fake daemon serves only host.follow');
        await stream.send({ type: 'whole', ...identity, version: VERSION, number: 1 });
        await stream.ended;
      },
    });
    connections.push(connection);
  });
  await once(server.listen(socket), 'listening');
  onTestFinished(() => {
    server.close();
    for (const connection of connections) connection.close();
  });
  return connections;
}

test('a dialed host may use only the board, and cannot impersonate another host', async () => {
  const laptop = new TestHost();
  const [build, gpu] = [await laptop.linkHost('build'), await laptop.linkHost('gpu')];
  await laptop.startPane('private', 'exec cat');
  const [laptopId, buildId, gpuId] = [laptop, build, gpu].map(readHostId);
  const identity = { hostId: gpuId };
  const connections = await startFakeDaemon(build, identity);
  await waitForLinkState(laptop, 'stale');

  expect((await laptop.runFleet('whoami', '--host', 'build')).stderr).toContain('already linked as "gpu"');
  identity.hostId = laptopId;
  await expect
    .poll(async () => (await laptop.runFleet('whoami', '--host', 'build')).stderr)
    .toContain('this very host');
  identity.hostId = buildId;
  await waitForLinkState(laptop, 'up');

  const relay = { hostId: gpuId, alias: 'laptop', pane: { id: 'p', address: 'gpu:p', grants: ['read:*', 'send:*'] } };
  const requests = [
    { method: 'ls', params: {} },
    { method: 'peek', params: { pane: 'private' }, relay },
    { method: 'send', params: { pane: 'private', text: 'x', enter: true }, key: 'k', relay },
    { method: 'run', params: { host: 'gpu', program: { command: ['true'] } } },
    { method: 'forward', params: { port: 1 } },
    { method: 'host.follow', params: { callerName: 'gpu' }, relay },
    { method: 'request.answer', params: { method: 'run', key: 'k' } },
  ];
  for (const request of requests) {
    await expect(connections.at(-1)!.open(request).waitForResult()).rejects.toMatchObject({
      code: 'denied',
      message: expect.stringContaining('build was dialed from here'),
    });
  }
});

test('three hosts in a ring each show an item once, and only for the hosts that they dial', async () => {
  const ring = [new TestHost(), new TestHost(), new TestHost()];
  // Starts each daemon first. If a link started it, it would descend from the dialer's keeper and be untrusted.
  for (const host of ring) await host.runOrThrow('ls');
  for (const [index, host] of ring.entries()) {
    await host.runOrThrow('host', 'add', `after-${index}`, '--via', ring[(index + 1) % 3]!.via);
    await host.runInPane(`of-${index}`, 'true');
  }
  for (const [index, host] of ring.entries()) {
    const { items } = await host.waitForInbox((inbox) => inbox.items.length >= 2);
    expect(items.map(({ pane }) => `${pane}`).sort()).toEqual([`of-${index}`, `of-${(index + 1) % 3}`].sort());
  }
});
