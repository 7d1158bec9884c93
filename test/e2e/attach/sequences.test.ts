import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { Tmux } from '../../support/tmux.ts';
import { attachPane, openAttachedTerminal, detachPane, EVAL_LOOP, SHOW_KEYS, SIZE } from './fixture.ts';

const ST = '\x1b\\';
/** Matches the BEL bytes that fleet itself writes: the title terminator and the inbox notification. */
const FLEET_BELL_PATTERN = /\(fleet\)\x07|\x1b\]9;fleet: [^\x1b]*\x1b\\\x07/g;
const countOccurrences = (text, part) => text.split(part).length - 1;

test('a terminal query gets one reply with zero, one or two viewers, and the clipboard cannot be read', async () => {
  const host = new TestHost();
  const queryScript = String.raw`printf '\e]52;c;?\a\e[c\e[?u\e[>q\e[5n'`;
  await host.startPane(
    'p',
    `stty raw -echo opost; trap ${JSON.stringify(`echo; ${queryScript}`)} USR1
    cat -v < /dev/tty & echo ready; while :; do wait; done`,
  );
  await host.waitForText('p', 'ready');
  const { pid } = await host.getPane('p');
  const expectedReply = '^[[?62;22c^[[?0u^[P>|fleet^[\\^[[0n';
  process.kill(pid, 'SIGUSR1');
  await host.waitForText('p', expectedReply);
  let expected = `ready\n\n${expectedReply}`;
  for (const key of ['1', '2']) {
    const terminal = await openAttachedTerminal(host, 'p');
    await terminal.runCommand('set', '-g', 'set-clipboard', 'on', ';', 'set-buffer', 'secret');
    await terminal.pressKeys(key);
    await terminal.waitForScreen((expected += key));
    process.kill(pid, 'SIGUSR1');
    await terminal.waitForScreen((expected += `\n${expectedReply}`));
    await terminal.pressKeys('.');
    await terminal.waitForScreen((expected += '.'));
  }
  expect(await host.runOrThrow('peek', 'p')).toBe(`${expected}\n`);
});

test('a bell and a clipboard write reach each viewer once, and are never replayed', async () => {
  const host = new TestHost();
  const buildBellScript = (base64) => String.raw`printf '\e]52;c;${base64}\e\\<\a>'`;
  await host.startPane('p', `${buildBellScript('b2xk')}; ${EVAL_LOOP}`);
  await host.waitForText('p', 'ready');
  // The second terminal has a different size, so it receives only repaints.
  const terminals = [await Tmux.open(host, SIZE), await Tmux.open(host, { cols: 70, rows: 20 })];
  const recordings = await Promise.all(terminals.map((terminal) => terminal.startRecording()));
  await terminals[0].runCommand('set', '-g', 'set-clipboard', 'on');
  await attachPane(terminals[0], 'p');
  await attachPane(terminals[1], 'p --read-only');
  await host.runOrThrow('send', 'p', `${buildBellScript('bmV3')}; echo rung`);
  for (const [index, terminal] of terminals.entries()) {
    await terminal.waitForScreen('rung');
    await detachPane(terminal);
    await attachPane(terminal, 'p --read-only', 'rung');
    await detachPane(terminal);
    await terminal.enterLine('echo end$?');
    const sent = (await recordings[index]('end0')).replace(FLEET_BELL_PATTERN, '');
    expect([
      countOccurrences(sent, 'b2xk'),
      countOccurrences(sent, `\x1b]52;c;bmV3${ST}`),
      countOccurrences(sent, '\x07'),
    ]).toEqual([0, 1, 1]);
  }
  expect(await terminals[0].runCommand('show-buffer')).toBe('new');
});

test("a pane can query its viewer's colors, and the terminal's reply is not written to it as input", async () => {
  const host = new TestHost();
  await host.startPane('p', String.raw`echo ready; read -r line; printf '[%s]\e]11;?\a' "$line"; ${SHOW_KEYS}`);
  const terminal = await Tmux.open(host, SIZE);
  await terminal.runCommand('set', '-g', 'window-style', 'fg=#101010,bg=#fdf6e3');
  await attachPane(terminal, 'p');
  await terminal.pressKeys('Enter');
  expect(await terminal.waitForScreen(/\[.*\][^]*11;rgb:.{14}/)).toMatch(/\[\][^]*11;rgb:fdfd\/f6f6\/e3e3/);
});

test("the pane's status is forwarded to the terminal under fleet's own id, and is cleared on detach", async () => {
  const host = new TestHost();
  host.writeConfig('name = "laptop"');
  await host.startPane('p', EVAL_LOOP);
  const terminal = await Tmux.open(host, SIZE);
  const waitForOutput = await terminal.startRecording();
  await attachPane(terminal, 'p');
  const sendReport = (body) => terminal.enterLine(String.raw`printf '\e]7501;${body}\a'`);
  await sendReport('state=working');
  await waitForOutput('state=working');
  await sendReport('state=working');
  await sendReport('state=blocked:kind=question:msg=V2h5Pw==');
  await waitForOutput('state=blocked');
  await detachPane(terminal);
  expect((await waitForOutput('detached')).match(/(?<=\x1b\]7501;)[^\x1b]*/g)).toEqual([
    'state=working:id=laptop/p:app=fleet:title=cA==',
    'state=blocked:id=laptop/p:kind=question:app=fleet:title=cA==:msg=V2h5Pw==',
    'state=clear:id=laptop/p',
  ]);
});

test('another pane that needs the user raises a terminal notification', async () => {
  const host = new TestHost();
  await host.startPane('p', EVAL_LOOP);
  const terminal = await openAttachedTerminal(host, 'p');
  const waitForOutput = await terminal.startRecording();
  await host.startPane('other', String.raw`printf '\e]7501;state=blocked\a'; read`);
  expect(await waitForOutput('other blocked')).toContain('\x1b]9;fleet: other blocked');
});
