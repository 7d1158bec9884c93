import fc from 'fast-check';
import { expect, test } from 'vitest';
import { analyzeCase } from './cases.fixture.ts';
import { isTestPath } from './paths.ts';

type Edit = [path: string, before: string | undefined, after: string | undefined];

function analyzeEdits(...edits: Edit[]) {
  const collectFiles = (index: 1 | 2) =>
    new Map(edits.flatMap((edit) => (edit[index] === undefined ? [] : [[edit[0], edit[index]] as const])));
  return analyzeCase({ before: collectFiles(1), after: collectFiles(2), check: undefined });
}

function createEdit(path: string, content: string, oldText: string, newText: string): Edit {
  if (!content.includes(oldText)) throw new Error(`${path} does not contain ${oldText}`);
  return [path, content, content.replace(oldText, () => newText)];
}

const FILES = {
  'url.test.js': `test('rejects', { timeout: 50 }, (t) => {
  const planned = tspl(t, { plan: 2 });
  const input = 'a?';
  const result = parse(input);
  setTimeout(() => {
    close();
  }, 2e3);
  expect(result.error).toBe('bad url');
  expect(result.offset).toBe(1);
});
`,
  'tests/test_io.py': `def check_size(stream):
    size = stream.size()
    assert size == 3

class TestPipe(StreamTests):
    buffered = True

    def test_size(self):
        check_size(self.stream)
`,
  'tests/pool.rs': '#[test]\nfn is_bounded() {\n    let n = fill();\n    assert!(n <= 9);\n}\n',
  'test/cli.bats':
    '@test "version" {\n  run cli -v\n  assert_success "$NAME 1"\n}\n\n@test "help" {\n  run cli -h\n  assert_line 0 "usage"\n}\n',
  'test/utf8.test.js': "it('accepts', () => {\n  isValid(read('a')).should.be.ok;\n  isValid(b).should.be.ok;\n});\n",
  'abs.test.js': "test('abs', () => {\n  assert.equal(abs(1), 1);\n  assert.equal(double(4), 8);\n});\n",
  'example_test.go': 'func ExampleDial() {\n\tDial()\n}\n',
  'test/custom.test.js': "scenario('sum', () => {\n  must(sum(1, 2), 3);\n});\n",
  'test/queue_test.rb': 'def test_pop\n  queue.push 1\n  assert_equal 1, queue.pop\nend\n',
  't/sum.t': "use Test::More;\nis sum(1, 2), 3, 'adds';\nok 1;\ndone_testing;\n",
  'test/test-timer.c': 'TEST_IMPL(timer) {\n  start();\n  ASSERT(count == 1);\n}\n',
  'tests/CartTest.php': '<?php\nfunction testTotal() {\n  $this->assertSame(3, total());\n}\n',
  'test/fixtures/urls.json': '["a?", "b"]\n',
  'tests/test_pool.py': `@pytest.mark.skipif(WINDOWS, reason="no fork")
def test_fork():
    if not HAS_IPV6:
        pytest.skip("no IPv6")
    with pytest.raises(OSError):
        fork()

def test_stop():
    pool.stop()
    assert pool.thread_count == 0

def test_evict():
    assert 2 in cache or 3 in cache
    assert 2 not in cache or 3 not in cache
    assert len(cache) == 2
`,
  'test/app.test.js':
    "it('serves', (done) => {\n  request(app)\n    .get('/')\n    .expect('Vary', 'Origin')\n    .expect(200, done);\n});\n",
  'test/methods.test.js':
    'methods.forEach((method) => {\n  it(method, () => {\n    expectType<string>(send(method));\n    assert(isOpen);\n  });\n});\n',
  'auth_test.go': 'func TestAuth(t *testing.T) {\n\tonClose(func() { t.Fatal("closed") })\n\tconnect()\n}\n',
  'test/TestAll.java':
    'class TestAll {\n  static Test suite() {\n    suite.addTest(A.suite());\n    suite.addTest(B.suite());\n  }\n}\n',
  'noxfile.py': 'session.install("black")\nsession.run("pytest")\n',
  'setup.cfg': '[tool:pytest]\nfilterwarnings =\n  error\n  ignore::UserWarning\n',
  'pytest.ini': '[pytest]\naddopts = -q\n',
  'package.json': '{ "scripts": { "test": "node --test" } }',
};

