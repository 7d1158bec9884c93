import { isTestFile } from './languages/detect-language.ts';

const TEST_DIRECTORY = /(^|\/)([tT]ests?|__tests__|__snapshots__|testdata|testsuite|regress|[\w.]+Tests)\//;
/** `spec` and `t` are also common names for directories of API specifications and translations. */
const SHORT_TEST_DIRECTORY = /(^|\/)(specs?\/.*\.(rb|lua|cr|php|coffee)|x?t\/.*\.(t|pl|pm))$/;
/** Source files of languages without rules. */
export const TEST_CODE_EXTENSION =
  /\.(c|cc|cpp|cxx|h|hpp|m|mm|cs|fs|kt|scala|groovy|clj|swift|dart|php|rb|cr|pl|pm|t|lua|exs?|erl|hs|ml|jl|R|zig|nim)$/;
const TEST_NAME = /(^|\/)test[_-][^/]*$|([_.-](test|spec|unittest)|[a-z](Tests?|Spec|_SUITE))\.\w+$|\.t$/;
const DOCUMENT_NAME =
  /(^|\/)(readme|changelog|changes|news|history|licen[cs]e|copying|authors|contributing|notes|todo)(\.(md|rst|txt))?$/i;
const DOCUMENT_FORMAT = /\.(md|mdx|markdown|rst|adoc|pod|rdoc)$|(^|\/)docs?\/.*\.(txt|png|jpe?g|gif|svg)$/i;
/** Files that may be in a test directory, but hold neither tests nor their data. */
const PROJECT_FILE = /(^|\/)(\.git\w+|\.eslint[^/]*|requirements[^/]*\.txt|go\.(mod|sum)|[^/]*[.-]lock(\.\w+)?)$/;

/** Whether `path` holds tests, their support code or their data, in any language. */
export function isTestPath(path: string): boolean {
  if (DOCUMENT_NAME.test(path) || PROJECT_FILE.test(path)) return false;
  return (
    isTestFile(path) ||
    TEST_DIRECTORY.test(path) ||
    SHORT_TEST_DIRECTORY.test(path) ||
    (TEST_CODE_EXTENSION.test(path) && TEST_NAME.test(path))
  );
}

export function isDocumentPath(path: string): boolean {
  return DOCUMENT_NAME.test(path) || (DOCUMENT_FORMAT.test(path) && !isTestPath(path));
}
