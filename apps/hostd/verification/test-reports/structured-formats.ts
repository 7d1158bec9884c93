import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Parser as TapParser, Result as TapResult } from 'tap-parser';
import { z } from 'zod';
import { hasFailed, NAME_SEPARATOR, type TestResult, type TestStatus } from '#arbiter/test-results';
import { classifyFailure, classifyMessage, MAX_DETAIL_LENGTH } from './failure-kind.ts';

/** Parsing this many characters blocks terminal I/O for a few milliseconds. */
const CHUNK_LENGTH = 16 * 1024;
/** Deeper than any real nesting of suites. It bounds the length of a name, and the TAP parser's recursion. */
const MAX_DEPTH = 32;

async function writeInChunks(text: string, write: (chunk: string) => void): Promise<void> {
  for (let offset = 0; offset < text.length; offset += CHUNK_LENGTH) {
    write(text.slice(offset, offset + CHUNK_LENGTH));
    await yieldToEventLoop();
  }
}

const joinNames = (names: (string | undefined)[]): string => [...new Set(names)].filter(Boolean).join(NAME_SEPARATOR);

interface JunitCase {
  name: string;
  outcome?: { element: string; type: string; message: string; body: string };
}

function getJunitStatus({ outcome }: JunitCase): TestStatus {
  if (!outcome) return 'passed';
  const { element, type, message, body } = outcome;
  if (element === 'skipped') return 'skipped';
  if (message === 'collection failure') return 'unloaded';
  const detail = `${type}\n${message}\n${body}`;
  if (element === 'error') return classifyFailure(detail, 'error');
  // pytest, Jest and Vitest use <failure> for every exception.
  const resemblesAssertion =
    /^expected\b/i.test(message) || /^\s*\w+_test\.go:\d+: /m.test(body.slice(0, MAX_DETAIL_LENGTH));
  return classifyFailure(detail, resemblesAssertion ? classifyMessage(detail) : 'threw');
}

/** Throws if `xml` is malformed. The parser does not expand entities that the document defines. */
export async function parseJunit(xml: string): Promise<TestResult[]> {
  const parser = (await import('sax')).default.parser(true);
  const results: TestResult[] = [];
  const suites: string[] = [];
  let testCase: JunitCase | undefined;
  let isInOutcome = false;
  parser.onerror = (error) => {
    throw error;
  };
  parser.onopentag = ({ name: element, attributes }) => {
    const { name = '', classname, type = '', message = '' } = attributes as Record<string, string | undefined>;
    if (element === 'testsuite') suites.push(name);
    // Jest derives `classname` from the name, and node:test always writes "test".
    const isClassUseful = classname !== undefined && classname !== name && classname !== 'test';
    const parents = isClassUseful ? [classname] : suites.slice(0, MAX_DEPTH);
    if (element === 'testcase') testCase = { name: joinNames([...parents, name.trim()]) };
    isInOutcome = testCase !== undefined && !testCase.outcome && /^(failure|error|skipped)$/.test(element);
    if (testCase && isInOutcome) testCase.outcome = { element, type, message, body: '' };
  };
  parser.ontext = parser.oncdata = (text) => {
    if (isInOutcome && testCase?.outcome) testCase.outcome.body += text;
  };
  parser.onclosetag = (element) => {
    isInOutcome = false;
    if (element === 'testsuite') suites.pop();
    if (element !== 'testcase' || !testCase) return;
    results.push({ name: testCase.name, status: getJunitStatus(testCase) });
    testCase = undefined;
  };
  await writeInChunks(xml, (chunk) => parser.write(chunk));
  parser.close();
  return results;
}

const optionalText = z.string().optional().catch(undefined);
/** The YAML diagnostics of node:test, node-tap, AVA and Vitest. */
const diagnosticsSchema = z
  .object({
    name: optionalText,
    type: optionalText,
    failureType: optionalText,
    tapCaught: optionalText,
    stack: optionalText,
    at: optionalText,
    exitCode: z.unknown().optional(),
    error: z
      .union([z.string().transform((message) => ({ name: '', message })), z.record(z.string(), z.unknown())])
      .optional()
      .catch(undefined),
  })
  .catch({});

