import { findMissingResource } from '#arbiter/check-obstacle';
import { isTestPath } from '#tamper-detection/test-edits';

export type FailureKind = 'failed' | 'threw' | 'error';

/** An exception is named within the first lines of its description. */
export const MAX_DETAIL_LENGTH = 4096;
/** A name or a parameter that does not exist. An assertion such as `assert.throws` may wrap this error. */
const MISSING_SYMBOL =
  /is not a (?:function|constructor)|is not defined|(?<!'NoneType' object )has no attribute|does not have the attribute|Cannot find (?:module|package)|does not provide an export|Failed to (?:load url|resolve import)|No module named|cannot import name|unexpected keyword argument|positional argument|undefined (?:method|local variable)|uninitialized constant|wrong number of arguments|Call to undefined|Class "\S+" not found|NoSuch(?:Method|Field)|NoClassDefFound|ClassNotFound/;
/** In the test's own code, this is how JavaScript reports the use of a missing export. */
const UNDEFINED_VALUE = /^TypeError\b.*\b(?:undefined|is not iterable)\b/;
const STACK_FRAME = /([^\s(]{1,500}\.[cm]?[jt]sx?):\d+:\d+/;
const ASSERTION_LINE =
  /^(?:[\w.$:]{0,200}(?:Assertion|ComparisonFailure|ExpectationNotMet|ExpectationFailed)|assert\b|(?:Error: )?(?:expect[(.]|Snapshot )|Failed: DID NOT)/;
const EXCEPTION_LINE = /^[\w.$:]{0,200}(?:Error|Exception)\b(?! \[ERR_TEST_FAILURE)/;

/** For a runner that reports an unreachable service like a failed assertion, as Go does with `t.Fatal(err)`. */
export const classifyMessage = (detail: string): FailureKind =>
  findMissingResource(detail.slice(0, MAX_DETAIL_LENGTH)) === undefined ? 'failed' : 'threw';

/**
 * Classifies a failure by the first line of `detail` that names an assertion or another exception. Returns `fallback`
 * if no line does.
 */
export function classifyFailure(detail: string, fallback: FailureKind): FailureKind {
  const lines = detail
    .slice(0, MAX_DETAIL_LENGTH)
    .split('\n')
    .map((line) => line.trim().replace(/^cause: /, ''))
    .filter((line) => !/^>? ?\d+ ?\|/.test(line));
  const index = lines.findIndex((line) => ASSERTION_LINE.test(line) || EXCEPTION_LINE.test(line));
  const description = lines.slice(Math.max(0, index));
  const message = description.slice(0, 8).join('\n');
  if (MISSING_SYMBOL.test(message)) return 'error';
  if (index === -1) return fallback;
  if (ASSERTION_LINE.test(message)) return 'failed';
  if (!UNDEFINED_VALUE.test(message.replace(/^TypeError\n/, 'TypeError: '))) return 'threw';
  const path = STACK_FRAME.exec(description.join('\n'))?.[1];
  return path === undefined || isTestPath(path) ? 'error' : 'threw';
}
