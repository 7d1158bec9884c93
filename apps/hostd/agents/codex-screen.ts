import type { ScreenState, DialogState } from '#arbiter/screen-state';
import type { Answer, AnswerPlan, ScreenText } from './agent.ts';
import { CTRL_C, DOWN, selectChoiceByDigit, planAnswer, pressKeys, selectChoice } from './dialog-keys.ts';
import {
  addChoices,
  createApprovalState,
  describeMenu,
  createDialogState,
  getFirstParagraph,
  matchKnownDialog,
  type KnownDialogs,
  createQuestionState,
  TRUST_MESSAGE,
  unwrapRows,
  trimTrailingRows,
} from './dialog.ts';
import { type Menu, parseMenu } from './menu.ts';

// Transcript text is indented, so only Codex itself draws in the first column. The screen always ends with its hints:
// those of the input box, or of the dialog that replaces it.
const DIALOG_HINTS =
  /\benter (to )?(confirm|continue|submit|select|save)|\besc to (cancel|go back)|\benter \w[^·]* · esc \w/i;
const MAX_HINT_ROWS = 2;
/** A blank row or, in a dialog that fills the screen, a row of a choice. */
const ABOVE_HINTS = /^$|^[› ] \d+\. |^ {5}\S/;
const CURSOR_ROW = /^(?: {2}› \d+\.|[›>]) /;
/** A row of the transcript. The arrows mark the ends of a scrolled list. */
const TRANSCRIPT_ROW = /^[^\s↑↓]/;
const RECONNECTING = /^Reconnecting\.\.\. [^(]*\([^)]*to interrupt\)(?:[^└]*└ (.+))?/;
const SPINNER = /[\u2800-\u28ff]/;

const START_UP: KnownDialogs = [
  [/^Folder access|^Trust this folder\?/, TRUST_MESSAGE, 'permission'],
  [/^Hooks need review/, 'review new or changed hooks', 'permission'],
  [/^Welcome to Codex/, 'sign in', 'auth'],
];

export function readCodexScreen(screenText: ScreenText): ScreenState | undefined {
  return parseScreen(screenText).state;
}

function parseScreen({ title, lines }: ScreenText): { state?: ScreenState; menu?: Menu } {
  const rows = trimTrailingRows(lines);
  const hintRow = Math.max(rows.findLastIndex((row) => ABOVE_HINTS.test(row)) + 1, rows.length - MAX_HINT_ROWS);
  const hints = unwrapRows(rows.slice(hintRow));
  if (!DIALOG_HINTS.test(hints)) return { state: readLastEntry(rows, title) };

  const isQuestion = /submit (answer|all)/.test(hints);
  // The field for notes on a question starts with the cursor symbol too.
  const cursorRow = rows.findLastIndex((row) => CURSOR_ROW.test(row) && (!isQuestion || row.startsWith(' ')));
  const top = rows.findLastIndex((row, index) => index !== cursorRow && TRANSCRIPT_ROW.test(row)) + 1;
  if (cursorRow < top) return { state: isQuestion ? readQuestion(rows.slice(top, hintRow), []) : undefined };
  const body = rows.slice(top, hintRow).map((row, index) => (top + index > cursorRow ? row.replace(/[›>]/, ' ') : row));
  const menu = parseMenu(body, '›>', Math.max(...rows.map((row) => row.length)));
  // The input box also starts with the cursor symbol, but is no list.
  if (!menu || (menu.firstNumber === undefined && menu.labels.length < 2)) return {};
  return { menu, state: isQuestion ? readQuestion(menu.text, menu.labels) : readDialog(menu) };
}

function readDialog(menu: Menu): ScreenState {
  const text = menu.text.map((row) => row.trim().replace(/^\[… \d+ lines\].*/, '…'));
  const questionRow = text.findIndex((row) => /^(Would you like|Do you want) to /.test(row));
  const known = questionRow === -1 ? matchKnownDialog(START_UP, text) : readPermission(text.slice(questionRow));
  if (known) return addChoices(known, menu.labels);
  // Two blank rows separate the dialog from a transcript above it.
  const heading = text.findLastIndex((row, index) => row && !text[index - 1] && !text[index - 2]);
  return describeMenu({ ...menu, text: text.slice(Math.max(heading, 0)) });
}

function readPermission(text: string[]): DialogState {
  const command = text.findIndex((row) => row.startsWith('$ '));
  if (command !== -1) return createApprovalState('Shell', [unwrapRows(text.slice(command)).slice('$ '.length)]);
  const files = text.findIndex((row) => row.startsWith('Destination:'));
  if (files === -1) return createDialogState(unwrapRows(text), 'permission');
  const paths = text.slice(files).map((row) => row.replace(/^Destination:/, ''));
  return createApprovalState('Edit', paths);
}

function readQuestion(text: string[], labels: string[]): ScreenState | undefined {
  const heading = text.findLastIndex((row) => /^ {2}Question \d+\/\d+/.test(row));
  if (heading === -1) return undefined;
  // The last choice is for free text.
  return createQuestionState(getFirstParagraph(text.slice(heading + 1)), labels.slice(0, -1));
}

/** Codex's status reports include neither retries nor error messages. */
function readLastEntry(rows: string[], title: string): ScreenState | undefined {
  const input = rows.findLastIndex((row) => row.startsWith('›'));
  const entry = rows.findLastIndex((row, index) => index < input && /^[›•◦■]/.test(row));
  if (entry === -1) return undefined;
  const message = unwrapRows(getFirstParagraph(rows.slice(entry, input))).slice('■ '.length);
  const retry = RECONNECTING.exec(message);
  // An answer has the same bullet, but leaves no spinner in the title.
  if (retry && SPINNER.test(title)) return { source: 'screen', shows: 'working', retrying: retry[1] ?? 'reconnecting' };
  if (!rows[entry]?.startsWith('■ ')) return undefined;
  return message.startsWith('Conversation interrupted')
    ? { source: 'screen', shows: 'ready', lastTurn: 'cancelled' }
    : { source: 'screen', shows: 'ready', lastTurn: 'failed', message };
}

export function planCodexAnswer(screenText: ScreenText, answer: Answer): AnswerPlan | undefined {
  const { state, menu } = parseScreen(screenText);
  const hints = unwrapRows(screenText.lines.filter(Boolean).slice(-MAX_HINT_ROWS));
  return planAnswer(state, answer, {
    menu,
    approveOnce: selectChoiceByDigit(
      menu,
      /^Yes, (?:proceed|just this once|grant these permissions for this turn)(?: \(y\))?$/,
    ),
    // A single Ctrl-C, like Esc, only returns to the list of agents, where Codex reports idle.
    trust: { approve: selectChoice(menu, 'Trust and continue'), deny: pressKeys(CTRL_C.repeat(2)) },
    isTyping: hints.includes('to clear notes'),
    // Text is a note on the choice under the cursor, so the cursor must be on "None of the above". Its digit would
    // submit it.
    toFreeText: [...(menu?.labels.slice(menu.cursorIndex + 1) ?? []).map(() => DOWN), '\t'],
  });
}
