import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { build } from 'esbuild';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import type * as Page from './browser-page.fixture.ts';

let page: typeof Page;

// The bundle fails on any import of a Node module, and runs in a context without Buffer, process or require.
beforeAll(async () => {
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, 'browser-page.fixture.ts')],
    bundle: true,
    platform: 'browser',
    globalName: 'page',
    write: false,
  });
  page = runInNewContext(`${outputFiles[0]!.text}; page`, {
    TextDecoder,
    TextEncoder,
    performance,
    clearTimeout,
    // A browser's timer is a number, with no `unref` or `refresh`.
    setTimeout: (callback: () => void, delayMs?: number) => Number(setTimeout(callback, delayMs)),
  });
});

function startDaemon(serve: Parameters<typeof Page.createFakeDaemon>[0]) {
  const daemon = page.createFakeDaemon(serve);
  onTestFinished(() => daemon.connections.forEach((connection) => connection.close()));
  return daemon;
}

test('a call sends its parameters and returns a result that spans several chunks', async () => {
  const padding = 'é'.repeat(100_000);
  const client = startDaemon(async ({ method, params }) => ({ method, params, padding })).createClient();
  expect(await client.call('ls', { host: 'build' })).toEqual({ method: 'ls', params: { host: 'build' }, padding });
});

test('a deduplicated call is retried on a new connection with the same key', async () => {
  const keys: unknown[] = [];
  const daemon = startDaemon(async ({ key }) => {
    if (keys.push(key) === 1) daemon.connections[0]!.close();
    return { seen: true };
  });
  expect(await daemon.createClient().call('ack', { item: 'k7m2x' })).toEqual({ seen: true });
  expect(keys).toEqual([expect.any(String), keys[0]]);
  expect(daemon.connections).toHaveLength(2);
});

test('a subscription receives its messages, and then the error that ends it', async () => {
  const daemon = startDaemon(async (_request, stream) => {
    await stream.send(['first row']);
    return new Promise(() => {});
  });
  const messages: unknown[] = [];
  const params = page.toPaneParams({ host: 'build', name: 'tests', id: 'p1' });
  const error = await new Promise((onEnd) =>
    page.subscribe(daemon.createClient(), 'preview', params, {
      onMessage(message) {
        messages.push(message);
        daemon.connections[0]!.close();
      },
      onEnd,
    }),
  );
  expect(messages).toEqual([['first row']]);
  expect(page.isRetryable(error, true)).toBe(true);
});

test('the overview replica keeps its state during a disconnect, and replaces it with the next snapshot', async () => {
  const daemon = startDaemon(async ({ method }, stream) => {
    const key = `pane-${daemon.connections.length}`;
    if (method === 'overview') await stream.send({ hosts: [], panes: [[key, {}]], items: [], snoozed: 0 });
    return new Promise(() => {});
  });
  const states: unknown[] = [];
  const replica = new page.OverviewReplica({
    connect: daemon.connect,
    connectIfRunning: async () => (daemon.connections.length < 2 ? daemon.connect() : new Promise(() => {})),
    createClient: daemon.createClient,
    onChange: () => void states.push([replica.client !== undefined, ...replica.panes.keys()]),
    onNotification() {},
  });
  await replica.connect();
  daemon.connections[0]!.close();
  await expect.poll(() => states).toHaveLength(3);
  expect(states).toEqual([
    [true, 'pane-1'],
    [false, 'pane-1'],
    [true, 'pane-2'],
  ]);
});
