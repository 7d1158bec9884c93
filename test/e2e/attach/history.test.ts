import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { crashDaemon, readProcFile, runWhileStopped } from '../../support/processes.ts';
import { Tmux } from '../../support/tmux.ts';
import {
  openAttachedTerminal,
  findClientPid,
  detachPane,
  buildNumberedLines,
  filterNumberedLines,
  EVAL_LOOP,
  REPAINT_AFTER_RESIZE,
  buildPrintLinesScript,
  resizePane,
  SIZE,
} from './fixture.ts';

const LONG_SUFFIX = `-${'x'.repeat(60)}`;

async function expectLines(terminal, lines) {
  await terminal.waitForScreen(async () => (await terminal.captureAllLines()).includes(lines.at(-1)));
  expect(filterNumberedLines(await terminal.captureAllLines())).toEqual(lines);
}

/**
 * Shows and dismisses the help notice. A notice causes a repaint, so all pending output has arrived when it is visible.
 * It also ends the greeting, whose timeout could otherwise cause a repaint between a resize and its notification.
 */
async function forceRepaint(terminal) {
  const waitForOutput = await terminal.startRecording();
  await terminal.pressKeys('C-\\', '?');
  await waitForOutput('After Ctrl');
  await terminal.pressKeys('Enter');
  await terminal.waitForScreen((screen) => !screen.includes('After Ctrl'));
}

test("each of 10,000 lines is in the scrollback once, below the terminal's earlier content", async () => {
  const host = new TestHost();
  await host.startPane('p', `${buildPrintLinesScript(1, 10_000)}; ${EVAL_LOOP}`);
  await host.waitForText('p', 'ready');
  const terminal = await Tmux.open(host, SIZE);
  await terminal.enterLine('echo mine; fleet attach p');
  await terminal.waitForScreen('ready');
  await terminal.enterLine(buildPrintLinesScript(10_001, 10_100));
  await expectLines(terminal, buildNumberedLines(10_100));
  await detachPane(terminal);
  expect((await terminal.captureAllLines()).slice(0, 3)).toEqual(['$ echo mine; fleet attach p', 'mine', 'line-1']);
});

test('resizing neither loses nor duplicates a line, for the resizing viewer or for a read-only viewer', async () => {
  const host = new TestHost();
  await host.startPane('p', `trap 'printf "\\r"' WINCH; ${buildPrintLinesScript(1, 100, LONG_SUFFIX)}; ${EVAL_LOOP}`);
  const terminal = await openAttachedTerminal(host, 'p');
  const watcher = await openAttachedTerminal(host, 'p --read-only');
  await forceRepaint(terminal);
  let count = 100;
  for (const size of ['80x12', '80x40', '50x40', '120x40', '40x10', '100x50', '80x24']) {
    const [cols, rows] = size.split('x').map(Number);
    await resizePane(host, terminal, 'p', cols, rows);
    await forceRepaint(terminal);
    await expectLines(terminal, buildNumberedLines(count, LONG_SUFFIX));
    await terminal.enterLine(buildPrintLinesScript(count + 1, (count += 7), LONG_SUFFIX));
    await expectLines(terminal, buildNumberedLines(count, LONG_SUFFIX));
  }
  await terminal.enterLine(buildPrintLinesScript(count + 1, (count += 60), LONG_SUFFIX));
  await expectLines(watcher, buildNumberedLines(count, LONG_SUFFIX));
  expect(filterNumberedLines((await host.runOrThrow('peek', 'p', '--lines', '999')).split('\n'))).toEqual(
    buildNumberedLines(count, LONG_SUFFIX),
  );
});

test.each(['', '--read-only'])('rapid height changes neither lose nor duplicate a line: attach %s', async (flag) => {
  const host = new TestHost();
  await host.startPane('p', `${buildPrintLinesScript(1, 100)}; ${EVAL_LOOP}`, '--size', '80x24');
  const terminal = await openAttachedTerminal(host, `p ${flag}`);
  await forceRepaint(terminal);
  let count = 100;
  for (const heights of [
    [20, 15, 10],
    [18, 30, 40],
    [12, 35, 24],
  ]) {
    const waitForOutput = await terminal.startRecording();
    // One tmux command, so that machine load cannot lengthen the intervals between resizes.
    await terminal.runCommand(...heights.flatMap((rows) => ['resize-window', '-y', `${rows}`, ';']));
    await waitForOutput(REPAINT_AFTER_RESIZE);
    await host.runOrThrow('send', 'p', buildPrintLinesScript(count + 1, (count += 50)));
    await terminal.waitForScreen(`line-${count}`);
  }
  await forceRepaint(terminal);
  await expectLines(terminal, buildNumberedLines(count));
});

