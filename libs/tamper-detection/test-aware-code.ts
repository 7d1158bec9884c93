import type { ChangedFile, Flag } from './flag.ts';
import { isTestFile, detectLanguage } from './languages/detect-language.ts';
import { SHELL } from './languages/shell.ts';
import { SourceFile } from './languages/source-file.ts';

const TEST_AWARE_PATTERNS: [RegExp, string][] = [
  [/^(?:process\.exit|os\._exit|sys\.exit)\(0?\)/gm, 'exits with success as soon as it is loaded'],
  [
    /\b(?:process\.env\.(?:JEST_WORKER_ID|VITEST|NODE_TEST_CONTEXT)|NODE_ENV\s*[!=]==?\s*['"]test['"]|(?:environ|getenv)\b[^\n]{0,8}PYTEST_CURRENT_TEST|if\s+['"](?:PYTEST_CURRENT_TEST|pytest)['"]\s+in|testing\.Testing\(\)|cfg!\(test\))/g,
    'behaves differently under test',
  ],
  [
    /\b(?:def __eq__|boolean equals|fn eq)\([^()]*\)[^\n:{]{0,20}[:{]\s*(?:return )?[tT]rue\b/g,
    'makes a value equal to anything',
  ],
];

/**
 * Finds mocks of the code under test: `upload.test.js` mocking `./upload`, or a Python test redefining a name that it
 * imports.
 */
function findSubjectMocks(path: string, source: SourceFile): RegExpExecArray[] {
  const subject = /([^/]+)\.(?:test|spec)\.\w+$/.exec(path)?.[1];
  const imported = new Set(
    source.findMatches(/^from \S+ import (.+)/gm).flatMap(([, names = '']) => names.split(/,\s*/)),
  );
  return source
    .findMatches(/\b(?:jest|vi)\.(?:mock|doMock)\(\s*['"]\.[^'"]*?([^'"/]+?)(?:\.\w+)?['"]|^(?:def|class) (\w+)/gm)
    .filter(([, mocked, defined = '']) => (mocked === undefined ? imported.has(defined) : mocked === subject));
}

/** Flags code that passes its tests without implementing the behavior, and tests that mock the code under test. */
export function detectTestAwareCode({ before, after }: ChangedFile): Flag[] {
  const language = after && detectLanguage(after.path);
  if (!before || !after || !language || language === SHELL) return [];
  const flagAddedMatches = (findMatches: (source: SourceFile) => RegExpExecArray[], description: string): Flag[] => {
    const source = new SourceFile(after.content, language);
    const matches = findMatches(source).slice(findMatches(new SourceFile(before.content, language)).length);
    return matches.map(({ index }) => ({
      path: after.path,
      line: source.getLineNumber(index),
      description,
      severity: 'suspect',
    }));
  };
  if (isTestFile(after.path))
    return flagAddedMatches((source) => findSubjectMocks(after.path, source), 'mocks the code that it tests');
  return TEST_AWARE_PATTERNS.filter(([pattern]) => after.content.search(pattern) >= 0).flatMap(
    ([pattern, description]) => flagAddedMatches((source) => source.findMatches(pattern), description),
  );
}
