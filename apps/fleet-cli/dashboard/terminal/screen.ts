import { sanitizeLine } from '#protocol/text';
import { COLOR_QUERY } from '../../attach/keys.ts';
import { raiseHangupSignal, RawModeTerminal } from '../../attach/raw-mode-terminal.ts';
import { hasColor } from '../../output/style.ts';
import { FrameRenderer } from './frame-renderer.ts';
import { type Input, InputReader } from './input.ts';
import { type Line, sliceLine } from './line.ts';
import { selectTheme } from './theme.ts';

/**
 * Saves the title, disables wrapping, and enables the alternate screen, mouse reports, bracketed paste and theme change
 * reports.
 */
const ENTER_SEQUENCE = '\x1b[22;2t\x1b[?1049h\x1b[?7l\x1b[?1000h\x1b[?1006h\x1b[?2004h\x1b[?2031h';
const LEAVE_SEQUENCE = '\x1b[?2031l\x1b[?2004l\x1b[?1006l\x1b[?1000l\x1b[?7h\x1b[m\x1b[?25h\x1b[?1049l\x1b[23;2t';

class AlternateScreen extends RawModeTerminal {
  constructor() {
    super();
    this.write(ENTER_SEQUENCE + COLOR_QUERY);
  }

  override restore(): void {
    this.write(LEAVE_SEQUENCE);
    super.restore();
  }
}

/** The user's terminal, which the dashboard can acquire and release repeatedly. */
export class Screen {
  private terminal: AlternateScreen | undefined;
  private reader = new InputReader();
  private escapeTimer: NodeJS.Timeout | undefined;
  private readonly renderer = new FrameRenderer();
  private theme = selectTheme(hasColor(process.stdout), undefined);
  private frame: Line[] = [];
  private title = '';

  constructor(private readonly listener: { onInput(input: Input): void; redraw(): void }) {
    process.stdout.on('resize', () => this.repaint()).on('error', raiseHangupSignal);
    process.stdin.on('end', raiseHangupSignal).on('error', raiseHangupSignal);
  }

  get isAcquired(): boolean {
    return this.terminal !== undefined;
  }

  acquire(): void {
    this.terminal = new AlternateScreen();
    this.reader = new InputReader();
    this.title = '';
    process.stdin.on('data', this.readInput).resume();
    this.repaint();
  }

  release(): void {
    clearTimeout(this.escapeTimer);
    process.stdin.off('data', this.readInput);
    this.terminal?.restore();
    this.terminal = undefined;
  }

  show(frame: Line[], title: string): void {
    const titleSequence = title === this.title ? '' : `\x1b]2;${sanitizeLine(title)}\x07`;
    [this.frame, this.title] = [frame, title];
    this.write(titleSequence + this.renderer.render(frame, this.theme));
  }

  write(output: string): void {
    if (output) this.terminal?.write(output);
  }

  repaint(): void {
    this.renderer.invalidate();
    this.listener.redraw();
  }

  /** Calls the click handler of the span drawn at (`x`, `y`). */
  clickAt(x: number, y: number): void {
    sliceLine(this.frame[y] ?? [], x, x + 1)
      .find(({ width }) => width > 0)
      ?.onClick?.();
  }

  private readonly readInput = (chunk?: Buffer): void => {
    clearTimeout(this.escapeTimer);
    for (const input of this.reader.read(chunk)) {
      // Keys after the one that released the terminal were not intended for the dashboard.
      if (!this.terminal) return;
      if (input.type === 'background') {
        this.theme = selectTheme(hasColor(process.stdout), input.rgb);
        this.listener.redraw();
      } else if (input.type === 'theme-change') this.write(COLOR_QUERY);
      else this.listener.onInput(input);
    }
    const { flushTimeoutMs } = this.reader;
    if (flushTimeoutMs && this.terminal) this.escapeTimer = setTimeout(this.readInput, flushTimeoutMs);
  };
}