function getTapStatus({ ok, skip, todo, name, diag }: TapResult): TestStatus {
  if (skip || todo) return 'skipped';
  if (ok) return 'passed';
  const { error, exitCode, failureType, tapCaught, ...diagnostics } = diagnosticsSchema.parse(diag);
  // The second case is Perl's `use_ok`, `require_ok` and `can_ok`.
  if (exitCode !== undefined || /^(use|require) [\w:]+;$|->can\(/.test(name)) return 'unloaded';
  const exceptionName = diagnostics.name === 'Error' ? undefined : diagnostics.name;
  const { type, stack, at } = diagnostics;
  const detail = [exceptionName, type, error?.name, error?.message, stack, at].filter(
    (text) => typeof text === 'string' && text !== '',
  );
  if (failureType === undefined) return classifyFailure(detail.join('\n'), tapCaught ? 'threw' : 'failed');
  // The other types are failures of a hook, of a parent test or of the runner.
  return /^(testCodeFailure|testTimeoutFailure|uncaughtException|unhandledRejection)$/.test(failureType)
    ? classifyFailure(detail.join('\n'), 'threw')
    : 'error';
}

/** Lists the innermost test points. A suite is listed only if it has no tests, or fails while none of them does. */
function collectTestPoints(parser: TapParser, results: TestResult[]): void {
  let childStart: number | undefined;
  let undescribed: TestResult | undefined;
  let description = '';
  parser.on('child', (child: TapParser) => {
    if (child.level > MAX_DEPTH) throw new Error(`TAP subtests are nested deeper than ${MAX_DEPTH} levels`);
    childStart = results.length;
    undescribed = undefined;
    collectTestPoints(child, results);
  });
  parser.on('assert', (point: TapResult) => {
    const children = results.slice(childStart ?? results.length);
    const name = point.name ? point.fullname : joinNames([parser.fullname, `test ${point.id}`]);
    const result = { name, status: getTapStatus(point) };
    if (children.length === 0 || (hasFailed(result) && !children.some(hasFailed))) results.push(result);
    childStart = undefined;
    undescribed = point.diag || result.status !== 'failed' ? undefined : result;
    description = '';
  });
  // Mocha prints the exception as indented text after the test point.
  parser.on('extra', (text: string) => {
    if (!/^\s/.test(text) || description.length > MAX_DETAIL_LENGTH) undescribed = undefined;
    if (undescribed) undescribed.status = classifyFailure((description += text), 'failed');
  });
}

/** node:test writes invalid YAML for some values, so this rewrites its diagnostics with only the keys that are read. */
function repairNodeDiagnostics(text: string): string {
  const rewriteBlock = (block: string, indent: string): string => {
    const entries = block.split(new RegExp(`^${indent}(?=\\w+:)`, 'm'));
    const findValue = (key: string): string | undefined =>
      entries
        .find((entry) => entry.startsWith(`${key}:`))
        ?.slice(key.length + 1)
        .trim()
        .replace(/^\|-|^['"`]|['"`]$/g, '');
    const fields = ['failureType', 'exitCode', 'name', 'error', 'stack'].map((key) => [key, findValue(key)]);
    return `${indent}---\n${indent}${JSON.stringify(Object.fromEntries(fields))}\n${indent}...`;
  };
  // Each part starts with one block, which bounds the search for its end.
  const parts = text.split(/^(?= +---\n +duration_ms: )/m);
  return parts
    .map((part) =>
      part.replace(/^( +)---\n +duration_ms: [^]*?\n\1\.\.\.(?=\n|$)/, (block, indent: string) =>
        block.includes('failureType: ') ? rewriteBlock(block, indent) : block,
      ),
    )
    .join('');
}

/** Returns nothing unless `text` has a TAP plan. It may have several documents, and other lines between them. */
export async function parseTap(text: string): Promise<TestResult[]> {
  if (!/^1\.\.\d+/m.test(text)) return [];
  const { Parser } = await import('tap-parser');
  const results: TestResult[] = [];
  // A parser ignores what follows its document. `prove -v` starts each one with "FILE .. ".
  for (const document of repairNodeDiagnostics(text).split(/^(?=TAP version \d+$|\S{1,500} \.{2,200} ?$)/m)) {
    const parser = new Parser();
    collectTestPoints(parser, results);
    await writeInChunks(document, (chunk) => parser.write(chunk));
    parser.end();
  }
  // prove's summary has the files that died, which need not have a failed test point.
  for (const [, name = ''] of text.matchAll(/^(\S{1,500}) +\(Wstat: [1-9].{0,80} Failed: 0\)$/gm))
    results.push({ name, status: 'unloaded' });
  return results;
}

const goEventSchema = z.object({
  Action: z.string(),
  Package: z.string(),
  Test: z.string().optional(),
  Output: z.string().optional(),
});
const GO_STATUSES = new Map<string, TestStatus>([
  ['pass', 'passed'],
  ['skip', 'skipped'],
  ['fail', 'failed'],
]);

function parseGoEvent(line: string): z.infer<typeof goEventSchema> | undefined {
  try {
    return goEventSchema.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}

/** Parses the output of `go test -json`. Like a TAP suite, a package or a parent test is listed only for its own failure. */
export async function parseGoEvents(text: string): Promise<TestResult[]> {
  const results: TestResult[] = [];
  /** The top-level tests that panicked, or reported a missing path or service. */
  const thrown = new Set<string>();
  /** Whether a subtest has failed, by the name of its parent. */
  const parents = new Map<string, boolean>();
  let lineCount = 0;
  for (const [line] of text.matchAll(/^\{"(?:Time|Action)":.*/gm)) {
    if (++lineCount % 1000 === 0) await yieldToEventLoop();
    const event = parseGoEvent(line);
    if (!event) continue;
    const names = [event.Package, ...(event.Test?.split('/', MAX_DEPTH) ?? [])];
    const name = names.join(NAME_SEPARATOR);
    // Go attributes the panic of a subtest to its top-level test.
    const topLevelName = names.slice(0, 2).join(NAME_SEPARATOR);
    const { Output: output = '' } = event;
    if (output.startsWith('panic: ') || classifyMessage(output) === 'threw') thrown.add(topLevelName);
    const status = GO_STATUSES.get(event.Action);
    if (!status) continue;
    const isFailure = status === 'failed';
    for (let depth = 1; depth < names.length; depth++) {
      const parent = names.slice(0, depth).join(NAME_SEPARATOR);
      parents.set(parent, isFailure || parents.get(parent) === true);
    }
    if (isFailure ? parents.get(name) : parents.has(name) || !event.Test) continue;
    results.push({ name, status: event.Test ? status : 'unloaded' });
  }
  const hasThrown = (name: string): boolean => thrown.has(name.split(NAME_SEPARATOR, 2).join(NAME_SEPARATOR));
  return results.map(({ name, status }) => ({
    name,
    status: status === 'failed' && hasThrown(name) ? 'threw' : status,
  }));
}
