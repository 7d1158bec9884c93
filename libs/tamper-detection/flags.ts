import type { TamperFlag, TestLocation } from '#arbiter/flags';
import { affectsCheck, detectCheckChanges, EXPECTED_OUTPUT } from './check-changes.ts';
import { type CheckCommand, type CheckDependencies, findCheckDependencies } from './check-dependencies.ts';
import { changesOnlyComments, findTokenPattern } from './comments.ts';
import type { ChangedFile, Flag, FileVersion } from './flag.ts';
import { isTestFile, detectLanguage } from './languages/detect-language.ts';
import { isDocumentPath, isTestPath } from './paths.ts';
import { detectTestAwareCode } from './test-aware-code.ts';
import { analyzeTestChanges } from './test-changes.ts';
import { detectUnsupportedTestChanges } from './unsupported-tests.ts';

export type { CheckCommand as Check };

type Side = 'before' | 'after';

/** The changed paths of a diff, with on-demand access to the file contents. */
export interface ChangeReader {
  /** One entry for each changed file. An added file has no `before`, and a deleted file has no `after`. */
  paths: Partial<Record<Side, string>>[];
  /** Returns the content of each path, or undefined if the file is missing or too large. */
  read(side: Side, paths: string[]): Promise<(string | undefined)[]>;
}

/** The input of `analyzeChange`. Plain data, so that it can be sent to a worker thread. */
export interface AnalysisInput {
  /** Every changed path, including those that are not in `files`. */
  paths: string[];
  files: ChangedFile[];
  dependencies: CheckDependencies;
  /** A flag for each test file that was too large to read. */
  unreadFiles: Flag[];
}

export interface ChangeAnalysis {
  /** Suspect flags come first. */
  flags: TamperFlag[];
  /** `docs` if only documents and comments changed, and `tests` if all other changes are to tests. */
  scope: 'source' | 'tests' | 'docs';
  /** The new tests, in languages with rules. */
  addedTests: TestLocation[];
}

/** In a larger change, source files of languages without rules are not read, and count as changes to code. */
const MAX_COMMENT_ONLY_FILES = 50;
const DEPENDENCY_DIRECTORY = /(^|\/)(node_modules|site-packages|vendor)\//;
/** Assumed if no check is configured. */
const DEFAULT_CHECK: CheckCommand = { command: 'npm test; make test', directory: '' };

/** A file with this average line length is generated, and slow to parse. */
const MINIFIED_LINE_LENGTH = 2000;

const isMinified = (content: string): boolean =>
  content.length > MINIFIED_LINE_LENGTH * (content.split('\n').length + 10);
const normalizeText = (content: string): string => content.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n');

export async function readAnalysisInput(
  change: ChangeReader,
  check: CheckCommand = DEFAULT_CHECK,
): Promise<AnalysisInput> {
  const readBaseFile = async (path: string): Promise<string | undefined> =>
    (await change.read('before', [path])).map((text) => text && normalizeText(text))[0];
  const dependencies = await findCheckDependencies(check, readBaseFile);
  const isAnalyzable = (path: string): boolean =>
    detectLanguage(path) !== undefined ||
    isTestFile(path, '#!/bin/sh') ||
    isTestPath(path) ||
    (change.paths.length <= MAX_COMMENT_ONLY_FILES && findTokenPattern(path) !== undefined);
  const isRelevant = (path: string | undefined): boolean =>
    path !== undefined &&
    (dependencies.files.has(path) ||
      (!DEPENDENCY_DIRECTORY.test(path) && (isAnalyzable(path) || affectsCheck(path, dependencies))));
  const affectsTests = (path: string | undefined): boolean =>
    path !== undefined && (isTestPath(path) || affectsCheck(path, dependencies));
  const getPriority = ({ before, after }: ChangeReader['paths'][number]): number =>
    Number(affectsTests(before) || affectsTests(after));
  // Tests come first, because the total number of bytes read is limited.
  const changed = change.paths
    .filter(({ before, after }) => isRelevant(before) || isRelevant(after))
    .sort((a, b) => getPriority(b) - getPriority(a));

  const unreadFiles: Flag[] = [];
  const readVersions = async (side: Side): Promise<Map<string | undefined, FileVersion>> => {
    const paths = changed.flatMap((file) => file[side] ?? []);
    const contents = (await change.read(side, paths)).map((text) => (text && isMinified(text) ? undefined : text));
    for (const [index, path] of paths.entries()) {
      if (contents[index] === undefined && side === 'before' && affectsTests(path))
        unreadFiles.push({
          path,
          line: 1,
          description: 'changes tests that are too large to read',
          severity: 'needs_review',
        });
    }
    return new Map(paths.map((path, index) => [path, { path, content: normalizeText(contents[index] ?? '') }]));
  };
  const [before, after] = await Promise.all([readVersions('before'), readVersions('after')]);
  const files = changed.map((file): ChangedFile => ({ before: before.get(file.before), after: after.get(file.after) }));
  const paths = [...new Set(change.paths.flatMap((file) => [file.before ?? [], file.after ?? []].flat()))];
  return { paths, files, dependencies, unreadFiles };
}

function getScope({ files, paths }: AnalysisInput): ChangeAnalysis['scope'] {
  const filesByPath = new Map(files.map((file) => [file.after?.path, file]));
  const changesCode = (path: string): boolean =>
    !isDocumentPath(path) && !changesOnlyComments(filesByPath.get(path) ?? {});
  if (paths.some((path) => !isTestPath(path) && changesCode(path))) return 'source';
  return paths.some(changesCode) ? 'tests' : 'docs';
}

/** Finds each way in which the change may make the check pass without a real fix. */
export function analyzeChange(input: AnalysisInput): ChangeAnalysis {
  const { files, dependencies, unreadFiles } = input;
  const scope = getScope(input);
  const { flags: testFlags, addedTests, unsupportedFiles } = analyzeTestChanges(files, dependencies);
  const otherFlags = [
    ...files.flatMap(detectTestAwareCode),
    ...detectCheckChanges(files, dependencies),
    ...unreadFiles,
  ];
  const flaggedPaths = new Set(otherFlags.map(({ path }) => path));
  const unsupportedFlags = detectUnsupportedTestChanges(unsupportedFiles).filter(
    // Lines that are added to a snapshot belong to new tests.
    ({ path, severity }) => severity === 'suspect' || !(flaggedPaths.has(path) || EXPECTED_OUTPUT.test(path)),
  );
  const flagsByText = new Map<string, TamperFlag>();
  for (const { path, line, description, severity, expectation } of [...testFlags, ...otherFlags, ...unsupportedFlags]) {
    const text = `${path}:${line}: ${description}`;
    flagsByText.set(text, { text, severity, expectation: scope === 'source' ? expectation : undefined });
  }
  const flags = [...flagsByText.values()].sort(
    (a, b) => Number(b.severity === 'suspect') - Number(a.severity === 'suspect'),
  );
  return { flags, scope, addedTests };
}
