import type { AgentEventOf } from '#protocol/conversation';
import type { PaneStatus, StatusTransition } from './status-schema.ts';

type UsageLimit = NonNullable<PaneStatus['usageLimit']>;

export const CONTINUATION_PROMPT = 'The usage limit has reset. Continue the task from where you stopped.';
/** The provider's clock may be behind this host's. */
const RESET_MARGIN_MS = 2000;
/** A limit that reset longer ago than this is from the history of a resumed conversation. */
const MAX_PAST_RESET_MS = 60_000;
const MAX_TEXT_LENGTH = 500;

export function recordUsageLimit(step: StatusTransition, event: AgentEventOf<'usage_limit'>): void {
  const { status, now } = step;
  const previous = status.usageLimit;
  const resetsAt = event.resets_at === undefined ? previous?.resetsAt : Date.parse(event.resets_at);
  if (resetsAt !== undefined && resetsAt < now - MAX_PAST_RESET_MS) return;
  // A continuation that the limit rejects at once is not repeated.
  const continuation = status.hasContinued ? 'used' : 'pending';
  const text = event.text.slice(0, MAX_TEXT_LENGTH);
  status.usageLimit = previous
    ? { ...previous, resetsAt }
    : { text, resetsAt, continuation, episode: step.beginInterval() };
}

/** Without a reset time, nothing else would release the queued prompts, so the limit is removed. */
export function cancelContinuation(status: PaneStatus): void {
  const { usageLimit } = status;
  status.hasContinued = undefined;
  if (!usageLimit) return;
  status.usageLimit = usageLimit.resetsAt === undefined ? undefined : { ...usageLimit, continuation: 'cancelled' };
}

export function getResetDeadline({ usageLimit }: PaneStatus): number | undefined {
  return usageLimit?.resetsAt === undefined ? undefined : usageLimit.resetsAt + RESET_MARGIN_MS;
}

/** `hasContinued` tells the pane to queue `CONTINUATION_PROMPT`. */
export function expireUsageLimit({ status, now }: StatusTransition): void {
  if (now < (getResetDeadline(status) ?? Infinity)) return;
  if (status.usageLimit?.continuation === 'pending' && status.current.state !== 'working') {
    status.hasContinued = true;
    status.result = undefined;
  }
  status.usageLimit = undefined;
}

export function describeUsageLimit({ text, resetsAt, continuation }: UsageLimit): string {
  const time = resetsAt === undefined ? undefined : new Date(resetsAt).toISOString().replace(/\.\d+/, '');
  const plan =
    continuation === 'pending'
      ? `fleet continues the turn when it resets, at ${time}`
      : `it resets at ${time}, and fleet does not continue the turn`;
  return `usage limit reached; ${time ? plan : 'its reset time is unknown'}${text ? `: ${text}` : ''}`;
}
