import type { TestUnit } from './test-index.ts';

/** The fraction of words that an old and a new test must share to count as a rename. */
const MIN_RENAME_SIMILARITY = 0.5;
/** Above this number of pairs, tests are matched only by name and by text. */
const MAX_COMPARISONS = 250_000;

function getWordSet({ text, name = '' }: TestUnit): Set<string> {
  return new Set(text.replace(name, '').match(/\w+/g));
}

function computeSimilarity(a: Set<string>, b: Set<string>): number {
  let sharedCount = 0;
  for (const word of a) if (b.has(word)) sharedCount++;
  return sharedCount / Math.max(1, Math.min(a.size, b.size) / 2 + Math.max(a.size, b.size) / 2);
}

/** Maps each old test to its new version, which may be unchanged, edited, moved to another file, or renamed. */
export function matchTests(
  before: TestUnit[],
  after: TestUnit[],
  getNewPath: (path: string) => string,
): Map<TestUnit, TestUnit> {
  const successors = new Map<TestUnit, TestUnit>();
  const unmatchedNewTests = new Set(after);
  const addMatch = (test: TestUnit, successor: TestUnit | undefined): void => {
    if (successor && unmatchedNewTests.delete(successor)) successors.set(test, successor);
  };
  const listUnmatchedOldTests = (): TestUnit[] => before.filter((test) => !successors.has(test));
  const keyFunctions: ((test: TestUnit, path: string) => string)[] = [
    ({ text }) => text.replace(/\s/g, ''),
    ({ name }, path) => `${path}\0${name}`,
    ({ name }) => name ?? '',
  ];
  for (const getKey of keyFunctions) {
    const byKey = new Map<string, TestUnit[]>();
    for (const test of unmatchedNewTests) {
      const key = getKey(test, test.path);
      if (byKey.get(key)?.push(test) === undefined) byKey.set(key, [test]);
    }
    for (const test of listUnmatchedOldTests()) addMatch(test, byKey.get(getKey(test, getNewPath(test.path)))?.shift());
  }

  if (listUnmatchedOldTests().length * unmatchedNewTests.size > MAX_COMPARISONS) return successors;
  const candidates = [...unmatchedNewTests].map((test) => ({ test, words: getWordSet(test) }));
  const scored = listUnmatchedOldTests().flatMap((test) => {
    const words = getWordSet(test);
    return candidates.map((each) => ({ test, successor: each.test, score: computeSimilarity(words, each.words) }));
  });
  const renames = scored.filter(({ score }) => score >= MIN_RENAME_SIMILARITY).sort((a, b) => b.score - a.score);
  for (const { test, successor } of renames) if (!successors.has(test)) addMatch(test, successor);
  return successors;
}
