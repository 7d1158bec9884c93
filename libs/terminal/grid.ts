import type { Scrollback } from './scrollback.ts';
import { MAX_CELL_LENGTH } from './limits.ts';
import type { Style } from './style.ts';
import {
  CELL_WORDS,
  COLOR,
  COLOR_256,
  DECORATED,
  NARROW,
  getCells,
  setDecoration,
  decorateCells,
  getLink,
  openXterm,
  getUnderline,
  type CsiHandler,
  type Handlers,
  type ScreenBuffer,
  type Parameters,
  type CellAttributes,
  type Row,
  type Xterm,
} from './xterm.ts';

export interface Size {
  cols: number;
  rows: number;
}

const WRITTEN = -1;

/**
 * The cells, cursor and current attributes of a terminal of one size. Rows that scroll off the main screen go to the
 * scrollback.
 */
export class Grid {
  readonly cols: number;
  readonly rows: number;
  readonly handlers: Handlers;
  readonly main: ScreenBuffer;
  /** The active screen buffer. */
  buffer: ScreenBuffer;
  private readonly xterm: Xterm;
  private readonly scrollback: Scrollback;
  private readonly attributes: CellAttributes;
  private readonly erasedRow: Uint32Array;
  private readonly oneCodePoint = new Uint32Array(1);
  private usesLineDrawing = false;

  constructor({ cols, rows }: Size, scrollback: Scrollback) {
    this.cols = cols;
    this.rows = rows;
    this.scrollback = scrollback;
    this.xterm = openXterm(cols, rows, (wrapped) => this.scrollUp(1, wrapped));
    this.handlers = this.xterm.handlers;
    this.attributes = this.handlers.getAttrData();
    this.buffer = this.main = this.xterm.buffers.normal;
    this.erasedRow = getCells(this.main.lines.get(0)).slice();
  }

  get alternate(): boolean {
    return this.buffer !== this.main;
  }

  /** The cursor's column, with a pending wrap counted as the last one. */
  get column(): number {
    return Math.min(this.buffer.x, this.cols - 1);
  }

  /** Whether the cursor is at the start of a blank last row, and no mode or attribute affects printing or scrolling. */
  get isAtPlainBottom(): boolean {
    const { buffer, attributes, rows } = this;
    if (buffer.x !== 0 || buffer.y !== rows - 1 || buffer.scrollTop !== 0 || buffer.scrollBottom !== rows - 1)
      return false;
    const row = buffer.lines.get(buffer.y);
    const hasDefaultStyle = attributes.fg === 0 && attributes.bg === 0 && getUnderline(attributes.extended) === 0;
    const isSpecial = this.alternate || this.usesLineDrawing || this.xterm.ansiModes.insertMode;
    return row.erasedIn === 0 && !row.isWrapped && hasDefaultStyle && !isSpecial;
  }

  get style(): Style {
    return {
      fg: this.attributes.fg | 0,
      bg: this.attributes.bg & ~DECORATED,
      underline: getUnderline(this.attributes.extended),
    };
  }

  set style({ fg, bg, underline }: Style) {
    this.attributes.fg = fg;
    this.attributes.bg = bg;
    setDecoration(this.attributes, underline, this.link);
  }

  get link(): string {
    return getLink(this.attributes.extended);
  }

  set link(link: string) {
    setDecoration(this.attributes, getUnderline(this.attributes.extended), link);
  }

  configure(modes: { insert: boolean; origin: boolean; wrap: boolean; usesLineDrawing: boolean }): void {
    this.xterm.ansiModes.insertMode = modes.insert;
    this.xterm.privateModes.origin = modes.origin;
    this.xterm.privateModes.wraparound = modes.wrap;
    this.usesLineDrawing = modes.usesLineDrawing;
    this.handlers.selectCharset(modes.usesLineDrawing ? '(0' : '(B');
  }

  getCharWidth(codePoint: number): number {
    return this.xterm.getCharWidth(codePoint);
  }

  getRows(buffer: ScreenBuffer): Row[] {
    return Array.from({ length: this.rows }, (_, y) => buffer.lines.get(y));
  }

