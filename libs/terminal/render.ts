/** Options for the sequences that bring a viewer's terminal to a pane's state. */
import { ByteWriter } from './byte-writer.ts';
import type { Grid, Size } from './grid.ts';
import type { TextRow } from './scrollback.ts';
import { MAX_FRAME_HISTORY_LENGTH } from './limits.ts';
import {
  ASCII,
  CURSOR_VISIBLE,
  ORIGIN,
  SYNCHRONIZED,
  WRAP,
  encodeCharsets,
  isOn,
  getKeyboardFlags,
  encodeKeyboardFlags,
  encodeMode,
  encodePersistentModes,
  type PerScreen,
} from './modes.ts';
import { replaceControlCharacters, stripStyles, writeCells, writeLastRow, writeRow } from './row-text.ts';
import { encodeLink, encodeStyle } from './style.ts';
import type { Terminal } from './terminal.ts';
import type { ScreenBuffer } from './xterm.ts';

export interface RenderOptions {
  size: Size;
  historyFrom?: number;
  historyTo?: number;
  notice?: string;
  /** For a terminal that has been resized: it first scrolls until the cursor of its main screen is on this row. */
  realign?: { cursorRow: number; fromAlternate: boolean };
}

/** Resets every mode and attribute that affects the position or appearance of text. */
const NEUTRAL = `\x1b[m\x1b[4l\x1b[?6l\x1b[?7h\x1b[r${encodeCharsets(ASCII)}${encodeLink('')}`;
const TO_MAIN_SCREEN = `${encodeKeyboardFlags(0)}\x1b[?1049l`;
/** Erases from the second cell on: on a full erase, tmux and others move the screen to their scrollback. */
const ERASE_ALL_BUT_FIRST_CELL = '\x1b[1;2H\x1b[J\x1b[H';
const ERASE = `${ERASE_ALL_BUT_FIRST_CELL}\x1b[2K`;
/** Erasing the whole top row would separate it from the start of its line in the scrollback. */
const ERASE_KEEPING_WRAP = `${ERASE_ALL_BUT_FIRST_CELL}\x1b[X`;
/** A wide space wraps from the last column as well as from beyond it. */
const FORCE_WRAP = '\u3000\r';

export function renderTerminal(
  terminal: Terminal,
  { size, historyFrom, historyTo, notice, realign }: RenderOptions,
): Buffer {
  const { grid, modes } = terminal;
  const out = new ByteWriter();
  out.writeText(encodeMode(SYNCHRONIZED, true) + encodeMode(CURSOR_VISIBLE, false));
  if (realign) {
    // Regardless of the cursor's position, these line feeds scroll by the number of rows that it is too low.
    const lineFeeds = '\n'.repeat(Math.max(0, size.rows - 1 - realign.cursorRow));
    out.writeText(`${realign.fromAlternate ? TO_MAIN_SCREEN : ''}\x1b[m\x1b7\x1b[r\x1b8${lineFeeds}`);
  }
  out.writeText(TO_MAIN_SCREEN + NEUTRAL);

  const history =
    historyFrom === undefined ? [] : truncateToNewest(terminal.scrollback.readRows(historyFrom, historyTo));
  const isPartial = historyTo !== undefined && historyTo < terminal.scrollback.end;
  const topContinues = grid.main.lines.get(0).isWrapped;
  out.writeText((history[0]?.continues ?? topContinues) ? ERASE_KEEPING_WRAP : ERASE);
  if (history.length > 0) {
    history.forEach((row, index) => out.writeText(index === 0 || row.continues ? row.text : `\r\n${row.text}`));
    const joins = topContinues && !isPartial && size.cols === grid.cols && endsAtMargin(grid, history);
    out.writeText((joins ? FORCE_WRAP : '\r\n') + '\n'.repeat(size.rows - 1));
    // Erase that space, and the color that fills a row which scrolls in while colored text wraps.
    out.writeText(joins ? ERASE_KEEPING_WRAP : ERASE);
  }

  writeScreenBuffer(out, grid, grid.main, size, getFirstVisibleRow(terminal.mainCursor.y, size));
  if (grid.alternate) {
    out.writeText(`${encodePerScreenState(modes.main)}\x1b[?1049h${NEUTRAL}${ERASE}`);
    writeScreenBuffer(out, grid, grid.buffer, size, getFirstVisibleRow(grid.buffer.y, size));
  }
  if (notice !== undefined)
    out.writeText(
      `${encodeCursorMove(0, size.rows - 1)}\x1b[2K\x1b[7m${clipText(grid, replaceControlCharacters(notice), size.cols)}`,
    );
  out.writeText(renderSettings(terminal, size));
  return out.bytes;
}

/** What a viewer receives instead of a full reset, after `terminal` has been reset. */
export function renderReset(terminal: Terminal): string {
  return TO_MAIN_SCREEN + NEUTRAL + ERASE + renderSettings(terminal);
}

