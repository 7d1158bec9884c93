import type { ScreenState } from '#arbiter/screen-state';
import type { Answer, AnswerPlan, ScreenText } from './agent.ts';
import { ENTER, moveAndConfirm, planAnswer, pressKeys, UNKNOWN_DIALOG } from './dialog-keys.ts';
import {
  addChoices,
  createApprovalState,
  createDialogState,
  getFirstParagraph,
  createQuestionState,
  unwrapRows,
} from './dialog.ts';
import { type Menu, parseMenuAt } from './menu.ts';

// The screen ends with the input box and its footer, or with a dialog that replaces them. Both have a bar along the
// left edge.
const BAR = /^ {2}┃/;
const SIDEBAR_FOOTER = / {2}• OpenCode \S+$/;
const PERMISSION_HINTS = /⇆ select +enter confirm$|enter confirm +esc cancel$/;
const QUESTION_HINTS = /enter \w+ +esc dismiss$/;
const PERMISSION_HEADING = '△ Permission required';
const BUTTON_HINTS = /(?:ctrl\+\w \w+ +)?⇆ select.*/;
/** An SGR sequence of a styled row, which sets the whole style. The group is the foreground color. */
// oxlint-disable-next-line no-control-regex
const SGR_SEQUENCE = /\x1b\[0?(?:;\d\b)*(?:;(38;5;\d+|38;2(?:;\d+){3}|[39]\d\b))?[\d;:]*m/g;
const LEFT = '\x1b[D';
const RIGHT = '\x1b[C';
const FREE_TEXT = /^\d+\. (?:\[.\] )?Type your own answer/;
const SIGNED_OUT = /^ +┃ {2}\S+ · No provider selected/;
const BUSY = /[■⬝]{8}|esc (?:again to )?interrupt/;
const TURN_END = /^ {5}▣ {2}/;
/** A floating dialog has no frame. It is recognized by its title row, at a quarter of the screen height. */
const FLOATING_TITLE = /(?<= {2})(\S+(?: \S+)*) {4,}esc(?: {2}|$)/;

/** Ctrl-Shift-F12, on which the plugin of 0.1.0 rejects a subagent's request, and then an Esc that needs no pause. */
const REJECT = '\x1b[24;6~\x1b[27u';

export function readOpenCodeScreen({ lines }: ScreenText): ScreenState | undefined {
  const floating = findFloatingTitle(lines);
  if (floating)
    return floating === 'Connect a provider' ? createDialogState('sign in', 'auth') : createDialogState(floating);
  if (SIGNED_OUT.test(lines.findLast((row) => row.includes('┃')) ?? '')) return createDialogState('sign in', 'auth');
  const { transcript, box, footer } = splitScreen(lines);
  if (footer === '') return readDialog(box);
  if (BUSY.test(footer)) return { source: 'screen', shows: 'working' };
  return / commands\b/.test(footer) ? readLastTurn(transcript) : undefined;
}

export function planOpenCodeAnswer(screenText: ScreenText, answer: Answer): AnswerPlan | undefined {
  const state = readOpenCodeScreen(screenText);
  const { box } = splitScreen(screenText.lines);
  const buttons = findButtons(box);
  if (state?.shows === 'dialog' && answer.type === 'choice' && buttons.includes(answer.text)) {
    // The button "Reject" opens a second dialog for the request of a subagent.
    return answer.text === 'Reject' ? pressKeys(REJECT) : selectButton(screenText, buttons, answer.text);
  }
  if (state?.shows === 'dialog' && state.kind === 'permission' && answer.type !== 'choice') {
    // The review of several answers is the only approval without buttons.
    if (answer.type === 'approve')
      return buttons.length > 0 ? selectButton(screenText, buttons, 'Allow once') : pressKeys(ENTER);
    return { steps: [{ keys: REJECT }], ...(answer.type === 'text' && { followUp: answer.text }) };
  }
  const menu = parseQuestionMenu(box);
  return planAnswer(state, answer, {
    menu,
    approveOnce: UNKNOWN_DIALOG,
    trust: { approve: UNKNOWN_DIALOG, deny: UNKNOWN_DIALOG },
    isTyping: !!box[box.findLastIndex((row) => FREE_TEXT.test(row)) + 1]?.startsWith(' '),
    toFreeText: [`${menu?.labels.length}`],
  });
}

/** The labels in the row of buttons, which is beside or above the hints. */
function findButtons(box: string[]): string[] {
  if (!box.some((row) => /⇆ select +enter confirm$/.test(row))) return [];
  const rows = box.map((row) => row.replace(BUTTON_HINTS, '').trim());
  return rows.findLast(Boolean)?.split(/ {2,}/) ?? [];
}

/** The foreground color of `text` in the last of `styledRows` that holds it. */
function getTextColor(styledRows: string[], text: string): string | undefined {
  const row = styledRows.findLast((candidate) => candidate.includes(text)) ?? '';
  return [...row.slice(0, row.lastIndexOf(text)).matchAll(SGR_SEQUENCE)].at(-1)?.[1];
}

/** OpenCode marks the selected button only by color. All other buttons have the muted color of the hints. */
function selectButton({ getStyledLines }: ScreenText, buttons: string[], label: string): AnswerPlan {
  if (!buttons.includes(label)) return UNKNOWN_DIALOG;
  const rows = getStyledLines?.() ?? [];
  const [selected, ...others] = buttons.filter((button) => getTextColor(rows, button) !== getTextColor(rows, 'select'));
  if (!selected || others.length > 0)
    return { rejection: 'fleet cannot determine which button of this dialog is selected' };
  return moveAndConfirm(buttons.indexOf(label) - buttons.indexOf(selected), LEFT, RIGHT);
}

/** The cursor has no symbol, and `cursorIndex` is always 0. The answers to a question use digits, which do not need it. */
function parseQuestionMenu(box: string[]): Menu | undefined {
  const firstRow = box.findLastIndex((row) => row.startsWith('1. '));
  return firstRow === -1 ? undefined : parseMenuAt(box, firstRow, Infinity);
}

function findFloatingTitle(lines: string[]): string | undefined {
  const top = Math.round(lines.length / 4);
  const title = FLOATING_TITLE.exec(lines[top + 1] ?? '');
  // Its padding blanks out the row above.
  return title && !lines[top]!.slice(title.index, title.index + title[0].length).trim() ? title[1] : undefined;
}

function splitScreen(lines: string[]): { transcript: string[]; box: string[]; footer: string } {
  const sidebar = SIDEBAR_FOOTER.exec(lines.findLast(Boolean) ?? '')?.index;
  const rows = lines.map((row) => row.slice(0, sidebar).trimEnd());
  const end = rows.findLastIndex((row) => BAR.test(row)) + 1;
  const start = rows.findLastIndex((row, index) => index < end && !BAR.test(row)) + 1;
  return {
    transcript: rows.slice(0, start),
    box: rows.slice(start, end).map(stripBar),
    footer: unwrapRows(rows.slice(end)),
  };
}

function stripBar(row: string): string {
  return row.slice('  ┃  '.length);
}

function readDialog(box: string[]): ScreenState | undefined {
  const text = unwrapRows(box);
  const heading = box.find(Boolean) ?? '';
  if (PERMISSION_HINTS.test(text)) {
    const buttons = findButtons(box);
    const buttonRow = box.findLastIndex((row) => row.trim().startsWith(buttons[0] ?? 'enter confirm'));
    if (heading !== PERMISSION_HEADING)
      return addChoices(createDialogState(unwrapRows(box.slice(0, buttonRow)).replace(/^△ /, '')), buttons);
    const [title = '', ...body] = box.slice(box.indexOf(heading) + 1, buttonRow);
    const [, action = '', subject = ''] = /^ *\S (\S*) ?(.*)/.exec(title) ?? [];
    const request =
      action === 'Shell'
        ? createApprovalState('bash', [unwrapRows(body).replace(/^\$ /, '')])
        : createApprovalState(action.toLowerCase(), [subject]);
    return addChoices(request, buttons);
  }
  if (!QUESTION_HINTS.test(text)) return undefined;
  // The review page after the last of several questions.
  if (/tab +enter submit +esc dismiss$/.test(text)) {
    const hintRow = box.findLastIndex((row) => row.includes('⇆'));
    return createApprovalState('these answers', box.slice(box.indexOf('Review') + 1, hintRow));
  }
  const menu = parseQuestionMenu(box);
  if (!menu) return undefined;
  const choices = menu.labels.filter((label) => !label.endsWith('Type your own answer'));
  return createQuestionState(getFirstParagraph(menu.text.toReversed()).toReversed(), choices);
}

/** A turn's last row shows its duration only if the model finished. An error is in a box directly above that row. */
function readLastTurn(transcript: string[]): ScreenState | undefined {
  const end = transcript.findLastIndex(Boolean);
  const lastRow = transcript[end] ?? '';
  if (!TURN_END.test(lastRow)) return undefined;
  if (/ · \d[\d.]*(?:ms|s|m|h|d)\b[^·]*$/.test(lastRow)) return { source: 'screen', shows: 'ready' };
  const above = getFirstParagraph(transcript.slice(0, end).toReversed()).toReversed();
  const message = unwrapRows(above.map(stripBar));
  const isError = !lastRow.endsWith('· interrupted') && above.every((row) => BAR.test(row)) && !/^[$#←]/.test(message);
  return isError
    ? { source: 'screen', shows: 'ready', lastTurn: 'failed', message }
    : { source: 'screen', shows: 'ready', lastTurn: 'cancelled' };
}
