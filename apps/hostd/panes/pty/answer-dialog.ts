import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { findDialogRecord } from '#arbiter/pane-status';
import { FleetError } from '#protocol/errors';
import type { ItemView } from '#protocol/views';
import type { Agent, Answer, AnswerPlan } from '../../agents/agent.ts';
import type { Settings } from '../../settings/schema.ts';
import type { Pane } from '../pane.ts';
import { findInboxEntries } from '../pane-view.ts';
import {
  toBracketedPaste,
  PROGRAM_RESPONSE_TIMEOUT_MS,
  RESPONSE_TIMEOUT_MS,
  writeAndWaitForIdle,
  writeToProgram,
} from './input-injection.ts';
import type { PaneTerminal } from './pane-terminal.ts';

/** An agent may report a prompt shortly before it renders it. */
const RENDER_TIMEOUT_MS = 5000;
/** Claude Code ignores keys for about 150 ms after it has drawn a prompt. */
const INPUT_IGNORED_MS = 300;
const INBOX_HINT = '`fleet inbox` shows what is asked now.';
const TURN_RUNNING_REASON = 'a turn is running behind this dialog';

export function createStaleItemError(id: string): FleetError {
  const message = `"${id}" is not in the inbox: its pane has moved on, and nothing was typed`;
  return new FleetError('not_found', message, INBOX_HINT);
}

function createNotAnswerableError(pane: Pane, reason: string, item?: ItemView): FleetError {
  const choices = item?.choices?.map((label) => JSON.stringify(label)).join(', ');
  const step = choices ? `Answer with one of ${choices}, or step in` : 'Step in';
  const hint = `Nothing was typed. ${step} with \`fleet attach ${pane.spec.name}\`.`;
  return new FleetError('not_answerable', reason, hint);
}

/** Returns the item `id`, which exists only while its prompt is the current one. */
export function requireCurrentItem(pane: Pane, id: string): ItemView {
  const item = pane.view.items.find((candidate) => candidate.id === id);
  if (!item) throw createStaleItemError(id);
  return item;
}

/** A suspended job's prompt remains in the inbox, but its shell would receive the keys. */
function requireReporterInForeground(terminal: PaneTerminal): void {
  if (!terminal.foregroundMonitor.isReporterInForeground())
    throw createNotAnswerableError(terminal.pane, 'the program that asked is not in the foreground');
}

function createDialogClosedError(): FleetError {
  const message = 'the prompt closed before the answer was complete';
  return new FleetError('not_answerable', message, 'Check the pane with `fleet peek`.');
}

/**
 * Unlike the item id, this is not affected by the keys that fleet writes. Toggling a checkbox changes only the choices.
 */
const isDialogOpen = (pane: Pane, item: ItemView): boolean =>
  pane.view.items.some(
    ({ state, since, choices }) =>
      state === 'blocked' &&
      since === item.since &&
      (!choices || !item.choices || isDeepStrictEqual(choices, item.choices)),
  );

/** Returns false if the item remains: an identical dialog followed, or the answer had no effect. */
async function waitForDialogClose(pane: Pane, item: ItemView, timeoutMs: number): Promise<boolean> {
  const hasClosed = await pane.waitUntil(() => !isDialogOpen(pane, item), AbortSignal.timeout(timeoutMs));
  // Invalidate earlier item ids, so that they cannot answer the current dialog.
  if (!hasClosed) pane.apply({ type: 'typed', byUser: false });
  return hasClosed;
}

