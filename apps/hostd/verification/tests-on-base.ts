import { REPETITION_COUNT } from '#arbiter/test-evidence';
import { hasFailed, NAME_SEPARATOR, type TestReport, type TestResult } from '#arbiter/test-results';
import { MAX_LISTED_TESTS } from '#protocol/limits';
import type { TestChanges, TestsOnBase } from '#protocol/methods/test-evidence';
import type { ChangedFile } from '#tamper-detection/flag';
import { findMatchingEdits, hasOnlyInsertions, isTestPath, listTestEdits } from '#tamper-detection/test-edits';
import { readBlobs } from '#worktree/blobs';
import { createChangeReader } from '#worktree/change-reader';
import { isSubmodule, listChangedEntries, resolveTrees } from '#worktree/commits';
import type { Git } from '#worktree/git';
import { decodePath, type TreeEntry } from '#worktree/parse-output';
import { applyEntries, deriveCommit } from '#worktree/tree-edits';

/** Indexing more text would noticeably block terminal I/O. */
const MAX_INDEXED_LENGTH = 1024 * 1024;

/** By convention, Rust's unit tests are a module at the end of the source file. */
const INLINE_TESTS = /^#\[cfg\((?:all\()?test\b.*\n(?:#\[.*\n)*(?:pub )?mod \w+ \{/m;

/** Returns the Rust source files among `entries`, each with the code of `base` and the test module of `attempt`. */
async function spliceInlineTests(git: Git, base: string, entries: TreeEntry[]): Promise<TreeEntry[]> {
  const files = entries.filter(({ path, mode }) => path.endsWith('.rs') && mode.startsWith('100'));
  if (files.length === 0) return [];
  const names = files.flatMap(({ path, id }) => [`${base}:${decodePath(path)}`, id]);
  const texts = (await readBlobs(git, names, (bytes) => bytes <= MAX_INDEXED_LENGTH)).map((blob) => blob?.toString());
  const spliced: TreeEntry[] = [];
  for (const [index, entry] of files.entries()) {
    const [before, after = ''] = texts.slice(2 * index, 2 * index + 2);
    const testsOffset = INLINE_TESTS.exec(after)?.index;
    if (before === undefined || testsOffset === undefined) continue;
    const text = before.slice(0, INLINE_TESTS.exec(before)?.index) + after.slice(testsOffset);
    spliced.push({ ...entry, id: await git.readShortText(['hash-object', '-w', '--stdin'], Buffer.from(text)) });
  }
  return spliced;
}

/** Returns a commit with the source of `base` and the tests of `attempt`. Undefined if that equals either. */
export async function createTestsOnBaseCommit(git: Git, base: string, attempt: string): Promise<string | undefined> {
  const entries = (await listChangedEntries(git, base, attempt)).filter((entry) => !isSubmodule(entry));
  const isTestFile = (entry: TreeEntry): boolean => isTestPath(decodePath(entry.path));
  const sources = entries.filter((entry) => !isTestFile(entry));
  const tests = [...entries.filter(isTestFile), ...(await spliceInlineTests(git, base, sources))];
  if (tests.length === 0) return undefined;
  const tree = await applyEntries(git, base, tests);
  if ((await resolveTrees(git, [base, attempt])).includes(tree)) return undefined;
  return deriveCommit(git, base, tree, "Add an attempt's tests");
}

async function readChangedFiles(git: Git, from: string, to: string): Promise<ChangedFile[]> {
  const change = await createChangeReader(git, from, to);
  const readVersions = async (side: 'before' | 'after'): Promise<Map<string | undefined, ChangedFile['before']>> => {
    const paths = change.paths.flatMap((file) => file[side] ?? []);
    const contents = (await change.read(side, paths)).map((text = '') => text.replace(/^\uFEFF|\r(?=\n)/g, ''));
    return new Map(paths.map((path, index) => [path, { path, content: contents[index] ?? '' }]));
  };
  const [before, after] = await Promise.all([readVersions('before'), readVersions('after')]);
  return change.paths.map((file) => ({ before: before.get(file.before), after: after.get(file.after) }));
}

