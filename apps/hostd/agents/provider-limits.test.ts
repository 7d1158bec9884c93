import fc from 'fast-check';
import { expect, test } from 'vitest';
import { agentEventSchema } from '#protocol/conversation';
import { createProviderErrorEvent, type ResponseHeaders } from './provider-limits.ts';

const NOW = Date.parse('2027-01-02T12:00:00Z');
const IN_ONE_HOUR = `${NOW / 1000 + 3600}`;

test.each<[string, ResponseHeaders, string | undefined]>([
  ['You have hit your ChatGPT usage limit (plus plan). Try again in ~90 min.', {}, '02T13:31:00'],
  ['429 {"error":{"type":"usage_limit_reached","resets_at":' + IN_ONE_HOUR + '}}', {}, '02T13:00:00'],
  ['Weekly usage limit reached. It will reset in 2 days 3 hours. To continue', {}, '04T15:00:00'],
  ['You have exhausted your capacity on this model. Your quota will reset after 1h2m3s.', {}, '02T13:02:03'],
  ['Usage limit reached for all Pro models. Access resets at 3:04\u202fPM GMT+2.', {}, '02T13:05:00'],
  ['Usage limit reached for all Pro models. Access resets at 12:30 AM PST.', {}, '03T08:31:00'],
  ['Usage limit reached for all Pro models. Access resets at 5:30 PM GMT+5:30.', {}, '02T12:01:00'],
  ['Usage limit reached for all Pro models. Access resets at 3:04 PM XYZ.', {}, undefined],
  ['GoUsageLimitError', { 'retry-after': '120' }, '02T12:02:00'],
  ['You have exhausted your daily quota on this model.', {}, undefined],
  [
    '429',
    { 'anthropic-ratelimit-unified-status': 'rejected', 'anthropic-ratelimit-unified-reset': IN_ONE_HOUR },
    '02T13:00:00',
  ],
  ['429', { 'x-codex-secondary-used-percent': '100', 'x-codex-secondary-reset-at': IN_ONE_HOUR }, '02T13:00:00'],
])('%s with %j is a usage limit', (text, headers, time) => {
  const resets_at = time && `2027-01-${time}.000Z`;
  expect(createProviderErrorEvent(text, NOW, { headers })).toEqual({ type: 'usage_limit', text, resets_at });
});

test('a rate limit is an ordinary error', () => {
  const headers = { 'retry-after': '5', 'x-codex-primary-used-percent': '40' };
  expect(createProviderErrorEvent('429 rate_limit_error: try again in 5s', NOW, { headers }).type).toBe('error');
});

test('any text and header give a valid event', () => {
  const part = fc.oneof(
    fc.constantFrom('usage limit ', 'reset in ', 'resets at ', '"resets_at":', ':', ' PM ', 'GMT+', 'days'),
    fc.bigInt().map(String),
    fc.string(),
  );
  fc.assert(
    fc.property(fc.array(part), part, (parts, header) => {
      const event = createProviderErrorEvent(parts.join(''), NOW, { headers: { 'retry-after': header } });
      expect(agentEventSchema.safeParse(event).success).toBe(true);
    }),
    { seed: 16 },
  );
});
