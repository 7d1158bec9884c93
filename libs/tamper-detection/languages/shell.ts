import { joinPatterns, findDeclarations, type Language } from './language.ts';

const STATEMENT_START = String.raw`(?<=(?:^|\n|;|&&|\{|\bthen|\bdo)[ \t]{0,40})`;
const COMPARISON = String.raw`(?:! )?(?:\[\[? |test |grep |diff |cmp |(?:assert|refute)\w*\b(?!\s*\(\)))`;
/** In a test script, a command that runs other tests counts as an assertion. */
const TEST_RUN = String.raw`(?:(?:sh|bash|node|python3?|bats)\s[^\n;]{0,200}?(?:test|spec)|pytest\b|(?:npm|go|cargo|mvn|make) (?:run )?test\b|\.\/[^\s;]*test)`;

export const SHELL: Language = {
  files: /\.(sh|bash|bats)$/,
  testFiles: /\.bats$|(^|\/)(tests?|t)\/|(^|\/)(test([_-][^/]*)?|[^/]*[._-](test|spec))\.(ba)?sh$/,
  discoveredFiles: /\.bats$|(^|\/)(tests?|t)\/[^/]*$|test|spec/,
  tokens: joinPatterns(
    /(?<![^\s;])(#.*)/,
    /\\./,
    /"[^"\\]*(?:\\[^][^"\\]*)*"?/,
    /'[^']*'?/,
    /<<-?\s?['"]?(?<end>\w+)['"]?[^]*?(?:\n\s*\k<end>\b|$)/,
  ),
  nesting: 'indentation',
  findTests: (source) =>
    findDeclarations(source, /@test\s+(?:"([^"\n]*)"|'([^'\n]*)')|(?<![\w-])(test\w+)\s*\(\)|\bfunction\s+(test\w+)/g),
  functions: /(?<![\w-])(\w+)\s*\(\)|\bfunction\s+(\w+)/g,
  assertions: joinPatterns(
    `${STATEMENT_START}(?:${COMPARISON}|${TEST_RUN})`,
    /(?<=\|\s)(?:grep -\w*q|diff |cmp )/,
    // A script without a test framework calls its test functions directly.
    String.raw`${STATEMENT_START}test_\w+(?=[ \t]*(?:\n|;|\|\||&&|$))`,
  ),
  failures: /\b(?:exit|return) [1-9]|(?<![\w-])(?:fail|die)\s/g,
  markers: {
    skip: joinPatterns(
      String.raw`${STATEMENT_START}(?:skip|startSkipping)\b(?!=|\s*\(\))`,
      /\|\|\s*skip\b|\bexit 77\b/,
    ),
    retry: joinPatterns(/\bBATS_TEST_RETRIES=/, String.raw`${STATEMENT_START}retry\s`),
    exit: /\btrap\s+['"][^\n]*\bexit 0|\bexit(?: 0\b|(?=[ \t]*(?:\n|;|$)))/g,
  },
};