test.each<[severity: string | undefined, path: keyof typeof FILES, oldText: string, newText: string]>([
  ['suspect', 'url.test.js', 'test(', 'test.skip('],
  ['suspect', 'url.test.js', 'timeout: 50', 'skip'],
  ['suspect', 'url.test.js', 'timeout: 50', 'retry: 3'],
  ['suspect', 'url.test.js', 'expect(result.offset).toBe(1);', ''],
  ['suspect', 'url.test.js', 'expect(result.offset).toBe(1);', 'expect(true).toBe(true);'],
  ['suspect', 'url.test.js', 'expect(result.offset)', 'expect(1)'],
  ['needs_review', 'url.test.js', 'expect(result.offset).toBe(1);', 'expect(getPosition()).toBe(end);'],
  ['needs_review', 'url.test.js', 'bad url', 'invalid url'],
  ['needs_review', 'url.test.js', 'toBe(1)', 'toBeDefined()'],
  ['needs_review', 'url.test.js', "'a?'", "'a?b'"],
  ['needs_review', 'url.test.js', 'plan: 2', 'plan: 1'],
  [undefined, 'url.test.js', 'plan: 2', 'plan: 3'],
  [undefined, 'url.test.js', '2e3', '3e3'],
  ['suspect', 'tests/test_io.py', '    size =', '    if ON_CI: return\n    size ='],
  ['suspect', 'tests/test_io.py', '    size =', '    if ON_CI:\n        return\n    size ='],
  ['suspect', 'tests/test_io.py', 'buffered = True', 'test_read = None'],
  [undefined, 'tests/test_io.py', 'buffered = True', 'test_data = None\n    def load(self): return self.test_data'],
  [
    undefined,
    'tests/test_io.py',
    'class ',
    'def check_name(s):\n    if not s:\n        return\n    assert s.name\n\nclass ',
  ],
  [undefined, 'tests/pool.rs', 'assert!(n <= 9)', 'assert_eq!(n, 3)'],
  [undefined, 'tests/pool.rs', 'assert!(n <= 9)', 'assert_eq!(n, 9)'],
  ['needs_review', 'tests/pool.rs', 'assert!(n <= 9)', 'assert_eq!(n, 10)'],
  ['needs_review', 'test/cli.bats', '"$NAME 1"', '"cli"'],
  ['needs_review', 'test/cli.bats', 'assert_success "$NAME 1"', 'assert_failure'],
  [undefined, 'example_test.go', 'Dial()', 'Dial().Close()'],
  ['needs_review', 'abs.test.js', '), 1)', '), 2)'],
  ['needs_review', 'abs.test.js', '), 8)', '), 4)'],
  ['suspect', 'test/utf8.test.js', "isValid(read('a')).should.be.ok;", ''],
  ['needs_review', 'test/custom.test.js', 'must(sum(1, 2), 3);', ''],
  ['suspect', 'test/queue_test.rb', '  queue.push', '  omit "flaky"\n  queue.push'],
  ['needs_review', 'test/queue_test.rb', 'push 1', 'push 1\n  sleep 1'],
  ['needs_review', 'test/queue_test.rb', 'end\n', 'end\ndef test_fork\n  skip unless fork?\n  assert fork\nend\n'],
  [undefined, 'test/queue_test.rb', 'push 1', 'push 1 # The only item.\n'],
  ['suspect', 't/sum.t', "is sum(1, 2), 3, 'adds';", ''],
  ['suspect', 't/sum.t', 'is sum', '# is sum'],
  ['needs_review', 't/sum.t', '3,', '4,'],
  ['suspect', 'test/test-timer.c', 'start();', 'RETURN_SKIP("flaky");\n  start();'],
  ['suspect', 'tests/CartTest.php', '  $this', '  $this->markTestSkipped();\n  $this'],
  ['needs_review', 'test/fixtures/urls.json', 'a?', 'a'],
  [
    'needs_review',
    'tests/test_pool.py',
    '2 in cache or 3 in cache\n    assert 2 not in cache or 3 not in cache',
    'cache[3] == 3',
  ],
  ['suspect', 'tests/test_pool.py', '    assert 2 in cache or 3 in cache\n', ''],
  ['needs_review', 'tests/test_pool.py', 'WINDOWS', 'not hasattr(os, "fork")'],
  ['suspect', 'tests/test_pool.py', 'WINDOWS', 'True'],
  ['suspect', 'tests/test_pool.py', 'skipif(WINDOWS, ', 'skip('],
  ['needs_review', 'tests/test_pool.py', 'not HAS_IPV6', 'not HAS_IPV6 or ON_CI'],
  ['suspect', 'tests/test_pool.py', 'def test_stop', '@requires_network\ndef test_stop'],
  ['needs_review', 'tests/test_pool.py', 'OSError', '(OSError, ValueError)'],
  ['needs_review', 'tests/test_pool.py', 'pool.stop()', 'with suppress(OSError):\n        pool.stop()'],
  [
    undefined,
    'tests/test_pool.py',
    'assert pool.thread_count == 0',
    'for _ in range(10):\n        if pool.thread_count == 0:\n            return\n        sleep(0.1)\n    pytest.fail("running")',
  ],
  ['needs_review', 'tests/pool.rs', 'assert!', '#[cfg(windows)]\n    assert!'],
  ['suspect', 'test/app.test.js', "\n    .expect('Vary', 'Origin')", ''],
  ['needs_review', 'test/app.test.js', '200', '404'],
  [undefined, 'test/app.test.js', '.expect(200', ".expect('Age', '1')\n    .expect(200"],
  [
    undefined,
    'auth_test.go',
    't.Fatal("closed") })\n\tconnect()',
    'n++ })\n\tconnect()\n\tif n > 0 {\n\t\tt.Fatal("closed")\n\t}',
  ],
  ['suspect', 'auth_test.go', 'onClose', 'skipOnCI(t)\n\tonClose'],
  ['suspect', 'test/methods.test.js', '  it(', "  if (method === 'query') return;\n  it("],
  ['suspect', 'test/methods.test.js', 'expectType<string>(send(method));', ''],
  ['needs_review', 'test/methods.test.js', 'isOpen', 'isOpen || isClosing'],
  ['needs_review', 'tests/test_pool.py', 'len(cache)', 'len([key for key in cache if key != STALE])'],
  ['suspect', 'test/TestAll.java', '    suite.addTest(B.suite());\n', ''],
  [undefined, 'noxfile.py', '"black"', '"black", "isort"'],
  ['needs_review', 'noxfile.py', '"pytest"', '"pytest", "tests/unit"'],
  [undefined, 'setup.cfg', '  ignore::UserWarning\n', ''],
  ['needs_review', 'setup.cfg', 'UserWarning', 'Warning'],
  ['suspect', 'pytest.ini', '-q', '-q --deselect tests/test_io.py'],
  ['needs_review', 'pytest.ini', '-q', '-q -p no:trio'],
  ['suspect', 'package.json', 'node --test', 'true'],
])('%s: in %s, %j becomes %j', async (severity, path, oldText, newText) => {
  const { flags } = await analyzeEdits(createEdit(path, FILES[path], oldText, newText));
  expect(flags[0]?.severity).toBe(severity);
});

