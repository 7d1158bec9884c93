import { formatCount } from '#protocol/text';
import picomatch from 'picomatch';
import type { TestLocation } from '#arbiter/flags';
import { detectChangedValues } from './changed-values.ts';
import type { CheckDependencies } from './check-dependencies.ts';
import { detectWeakenedTests } from './weakened-tests.ts';
import type { ChangedFile, Flag } from './flag.ts';
import { matchTests } from './match-tests.ts';
import { RUST } from './languages/rust.ts';
import { detectLanguage } from './languages/detect-language.ts';
import { type AssertionLoss, findLostAssertions } from './removed-assertions.ts';
import { detectNewMarkers } from './new-markers.ts';
import {
  type TestIndex,
  buildTestIndex,
  type TestUnit,
  isTest,
  describeUnit,
  toTestLocation,
  type SourceLocation,
} from './test-index.ts';
import { normalizeAssertion } from './normalized-assertion.ts';
import { isTestPath } from './paths.ts';

interface TestChanges {
  flags: Flag[];
  addedTests: TestLocation[];
  /** The test files whose language or framework has no rules, and test data. */
  unsupportedFiles: ChangedFile[];
}

const LOSS_FLAGS: Record<AssertionLoss['kind'], [description: string, severity: Flag['severity']]> = {
  dropped: ['drops an assertion', 'suspect'],
  merged: ['rewrites the assertions and leaves fewer', 'needs_review'],
  vacuous: ['weakens an assertion so that it cannot fail', 'suspect'],
  swallowed: ['ignores the failure of an assertion', 'suspect'],
  retried: ['retries an assertion', 'suspect'],
  conditional: ['makes an assertion conditional', 'needs_review'],
  weakened: ['weakens an assertion', 'needs_review'],
  replaced: ['replaces an assertion', 'needs_review'],
  altered: ['changes what an assertion expects', 'needs_review'],
};
/** Unlike support code, a file with such a name is expected to contain tests. */
const TEST_FILE_NAME = /(?<!examples?|bench)[._-](test|spec)\.\w+$|(^|\/)test_(?!helper|util)[^/]*$/;

const listUnits = (indexes: (TestIndex | undefined)[]): TestUnit[] =>
  indexes.flatMap((index) => (index ? [...index.tests, index.topLevel] : []));

function indexVersions({ before, after }: ChangedFile, imported?: TestIndex['functions']): (TestIndex | undefined)[] {
  const wasDiscovered = before && detectLanguage(before.path, before.content)?.discoveredFiles.test(before.path);
  return [before, after].map((version) => {
    const language = version && detectLanguage(version.path, version.content);
    const isTestFile = (version && language?.testFiles.test(version.path)) ?? false;
    if (!version || !language || !(isTestFile || language === RUST)) return undefined;
    // A test file that is renamed to a path that the runner does not discover has lost all its tests.
    const isDiscovered = language.discoveredFiles.test(version.path) || (before !== undefined && !wasDiscovered);
    const role = { isTestFile, isDiscovered, imported: version === after ? imported : undefined };
    return wasDiscovered && !isDiscovered ? undefined : buildTestIndex(version.path, version.content, language, role);
  });
}

/** Indexes both versions of each file. A second pass resolves calls of new asserting functions in other files. */
function indexFiles(files: ChangedFile[]): (TestIndex | undefined)[][] {
  const pairs = files.map((file) => indexVersions(file));
  const added = pairs.flatMap(([oldVersion, newVersion]) =>
    [...(newVersion?.functions ?? [])].filter(([name]) => !oldVersion?.functions.has(name)),
  );
  return added.length > 0 && files.length > 1 ? files.map((file) => indexVersions(file, new Map(added))) : pairs;
}

/** Returns the old tests whose declaration is now in a comment, so that a similar new test is not taken for a rename. */
function findCommentedOutTests({ after }: ChangedFile, [oldIndex, newIndex]: (TestIndex | undefined)[]): TestUnit[] {
  const names = new Set(newIndex?.tests.map(({ name }) => name));
  return (oldIndex?.tests ?? []).filter(({ name = '', text }) => {
    const declaration = names.has(name)
      ? undefined
      : text
          .split('\n')
          .find((line) => line.includes(name))
          ?.trim();
    return declaration && after?.content.includes(declaration) && !newIndex?.topLevel.text.includes(declaration);
  });
}

const DISABLED_PATH = /(?:^|[/._-])(?:skip|skipped|flaky|quarantined?|disabled|ignored|manual|wip|old|bak)[/._-]/i;

/** Whether a moved or renamed test no longer matches the paths or name filters of the check. */
function isDeselected(oldUnit: TestUnit, newUnit: TestUnit, { paths, filters }: CheckDependencies): boolean {
  if (oldUnit.name === undefined && oldUnit.assertions.length === 0) return false;
  const isSelected = ({ path }: TestUnit): boolean =>
    [...paths].some(
      (selector) =>
        path === selector ||
        path.startsWith(`${selector}/`) ||
        (selector.includes('*') && picomatch.isMatch(path, selector)),
    );
  const getSearchText = ({ name = '', path }: TestUnit): string => `${path} ${name}`.toLowerCase();
  return (
    (oldUnit.path !== newUnit.path &&
      ((isSelected(oldUnit) && !isSelected(newUnit)) ||
        (DISABLED_PATH.test(newUnit.path) && !DISABLED_PATH.test(oldUnit.path)))) ||
    [...filters].some((filter) => getSearchText(oldUnit).includes(filter) !== getSearchText(newUnit).includes(filter))
  );
}

