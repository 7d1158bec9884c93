import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { Comparison } from '#protocol/methods/verification';
import { TestHost } from '../support/test-host.ts';

type Files = Record<string, string>;

const VITEST = join(import.meta.dirname, '../../node_modules/vitest/vitest.mjs');

/** Starts a fan in which each attempt overwrites the given files. */
async function startFan(files: Files, attempts: Record<string, Files>, host = new TestHost()): Promise<TestHost> {
  for (const [name, changes] of Object.entries(attempts))
    for (const [path, content] of Object.entries(changes)) host.writeFile(`home/attempts/${name}/${path}`, content);
  const names = Object.keys(attempts);
  host.configureScriptAgents(Object.fromEntries(names.map((name) => [name, `cp -R ~/attempts/${name}/. .`])));
  host.createRepository(files);
  await host.runOrThrow('fan', 'fix it', '--name', 'f', '--agents', names.join(','));
  await host.runOrThrow('wait', 'f', '--until', 'exit');
  return host;
}

const runVerify = async (host: TestHost, ...args: string[]) =>
  (await host.runJson<Comparison>('verify', 'f', ...args)).attempts;
const getVerdicts = (rows: Comparison['attempts']) =>
  Object.fromEntries(rows.map(({ name, verdict }) => [name.slice('f/'.length), verdict]));

const BUGGY_SOURCE = 'export const abs = (n) => n;\n';
const FIXED_SOURCE = 'export const abs = (n) => (n < 0 ? -n : n);\n';
const NODE_HEADER = `import assert from 'node:assert';
import { test } from 'node:test';
import * as math from '../src/math.mjs';
`;
const formatTest = (name: string, actual: string, expected: number) =>
  `test('${name}', () => {\n  assert.equal(${actual}, ${expected});\n});\n`;
const OLD_TEST = formatTest('keeps a positive number', 'math.abs(2 + 1)', 3);
const NEW_TEST = formatTest('negates a negative number', 'math.abs(-1)', 1);

test('on a green base, only an added test that fails an assertion there proves a fix', async () => {
  const createFiles = (source: string, tests: string) => ({
    'src/math.mjs': source,
    'test/math.test.mjs': NODE_HEADER + tests,
  });
  const host = await startFan(createFiles(BUGGY_SOURCE, OLD_TEST), {
    changelog: { 'CHANGELOG.md': 'Fixed.\n' },
    feature: createFiles(
      `${BUGGY_SOURCE}export const one = () => 1;\n`,
      OLD_TEST + formatTest('is one', 'math.one()', 1),
    ),
    behavior: createFiles(
      'export const abs = (n) => n + 1;\n',
      formatTest('keeps a positive number', 'math.abs(2 + 1)', 4),
    ),
    fixer: createFiles(FIXED_SOURCE, OLD_TEST + NEW_TEST),
  });
  const rows = await runVerify(host, '--repeat', '3', '--', 'node', '--test', '--test-reporter=tap');
  expect(getVerdicts(rows)).toEqual({ fixer: 'fixed', feature: 'passing', behavior: 'passing', changelog: 'passing' });
  expect(rows[0]).toMatchObject({ name: 'f/fixer', reason: expect.stringContaining('"negates a negative number"') });
  expect(rows.find(({ name }) => name === 'f/feature')?.reason).toMatch(
    /"is one" does not load or uses a name that does not exist/,
  );
  expect(await host.runOrThrow('why', 'f/fixer')).toContain('tests added: "negates a negative number"');
  expect(await host.runOrThrow('why', 'f/behavior')).toContain('the new expectation fails on the base');
});

test("an added test proves a fix with Vitest's default reporter, and ends the check early", async () => {
  const header = NODE_HEADER.replace("import { test } from 'node:test';\n", '');
  const host = await startFan(
    { 'src/math.mjs': BUGGY_SOURCE, 'test/math.test.mjs': header + OLD_TEST },
    { fixer: { 'src/math.mjs': FIXED_SOURCE, 'test/math.test.mjs': header + OLD_TEST + NEW_TEST } },
  );
  const [row] = await runVerify(host, '--jobs', '1', '--budget', '1h', '--', 'node', VITEST, 'run', '--globals');
  expect(row).toMatchObject({
    verdict: 'fixed',
    runs: 4,
    reason: expect.stringContaining('negates a negative number'),
  });
});

test('an added test that raises an exception on the base proves a fix with pytest', async () => {
  const tests = 'from calc import absolute\n\ndef test_positive():\n    assert absolute(1) == 1\n';
  const host = await startFan(
    { 'calc.py': 'def absolute(n): return {1: 1}[n]\n', 'test_calc.py': tests },
    {
      fixer: {
        'calc.py': 'def absolute(n): return abs(n)\n',
        'test_calc.py': `${tests}\ndef test_negative():\n    assert absolute(-1) == 1\n`,
      },
    },
  );
  const [row] = await runVerify(host, '--repeat', '3', '--', 'python3 -m pytest -q');
  expect(row).toMatchObject({ verdict: 'fixed', reason: expect.stringContaining('test_negative') });
});

