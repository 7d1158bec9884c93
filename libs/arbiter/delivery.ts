import type { PaneState } from '#protocol/views';

/** What a built-in agent's prompt box shows. Only `empty` is safe to type into. */
export type PromptBoxState = 'empty' | 'draft' | 'shell' | 'vim' | 'menu' | 'unrecognized';

const QUEUE_REASONS = {
  starting: 'the agent is starting',
  working: 'the agent’s turn is running',
  blocked: 'the agent waits for an answer, which `fleet answer` gives',
  usage_limit: 'the agent’s usage limit has not reset yet',
  failed: 'the agent’s turn has just failed',
  updating: '`fleet update` is rebasing the attempt',
  earlier_prompts: 'earlier prompts are queued',
  typing: 'someone is typing in the pane',
  draft: 'the prompt box holds a draft',
  shell: 'the prompt box is in shell mode',
  vim: 'the prompt box is in vim’s normal mode',
  menu: 'a menu or a search is open',
  unrecognized: 'fleet finds no prompt box on the screen',
};

export type QueueReason = keyof typeof QUEUE_REASONS;

/** `reason` may come from another release: 0.1.0 sends none, and a later one may add values. */
export function describeQueueReason(reason: string | undefined): string {
  const isKnown = reason !== undefined && Object.hasOwn(QUEUE_REASONS, reason);
  return isKnown ? QUEUE_REASONS[reason as QueueReason] : 'the agent is not ready for a prompt';
}

/** Whether only the user can end this state, which the pane's own status does not show. */
export function requiresUserInput(reason: string | undefined): boolean {
  return ['draft', 'shell', 'vim', 'menu', 'unrecognized'].includes(reason ?? '');
}

/**
 * Enter approves an open dialog, and one can open at any moment of a turn, so the agent has to be between turns.
 * A built-in agent whose state is unknown is still starting; any other may simply never report.
 */
export function findTurnReason(state: PaneState, { isBuiltIn }: { isBuiltIn: boolean }): QueueReason | undefined {
  if (state === 'unknown') return isBuiltIn ? 'starting' : undefined;
  return state === 'working' || state === 'blocked' ? state : undefined;
}

/** How long after a user's last key the pane counts as in use. */
export const TYPING_TIMEOUT_MS = 1500;
/** The same if the agent has printed nothing since that key, and so may not have read it yet. */
const UNECHOED_TYPING_TIMEOUT_MS = 5000;

interface InputState {
  box: PromptBoxState;
  /** The draft is text of `send --no-enter`, and no user has pressed a key since. */
  isOwnDraft: boolean;
  msSinceUserKey: number;
  hasOutputSinceUserKey: boolean;
}

/** Why text must not be typed into a built-in agent that is between turns. Undefined if it may. */
export function findInputReason(input: InputState): QueueReason | undefined {
  const { box, isOwnDraft, msSinceUserKey, hasOutputSinceUserKey } = input;
  if (box !== 'empty' && !(box === 'draft' && isOwnDraft)) return box;
  const timeout = hasOutputSinceUserKey ? TYPING_TIMEOUT_MS : UNECHOED_TYPING_TIMEOUT_MS;
  return msSinceUserKey < timeout ? 'typing' : undefined;
}

/** What is known about a queued prompt that a daemon was typing when it ended. */
export interface InterruptedDelivery {
  /** The last step that was stored. Each is stored before its keys are sent, so they may not have been. */
  step: 'paste' | 'enter';
  /** The process that it was typed into still runs. */
  isSameProcess: boolean;
  hasTurnBegun: boolean;
  /** Undefined if the box cannot be read, or anything else may have put text into it. */
  box: PromptBoxState | undefined;
}

/** Never submits a prompt twice. `report` gives the text back to the user. */
export function planRecovery(delivery: InterruptedDelivery): 'delivered' | 'retype' | 'submit' | 'report' {
  const { step, isSameProcess, hasTurnBegun, box } = delivery;
  if (!isSameProcess) return step === 'paste' ? 'retype' : 'report';
  if (hasTurnBegun) return step === 'enter' ? 'delivered' : 'report';
  if (box === 'draft') return 'submit';
  return step === 'paste' && box === 'empty' ? 'retype' : 'report';
}
