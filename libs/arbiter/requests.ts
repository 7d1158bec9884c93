import type { AgentEventOf, Question } from '#protocol/conversation';
import { MAX_STATUS_MESSAGE_BYTES } from '#protocol/limits';
import { MAX_CHOICES } from '#protocol/views';
import type { OpenRequest, StateObservation, StatusTransition } from './status-schema.ts';

/** More than any agent has open. Bounds the list if resolutions are missing. */
const MAX_OPEN_REQUESTS = 32;
const MAX_QUESTIONS = 16;
/** How long the dialog of a resolved request may remain reported or drawn without becoming an inbox item. */
const CLOSING_DIALOG_MS = 1500;

const truncateText = (text: string): string => text.slice(0, MAX_STATUS_MESSAGE_BYTES);
const truncateChoices = (choices: string[]): string[] => choices.slice(0, MAX_CHOICES).map(truncateText);

/**
 * `dialog` is the block that the agent has already reported or drawn. The first request takes over its interval, so
 * that the inbox item keeps its id.
 */
export function openRequest(
  { status, beginInterval }: StatusTransition,
  event: AgentEventOf<'permission_request' | 'question'>,
  dialog: StateObservation | undefined,
): void {
  const { requests = [] } = status;
  if (requests.some(({ id }) => id === event.id)) return;
  const questions =
    event.type === 'question'
      ? event.questions.slice(0, MAX_QUESTIONS).map((question) => ({
          ...question,
          text: truncateText(question.text),
          choices: truncateChoices(question.choices),
        }))
      : undefined;
  const choices = event.type === 'question' ? questions?.[0]?.choices : truncateChoices(event.choices ?? []);
  const isNewDialog = requests.length === 0 && dialog && dialog.episode.serial > (status.requestSerial ?? -1);
  const request: OpenRequest = {
    id: event.id,
    toolCall: event.tool_call_id,
    questions,
    state: 'blocked',
    kind: questions ? 'question' : 'permission',
    message: truncateText(event.text),
    choices: choices?.length ? choices : undefined,
    source: 'hook',
    episode: isNewDialog ? dialog.episode : beginInterval(),
  };
  status.requestSerial = status.serial;
  status.requests = [...requests, request].slice(-MAX_OPEN_REQUESTS);
}

export function closeRequests(
  { status, now }: StatusTransition,
  matches: (request: OpenRequest) => boolean,
  dialog: StateObservation | undefined,
): void {
  if (!status.requests?.some(matches)) return;
  status.requests = status.requests.filter((request) => !matches(request));
  status.closingDialog = dialog && { serial: dialog.episode.serial, until: now + CLOSING_DIALOG_MS };
}

/** Stores the answers to the first questions of the request `id`, and shows the next question as a new item. */
export function recordPartialAnswers(step: StatusTransition, id: string, answers: string[][]): void {
  step.status.requests = step.status.requests?.map((request) => {
    const next = request.id === id ? request.questions?.[answers.length] : undefined;
    if (!next) return request;
    const choices = next.choices.length > 0 ? next.choices : undefined;
    return { ...request, answers, message: next.text, choices, episode: step.beginInterval() };
  });
}

/** Returns the labels that `text` selects, or `text` itself as a free answer. */
function parseSelection({ choices, is_multiple: isMultiple }: Question, text: string): string[] {
  if (!isMultiple || choices.includes(text)) return [text];
  // A label may contain a comma, so adjacent parts are joined until they form one.
  const labels: string[] = [];
  let pending: string[] = [];
  for (const part of text.split(',')) {
    const label = [...pending, part].join(',').trim();
    if (choices.includes(label)) labels.push(label);
    pending = choices.includes(label) ? [] : [...pending, part];
  }
  return pending.length === 0 ? [...new Set(labels)] : [text];
}

/**
 * Returns the answers so far, with one of `texts` for each remaining question. If the last question allows several
 * choices, it takes all remaining texts. Undefined if there are too many texts.
 */
export function collectAnswers({ questions = [], answers = [] }: OpenRequest, texts: string[]): string[][] | undefined {
  const remaining = questions.slice(answers.length);
  if (texts.length > remaining.length && !remaining.at(-1)?.is_multiple) return undefined;
  const added = remaining.slice(0, texts.length).map((question, index) => {
    const ownTexts = texts.slice(index, index === remaining.length - 1 ? undefined : index + 1);
    return ownTexts.flatMap((text) => parseSelection(question, text));
  });
  return [...answers, ...added];
}