/** Returns the text to send as a prompt once the agent is between turns, if any. */
export async function answerAgent(
  terminal: PaneTerminal,
  agent: Agent,
  id: string,
  answer: Answer & { matchesChoices?: boolean },
): Promise<string | undefined> {
  const { pane } = terminal;
  // An agent reports a dialog before it draws it, so the choices are read from the screen and not from the item.
  const computePlan = (): AnswerPlan | undefined => {
    const screenText = { ...terminal.screenText, getStyledLines: () => terminal.screen.getStyledLines() };
    const screenState = agent.readScreen(screenText);
    const choices = (answer.matchesChoices && screenState?.shows === 'dialog' && screenState.choices) || [];
    const isChoice = answer.type === 'text' && choices.includes(answer.text);
    return agent.planAnswer?.(screenText, isChoice ? { type: 'choice', text: answer.text } : answer);
  };
  // Keys go to the dialog on the agent's screen, which corresponds to only one of its status records.
  const dialogRecord = findDialogRecord(pane.status);
  const childSerials = pane.status.records
    .filter((record) => record.id !== '' && record !== dialogRecord)
    .map(({ episode }) => episode.serial);
  if (findInboxEntries(pane, id).some(({ episode }) => childSerials.includes(episode.serial))) {
    const reason = `item ${id} comes from a child status record, not from a ${agent.name} dialog`;
    throw createNotAnswerableError(pane, reason);
  }
  const isDrawn = (): boolean => computePlan() !== undefined;
  if (!isDrawn()) await terminal.waitForOutput(isDrawn, AbortSignal.timeout(RENDER_TIMEOUT_MS));
  const wasDrawn = isDrawn();
  await delay(INPUT_IGNORED_MS);
  // An agent that animates a spinner redraws its dialog, which may be half erased at this moment.
  if (wasDrawn && !isDrawn()) await terminal.waitForOutput(isDrawn, AbortSignal.timeout(RENDER_TIMEOUT_MS));
  // If the screen now shows another dialog, this invalidates `id`.
  terminal.screenMonitor.detectDialog();
  requireReporterInForeground(terminal);
  const item = requireCurrentItem(pane, id);
  const plan = computePlan();
  if (!plan) throw createNotAnswerableError(pane, `${agent.name} shows no prompt that fleet can answer`);
  if ('rejection' in plan) throw createNotAnswerableError(pane, plan.rejection, item);

  const repeatsPrompt = 'preparation' in plan && plan.repeatsPrompt;
  // In a resumed pane, the running turn is not that of the first prompt, so fleet could not repeat it.
  if (repeatsPrompt && pane.status.startsIdle) throw createNotAnswerableError(pane, TURN_RUNNING_REASON);
  const { steps, followUp } = 'preparation' in plan ? await prepareDialog(terminal, item, plan, computePlan) : plan;
  for (const [index, step] of steps.entries()) {
    if (!isDialogOpen(pane, item)) throw createDialogClosedError();
    const bytes = 'keys' in step ? Buffer.from(step.keys) : toBracketedPaste(step.paste);
    await (index < steps.length - 1 ? writeAndWaitForIdle(terminal, bytes) : terminal.writeInput(bytes));
  }
  if (await waitForDialogClose(pane, item, RESPONSE_TIMEOUT_MS))
    return repeatsPrompt ? pane.spec.program.prompt : followUp;
  const hint = `Check with \`fleet peek ${pane.spec.name}\` before you answer again.`;
  throw new FleetError('not_answerable', `the answer was typed, but ${agent.name} still shows the prompt`, hint);
}

/**
 * Types the keys of `preparation`, and returns the steps that remain once the screen shows their effect. So Enter is
 * pressed only while the same dialog is open, with its cursor on the selected choice.
 */
async function prepareDialog(
  terminal: PaneTerminal,
  item: ItemView,
  { preparation: keys, repeatsPrompt }: Extract<AnswerPlan, { preparation: unknown }>,
  computePlan: () => AnswerPlan | undefined,
): Promise<Extract<AnswerPlan, { steps: unknown }>> {
  const { pane } = terminal;
  for (const key of keys) {
    if (!isDialogOpen(pane, item)) throw createDialogClosedError();
    await writeAndWaitForIdle(terminal, Buffer.from(key));
  }
  // Keys that cancel a turn do not move the cursor, so a second preparation may follow.
  const needsCursorKeys = (plan: AnswerPlan | undefined): boolean =>
    repeatsPrompt !== undefined && plan !== undefined && 'preparation' in plan && plan.repeatsPrompt === undefined;
  const isPrepared = (plan = computePlan()): boolean => 'steps' in (plan ?? {}) || needsCursorKeys(plan);
  await terminal.waitForOutput(() => isPrepared(), AbortSignal.timeout(RESPONSE_TIMEOUT_MS));
  terminal.screenMonitor.detectDialog();
  if (!isDialogOpen(pane, item)) throw createDialogClosedError();
  const plan = computePlan();
  if (plan && 'steps' in plan) return plan;
  if (plan && 'preparation' in plan && needsCursorKeys(plan)) return prepareDialog(terminal, item, plan, computePlan);
  const reason = keys.length > 0 ? 'the dialog did not react to the keys' : TURN_RUNNING_REASON;
  throw new FleetError('not_answerable', `${reason}, and no choice was confirmed`, INBOX_HINT);
}

export async function answerProgram(
  terminal: PaneTerminal,
  item: ItemView,
  answer: Answer,
  { agents }: Settings,
): Promise<void> {
  const { pane } = terminal;
  requireReporterInForeground(terminal);
  if ('text' in answer) {
    if (!(await writeToProgram(terminal, answer.text, () => isDialogOpen(pane, item)))) throw createDialogClosedError();
  } else {
    const { agent = '' } = pane.spec.program;
    const setting = `${answer.type}_keys` as const;
    const keys = Object.hasOwn(agents, agent) ? agents[agent]?.[setting] : undefined;
    if (keys === undefined) {
      const hint = `Answer with the text to type, or set ${setting} for its agent in config.toml.`;
      const message = `fleet does not know which keys ${answer.type} in ${pane.spec.name}`;
      throw new FleetError('not_answerable', message, hint);
    }
    await terminal.writeInput(Buffer.from(keys));
  }
  await waitForDialogClose(pane, item, PROGRAM_RESPONSE_TIMEOUT_MS);
}
