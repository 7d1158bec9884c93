import stringWidth from 'string-width';
import { isNarrow } from '../../output/narrow.ts';

/** Much more than the number of distinct graphemes on one screen. */
const MAX_CACHE_SIZE = 4096;

const segmenter = new Intl.Segmenter();
const widthCache = new Map<string, number>();

export function* splitGraphemes(text: string): Generator<string> {
  if (isNarrow(text)) yield* text;
  else for (const { segment } of segmenter.segment(text)) yield segment;
}

function getGraphemeWidth(grapheme: string): number {
  if (isNarrow(grapheme)) return 1;
  if (widthCache.size > MAX_CACHE_SIZE) widthCache.clear();
  if (!widthCache.has(grapheme)) widthCache.set(grapheme, stringWidth(grapheme));
  return widthCache.get(grapheme)!;
}

export function getTextWidth(text: string): number {
  if (isNarrow(text)) return text.length;
  let width = 0;
  for (const grapheme of splitGraphemes(text)) width += getGraphemeWidth(grapheme);
  return width;
}

/** Returns the cells in the range [`from`, `to`). Half of a wide character becomes a space. */
export function sliceCells(text: string, from: number, to: number): string {
  if (isNarrow(text)) return text.slice(from, to);
  let result = '';
  let start = 0;
  for (const grapheme of splitGraphemes(text)) {
    if (start >= to) break;
    const end = start + getGraphemeWidth(grapheme);
    if (start >= from && end <= to) result += grapheme;
    else if (end > from) result += ' '.repeat(Math.min(end, to) - Math.max(start, from));
    start = end;
  }
  return result;
}

/**
 * Splits `text` into rows of at most `width` cells, dropping nothing. With `atSpaces`, a word is split only if it is
 * too long.
 */
export function wrapToWidth(text: string, width: number, { atSpaces = false } = {}): string[] {
  const rows: string[] = [];
  let row = '';
  let usedWidth = 0;
  for (const grapheme of splitGraphemes(text)) {
    const graphemeWidth = getGraphemeWidth(grapheme);
    if (usedWidth + graphemeWidth > width && row) {
      const wordStart = atSpaces ? row.lastIndexOf(' ') + 1 : 0;
      const carried =
        wordStart > 0 && getTextWidth(row.slice(wordStart)) + graphemeWidth <= width ? row.slice(wordStart) : '';
      rows.push(row.slice(0, row.length - carried.length));
      [row, usedWidth] = [carried, getTextWidth(carried)];
    }
    row += grapheme;
    usedWidth += graphemeWidth;
  }
  return [...rows, row];
}
