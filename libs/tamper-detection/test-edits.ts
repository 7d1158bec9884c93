import { NAME_SEPARATOR } from '#arbiter/test-results';
import { EXPECTED_OUTPUT } from './check-changes.ts';
import type { ChangedFile, FileVersion } from './flag.ts';
import { detectLanguage, isTestFile } from './languages/detect-language.ts';
import { matchTests } from './match-tests.ts';
import { buildTestIndex, type TestUnit } from './test-index.ts';

/** Test code and test data in any language. */
const TEST_PATH =
  /(^|\/)(t|tests?|specs?|__tests__|__mocks__|__snapshots__|(__)?fixtures(__)?|testdata)\/|[._-](test|spec)s?\.\w+$|[a-z]Tests?\.\w+$/;
/** The parts of a test's title that the runner fills in. */
const PLACEHOLDER = /\$\{[^}]*\}|\$[\w.]+|%[a-z#]/;

export const isTestPath = (path: string): boolean =>
  isTestFile(path) || TEST_PATH.test(path) || EXPECTED_OUTPUT.test(path);

/** A test that is new or differs from the base. `test` is undefined for the top-level code of a file. */
export interface TestEdit {
  path: string;
  test: string | undefined;
  /** Also true for an existing test that only gains assertions or cases. */
  isAdded: boolean;
}

const splitLines = (text: string): string[] =>
  text.split('\n').flatMap((line) => line.replace(/\s|[,;]\s*$/g, '') || []);

/** True if `after` has all lines of `before`, in order. */
export function hasOnlyInsertions(before: string, after: string): boolean {
  const oldLines = splitLines(before);
  let index = 0;
  for (const line of splitLines(after)) if (line === oldLines[index]) index++;
  return index >= oldLines.length;
}

function isExtended(before: TestUnit, after: TestUnit): boolean {
  const listChecks = ({ assertions, cases }: TestUnit): string[] => [...assertions.map(({ key }) => key), ...cases];
  const [oldChecks, newChecks] = [listChecks(before), listChecks(after)];
  const newCheckSet = new Set(newChecks);
  const withoutImports = ({ text }: TestUnit): string => text.replace(/^(?:import|from) .*$/gm, '');
  return (
    newChecks.length > oldChecks.length &&
    oldChecks.every((check) => newCheckSet.has(check)) &&
    hasOnlyInsertions(withoutImports(before), withoutImports(after))
  );
}

function listUnits(version: FileVersion | undefined): TestUnit[] {
  const language = version && detectLanguage(version.path, version.content);
  if (!language) return [];
  const role = { isTestFile: true, isDiscovered: true };
  const { tests, topLevel } = buildTestIndex(version.path, version.content, language, role);
  return tests.length > 0 ? tests : [topLevel];
}

/** Lists the edited tests of the test `files`, in the languages with rules. A renamed or moved test is not new. */
export function listTestEdits(files: ChangedFile[]): TestEdit[] {
  const [before, after] = [
    files.flatMap((file) => listUnits(file.before)),
    files.flatMap((file) => listUnits(file.after)),
  ];
  const newPaths = new Map(files.map((file) => [file.before?.path, file.after?.path]));
  const successors = matchTests(before, after, (path) => newPaths.get(path) ?? path);
  const predecessors = new Map(Array.from(successors, ([oldUnit, newUnit]) => [newUnit, oldUnit]));
  return after.flatMap((unit) => {
    const predecessor = predecessors.get(unit);
    if (predecessor?.text === unit.text) return [];
    return { path: unit.path, test: unit.name, isAdded: !predecessor || isExtended(predecessor, unit) };
  });
}

function matchesTitle(title: string, reportedName: string): boolean {
  const [first = '', ...parts] = title.replace(/\\(.)/g, '$1').trim().split(PLACEHOLDER);
  const last = parts.pop();
  if (last === undefined) return reportedName === first;
  let offset = first.length;
  for (const part of parts) {
    const index = reportedName.indexOf(part, offset);
    if (index === -1) return false;
    offset = index + part.length;
  }
  return reportedName.startsWith(first) && reportedName.slice(offset).endsWith(last);
}

/** Returns the edits whose declaration may have produced the test that a runner reported as `reportedName`. */
export function findMatchingEdits(edits: TestEdit[], reportedName: string): TestEdit[] {
  const segments = reportedName.split(NAME_SEPARATOR);
  // A title may contain the separator. pytest and JUnit append parameters, and Go appends the names of subtests.
  const names = segments.flatMap((segment, index) => [
    segment,
    segments.slice(index).join(NAME_SEPARATOR),
    /^\w+(?=[[(/])/.exec(segment)?.[0] ?? segment,
  ]);
  const selectEdits = (candidates: string[]): TestEdit[] =>
    edits.filter(({ path, test }) =>
      test === undefined ? path === reportedName : candidates.some((name) => matchesTitle(test, name)),
    );
  // Mocha's TAP reporter joins the names of the suites and of the test with spaces.
  const suffixes = segments.length > 1 ? [] : [...reportedName.matchAll(/ (?=(.+))/g)].map(([, suffix = '']) => suffix);
  const exactMatches = selectEdits(names);
  const matches = exactMatches.length > 0 ? exactMatches : selectEdits(suffixes);
  const literalMatches = matches.filter(({ test = '' }) => !PLACEHOLDER.test(test));
  return literalMatches.length > 0 ? literalMatches : matches;
}
