import { MAX_COLS, MAX_ROWS } from '#protocol/limits';
import { z } from 'zod';
import { colorsSchema, type Colors } from './query-responses.ts';
import { ByteWriter } from './byte-writer.ts';
import type { Size } from './grid.ts';
import { Scrollback, savedScrollbackSchema, type Bookmark, type ScrollbackBlock, type TextRow } from './scrollback.ts';
import { Interpreter, type TerminalEvent } from './interpreter.ts';
import { MAX_ADDED_BYTES, MIN_COLS } from './limits.ts';
import { BRACKETED_PASTE, CURSOR_KEYS, isOn } from './modes.ts';
import { renderTerminal, type RenderOptions } from './render.ts';
import { appendNotice, resizeTerminal, moveScreenToScrollback } from './reflow.ts';
import { stripStyles, writeLastRow, writePlainRow, writeRow } from './row-text.ts';
import { VtParser, savedParserSchema } from './vt-parser.ts';
import { restoreSnapshot, snapshotSchema, takeSnapshot } from './snapshot.ts';
import { Terminal } from './terminal.ts';
import type { Row } from './xterm.ts';

export type { Bookmark, ScrollbackBlock, TerminalEvent, Size, TextRow };

export interface WriteResult {
  /** The responses to the program's queries, in order. */
  reply: string;
  /**
   * The output for a viewer of the same size that has received a frame and all output since. May share memory with the
   * input.
   */
  forViewers: Buffer;
  events: TerminalEvent[];
}

export const savedScreenSchema = z.object({
  terminal: snapshotSchema,
  history: savedScrollbackSchema,
  /** The parser's state inside an incomplete sequence. */
  unfinished: savedParserSchema,
  title: z.string(),
  titleStack: z.array(z.string()),
  colours: colorsSchema.default({}),
});
export type SavedScreen = z.infer<typeof savedScreenSchema>;

/** The terminal of one pane. It does no I/O and sets no timers. */
export class Screen {
  /** A resize updates these, so that they stay on the same text. */
  readonly bookmarks = new Set<Bookmark>();
  /** The number of viewers' terminals that show this screen. */
  viewerCount = 0;
  private readonly terminal: Terminal;
  private readonly interpreter: Interpreter;
  private parser: VtParser;

  constructor(options: Size & { historyLines: number }) {
    this.terminal = new Terminal(clampSize(options), new Scrollback(options.historyLines));
    this.interpreter = new Interpreter(this.terminal);
    this.parser = new VtParser(this.interpreter);
  }

  /** A missing or corrupt block is replaced by a one-line notice. */
  static restore(saved: SavedScreen, blocks: ScrollbackBlock[], historyLines: number): Screen {
    const screen = new Screen({ cols: saved.terminal.cols, rows: saved.terminal.rows, historyLines });
    screen.terminal.scrollback.restore(saved.history, blocks);
    restoreSnapshot(screen.terminal, saved.terminal);
    screen.parser.restore(saved.unfinished);
    screen.interpreter.title = saved.title;
    screen.interpreter.titleStack = [...saved.titleStack];
    screen.setColors(saved.colours);
    return screen;
  }

  save(): SavedScreen {
    const history = this.terminal.scrollback.save();
    const terminal = takeSnapshot(this.terminal);
    const { title, titleStack, colors } = this.interpreter;
    const unfinished = this.parser.save();
    return { terminal, history, unfinished, title, titleStack: [...titleStack], colours: colors };
  }

  /** Returns the scrollback blocks that a `save` in the same tick references. Calls must not overlap. */
  saveBlocks(): Promise<ScrollbackBlock[]> {
    return this.terminal.scrollback.saveBlocks();
  }

  /** The output may be split at any byte. */
  feed(bytes: Buffer): WriteResult {
    const historyFrom = this.historyEnd;
    const edited = this.parser.parse(bytes);
    const { reply, events, addedBytes } = this.interpreter;
    const forViewers = addedBytes > MAX_ADDED_BYTES ? this.render({ size: this.size, historyFrom }) : edited;
    this.interpreter.addedBytes = 0;
    this.interpreter.reply = '';
    this.interpreter.events = [];
    return { reply, forViewers, events };
  }

  /** Viewers need a new frame afterwards, as they do after `appendNotice` and `resetForNewRun`. */
  resize(size: Size): void {
    const { cols, rows } = clampSize(size);
    if (cols === this.size.cols && rows === this.size.rows) return;
    resizeTerminal(this.terminal, { cols, rows }, this.bookmarks, this.viewerCount > 0);
  }

  /** Sets the colors that are reported to the program's color queries. */
  setColors(colors: Colors): void {
    this.interpreter.colors = { ...this.interpreter.colors, ...colors };
  }

  get size(): Size {
    const { cols, rows } = this.terminal.grid;
    return { cols, rows };
  }

  get title(): string {
    return this.interpreter.title;
  }

  get bracketedPaste(): boolean {
    return isOn(this.terminal.modes, BRACKETED_PASTE);
  }

