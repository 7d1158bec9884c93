import { collectAnswers } from '#arbiter/requests';
import type { OpenRequest } from '#arbiter/status-schema';
import type { AgentEventOf } from '#protocol/conversation';
import { FleetError } from '#protocol/errors';
import type { CheckedParams } from '#protocol/methods';
import { formatCount } from '#protocol/text';
import type { RequestAnswer } from '../agents/channel.ts';
import { findInboxEntries } from './pane-view.ts';
import type { Pane } from './pane.ts';

export type UserAnswer = CheckedParams<'answer'>['answer'];

/** An agent reports that it works again shortly after it has accepted an answer. */
const UNBLOCK_TIMEOUT_MS = 2000;

/** The ids of each pane and request whose answer the agent has not confirmed yet. */
const answersInFlight = new Set<string>();

/** Returns the open request that the inbox item `id` shows. */
export function findRequest(pane: Pane, id: string): OpenRequest | undefined {
  const [entry] = findInboxEntries(pane, id);
  return pane.status.requests?.find(({ episode }) => episode.serial === entry?.episode.serial);
}

function toRequestAnswer(request: OpenRequest, answer: UserAnswer): RequestAnswer {
  const { questions, choices } = request;
  const createError = (message: string, hint: string): FleetError => new FleetError('not_answerable', message, hint);
  if (answer.type === 'deny') return { type: 'deny' };
  if (answer.type !== 'text' && answer.type !== 'texts') {
    if (!questions) return { type: 'approve' };
    const labels = choices?.map((label) => JSON.stringify(label)).join(', ');
    throw createError(
      'this is a question, which needs an answer',
      `Answer with ${labels ? `${labels} or ` : ''}a text.`,
    );
  }
  if (!questions) {
    if (answer.type === 'texts') throw createError('a permission request takes one answer', 'Put the text in quotes.');
    const isChoice = answer.matchesChoices && choices?.includes(answer.text);
    return isChoice ? { type: 'choice', label: answer.text } : { type: 'deny', reason: answer.text };
  }
  const texts = answer.type === 'texts' ? answer.texts : [answer.text];
  if (texts.some((text) => text.trim() === '')) throw createError('an answer is empty', 'Give a choice or a text.');
  const answers = collectAnswers(request, texts);
  if (answers) return { type: 'answers', answers };
  const questionCount = formatCount(questions.length - (request.answers?.length ?? 0), 'open question');
  throw createError(`${texts.length} answers were given for ${questionCount}`, 'Put each answer in quotes.');
}

function toResolution(answer: RequestAnswer): Pick<AgentEventOf<'request_resolved'>, 'outcome' | 'text'> {
  if (answer.type === 'approve') return { outcome: 'approved' };
  if (answer.type === 'deny') return { outcome: 'denied', text: answer.reason };
  const text = answer.type === 'choice' ? answer.label : answer.answers.map((labels) => labels.join(', ')).join('; ');
  return { outcome: 'answered', text };
}

/** Answers through the pane's channel. Returns the text to send as a prompt once the agent is between turns, if any. */
export async function answerRequest(
  pane: Pane,
  request: OpenRequest,
  userAnswer: UserAnswer,
): Promise<string | undefined> {
  const { id, questions = [] } = request;
  const key = `${pane.spec.id} ${id}`;
  const createResolvedError = (): FleetError =>
    new FleetError(
      'not_found',
      `the request of ${pane.spec.name} was already answered, so this answer had no effect`,
      '`fleet inbox` shows what is asked now.',
    );
  if (answersInFlight.has(key)) throw createResolvedError();
  const answer = toRequestAnswer(request, userAnswer);
  if (answer.type === 'answers' && answer.answers.length < questions.length) {
    await pane.applyAndSave({ type: 'partial_answers', id, answers: answer.answers });
    return undefined;
  }
  answersInFlight.add(key);
  try {
    const result = await pane.channel?.answer?.(id, answer);
    const resolution = result?.isAccepted ? toResolution(answer) : ({ outcome: 'closed' } as const);
    pane.emitEvents([{ type: 'request_resolved', id, ...resolution }]);
    if (!result?.isAccepted) throw createResolvedError();
    const hasSettled = (): boolean =>
      pane.view.state !== 'blocked' || pane.view.items.some(({ state }) => state === 'blocked');
    await pane.waitUntil(hasSettled, AbortSignal.timeout(UNBLOCK_TIMEOUT_MS));
    return result.followUp;
  } finally {
    answersInFlight.delete(key);
  }
}
