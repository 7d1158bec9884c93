import { sanitizeLine } from '#protocol/text';
import { isNarrow } from './narrow.ts';
import { formatLines } from './print.ts';
import { createStyler, type TextStyle } from './style.ts';
import { wrapText } from './wrap.ts';

export type StyledText = { text: string; textStyle: TextStyle | undefined };
export type Cell = string | StyledText;

const GAP = '  ';
/** No column is truncated below this width. */
const MIN_COLUMN_WIDTH = 12;
/** A last column up to this width is never truncated. */
const SHORT_COLUMN_WIDTH = 16;
/** A continuation line starts at the second column, if the first is at most this wide. */
const MAX_INDENT = 6;

interface TableOptions {
  /** With less width than this, the last column moves to a continuation line. */
  minLastColumnWidth?: number;
  /** If the last column does not fit, it moves to continuation lines, and is not truncated. */
  wrapsLastColumn?: boolean;
  /** The headings of the columns to drop, in this order, before a name is truncated. */
  optionalColumns?: string[];
}

interface Column {
  index: number;
  width: number;
}

type Measure = (text: string) => number;

type MeasuredCell = StyledText & { width: number };

const EMPTY: MeasuredCell = { text: '', textStyle: undefined, width: 0 };

/** Loads the Unicode tables only if the text needs them: that takes longer than the rest of a command. */
async function measureCells(rows: Cell[][]): Promise<{ cells: MeasuredCell[][]; measure: Measure }> {
  const complexCells: MeasuredCell[] = [];
  const cells = rows.map((row) =>
    row.map((cell) => {
      const text = typeof cell === 'string' ? cell : cell.text;
      const textStyle = typeof cell === 'string' ? undefined : cell.textStyle;
      const measuredCell = { text, textStyle, width: text.length };
      if (!isNarrow(text)) complexCells.push(measuredCell);
      return measuredCell;
    }),
  );
  for (const measuredCell of complexCells) measuredCell.text = sanitizeLine(measuredCell.text);
  const needsTables = complexCells.some(({ text }) => !isNarrow(text));
  const measure: Measure = needsTables ? (await import('string-width')).default : (text) => text.length;
  for (const measuredCell of complexCells) measuredCell.width = measure(measuredCell.text);
  return { cells, measure };
}

function sliceToWidth(characters: string[], width: number, measure: Measure): string[] {
  let availableWidth = width;
  const end = characters.findIndex((character) => (availableWidth -= measure(character)) < 0);
  return end < 0 ? characters : characters.slice(0, end);
}

/** With `keepsEnd`, truncates in the middle, because names and paths differ at the end. */
function truncateText(
  text: string,
  width: number,
  { measure, keepsEnd }: { measure: Measure; keepsEnd: boolean },
): string {
  const characters = Array.from(text);
  const end = keepsEnd
    ? sliceToWidth(characters.toReversed(), Math.ceil(width / 2), measure)
        .reverse()
        .join('')
    : '';
  return `${sliceToWidth(characters, width - 1 - measure(end), measure).join('')}…${end}`;
}

const getTotalWidth = (columns: Column[]): number =>
  columns.reduce((sum, { width }) => sum + width + GAP.length, -GAP.length);

/** Drops optional columns, then truncates the widest. If that is not enough, drops other columns from the right. */
function shrinkColumns(naturalColumns: Column[], optionalColumns: number[], availableWidth: number): Column[] {
  let kept = naturalColumns.map((column) => ({ ...column }));
  for (const index of optionalColumns)
    if (getTotalWidth(kept) > availableWidth) kept = kept.filter((column) => column.index !== index);
  const getMinWidth = (): number =>
    getTotalWidth(kept.map(({ index, width }) => ({ index, width: Math.min(width, MIN_COLUMN_WIDTH) })));
  while (getMinWidth() > availableWidth && kept.length > 1) kept.pop();
  while (getTotalWidth(kept) > Math.max(availableWidth, MIN_COLUMN_WIDTH))
    kept.reduce((widest, column) => (column.width >= widest.width ? column : widest)).width--;
  return kept;
}

/** Formats untrusted text in aligned columns that fit the terminal. Piped output is neither truncated nor colored. */
export async function formatTable(
  headings: string[],
  rows: Cell[][],
  {
    wrapsLastColumn,
    minLastColumnWidth = wrapsLastColumn ? Infinity : undefined,
    optionalColumns = [],
  }: TableOptions = {},
): Promise<string> {
  const { cells, measure } = await measureCells([headings.map((text) => ({ text, textStyle: 'dim' })), ...rows]);
  const availableWidth = process.stdout.columns || Infinity;
  const naturalColumns = headings.map((_, index) => ({
    index,
    width: cells.reduce((max, row) => Math.max(max, row[index]?.width ?? 0), 0),
  }));
  const last = naturalColumns.at(-1)!;
  const hasContent = ({ index }: Column): boolean =>
    cells.some((row, y) => y > 0 && !/^-?$/.test(row[index]?.text ?? ''));
  const others = naturalColumns
    .slice(0, -1)
    .filter((column) => getTotalWidth(naturalColumns) <= availableWidth || hasContent(column));
  const remainingWidth = availableWidth - getTotalWidth(others) - GAP.length;
  const isNeverTruncated = minLastColumnWidth === undefined && last.width <= SHORT_COLUMN_WIDTH;
  const isFolded = !isNeverTruncated && remainingWidth < Math.min(last.width, minLastColumnWidth ?? MIN_COLUMN_WIDTH);
  const indent = ' '.repeat(Math.min(others[0]?.width ?? 0, MAX_INDENT)) + GAP;
  const lastWidth = isNeverTruncated
    ? last.width
    : Math.min(last.width, isFolded ? availableWidth - indent.length : remainingWidth);
  const optionalIndexes = optionalColumns.map((heading) => headings.indexOf(heading));
  const columns = shrinkColumns(
    others,
    optionalIndexes,
    isFolded ? availableWidth : availableWidth - lastWidth - GAP.length,
  );

  const style = createStyler(process.stdout);
  const formatCell = (row: MeasuredCell[], column: Column): string => {
    const isLast = column.index === last.index;
    let { text, textStyle, width } = row[column.index] ?? EMPTY;
    if (isLast && wrapsLastColumn) text = wrapText(text, process.stdout, indent.length);
    else if (width > column.width) {
      text = truncateText(text, column.width, {
        measure,
        keepsEnd: isLast ? text.startsWith('/') : /^\S*$|\//.test(text),
      });
      width = measure(text);
    }
    return (textStyle ? style(textStyle, text) : text) + (isLast ? '' : ' '.repeat(column.width - width) + GAP);
  };
  const lastColumn = { index: last.index, width: lastWidth };
  const formatRow = (row: MeasuredCell[], y: number): string => {
    const start = columns.reduce((line, column) => line + formatCell(row, column), '');
    const end = formatCell(row, lastColumn);
    if (!isFolded) return `${(start + end).trimEnd()}\n`;
    return formatLines(start.trimEnd(), y > 0 && end !== '' && indent + end);
  };
  return cells.map(formatRow).join('');
}