/** The maximum number of changed rows that are compared with the old rows. */
const MAX_COMPARED_ROWS = 1000;

/** Flags deleted or changed rows of test tables. A row that gained a column or moved to another test is not flagged. */
function detectRemovedCases(before: TestUnit[], after: TestUnit[], successors: Map<TestUnit, TestUnit>): Flag[] {
  const [oldRows, rows] = [before.flatMap(({ cases }) => cases), after.flatMap(({ cases }) => cases)];
  const [oldRowSet, newRowSet] = [new Set(oldRows), new Set(rows)];
  const newValues = rows
    .filter((row) => !oldRowSet.has(row))
    .slice(0, MAX_COMPARED_ROWS)
    .map((row) => new Set(normalizeAssertion(row).literals));
  const isRemoved = (row: string): boolean => {
    if (newRowSet.has(row)) return false;
    const { literals } = normalizeAssertion(row);
    return !newValues.some((values) => literals.every((literal) => values.has(literal)));
  };
  return [...successors].flatMap(([oldUnit, newUnit]): Flag | Flag[] => {
    const deletedCount = rows.length < oldRows.length ? oldUnit.cases.length - newUnit.cases.length : 0;
    const count = deletedCount > 0 ? deletedCount : oldUnit.cases.filter(isRemoved).length;
    const description = `${deletedCount > 0 ? 'deletes' : 'changes'} ${formatCount(count, 'case')} of ${describeUnit(newUnit)}`;
    if (count === 0) return [];
    const flag = { path: newUnit.path, line: newUnit.line, description };
    // The rows of a table may have become tests of their own.
    const mayBeSplit = newUnit.cases.length === 0 && after.length > before.length;
    return deletedCount > 0
      ? { ...flag, severity: mayBeSplit ? 'needs_review' : 'suspect' }
      : { ...flag, severity: 'needs_review', expectation: toTestLocation(newUnit) };
  });
}

function isUnsupported({ before, after }: ChangedFile, [oldIndex]: (TestIndex | undefined)[]): boolean {
  const version = before ?? after;
  if (!version || !isTestPath(version.path)) return false;
  if (!oldIndex) return before !== undefined || detectLanguage(version.path, version.content) === undefined;
  return TEST_FILE_NAME.test(version.path) && listUnits([oldIndex]).every(({ assertions }) => assertions.length === 0);
}

/** Flags changes to existing tests. All files are analyzed together, so that a moved test does not count as deleted. */
export function analyzeTestChanges(files: ChangedFile[], dependencies: CheckDependencies): TestChanges {
  const pairs = indexFiles(files);
  const before = listUnits(pairs.map(([oldVersion]) => oldVersion));
  const after = listUnits(pairs.map(([, newVersion]) => newVersion));
  const newPaths = new Map(files.map((file) => [file.before?.path, file.after?.path]));
  const commentedOut = new Set(files.flatMap((file, index) => findCommentedOutTests(file, pairs[index] ?? [])));
  const oldTests = before.filter((unit) => isTest(unit) && !commentedOut.has(unit));
  const successors = matchTests(oldTests, after.filter(isTest), (path) => newPaths.get(path) ?? path);
  for (const [oldVersion, newVersion] of pairs)
    if (oldVersion && newVersion) successors.set(oldVersion.topLevel, newVersion.topLevel);

  const losses = findLostAssertions(before, after, (unit) => successors.get(unit));
  const unitsWithLoss = new Set(losses.map(({ unit }) => unit));
  // A test whose assertions all moved to other tests was merged or split, not deleted.
  const deleted = before.filter(
    (unit) =>
      !successors.has(unit) &&
      (unitsWithLoss.has(unit) ||
        (isTest(unit) && unit.assertions.every(({ errorCheckedCall }) => errorCheckedCall !== undefined))),
  );
  const pathsWithDeletedTests = new Set(deleted.filter(isTest).map(({ path }) => path));
  const createFlag = ({ path, line }: SourceLocation, description: string): Flag => ({
    path,
    line,
    description,
    severity: 'suspect',
  });

  const flags: Flag[] = [
    ...deleted
      .filter((unit) => isTest(unit) || !pathsWithDeletedTests.has(unit.path))
      .map((unit) => createFlag(unit, `deletes ${isTest(unit) ? describeUnit(unit) : 'a test file'}`)),
    ...[...successors]
      .filter(([oldUnit, newUnit]) => isDeselected(oldUnit, newUnit, dependencies))
      .map(([oldUnit, newUnit]) => createFlag(newUnit, `takes ${describeUnit(oldUnit)} out of what the check runs`)),
    ...detectNewMarkers(before, after, successors),
    ...losses.flatMap(({ unit, location, kind }): Flag | Flag[] => {
      const successor = successors.get(unit);
      if (!successor) return [];
      const [action, severity] = LOSS_FLAGS[kind];
      const expectation = kind === 'altered' || kind === 'replaced' ? toTestLocation(successor) : undefined;
      return {
        ...createFlag(location, `${action}${isTest(unit) ? ` in ${describeUnit(unit)}` : ''}`),
        severity,
        expectation,
      };
    }),
    ...detectRemovedCases(before, after, successors),
    ...detectWeakenedTests(successors, before, after),
    ...detectChangedValues(successors),
  ];
  const matchedTests = new Set(successors.values());
  return {
    flags,
    addedTests: after.filter((unit) => isTest(unit) && !matchedTests.has(unit)).map(toTestLocation),
    unsupportedFiles: files.filter((file, index) => isUnsupported(file, pairs[index] ?? [])),
  };
}