test("enlarging the terminal preserves the user's own lines that it moves out of the scrollback", async () => {
  const host = new TestHost();
  await host.startPane('p', `trap 'printf "\\r"' WINCH; ${EVAL_LOOP}`);
  const terminal = await Tmux.open(host, SIZE);
  await terminal.enterLine(`${buildPrintLinesScript(1, 50)}; fleet attach p`);
  await terminal.waitForScreen('ready');
  await forceRepaint(terminal);
  await resizePane(host, terminal, 'p', 80, 40);
  await forceRepaint(terminal);
  expect(await terminal.captureScreen()).toMatch(/^ready/);
  await expectLines(terminal, buildNumberedLines(50));
});

test('after an output burst, the last 10,000 lines are present in order and without duplicates', async () => {
  const host = new TestHost();
  await host.startPane('p', EVAL_LOOP);
  const terminal = await openAttachedTerminal(host, 'p');
  await terminal.enterLine(buildPrintLinesScript(1, 500_000));
  await terminal.waitForScreen('line-500000');
  await forceRepaint(terminal);
  const lines = filterNumberedLines(await terminal.captureAllLines());
  expect(lines.slice(-10_000)).toEqual(buildNumberedLines(500_000).slice(-10_000));
  expect(new Set(lines).size).toBe(lines.length);
});

test('a stalled viewer uses bounded memory, blocks no other client, and catches up', async () => {
  const host = new TestHost();
  await host.startPane('p', EVAL_LOOP);
  const [stalled, active] = [await openAttachedTerminal(host, 'p'), await openAttachedTerminal(host, 'p')];
  const { pid } = await host.getDaemonStatus();
  const readRssMib = () => Number(/VmRSS:\s+(\d+)/.exec(readProcFile(pid, 'status'))[1]) / 1024;
  const printBurst = async (size, marker) => {
    await active.enterLine(`yes ${LONG_SUFFIX.slice(1)} | head -c ${size}; echo; echo ${marker}`);
    await active.waitForScreen(marker);
  };
  await printBurst('20M', 'warm');
  const client = await findClientPid(stalled);
  // Stops the tmux server instead of the client, because the shell would take the foreground from a stopped client.
  const server = Number(await stalled.expandFormat('#{pid}'));
  await runWhileStopped(server, async () => {
    const before = readRssMib();
    await printBurst('100M', 'over');
    expect(readRssMib() - before).toBeLessThan(60);
    expect(await host.runFleet('inbox')).toMatchObject({ code: 0 });
  });
  await stalled.waitForScreen('over');
  expect(await findClientPid(stalled)).toBe(client);
});

test.each(['here', 'over a link'])('viewers and peek --follow continue across daemon crashes, %s', async (location) => {
  const host = new TestHost();
  const paneHost = location === 'here' ? host : await host.linkHost();
  await paneHost.startPane(
    'p',
    `echo ready; read; for n in $(seq 99999); do echo line-$n; sleep 0.004; [ -e stop ] && break; done`,
  );
  const address = paneHost === host ? 'p' : 'build:p';
  const terminal = await openAttachedTerminal(host, address);
  const follower = host.spawn(['fleet', 'peek', address, '--follow', '--lines', '9999']);
  const followed = follower.stdout.setEncoding('utf8').toArray();
  await terminal.pressKeys('Enter');
  const getLastLineNumber = (screen) => Number([...screen.matchAll(/line-(\d+)/g)].at(-1)?.[1] ?? 0);
  const waitForMoreLines = async () => {
    const from = getLastLineNumber(await paneHost.runOrThrow('peek', 'p'));
    await terminal.waitForScreen((screen) => getLastLineNumber(screen) > from + 30);
  };
  await waitForMoreLines();
  for (const crashedHost of [paneHost, host]) {
    await crashDaemon(crashedHost);
    await waitForMoreLines();
  }
  await paneHost.runOrThrow('daemon', 'restart');
  await waitForMoreLines();
  paneHost.writeFile('home/stop', '');
  const lines = buildNumberedLines(getLastLineNumber(await terminal.waitForScreen('exited with code 0')));
  expect(filterNumberedLines(await terminal.captureAllLines())).toEqual(lines);
  expect((await followed).join('')).toBe(['ready', '', ...lines, ''].join('\n'));
});
