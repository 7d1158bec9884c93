import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { runInNewContext } from 'node:vm';
import { buildSync } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { Connection } from './connection.ts';
import { DuplexTransport } from './duplex-transport.ts';
import { encodeFrame } from './frames.ts';
import { STREAM_WINDOW_BYTES } from './limits.ts';
import type { Transport, TransportListener } from './transport.ts';

/** Bundles connection.ts for a browser, and evaluates it without Buffer and with timers that are plain numbers. */
function loadBrowserBundle(): { BrowserConnection: typeof Connection; BrowserBytes: typeof Uint8Array } {
  const { outputFiles } = buildSync({
    entryPoints: [join(import.meta.dirname, 'connection.ts')],
    bundle: true,
    write: false,
    platform: 'browser',
    globalName: 'bundle',
  });
  const result = '({ BrowserConnection: bundle.Connection, BrowserBytes: Uint8Array })';
  return runInNewContext(`${outputFiles[0]!.text};${result}`, {
    setTimeout: (callback: () => void, ms: number) => Number(setTimeout(callback, ms)),
    setInterval: (callback: () => void, ms: number) => Number(setInterval(callback, ms)),
    clearTimeout,
    clearInterval,
    performance,
    TextDecoder,
    TextEncoder,
  });
}

test.each(['socket', 'link'])('a browser exchanges binary data with Node over a %s', async (kind) => {
  const { BrowserConnection, BrowserBytes } = loadBrowserBundle();
  let listener: TransportListener;
  const duplex = new Duplex({
    read() {},
    write(bytes, _encoding, done) {
      // Two pieces, so that the browser has to reassemble each frame.
      setImmediate(() =>
        [bytes.subarray(0, 5), bytes.subarray(5)].map((part) => listener.onData(new BrowserBytes(part))),
      );
      done();
    },
  });
  const transport: Transport = {
    isCongested: false,
    bufferedBytes: 0,
    listen: (newListener) => void (listener = newListener),
    write: (bytes) => void setImmediate(() => duplex.push(Buffer.from(bytes))),
    close() {},
  };
  const payload = Buffer.alloc(2 * STREAM_WINDOW_BYTES, 'fleet');
  const requests: unknown[] = [];
  const server = new Connection(new DuplexTransport(duplex), {
    side: 'listener',
    onBridge() {},
    serve: async (request) => (requests.push(request), payload),
  });
  if (kind === 'link') duplex.push(encodeFrame(['bridge', {}]));
  const client = new BrowserConnection(transport, { side: 'dialer' });
  onTestFinished(() => [client, server].forEach((connection) => connection.close()));

  const response = await client.open({ keys: BrowserBytes.of(1, 2), text: 'é'.repeat(100) }).waitForResult();

  expect(requests).toStrictEqual([{ keys: Buffer.of(1, 2), text: 'é'.repeat(100) }]);
  expect(response).toBeInstanceOf(BrowserBytes);
  expect(payload.equals(response as Uint8Array)).toBe(true);
});