  get applicationCursorKeys(): boolean {
    return isOn(this.terminal.modes, CURSOR_KEYS);
  }

  get onAlternateScreen(): boolean {
    return this.terminal.grid.alternate;
  }

  /** The absolute number of the oldest row in the scrollback. */
  get historyStart(): number {
    return this.terminal.scrollback.start;
  }

  /** The absolute number of the main screen's top row. Only a resize can decrease it. */
  get historyEnd(): number {
    return this.terminal.scrollback.end;
  }

  /** The row number at which the line in the main screen's top row starts, unless that is over one screen earlier. */
  get topLineStart(): number {
    const { grid, scrollback } = this.terminal;
    if (!grid.main.lines.get(0).isWrapped) return scrollback.end;
    const rows = scrollback.readRows(scrollback.end - grid.rows);
    const first = rows.findLastIndex((row) => !row.continues);
    return first < 0 ? scrollback.end : scrollback.end - rows.length + first;
  }

  /** On the active screen, zero-based. */
  get cursor(): { column: number; row: number } {
    const { grid } = this.terminal;
    return { column: grid.column, row: grid.buffer.y };
  }

  /** On the main screen. */
  get cursorRow(): number {
    return this.terminal.mainCursor.y;
  }

  /** The lowest row of the main screen that has text or the cursor. */
  get lastUsedRow(): number {
    return this.terminal.lastUsedRow;
  }

  findLineStartAfter(rowNumber: number, length: number): number {
    return this.terminal.scrollback.findLineStartAfter(rowNumber, length);
  }

  render(options: RenderOptions): Buffer {
    return renderTerminal(this.terminal, { ...options, size: clampSize(options.size) });
  }

  getVisibleLines(): string[] {
    const { grid } = this.terminal;
    const out = new ByteWriter();
    return grid.getRows(grid.buffer).map((row) => {
      out.length = 0;
      writePlainRow(out, row);
      return out.buffer.toString('utf8', 0, out.length).trimEnd();
    });
  }

  /** The visible rows with their colors and links, as escape sequences. */
  getStyledLines(): string[] {
    const { grid } = this.terminal;
    const out = new ByteWriter();
    return grid.getRows(grid.buffer).map((row) => {
      out.length = 0;
      writeLastRow(out, row, grid.cols);
      return out.bytes.toString();
    });
  }

  /** Returns the last `count` lines of the scrollback followed by the active screen. */
  getLastLines(count: number): string[] {
    const { grid } = this.terminal;
    const visibleRows = toPlainRows(grid.getRows(grid.buffer));
    if (grid.alternate) visibleRows[0]!.continues = false;
    // The number of rows that hold `count` lines is unknown until they are read.
    for (let rows = count + 1; count > 0; rows *= 4) {
      const rowNumber = this.historyEnd - rows;
      const lines = joinRows([...this.readPlainScrollback(rowNumber), ...visibleRows]).map((line) => line.trimEnd());
      lines.length = lines.findLastIndex((line) => line !== '') + 1;
      if (lines.length > count || rowNumber <= this.historyStart) return lines.slice(-count);
    }
    return [];
  }

  /** Returns the plain text of the scrollback from `rowNumber` on, then of the main screen through `lastUsedRow`. */
  readRows(rowNumber: number): TextRow[] {
    const { grid } = this.terminal;
    const visibleRows = toPlainRows(grid.getRows(grid.main).slice(0, this.lastUsedRow + 1));
    return [...this.readPlainScrollback(rowNumber), ...visibleRows.slice(Math.max(0, rowNumber - this.historyEnd))];
  }

  /** Appends a dim line to the main screen. */
  appendNotice(text: string): void {
    appendNotice(this.terminal, text);
  }

  /** Moves the screen to the scrollback and resets all state, for a new process. */
  resetForNewRun(): void {
    moveScreenToScrollback(this.terminal);
    this.parser = new VtParser(this.interpreter);
    this.interpreter.title = '';
    this.interpreter.titleStack = [];
  }

  dispose(): void {
    this.terminal.grid.dispose();
  }

  private readPlainScrollback(rowNumber: number): TextRow[] {
    return this.terminal.scrollback
      .readRows(rowNumber)
      .map(({ text, continues }) => ({ text: stripStyles(text), continues }));
  }
}

export function joinRows(rows: TextRow[]): string[] {
  const lines: string[] = [];
  for (const { text, continues } of rows) lines.push(continues ? (lines.pop() ?? '') + text : text);
  return lines;
}

/** Converts through the scrollback's format, so that a row has the same text before and after it scrolls off. */
function toPlainRows(rows: Row[]): TextRow[] {
  const out = new ByteWriter();
  return rows.map((row, y) => {
    out.length = 0;
    writeRow(out, row, rows[y + 1]);
    return { text: stripStyles(out.bytes.toString()), continues: row.isWrapped };
  });
}

function clampSize({ cols, rows }: Size): Size {
  return { cols: Math.max(MIN_COLS, Math.min(cols, MAX_COLS)), rows: Math.max(1, Math.min(rows, MAX_ROWS)) };
}
