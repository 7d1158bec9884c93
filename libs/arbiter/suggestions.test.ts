import { expect, test } from 'vitest';
import { findSimilarNames } from './suggestions.ts';

const NAMES = ['web', 'ls', 'fix-flaky-test/claude', 'fix-flaky-test/codex'];

test.each([
  ['wbe', ['web']],
  ['WEB', ['web']],
  ['fix-flaky-test/cluade', ['fix-flaky-test/claude']],
  ['codex', ['fix-flaky-test/codex']],
  ['fix-flaky', ['fix-flaky-test/codex', 'fix-flaky-test/claude']],
  ['logs', []],
  ['', []],
])('"%s" suggests %j', (input, expected) => expect(findSimilarNames(input, NAMES)).toEqual(expected));
