import { findDialogBlock } from '#arbiter/pane-status';
import type { OpenRequest } from '#arbiter/status-schema';
import { FleetError } from '#protocol/errors';
import { checkPromptSize } from '../../agents/launch.ts';
import { answerRequest, findRequest, type UserAnswer } from '../../panes/answer-request.ts';
import { PtyDriver, requirePtyDriver } from '../../panes/pty/pty-driver.ts';
import { answerAgent, answerProgram, createStaleItemError, requireCurrentItem } from '../../panes/pty/answer-dialog.ts';
import { findInboxEntries } from '../../panes/pane-view.ts';
import type { Pane } from '../../panes/pane.ts';
import { routeToItem } from '../../rpc/resolve-item.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';

/** An agent may report that it is blocked this long before its request arrives or its dialog is drawn. */
const REQUEST_TIMEOUT_MS = 5000;
const CHOICES_TIMEOUT_MS = 1000;

/** Returns the request of the item `id`, unless `answer` has to be given with keys. */
async function findChannelRequest(pane: Pane, id: string, answer: UserAnswer): Promise<OpenRequest | undefined> {
  if (!(pane.driver instanceof PtyDriver)) return findRequest(pane, id);
  const { terminal } = pane.driver;
  const { agent } = pane;
  const getDialogChoices = (): string[] | undefined => {
    const screenState = agent?.readScreen(terminal.screenText);
    return screenState?.shows === 'dialog' ? (screenState.choices ?? []) : undefined;
  };
  const isUndecided = (): boolean => {
    const [entry] = findInboxEntries(pane, id);
    const isAgentDialog = !!agent && !!entry && entry.episode.serial === findDialogBlock(pane.status)?.episode.serial;
    return isAgentDialog && !findRequest(pane, id) && (answer.type === 'texts' || !getDialogChoices());
  };
  await terminal.waitForOutput(() => !isUndecided(), AbortSignal.timeout(REQUEST_TIMEOUT_MS));
  const request = pane.channel?.answer && findRequest(pane, id);
  if (!request || request.questions || request.choices || answer.type !== 'text' || !answer.matchesChoices)
    return request;
  await terminal.waitForOutput(() => !!getDialogChoices(), AbortSignal.timeout(CHOICES_TIMEOUT_MS));
  return getDialogChoices()?.includes(answer.text) ? undefined : findRequest(pane, id);
}

/** Returns the text to send as a prompt, if any. */
async function applyAnswer(
  pane: Pane,
  id: string,
  answer: UserAnswer,
  settings: SettingsFile,
): Promise<string | undefined> {
  const request = await findChannelRequest(pane, id, answer);
  const item = requireCurrentItem(pane, id);
  pane.requireAlive();
  if (request) return answerRequest(pane, request, answer);
  if (answer.type === 'texts') {
    const hint = 'Nothing was typed. Give one answer, in quotes if it has several words.';
    throw new FleetError('usage', `${id} takes one answer at a time`, hint);
  }
  if (item.state === 'blocked') {
    const { terminal } = requirePtyDriver(pane);
    if (pane.agent) return answerAgent(terminal, pane.agent, id, answer);
    await answerProgram(terminal, item, answer, settings.read());
    return undefined;
  }
  if (answer.type !== 'text')
    throw new FleetError('not_answerable', `${id} asks for no approval`, 'Reply with a text, or use `fleet ack`.');
  if (pane.driver instanceof PtyDriver) pane.driver.promptQueue.requireAgent();
  const serials = findInboxEntries(pane, id).map(({ episode }) => episode.serial);
  pane.apply({ type: 'continuation_cancelled' });
  await pane.applyAndSave({ type: 'seen', serials });
  return answer.text;
}

export const answerMethod = defineMethod({
  name: 'answer',
  // No grant allows answering another pane's prompt, and a pane may not answer its own.
  permission: 'owner',
  // A pane's name would not identify the prompt that the user saw.
  locate: (params, context) => routeToItem(params, context, { acceptsPanes: false, notFound: createStaleItemError }),
  async handle(call, { settings }: { settings: SettingsFile }) {
    const { item: id, answer } = call.params;
    if (!call.location.pane)
      throw new FleetError('not_answerable', `${id} does not accept an answer`, `Use \`fleet ack ${id}\`.`);
    if (answer.type === 'text') checkPromptSize(answer.text);
    if (answer.type === 'texts') checkPromptSize(answer.texts.join(''));
    const pane = call.getPane();
    const { driver } = pane;
    const apply = (): Promise<string | undefined> => applyAnswer(pane, id, answer, settings);
    // Serialized, so that the second of two concurrent answers finds the item removed.
    const followUp = await (driver instanceof PtyDriver ? driver.promptQueue.runSerialized(apply) : apply());
    const options = { enter: true, toAgentOnly: true };
    const sent =
      followUp === undefined ? undefined : await driver.promptQueue.send({ text: followUp, raw: false }, options);
    await pane.saver.flush();
    return { id, address: call.getAddress(pane.spec.name), state: pane.view.state, follow_up: sent?.delivery ?? null };
  },
});
