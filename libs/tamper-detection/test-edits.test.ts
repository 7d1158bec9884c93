import { expect, test } from 'vitest';
import { findMatchingEdits, isTestPath, listTestEdits } from './test-edits.ts';

const formatTest = (name: string, ...lines: string[]) => `test('${name}', () => {\n${lines.join('\n')}\n});\n`;
const OLD_ASSERTION = 'expect(parse(input)).toEqual({\n  a: 1,\n});';
const OLD_TEST = formatTest('parses', OLD_ASSERTION);

test.each([
  ['a new test', OLD_TEST + formatTest('rejects', 'expect(1).toBe(2);'), 'rejects', true],
  ['a further assertion', formatTest('parses', OLD_ASSERTION, 'expect(1).toBe(2);'), 'parses', true],
  ['another expected value', OLD_TEST.replace('1', '2'), 'parses', false],
  ['another line in an expected value', OLD_TEST.replace('a: 1,', 'a: 1,\n  b: 2,'), 'parses', false],
  ['a renamed test with another expected value', OLD_TEST.replace('1', '2').replace('parses', 'reads'), 'reads', false],
])('%s', (_, content, name, isAdded) => {
  const path = 'a.test.js';
  const edits = listTestEdits([{ before: { path, content: OLD_TEST }, after: { path, content } }]);
  expect(edits).toEqual([{ path, test: name, isAdded }]);
});

test.each([
  ['a.test.js > suite > adds', 'adds', true],
  ['a.test.js > suite > adds twice', 'adds', false],
  ['outer inner adds one', 'adds one', true],
  ['suite > a > b', 'a > b', true],
  ['adds 1 and 2', 'adds %i and ${second}', true],
  ['subtracts 1', 'adds %i', false],
  ['tests.test_a > test_add[1-2]', 'test_add', true],
  ['TestAdd/negative', 'TestAdd', true],
])('whether %s is declared as %s', (reportedName, title, expected) => {
  expect(findMatchingEdits([{ path: 'a', test: title, isAdded: true }], reportedName).length > 0).toBe(expected);
});

test('isTestPath also applies to languages without rules', () => {
  const paths = [
    't/add.t',
    'spec/add_spec.rb',
    'src/__snapshots__/a.snap',
    'lib/Add.pm',
    'src/latest.rb',
    'CHANGELOG.md',
  ];
  expect(paths.filter(isTestPath)).toEqual(paths.slice(0, 3));
});
