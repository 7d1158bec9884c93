import {
  joinPatterns,
  type Declaration,
  type Language,
  findAnnotatedFunctions,
  buildStringPattern,
  SLASH_COMMENT,
} from './language.ts';
import type { Block, SourceFile } from './source-file.ts';

const METHODS = /\bvoid\s+(\w+)(?=\s*\()|(?<=\b(?:Stream|Collection|List)<\w{1,40}>\s)(\w+)(?=\s*\()/g;
/** JUnit silently skips a private or static method. */
const TEST_ANNOTATION =
  /^(?![^]*\b(?:private|static)\s+void)(?:[^]*@(?:[\w.]+\.)?(?:Test|ParameterizedTest|RepeatedTest|RetryingTest|RepeatedIfExceptionsTest|TestFactory|TestTemplate|Theory|Property)\b)/;

/** JUnit 3 finds tests by name. JUnit 5 skips an inner class that lacks `@Nested`. */
function findTests(source: SourceFile): Declaration[] {
  if (/\bextends\s+TestCase\b/.test(source.code))
    return findAnnotatedFunctions(source, METHODS, /\bpublic\b/).filter(({ name }) => name.startsWith('test'));
  const isHidden = ({ header, parent, start }: Block): boolean =>
    parent !== undefined &&
    /^(?!.*\bstatic\b).*\bclass\s/.test(header) &&
    !/@Nested[^{};]*$/.test(source.code.slice(Math.max(0, start - 400), start));
  return findAnnotatedFunctions(source, METHODS, TEST_ANNOTATION).filter(
    ({ start }) => !source.getBlocksAt(start).some(isHidden),
  );
}

export const JAVA: Language = {
  files: /\.java$/,
  testFiles: /(^|\/)(tests?|androidTest|integrationTest)\/|(^|\/)Test[^/]*$|(Tests?|TestCase|IT)\.java$/,
  discoveredFiles: /^(?!(.*\/)?src\/main\/)(.*\/)?(Test[^/]*|[^/]*(Tests?|TestCase|IT))\.java$/,
  tokens: joinPatterns(SLASH_COMMENT, /"""[^]*?(?:"""|$)/, buildStringPattern('"'), buildStringPattern("'")),
  nesting: 'braces',
  findTests,
  functions: METHODS,
  assertions:
    /(?<![\w]|void )(?:assert(?!All\()[A-Z]\w*|verify|verifyNo\w+|andExpect)\(|(?<![\w.])assert\s|(?<=@Test\s?\([^)]{0,80})\bexpected\w*\s*=/g,
  failures: /(?<!\w)fail\(|\bthrow\s+new\s+AssertionError\b|\bSystem\.exit\([1-9]/g,
  handlers: /^\s*catch\s*\([^)]*\b(?:Assertion\w*Error|Throwable|Error)\b/,
  markers: {
    skip: /@(?:[\w.]+\.)?(?:Disabled\w*|Ignore|Enabled(?:If|On|For)\w*)\b|\bassum(?:e[A-Z]|ing)\w*\(|\babstract\s+class\b|@Tag\("(?:slow|flaky|manual|quarantine)|\benabled\s*=\s*false|\bAssumptions\.abort\(|\bnew\s+(?:SkipException|TestAbortedException)\b/g,
    retry:
      /@(?:RetryingTest|RepeatedIfExceptionsTest|Retry|Flaky\w*)\b|\bretryAnalyzer\s*=|\bnew\s+Retry(?:Test)?Rule\(|\bRetry\w*Extension\.class|\bsuccessPercentage\s*=/g,
    expectedFailure: /@ExpectedToFail\b|\bexpected(?:Exceptions)?\s*=\s*\{?\s*(?:AssertionError|Throwable)\b/g,
    exit: /\bSystem\.exit\(\s*0\s*\)/g,
  },
  tables: /@(?:ValueSource|CsvSource|(?:Suite\.)?SuiteClasses|SelectClasses)\([^{}()]{0,40}\{/g,
  cases: /@RepeatedTest\((\d{1,3})\)|\b(?:Arguments\.of|arguments|addTest(?:Suite)?)\(/g,
};
