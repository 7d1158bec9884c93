import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { crashDaemon } from '../support/processes.ts';
import { waitForLinkState, createProxiedHost } from '../support/proxied-host.ts';
import { openAttachedTerminal } from './attach/fixture.ts';

const TWO_QUESTIONS_SCRIPT =
  'for n in 1 2; do fleet report blocked --message "question $n"; read -r reply; echo "got $reply"; done';

test('a command whose response is lost takes effect once, even if either daemon crashes', async () => {
  const laptop = new TestHost();
  const { host: build, proxy } = await createProxiedHost(laptop);
  const listStoredResponses = () => {
    const directory = join(build.fleetHome, 'state/receipts');
    const files = existsSync(directory) ? readdirSync(directory) : [];
    return files.filter((name) => statSync(join(directory, name), { throwIfNoEntry: false })?.size);
  };
  async function runWithLostResponse(args: string[], beforeReconnect?: () => Promise<void>) {
    await waitForLinkState(laptop, 'up');
    // Compares names, because the previous command's response is deleted asynchronously.
    const before = listStoredResponses();
    proxy.dropData('down');
    const running = laptop.runFleet(...args);
    await expect.poll(() => listStoredResponses().some((name) => !before.includes(name))).toBe(true);
    await beforeReconnect?.();
    proxy.disconnect();
    proxy.restore();
    return running;
  }

  const run = ['run', '--host', 'build', '--', 'bash', '-c', `${TWO_QUESTIONS_SCRIPT}; exec cat`];
  expect(await runWithLostResponse(run, () => crashDaemon(build))).toMatchObject({ code: 0, stdout: 'build:bash\n' });
  expect(await build.listPanes()).toHaveLength(1);

  const { items } = await laptop.waitForInbox((inbox) => inbox.items.length > 0);
  expect(await runWithLostResponse(['answer', items[0]!.id, 'yes'], () => crashDaemon(laptop))).toMatchObject({
    code: 0,
    stderr: '',
  });
  await laptop.waitForInbox((inbox) => inbox.items[0]?.message === 'question 2');
  expect(await runWithLostResponse(['send', 'build:bash', 'second'])).toMatchObject({ code: 0 });
  await build.waitForText('bash', 'got second');
  await laptop.runOrThrow('send', 'build:bash', 'last');
  await build.waitForText('bash', 'last\nlast');
  expect(await build.runOrThrow('peek', 'bash')).toBe('yes\ngot yes\nsecond\ngot second\nlast\nlast\n');

  expect(await runWithLostResponse(['rm', '--force', 'build:bash'])).toMatchObject({ code: 0 });
});

test('both ends close an unresponsive ssh or via link, and its viewer does not block other viewers', async () => {
  const [laptop, desktop] = [new TestHost(), new TestHost()];
  const { host: build, proxy } = await createProxiedHost(laptop, { via: true });
  const { proxy: desktopProxy } = await createProxiedHost(desktop, { host: build });
  await build.startPane('shared', 'stty -echo; echo ready; while read -r line; do echo "$line $(stty size)"; done');
  const staleViewer = await openAttachedTerminal(laptop, 'build:shared', 'ready', { cols: 60, rows: 10 });
  const { socket } = await build.getDaemonStatus();
  const listBridgeSockets = async () =>
    (await build.exec(['ss', '-xH'])).stdout
      .split('\n')
      .filter((line) => line.includes(socket))
      .join();
  expect(await listBridgeSockets()).not.toBe('');

  proxy.dropData();
  const activeViewer = await openAttachedTerminal(desktop, 'build:shared');
  await activeViewer.enterLine('typed');
  await activeViewer.waitForScreen('typed 24 80');
  desktopProxy.dropData();
  await staleViewer.waitForScreen('Reconnecting to build:shared');
  await activeViewer.waitForScreen('Reconnecting to build:shared');
  expect((await desktop.runJson('host', 'ls')).hosts[1].link).toBe('stale');
  await expect.poll(listBridgeSockets, { interval: 500 }).toBe('');

  await build.runOrThrow('send', 'shared', 'meanwhile');
  proxy.restore();
  await staleViewer.waitForScreen('meanwhile');
});

test('two laptops share one server, and an item that one acknowledges is permanently removed for both', async () => {
  const [laptop, desktop] = [new TestHost(), new TestHost()];
  const { host: build, proxy } = await createProxiedHost(laptop);
  const { proxy: desktopProxy } = await createProxiedHost(desktop, { host: build, name: 'server' });
  await laptop.runInPane('first', 'true', '--host', 'build');
  await desktop.waitForInbox(({ items }) => items.length === 1);
  desktopProxy.disconnect();
  await laptop.runOrThrow('ack', 'first');
  proxy.disconnect();
  await crashDaemon(laptop);
  expect(await laptop.listInboxItems()).toEqual([]);

  await build.runInPane('second', 'false');
  await waitForLinkState(desktop, 'stale', 'server');
  expect(await desktop.listInboxItems()).toMatchObject([{ host: 'server', pane: 'first', stale: true }]);
  desktopProxy.restore();
  await waitForLinkState(desktop, 'up', 'server');
  expect(await desktop.listInboxItems()).toMatchObject([{ host: 'server', pane: 'second', stale: false }]);
  expect((await build.runJson('ls')).hosts).toHaveLength(1);
});
