import type { ScreenState, DialogState } from '#arbiter/screen-state';
import type { Answer, AnswerPlan, ScreenText } from './agent.ts';
import { ESCAPE, getFreeTextKeys, selectChoiceByDigit, planAnswer, pressKeys, selectChoice } from './dialog-keys.ts';
import {
  addChoices,
  createApprovalState,
  describeMenu,
  getFirstParagraph,
  matchKnownDialog,
  type KnownDialogs,
  createQuestionState,
  REVIEW_HEADING,
  TRUST_MESSAGE,
  unwrapRows,
  findRowIndexes,
  trimTrailingRows,
} from './dialog.ts';
import { type Menu, parseMenu } from './menu.ts';

// Transcript rows start with a bullet or are indented by two columns. Only Claude Code's own frame starts further left.
const RULE = /^[─▔]{8}/;
const DASHED_RULE = /^╌{8}/;
const CURSOR = '❯';
/** The row of tabs above a question. Before 2.1.361 a question ends with `QUESTION_HINTS` instead. */
const QUESTION_TABS = /^Ask(?: · | {2})/;
const TRUST_CHOICE = /^Yes, I trust this \w+$/;
const QUESTION_HINTS = /^(?:❯ )?\d+\. Chat about this .*Enter to select/;

const ONBOARDING: KnownDialogs = [
  [/^ Choose the text style/, 'finish setting up: choose a theme'],
  [/^ (Select login method|Paste code here|Browser didn't open)/, 'sign in', 'auth'],
  [/^ (Security notes:|Login successful|Use Claude Code's terminal setup)/, 'finish setting up'],
];

const HEADINGS: KnownDialogs = [
  [/^Accessing workspace|^Trust this (?:folder|repository)\?$/, TRUST_MESSAGE, 'permission'],
  [/^Detected a custom API key/, 'confirm the API key in the environment', 'auth'],
  [/^Login$/, 'sign in', 'auth'],
];

export function readClaudeScreen(screenText: ScreenText): ScreenState | undefined {
  return parseScreen(screenText).state;
}

export function findClaudeLimitMenuKey(screenText: ScreenText): string | undefined {
  return parseScreen(screenText).menu?.labels.includes('Stop and wait for limit to reset') ? ESCAPE : undefined;
}

function parseScreen({ lines }: ScreenText): { state?: ScreenState; menu?: Menu } {
  const rows = trimTrailingRows(lines);
  const rules = findRowIndexes(rows, RULE);
  const input = rules.findLast((rule) => /^[❯!]/.test(rows[rule + 1] ?? ''));
  if (input !== undefined) return { state: readRetry(rows.slice(0, input)) };

  const top = rules.at(-1);
  const width = Math.max(...rows.map((row) => row.length));
  // This layout of a question has a second rule, above its last choice.
  if (top !== undefined && QUESTION_HINTS.test(unwrapRows(rows.slice(top + 1)))) {
    const menu = parseMenu(rows.slice((rules.at(-2) ?? -1) + 1, top), CURSOR, width);
    return { menu, state: menu && readQuestion(menu) };
  }
  // An answered dialog stays on the screen when Claude Code exits to a shell.
  if (!rows.at(-1)?.startsWith(' ')) return {};
  const menu = parseMenu(rows.slice((top ?? -1) + 1), CURSOR, width);
  if (top !== undefined) return { menu, state: menu && readDialog(menu) };
  const onboarding = matchKnownDialog(ONBOARDING, rows);
  return { menu, state: onboarding && addChoices(onboarding, menu?.labels) };
}

function readDialog(menu: Menu): ScreenState {
  const { text, labels } = menu;
  const heading = text.find(Boolean)?.trim() ?? '';
  const isReview = labels[0] === 'Submit answers';
  if (QUESTION_TABS.test(heading) && !isReview) return readQuestion(menu);
  const known = isReview ? readReview(text) : (matchKnownDialog(HEADINGS, [heading]) ?? readPermission(heading, text));
  return known ? addChoices(known, labels) : describeMenu(menu);
}

/** The rows after the first blank one. Those before it hold the tabs of the questions. */
function skipTabs(text: string[]): string[] {
  return text.slice(text.indexOf('') + 1);
}

function readReview(text: string[]): DialogState {
  const answers = skipTabs(text)
    .filter((row) => row.startsWith(' ') && !REVIEW_HEADING.test(row.trim()))
    .map((row) => row.replace('●', ''));
  return createApprovalState('these answers', answers);
}

/** The retry indicator replaces the spinner, above the input box. */
function readRetry(transcript: string[]): ScreenState | undefined {
  const retrying = /^✻ (.+) · retrying/.exec(transcript.findLast((row) => /^\S/.test(row)) ?? '')?.[1];
  return retrying === undefined ? undefined : { source: 'screen', shows: 'working', retrying };
}

function readPermission(heading: string, body: string[]): DialogState | undefined {
  if (!body.some((row) => row.startsWith(' Do you want to '))) return undefined;
  const opening = body.findIndex((row) => DASHED_RULE.test(row));
  if (opening === -1) return createApprovalState(heading, getFirstParagraph(body.slice(2)));
  if (!heading.startsWith('Bash command')) return createApprovalState(heading, body.slice(1, opening));
  const closing = body.findLastIndex((row) => DASHED_RULE.test(row));
  const command = body.slice(opening + 1, closing).map((row) => row.replace(/^ │/, ''));
  return createApprovalState('Bash', command);
}

function readQuestion({ text, labels }: Menu): ScreenState {
  // The last choice is for free text.
  return createQuestionState(skipTabs(text), labels.slice(0, -1));
}

export function planClaudeAnswer(screenText: ScreenText, answer: Answer): AnswerPlan | undefined {
  const { state, menu } = parseScreen(screenText);
  return planAnswer(state, answer, {
    menu,
    approveOnce: selectChoiceByDigit(menu, /^(?:Yes|Submit answers)$/),
    trust: { approve: selectChoice(menu, TRUST_CHOICE), deny: pressKeys(ESCAPE) },
    ...getFreeTextKeys(menu, /^Type something(?:\.| else)$/),
  });
}
