import type { ScreenState } from '#arbiter/screen-state';
import type { Answer, AnswerPlan } from './agent.ts';
import { TRUST_MESSAGE } from './dialog.ts';
import { CHECKBOX, type Menu } from './menu.ts';

export const ENTER = '\r';
export const ESCAPE = '\x1b';
export const CTRL_C = '\x03';
const UP = '\x1b[A';
export const DOWN = '\x1b[B';

export const UNKNOWN_DIALOG: AnswerPlan = { rejection: 'fleet does not recognize the choices of this dialog' };

export const REJECTIONS = {
  signIn: { rejection: 'signing in has to be done in the pane' },
  textForTrust: { rejection: 'a trust dialog accepts only approve, deny or one of its choices' },
  approvedQuestion: { rejection: 'this is a question: answer it with text, or deny it' },
  answerInProgress: { rejection: 'the answer field in the pane already contains text' },
};

/** The agent-specific keys for dialogs that are menus. */
export interface DialogKeys {
  /** Undefined if the dialog has no list of choices. */
  menu: Menu | undefined;
  /** Approves this request only, and changes no setting. A rejection if the dialog has no such choice. */
  approveOnce: AnswerPlan;
  trust: Record<'approve' | 'deny', AnswerPlan>;
  /** Whether a question's free-text field is in use, so that keys would be appended to its text. */
  isTyping: boolean;
  /** The keys that move the cursor to the free-text field. */
  toFreeText: string[];
}

export function pressKeys(...keys: string[]): AnswerPlan {
  return { steps: keys.map((key) => ({ keys: key })) };
}

/** Moves the cursor by `distance` choices with the `backward` or the `forward` key, and presses Enter. */
export function moveAndConfirm(distance: number, backward = UP, forward = DOWN): AnswerPlan {
  if (distance === 0) return pressKeys(ENTER);
  return { preparation: Array<string>(Math.abs(distance)).fill(distance < 0 ? backward : forward) };
}

function findChoice(menu: Menu | undefined, label: RegExp | string): number {
  return menu?.labels.findIndex((text) => (typeof label === 'string' ? text === label : label.test(text))) ?? -1;
}

/** Selects the choice that matches `label` with the arrow keys and Enter, which work in every menu. */
export function selectChoice(menu: Menu | undefined, label: RegExp | string): AnswerPlan {
  const index = findChoice(menu, label);
  return menu && index !== -1 ? moveAndConfirm(index - menu.cursorIndex) : UNKNOWN_DIALOG;
}

/**
 * For a dialog in which a digit selects and confirms its choice. Falls back to arrow keys if the list has no numbers.
 */
export function selectChoiceByDigit(menu: Menu | undefined, label: RegExp | string): AnswerPlan {
  const index = findChoice(menu, label);
  const number = index + (menu?.firstNumber ?? Infinity);
  return index !== -1 && number <= 9 ? pressKeys(`${number}`) : selectChoice(menu, label);
}

/** Whether the cursor is on the last choice, which in a question is the field for free text. */
function isOnLastChoice(menu: Menu | undefined): boolean {
  return menu !== undefined && menu.cursorIndex === menu.labels.length - 1;
}

/** For a question whose last choice becomes a text field under the cursor. `placeholder` matches the empty field. */
export function getFreeTextKeys(
  menu: Menu | undefined,
  placeholder: RegExp,
): Pick<DialogKeys, 'isTyping' | 'toFreeText'> {
  if (!menu) return { isTyping: false, toFreeText: [] };
  const isTyping = !placeholder.test(menu.labels.at(-1)!);
  return isOnLastChoice(menu)
    ? { isTyping, toFreeText: [] }
    : { isTyping: false, toFreeText: [`${menu.labels.length}`] };
}

export function planAnswer(
  screenState: ScreenState | undefined,
  answer: Answer,
  keys: DialogKeys,
): AnswerPlan | undefined {
  if (screenState?.shows !== 'dialog') return undefined;
  if (screenState.kind === 'question') return answerQuestion(answer, keys);
  if (answer.type === 'choice') return selectChoice(keys.menu, answer.text);
  if (screenState.kind === 'auth') return REJECTIONS.signIn;
  if (screenState.message === TRUST_MESSAGE)
    return answer.type === 'text' ? REJECTIONS.textForTrust : keys.trust[answer.type];

  if (screenState.kind !== 'permission' || 'rejection' in keys.approveOnce) return UNKNOWN_DIALOG;
  if (answer.type === 'approve') return keys.approveOnce;
  return { steps: [{ keys: ESCAPE }], ...(answer.type === 'text' && { followUp: answer.text }) };
}

function answerQuestion(answer: Answer, { menu, isTyping, toFreeText }: DialogKeys): AnswerPlan {
  if (answer.type === 'approve') return REJECTIONS.approvedQuestion;
  if (isTyping) return REJECTIONS.answerInProgress;
  if (answer.type === 'deny') return pressKeys(ESCAPE);
  if (menu?.labels.some((label) => CHECKBOX.test(label)))
    return { rejection: 'this is a multiple-choice question: select its choices in the pane' };
  // The last choice is the free-text field, which would receive a digit as text.
  if (menu?.labels.slice(0, -1).includes(answer.text))
    return (isOnLastChoice(menu) ? selectChoice : selectChoiceByDigit)(menu, answer.text);
  if (answer.type === 'choice') return UNKNOWN_DIALOG;
  return { steps: [...toFreeText.map((keys) => ({ keys })), { paste: answer.text }, { keys: ENTER }] };
}
