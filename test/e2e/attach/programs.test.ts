import { expect, test } from 'vitest';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';
import { Tmux } from '../../support/tmux.ts';
import {
  attachPane,
  openAttachedTerminal,
  detachPane,
  expectSameScreen,
  REPAINT_AFTER_RESIZE,
  SIZE,
} from './fixture.ts';

const TEXT = Array.from({ length: 90 }, (_, n) => `int row${n} = ${n}; /* 漢字 ✅ 😀 é ${'wide '.repeat(n % 17)}*/\n`);

/**
 * Compares both terminals after the first attach, after shrinking and enlarging, and after reattaching. Returns the
 * last recording.
 */
async function expectSameAfterResizeAndReattach(host, direct, viewer, expectedText) {
  await expectSameScreen(direct, viewer, expectedText);
  for (const [cols, rows] of [
    [64, 20],
    [100, 30],
  ]) {
    const waitForOutput = await viewer.startRecording();
    await Promise.all([direct.resize(cols, rows), viewer.resize(cols, rows)]);
    await waitForOutput(REPAINT_AFTER_RESIZE);
    await expectSameScreen(direct, viewer, expectedText);
  }
  await detachPane(viewer);
  const waitForOutput = await viewer.startRecording();
  await attachPane(viewer, 'p', expectedText);
  await expectSameScreen(direct, viewer, expectedText);
  return waitForOutput;
}

const DRAWING = String.raw`printf '\e[?1049h\e[?1002;1006h\e[?1h\e=\e[?25l\e[Htop\e[3;9r\e[9H'; seq 20
  printf '\e[?2026h\e[1;4;38;2;9;99;199;48;5;52mstyled\e[m \e(0lqk\e(B\e[?2026l\e[4h\e[5;7H'; exec cat`;

test.each([
  ['vim', `vim -u DEFAULTS -i NONE -n -c 'set mouse=a number' a.c`, 'row0', ['C-e', 'C-e', 'j', 'w', 'v', 'e'], 'row9'],
  ['less', 'less a.c', 'row0', ['/row30', 'Enter'], 'row31'],
  ['a shell', `PS1='\\[\\e[32m\\]ok>\\[\\e[m\\] ' bash --norc`, 'ok>', ['cat a.c', 'Enter'], /row89.*\nok>/],
  ['a scroll region, mouse modes and a synchronized frame', DRAWING, 'styled', [], 'styled'],
])('%s renders the same through attach as in a direct run', async (_, command, initialText, keys, finalText) => {
  const host = new TestHost();
  host.writeFile('home/a.c', TEXT.join(''));
  const script = shellQuote(host.writeFile('program', command));
  await host.startPane('p', `bash ${script}`, '--size', '80x24');
  const [direct, viewer] = await Promise.all([Tmux.open(host, SIZE), openAttachedTerminal(host, 'p', initialText)]);
  // vim selects its colors by the background color, which tmux reports only if one is set.
  await direct.runCommand('set', '-g', 'window-style', 'fg=#e5e5e5,bg=#000000');
  await direct.enterLine(`clear; bash ${script}`);
  await direct.waitForScreen(initialText);
  for (const terminal of [direct, viewer]) await terminal.pressKeys(...keys, '');
  await expectSameAfterResizeAndReattach(host, direct, viewer, finalText);
});

/**
 * Two runs of these programs never render identically, so the output of one run is also copied to a second terminal.
 */
async function runOnBothTerminals(host, command, expectedText) {
  const direct = await Tmux.open(host, SIZE);
  await direct.enterLine('stty raw -echo; echo raw$?; cat > /dev/null');
  await direct.waitForScreen('raw0');
  const tty = await direct.expandFormat('#{pane_tty}');
  await host.startPane(
    'p',
    `exec script -qfc ${shellQuote(`clear; exec ${command}`)} ${tty}`,
    '--size',
    '80x24',
    '--unconfined',
  );
  const viewer = await openAttachedTerminal(host, 'p', expectedText);
  return { direct, viewer };
}

test('top renders the same through attach as in a direct run', async () => {
  const host = new TestHost();
  const { direct, viewer } = await runOnBothTerminals(host, 'top -d 1', 'PID');
  await expectSameAfterResizeAndReattach(host, direct, viewer, 'PID');
});

test.each([
  ['claude', /shortcuts/],
  ['codex', /mock-model/],
  ['gemini', /Type your message/],
])(
  '%s renders the same through attach as in a direct run, and accepts Shift+Enter after reattaching',
  async (agent, idlePattern) => {
    const model = await startTestModel();
    const host = new TestHost();
    installRealAgents(host, model, [host.createRepository()]);
    const { direct, viewer } = await runOnBothTerminals(host, agent, idlePattern);
    await viewer.paste('hello SAY<<漢字 ✅ **bold**>>');
    await viewer.waitForScreen('hello');
    await host.waitForText('p', 'hello');
    await viewer.pressKeys('Enter');
    await expectSameScreen(direct, viewer, '✅ bold');
    // Gemini may omit its response when it redraws after a resize, also on the direct terminal.
    const waitForOutput = await expectSameAfterResizeAndReattach(host, direct, viewer, /hello|✅ bold/);

    // tmux does not support the kitty keyboard protocol, so the test encodes the key in the mode that was last requested.
    const sent = await waitForOutput('detaches');
    const findLastValue = (pattern) => [...sent.matchAll(pattern)].at(-1)?.[1];
    const usesKitty = findLastValue(/\x1b\[=(\d+);1u/g) !== '0';
    expect(usesKitty || findLastValue(/\x1b\[>4;(\d)m/g) === '2').toBe(true);
    await viewer.pressKeys('alpha');
    await viewer.waitForScreen('alpha');
    await viewer.sendBytes(usesKitty ? '\x1b[13;2u' : '\x1b[27;2;13~');
    await viewer.pressKeys('beta');
    await viewer.waitForScreen(/alpha[ │]*\n[ │]*beta/);
    expect(model.hasReceived('alpha')).toBe(false);
  },
);
