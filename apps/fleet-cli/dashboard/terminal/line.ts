import { sanitizeLine } from '#protocol/text';
import type { StyleToken } from './theme.ts';
import { getTextWidth, sliceCells, wrapToWidth } from './width.ts';

/** A run of text in one style. Only `createSpan` creates one, and it removes control characters. */
export interface Span {
  readonly text: string;
  readonly width: number;
  readonly styleToken: StyleToken;
  /** The pane's own colors, as SGR parameters. */
  readonly sgr?: string;
  readonly isSelected?: boolean;
  /** Whether the terminal's cursor is at the start of this span. */
  readonly hasCursor?: boolean;
  readonly onClick?: () => void;
}

export type Line = Span[];
type SpanAttributes = Omit<Span, 'text' | 'width' | 'styleToken'>;

export function createSpan(untrusted: string, styleToken: StyleToken = 'plain', attributes?: SpanAttributes): Span {
  const text = sanitizeLine(untrusted);
  return { text, width: getTextWidth(text), styleToken, ...attributes };
}

export const createGap = (width: number): Span => createSpan(' '.repeat(Math.max(0, width)));

export const getLineWidth = (line: Line): number => line.reduce((sum, { width }) => sum + width, 0);

/** Attributes that a span already has take precedence. */
export const withAttributes = (line: Line, attributes: SpanAttributes): Line =>
  line.map((each) => ({ ...attributes, ...each }));

/** Returns the cells in the range [`from`, `to`). */
export function sliceLine(line: Line, from: number, to: number): Line {
  let end = 0;
  return line.flatMap((each) => {
    const start = end;
    end += each.width;
    if (start >= from && end <= to) return each;
    const [first, last] = [Math.max(from - start, 0), Math.min(to - start, each.width)];
    return first < last ? { ...each, text: sliceCells(each.text, first, last), width: last - first } : [];
  });
}

/** Pads `line`, or truncates it with an ellipsis, to exactly `width` cells. */
export function fitLine(line: Line, width: number): Line {
  const padding = width - getLineWidth(line);
  if (padding >= 0) return padding > 0 ? [...line, createGap(padding)] : line;
  if (width < 1) return [];
  const kept = sliceLine(line, 0, width - 1);
  return [...kept, { ...(kept.at(-1) ?? line[0]!), text: '…', width: 1, hasCursor: false }];
}

export const alignRight = (line: Line, width: number): Line =>
  fitLine([createGap(width - getLineWidth(line)), ...line], width);

/** Aligns `left` and `right` to the two edges. Truncates `left` if both do not fit. */
export function justifyLine(left: Line, right: Line, width: number): Line {
  return fitLine([...fitLine(left, width - getLineWidth(right)), ...right], width);
}

/** Omits empty parts. */
export function joinLines(parts: (Line | false | undefined)[], separator: Span): Line {
  return parts
    .filter((part): part is Line => Boolean(part && part.length > 0))
    .flatMap((part, index) => (index > 0 ? [separator, ...part] : part));
}

/** Renders a horizontal rule with a title. Omits `right` if it does not fit. */
export function renderRule(title: Line, right: Line, width: number): Line {
  const start = [createSpan('─ ', 'rule'), ...title, createGap(1)];
  const end = right.length > 0 ? [createGap(1), ...right, createSpan(' ─', 'rule')] : [];
  const shown = getLineWidth(start) + getLineWidth(end) < width ? end : [];
  const padding = Math.max(0, width - getLineWidth(start) - getLineWidth(shown));
  return fitLine([...start, createSpan('─'.repeat(padding), 'rule'), ...shown], width);
}

/** Wraps `text` at spaces, and keeps its line breaks. */
export function renderParagraph(text: string, styleToken: StyleToken, width: number): Line[] {
  const rows = text.split('\n').flatMap((line) => wrapToWidth(sanitizeLine(line), width, { atSpaces: true }));
  return rows.map((row) => [createSpan(row, styleToken)]);
}

export const indentLines = (lines: Line[], margin: Span = createGap(1)): Line[] =>
  lines.map((line) => [margin, ...line]);

/** Pads or truncates `lines` to exactly `rows` by `cols`. */
export function fitBlock(lines: Line[], { cols, rows }: { cols: number; rows: number }): Line[] {
  return Array.from({ length: Math.max(0, rows) }, (_, y) => fitLine(lines[y] ?? [], cols));
}

/** Joins blocks of equal height, with a vertical rule between them. */
export function joinColumns(blocks: Line[][]): Line[] {
  return blocks[0]!.map((_, y) =>
    joinLines(
      blocks.map((each) => each[y]),
      createSpan(y === 0 ? '┬' : '│', 'rule'),
    ),
  );
}

/** Matches SGR sequences, and the two kinds that are discarded: erase in line, and hyperlinks. */
const SEQUENCE = /\x1b\[([\d;:]{0,80})m|\x1b\[K|\x1b\]8;[^\x1b]*\x1b\\/;

/** Parses one row of a pane's screen. Each SGR sequence in it specifies a complete style. */
export function parseStyledLine(row: string): Line {
  const line: Line = [];
  let sgr = '';
  for (const [index, part] of (row.split(SEQUENCE) as (string | undefined)[]).entries()) {
    if (index % 2 === 1) sgr = part ?? sgr;
    else if (part) line.push(createSpan(part, 'plain', { sgr }));
  }
  return line;
}

/** Truncates in the middle, because names such as `fan/claude` and `fan/codex` differ at the end. */
export function fitName(name: Span, width: number): Line {
  if (name.width <= width) return fitLine([name], width);
  const head = Math.floor(width / 2);
  return [...fitLine([name], head), ...sliceLine([name], name.width - width + head, Infinity)];
}
