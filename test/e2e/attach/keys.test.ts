import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { buildStatusCommand } from '../../support/shell-snippets.ts';
import { Tmux } from '../../support/tmux.ts';
import { attachPane, openAttachedTerminal, detachPane, SHOW_KEYS, SIZE } from './fixture.ts';

/** Reports `blocked` only after entering raw mode, because the test types as soon as the inbox item appears. */
const BLOCKED = SHOW_KEYS.replace('exec', `${buildStatusCommand('state=blocked')}; exec`);
const readTypedKeys = async (host, name) => (await host.runOrThrow('peek', name)).replace('ready\n', '').trim();

test('every key except the prefix reaches the pane, including mouse reports and pastes', async () => {
  const host = new TestHost();
  await host.startPane('p', `printf '\\e[?2004h'; ${SHOW_KEYS}`);
  const terminal = await Tmux.open(host, SIZE);
  const waitForOutput = await terminal.startRecording();
  await attachPane(terminal, 'p');
  await waitForOutput('p · Ctrl-\\ d detaches');
  expect(await terminal.expandFormat('#{pane_title}')).toBe('p (fleet)');
  await terminal.pressKeys('C-c', 'C-z', 'C-s', 'C-d', 'Up', 'M-x', 'C-\\', 'C-\\', 'C-\\', '?');
  await waitForOutput('n next pane');
  await terminal.sendBytes('\x1b[<0;3;4M\x1b[13;2u');
  await terminal.paste('\x1cd');
  await terminal.pressKeys('Escape');
  await terminal.waitForScreen('ready\n^C^Z^S^D^[[A^[x^\\^[[<0;3;4M^[[13;2u^[[200~^\\d^[[201~^[\n');
});

test('a configured prefix detaches in every encoding, and never reaches the pane', async () => {
  const host = new TestHost();
  host.writeConfig('prefix = "C-a"');
  await host.startPane('p', SHOW_KEYS);
  const terminal = await Tmux.open(host, SIZE);
  const waitForOutput = await terminal.startRecording();
  await attachPane(terminal, 'p');
  await waitForOutput('Ctrl-a d detaches');
  await terminal.pressKeys('C-\\');
  for (const keys of ['\x01d', '\x1b[97;5u\x1b[97;5:3u\x1b[100u', '\x1b[27;5;97~d']) {
    await terminal.sendBytes(keys);
    await terminal.waitForScreen(/detached from p\]\n\$/);
    await attachPane(terminal, 'p');
  }
  expect(await readTypedKeys(host, 'p')).toBe('^\\');
});

test('prefix n cycles through the panes that need the user, on any host, and input goes to the selected pane', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  await host.startPane('first', SHOW_KEYS);
  const terminal = await openAttachedTerminal(host, 'first');
  const waitForOutput = await terminal.startRecording();
  await terminal.pressKeys('1', 'C-\\', 'n', 'lost');
  await waitForOutput('No other running pane needs you');
  await terminal.waitForScreen((screen) => !screen.includes('No other'));

  await build.startPane('far', BLOCKED);
  await host.waitForInbox(({ items }) => items.length === 1);
  await host.startPane('near', BLOCKED);
  await host.waitForInbox(({ items }) => items.length === 2);
  await terminal.sendBytes('2\x1cn3');
  await terminal.waitForScreen(
    async (screen) => /^3$/m.test(screen) && (await terminal.expandFormat('#T')).includes('far'),
  );
  await terminal.sendBytes('4\x1cn5');
  await terminal.waitForScreen(/^5$/m);
  await detachPane(terminal);
  const readAllTypedKeys = () =>
    Promise.all([readTypedKeys(host, 'first'), readTypedKeys(build, 'far'), readTypedKeys(host, 'near')]);
  await expect.poll(readAllTypedKeys).toEqual(['12', '34', '5']);
});

test.each(['here', 'over a link'])('a 1 MiB paste arrives unchanged, %s', async (location) => {
  const host = new TestHost();
  const paneHost = location === 'here' ? host : await host.linkHost();
  const text = Array.from({ length: 65_536 }, (_, n) => `${String(n).padStart(10)}漢\x1cd\n`).join('');
  const expected = `\x1b[200~${text}\x1b[201~`;
  const bytes = Buffer.byteLength(expected);
  await paneHost.startPane('p', `stty raw -echo; printf '\\e[?2004hready'; head -c ${bytes} > got`);
  const terminal = await openAttachedTerminal(host, paneHost === host ? 'p' : 'build:p');
  await terminal.paste(text);
  await terminal.waitForScreen('exited with code 0');
  expect(readFileSync(join(paneHost.home, 'got'), 'utf8') === expected).toBe(true);
});

test('the most recently active viewer sets the pane size, and a read-only viewer neither types nor resizes', async () => {
  const host = new TestHost();
  await host.startPane('p', 'echo ready; while read -r word; do echo "$word=$(stty size)"; done');
  const large = await openAttachedTerminal(host, 'p', 'ready', { cols: 100, rows: 30 });
  const small = await openAttachedTerminal(host, 'p', 'ready', { cols: 60, rows: 15 });
  const watcher = await openAttachedTerminal(host, 'p --read-only', 'ready', { cols: 40, rows: 10 });
  await watcher.enterLine('watcher');
  await watcher.waitForScreen((screen) => !screen.includes('read-only'));
  await small.enterLine('small');
  await small.waitForScreen('small=');
  await large.enterLine('large');
  for (const terminal of [large, small, watcher]) {
    await expect
      .poll(async () => (await terminal.captureScreen()).trim())
      .toBe('ready\nsmall\nsmall=15 60\nlarge\nlarge=30 100');
  }
});
