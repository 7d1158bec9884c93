/** The changes to a screen that fleet makes, as opposed to the program. */
import { ByteWriter } from './byte-writer.ts';
import { Grid, type Size } from './grid.ts';
import type { Bookmark, Scrollback, TextRow } from './scrollback.ts';
import { createInitialModes } from './modes.ts';
import { getFirstVisibleRow } from './render.ts';
import { replaceControlCharacters, getWrappedLength, writeCells, writeRow } from './row-text.ts';
import { drawText, drawRows, restoreAllButMain, takeSnapshot, type Snapshot } from './snapshot.ts';
import type { Terminal } from './terminal.ts';
import type { Row } from './xterm.ts';

interface CursorPosition {
  x: number;
  y: number;
}

/**
 * Reprints the end of the scrollback and the main screen at the new size, so that lines reflow and rows move between
 * the screen and the scrollback. The alternate screen is only clipped: its program redraws it.
 */
export function resizeTerminal(
  terminal: Terminal,
  size: Size,
  bookmarks: Iterable<Bookmark>,
  hasViewers: boolean,
): void {
  const { grid, scrollback, mainCursor } = terminal;
  const snapshot = takeSnapshot(terminal, Math.min(size.cols, grid.cols));
  const height = hasViewers ? computeTmuxHeight(terminal, size) : terminal.lastUsedRow + 1;
  const rows = grid.getRows(grid.main).slice(0, height);
  const scrolled = Math.max(0, countScrolledRows(scrollback) + height - size.rows);
  const poppedRows = scrollback.popLines(size.rows);
  const firstRowNumber = scrollback.end;
  replaceGrid(terminal, size);
  const { cursor: moved, starts } = reflowRows(terminal, poppedRows, rows, mainCursor);
  drawText(terminal, '\n'.repeat(height - rows.length));
  scrollback.squeezedOut = hasViewers ? countSqueezedOut(scrollback, scrolled, firstRowNumber, starts) : 0;
  for (const bookmark of bookmarks) {
    const start = starts[Math.min(bookmark.row - firstRowNumber, starts.length - 1)];
    if (start) Object.assign(bookmark, { row: start.row, prefix: start.prefix + bookmark.prefix });
  }
  moved.y = Math.max(0, moved.y - scrollback.end);

  const hidden = getFirstVisibleRow(snapshot.cursor.y, size);
  snapshot.alternate &&= snapshot.alternate.slice(hidden).map(({ text }) => ({ text, continues: false }));
  const x = Math.min(snapshot.cursor.x, grid.cols - 1, size.cols - 1);
  snapshot.cursor = { x, y: snapshot.cursor.y - hidden, scrollTop: 0, scrollBottom: size.rows - 1 };
  restoreState(terminal, snapshot, moved);
}

/** Adds a dim line below all the text of the main screen, and leaves that screen's cursor under it. */
export function appendNotice(terminal: Terminal, text: string): void {
  const snapshot = takeSnapshot(terminal);
  const { lastUsedRow } = terminal;
  replaceGrid(terminal, snapshot);
  drawRows(terminal, snapshot.main);
  const { buffer } = terminal.grid;
  buffer.x = 0;
  buffer.y = lastUsedRow;
  const occupied = buffer.lines.get(lastUsedRow).getTrimmedLength() > 0;
  drawText(terminal, `${occupied ? '\n' : '\x1b[2K'}\x1b[2m${replaceControlCharacters(text)}\x1b[m\r\n`);
  // The cursor may now be outside the scroll region, which origin mode does not allow.
  if (!snapshot.alternate) snapshot.cursor = { x: 0, y: 0, scrollTop: 0, scrollBottom: snapshot.rows - 1 };
  restoreState(terminal, snapshot, { x: buffer.x, y: buffer.y });
}

/** Moves the text of both screens to the scrollback, and resets the terminal. */
export function moveScreenToScrollback(terminal: Terminal): void {
  const { grid, scrollback } = terminal;
  for (const buffer of new Set([grid.main, grid.buffer])) {
    const rows = grid.getRows(buffer);
    const used = rows.slice(0, rows.findLastIndex((row) => row.translateToString(true).trim()) + 1);
    if (buffer !== grid.main) rows[0]!.isWrapped = false;
    used.forEach((row, y) => scrollback.push(row, used[y + 1]?.isWrapped ?? false, used[y + 1]));
  }
  terminal.reset();
}

