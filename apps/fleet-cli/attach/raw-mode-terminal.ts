import { spawnSync } from 'node:child_process';
import { constants } from 'node:os';
import { type StatusRecord, formatStatusSequence } from '#protocol/status-report';
import { sanitizeLine } from '#protocol/text';
import { getTerminalSize } from '../input/terminal.ts';

const PUSH_TITLE = '\x1b[22;2t';
const POP_TITLE = '\x1b[23;2t';
/** Cursor blinking and alternate scroll mode. Their defaults are user settings, so they are saved, not reset. */
const SAVE_MODES = '\x1b[?12;1007s';
const RESTORE_MODES = '\x1b[?12;1007r';
const NO_KITTY_KEYS = '\x1b[=0;1u';

/** Resets every mode that a pane can enable. The client sends it, because the daemon may have exited. */
const RESET = [
  '\x18\x1b[?2026l', // an unfinished sequence or frame
  `${NO_KITTY_KEYS}\x1b[?1049l${NO_KITTY_KEYS}`, // each screen buffer has its own flags
  ...[1, 5, 6, 9, 45, 66, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004].map((mode) => `\x1b[?${mode}l`),
  '\x1b[?7h\x1b[?25h\x1b[0 q', // wrapping and the cursor
  RESTORE_MODES,
  '\x1b[>4m\x1b>', // modifyOtherKeys and the keypad
  '\x1b[4l\x1b[20l\x1b[r', // insert mode, new-line mode and the scroll region
  '\x1b(B\x1b)B\x0f\x1b[0m\x1b]8;;\x1b\\', // character sets, attributes and an open hyperlink
].join('');

const TERMINATION_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** Call when stdin ends or a terminal stream fails, which means that the terminal has closed. */
export const raiseHangupSignal = (): boolean => process.kill(process.pid, 'SIGHUP');

/** Puts the user's terminal in raw mode, and restores it on every exit path. */
export class RawModeTerminal {
  private isShowingPane = false;
  private lastStatus: { id: string; sequence: string } | undefined;
  private readonly onExit = (): void => this.restore();
  private readonly onSignal = (signal: (typeof TERMINATION_SIGNALS)[number]): never =>
    process.exit(128 + constants.signals[signal]);

  constructor() {
    process.on('exit', this.onExit);
    for (const signal of TERMINATION_SIGNALS) process.on(signal, this.onSignal);
    process.stdin.setRawMode(true);
    // Node's raw mode still translates LF to CR LF, but curses programs use a bare LF to move the cursor down.
    spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
  }

  /** Moves the current screen content into the scrollback and sets the window title. */
  beginPane(title: string): void {
    this.isShowingPane = true;
    this.write(
      `${SAVE_MODES}${PUSH_TITLE}\x1b]2;${sanitizeLine(title)}\x07\r${'\n'.repeat(getTerminalSize().rows - 1)}\x1b[H`,
    );
  }

  /** Resets the terminal modes, keeps the pane's text, and moves the cursor to a new line below `lastRow`. */
  endPane(lastRow = Infinity): void {
    this.reportStatus(undefined);
    if (!this.isShowingPane) return;
    this.isShowingPane = false;
    this.write(`${RESET}${POP_TITLE}\x1b[${Math.min(lastRow + 1, getTerminalSize().rows)};1H\r\n\x1b[J`);
  }

  /** Replaces fleet's status record in the terminal, or clears it if `record` is undefined. */
  reportStatus(record: StatusRecord | undefined): void {
    const { lastStatus } = this;
    this.lastStatus = record && { id: record.id, sequence: formatStatusSequence(record) };
    if (this.lastStatus?.sequence === lastStatus?.sequence) return;
    this.write(this.lastStatus?.sequence ?? formatStatusSequence({ id: lastStatus!.id, state: 'clear' }));
  }

  /** Draws a notice while no daemon is available to draw it. The next repaint removes it. */
  showNotice(text: string): void {
    const { cols, rows } = getTerminalSize();
    const line = ` ${sanitizeLine(text)} `.slice(0, cols - 1);
    this.write(`\x1b[?2026l\x1b[?6l\x1b[r\x1b[${rows};1H\x1b(B\x0f\x1b[0m\x1b[2K\x1b[7m${line}\x1b[0m`);
  }

  /** Draws `text` at the right end of the last row. Preserves the cursor and modes, because more output may follow. */
  showStatusLine(text: string): void {
    const { cols, rows } = getTerminalSize();
    const line = ` ${sanitizeLine(text)} `.slice(0, cols - 1);
    this.write(`\x1b7\x1b[${rows};${cols - line.length}H\x1b(B\x1b[0;7m${line}\x1b8`);
  }

  /** Node writes to a TTY synchronously, so a stalled terminal blocks this process and stops the stream's credit. */
  write(output: string | Buffer): void {
    process.stdout.write(output);
  }

  restore(): void {
    process.off('exit', this.onExit);
    for (const signal of TERMINATION_SIGNALS) process.off(signal, this.onSignal);
    this.endPane();
    process.stdin.setRawMode(false).pause();
  }
}
