import fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildRetryPrompt, getFinalVerdict, getNextRetryNumber, isRetryPending } from './check-retries.ts';
import { getInboxEntries } from './inbox.ts';
import { reduceStatus, type StatusEvent } from './pane-status.ts';
import { createInitialStatus, type PaneStatus } from './status-schema.ts';

const applyEvents = (status: PaneStatus, ...events: StatusEvent[]) =>
  events.reduce((current, event) => reduceStatus(current, event, 1000), status);
const createStateEvent = (state: 'working' | 'done' | 'error' | 'blocked'): StatusEvent => ({
  type: 'agent_events',
  events: [{ type: 'state', state }],
});
const runTurn = (status: PaneStatus, end: 'done' | 'error' | 'blocked' = 'done') =>
  applyEvents(status, createStateEvent('working'), createStateEvent(end));
const recordDecision = (status: PaneStatus, change: object) =>
  applyEvents(status, {
    type: 'check_retries',
    checkRetries: { limit: 2, count: 0, ...status.checkRetries, decidedSerial: status.serial, ...change },
  });
const createStatus = (limit: number) => recordDecision(createInitialStatus(0), { limit });

test('the inbox has only the last result of any sequence of verdicts, and the limit holds', () => {
  const verdict = fc.constantFrom('failing', 'suspect', 'unverified', 'fixed', 'needs_review', 'unchanged');
  const property = fc.property(fc.nat(4), fc.array(verdict, { minLength: 5 }), (limit, verdicts) => {
    let status = createStatus(limit);
    for (const [index, name] of verdicts.entries()) {
      status = applyEvents(runTurn(status), { type: 'verdict', verdict: { name, summary: name } });
      expect([getInboxEntries(status), isRetryPending(status), getFinalVerdict(status)]).toEqual([[], true, undefined]);
      const retryNumber = getNextRetryNumber(status, name);
      expect(retryNumber).toBe(index < limit && ['failing', 'suspect'].includes(name) ? index + 1 : undefined);
      status = recordDecision(status, { count: retryNumber ?? index, isRetried: retryNumber !== undefined });
      expect(getNextRetryNumber(status, name)).toBeUndefined();
      expect(getInboxEntries(status)).toHaveLength(retryNumber ? 0 : 1);
      if (retryNumber) continue;
      expect(getFinalVerdict(status)).toBe(name);
      return;
    }
    throw new Error('the retries did not end');
  });
  fc.assert(property, { seed: 1 });
});

test('the result has the number of retries and the cost', () => {
  const status = recordDecision(runTurn(createStatus(3)), { count: 2 });
  const usage = { input_tokens: 900, output_tokens: 100, cached_tokens: 0 };
  expect(getInboxEntries(status, { ...usage, cost_usd: 0.5 })[0]?.message).toBe('after 2 retries, $0.50 in total');
  expect(getInboxEntries(status, { ...usage, cost_usd: null })[0]?.message).toBe(
    'after 2 retries, 1000 tokens in total',
  );
});

test.each(['error', 'blocked'] as const)('the state %s reaches the inbox during a retry, and is not retried', (end) => {
  const status = runTurn(recordDecision(runTurn(createStatus(2)), { count: 1, isRetried: true }), end);
  expect(getInboxEntries(status)).toMatchObject([{ state: end }]);
  expect(getNextRetryNumber(status, 'failing')).toBeUndefined();
});

test('a retry that has not begun keeps its number after an exit, and ends with a kill or a failed delivery', () => {
  const retried = recordDecision(runTurn(createStatus(1)), { count: 1, isRetried: true });
  const endProgram = (how: 'exited' | 'killed') =>
    applyEvents(retried, { type: 'ended', exitStatus: { how, code: 0, message: how } });
  expect(getNextRetryNumber(endProgram('exited'), 'failing')).toBe(1);
  expect(getNextRetryNumber(endProgram('killed'), 'failing')).toBeUndefined();
  const undelivered = applyEvents(retried, { type: 'alert', kind: 'undelivered', message: 'lost' });
  expect(getInboxEntries(undelivered).map(({ state }) => state)).toEqual(['alert', 'done']);
  expect(isRetryPending(undelivered)).toBe(false);
});

test('any output becomes one bounded line that ends with a JSON string and has no active character', () => {
  const fragment = fc.constantFrom('\n!rm -rf .', '\r/exit', '\x1b[201~', '@secret', '$(id)', '`id`', '"', '\\', '😀');
  const text = fc
    .tuple(fc.array(fc.oneof(fragment, fc.string({ unit: 'binary' }))), fc.constantFrom(1, 300))
    .map(([parts, count]) => parts.join('').repeat(count));
  const property = fc.property(text, text, fc.constantFrom(1000, 12_000), (command, output, maxBytes) => {
    const feedback = { verdict: 'failing', reason: 'failed', command, output: `${output}END`, suspectFlags: [] };
    const prompt = buildRetryPrompt(feedback, { retryNumber: 1, limit: 2, maxBytes });
    expect(prompt.length).toBeLessThanOrEqual(maxBytes);
    expect(prompt).toMatch(/^The check fails[ -~]+$/);
    expect(prompt).not.toMatch(/[@$`!]/);
    const quoted = JSON.parse(prompt.slice(prompt.indexOf('" Output: ') + '" Output: '.length));
    expect(quoted).toMatch(/^failed\n[^]*END$/);
    expect(quoted === `failed\n${output}END` || output.length >= 50).toBe(true);
  });
  fc.assert(property, { seed: 2 });
});
