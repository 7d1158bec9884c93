import type { TestLocation } from '#arbiter/flags';
import {
  type Assertion,
  parseAssertion,
  findAssertions,
  getCondition,
  getEnclosingBlocks,
  isConditional,
  isLoop,
  isUnconditionalFailure,
} from './assertions.ts';
import { resolveHelperCalls } from './helper-calls.ts';
import type { Language, MarkerKind } from './languages/language.ts';
import { normalizeAssertion } from './normalized-assertion.ts';
import { SourceFile, type Block, containsOffset, type Span } from './languages/source-file.ts';

export interface SourceLocation {
  path: string;
  line: number;
}

/** One test, or the top-level code of a file, for which `name` is undefined. */
export interface TestUnit extends SourceLocation {
  name: string | undefined;
  /** The source text, without comments. */
  text: string;
  /** The offset of `text` in its file. */
  start: number;
  assertions: IndexedAssertion[];
  markers: Marker[];
  /** The rows of the unit's test tables. */
  cases: string[];
}

export type IndexedAssertion = Assertion & SourceLocation;

export interface Marker extends SourceLocation {
  kind: MarkerKind | 'return';
  text: string;
  /** The header of the `if` or of the exception handler that contains it. */
  guard?: string;
  /** The name of the asserting function that a `return` leaves, if that is not a test. */
  helper?: string;
}

export interface TestIndex {
  tests: TestUnit[];
  topLevel: TestUnit;
  /** The functions that contain assertions, by name. Other files may call them. */
  functions: Map<string, Assertion[]>;
}

const MAX_EXCERPT_LENGTH = 60;

export const truncateExcerpt = (text: string): string =>
  text.length > MAX_EXCERPT_LENGTH ? `${text.slice(0, MAX_EXCERPT_LENGTH)}…` : text;
export const isTest = ({ name }: TestUnit): boolean => name !== undefined;
export const toTestLocation = ({ path, name }: TestUnit): TestLocation => ({ path, test: name });
export const describeUnit = ({ name }: TestUnit): string =>
  name === undefined ? 'tests' : `the test "${truncateExcerpt(name)}"`;

