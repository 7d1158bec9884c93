import { joinPatterns, findDeclarations, type Declaration, type Language, buildStringPattern } from './language.ts';
import type { SourceFile } from './source-file.ts';

/**
 * Omits the methods of a class that neither pytest nor unittest collects, and a `def` that a later one with the same
 * name replaces.
 */
function findTests(source: SourceFile): Declaration[] {
  const byName = new Map<string, Declaration>();
  for (const test of findDeclarations(source, /\bdef\s+(test\w*)/g)) {
    const enclosingClass = source.getBlocksAt(test.end - 1).find(({ header }) => header.startsWith('class '));
    if (!enclosingClass || /^class\s+Test|^class\s+\w+\((?!object\))/.test(enclosingClass.header))
      byName.set(`${enclosingClass?.start} ${test.name}`, test);
  }
  return [...byName.values()];
}

export const PYTHON: Language = {
  files: /\.py$/,
  testFiles: /(^|\/)(tests?|testing)\/|(^|\/)(test[^/]*|[^/]*_tests?|conftest)\.py$/,
  discoveredFiles: /(^|\/)(test[^/]*|[^/]*_test)\.py$/,
  tokens: joinPatterns(
    /(#.*)/,
    /"""[^]*?(?:"""|$)/,
    /'''[^]*?(?:'''|$)/,
    buildStringPattern('"'),
    buildStringPattern("'"),
  ),
  nesting: 'indentation',
  findTests,
  functions: /\bdef\s+(\w+)/g,
  assertions: /(?<![\w.])assert\b|(?<![\w.]|def )(?:\w+\.){0,6}assert[A-Z_]\w*\(|\bpytest\.(?:raises|warns)\(/g,
  failures: /\b(?:self|pytest)\.fail\(|\braise\s+(?:AssertionError|SystemExit)|\b(?:sys\.)?exit\([1-9]/g,
  handlers: /^\s*except\s*(?::|[^:\n]*\b(?:AssertionError|Exception|BaseException)\b)/,
  markers: {
    skip: joinPatterns(
      /\bmark\.(?:skip|skipif|slow|manual|quarantined?|integration|nightly)\b|\bpytest\.(?:skip|importorskip)\(|@(?:unittest\.)?skip(?:If|Unless)?\b/,
      /\bskipTest\(|(?<!pytest\.)\bassume\(|\braise\s+(?:unittest\.)?SkipTest\b|\b__test__\s*=\s*False|\bcollect_ignore(?:_glob)?\b/,
      // A project's own skip decorators.
      /@(?:\w+\.)*(?:skip|requires|needs|only|not)[A-Z_]\w*/,
      // Removes an inherited test. An attribute that the file reads elsewhere is a variable.
      /(?<=\n(?: {2}| {4}|\t))(?<attribute>test\w+) = None\b(?![^]*\.\k<attribute>\b)|\bdel\s+\w*Test\w*\.test\w+/,
    ),
    retry: /\bmark\.(?:flaky|retry|rerun\w*)\b|@(?:\w+\.)?(?:flaky|retry\w*|rerun\w*|on_exception)\b/g,
    expectedFailure: /\bmark\.xfail\b|\bpytest\.xfail\(|@(?:unittest\.)?expectedFailure\b/g,
    exit: /(?<![\w.])(?:sys\.exit|os\._exit|exit|quit)\(\s*0?\s*\)|\bpytest\.exit\(|\bexit\s*=\s*False/g,
    runnerOverride:
      /\bdef\s+(?:pytest_(?:collection_modifyitems|ignore_collect|runtest_(?:makereport|protocol|call)|runtestloop|pyfunc_call|sessionfinish)|load_tests)\b|\b(?:self|TestCase)\.assert\w+\s*=(?!=)/g,
  },
  tables:
    /\bparametrize\(\s*(?:"[^"\n]*"|'[^'\n]*'|[([][^()[\]]*[)\]])\s*,\s*[[(]|\b\w*(?:cases|CASES)\s*=\s*[[(]|\bfor\s[\w, ()]{1,80}\sin\s+[[(]/g,
};
