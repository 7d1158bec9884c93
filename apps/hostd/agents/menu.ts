/** The structure that the dialogs of all agents share: a text, a list of choices and a cursor. */
export interface Menu {
  /** The rows above the first choice. */
  text: string[];
  labels: string[];
  /** The index in `labels` of the choice under the cursor. */
  cursorIndex: number;
  /** The number of the first visible choice, which is not 1 in a scrolled list. Undefined if the list has no numbers. */
  firstNumber?: number;
}

/** The position of one choice in the rows of a dialog. */
interface Choice {
  rowIndex: number;
  labelColumn: number;
}

const NUMBER_PREFIX = /^ *(\d+)\. +(?=\S)/;
/** The arrows at the ends of a scrolled list, and the check mark that precedes the current value. */
const MARGIN_SYMBOL = /^( *)[↑↓✔](?= +\S)/;
export const CHECKBOX = /^ *\[.\] /;
/** The largest number of columns that an agent leaves empty at the right edge when it wraps text. */
const MAX_RIGHT_PADDING = 4;

const getIndent = (row: string): number => row.search(/\S/);

/**
 * Parses the list that holds the last cursor in `rows`. The caller passes only the rows of an open dialog, never those
 * of the transcript. `cursorSymbols` holds the characters that the agent draws as a cursor, and `width` is the number
 * of columns at which it wraps text.
 */
export function parseMenu(rows: string[], cursorSymbols: string, width: number): Menu | undefined {
  const cursor = new RegExp(`^( *)[${cursorSymbols}](?= +\\S)`);
  const cursorRow = rows.findLastIndex((row) => cursor.test(row));
  if (cursorRow === -1) return undefined;
  return parseMenuAt(rows.with(cursorRow, rows[cursorRow]!.replace(cursor, '$1 ')), cursorRow, width);
}

/** Like `parseMenu`, for `rows` that have no cursor symbol. `rows[cursorRow]` is the choice under the cursor. */
export function parseMenuAt(rows: string[], cursorRow: number, width: number): Menu {
  const plainRows = rows.map((row) => row.replace(MARGIN_SYMBOL, '$1 '));
  const isNumbered = NUMBER_PREFIX.test(plainRows[cursorRow]!);
  const choices = isNumbered
    ? findNumberedChoices(plainRows, cursorRow)
    : findUnnumberedChoices(plainRows, cursorRow, width);
  const firstRow = choices[0]!.rowIndex;
  return {
    text: rows.slice(0, firstRow),
    labels: choices.map((choice, index) =>
      readLabel(plainRows.slice(choice.rowIndex, choices[index + 1]?.rowIndex), choice.labelColumn, width),
    ),
    cursorIndex: choices.findIndex(({ rowIndex }) => rowIndex === cursorRow),
    ...(isNumbered && { firstNumber: parseNumber(plainRows[firstRow]!) }),
  };
}

function parseNumber(row: string): number | undefined {
  const digits = NUMBER_PREFIX.exec(row)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Consecutive numbers in one column. Only blank rows and rows with a larger indent can lie between two choices. */
function findNumberedChoices(rows: string[], cursorRow: number): Choice[] {
  const findNeighbors = (direction: 1 | -1): number[] => {
    const rowIndexes: number[] = [];
    let previous = rows[cursorRow]!;
    for (let index = cursorRow + direction; rows[index] !== undefined; index += direction) {
      const row = rows[index]!;
      // Right-aligned numbers of different lengths start one column apart.
      const offset = getIndent(row) - getIndent(previous);
      if (row.trim() === '' || offset > 1) continue;
      if (offset < -1 || parseNumber(row) !== parseNumber(previous)! + direction) break;
      rowIndexes.push(index);
      previous = row;
    }
    return rowIndexes;
  };
  return [...findNeighbors(-1).reverse(), cursorRow, ...findNeighbors(1)].map((rowIndex) => ({
    rowIndex,
    labelColumn: NUMBER_PREFIX.exec(rows[rowIndex]!)![0].length,
  }));
}

/** Adjacent rows that start in the column of the cursor's label. A row with a larger indent is a description. */
function findUnnumberedChoices(rows: string[], cursorRow: number, width: number): Choice[] {
  // A list of checkboxes ends with a button, which has a larger indent.
  const checkboxRow = [rows[cursorRow]!, rows[cursorRow - 1] ?? ''].find((row) => CHECKBOX.test(row));
  const column = getIndent(checkboxRow ?? rows[cursorRow]!);
  const isOutside = (row: string): boolean => getIndent(row) < column;
  const start = rows.findLastIndex((row, index) => index < cursorRow && isOutside(row)) + 1;
  const end = rows.findIndex((row, index) => index > cursorRow && isOutside(row));
  return rows.slice(start, end === -1 ? undefined : end).flatMap((row, offset) => {
    const rowIndex = start + offset;
    const isButton = checkboxRow !== undefined && rowIndex + 1 === (end === -1 ? rows.length : end);
    // The rest of a wrapped label starts in the same column as a choice, but rarely with a capital letter.
    const isContinuation = offset > 0 && !/^ *[\p{Lu}[]/u.test(row) && isWrapped(rows[rowIndex - 1]!, row, width);
    const isChoice = rowIndex === cursorRow || isButton || (getIndent(row) === column && !isContinuation);
    return isChoice ? { rowIndex, labelColumn: getIndent(row) } : [];
  });
}

/** Whether the first word of `nextRow` would not have fitted at the end of `row`. */
function isWrapped(row: string, nextRow: string, width: number): boolean {
  const [firstWord = ''] = nextRow.trim().split(' ');
  return row.length + 1 + firstWord.length > width - MAX_RIGHT_PADDING;
}

/** `rows` starts with the row of the choice. Two spaces separate a label from a description on the same row. */
function readLabel(rows: string[], labelColumn: number, width: number): string {
  const [label = '', description] = rows[0]!.slice(labelColumn).split('  ');
  if (description !== undefined) return label;
  const end = rows.findIndex(
    (row, index) => index > 0 && !(getIndent(row) === labelColumn && isWrapped(rows[index - 1]!, row, width)),
  );
  return [label, ...rows.slice(1, end === -1 ? undefined : end).map((row) => row.trim())].join(' ');
}