/** Polling calls that fail on timeout. Such a call can replace an assertion. */
const POLLS = /\b(?:waitFor|waitUntil|wait_for|wait_until|eventually|pollUntil|poll_until|until)\(/g;
const EXIT_STATEMENT = /\b(?:return(?: 0| Ok\(\(\)\)| None| done\(\))?|continue)(?=[ \t]*(?:[;}\n]|$))/g;
const RETRY_LOOP = /\b(?:for|while)\b[^\n{]{0,80}?(?:attempt|retr[iy]|\btries\b|\btry\b)/gi;

const SLEEP = /sleep|wait[A-Z_(]|delay|setTimeout|tick|time\.After/i;

const isGuard = (block: Block): boolean => isConditional(block) || /^\W*(?:catch|except)\b/.test(block.header);
const isFunction = (block: Block): boolean =>
  !isConditional(block) && !isLoop(block) && !/^\W*(?:try|catch|except|with)\b/.test(block.header);

/** Returns the offset of each `return` or `continue` that skips an assertion, unless it directly follows a failure. */
function findEarlyExits(source: SourceFile, test: Span, assertions: { offset: number }[]): number[] {
  return [...source.code.slice(test.start, test.end).matchAll(EXIT_STATEMENT)].flatMap(({ 0: statement, index }) => {
    const offset = test.start + index;
    const blocks = getEnclosingBlocks(source, offset).filter(({ start }) => start >= test.start);
    const [nearest] = blocks;
    const scope = blocks.find(statement === 'continue' ? isLoop : isFunction);
    if (!scope || !nearest) return [];
    const hasFailed =
      nearest !== scope &&
      assertions.some((assertion) => containsOffset(nearest, assertion.offset) && assertion.offset < offset);
    const skipsAssertion = assertions.some((each) => each.offset > offset && containsOffset(scope, each.offset));
    return !hasFailed && skipsAssertion ? offset : [];
  });
}

/** Parses the `return` at `offset` as an assertion if it ends a loop that sleeps, and the test fails without it. */
function parsePollExit(source: SourceFile, offset: number, test: TestUnit): Assertion | undefined {
  const blocks = getEnclosingBlocks(source, offset).filter(({ start }) => start >= test.start);
  const [nearest] = blocks;
  const loop = blocks.find(isLoop);
  const next = test.assertions.find((assertion) => assertion.offset > offset);
  if (!nearest || !loop || !next || !isUnconditionalFailure(next)) return undefined;
  if (!SLEEP.test(source.code.slice(loop.start, loop.end))) return undefined;
  return { ...normalizeAssertion(getCondition(nearest)), offset, end: offset, conditionCount: 0, errorCheckedCall: '' };
}

/** Returns the offset of each retry loop. A loop that sleeps between iterations is polling, and is not returned. */
function findRetryLoops(source: SourceFile, test: Span): number[] {
  return [...source.code.slice(test.start, test.end).matchAll(RETRY_LOOP)].flatMap(({ index }) => {
    const offset = test.start + index;
    const brace = source.code.indexOf('{', offset);
    const body = source.findBlockAfter(offset) ?? source.findBlockAfter(brace);
    const code = source.code.slice(offset, body?.end ?? offset);
    return /\b(?:break|return)\b|&&|\band\b/.test(code) && !SLEEP.test(code) ? offset : [];
  });
}

/** Indexes the tests, assertions and markers of a file. In a non-test file, indexes only inline tests, as in Rust. */
export function buildTestIndex(
  path: string,
  content: string,
  language: Language,
  role: { isTestFile: boolean; isDiscovered: boolean; imported?: TestIndex['functions'] },
): TestIndex {
  const source = new SourceFile(content, language);
  const declarations = language.findTests(source).sort((a, b) => a.start - b.start);
  const getLocation = (offset: number): SourceLocation => ({ path, line: source.getLineNumber(offset) });
  const createUnit = (name: string | undefined, start: number, end: number): TestUnit => {
    const text = source.text.slice(start, end);
    const location = getLocation(start + Math.max(0, text.search(/\S/)));
    return { ...location, name, text, start, assertions: [], markers: [], cases: [] };
  };
  const tests = declarations.map(({ name, start, end }) => createUnit(name, start, end));
  const topLevel = createUnit(undefined, 0, content.length);
  const owners = new Int32Array(content.length + 1).fill(-1);
  for (const [index, { start, end }] of declarations.entries()) owners.fill(index, start, end);
  const testCodeStart = role.isTestFile ? 0 : source.code.search(/#\[cfg\((?:all\()?test\b|\bmod tests\b/) >>> 0;
  const findOwner = (offset: number): TestUnit | undefined =>
    tests[owners[offset] ?? -1] ?? (offset >= testCodeStart ? topLevel : undefined);
  const addMarker = (kind: Marker['kind'], offset: number, helper?: string): void => {
    const text = source.text.slice(offset, source.findStatementEnd(offset)).split('\n')[0]?.trim() ?? '';
    const guard = getEnclosingBlocks(source, offset).slice(0, 1).find(isGuard)?.header;
    findOwner(offset)?.markers.push({ kind, text, guard, helper, ...getLocation(offset) });
  };

  const direct = findAssertions(source, language).filter(({ offset }) => findOwner(offset));
  const polls = source
    .findMatches(POLLS)
    .map(({ index }) => ({ ...parseAssertion(source, index, language), errorCheckedCall: '' }));
  const scan = { tests: declarations, direct, imported: role.imported };
  const { all, functions, helpers } = resolveHelperCalls(source, language, scan);
  for (const assertion of [...all, ...polls]) {
    findOwner(assertion.offset)?.assertions.push({ ...assertion, ...getLocation(assertion.offset) });
  }
  for (const [kind, pattern] of Object.entries(language.markers)) {
    for (const { index } of source.findMatches(pattern)) addMarker(kind as MarkerKind, index);
  }
  for (const [index, test] of declarations.entries()) {
    const unit = tests[index]!;
    for (const offset of findEarlyExits(source, test, unit.assertions)) {
      const poll = parsePollExit(source, offset, unit);
      if (poll) unit.assertions.push({ ...poll, ...getLocation(offset) });
      else addMarker('return', offset);
    }
    for (const offset of findRetryLoops(source, test)) addMarker('retry', offset);
    const guard = getEnclosingBlocks(source, test.start).find(isConditional);
    if (guard) unit.markers.push({ kind: 'skip', text: guard.header, ...getLocation(guard.start) });
  }
  // A `return` in a suite skips the tests that are declared after it.
  const testOffsets = declarations.map(({ start }) => ({ offset: start }));
  for (const offset of findEarlyExits(source, { start: 0, end: content.length }, testOffsets))
    if (language.nesting === 'braces' && findOwner(offset) === topLevel) addMarker('return', offset);
  for (const helper of helpers.filter(({ start }) => findOwner(start) === topLevel)) {
    // A `return` in a loop ends a poll.
    const offsets = findEarlyExits(source, helper, topLevel.assertions);
    for (const offset of offsets.filter((each) => !source.getBlocksAt(each).some(isLoop)))
      addMarker('return', offset, helper.name);
  }
  for (const { 0: opening, index } of language.tables ? source.findMatches(language.tables) : []) {
    const owner = findOwner(index);
    if (owner) owner.cases = owner.cases.concat(source.splitItems(index + opening.length - 1));
  }
  for (const { 1: repeats, index } of language.cases ? source.findMatches(language.cases) : []) {
    const row = repeats ? '' : source.text.slice(index, source.findStatementEnd(source.code.indexOf('(', index)));
    // A test without the annotation runs once, so only the further repetitions are cases.
    const length = repeats ? Number(repeats) - 1 : 1;
    findOwner(index)?.cases.push(...Array.from({ length }, () => row.split('\n')[0] ?? ''));
  }
  return { tests: role.isDiscovered ? tests : [], topLevel, functions };
}
