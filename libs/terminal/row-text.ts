/** Converts a row's cells to ANSI text that starts and ends in the default style, and such text to plain text. */
import type { ByteWriter } from './byte-writer.ts';
import { encodeLink, writeStyle } from './style.ts';
import {
  CELL_WORDS,
  CODE_POINT,
  COLOR,
  COMBINED,
  DECORATED,
  HAS_TEXT,
  NARROW,
  WIDTH_SHIFT,
  getCells,
  getDecoration,
  getLink,
  getUnderline,
  type Row,
} from './xterm.ts';

/** The space prevents the erase from removing the last character if the text ends exactly at the margin. */
const COLORED_TAIL = ' \x1b[K';
const SPACE = 0x20;
const ERASED_CELL = '\x1b[X\x1b[C';
const NOT_TEXT = / \x1b\[K|\x1b\[[\d;:]*m|\x1b\]8;[^\x1b]*\x1b\\/g;

export function stripStyles(ansi: string): string {
  return ansi.replace(NOT_TEXT, '');
}

/** Makes untrusted text safe to draw as one line. */
export function replaceControlCharacters(text: string): string {
  return text.replace(/\p{Cc}/gu, ' ');
}

/** How many cells of a row that `next` continues belong to the line: a wide character may have wrapped one early. */
export function getWrappedLength(row: Row, next: Row | undefined): number {
  const last = row.length - 1;
  return (next?.getWidth(0) ?? 2) === 2 && getCells(row)[last * CELL_WORDS] === NARROW ? last : row.length;
}

/** Writes only the characters of a row, without trailing spaces. */
export function writePlainRow(out: ByteWriter, row: Row): void {
  const cells = getCells(row);
  let end = out.length;
  for (let x = 0; x < row.length;) {
    const content = cells[x * CELL_WORDS]!;
    if (content & COMBINED) out.writeText(row.getString(x));
    else out.writeCodePoint(content & CODE_POINT || SPACE);
    if ((content & HAS_TEXT) > SPACE) end = out.length;
    x += content >> WIDTH_SHIFT || 1;
  }
  out.length = end;
}

/** Writes a row of a screen, in full if `next` continues it. */
export function writeRow(out: ByteWriter, row: Row, next: Row | undefined): void {
  if (next?.isWrapped) writeCells(out, row, 0, getWrappedLength(row, next));
  else writeLastRow(out, row);
}

/**
 * Writes a row that ends its line: up to `width` cells, without trailing erased cells. `mode` says how it will be
 * drawn: at any width, on a row that is wide enough, or to restore the exact cells.
 */
export function writeLastRow(
  out: ByteWriter,
  row: Row,
  width: number = row.length,
  mode: 'any-width' | 'same-width' | 'exact' = 'any-width',
): void {
  const cells = getCells(row);
  const tailColor = cells[(width - 1) * CELL_WORDS + 2]! & COLOR;
  let end = width;
  for (let offset = (width - 1) * CELL_WORDS; end > 0; offset -= CELL_WORDS, end--) {
    if (cells[offset] !== NARROW || (cells[offset + 2]! & COLOR) !== tailColor) break;
  }
  writeCells(out, row, 0, end, mode === 'exact');
  if (tailColor === 0 || end === width) return;
  writeStyle(out, 0, tailColor, 0);
  out.writeAscii(mode === 'any-width' ? COLORED_TAIL : '\x1b[K');
  out.writeAscii('\x1b[m');
}

/** Writes exactly the cells `from` to `to`. Erased ones become spaces, unless `keepErased` is set. */
export function writeCells(out: ByteWriter, row: Row, from: number, to: number, keepErased = false): void {
  const cells = getCells(row);
  let fg = 0;
  let bg = 0;
  let underline = 0;
  let link = '';
  for (let x = from; x < to;) {
    const content = cells[x * CELL_WORDS]!;
    const width = content >> WIDTH_SHIFT;
    const visible = (content & HAS_TEXT) !== 0 && x + width <= to;
    const cellFg = visible ? cells[x * CELL_WORDS + 1]! | 0 : 0;
    const cellBg = cells[x * CELL_WORDS + 2]! & (visible ? -1 : COLOR);
    const decoration = cellBg & DECORATED ? getDecoration(row, x) : undefined;
    const cellUnderline = getUnderline(decoration);
    if (cellFg !== fg || cellBg !== bg || cellUnderline !== underline) {
      fg = cellFg;
      bg = cellBg;
      underline = cellUnderline;
      writeStyle(out, fg, bg, underline);
    }
    if (getLink(decoration) !== link) {
      link = getLink(decoration);
      out.writeText(encodeLink(link));
    }

    if (!visible) {
      out.writeAscii(keepErased ? ERASED_CELL : ' ');
      x++;
    } else if (isAscii(content) && !decoration) {
      x = writeAsciiRun(out, cells, x, to);
    } else {
      if (content & COMBINED) out.writeText(row.getString(x));
      else out.writeCodePoint(content & CODE_POINT);
      x += width || 1;
    }
  }
  if (link) out.writeAscii(encodeLink(''));
  if (fg || bg) out.writeAscii('\x1b[m');
}

/** Hot loop: nearly every cell that enters the scrollback passes through it. Returns the column where the run ends. */
function writeAsciiRun(out: ByteWriter, cells: Uint32Array, from: number, to: number): number {
  out.reserve(to - from);
  const { buffer } = out;
  let { length } = out;
  let offset = from * CELL_WORDS;
  const fg = cells[offset + 1];
  const bg = cells[offset + 2];
  let x = from;
  do {
    buffer[length++] = cells[offset]!;
    offset += CELL_WORDS;
  } while (++x < to && isAscii(cells[offset]!) && cells[offset + 1] === fg && cells[offset + 2] === bg);
  out.length = length;
  return x;
}

function isAscii(content: number): boolean {
  return content > NARROW && content < NARROW + 0x80;
}