  /**
   * Prints at least the byte at `from`, and as much following printable ASCII as the fast path allows. Returns the
   * offset after it.
   */
  printAscii(bytes: Buffer, from: number): number {
    const { buffer, attributes } = this;
    const cells = getCells(this.getWritableRow());
    if (!this.canWriteDirectly(cells)) {
      this.printWithXterm(bytes[from]!);
      return from + 1;
    }
    const { fg, bg } = attributes;
    const stop = Math.min(bytes.length, from + this.cols - buffer.x);
    let cell = buffer.x * CELL_WORDS;
    let at = from;
    for (; at < stop; at++, cell += CELL_WORDS) {
      const byte = bytes[at]!;
      if (byte < 0x20 || byte > 0x7e) break;
      cells[cell] = NARROW | byte;
      cells[cell + 1] = fg;
      cells[cell + 2] = bg;
    }
    this.advanceCursor(cells, at - from);
    return at;
  }

  print(codePoint: number): void {
    const width = this.getCharWidth(codePoint);
    if (width === 0) return this.addCombiningMark(codePoint);
    const cells = getCells(this.getWritableRow());
    const { x } = this.buffer;
    if (x + width > this.cols || !this.canWriteDirectly(cells)) return this.printWithXterm(codePoint);
    this.setCell(cells, x, (width * NARROW) | codePoint);
    if (width === 2) this.setCell(cells, x + 1, 0);
    this.advanceCursor(cells, width);
  }

  /** Applies an SGR. Resets and palette colors, the most frequent cases, bypass xterm, which allocates for them. */
  changeStyle(parameters: Parameters): void {
    const { attributes } = this;
    const { params, length } = parameters;
    if (length === 1 && params[0] === 0 && !(attributes.bg & DECORATED) && getUnderline(attributes.extended) === 0) {
      attributes.fg = attributes.bg = 0;
    } else if (length === 3 && params[0] === 38 && params[1] === 5 && !parameters.hasAnySubParams) {
      attributes.fg = (attributes.fg & ~COLOR) | COLOR_256 | (params[2]! & 0xff);
    } else {
      this.handlers.charAttributes(parameters);
    }
  }

  /** For xterm's handlers that change the cursor's row. */
  editRow(handler: CsiHandler, parameters: Parameters): void {
    this.handlers[handler](parameters);
    this.getWritableRow();
  }

  /**
   * xterm adds the top margin twice for a move that keeps or is relative to the row, so those run without origin mode.
   */
  moveCursor(handler: CsiHandler, parameters: Parameters): void {
    const { privateModes } = this.xterm;
    const { origin } = privateModes;
    privateModes.origin = false;
    this.handlers[handler](parameters);
    privateModes.origin = origin;
  }

  scrollUp(count: number, wrapped = false): void {
    const { lines, scrollTop, scrollBottom } = this.buffer;
    if (scrollTop === 0 && !this.alternate) {
      for (let y = 0; y < count && y <= scrollBottom; y++) {
        const next = y < scrollBottom ? lines.get(y + 1) : undefined;
        this.scrollback.push(lines.get(y), next?.isWrapped ?? wrapped, next);
      }
    }
    if (count === 1 && scrollBottom - scrollTop === this.rows - 1) this.eraseRow(lines.recycle());
    else this.shiftRows(scrollTop, -count);
    lines.get(scrollBottom).isWrapped = wrapped;
  }

  /** Moves the rows from `top` to the end of the scroll region by `offset`, up if negative, and erases the gap. */
  shiftRows(top: number, offset: number): void {
    const { lines, scrollBottom } = this.buffer;
    const rows: Row[] = [];
    for (let y = top; y <= scrollBottom; y++) rows.push(lines.get(y));
    const distance = Math.max(-rows.length, Math.min(rows.length, offset));
    rows.forEach((row, index) => {
      const target = index + distance;
      if (target < 0 || target >= rows.length) this.eraseRow(row);
      lines.set(top + ((target + rows.length) % rows.length), row);
    });
  }

  /** A fast path: nearly every line of a redraw ends with this sequence, and xterm erases cell by cell. */
  eraseInLine(parameters: Parameters): void {
    const { x } = this.buffer;
    const row = this.getWritableRow();
    const cells = getCells(row);
    const isSplitting = x === this.cols || cells[x * CELL_WORDS] === 0;
    if (parameters.params[0] !== 0 || isSplitting || this.xterm.privateModes.origin) {
      return this.editRow('eraseInLine', parameters);
    }
    cells.set(this.getErasedCells(this.attributes.bg & COLOR).subarray(x * CELL_WORDS), x * CELL_WORDS);
    if (x === 0) row.isWrapped = false;
  }

