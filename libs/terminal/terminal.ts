import { Grid, type Size } from './grid.ts';
import type { Scrollback } from './scrollback.ts';
import {
  ASCII,
  CURSOR_KEYS,
  CURSOR_VISIBLE,
  HOME,
  ORIGIN,
  WRAP,
  createInitialModes,
  isOn,
  setMode,
  type Charsets,
  type Modes,
  type PerScreen,
} from './modes.ts';
import { PLAIN } from './style.ts';

const TAB_WIDTH = 8;

/** A terminal's whole state, and the operations that touch both its cells and its modes. */
export class Terminal {
  readonly scrollback: Scrollback;
  grid: Grid;
  modes: Modes = createInitialModes();
  /** What REP repeats; 0 before anything is printed. */
  lastPrinted = 0;

  constructor(size: Size, scrollback: Scrollback) {
    this.scrollback = scrollback;
    this.grid = new Grid(size, scrollback);
  }

  get perScreen(): PerScreen {
    return this.grid.alternate ? this.modes.alternate : this.modes.main;
  }

  /** The cursor of the main screen. While the alternate screen is active, the position that it will return to. */
  get mainCursor(): { x: number; y: number } {
    const { x, y } = this.grid.alternate ? this.modes.main.savedCursor : this.grid.main;
    return { x, y };
  }

  get lastUsedRow(): number {
    const lastWithText = this.grid.getRows(this.grid.main).findLastIndex((row) => row.translateToString(true).trim());
    return Math.max(lastWithText, this.mainCursor.y);
  }

  /** Passes the modes that affect drawing to the grid. */
  applyModes(): void {
    const { insert, charsets } = this.modes;
    const usesLineDrawing = charsets.shifted ? charsets.g1 : charsets.g0;
    this.grid.configure({ insert, usesLineDrawing, origin: isOn(this.modes, ORIGIN), wrap: isOn(this.modes, WRAP) });
  }

  setCharsets(change: Partial<Charsets>): void {
    this.modes.charsets = { ...this.modes.charsets, ...change };
    this.applyModes();
  }

  saveCursor(): void {
    const { grid, modes } = this;
    const origin = isOn(modes, ORIGIN);
    this.perScreen.savedCursor = {
      x: grid.column,
      y: grid.buffer.y,
      style: grid.style,
      charsets: modes.charsets,
      origin,
    };
  }

  restoreCursor(): void {
    const { buffer, cols, rows } = this.grid;
    const { x, y, style, charsets, origin } = this.perScreen.savedCursor;
    buffer.x = Math.min(x, cols - 1);
    buffer.y = origin ? Math.max(buffer.scrollTop, Math.min(y, buffer.scrollBottom)) : Math.min(y, rows - 1);
    this.grid.style = style;
    setMode(this.modes, ORIGIN, origin);
    this.setCharsets(charsets);
  }

  /** Moves forward by `count` tab stops, or backward if `count` is negative. */
  moveToTabStop(count: number): void {
    const { buffer, cols } = this.grid;
    const stops = this.modes.tabStops;
    if (buffer.x >= cols) return;
    if (stops) {
      const ahead = stops.filter((x) => (count > 0 ? x > buffer.x : x < buffer.x));
      buffer.x = Math.min(cols - 1, count > 0 ? (ahead[count - 1] ?? cols) : (ahead.at(count) ?? 0));
    } else {
      const stop = (count > 0 ? Math.floor(buffer.x / TAB_WIDTH) : Math.ceil(buffer.x / TAB_WIDTH)) + count;
      buffer.x = Math.max(0, Math.min(cols - 1, stop * TAB_WIDTH));
    }
  }

  setTabStop(on: boolean): void {
    const { column, cols } = this.grid;
    const stops = this.modes.tabStops ?? Array.from({ length: Math.ceil(cols / TAB_WIDTH) }, (_, n) => n * TAB_WIDTH);
    const others = stops.filter((x) => x !== column);
    this.modes.tabStops = on ? [...others, column].sort((a, b) => a - b) : others;
  }

  /** DECSTR. */
  softReset(): void {
    const { grid, modes } = this;
    for (const mode of [CURSOR_KEYS, ORIGIN]) setMode(modes, mode, false);
    for (const mode of [WRAP, CURSOR_VISIBLE]) setMode(modes, mode, true);
    modes.insert = modes.keypad = false;
    this.perScreen.savedCursor = HOME;
    grid.buffer.scrollTop = 0;
    grid.buffer.scrollBottom = grid.rows - 1;
    grid.style = PLAIN;
    grid.link = '';
    this.setCharsets(ASCII);
  }

  /** RIS. The scrollback is kept. */
  reset(): void {
    const { grid } = this;
    grid.showAlternate(false);
    this.softReset();
    this.modes = createInitialModes();
    this.lastPrinted = grid.buffer.x = grid.buffer.y = 0;
    grid.eraseAll();
  }
}
