import { Duplex, PassThrough } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Connection, type ConnectionOptions } from './connection.ts';
import { DuplexTransport } from './duplex-transport.ts';
import { FleetError } from './errors.ts';
import { encodeFrame, type Frame, pack } from './frames.ts';
import { MAX_RESPONSE_MESSAGE_BYTES, MAX_CHUNK_BYTES, MAX_STREAMS, STREAM_WINDOW_BYTES } from './limits.ts';
import { negotiateVersion, OWN_HELLO } from './version.ts';

function createPipe() {
  const [up, down] = [new PassThrough(), new PassThrough()];
  return { near: Duplex.from({ readable: down, writable: up }), far: Duplex.from({ readable: up, writable: down }) };
}

function createConnectedPair(serve: ConnectionOptions['serve']) {
  const { near: clientEnd, far: serverEnd } = createPipe();
  return {
    client: new Connection(new DuplexTransport(clientEnd), { side: 'dialer' }),
    server: new Connection(new DuplexTransport(serverEnd), { side: 'listener', serve }),
    near: clientEnd,
  };
}

/** Sends `frames` to a listener whose calls never end, and returns its close reason. */
async function getCloseReason(frames: Frame[]) {
  const { near: clientEnd, far: serverEnd } = createPipe();
  const server = new Connection(new DuplexTransport(serverEnd), {
    side: 'listener',
    serve: () => new Promise(() => {}),
  });
  clientEnd.on('error', () => {}).resume();
  clientEnd.write(Buffer.concat(frames.map(encodeFrame)));
  return (await server.closed).message;
}

const HELLO: Frame = ['hello', OWN_HELLO];

test('messages of any size arrive complete and in order, before the result', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(3 * STREAM_WINDOW_BYTES), { maxLength: 5 }), async (sizes) => {
      const sent = sizes.map((size, index) => Buffer.alloc(size, index + 1));
      const { client } = createConnectedPair(async (_, stream) => {
        for (const message of sent) void stream.send(message);
        return 'end';
      });
      const received: Buffer[] = [];
      const stream = client.open({}, async (message) => {
        await turn();
        received.push(message as Buffer);
      });
      expect(await stream.waitForResult()).toBe('end');
      expect(received.map((message, index) => message.equals(sent[index]!))).toEqual(sent.map(() => true));
      client.close();
    }),
    { seed: 3, numRuns: 20 },
  );
});

test('a stalled reader blocks its own stream after one window, and no other stream', async () => {
  let sentBytes = 0;
  const { client } = createConnectedPair(async (request, stream) => {
    while (request === 'flood' && stream.isOpen) {
      await stream.send(Buffer.alloc(1000));
      sentBytes += 1000;
    }
    return request;
  });
  client.open('flood', () => new Promise(() => {}));
  for (let call = 0; call < 50; call++) expect(await client.open(call).waitForResult()).toBe(call);
  expect(sentBytes).toBeGreaterThan(STREAM_WINDOW_BYTES / 2);
  expect(sentBytes).toBeLessThanOrEqual(STREAM_WINDOW_BYTES);
  client.close();
});

test('on a congested transport a small message overtakes bulk data', async () => {
  const arrivals: string[] = [];
  const { client } = createConnectedPair(async (request) =>
    request === 'bulk' ? Buffer.alloc(STREAM_WINDOW_BYTES - 2000) : 'key',
  );
  await Promise.all(
    ['bulk', 'key'].map((name) =>
      client
        .open(name)
        .waitForResult()
        .then(() => arrivals.push(name)),
    ),
  );
  expect(arrivals).toEqual(['key', 'bulk']);
  client.close();
});

test('a response over the limit fails its own call, and not the connection', async () => {
  const { client } = createConnectedPair(async (size) => Buffer.alloc(size as number));
  await expect(client.open(MAX_RESPONSE_MESSAGE_BYTES).waitForResult()).rejects.toMatchObject({ code: 'too_large' });
  expect(await client.open(3).waitForResult()).toHaveLength(3);
  client.close();
});

test('an error keeps its code, message and hint', async () => {
  const { client } = createConnectedPair(() => Promise.reject(new FleetError('denied', 'no', 'ask')));
  await expect(client.open({}).waitForResult()).rejects.toMatchObject({
    code: 'denied',
    message: 'no',
    hint: 'ask',
    exitCode: 4,
  });
  client.close();
});

test('a dialer without a handler denies calls from the dialed host', async () => {
  const { client, server } = createConnectedPair(undefined);
  await expect(server.open({ method: 'run' }).waitForResult()).rejects.toMatchObject({ code: 'denied' });
  client.close();
});

test('the peer receives the close reason, and its calls fail with it', async () => {
  const { client, near: clientEnd } = createConnectedPair(() => new Promise(() => {}));
  const call = client.open({}).waitForResult();
  clientEnd.write(Buffer.from([0x7f, 0, 0, 0]));
  await expect(call).rejects.toThrow(/a frame of 2130706432 bytes is over the limit/);
});

test('a truncated frame is reported as the close reason', async () => {
  const { server, near: clientEnd } = createConnectedPair(undefined);
  clientEnd.end(encodeFrame(['call', 1, 'request']).subarray(0, 9));
  expect((await server.closed).message).toMatch(/truncated frame/);
});

test.each<[string, Frame[], RegExp]>([
  ['a call before the handshake', [['call', 1, {}]], /before the handshake/],
  ['a second handshake', [HELLO, HELLO], /after the handshake/],
  ['a call id in use', [HELLO, ['call', 1, {}], ['call', 1, {}]], /invalid or in use/],
  ['credit that was never used', [HELLO, ['call', 1, {}], ['credit', 1, 1]], /more credit/],
  [
    'data beyond the credit',
    [
      HELLO,
      ['call', 1, {}],
      ...Array.from({ length: 9 }, (): Frame => ['data', 1, pack('x'.repeat(MAX_CHUNK_BYTES - 9)), true]),
    ],
    /more than its credit/,
  ],
  [
    'too many calls',
    [HELLO, ...Array.from({ length: MAX_STREAMS + 1 }, (_, index): Frame => ['call', 2 * index + 1, {}])],
    /more than 1024 calls/,
  ],
  [
    'no shared version',
    [['hello', { min: 7, max: 9, version: '9.0.0' }]],
    /protocol 1 to 1\) and fleet 9\.0\.0 \(protocol 7 to 9/,
  ],
])('%s closes the connection', async (_, frames, reason) => {
  expect(await getCloseReason(frames)).toMatch(reason);
});

test('version negotiation selects the newest version in both ranges', () => {
  expect(negotiateVersion({ min: 1, max: 4, version: 'a' }, { min: 3, max: 9, version: 'b' })).toBe(4);
  expect(negotiateVersion({ min: 3, max: 9, version: 'a' }, { min: 1, max: 3, version: 'b' })).toBe(3);
});