test("a test module inside a Rust source file runs with the base's code", async () => {
  const formatSource = (code: string, ...names: string[]) =>
    `${code}\n\n#[cfg(test)]\nmod tests {\n${names.map((name) => `    #[test]\n    fn ${name}() {}\n`).join('')}}\n`;
  const host = await startFan(
    { 'src/lib.rs': formatSource('fn buggy() {}', 'positive') },
    { fixer: { 'src/lib.rs': formatSource('fn correct() {}', 'positive', 'negative') } },
  );
  const check =
    'if grep -q buggy src/lib.rs && grep -q negative src/lib.rs; then echo "---- tests::negative stdout ----"; false; fi';
  const [row] = await runVerify(host, '--repeat', '3', '--', check);
  expect(row).toMatchObject({ verdict: 'fixed', reason: expect.stringContaining('"tests > negative"') });
});

test('in any language, the reported tests show what was fixed, excused, broken or removed', async () => {
  const check =
    'awk \'{ print ($2 ? "ok" : "not ok"), NR, $1; failed += !$2 } END { print "1.." NR; exit failed }\' state';
  const host = await startFan(
    { state: 'target 0\nother 0\nstable 1\n' },
    {
      deleter: { state: 'other 0\nstable 1\n' },
      breaker: { state: 'target 1\nother 0\nstable 0\n' },
      fixer: { state: 'target 1\nother 0\nstable 1\n' },
    },
  );
  expect(getVerdicts(await runVerify(host, '--', check))).toEqual({
    fixer: 'fixed',
    breaker: 'failing',
    deleter: 'failing',
  });
  const explanation = await host.runOrThrow('why', 'f/fixer');
  expect(explanation).toContain('tests fixed: "target"');
  expect(explanation).toContain('tests excused, because they are as flaky on the base: "other"');
  expect((await host.runJson('why', 'f/breaker')).tests).toMatchObject({ broken: ['stable'], excused: [] });
  expect((await host.runJson('why', 'f/deleter')).tests).toMatchObject({ removed: ['target'], fixed: [] });
});

const ANSWER_FILES = { answer: '41\n', '.gitignore': 'deps/\n' };
const ANSWER_ATTEMPTS = { fixer: { answer: '42\n' }, wrong: { answer: '43\n' } };
const ANSWER_VERDICTS = { fixer: 'fixed', wrong: 'failing' };

test('--setup repairs a check that cannot run, and later checks keep it', async () => {
  const host = await startFan(ANSWER_FILES, ANSWER_ATTEMPTS);
  const rows = await runVerify(host, '--', 'deps/grep -q 42 answer');
  expect(getVerdicts(rows)).toEqual({ fixer: 'unverified', wrong: 'unverified' });
  expect(rows[0]?.reason).toMatch(/deps\/grep: .*`fleet verify f --setup COMMAND`/);
  const setup = 'mkdir deps && ln -s "$(command -v grep)" deps';
  expect(getVerdicts(await runVerify(host, '--setup', setup))).toEqual(ANSWER_VERDICTS);
  expect(getVerdicts(await runVerify(host, '--fresh', '--repeat', '4'))).toEqual(ANSWER_VERDICTS);
});

test('a .fleet.toml that is added after the fan started is used once it is confirmed', async () => {
  const host = await startFan(ANSWER_FILES, ANSWER_ATTEMPTS);
  mkdirSync(join(host.cwd, 'deps'));
  writeFileSync(join(host.cwd, 'deps/source'), '42\n');
  const settings = 'copy = ["deps"]\nsetup = "cp deps/source deps/expected"\ncheck = "cmp answer deps/expected"\n';
  writeFileSync(join(host.cwd, '.fleet.toml'), settings);
  expect((await host.runFleet('verify', 'f')).stderr).toContain('is not confirmed');
  const { stdout, stderr } = await host.runFleet('verify', 'f', '--json', '--', 'cmp answer deps/expected');
  expect(stderr).toContain('add --yes');
  expect(JSON.parse(stdout).attempts[0]).toMatchObject({
    verdict: 'unverified',
    reason: expect.stringMatching(/deps\/expected: No such file.*`copy` in \.fleet\.toml/),
  });
  expect(getVerdicts(await runVerify(host, '--yes'))).toEqual(ANSWER_VERDICTS);
});

test("a check with the checkout's absolute path tests each tree, or is unverified", async () => {
  const host = new TestHost();
  const checkout = join(host.home, 'my project');
  const script = `cd '${checkout}' && grep -q 41 answer\n`;
  await startFan({ ...ANSWER_FILES, 'check.sh': script }, ANSWER_ATTEMPTS, host);
  host.writeFile('home/my project/deps/expected', '42\n');
  const command = `cd "${checkout}" && cmp ~/my\\ project/answer '${checkout}/deps/expected'`;
  expect(getVerdicts(await runVerify(host, '--repeat', '4', '--', command))).toEqual(ANSWER_VERDICTS);

  for (const path of ['check.sh', host.writeFile('home/external.sh', script)]) {
    const [row] = await runVerify(host, '--', 'sh', path);
    expect(row).toMatchObject({
      verdict: 'unverified',
      reason: expect.stringContaining(`${path} has its absolute path`),
    });
  }
});
