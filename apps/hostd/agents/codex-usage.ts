// The events that are the same for a rollout and for the app server, so that a conversation can move between them.
import type { AgentEvent } from '#protocol/conversation';

export interface TokenCounts {
  inputTokens: number;
  cachedInputTokens: number;
  cacheWriteInputTokens?: number;
  outputTokens: number;
}

export interface RateLimitWindow {
  usedPercent: number;
  /** In seconds since the epoch. */
  resetsAt?: number | null;
}

export interface TurnFailure {
  message: string;
  isUsageLimit: boolean;
}

/**
 * Creates the event for one model response. Codex repeats its counts, so the response is identified by `threadTotal`,
 * the thread's cumulative token count after it.
 */
export function createTokenEvent(
  threadId: string,
  threadTotal: number,
  counts: TokenCounts,
  model: string | undefined,
): AgentEvent {
  return {
    type: 'usage',
    id: `${threadId}:${threadTotal}`,
    model,
    input_tokens: counts.inputTokens,
    output_tokens: counts.outputTokens,
    cached_tokens: counts.cachedInputTokens,
    cache_write_tokens: counts.cacheWriteInputTokens,
  };
}

/** Returns the time, in ISO 8601, at which all exhausted `windows` have reset. Undefined if none is exhausted. */
export function findResetTime(windows: (RateLimitWindow | null | undefined)[]): string | undefined {
  const times = windows.flatMap((window) => (window?.resetsAt && window.usedPercent >= 100 ? [window.resetsAt] : []));
  // `toJSON` returns null for a time that is out of range.
  return new Date(1000 * Math.max(...times)).toJSON() ?? undefined;
}

export function createFailureEvent(id: string, failure: TurnFailure, resetsAt: string | undefined): AgentEvent {
  const { message: text, isUsageLimit } = failure;
  return isUsageLimit ? { type: 'usage_limit', id, text, resets_at: resetsAt } : { type: 'error', id, text };
}
