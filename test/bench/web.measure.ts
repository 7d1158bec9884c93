import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import type { Page } from 'playwright-core';
import { vi } from 'vitest';
import { formatStatusSequence } from '#protocol/status-report';
import { shellQuote } from '#protocol/text';
import { connectDevice, pairDevice } from '../e2e/web/gateway-client.ts';
import { openPage, openPairedPage, VIEWPORTS } from '../support/browser.ts';
import { installRealAgents, startTestModel } from '../support/real-agents.ts';
import { TestHost } from '../support/test-host.ts';
import { readRssMib, sum } from './processes.ts';
import { compareWithPeer, defineBenchmark, formatRounded, measureElapsedMs, printRow, range } from './statistics.ts';

/** Lighthouse's mobile profile: 1.6 Mbit/s down, 750 kbit/s up, a round trip of 150 ms, and a CPU 4 times slower. */
const PHONE_NETWORK = { offline: false, latency: 150, downloadThroughput: 200_000, uploadThroughput: 93_750 };
const PHONE_CPU_SLOWDOWN = 4;
const BLOCKED_SEQUENCE = formatStatusSequence({ id: '', state: 'blocked', kind: 'permission', msg: 'Bash: make' });
const BLOCKED_SCRIPT = `printf %s ${shellQuote(BLOCKED_SEQUENCE)}; exec cat`;
const FLOOD_MS = 20_000;

/** Returns a function that loads `url` with an empty cache until `selector` is visible, and the size of that load. */
async function createPhoneLoader(page: Page, url: string, selector: string) {
  page.setDefaultTimeout(180_000);
  await page.setViewportSize(VIEWPORTS.phone);
  const devTools = await page.context().newCDPSession(page);
  await devTools.send('Network.enable');
  await devTools.send('Network.setCacheDisabled', { cacheDisabled: true });
  await devTools.send('Network.emulateNetworkConditions', PHONE_NETWORK);
  await devTools.send('Emulation.setCPUThrottlingRate', { rate: PHONE_CPU_SLOWDOWN });
  const gzippedBytes = new Map<string, number>();
  const timeLoad = async () => {
    const elapsedMs = await measureElapsedMs(async () => {
      await page.goto(url, { waitUntil: 'commit' });
      await page.locator(selector).first().waitFor();
    });
    const urls = await page.evaluate<string[]>('performance.getEntriesByType("resource").map(({ name }) => name)');
    for (const name of urls.filter((each) => /\.(js|css)$/.test(each)))
      gzippedBytes.set(name, gzipSync(await (await page.request.get(name)).body()).length);
    await page.goto('about:blank');
    return elapsedMs;
  };
  return { timeLoad, getKilobytes: async () => sum([...gzippedBytes.values()]) / 1000 };
}

defineBenchmark('the first screen on a phone', async () => {
  const host = new TestHost();
  installRealAgents(host, await startTestModel(), [host.createRepository()]);
  let output = '';
  host.spawn(['opencode', 'serve', '--port', '0']).stdout.on('data', (chunk) => (output += chunk));
  await vi.waitUntil(() => /http:\S+\n/.test(output), 120_000);
  const peer = await createPhoneLoader(await openPage(), /http:\S+/.exec(output)![0], 'button:visible');
  await host.startPane('asker', BLOCKED_SCRIPT);
  const page = await openPairedPage(host);
  const own = await createPhoneLoader(page, page.url(), 'article button');
  const options = { rounds: 3, unit: 'ms', peer: 'OpenCode’s page' };
  await compareWithPeer('The inbox on a throttled phone', options, own.timeLoad, peer.timeLoad);
  await compareWithPeer(
    'Its script and style, gzipped',
    { ...options, rounds: 1, unit: 'KB' },
    own.getKilobytes,
    peer.getKilobytes,
  );
});

defineBenchmark('the memory of the gateway', async () => {
  const host = new TestHost();
  const page = await openPairedPage(host);
  const { pid } = JSON.parse(readFileSync(join(host.fleetHome, 'state/web.json'), 'utf8')).gateway;
  const printMemory = (label: string) =>
    printRow(`The gateway’s RSS, ${label}`, `${formatRounded(readRssMib(pid))} MiB`, '', '');
  printMemory('no pane');
  for (const index of range(50)) await host.startPane(`p${index}`, BLOCKED_SCRIPT);
  await page.getByRole('button', { name: 'Approve' }).nth(49).waitFor();
  printMemory('50 blocked panes');

  await host.startPane('flood', 'exec yes "a line of output that is about as long as one of a build log"');
  const connection = await connectDevice(await pairDevice(host));
  let byteCount = 0;
  const params = { pane: 'flood', size: { cols: 120, rows: 40 }, readOnly: true, historyFrom: 0 };
  connection.open(
    { method: 'attach', params },
    (message) => void (byteCount += (message as { output?: Buffer }).output?.length ?? 0),
  );
  await delay(FLOOD_MS);
  printMemory(`after relaying ${formatRounded(byteCount / 1e6)} MB of a flood`);
});
