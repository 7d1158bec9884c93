// Recognizes the prompt box of each built-in agent. A box counts as empty only on positive evidence.
import type { PromptBoxState } from '#arbiter/delivery';

/** The visible screen of an agent. */
export interface PromptBoxScreen {
  /** The rows, top first, without trailing spaces. */
  lines: string[];
  /** The same rows with SGR sequences, each of which sets the complete style. */
  styledLines: string[];
  /** Zero-based. The agents keep it at the caret of the focused text field, also while they hide it. */
  cursor: { column: number; row: number };
}

/** The marker of Claude Code and Codex, and the space after it. */
const MARKER_WIDTH = 2;
const SGR_SEQUENCE = /\x1b\[([\d;:]*)m/;
const DIM_SGR = /^0(?:;\d)*;2(?:;|$)/;

const hasText = (rows: string[]): boolean => rows.some((row) => row.trim() !== '');

/** The index of the last row at or above `row` that matches `pattern`, or -1. */
function findRowAbove(lines: string[], row: number, pattern: RegExp): number {
  return lines.findLastIndex((line, index) => index <= row && pattern.test(line));
}

/** The index of the first row below `row` that matches `pattern`, or -1. */
function findRowBelow(lines: string[], row: number, pattern: RegExp): number {
  return lines.findIndex((line, index) => index > row && pattern.test(line));
}

/**
 * Whether the cursor is at the start of its row's text and that text is dim, as placeholders and suggested prompts are.
 * The first character may be drawn as the caret instead.
 */
function showsPlaceholder({ styledLines, cursor }: PromptBoxScreen): boolean {
  const [unstyled = '', ...parts] = (styledLines[cursor.row] ?? '').split(SGR_SEQUENCE);
  let text = unstyled;
  for (let index = 0; index < parts.length; index += 2) {
    const run = parts[index + 1]!;
    text += DIM_SGR.test(parts[index]!) ? '\0'.repeat(run.length) : run;
  }
  return cursor.column === MARKER_WIDTH && /^.?\0[\0\s]*$/.test(text.slice(MARKER_WIDTH));
}

/**
 * The box lies between two rules. Vim's normal mode looks the same as editing without vim, and handles a paste and an
 * Enter in the same way. Its visual mode does not submit the text.
 */
export function readClaudePromptBox(screen: PromptBoxScreen): PromptBoxState {
  const { lines, cursor } = screen;
  const top = findRowAbove(lines, cursor.row, /^─/);
  const bottom = findRowBelow(lines, cursor.row, /^─/);
  if (top === -1 || bottom === -1) return 'unrecognized';
  const [firstRow = '', ...otherRows] = lines.slice(top + 1, bottom);
  if (firstRow.startsWith('!')) return 'shell';
  if (!firstRow.startsWith('❯')) return 'unrecognized';
  // The list of sessions has the same box, which starts a new session.
  if (lines.slice(bottom).some((row) => /^ {2}enter to /i.test(row))) return 'menu';
  if (lines.slice(bottom).some((row) => row.startsWith('  -- VISUAL'))) return 'vim';
  if (hasText(otherRows)) return 'draft';
  return !hasText([firstRow.slice(MARKER_WIDTH)]) || showsPlaceholder(screen) ? 'empty' : 'draft';
}

/** The box has no frame. It starts with a marker in the first column, and a blank row separates it from the footer. */
export function readCodexPromptBox(screen: PromptBoxScreen): PromptBoxState {
  const { lines, cursor } = screen;
  const top = lines.findLastIndex((row) => /^\S/.test(row));
  const marker = /^[›!](?= |$)/.exec(lines[top] ?? '')?.[0];
  if (!marker) return 'unrecognized';
  const lastRow = lines.findLastIndex(Boolean);
  const bottom = findRowAbove(lines, lastRow, /^$/);
  const footer = lines.slice(bottom + 1).join('\n');
  if (marker === '!') return 'shell';
  // After one Esc, Enter edits an earlier message.
  if (/^ {2}(?:reverse-i-search:|esc again to edit)/m.test(footer)) return 'menu';
  if (cursor.row < top || (bottom > top && cursor.row >= bottom)) return 'unrecognized';
  if (/(?: {2}|Vim: )(?:NORMAL|VISUAL|REPLACE|Normal)(?: ·|$)/m.test(footer)) return 'vim';
  // A box without a placeholder has text in it, if only spaces.
  if (cursor.row === top && showsPlaceholder(screen)) return 'empty';
  return 'draft';
}

/** An empty box always shows a placeholder that names its mode. Without terminal focus, the cursor is not in the box. */
export function readGeminiPromptBox({ lines }: PromptBoxScreen): PromptBoxState {
  const top = lines.findLastIndex((row) => /^[ │]{1,2}(?:[>*!]|\(r:\))(?: |$)/.test(row));
  // A prompt in the transcript has the same marker, with a reply or a dialog below it.
  if (top === -1 || lines.slice(top).some((row) => /^ ?[╭✦✕ℹ]/.test(row))) return 'unrecognized';
  const content = lines[top]!.replace(/^[ │]+/, '');
  if (content.startsWith('!')) return 'shell';
  if (content.startsWith('(r:)')) return 'menu';
  if (/^. {3}Press 'i' for/.test(content) || lines.slice(top).some((row) => row.startsWith(' [NORMAL]'))) return 'vim';
  if (/^. {3}(?:Type your message|Press 'Esc' for)/.test(content)) return 'empty';
  return findRowAbove(lines, top, /^─/) === -1 ? 'unrecognized' : 'draft';
}

/** The box has a bar along its left edge. Its rows are padding, the text, padding, and the mode with the model. */
export function readOpenCodePromptBox({ lines, cursor }: PromptBoxScreen): PromptBoxState {
  const bottom = lines.findLastIndex((row) => /^ +╹/.test(row));
  if (bottom === -1) return 'unrecognized';
  const barColumn = lines[bottom]!.indexOf('╹');
  // A sidebar may follow on the right. Some themes draw no bottom edge, and then the whole row counts.
  const endColumn = /^ +╹▀+/.exec(lines[bottom]!)?.[0].length;
  const top = lines.findLastIndex((row, index) => index < bottom && row[barColumn] !== '┃') + 1;
  const rows = lines.slice(top, bottom).map((row) => row.slice(barColumn + 1, endColumn).trim());
  if (rows.at(-1) === 'Shell' || lines[bottom + 1]?.includes('exit shell mode')) return 'shell';
  if (cursor.row < top || cursor.row >= bottom) return 'menu';
  const text = rows.slice(0, -1).filter(Boolean).join(' ');
  const isPlaceholder = cursor.column === barColumn + '┃  '.length && /^Ask anything(?:…|\.\.\.)/.test(text);
  return text === '' || isPlaceholder ? 'empty' : 'draft';
}

/** The box lies between two rules, and has no marker or placeholder. */
export function readPiPromptBox({ lines, cursor }: PromptBoxScreen): PromptBoxState {
  const top = findRowAbove(lines, cursor.row, /^──/);
  const bottom = findRowBelow(lines, cursor.row, /^──/);
  if (top === -1 || top === cursor.row || bottom === -1) return 'unrecognized';
  // An editor dialog has the same box, inside a second pair of rules.
  if (findRowBelow(lines, bottom, /^──/) !== -1) return 'menu';
  const rows = lines.slice(top + 1, bottom);
  if (!hasText(rows)) return 'empty';
  if (rows.some((row) => /\benter\b.* esc\S* (?:to )?cancel/i.test(row))) return 'menu';
  return rows.join('').trimStart().startsWith('!') ? 'shell' : 'draft';
}
