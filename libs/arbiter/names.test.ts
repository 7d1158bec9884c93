import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAgentSpecs } from './agent-spec.ts';
import { validateName, isName, toSlug } from './names.ts';

test.each([
  ['fix flaky test', 'fix-flaky-test'],
  ["Don't $(rm -rf ..) `x`\nplease, ever again", 'dont-rm-rf-x-please'],
  ['修复 不稳定的测试', '修复-不稳定的测试'],
  ['!!!', 'fan'],
])('%j has the slug %s', (prompt, slug) => {
  expect(toSlug(prompt, 'fan')).toBe(slug);
});

test('any prompt gives a slug that is a valid name with a numeric suffix', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary', maxLength: 200, size: 'max' }), (prompt) => {
      expect(isName(`${toSlug(prompt, 'fan')}-1000`)).toBe(true);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.each(['', '-x', '..', 'a/b', 'a:b', 'a b', 'a\n', 'x'.repeat(65)])('%j is rejected as a name', (name) => {
  for (const kind of ['pane', 'fan', 'host'] as const)
    expect(() => validateName(name, kind)).toThrow(/cannot be the name/);
});

test('repeated agents are numbered, in both notations', () => {
  const names = (text: string) => parseAgentSpecs(text).map(({ name }) => name);
  expect(names('claude,claude, codex')).toEqual(['claude', 'claude-2', 'codex']);
  expect(names('claude:2,codex')).toEqual(['claude', 'claude-2', 'codex']);
});

test.each(['', 'claude,', 'claude:0', 'claude:x', 'claude:9', 'claude:99999999999999999999'])(
  'the agent list %j is rejected',
  (text) => {
    expect(() => parseAgentSpecs(text)).toThrow(/not AGENT|at most 8/);
  },
);

test('an agent list gives the requested number of attempts, with unique names', () => {
  const group = fc.tuple(fc.constantFrom('a', 'a-2', 'a-2-2', 'b'), fc.integer({ min: 1, max: 2 }));
  fc.assert(
    fc.property(fc.array(group, { minLength: 1, maxLength: 4 }), (groups) => {
      const names = parseAgentSpecs(groups.map((parts) => parts.join(':')).join(',')).map(({ name }) => name);
      expect(new Set(names).size).toBe(groups.reduce((sum, [, count]) => sum + count, 0));
    }),
    { seed: 2 },
  );
});