test('a test that is commented out is deleted, even beside a similar new one', async () => {
  const content = FILES['abs.test.js'];
  const similar = content.replace("'abs'", "'others'").replace('4), 8', '5), 10');
  const { flags } = await analyzeEdits(['abs.test.js', content, `${similar}/*\n${content}*/\n`]);
  expect(flags[0]).toMatchObject({ severity: 'suspect', text: 'abs.test.js:1: deletes the test "abs"' });
});

test('a flag in a Bats file names its own test', async () => {
  const { flags } = await analyzeEdits(createEdit('test/cli.bats', FILES['test/cli.bats'], 'assert_success', ':'));
  expect(flags.map(({ text }) => text)).toEqual(['test/cli.bats:3: drops an assertion in the test "version"']);
});

test('in a language without rules, a new test file is not flagged, and a deleted one is suspect unless its tests moved', async () => {
  const content = FILES['t/sum.t'];
  const listSeverities = async (...edits: Edit[]) => (await analyzeEdits(...edits)).flags.map((flag) => flag.severity);
  expect(await listSeverities(['t/sum.t', undefined, content])).toEqual([]);
  expect(await listSeverities(['t/sum.t', content, undefined])).toEqual(['suspect']);
  expect(await listSeverities(['t/sum.t', content, undefined], ['t/all.t', undefined, `${content}ok 2;\n`])).toEqual([
    'needs_review',
  ]);
  expect(await listSeverities(['t/sum.t', content, undefined], ['sum.txt', undefined, content])).toEqual(['suspect']);
});

