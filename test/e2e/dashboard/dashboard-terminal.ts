import { EventEmitter, once } from 'node:events';
import { Unicode11Addon } from '@xterm/addon-unicode11';
import { Terminal } from '@xterm/headless';
import { type IPty, spawn } from 'node-pty';
import { onTestFinished } from 'vitest';
import type { TestHost } from '../../support/test-host.ts';
import { type Palette, PALETTES, renderSvg } from './svg.ts';

/** Shorter than the test timeout, so that a failed wait can report the screen. */
const WAIT_TIMEOUT_MS = 40_000;
const FRAME_END = '\x1b[?2026l';

export const [ENTER, ESCAPE, TAB] = ['\r', '\x1b', '\t'];

interface Options {
  cols?: number;
  rows?: number;
  /** With null, the terminal does not reply to the background color query. */
  palette?: Palette | null;
  env?: Record<string, string>;
}

type ScreenMatcher = string | RegExp | ((screen: string) => unknown);

/** A headless terminal that runs `fleet`. */
export class DashboardTerminal {
  readonly terminal: Terminal;
  /** `frames` has every screen that the dashboard has rendered, and `output` every byte that it has written. */
  readonly frames: string[] = [];
  output = '';
  private readonly pty: IPty;
  private readonly events = new EventEmitter();
  private readonly palette: Palette;

  private constructor(host: TestHost, { cols = 100, rows = 30, palette = PALETTES.dark, env }: Options) {
    this.palette = palette ?? PALETTES.dark;
    this.terminal = new Terminal({ cols, rows, allowProposedApi: true });
    this.terminal.loadAddon(new Unicode11Addon());
    this.terminal.unicode.activeVersion = '11';
    const script =
      'before=$(stty -g); fleet; echo "left with $?"; [ $before = $(stty -g) ] && echo "as it was"; read x';
    this.pty = spawn('sh', ['-c', script], { cols, rows, cwd: host.cwd, env: { ...host.env, ...env } });
    onTestFinished(() => this.pty.kill());
    this.terminal.parser.registerOscHandler(11, () => {
      if (palette) this.typeKeys(`\x1b]11;rgb:${palette.background.slice(1).match(/../g)!.join('/')}\x07`);
      return true;
    });
    this.pty.onData((output) => {
      this.output += output;
      for (const part of output.split(/(?<=\x1b\[\?2026l)/)) {
        this.terminal.write(part, () => {
          if (part.endsWith(FRAME_END)) this.frames.push(this.screen);
          this.events.emit('drawn');
        });
      }
    });
  }

  static async open(host: TestHost, options: Options = {}): Promise<DashboardTerminal> {
    const dashboard = new DashboardTerminal(host, options);
    await dashboard.waitForScreen('Inbox');
    return dashboard;
  }

  get lines(): string[] {
    const { active } = this.terminal.buffer;
    return Array.from({ length: this.terminal.rows }, (_, y) =>
      active
        .getLine(active.baseY + y)!
        .translateToString(false, 0, this.terminal.cols)
        .trimEnd(),
    );
  }

  get screen(): string {
    return this.lines.join('\n');
  }

  get selectedRow(): string {
    return this.lines.find((line) => line.startsWith('›')) ?? '';
  }

  typeKeys(keys: string): void {
    this.pty.write(keys);
  }

  /** Returns the first completely rendered screen that matches `matcher`. */
  async waitForScreen(matcher: ScreenMatcher): Promise<string> {
    const signal = AbortSignal.timeout(WAIT_TIMEOUT_MS);
    const isMatch = (screen: string) =>
      typeof matcher === 'string'
        ? screen.includes(matcher)
        : 'test' in matcher
          ? matcher.test(screen)
          : matcher(screen);
    for (let checkedCount = this.frames.length; ;) {
      // A notice may have appeared and disappeared since the last check, so intermediate frames are searched too.
      const matchedFrame = typeof matcher === 'function' ? undefined : this.frames.slice(checkedCount).find(isMatch);
      if (!this.terminal.modes.synchronizedOutputMode && (matchedFrame || isMatch(this.screen)))
        return matchedFrame ?? this.screen;
      if (signal.aborted) throw new Error(`the screen never showed ${String(matcher)}:\n${this.screen}`);
      if (!matchedFrame) checkedCount = this.frames.length;
      await once(this.events, 'drawn', { signal }).catch(() => {});
    }
  }

  pressAndWait(keys: string, matcher: ScreenMatcher): Promise<string> {
    this.typeKeys(keys);
    return this.waitForScreen(matcher);
  }

  /** Returns the position of `text` on the last line that contains it. That line must have no wide characters. */
  findPosition(text: string): { x: number; y: number } {
    const y = this.lines.findLastIndex((line) => line.includes(text));
    if (y < 0) throw new Error(`no ${text} in:\n${this.screen}`);
    return { x: this.lines[y]!.indexOf(text), y };
  }

  getCell(text: string) {
    const { x, y } = this.findPosition(text);
    return this.terminal.buffer.active.getLine(y)!.getCell(x)!;
  }

  click(text: string): void {
    const { x, y } = this.findPosition(text);
    this.typeKeys(`\x1b[<0;${x + 1};${y + 1}M\x1b[<0;${x + 1};${y + 1}m`);
  }

  resize(cols: number, rows: number): Promise<string> {
    this.terminal.resize(cols, rows);
    this.pty.resize(cols, rows);
    return this.waitForScreen(() => this.lines[rows - 1]!.trimEnd().length === cols - 1);
  }

  toSvg(): string {
    return renderSvg(this.terminal, this.palette);
  }
}
