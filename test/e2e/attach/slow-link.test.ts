import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { runWhileStopped } from '../../support/processes.ts';
import { Tmux } from '../../support/tmux.ts';
import { createProxiedHost } from '../../support/proxied-host.ts';
import {
  attachPane,
  openAttachedTerminal,
  buildNumberedLines,
  filterNumberedLines,
  EVAL_LOOP,
  buildPrintLinesScript,
  SIZE,
} from './fixture.ts';

/** No event signals that sending has stopped. In this time the link could transfer twice the limit. */
const FULL_WINDOW_MS = 800;
const LINE_SUFFIX = ' and some more text, so that the history takes seconds on a slow link';

test('over a slow link the screen arrives before the scrollback, and an output burst has bounded bytes in flight', async () => {
  const laptop = new TestHost();
  const { host: build, proxy } = await createProxiedHost(laptop, { roundTripMs: 100, bitsPerSecond: 2e6 });
  await build.startPane('loud', `${buildPrintLinesScript(1, 5000, LINE_SUFFIX)}; ${EVAL_LOOP}`, '--size', '80x24');
  await build.waitForText('loud', 'ready');
  await laptop.runOrThrow('whoami', '--host', 'build');
  const terminal = await Tmux.open(laptop, SIZE);
  const waitForOutput = await terminal.startRecording();
  await attachPane(terminal, 'build:loud');
  expect((await waitForOutput('ready')).indexOf('ready')).toBeLessThan(32 * 1024);
  await terminal.waitForScreen(async () => filterNumberedLines(await terminal.captureAllLines()).length >= 5000);
  expect(filterNumberedLines(await terminal.captureAllLines())).toEqual(buildNumberedLines(5000, LINE_SUFFIX));

  // Without acknowledgements from the viewer, all sent data counts as in flight.
  proxy.dropData('up');
  const before = proxy.transferredBytes.down;
  await build.runOrThrow('send', 'loud', `${buildPrintLinesScript(1, 9000, LINE_SUFFIX)}; echo finished`);
  await build.waitForText('loud', 'finished');
  await setTimeout(FULL_WINDOW_MS);
  expect(proxy.transferredBytes.down - before).toBeLessThan(96 * 1024);
});

test('attach resumes after a disconnect, and warns if keys are delayed or may have been lost', async () => {
  const laptop = new TestHost();
  const { host: build, proxy } = await createProxiedHost(laptop);
  await build.startPane('keys', 'stty raw -echo; echo ready; exec cat');
  const terminal = await openAttachedTerminal(laptop, 'build:keys');
  await terminal.pressKeys('a');
  await terminal.waitForScreen(/ready\s+a/);
  proxy.disconnect();
  expect(await terminal.waitForScreen('Reconnecting to build:keys')).not.toContain('may be lost');
  proxy.restore();
  await terminal.waitForScreen((screen) => !screen.includes('Reconnecting'));

  // The key arrives, but its acknowledgement is dropped.
  proxy.dropData('down');
  await terminal.pressKeys('b');
  await build.waitForText('keys', 'ab');
  proxy.disconnect();
  await terminal.waitForScreen('Your last keys may be lost');
  const waitForOutput = await terminal.startRecording();
  await terminal.pressKeys('c');
  proxy.restore();
  await waitForOutput('later ones were not sent');
  await terminal.pressKeys('d');
  expect(await terminal.waitForScreen(/ab.*d/)).toMatch(/ready\s+abd\s/);

  // The remote daemon is stopped while its link stays open.
  await runWhileStopped((await build.getDaemonStatus()).pid, async () => {
    await terminal.pressKeys('e');
    await terminal.waitForScreen('Waiting for build:keys to take your keys');
  });
  await terminal.waitForScreen((screen) => !screen.includes('Waiting') && /ready\s+abde\s/.test(screen));
});