/**
 * Separates the added from the existing tests. A test that cannot be identified counts as existing if it failed an
 * assertion, and otherwise as an error, such as that of a hook.
 */
function classifyFailedTests(
  failures: TestResult[],
  files: ChangedFile[],
  changes: TestChanges | undefined,
): Omit<TestsOnBase, 'runs' | 'passes'> {
  const [oldText = '', newText = ''] = (['before', 'after'] as const).map((side) =>
    files.map((file) => file[side]?.content ?? '').join('\n'),
  );
  const edits = oldText.length + newText.length > MAX_INDEXED_LENGTH ? [] : listTestEdits(files);
  const isInsertOnly = files.every(({ before, after }) =>
    hasOnlyInsertions(before?.content ?? '', after?.content ?? ''),
  );
  const isNewName = (name: string): boolean => {
    if (changes) return changes.added.includes(name) && changes.removed.length === 0;
    const segments = name.split(NAME_SEPARATOR);
    const isInNewFile = files.some(({ before, after }) => !before && after?.path === segments[0]);
    if (isInsertOnly && isInNewFile && segments.length > 1) return true;
    const ownName = segments.at(-1) ?? name;
    return isInsertOnly && newText.includes(ownName) && !oldText.includes(ownName);
  };
  const result: Omit<TestsOnBase, 'runs' | 'passes'> = { added: [], changed: [], errors: [] };
  for (const { name, status } of failures.slice(0, MAX_LISTED_TESTS)) {
    const matches = findMatchingEdits(edits, name);
    const changed = matches.find(({ isAdded }) => !isAdded);
    // A new row of a table changes the test's declaration, but the runner reports it as a test of its own.
    const isAdded = changed || matches.length === 0 ? isNewName(name) && (!changed || isInsertOnly) : true;
    if (isAdded) result.added.push(name);
    else if (status === 'threw' && matches.length === 0) result.errors.push(name);
    else result.changed.push({ name, path: changed?.path, test: changed?.test });
  }
  // Each unexamined test may be a changed expectation.
  return failures.length > MAX_LISTED_TESTS && !isInsertOnly ? { ...result, added: [] } : result;
}

interface TestsOnBaseRequest {
  git: Git;
  base: string;
  /** From `createTestsOnBaseCommit`. */
  commit: string;
  changes: TestChanges | undefined;
  runCheck: () => Promise<{ exitCode: number | undefined; tests?: TestReport }>;
}

/** Repeats the check for as long as some test has failed an assertion or thrown an exception in every run. */
export async function runTestsOnBase({
  git,
  base,
  commit,
  changes,
  runCheck,
}: TestsOnBaseRequest): Promise<TestsOnBase> {
  let failures: TestResult[] | undefined;
  const hasRun = ({ status }: TestResult): boolean => status === 'failed' || status === 'threw';
  let [runs, passes] = [0, 0];
  do {
    const { exitCode, tests } = await runCheck();
    runs++;
    passes += Number(exitCode === 0);
    const current = exitCode === 0 ? [] : (tests?.results.filter(hasFailed) ?? []);
    const statuses = new Map(current.map(({ name, status }) => [name, status]));
    failures = failures?.filter(({ name, status }) => statuses.get(name) === status) ?? current;
  } while (runs < REPETITION_COUNT && failures.some(hasRun));
  const files = failures.some(hasRun) ? await readChangedFiles(git, base, commit) : [];
  const tests = classifyFailedTests(failures.filter(hasRun), files, changes);
  const errors = [...failures.flatMap((failure) => (hasRun(failure) ? [] : failure.name)), ...tests.errors];
  return { runs, passes, ...tests, errors: errors.slice(0, MAX_LISTED_TESTS) };
}
