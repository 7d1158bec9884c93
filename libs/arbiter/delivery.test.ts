import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeQueueReason, findInputReason, planRecovery, TYPING_TIMEOUT_MS } from './delivery.ts';

const box = fc.constantFrom('empty', 'draft', 'shell', 'vim', 'menu', 'unrecognized');

test('text is typed only into an empty box or after its own draft, and never just after a user’s key', () => {
  const inputs = fc.record({
    box,
    isOwnDraft: fc.boolean(),
    msSinceUserKey: fc.nat(10_000),
    hasOutputSinceUserKey: fc.boolean(),
  });
  const allowed = fc.sample(inputs, { seed: 13, numRuns: 500 }).filter((input) => !findInputReason(input));
  const states = allowed.map((input) => (input.box === 'draft' && input.isOwnDraft ? 'own draft' : input.box));
  expect(new Set(states)).toEqual(new Set(['empty', 'own draft']));
  expect(allowed.filter(({ msSinceUserKey }) => msSinceUserKey < TYPING_TIMEOUT_MS)).toEqual([]);
});

test('a key that the agent has not echoed holds the text for longer', () => {
  const input = { box: 'empty', isOwnDraft: false, msSinceUserKey: 2 * TYPING_TIMEOUT_MS } as const;
  expect(findInputReason({ ...input, hasOutputSinceUserKey: true })).toBeUndefined();
  expect(findInputReason({ ...input, hasOutputSinceUserKey: false })).toBe('typing');
});

test('recovery never retypes a prompt after Enter, and never drops one without a turn or a report', () => {
  const deliveries = fc.record({
    step: fc.constantFrom('paste', 'enter'),
    isSameProcess: fc.boolean(),
    hasTurnBegun: fc.boolean(),
    box: fc.option(box, { nil: undefined }),
  });
  const samples = fc.sample(deliveries, { seed: 13, numRuns: 500 });
  const describePlan = (plan: string) => {
    const matching = samples.filter((delivery) => planRecovery(delivery) === plan);
    const getValues = (key: keyof (typeof samples)[0]) => [...new Set(matching.map((delivery) => delivery[key]))];
    return { step: getValues('step'), hasTurnBegun: getValues('hasTurnBegun'), box: getValues('box') };
  };
  expect(describePlan('retype')).toMatchObject({ step: ['paste'] });
  expect(describePlan('delivered')).toMatchObject({ step: ['enter'], hasTurnBegun: [true] });
  expect(describePlan('submit')).toMatchObject({ hasTurnBegun: [false], box: ['draft'] });
});

test.each([undefined, 'from_a_later_release', 'constructor'])('the reason %j has a description', (reason) => {
  expect(describeQueueReason(reason)).toBe('the agent is not ready for a prompt');
});