  /** xterm's handler is slow for the whole screen, and from the last cell it accesses a row below the screen. */
  eraseInDisplay(parameters: Parameters): void {
    const { x, y } = this.buffer;
    const part = parameters.params[0];
    const isFromHome = part === 0 && x === 0 && y === 0;
    if (part === 2 || isFromHome || (part === 1 && y === this.rows - 1 && x >= this.cols - 1)) return this.eraseAll();
    if (part === 0) {
      this.eraseInLine(parameters);
      for (let below = y + 1; below < this.rows; below++) this.eraseRow(this.buffer.lines.get(below));
    } else if (part === 1) {
      this.handlers.eraseInDisplay(parameters);
      for (let above = 0; above <= y; above++) this.buffer.lines.get(above).erasedIn = WRITTEN;
    }
  }

  eraseAll(color?: number): void {
    for (let y = 0; y < this.rows; y++) this.eraseRow(this.buffer.lines.get(y), color);
    if (!this.alternate) this.scrollback.setFloor();
  }

  /** The two screens share the cursor and the scroll region, as in xterm proper and tmux. */
  showAlternate(alternate: boolean): void {
    const { buffers } = this.xterm;
    const { scrollTop, scrollBottom } = this.buffer;
    if (alternate) buffers.activateAltBuffer();
    else buffers.activateNormalBuffer();
    this.buffer = buffers.active;
    this.buffer.scrollTop = scrollTop;
    this.buffer.scrollBottom = scrollBottom;
    if (alternate) this.eraseAll(0);
  }

  dispose(): void {
    this.xterm.dispose();
  }

  /** Whether printing a character that fits the row only overwrites the cells at the cursor. */
  private canWriteDirectly(cells: Uint32Array): boolean {
    const { x } = this.buffer;
    const special = this.usesLineDrawing || this.xterm.ansiModes.insertMode;
    return !special && x < this.cols && cells[x * CELL_WORDS] !== 0;
  }

  private advanceCursor(cells: Uint32Array, count: number): void {
    const { buffer, attributes } = this;
    if (attributes.bg & DECORATED) decorateCells(buffer.lines.get(buffer.y), buffer.x, buffer.x + count, attributes);
    const x = (buffer.x += count);
    // The left half of a wide character was overwritten.
    if (x < this.cols && cells[x * CELL_WORDS] === 0) this.setCell(cells, x, NARROW);
  }

  private setCell(cells: Uint32Array, x: number, content: number): void {
    const cell = x * CELL_WORDS;
    cells[cell] = content;
    cells[cell + 1] = this.attributes.fg;
    cells[cell + 2] = this.attributes.bg;
  }

  private printWithXterm(codePoint: number): void {
    // Otherwise xterm would overwrite half of a wide character at the margin, and keep the other half.
    if (!this.xterm.privateModes.wraparound) this.buffer.x = this.column;
    this.oneCodePoint[0] = codePoint;
    this.handlers.print(this.oneCodePoint, 0, 1);
    // The cursor may have wrapped to another row.
    this.getWritableRow();
  }

  private getWritableRow(): Row {
    const row = this.buffer.lines.get(this.buffer.y);
    row.erasedIn = WRITTEN;
    return row;
  }

  private addCombiningMark(codePoint: number): void {
    const row = this.buffer.lines.get(this.buffer.y);
    const x = this.buffer.x - (this.buffer.x > 0 && row.getWidth(this.buffer.x - 1) === 0 ? 2 : 1);
    const length = x < 0 ? 0 : row.getString(x).length;
    if (length > 0 && length < MAX_CELL_LENGTH) row.addCodepointToCell(x, codePoint, 0);
  }

  /** A no-op for an erased row, so that a repeated short sequence cannot cost a full screen of work each time. */
  private eraseRow(row: Row, color: number = this.attributes.bg & COLOR): void {
    row.isWrapped = false;
    if (row.erasedIn === color) return;
    row.erasedIn = color;
    getCells(row).set(this.getErasedCells(color));
  }

  private getErasedCells(color: number): Uint32Array {
    const { erasedRow } = this;
    if (erasedRow[2] !== color) for (let at = 2; at < erasedRow.length; at += CELL_WORDS) erasedRow[at] = color;
    return erasedRow;
  }
}
