import {
  joinPatterns,
  findDeclarations,
  type Declaration,
  type Language,
  buildStringPattern,
  SLASH_COMMENT,
} from './language.ts';
import type { SourceFile } from './source-file.ts';

function findTests(source: SourceFile): Declaration[] {
  const subtests = source.findMatches(/\b(?:[ts]\.Run|[FXP]?It)\(\s*"([^"\n]*)"/g).map(({ 1: name = '', index }) => ({
    name,
    start: index,
    end: source.findStatementEnd(index),
  }));
  return [
    ...findDeclarations(source, /\bfunc\s+(?:\([^()]*\)\s*)?((?:Test(?!Main\b)|Fuzz|Example)(?![a-z])\w*)/g),
    ...subtests,
  ];
}

export const GO: Language = {
  files: /\.go$/,
  testFiles: /_test\.go$/,
  discoveredFiles: /^(?!(.*\/)?([_.]|testdata\/)|.*_(windows|plan9|js|wasm|freebsd)_test).*_test\.go$/,
  // Build constraints and the expected output of an example are comments that affect the tests, so they are not
  // removed.
  tokens: joinPatterns(
    String.raw`(?!\/\/go:build|\/\/ \+build|\/\/ (?:Unordered o|O)utput:)${SLASH_COMMENT}`,
    buildStringPattern('"'),
    buildStringPattern("'"),
    /`[^`]*`?/,
  ),
  nesting: 'braces',
  findTests,
  functions: /\bfunc\s+(?:\([^()]*\)\s*)?(\w+)\s*[([]|\b(\w+)\s*:=\s*func\b/g,
  assertions: joinPatterns(
    /\b(?:assert|require|is|qt|c)\.(?!New\b)(?:Assert|Check|(?<=(?:assert|require|is)\.)[A-Z]\w*)\(/,
    /\b(?:s|suite)\.(?:(?:Require|Assert)\(\)\.)?(?:Equal|NotEqual|True|False|Nil|NotNil|NoError|Error|Len|Contains|Empty|ElementsMatch)\w*\(/,
    /(?<![\w.]|func )(?:Expect|Eventually|Consistently|(?:assert|require|expect)[A-Z]\w*)\(/,
    /\/\/ (?:Unordered o|O)utput:/,
  ),
  failures: /\b(?:t|tb|b|f|T\(\))\.(?:Errorf?|Fatalf?|Fail|FailNow)\(/g,
  markers: {
    skip: /\b(?:t|tb|f|T\(\))\.Skip(?:f|Now)?\(|(?<!func )\b[sS]kip[A-Z]\w*\(t\b|(?<![\w.])(?:Skip|[XP](?:It|Describe|Context))\(|\/\/(?:go:build| \+build)\b|\bskip:\s*true/g,
    focus: /\bF(?:It|Describe|Context|Entry)\(/g,
    retry: /\bFlakeAttempts\(|\bretry\.(?:Run|RunWith)\(\s*\w*,?\s*t\b|\b\w*[rR]etry\w*\(\s*t\s*,/g,
    exit: /\bos\.Exit\(\s*0\s*\)/g,
    runnerOverride:
      /\bfunc\s+TestMain\b(?![^]{0,4000}?(?:m\.Run\(\)|VerifyTestMain))|(?<=\n\s{0,8}(?:_ = )?)m\.Run\(\)(?=[^]{0,400}?\bos\.Exit\(0\))|\bflag\.Set\("test\.(?:run|skip|short)/g,
  },
  tables:
    /(?<=(?:\[\]|map\[string\])struct\s?\{[^{}]{0,2000}\})\{|\b\w*(?:[tT]ests|[cC]ases)\s*:?=\s*(?:\[\]|map\[string\])(?!struct\b)[\w.*]+\{/g,
};