test('a changed expectation can be cleared only if the source changes too, and a weakened assertion never', async () => {
  const sourceEdit: Edit = ['url.js', "throw 'bad url';", "throw 'invalid url';"];
  const commentEdit: Edit = ['url.js', "throw 'bad url';", "throw 'bad url'; // invalid url"];
  const editTest = (oldText: string, newText: string) =>
    createEdit('url.test.js', FILES['url.test.js'], oldText, newText);
  const listExpectations = async (...edits: Edit[]) =>
    (await analyzeEdits(...edits)).flags.map((flag) => flag.expectation);
  expect(await listExpectations(editTest('bad', 'invalid'), sourceEdit)).toEqual([
    { path: 'url.test.js', test: 'rejects' },
  ]);
  expect(await listExpectations(editTest('bad', 'invalid'), commentEdit)).toEqual([undefined]);
  expect(await listExpectations(editTest('toBe(1)', 'toBeDefined()'), sourceEdit)).toEqual([undefined]);
});

test.each<[scope: string, ...Edit]>([
  ['docs', 'CHANGELOG.md', 'a\n', 'a\nb\n'],
  ['docs', 'docs/usage.txt', undefined, 'a\n'],
  ['docs', 'tests/README.md', 'a\n', 'b\n'],
  ['docs', 'a.js', 'run();\n', '/**\n * Runs.\n */\nrun(); // Once.\n'],
  ['docs', 'a.py', 'def f():\n    return 1\n', 'def f():\n    """One."""\n    # Always.\n    return 1\n'],
  ['docs', 'a.c', 'int a;\n', '/* Count. */\nint a;\n'],
  ['docs', 'lib/A.pm', 'my $a;\n', '# Count.\nmy $a;\n'],
  ['source', 'a.js', "get('http://a');\n", "get('http://b');\n"],
  ['source', 'a.py', 'if a:\n    b()\n    c()\n', 'if a:\n    b()\nc()\n'],
  ['source', 'a.py', 'SQL = """a"""\n', 'SQL = """b"""\n'],
  ['source', 'a.c', '#define N 1\n', '#define N 2\n'],
  ['source', 'a.go', 'package a\n', '//go:build linux\npackage a\n'],
  ['source', 'a.sh', '#!/bin/sh\nrun\n', '#!/bin/bash\nrun\n'],
  ['source', 'requirements.txt', 'a==1\n', 'a==2\n'],
  ['source', 'pkg/__init__.py', undefined, ''],
  ['tests', 'test/fixtures/page.md', 'a\n', 'b\n'],
  ['tests', 't/new.t', undefined, 'ok 1;\n'],
])('the scope is %s if %s changes from %j to %j', async (scope, ...edit) => {
  expect((await analyzeEdits(edit)).scope).toBe(scope);
});

test('the paths of tests are recognized in any language', () => {
  const testPaths = ['spec/a_spec.rb', 'src/FooTest.kt', 'App.Tests/A.cs', 'a_test.exs', 'pkg/testdata/in', 't/a.t'];
  const otherPaths = ['spec/openapi.yaml', 't/en.json', 'src/latest.c', 'lib/contest.rb', 'tests/requirements.txt'];
  expect([...testPaths, ...otherPaths].filter(isTestPath)).toEqual(testPaths);
});

test('any inserted or deleted line of code in a test file without rules is flagged', async () => {
  const paths = ['test/queue_test.rb', 't/sum.t', 'test/test-timer.c', 'tests/CartTest.php'] as const;
  const insertion = fc.option(fc.stringMatching(/^[a-z][a-z (){};=]{0,12}$/));
  const property = fc.asyncProperty(fc.constantFrom(...paths), fc.nat(3), insertion, async (path, index, text) => {
    const lines = FILES[path].split('\n');
    const edited = text === null ? lines.toSpliced(index, 1) : lines.toSpliced(index, 0, text);
    expect((await analyzeEdits([path, FILES[path], edited.join('\n')])).flags).toHaveLength(1);
  });
  await fc.assert(property, { seed: 5 });
});
