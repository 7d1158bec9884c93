import { NAME_SEPARATOR, type TestResult } from '#arbiter/test-results';
import { classifyFailure, classifyMessage, type FailureKind } from './failure-kind.ts';

/** How a runner's default reporter introduces each failed test. */
interface SummaryFormat {
  /** The capture groups are the parts of the test's name. The description of the failure follows the match. */
  heading: RegExp;
  /** Replaces the classification by the name of the exception. */
  classify?: (detail: string) => FailureKind;
  /** Returns the part of the output that has the headings. */
  selectSection?: (output: string) => string;
}

const FORMATS: SummaryFormat[] = [
  // Vitest. Consecutive headings share one description. With colors, Jest prints the same prefix for a file.
  { heading: /^ FAIL {2,3}(\S.* [>[] .*)$/gm },
  // Jest, which repeats its failures after a long run.
  {
    heading: /^ {2}● (?!Console$)(.+)$/gm,
    selectSection: (output) => output.split(/^Summary of all failing tests$/m).at(-1) ?? '',
  },
  // The spec reporter of node:test, the default from Node 23.
  {
    heading: /^✖ (.+) \([\d.]+ms\)$/gm,
    selectSection: (output) =>
      output
        .split(/^✖ failing tests:$/m)
        .slice(1)
        .join('\n'),
  },
  // Mocha.
  {
    heading: /^ {2}\d+\) (?:(.+)\n(?: {5,}.*[^:\n]\n){0,8} {5,})?(.+):$/gm,
    selectSection: (output) =>
      output
        .split(/^ {2}\d+ failing$/m)
        .slice(1)
        .join('\n'),
  },
  // pytest's short summary.
  { heading: /^(?:FAILED|ERROR) ([^\s:]+\.py(?:::\S+)?)(?: - )?/gm },
  // unittest.
  { heading: /^(?:FAIL|ERROR): (\w+) \([\w.]+\).*\n(?:.*\n)?-{70}\nTraceback.*\n(?: .*\n){1,200}/gm },
  // `go test`.
  {
    heading: /^ *--- FAIL: (\S+) \([\d.]+s\)$(?!\n +--- FAIL: \1\/)/gm,
    classify: (detail) => (detail.startsWith('panic: ') ? 'threw' : classifyMessage(detail)),
  },
  // `cargo test`. An assertion with a custom message reads like any other panic.
  {
    heading: /^---- (\S+) stdout ----$/gm,
    classify: (detail) => (/^assertion /m.test(detail) ? 'failed' : 'threw'),
  },
  // Perl's Test::More. A test without a name is identified by its file and line.
  {
    heading: /^ *# {3}Failed test (?:'(?!use |require |\S+->can\()(.+)'|at (\S+) (line \d+)\.)$/gm,
    classify: classifyMessage,
  },
];

/** Longer lines are data, and would make the patterns slow. */
const LONG_LINE = /^(.{1000}).+$/gm;

/** Returns the failed tests that a runner's default reporter lists in `output`. */
export function parseFailureSummaries(output: string): TestResult[] {
  const text = output.replace(LONG_LINE, '$1');
  return FORMATS.flatMap(({ heading, classify, selectSection }) => {
    const section = selectSection?.(text) ?? text;
    const matches = [...section.matchAll(heading)];
    const results: TestResult[] = [];
    let [end, detail] = [section.length, ''];
    for (const match of matches.reverse()) {
      detail = section.slice(match.index + match[0].length, end).trim() || detail;
      end = match.index;
      const name = match
        .slice(1)
        .filter(Boolean)
        .join(NAME_SEPARATOR)
        .replace(/ › |::/g, NAME_SEPARATOR);
      results.push({ name, status: classify?.(detail) ?? classifyFailure(detail, 'error') });
    }
    return results.reverse();
  });
}

/** For a test script without a runner: returns its uncaught assertion error, named after the file that threw it. */
export function parseUncaughtAssertion(output: string): TestResult[] {
  const text = output.replace(LONG_LINE, '$1');
  const start = text.search(/^AssertionError\b/m);
  if (start === -1 || classifyFailure(text.slice(start), 'error') !== 'failed') return [];
  const nodeFrame = /^ +at (?:.* \()?(?!node:)([^\s(:]+):\d+:\d+/m.exec(text.slice(start));
  const pythonFrame = [...text.slice(0, start).matchAll(/^ {2}File "(.+)", line \d+/gm)].at(-1);
  const name = (nodeFrame ?? pythonFrame)?.[1];
  return name === undefined ? [] : [{ name, status: 'failed' }];
}
