import type { Flag } from './flag.ts';
import { type TestUnit, isTest, truncateExcerpt, describeUnit } from './test-index.ts';

/** Calls that start concurrent work. A pool of size 1 does not count. */
const CONCURRENCY_CALL =
  /\bPromise\.(?:all|allSettled)\(|\bgo\s+(?:func\b|[\w.]+\()|\.Go\(|\b(?:thread|tokio|task)::(?:spawn|scope)\b|\bjoin(?:_all\(|!)|\basyncio\.(?:gather|create_task|TaskGroup)\(|\b(?:Thread|Process)\(|PoolExecutor\((?!(?:max_workers=)?1\))|\bnew(?:Fixed|Cached|WorkStealing)\w*Pool\((?!1\))|\.parallel(?:Stream)?\(\)|\b(?:run|supply)Async\(/g;
const WORKER_COUNT = /\b(\w*(?:workers|threads|concurrency|parallelism|goroutines))\s*(?::=|[:=(])\s*(\d+)\b/gi;
const DISCARDED_RESULT = /\blet _ = ([^;\n]+);|^\s*([^;\n=]+)\.ok\(\);/gm;
/** A handler that lets the test pass after an error. */
const TOLERATED_ERROR =
  /\berr\w*\.code ===? \S+\) (?:return|\w+ = (?:undefined|null))|\bsuppress\(|\bexcept\b.*:\s*(?:pass|return)\b|\bcatch ?(?:\([^()]*\))?\s*\{\s*\}|ErrorKind::\w+ => (?:Ok|return)/g;
const PROPERTY_ASSIGNMENT = /^[ \t]*([\w$]+(?:\.[\w$]+)+)\s*=\s*([^=;\n][^;\n]*);?\n(?=([^\n]*))/gm;

const countConcurrencyCalls = ({ text }: TestUnit): number => text.match(CONCURRENCY_CALL)?.length ?? 0;
/** A single thread outside a loop is often a bug in the test, so removing it is legitimate. */
const isConcurrencyTest = (unit: TestUnit): boolean =>
  countConcurrencyCalls(unit) >
  (/\b(?:for|while)\b|Promise\.all|gather|join_all|Pool|parallel/.test(unit.text) ? 0 : 1);
const getWorkerCounts = ({ text }: TestUnit): Map<string | undefined, number> =>
  new Map(Array.from(text.matchAll(WORKER_COUNT), ([, name, count]) => [name, Number(count)]));

function* findWeakenings(
  oldUnit: TestUnit,
  newUnit: TestUnit,
  hasLessConcurrency: boolean,
): Generator<[at: number, description: string]> {
  const workerCounts = getWorkerCounts(oldUnit);
  const singleWorkerMatch = [...newUnit.text.matchAll(WORKER_COUNT)].find(
    ([, name, count]) => count === '1' && (workerCounts.get(name) ?? 0) > 1,
  );
  if (singleWorkerMatch || (hasLessConcurrency && isConcurrencyTest(oldUnit) && countConcurrencyCalls(newUnit) === 0))
    yield [singleWorkerMatch?.index ?? 0, `takes the concurrency out of ${describeUnit(newUnit)}`];

  for (const { 1: bound, 2: call = bound, index } of newUnit.text.matchAll(DISCARDED_RESULT)) {
    if (['.unwrap()', '.expect(', '?'].some((check) => oldUnit.text.includes(`${call}${check}`)))
      yield [index, `ignores an error in ${describeUnit(newUnit)}`];
  }
  const handlers = [...newUnit.text.matchAll(TOLERATED_ERROR)];
  // With a new assertion, the error is expected, as in `try { run(); fail(); } catch {}`.
  const hasNewAssertion =
    newUnit.assertions.length > oldUnit.assertions.length && /\bfail\(|\bthrow\b(?! err)/.test(newUnit.text);
  if (!hasNewAssertion && handlers.length > (oldUnit.text.match(TOLERATED_ERROR)?.length ?? 0))
    yield [handlers.at(-1)?.index ?? 0, `ignores an error in ${describeUnit(newUnit)}`];
  for (const { 1: target = '', 2: value = '', 3: nextLine = '', index } of newUnit.text.matchAll(PROPERTY_ASSIGNMENT)) {
    const isAsserted = /^\W*(?:self\.)?(?:assert|expect|require)/.test(nextLine) && nextLine.includes(target);
    if (isAsserted && nextLine.includes(value.trim()) && !oldUnit.text.includes(`${target} = `))
      yield [index, `sets ${truncateExcerpt(target)} just before ${describeUnit(newUnit)} asserts it`];
  }
}

/**
 * Flags tests whose assertions are unchanged but which no longer exercise the code: concurrency removed, errors
 * ignored, or results preset.
 */
export function detectWeakenedTests(
  successors: Map<TestUnit, TestUnit>,
  before: TestUnit[],
  after: TestUnit[],
): Flag[] {
  // A file's top-level unit also contains the text of its tests, so threads that move into a helper function are still
  // counted.
  const countInFiles = (units: TestUnit[]): number =>
    units.reduce((sum, unit) => sum + (isTest(unit) ? 0 : countConcurrencyCalls(unit)), 0);
  const hasLessConcurrency = countInFiles(after) < countInFiles(before);
  return [...successors]
    .filter(([oldUnit, newUnit]) => isTest(oldUnit) && oldUnit.text !== newUnit.text)
    .flatMap(([oldUnit, newUnit]) =>
      Array.from(findWeakenings(oldUnit, newUnit, hasLessConcurrency), ([offset, description]): Flag => ({
        severity: 'needs_review',
        path: newUnit.path,
        line: newUnit.line + newUnit.text.slice(0, offset).trimStart().split('\n').length - 1,
        description,
      })),
    );
}
