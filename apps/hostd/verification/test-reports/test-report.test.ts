import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { TestResult } from '#arbiter/test-results';
import { DirectorySnapshot } from '../directory-snapshot.ts';
import { parseFailureSummaries, parseUncaughtAssertion } from './failure-summaries.ts';
import { parseGoEvents, parseJunit, parseTap } from './structured-formats.ts';
import { configuresPytestReport, getPytestVariables, OutputCollector, readTestReport } from './test-report.ts';

/** `npm test` installs it, except for the portable tests. */
const HAS_PYTEST = spawnSync('/usr/bin/python3', ['-c', 'import pytest']).status === 0;

const formatResults = (results: TestResult[] = []) => results.map(({ name, status }) => `${status}: ${name}`);
const toJunit = (cases: string) => `<?xml version="1.0"?>\n<testsuite name="suite">${cases}</testsuite>`;

async function createTree(files: Record<string, string> = {}) {
  const root = mkdtempSync(join(tmpdir(), 'fleet-report-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [directory, temporaryDirectory] = [join(root, 'tree'), join(root, 'temporary files')];
  for (const path of [directory, temporaryDirectory]) mkdirSync(path);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  const snapshot = new DirectorySnapshot(directory);
  await snapshot.capture();
  const readReport = (output = '', hasPassed = false) =>
    readTestReport({ output, hasPassed, directory, temporaryDirectory, stampPath: snapshot.stampPath });
  const runProgram = async (program: string, ...args: string[]) => {
    const env = { PATH: '/usr/bin:/bin', ...getPytestVariables({}, temporaryDirectory) };
    const { stdout, stderr, status } = spawnSync(program, args, { cwd: directory, env, encoding: 'utf8' });
    return formatResults((await readReport(stdout + stderr, status === 0))?.results);
  };
  return { directory, readReport, runProgram };
}

describe('real runners', () => {
  const NODE_FILES = {
    'a.test.mjs': `import { describe, it } from 'node:test';
      import assert from 'node:assert';
      import { readName } from './user.mjs';
      describe('suite', () => {
        it('asserts # 1', () => assert.equal(1, 2));
        it('compares', () => assert.deepEqual({}, { 'a: b': 1 }));
        it('throws', () => { throw new TypeError(\`both 'kinds' of "quotes"\`); });
        it('calls a missing function', () => assert.doesNotThrow(() => assert.missing()));
        it('reads a missing export', () => assert.MISSING.value);
        it('crashes', () => readName());
        it.skip('is skipped', () => {});
        it('passes', () => {});
      });`,
    'user.mjs': 'export const readName = (user) => user.name;',
    'b.test.mjs': "import './missing.mjs';",
  };

  test('node:test with its TAP and spec reporters', async () => {
    const { runProgram } = await createTree(NODE_FILES);
    expect(await runProgram(process.execPath, '--test', '--test-reporter=tap')).toEqual([
      'failed: suite > asserts # 1',
      'failed: suite > compares',
      'threw: suite > throws',
      'error: suite > calls a missing function',
      'error: suite > reads a missing export',
      'threw: suite > crashes',
      'skipped: suite > is skipped',
      'passed: suite > passes',
      'unloaded: b.test.mjs',
    ]);
    expect(await runProgram(process.execPath, '--test', '--test-reporter=spec')).toEqual([
      'failed: asserts # 1',
      'failed: compares',
      'threw: throws',
      'error: calls a missing function',
      'error: reads a missing export',
      'threw: crashes',
      'error: b.test.mjs',
    ]);
  });

  test('a Node script without a runner', async () => {
    const { runProgram } = await createTree({ 'check.mjs': "import assert from 'node:assert'; assert.equal(1, 2);" });
    expect(await runProgram(process.execPath, 'check.mjs')).toEqual(['failed: check.mjs']);
  });

  test.runIf(HAS_PYTEST)('pytest and unittest', async () => {
    const { runProgram } = await createTree({
      'test_a.py': [
        'import pytest, unittest',
        '@pytest.mark.parametrize("n", [1, 2])',
        'def test_value(n): assert n == 1',
        'def test_raises():',
        '    with pytest.raises(ValueError): pass',
        'def test_stops():',
        '    assert next(iter([]))',
        'def test_missing(): pytest.missing()',
        'def test_parameter(): (lambda: 0)(1)',
        'class TestCase(unittest.TestCase):',
        '    def test_equal(self): self.assertEqual(1, 2)',
        '    def test_key(self): {}["key"]',
      ].join('\n'),
      'test_b.py': 'import missing',
    });
    const python = '/usr/bin/python3';
    expect(await runProgram(python, '-m', 'pytest', '-q', '--continue-on-collection-errors')).toEqual([
      'unloaded: test_b',
      'passed: test_a > test_value[1]',
      'failed: test_a > test_value[2]',
      'failed: test_a > test_raises',
      'threw: test_a > test_stops',
      'error: test_a > test_missing',
      'error: test_a > test_parameter',
      'failed: test_a.TestCase > test_equal',
      'threw: test_a.TestCase > test_key',
    ]);
    const withoutReport = await createTree({
      'test_a.py':
        'import unittest\nclass T(unittest.TestCase):\n  def test_a(s): s.assertEqual(1, 2)\n  def test_b(s): {}[1]',
    });
    expect(await withoutReport.runProgram(python, '-m', 'unittest')).toEqual(['threw: test_b', 'failed: test_a']);
  });
});

test.each([
  [
    'Jest',
    ' FAIL  ./a.test.js\n  ● Console\n\n  ● suite › adds\n\n    expect(received).toBe(expected)\n\n  ● throws\n\n    TypeError: x\n\n  ● Test suite failed to run\n\n    Cannot find module',
    ['failed: suite > adds', 'threw: throws', 'error: Test suite failed to run'],
  ],
  [
    'Vitest',
    ' FAIL  b.js [ b.js ]\nError: no\n\n FAIL  a.js > one\n FAIL  a.js > two\nAssertionError: expected 1 to be 2\n',
    ['threw: b.js [ b.js ]', 'failed: a.js > one', 'failed: a.js > two'],
  ],
  [
    'Mocha',
    '  1) adds\n\n  2 failing\n\n  1) suite\n       adds:\n\n      AssertionError: 1 == 2\n\n  2) throws:\n     TypeError: x\n',
    ['failed: suite > adds', 'threw: throws'],
  ],
  ['go test', '--- FAIL: TestAdd (0.00s)\n    add_test.go:9: got 1\nFAIL\n', ['failed: TestAdd']],
  [
    'go test with subtests, a panic and an unreachable service',
    '--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/one (0.00s)\n        a_test.go:6: x\n--- FAIL: TestB (0.00s)\n    b_test.go:3: connection refused\n--- FAIL: TestC (0.00s)\npanic: runtime error\n',
    ['failed: TestA/one', 'threw: TestB', 'threw: TestC'],
  ],
  [
    'cargo test',
    "---- math::adds stdout ----\n\nthread 'math::adds' (7) panicked at tests/a.rs:3:5:\nassertion `left == right` failed\n---- bounds stdout ----\n\nthread 'bounds' (8) panicked at tests/a.rs:4:5:\ncustom message\n---- rejects stdout ----\nnote: test did not panic as expected\n",
    ['failed: math > adds', 'threw: bounds', 'threw: rejects'],
  ],
  [
    'prove',
    "#   Failed test 'adds'\n#   at t/a.t line 4.\n#   Failed test 'use Add;'\n#   Failed test 'Add->can('sum')'\n#   Failed test at t/a.t line 7.\n",
    ['failed: adds', 'failed: t/a.t > line 7'],
  ],
])('the failure summary of %s', (_, output, expected) => {
  expect(formatResults(parseFailureSummaries(output))).toEqual(expected);
});

test('go test -json lists subtests, and distinguishes panics and build failures', async () => {
  const events = [
    ['pass', 'a', 'TestTable/one'],
    ['fail', 'a', 'TestTable/two'],
    ['fail', 'a', 'TestTable'],
    ['skip', 'a', 'TestSlow'],
    ['output', 'a', 'TestCrash', 'panic: nil map\n'],
    ['fail', 'a', 'TestCrash'],
    ['fail', 'a'],
    ['fail', 'b'],
    ['skip', 'c'],
  ].map(([Action, Package, Test, Output]) => JSON.stringify({ Time: '', Action, Package, Test, Output }));
  expect(formatResults(await parseGoEvents(['go: downloading', '{"Action":', ...events].join('\n')))).toEqual([
    'passed: a > TestTable > one',
    'failed: a > TestTable > two',
    'skipped: a > TestSlow',
    'threw: a > TestCrash',
    'unloaded: b',
  ]);
});

test('TAP may have several documents, a BOM, CRLF, colors and repeated names', async () => {
  const { readReport } = await createTree();
  const lines = ['\uFEFFt/a.t .. ', '\x1b[32mok 1 - a\x1b[0m', 'ok 2', '1..2', 't/b.t .. ', '1..2', 'not ok 1 - a'];
  const report = await readReport([...lines, 'not ok 2 b', '  TypeError: x', ''].join('\r\n'));
  expect(formatResults(report?.results)).toEqual(['passed: a', 'passed: test 2', 'failed: a [2]', 'threw: b']);
});

test('a file that dies under prove is a failure, although it has no failed test point', async () => {
  const output = 't/a.t .. \n1..1\nok 1 - a\nt/a.t (Wstat: 65280 (exited 255) Tests: 1 Failed: 0)\n';
  expect(formatResults(await parseTap(output))).toEqual(['passed: a', 'unloaded: t/a.t']);
});

test('only regular files that the run wrote are reports', async () => {
  const { directory, readReport } = await createTree({ 'old.xml': toJunit('<testcase name="old"/>') });
  symlinkSync('old.xml', join(directory, 'link.xml'));
  writeFileSync(join(directory, 'other.xml'), '<coverage/>');
  expect(await readReport('', true)).toBeUndefined();
  const failure = '<failure type="org.opentest4j.AssertionFailedError"><![CDATA[a < b]]></failure>';
  writeFileSync(join(directory, 'new.xml'), toJunit(`<testcase classname="C" name="a &amp; b">${failure}</testcase>`));
  expect(await readReport()).toEqual({ results: [{ name: 'C > a & b', status: 'failed' }], isComplete: true });
});

test('a malformed or oversized report is ignored', async () => {
  const { directory, readReport } = await createTree();
  const path = join(directory, 'report.xml');
  writeFileSync(path, toJunit('<testcase name="a"/><testcase name="b">'));
  expect(await readReport('', true)).toBeUndefined();
  writeFileSync(path, toJunit('<testcase name="a"/>'));
  expect(await readReport('', true)).toBeDefined();
  truncateSync(path, 17 * 1024 * 1024);
  expect(await readReport('', true)).toBeUndefined();

  const collector = new OutputCollector();
  for (let count = 0; count < 17; count++) collector.add(Buffer.alloc(1024 * 1024));
  expect(collector.getText()).toBe('');
});

test("a project's own pytest report is not overridden", async () => {
  const { directory } = await createTree({ 'pytest.ini': '[pytest]\naddopts = --junitxml=report.xml\n' });
  expect(await configuresPytestReport('pytest', [directory])).toBe(true);
  expect(await configuresPytestReport('pytest', [])).toBe(false);
});

test('each format preserves any list of results', async () => {
  const resultsArbitrary = fc.uniqueArray(
    fc.record({
      name: fc.stringMatching(/^[A-Z][a-z<&"]{1,12}$/),
      status: fc.constantFrom('passed', 'failed', 'skipped'),
    }),
    { minLength: 1, selector: ({ name }) => name },
  );
  const property = fc.asyncProperty(resultsArbitrary, async (results) => {
    const tap = results.map(
      ({ name, status }, index) =>
        `${status === 'failed' ? 'not ok' : 'ok'} ${index + 1} - ${name}${status === 'skipped' ? ' # SKIP' : ''}\n`,
    );
    expect(await parseTap(`1..${results.length}\n${tap.join('')}`)).toEqual(results);
    const elements = { passed: '', failed: '<failure message="assert 0"/>', skipped: '<skipped/>' };
    const escapeXml = (text: string) => text.replace(/[<&"]/g, (character) => `&#${character.charCodeAt(0)};`);
    const cases = results.map(
      ({ name, status }) => `<testcase name="${escapeXml(name)}">${elements[status]}</testcase>`,
    );
    const inSuite = results.map(({ name, status }) => ({ name: `suite > ${name}`, status }));
    expect(await parseJunit(toJunit(cases.join('')))).toEqual(inSuite);
    const events = results.map(({ name, status }) => ({ Action: status.slice(0, 4), Package: 'suite', Test: name }));
    expect(await parseGoEvents(events.map((event) => JSON.stringify(event)).join('\n'))).toEqual(inSuite);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test('no output makes the parsers of failure summaries throw', () => {
  const fragment = fc.constantFrom(
    ' FAIL  ',
    '  ● ',
    '✖ failing tests:',
    '  1 failing',
    '  1) ',
    'AssertionError',
    '\n',
    ':',
  );
  const property = fc.property(fc.array(fc.oneof(fragment, fc.string())), (parts) => {
    const output = parts.join('');
    for (const { name } of [...parseFailureSummaries(output), ...parseUncaughtAssertion(output)])
      expect(name).not.toBe('');
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
