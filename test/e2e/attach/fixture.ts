import { readFileSync } from 'node:fs';
import { Terminal } from '@xterm/headless';
import { expect } from 'vitest';
import type { TestHost } from '../../support/test-host.ts';
import { Tmux } from '../../support/tmux.ts';

export const SIZE = { cols: 80, rows: 24 };
const COMPARE_TIMEOUT_MS = 30_000;

const FLAGS =
  'cursor insert keypad keypad_cursor origin wrap mouse_standard mouse_button mouse_all mouse_sgr mouse_utf8';
export const MODES = ['alternate_on', 'scroll_region_upper', 'scroll_region_lower']
  .concat(FLAGS.split(' ').map((flag) => `${flag}_flag`))
  .map((name) => `${name}=#{${name}}`)
  .join(' ');

/** Until this sequence arrives, the terminal shows its own reflow instead of the pane's screen. */
export const REPAINT_AFTER_RESIZE = '\x1b7\x1b[r\x1b8';

/** Prints its input like `cat -v`, without line buffering. */
export const SHOW_KEYS = 'stty raw -echo opost; echo ready; exec cat -v';
/** Evaluates each input line without echoing it. */
export const EVAL_LOOP = 'stty -echo; echo ready; while read -r line; do eval "$line"; done';

export const buildNumberedLines = (count: number, suffix = ''): string[] =>
  Array.from({ length: count }, (_, n) => `line-${n + 1}${suffix}`);
export const buildPrintLinesScript = (from: number, to: number, suffix = ''): string =>
  `seq -f 'line-%.0f${suffix}' ${from} ${to}`;
export const filterNumberedLines = (lines: string[]): string[] => lines.filter((line) => line.startsWith('line-'));

/** `expectedText` must be pane content. The greeting is visible too briefly to wait for. */
export async function attachPane(terminal: Tmux, args: string, expectedText: string | RegExp = 'ready'): Promise<void> {
  await terminal.enterLine(`clear; fleet attach ${args}`);
  await terminal.waitForScreen(async () => (await terminal.expandFormat('#T')).endsWith('(fleet)'));
  await terminal.waitForScreen(expectedText);
}

export async function openAttachedTerminal(
  host: TestHost,
  args: string,
  expectedText?: string | RegExp,
  size = SIZE,
): Promise<Tmux> {
  const terminal = await Tmux.open(host, size);
  await attachPane(terminal, args, expectedText);
  return terminal;
}

export async function detachPane(terminal: Tmux): Promise<void> {
  await terminal.pressKeys('C-\\', 'd');
  await terminal.waitForScreen(/detached from.*\n\$/);
}

/** Returns the pid of the process that the terminal's shell is running. */
export async function findClientPid(terminal: Tmux): Promise<number> {
  const findLeafPid = (pid: number): number => {
    const child = parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8'));
    return child ? findLeafPid(child) : pid;
  };
  return findLeafPid(Number(await terminal.expandFormat('#{pane_pid}')));
}

/** Captures the tmux screen and modes. Styles are compared per cell, so that an erased cell equals a space. */
async function captureScreen(terminal: Tmux): Promise<{ state: string; rows: string[] }> {
  const format = `#{pane_width}x#{pane_height} cursor=#{cursor_x},#{cursor_y} ${MODES}`;
  const report = await terminal.runCommand('display-message', '-p', format, ';', 'capture-pane', '-p', '-e', '-N');
  const [state = '', ...lines] = report.split('\n');
  const reader = new Terminal({ cols: 200, rows: lines.length, allowProposedApi: true });
  // tmux marks line-drawing characters with a shift to the G1 character set.
  await new Promise<void>((done) => reader.write(`\x1b)0${lines.join('\r\n')}`, done));
  const rows = lines.map((_, y) => {
    let [row, last] = ['', ''];
    for (let x = 0; x < reader.cols; x++) {
      const cell = reader.buffer.active.getLine(y)!.getCell(x)!;
      const text = cell.getChars() || ' ';
      const foregroundStyle = text === ' ' ? [] : [cell.getFgColor(), cell.isBold(), cell.isDim(), cell.isItalic()];
      const style = [cell.getBgColor(), cell.isInverse(), cell.isUnderline(), ...foregroundStyle]
        .map((n) => n.toString(36))
        .join();
      row += style === last ? text : `‹${style}›${text}`;
      last = style;
    }
    return row.trimEnd();
  });
  return { state, rows };
}

/** Waits until both terminals show `expectedText` and have identical text, colors, cursor and modes. */
export async function expectSameScreen(direct: Tmux, viewer: Tmux, expectedText: string | RegExp): Promise<void> {
  await direct.waitForScreen(expectedText);
  await viewer.waitForScreen(expectedText);
  const signal = AbortSignal.timeout(COMPARE_TIMEOUT_MS);
  for (;;) {
    const round = new AbortController();
    const output = [direct, viewer].map((each) => each.waitForOutput(AbortSignal.any([signal, round.signal])));
    const [expected, actual] = await Promise.all([captureScreen(direct), captureScreen(viewer)]);
    const isFinished = signal.aborted || JSON.stringify(actual) === JSON.stringify(expected);
    if (!isFinished) await Promise.race(output);
    round.abort();
    if (isFinished) return expect(actual).toEqual(expected);
  }
}

/** Resizes the terminal and waits until the pane's PTY has the new size. tmux forwards a resize after a delay. */
export async function resizePane(host: TestHost, terminal: Tmux, name: string, cols: number, rows: number) {
  const { pid } = await host.getPane(name);
  await terminal.resize(cols, rows);
  const readSize = async () => (await host.exec(['stty', '-F', `/proc/${pid}/fd/0`, 'size'])).stdout;
  await terminal.waitForScreen(async () => (await readSize()) === `${rows} ${cols}\n`);
}
