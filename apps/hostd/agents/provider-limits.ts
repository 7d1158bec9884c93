// Recognizes a usage limit in a provider's error, for the agents that pass such errors on without classifying them. This
// file also runs inside the plugins.
import type { AgentEventOf } from '#protocol/conversation';

/** With lower-case names. */
export type ResponseHeaders = Record<string, string | undefined>;

/** A plain "rate limit" is not included: it lasts for seconds, and the agents retry it. */
const LIMIT_TEXT = /usage.?limit|insufficient_quota|exhausted your daily quota|quota will reset/i;
const RELATIVE_RESET = /\b(?:reset|retry|try again) (?:in|after) (~?)((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)/i;
const UNIT_MS: [RegExp, number][] = [
  [/^ms$/, 1],
  [/^s(ec(ond)?s?)?$/, 1000],
  [/^m(in(ute)?s?)?$/, 60_000],
  [/^h(ours?)?$/, 3_600_000],
  [/^d(ays?)?$/, 86_400_000],
];
/** A reset time that is rounded to minutes may be this much too early. */
const ROUNDING_MS = 60_000;
const DAY_MS = 86_400_000;

export const isUsageLimitText = (text: string): boolean => LIMIT_TEXT.test(text);

/** Returns the reset times, in ms, of the subscription windows that `headers` report as exhausted. */
function listExhaustedWindows(headers: ResponseHeaders): number[] {
  const resetHeaders = ['primary', 'secondary']
    .filter((window) => Number(headers[`x-codex-${window}-used-percent`]) >= 100)
    .map((window) => `x-codex-${window}-reset-at`);
  if (headers['anthropic-ratelimit-unified-status'] === 'rejected')
    resetHeaders.push('anthropic-ratelimit-unified-reset');
  return resetHeaders.map((name) => 1000 * Number(headers[name]));
}

/** Returns the next occurrence of a time such as "3:04 PM GMT+2", in ms. NaN for an unknown time zone. */
function parseClockTime(clockTime: string, now: number): number {
  const time = Date.parse(`1 Jan 1970 ${clockTime.replace(/\s/g, ' ')}`) + ROUNDING_MS;
  return time + Math.ceil((now - time) / DAY_MS) * DAY_MS;
}

/** Returns the reset time that `text` states, in ms, or NaN. */
function parseResetTime(text: string, now: number): number {
  const clockTime = /resets at (\d\d?:\d\d\s[AP]M [A-Z]+(?:[+-]\d+(?::\d\d)?)?)/.exec(text)?.[1];
  if (clockTime) return parseClockTime(clockTime, now);
  const [, approximation, duration] = RELATIVE_RESET.exec(text) ?? [];
  if (duration === undefined) return 1000 * Number(/"resets_at": ?(\d+)/.exec(text)?.[1]);
  const parts = [...duration.toLowerCase().matchAll(/([\d.]+) ?([a-z]+)/g)].map(
    ([, count, unit = '']) => Number(count) * (UNIT_MS.find(([pattern]) => pattern.test(unit))?.[1] ?? NaN),
  );
  return parts.reduce((sum, part) => sum + part, now + (approximation ? ROUNDING_MS : 0));
}

/** Returns the event for a model request that failed at `now` (ms). `body` is that of the response. */
export function createProviderErrorEvent(
  text: string,
  now: number,
  { headers = {}, body = '' }: { headers?: ResponseHeaders; body?: string } = {},
): AgentEventOf<'error' | 'usage_limit'> {
  const windows = listExhaustedWindows(headers);
  const details = `${text}\n${body}`;
  if (windows.length === 0 && !isUsageLimitText(details)) return { type: 'error', text };
  const retryAt = now + 1000 * Number(headers['retry-after']);
  // The upper bound keeps the year at four digits.
  const time = [Math.max(...windows), parseResetTime(details, now), retryAt].find((each) => each > 0 && each < 1e14);
  return { type: 'usage_limit', text, resets_at: time === undefined ? undefined : new Date(time).toISOString() };
}
