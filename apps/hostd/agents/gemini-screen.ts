import type { ScreenState, DialogState } from '#arbiter/screen-state';
import type { Answer, AnswerPlan, ScreenText } from './agent.ts';
import { CTRL_C, ENTER, getFreeTextKeys, selectChoiceByDigit, planAnswer, pressKeys } from './dialog-keys.ts';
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
  createDialogState,
  unwrapRows,
} from './dialog.ts';
import { type Menu, parseMenu } from './menu.ts';

// Transcript rows start with a symbol, are indented by two columns, or are inside a box. Only Gemini itself draws
// further left.
const BOX_TOP = /^ ?╭─/;
const BOX_BOTTOM = /^ ?╰─/;
const INPUT_RULE = /^─{8}/;
const EMPTY_INPUT = /^[ │]{1,2}[>*] {3}Type your message/;
const BUSY = /^ (?:[\u2800-\u28ff] |! Shell awaiting input)/;
const REPLY = /^(?:[✦✕ℹ╰]| {2}✓ {2})/;
const TOOL_CALL = /^[✓x\-o⊶⊷\u2800-\u28ff] {2}/;
const RUNNING_TOOL = /^[⊶⊷] {2}(\S+) ?(\S+(?: \S+)*)?/;
const WORKING_TITLE = /^[✦⏲]/;
const TRUST_CHOICE = /^Trust folder \(/;
const DISTRUST_CHOICE = "Don't trust";
/** Besides trust, the dialogs that open at start-up, over the turn of the first prompt. */
const START_UP_DIALOG = /^(?:New Agents Discovered|New or changed \w+ policies|(?:> )?Do you want to connect )/;
export const USAGE_LIMIT_MESSAGE = /^Usage limit reached for /;
/** The columns of a box that hold no text: a border and a space on each side. */
const BOX_FRAME_WIDTH = 4;

interface OpenDialog {
  state: DialogState;
  menu?: Menu;
  /** Set for a trust dialog if a permission prompt or a question is open behind it, and would receive the keys. */
  isOverPrompt?: boolean;
}

const HEADINGS: KnownDialogs = [
  [/^Do you trust the files in this folder/, TRUST_MESSAGE, 'permission'],
  [/^\? Get started/, 'sign in', 'auth'],
  [/^Enter Gemini API Key/, 'enter an API key', 'auth'],
  [/Waiting for auth/, 'finish signing in', 'auth'],
];

/** The rows above the input box. Undefined if there is none: each redraw erases the dialog or the input box first. */
function getTranscript(lines: string[]): string[] | undefined {
  const input = lines.findLastIndex((row) => INPUT_RULE.test(row));
  const inputEnd = input === -1 ? lines.findLastIndex((row) => EMPTY_INPUT.test(row)) : input;
  return inputEnd > lines.findLastIndex((row) => BOX_TOP.test(row)) ? lines.slice(0, inputEnd) : undefined;
}

function findOpenDialog({ title, lines }: ScreenText): OpenDialog | undefined {
  const transcript = getTranscript(lines);
  if (!transcript) return readDialogs(lines);
  // A setting keeps the input box visible under a dialog. The title also requests action when a command only produces
  // no output.
  return title.startsWith('✋') ? readDialogs(transcript.filter((row) => !BUSY.test(row))) : undefined;
}

/** The title lags the screen by a few milliseconds, so a turn has ended only when both indicate it. */
export function readGeminiScreen(screenText: ScreenText): ScreenState | undefined {
  const { title, lines } = screenText;
  const open = findOpenDialog(screenText);
  const transcript = getTranscript(lines);
  if (open || !transcript) return open?.state;
  if (WORKING_TITLE.test(title)) return createWorkingState(transcript, 'title');
  if (transcript.some((row) => BUSY.test(row))) return createWorkingState(transcript, 'screen');
  if (title.startsWith('✋')) return undefined;
  return readLastTurn(transcript, title.startsWith('◇') ? 'title' : 'screen');
}

/** The notice stays in the transcript afterwards, so it counts only while the new process has drawn nothing below it. */
export function isGeminiRestarting({ lines }: ScreenText): boolean {
  const lastRow = lines.findLast((row) => row.trim() !== '' && !row.startsWith('Press Ctrl+C again'));
  return lastRow?.startsWith(' Gemini CLI is restarting') ?? false;
}

function createWorkingState(transcript: string[], source: ScreenState['source']): ScreenState {
  // A box's first row is its heading. The others hold what the tool prints.
  const heading = transcript.findLast((_, index) => BOX_TOP.test(transcript[index - 1] ?? ''));
  const tool = RUNNING_TOOL.exec(stripBoxBorder(heading ?? ''))
    ?.slice(1)
    .filter(Boolean)
    .join(': ');
  return { source, shows: 'working', ...(tool && { tool }) };
}

function readLastTurn(transcript: string[], source: ScreenState['source']): ScreenState | undefined {
  const prompt = transcript.findLastIndex((row) => row.startsWith(' > '));
  const banner = transcript.findLastIndex((row) => /^ (?:▝▜▄|Gemini CLI )/.test(row));
  // Gemini reports ready during start-up, and again after a restart, before it has read the first prompt.
  if (banner > prompt) return undefined;

  const turn = transcript.slice(prompt + 1);
  // If the prompt is not visible, either a long reply fills the screen or only hints and warnings have been drawn.
  const hasReply =
    prompt === -1 ? !/^(?:⚠|$| +\? for shortcuts)/.test(turn.find(Boolean) ?? '') : turn.some((row) => REPLY.test(row));
  if (!hasReply) return undefined;
  const outcome = turn.findLastIndex((row) => /^(?:[✦✕]|ℹ Request cancelled)/.test(row));
  if (turn[outcome]?.startsWith('ℹ')) return { source, shows: 'ready', lastTurn: 'cancelled' };
  if (!turn[outcome]?.startsWith('✕')) return { source, shows: 'ready' };
  const message = unwrapRows(getFirstParagraph(turn.slice(outcome))).slice('✕ '.length);
  return { source, shows: 'ready', lastTurn: 'failed', message };
}

function readDialogs(lines: string[]): OpenDialog | undefined {
  const bottom = lines.findLastIndex((row) => BOX_BOTTOM.test(row));
  // Only warnings appear under an open dialog. An answered dialog stays on the screen while Gemini restarts.
  if (bottom === -1 || lines.slice(bottom + 1).some((row) => /^(?!Press Ctrl\+C again) ?[^\s⚠]/.test(row)))
    return undefined;
  const top = lines.findLastIndex((row, index) => index < bottom && BOX_TOP.test(row));
  const rows = lines.slice(top + 1, bottom).map(stripBoxBorder);
  const menu = parseMenu(rows, '●', lines[bottom]!.trim().length - BOX_FRAME_WIDTH);
  const state = top === -1 ? readTallBox(menu) : readBox(rows, menu);
  if (!state) return undefined;

  // The first prompt runs behind a start-up dialog, whose box is indented. If that turn opens a dialog, it receives the
  // keys.
  const behind = top > 0 && lines[top]!.startsWith(' ') ? readDialogs(lines.slice(0, top)) : undefined;
  // Trust comes first, because it restarts Gemini, which then runs the prompt again.
  return state.message === TRUST_MESSAGE
    ? { state, menu, isOverPrompt: behind !== undefined }
    : (behind ?? { state, menu });
}

function stripBoxBorder(row: string): string {
  return row.replace(/^ ?│ ?| *│$/g, '');
}

/** For a box that is taller than the screen, whose heading is not visible. */
function readTallBox(menu: Menu | undefined): DialogState | undefined {
  const isTrust = menu?.labels.some((label) => TRUST_CHOICE.test(label));
  return isTrust ? createDialogState(TRUST_MESSAGE, 'permission', menu?.labels) : undefined;
}

function readBox(rows: string[], menu: Menu | undefined): DialogState | undefined {
  const heading = rows.find(Boolean)?.trim() ?? '';
  // A tool's box holds its output, which can quote a menu.
  if (TOOL_CALL.test(heading)) return undefined;
  const known = matchKnownDialog(HEADINGS, [heading]);
  if (known) return addChoices(known, menu?.labels);
  if (heading === 'Answer Questions') {
    const review = rows.findIndex((row) => REVIEW_HEADING.test(row));
    if (review !== -1 && !menu) return createApprovalState('these answers', getFirstParagraph(rows.slice(review + 1)));
    const text = getFirstParagraph(rows.slice(1).filter((row) => !row.startsWith('←')));
    // The last choice is for free text.
    return createQuestionState(text, menu?.labels.slice(0, -1) ?? []);
  }
  if (!menu || (menu.firstNumber === undefined && menu.labels.length < 2)) return undefined;

  const [, tool, summary = ''] = /^\? (\S+(?: \S+)*) *(.*)/.exec(heading) ?? [];
  if (tool === undefined) return describeMenu({ ...menu, text: menu.text.map((row) => row.replace(/^\? /, '')) });
  const subject = tool === 'Shell' ? rows.flatMap((row) => /^│(.*)│$/.exec(row)?.[1] ?? []) : [summary];
  return addChoices(createApprovalState(tool, subject), menu.labels);
}

export function findGeminiLimitMenuKey(screenText: ScreenText): string | undefined {
  const { state, menu } = findOpenDialog(screenText) ?? {};
  const index = USAGE_LIMIT_MESSAGE.test(state?.message ?? '') ? (menu?.labels.indexOf('Stop') ?? -1) : -1;
  return index === -1 ? undefined : `${index + 1}`;
}

export function planGeminiAnswer(screenText: ScreenText, answer: Answer): AnswerPlan | undefined {
  const open = findOpenDialog(screenText);
  if (!open) return undefined;
  const { state, menu, isOverPrompt } = open;
  const plan = planAnswer(state, answer, {
    menu,
    // The review of several answers is the only approval without a menu.
    approveOnce: menu ? selectChoiceByDigit(menu, 'Allow once') : pressKeys(ENTER),
    trust: { approve: selectChoiceByDigit(menu, TRUST_CHOICE), deny: selectChoiceByDigit(menu, DISTRUST_CHOICE) },
    ...getFreeTextKeys(menu, /^Enter a custom value$/),
  });
  // While a turn runs behind a dialog, a permission prompt can open before a key arrives, and would receive it.
  if (!plan || 'rejection' in plan || !(isOverPrompt || WORKING_TITLE.test(screenText.title))) return plan;
  const isTrust = state.message === TRUST_MESSAGE;
  if (!isTrust && !START_UP_DIALOG.test(state.message)) return { preparation: [] };
  // Gemini runs the prompt again by itself only if it is given trust.
  const isDistrust = answer.type === 'deny' || (answer.type === 'choice' && answer.text === DISTRUST_CHOICE);
  return { preparation: [CTRL_C], repeatsPrompt: !isTrust || isDistrust };
}
