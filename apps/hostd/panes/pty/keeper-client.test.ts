import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { Keeper } from '../../keeper/keeper.ts';
import { createMessageReader, type ToKeeperMessage, writeMessage } from '../../keeper/messages.ts';
import { KeeperClient } from './keeper-client.ts';

const REQUEST = { run: 7, command: ['true'], env: {}, cwd: '/', cols: 80, rows: 24, note: null };
const LISTENER = { onEvent: () => {}, onCongestion: () => {} };
/** The complete `hello` of release 0.1.0. */
const RELEASED_HELLO = { type: 'hello', protocol: 1, pid: process.pid, runs: 0 } as const;

/** Connects a client to a keeper that sends its `hello` with `sendHello` and acknowledges every spawn. */
async function connectClient(sendHello: (channel: Socket) => void) {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-keeper-'));
  const path = join(directory, 'socket');
  const server = createServer().listen(path);
  await once(server, 'listening');
  const client = new KeeperClient(
    (error) => expect.unreachable(String(error)),
    (onread) => connect({ path, onread }),
  );
  const [channel] = (await once(server, 'connection')) as [Socket];
  onTestFinished(() => {
    channel.destroy();
    server.close();
    rmSync(directory, { recursive: true });
  });

  const received: ToKeeperMessage[] = [];
  const readMessages = createMessageReader<ToKeeperMessage>((message) => {
    received.push(message);
    if (message.type === 'spawn') writeMessage(channel, { type: 'spawned', run: message.run, pid: 42 });
  });
  sendHello(channel.on('data', readMessages));
  await client.adoptRuns(() => expect.unreachable());
  return { client, channel, received };
}

test.each<[string, (channel: Socket) => void]>([
  ['a 0.1.0 keeper, which announces nothing,', (channel) => writeMessage(channel, RELEASED_HELLO)],
  ['the current keeper', (channel) => new Keeper(() => {}).connect(channel)],
  [
    'a later keeper with unknown capabilities',
    (channel) => writeMessage(channel, { ...RELEASED_HELLO, capabilities: ['future', 'pty'] }),
  ],
])('%s receives a PTY spawn in the 0.1.0 format', async (_, sendHello) => {
  const { client, received } = await connectClient(sendHello);
  await client.spawn('pty', REQUEST, () => LISTENER);
  expect(received).toEqual([{ type: 'spawn', ...REQUEST }]);
});

test('a spawn is rejected, and not sent, if the keeper did not announce its capability', async () => {
  const { client, channel, received } = await connectClient((socket) =>
    writeMessage(socket, { ...RELEASED_HELLO, capabilities: ['future'] }),
  );
  await expect(client.spawn('pty', REQUEST, () => LISTENER)).rejects.toThrow('does not support "pty"');
  client.send({ type: 'relock' });
  await once(channel, 'data');
  expect(received).toEqual([{ type: 'relock' }]);
});

test('a 0.1.0 keeper, which would ignore `pipes` and start a PTY, receives no such spawn', async () => {
  const { client, channel, received } = await connectClient((socket) => writeMessage(socket, RELEASED_HELLO));
  const spawned = client.spawn('pipes', { ...REQUEST, pipes: { firstCommand: '{}' } }, () => LISTENER);
  await expect(spawned).rejects.toThrow('is from an earlier release, and does not support "pipes"');
  client.send({ type: 'relock' });
  await once(channel, 'data');
  expect(received).toEqual([{ type: 'relock' }]);
});

test('the current keeper only adds a field to the hello that a 0.1.0 daemon reads', () => {
  const channel = new PassThrough();
  new Keeper(() => {}).connect(channel);
  const messages: unknown[] = [];
  createMessageReader((message) => messages.push(message))(channel.read());
  expect(messages).toEqual([{ ...RELEASED_HELLO, capabilities: ['pty', 'pipes'] }]);
});
