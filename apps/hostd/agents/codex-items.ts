// Converts the items and the requests of `codex app-server` to events.
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import type { RequestAnswer } from './channel.ts';
import { createDiff, getEndStatus } from './codex-events.ts';
import type { Item, ServerRequest } from './codex-messages.ts';
import { createApprovalState, createQuestionState } from './dialog.ts';
import { findToolSubject } from './tool-calls.ts';

const APPROVE_LABEL = 'Yes';
const DENY_LABEL = 'No';
const SESSION_LABEL = 'Yes, for the rest of this run';

export interface OpenRequest {
  rpcId: string | number;
  threadId: string;
  event: AgentEventOf<'permission_request' | 'question'>;
  /** For a permission request, the JSON-RPC result of each choice. */
  results?: Record<string, object>;
  /** For questions, their ids and the turn that a denial interrupts. */
  questions?: { ids: string[]; turnId: string };
}

/** Returns the script of a call of a system shell, and any other `command` unchanged, so that nothing is hidden. */
function unwrapShellCommand(command: string): string {
  const match = /^(?:\/usr)?\/bin\/(?:ba|z)?sh -l?c (?:'([^']*)'|([\w./-]+))$/.exec(command);
  return match?.[1] ?? match?.[2] ?? command;
}

const joinParts = (parts: { text?: string }[]): string => parts.flatMap(({ text }) => text ?? []).join('\n');

/** Returns the event of `item` as if it had completed. The ids are those of the same items in a rollout. */
export function convertItem(item: Item): AgentEvent | undefined {
  if (item.type === 'subAgentActivity') return undefined;
  const { id } = item;
  const call = { type: 'tool_call', id, status: getEndStatus('status' in item ? item.status : 'completed') } as const;
  switch (item.type) {
    case 'userMessage':
      return { type: 'user_message', id, text: joinParts(item.content) };
    case 'agentMessage':
      return { type: 'agent_message', id, text: item.text, is_interim: item.phase === 'commentary' || undefined };
    case 'plan':
      return { type: 'agent_message', id, text: item.text };
    case 'reasoning':
      return item.summary.length > 0 ? { type: 'reasoning', id, text: item.summary.join('\n\n') } : undefined;
    case 'contextCompaction':
      return { type: 'compaction', id };
    case 'webSearch':
      return { ...call, name: 'web_search', subject: item.query };
    case 'commandExecution':
      return {
        ...call,
        name: 'Shell',
        subject: unwrapShellCommand(item.command),
        output: item.aggregatedOutput ?? undefined,
      };
    case 'fileChange': {
      const diffs = item.changes.map(({ path, kind, diff }) => createDiff(path, kind.type, diff));
      return { ...call, name: 'Edit', subject: diffs.map(({ path }) => path).join(' '), diffs };
    }
    case 'mcpToolCall': {
      const output = item.error?.message ?? (item.result ? joinParts(item.result.content) : undefined);
      return { ...call, name: item.tool, subject: findToolSubject(item.arguments), input: item.arguments, output };
    }
    case 'collabAgentToolCall':
      return { ...call, name: item.tool, subject: item.prompt ?? undefined };
  }
}

/** Returns the choices of an approval. As in the TUI, a denial ends the turn. */
function listDecisions(hasSessionChoice: boolean, prefix?: string[] | null): Record<string, object> {
  const amendment = { acceptWithExecpolicyAmendment: { execpolicy_amendment: prefix } };
  return {
    [APPROVE_LABEL]: { decision: 'accept' },
    ...(hasSessionChoice && { [SESSION_LABEL]: { decision: 'acceptForSession' } }),
    ...(prefix && { [`Yes, and always allow commands that start with ${prefix.join(' ')}`]: { decision: amendment } }),
    [DENY_LABEL]: { decision: 'cancel' },
  };
}

/** `id` becomes the id of the event. `findSubject` returns the subject of a running tool call. */
export function convertRequest(
  { id: rpcId, method, params }: ServerRequest,
  id: string,
  findSubject: (itemId: string) => string | undefined,
): OpenRequest {
  const { threadId } = params;
  const createPermission = (
    tool: string,
    subject: string | undefined,
    results: Record<string, object>,
  ): OpenRequest => {
    const { message: text } = createApprovalState(tool, [subject ?? '']);
    return { rpcId, threadId, results, event: { type: 'permission_request', id, text, choices: Object.keys(results) } };
  };
  switch (method) {
    case 'item/commandExecution/requestApproval': {
      const { command, networkApprovalContext: network, availableDecisions, proposedExecpolicyAmendment } = params;
      const results = listDecisions(!!availableDecisions?.includes('acceptForSession'), proposedExecpolicyAmendment);
      if (network) return createPermission('network access', network.host, results);
      return createPermission('Shell', command ? unwrapShellCommand(command) : findSubject(params.itemId), results);
    }
    case 'item/fileChange/requestApproval':
      return createPermission('Edit', findSubject(params.itemId), listDecisions(true));
    case 'item/permissions/requestApproval': {
      const permissions = Object.fromEntries(Object.entries(params.permissions).filter(([, value]) => value !== null));
      return createPermission('permissions', JSON.stringify(permissions), {
        [APPROVE_LABEL]: { permissions, scope: 'turn' },
        [SESSION_LABEL]: { permissions, scope: 'session' },
        [DENY_LABEL]: { permissions: {}, scope: 'turn' },
      });
    }
    case 'mcpServer/elicitation/request':
      return createPermission(params.serverName, params.message, {
        [APPROVE_LABEL]: { action: 'accept', content: {} },
        [DENY_LABEL]: { action: 'decline' },
      });
    case 'item/tool/requestUserInput': {
      const questions = params.questions.map(({ question, options }) => ({
        text: question,
        choices: options?.map(({ label }) => label) ?? [],
      }));
      const { message: text } = createQuestionState([questions[0]?.text ?? ''], questions[0]?.choices ?? []);
      const ids = params.questions.map((question) => question.id);
      return {
        rpcId,
        threadId,
        questions: { ids, turnId: params.turnId },
        event: { type: 'question', id, text, questions },
      };
    }
  }
}

export const createInput = (text: string): object => ({ input: [{ type: 'text', text }] });

/** Returns the response to a request or, for the denial of a question, the call that interrupts its turn. */
export function buildAnswerMessage(
  { rpcId: id, threadId, results, questions }: OpenRequest,
  answer: RequestAnswer,
): { id: OpenRequest['rpcId']; result?: object } | { method: string; params: object } {
  if (questions && answer.type === 'answers') {
    const answers = questions.ids.map((questionId, index) => [questionId, { answers: answer.answers[index] ?? [] }]);
    return { id, result: { answers: Object.fromEntries(answers) } };
  }
  if (questions && answer.type === 'deny')
    return { method: 'turn/interrupt', params: { threadId, turnId: questions.turnId } };
  const label = answer.type === 'choice' ? answer.label : answer.type === 'approve' ? APPROVE_LABEL : DENY_LABEL;
  if (!results || !Object.hasOwn(results, label)) throw new Error(`the request has no choice "${label}"`);
  return { id, result: results[label] };
}
