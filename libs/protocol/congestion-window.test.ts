import { Duplex } from 'node:stream';
import { afterEach, expect, test, vi } from 'vitest';
import { Connection } from './connection.ts';
import { DuplexTransport } from './duplex-transport.ts';
import { encodeFrame } from './frames.ts';

afterEach(() => void vi.useRealTimers());

/** Like ssh, the transport accepts any amount at once, and delivers it at `bytesPerMs`. */
function createSimulatedLink({ bytesPerMs, roundTripMs }: { bytesPerMs: number; roundTripMs: number }): Connection {
  const createEndpoint = (getPeer: () => Duplex) => {
    let freeAt = 0;
    return new Duplex({
      writableHighWaterMark: 2 ** 30,
      read() {},
      write(bytes: Buffer, _encoding, done) {
        freeAt = Math.max(freeAt, performance.now()) + bytes.length / bytesPerMs;
        setTimeout(() => getPeer().push(bytes), Math.ceil(freeAt + roundTripMs / 2) - performance.now());
        done();
      },
    });
  };
  const clientEnd: Duplex = createEndpoint(() => serverEnd);
  const serverEnd: Duplex = createEndpoint(() => clientEnd);
  const server = new Connection(new DuplexTransport(serverEnd), {
    side: 'listener',
    onBridge() {},
    serve: async (size) => Buffer.alloc(size as number),
  });
  clientEnd.write(encodeFrame(['bridge', {}]));
  const client = new Connection(new DuplexTransport(clientEnd), { side: 'dialer' });
  void client.closed.then(() => server.close());
  return client;
}

/** Returns the duration in the simulated time of fake timers. */
async function measureTransfer(link: Connection, size: number): Promise<number> {
  const startedAt = performance.now();
  await link.open(size).waitForResult();
  return performance.now() - startedAt;
}

test.each([
  { line: '2 Mbit/s', bytesPerMs: 250, roundTripMs: 100, leastUse: 0.9 },
  { line: '50 Mbit/s', bytesPerMs: 6250, roundTripMs: 100, leastUse: 0.7 },
])('over $line, four transfers use the bandwidth and delay a key by less than 150 ms', async (network) => {
  vi.useFakeTimers();
  const link = createSimulatedLink(network);
  // At the low rate, the transfers take longer than the heartbeat timeout.
  const size = network.bytesPerMs * (network.bytesPerMs < 1000 ? 5000 : 1000);
  const transfers = Promise.all(Array.from({ length: 4 }, () => measureTransfer(link, size)));
  const keyLatencies: Promise<number>[] = [];
  for (let count = 0; count < 30; count++) {
    await vi.advanceTimersByTimeAsync(900);
    keyLatencies.push(measureTransfer(link, 1));
  }
  await vi.advanceTimersByTimeAsync(1000);
  expect(Math.max(...(await Promise.all(keyLatencies))) - network.roundTripMs).toBeLessThan(150);
  expect((4 * size) / Math.max(...(await transfers)) / network.bytesPerMs).toBeGreaterThan(network.leastUse);
  link.close();
});
