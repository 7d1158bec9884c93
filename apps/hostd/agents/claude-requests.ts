import { z } from 'zod';
import type { AgentEventOf } from '#protocol/conversation';
import type { RequestAnswer } from './channel.ts';
import { createApprovalState, createQuestionState } from './dialog.ts';
import { findToolSubject } from './tool-calls.ts';

const QUESTION_TOOL = 'AskUserQuestion';
const PLAN_TOOL = 'ExitPlanMode';
/** The dialog of a plan offers this, but its request has no suggestions. */
const PLAN_SUGGESTION = { type: 'setMode', mode: 'acceptEdits', destination: 'session' };
const [ALLOW_LABEL, DENY_LABEL] = ['Yes', 'No'];

/** The fields that the `PermissionRequest` hook and the `can_use_tool` request of stream-json have in common. */
export interface ToolRequest {
  tool: string;
  input: Record<string, unknown>;
  /** The changes of the permission settings that Claude Code offers. */
  suggestions: unknown[];
}

type Decision =
  | { behavior: 'allow'; updatedInput?: object; updatedPermissions?: unknown[] }
  | { behavior: 'deny'; message: string; interrupt: true };

const Questions = z
  .array(
    z.object({
      question: z.string(),
      options: z.array(z.object({ label: z.string() })).default([]),
      multiSelect: z.boolean().optional(),
    }),
  )
  .min(1);

const Rule = z
  .object({ toolName: z.string(), ruleContent: z.string().optional() })
  .transform(({ toolName, ruleContent }) => (ruleContent ? `${toolName}(${ruleContent})` : toolName));

const SuggestionLabel = z.union([
  z
    .object({ type: z.literal('addRules'), behavior: z.literal('allow'), rules: z.array(Rule) })
    .transform(({ rules }) => `always allow ${rules.join(', ')}`),
  z
    .object({ type: z.literal('addDirectories'), directories: z.array(z.string()) })
    .transform(({ directories }) => `always allow access to ${directories.join(', ')}`),
  z.object({ type: z.literal('setMode'), mode: z.string() }).transform(({ mode }) => `switch to ${mode} mode`),
]);

/** Returns the suggestions that fleet can describe, by the label of their choice. */
function indexSuggestions({ tool, suggestions }: ToolRequest): Map<string, unknown> {
  return new Map(
    (tool === PLAN_TOOL ? [PLAN_SUGGESTION] : suggestions).flatMap((suggestion) => {
      const label = SuggestionLabel.safeParse(suggestion).data;
      return label === undefined ? [] : [[`${ALLOW_LABEL}, and ${label}`, suggestion]];
    }),
  );
}

function findQuestions({ tool, input }: ToolRequest): z.infer<typeof Questions> | undefined {
  return tool === QUESTION_TOOL ? Questions.safeParse(input.questions).data : undefined;
}

export function createRequestEvent(id: string, request: ToolRequest): AgentEventOf<'permission_request' | 'question'> {
  const questions = findQuestions(request)?.map(({ question, options, multiSelect }) => ({
    text: question,
    choices: options.map(({ label }) => label),
    is_multiple: multiSelect,
  }));
  if (questions) {
    const { text, choices } = questions[0]!;
    return { type: 'question', id, text: createQuestionState([text], choices).message, questions };
  }
  const { tool, input } = request;
  const { message: text } =
    tool === PLAN_TOOL
      ? createApprovalState('the plan', typeof input.plan === 'string' ? input.plan.split('\n') : [])
      : createApprovalState(tool, [findToolSubject(input) ?? JSON.stringify(input)]);
  const choices = [ALLOW_LABEL, ...indexSuggestions(request).keys(), DENY_LABEL];
  return { type: 'permission_request', id, text, choices };
}

/** The model would read the reason of a denial as the output of a hook or a tool, so it becomes the next prompt. */
export function acceptAnswer(answer: RequestAnswer): { isAccepted: true; followUp?: string } {
  return { isAccepted: true, followUp: answer.type === 'deny' ? answer.reason : undefined };
}

/** A denial ends the turn, as Esc does in the dialog. */
export function buildDecision(request: ToolRequest, answer: RequestAnswer): Decision {
  if (answer.type === 'answers') {
    const answers = (findQuestions(request) ?? []).map(({ question }, index) => [
      question,
      answer.answers[index]?.join(', ') ?? '',
    ]);
    return { behavior: 'allow', updatedInput: { ...request.input, answers: Object.fromEntries(answers) } };
  }
  // Without `updatedInput`, Claude Code ignores a hook's approval of a plan.
  const approval = { behavior: 'allow', ...(request.tool === PLAN_TOOL && { updatedInput: request.input }) } as const;
  if (answer.type === 'approve' || (answer.type === 'choice' && answer.label === ALLOW_LABEL)) return approval;
  const suggestion = answer.type === 'choice' ? indexSuggestions(request).get(answer.label) : undefined;
  if (suggestion) return { ...approval, updatedPermissions: [suggestion] };
  return { behavior: 'deny', message: 'The user denied this tool use.', interrupt: true };
}