function replaceGrid(terminal: Terminal, size: Size): void {
  terminal.grid.dispose();
  terminal.grid = new Grid(size, terminal.scrollback);
  terminal.modes = createInitialModes();
}

function restoreState(terminal: Terminal, snapshot: Snapshot, mainCursor: CursorPosition): void {
  const { main, alternate } = snapshot.modes;
  const { cols, rows } = terminal.grid;
  if (snapshot.alternate) main.savedCursor = { ...main.savedCursor, ...mainCursor };
  else snapshot.cursor = { ...snapshot.cursor, ...mainCursor };
  for (const screen of [main, alternate]) {
    const { x, y } = screen.savedCursor;
    screen.savedCursor = { ...screen.savedCursor, x: Math.min(x, cols - 1), y: Math.min(y, rows - 1) };
  }
  restoreAllButMain(terminal, snapshot);
}

/**
 * Returns how many rows, including blank ones, tmux keeps on the screen. A viewer's terminal resizes itself, and rows
 * that it moved to its scrollback cannot be recovered, so the pane moves at least as many.
 */
function computeTmuxHeight({ grid, scrollback, mainCursor }: Terminal, size: Size): number {
  if (size.rows <= grid.rows) return Math.max(size.rows, mainCursor.y + 1);
  return Math.max(grid.rows, size.rows - countScrolledRows(scrollback));
}

function countScrolledRows({ end, floor, squeezedOut }: Scrollback): number {
  return end - floor - squeezedOut;
}

/** tmux adjusts its count of scrolled rows only for those that it splits or joins within that count from the top. */
function countSqueezedOut(
  scrollback: Scrollback,
  scrolled: number,
  firstRowNumber: number,
  starts: Bookmark[],
): number {
  let boundary = scrollback.floor + scrolled;
  for (let index = 0; index + 1 < starts.length; index++) {
    const gained = starts[index + 1]!.row - starts[index]!.row - 1;
    if (gained > 0 ? firstRowNumber + index <= boundary : starts[index]!.row < boundary) boundary += gained;
  }
  return Math.max(0, scrollback.end - boundary);
}

/** Prints the rows. Returns the new start of each row and the new cursor position, as absolute row numbers. */
function reflowRows(
  terminal: Terminal,
  poppedRows: TextRow[],
  rows: Row[],
  cursor: CursorPosition,
): { cursor: CursorPosition; starts: Bookmark[] } {
  const { grid, scrollback } = terminal;
  const { buffer } = grid;
  const out = new ByteWriter();
  const flush = (): void => {
    drawText(terminal, out.bytes);
    out.length = 0;
  };
  const starts: Bookmark[] = [];
  const beginRow = (continues: boolean): void => {
    if (starts.length === 0) buffer.lines.get(0).isWrapped = continues;
    else if (!continues) out.writeAscii('\r\n');
    flush();
    const row = scrollback.end + buffer.y;
    const prefix = buffer.lines.get(buffer.y).translateToString(false, 0, buffer.x);
    starts.push(buffer.x < grid.cols ? { row, prefix } : { row: row + 1, prefix: '' });
  };
  for (const { text, continues } of poppedRows) {
    beginRow(continues);
    out.writeText(text);
  }
  const found = { x: 0, y: 0 };
  rows.forEach((row, y) => {
    const next = rows[y + 1];
    beginRow(row.isWrapped);
    if (y !== cursor.y) return writeRow(out, row, next);
    const end = next?.isWrapped ? getWrappedLength(row, next) : row.getTrimmedLength();
    // Printing through the character under the cursor reveals which row that character moves to.
    const split = cursor.x < end ? cursor.x + (row.getWidth(cursor.x) || 1) : end;
    writeCells(out, row, 0, split);
    flush();
    const pending = cursor.x === end && buffer.x === grid.cols;
    found.x = pending ? buffer.x : Math.max(0, Math.min(buffer.x + cursor.x - split, grid.cols - 1));
    found.y = scrollback.end + buffer.y;
    writeCells(out, row, split, end);
  });
  flush();
  return { cursor: found, starts };
}
