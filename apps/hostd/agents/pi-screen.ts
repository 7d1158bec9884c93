import type { ScreenState } from '#arbiter/screen-state';
import type { Answer, AnswerPlan, ScreenText } from './agent.ts';
import { ENTER, ESCAPE, pressKeys, REJECTIONS, selectChoice, UNKNOWN_DIALOG } from './dialog-keys.ts';
import {
  createDialogState,
  getFirstParagraph,
  createQuestionState,
  TRUST_MESSAGE,
  unwrapRows,
  findRowIndexes,
} from './dialog.ts';
import { type Menu, parseMenu } from './menu.ts';

// The transcript is indented by one column. Below it, between two rules, is the input box or a dialog that replaces it.
const RULE = /^──/;
const HINTS = /\benter\b.* esc\S* (?:to )?cancel/i;
const TRUST_HEADING = 'Trust project folder?';
/** Pi never asks for permission before a tool call. An extension may, with its own wording. */
export const GRANTS = /^(?:yes|allow|always|approve|accept|trust)\b/i;
export const GRANTS_ONCE = /^(?:yes|allow|approve)(?:,? once)?$/i;

interface Dialog {
  text: string;
  menu?: Menu;
  /** The content of its text field, if it has one. */
  typed?: string;
}

export function readPiScreen({ lines }: ScreenText): ScreenState | undefined {
  const open = findDialog(lines);
  if (!open) return readSignInError(lines);
  if (open.text.startsWith(TRUST_HEADING)) return createDialogState(TRUST_MESSAGE, 'permission', open.menu?.labels);
  if (!open.menu && open.typed === undefined) return createDialogState(open.text);
  const choices = open.menu?.labels ?? [];
  return isPermission(open)
    ? createDialogState(open.text, 'permission', choices)
    : createQuestionState([open.text], choices);
}

export function planPiAnswer({ lines }: ScreenText, answer: Answer): AnswerPlan | undefined {
  const open = findDialog(lines);
  if (!open) return readSignInError(lines) && REJECTIONS.signIn;
  const { text, menu, typed } = open;
  if (answer.type === 'choice') return selectChoice(menu, answer.text);
  if (menu && text.startsWith(TRUST_HEADING)) {
    if (answer.type === 'text') return REJECTIONS.textForTrust;
    return selectChoice(menu, answer.type === 'approve' ? 'Trust' : 'Do not trust');
  }
  if (answer.type === 'deny') return pressKeys(ESCAPE);
  if (!menu && typed === undefined) return UNKNOWN_DIALOG;
  if (menu && isPermission(open)) {
    if (answer.type === 'text') return { steps: [{ keys: ESCAPE }], followUp: answer.text };
    return selectChoice(menu, GRANTS_ONCE);
  }
  if (answer.type === 'approve') return REJECTIONS.approvedQuestion;
  if (menu?.labels.includes(answer.text)) return selectChoice(menu, answer.text);
  if (menu) return { rejection: 'this question accepts only one of its choices' };
  if (typed !== '') return REJECTIONS.answerInProgress;
  return { steps: [{ paste: answer.text }, { keys: ENTER }] };
}

function isPermission({ menu }: Dialog): boolean {
  return !!menu?.labels.some((label) => GRANTS.test(label));
}

function findDialog(lines: string[]): Dialog | undefined {
  const rules = findRowIndexes(lines, RULE);
  const bottom = rules.at(-1);
  if (bottom === undefined) return undefined;
  const body = lines.slice((rules.at(-2) ?? -1) + 1, bottom);
  const hints = body.findLastIndex((row, index) => row && !body[index - 1]);
  // Text in the input box starts directly under its rule. A dialog starts with a blank row or a search field.
  if ((rules.length > 1 && /^[^>]/.test(body[0] ?? '')) || !HINTS.test(unwrapRows(body.slice(hints)))) return undefined;

  const content = body.slice(0, hints);
  // An editor has two more rules, around its text.
  if (!content.some(Boolean)) return { text: unwrapRows(lines.slice((rules.at(-4) ?? -1) + 1, rules.at(-3))) };
  const last = content.findLastIndex((row, index) => row && !content[index - 1]);
  const [text, rows] = [unwrapRows(content.slice(0, last)), getFirstParagraph(content.slice(last))];
  if (rows[0]!.startsWith('>')) return { text, typed: rows[0]!.slice(1).trim() };
  // The rest of a wrapped choice is indented by one.
  const choices = rows.filter((row) => /^ [→ ] /.test(row));
  const menu = parseMenu(choices, '→', Infinity);
  // Without a menu, it is one of Pi's own lists, such as that of /model.
  return menu ? { text, menu } : { text: 'choose an option' };
}

/** Without an API key, Pi rejects its first prompt and reports only that it is idle. */
function readSignInError(lines: string[]): ScreenState | undefined {
  const [top, bottom] = findRowIndexes(lines, RULE).slice(-2);
  // Once the model has written anything, the footer counts its tokens.
  if (bottom === undefined || lines.slice(bottom).some((row) => /[↑↓]\d/.test(row))) return undefined;
  const isKeyMissing = /Error: No API key found [^:]* Use \/login .*models\.md$/.test(unwrapRows(lines.slice(0, top)));
  return isKeyMissing ? createDialogState('sign in', 'auth') : undefined;
}