/** Renders all state except the cells. */
export function renderSettings(terminal: Terminal, size: Size = terminal.grid): string {
  const { grid, modes } = terminal;
  const sameSize = size.cols === grid.cols && size.rows === grid.rows;
  // Keyboard modes come first: a terminal without them may parse them as an SGR or as "restore cursor".
  return (
    encodePersistentModes(modes) +
    NEUTRAL +
    encodePerScreenState(terminal.perScreen) +
    NEUTRAL +
    (sameSize
      ? encodeExactCursor(terminal)
      : encodeCursorMove(grid.column, grid.buffer.y - getFirstVisibleRow(grid.buffer.y, size))) +
    encodeStyle(grid.style) +
    (grid.link && encodeLink(grid.link)) +
    encodeCharsets(modes.charsets) +
    (modes.insert ? '\x1b[4h' : '') +
    (isOn(modes, WRAP) ? '' : encodeMode(WRAP, false)) +
    encodeMode(CURSOR_VISIBLE, isOn(modes, CURSOR_VISIBLE)) +
    encodeMode(SYNCHRONIZED, isOn(modes, SYNCHRONIZED))
  );
}

function truncateToNewest(rows: TextRow[]): TextRow[] {
  let length = 0;
  return rows.slice(rows.findLastIndex(({ text }) => (length += text.length + 2) > MAX_FRAME_HISTORY_LENGTH) + 1);
}

function encodeCursorMove(x: number, y: number): string {
  return `\x1b[${y + 1};${x + 1}H`;
}

export function getFirstVisibleRow(cursorRow: number, size: Size): number {
  return Math.max(0, cursorRow - size.rows + 1);
}

/** Draws on an erased screen. A soft wrap can be produced only by writing past the right margin. */
function writeScreenBuffer(out: ByteWriter, grid: Grid, buffer: ScreenBuffer, size: Size, top: number): void {
  const rows = grid.getRows(buffer).slice(top, top + size.rows);
  const keepsWraps = size.cols === grid.cols;
  rows.forEach((row, y) => {
    const continuesPrevious = keepsWraps && y > 0 && row.isWrapped;
    if (!continuesPrevious) out.writeAscii(encodeCursorMove(0, y));
    const before = out.length;
    if (continuesPrevious || (keepsWraps && rows[y + 1]?.isWrapped)) writeRow(out, row, rows[y + 1]);
    else writeLastRow(out, row, Math.min(size.cols, grid.cols), 'same-width');
    if (continuesPrevious && out.length === before) out.writeAscii(' ');
  });
}

/** Leaves the cursor and attributes at their saved values, which entering the alternate screen then saves again. */
function encodePerScreenState(screen: PerScreen): string {
  const { x, y, style, charsets, origin } = screen.savedCursor;
  const cursor = encodeMode(ORIGIN, origin) + encodeCursorMove(x, y) + encodeStyle(style) + encodeCharsets(charsets);
  return `${encodeKeyboardFlags(getKeyboardFlags(screen))}${cursor}\x1b7`;
}

function encodeExactCursor({ grid, modes }: Terminal): string {
  const { x, y, scrollTop, scrollBottom, lines } = grid.buffer;
  const origin = isOn(modes, ORIGIN);
  const row = origin ? y - scrollTop : y;
  const isFullScreen = scrollBottom - scrollTop === grid.rows - 1;
  const region = (isFullScreen ? '' : `\x1b[${scrollTop + 1};${scrollBottom + 1}r`) + encodeMode(ORIGIN, origin);
  if (x < grid.cols) return region + encodeCursorMove(x, row);
  // Only printing in the last column leaves a wrap pending.
  const lastCharacter = grid.cols - (lines.get(y).getWidth(grid.cols - 1) === 0 ? 2 : 1);
  const out = new ByteWriter();
  writeCells(out, lines.get(y), lastCharacter, grid.cols);
  return region + encodeCursorMove(lastCharacter, row) + out.bytes.toString();
}

/** Whether the last scrollback line fills its last row. It may not, if it was written at another width. */
function endsAtMargin(grid: Grid, history: TextRow[]): boolean {
  const lineStart = history.findLastIndex((row) => !row.continues);
  let column = 0;
  for (const row of history.slice(Math.max(0, lineStart))) {
    for (const character of stripStyles(row.text)) {
      const width = grid.getCharWidth(character.codePointAt(0)!);
      column = column + width > grid.cols ? width : column + width;
    }
  }
  return column >= grid.cols - 1;
}

/** Clips to `cols` cells. */
function clipText(grid: Grid, text: string, cols: number): string {
  let fitted = '';
  let remainingColumns = cols;
  for (const character of text) {
    const width = grid.getCharWidth(character.codePointAt(0)!);
    if (width > remainingColumns) break;
    fitted += character;
    remainingColumns -= width;
  }
  return fitted;
}
