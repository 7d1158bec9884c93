import type { SourceFile, Span, Syntax } from './source-file.ts';

export type MarkerKind = 'skip' | 'focus' | 'retry' | 'expectedFailure' | 'exit' | 'runnerOverride';

export interface Declaration extends Span {
  name: string;
}

/** Describes how tests are written in one language. Every pattern, except those for paths, has the `g` flag. */
export interface Language extends Syntax {
  files: RegExp;
  /** Paths of tests and of their support code. */
  testFiles: RegExp;
  /** Paths in which the common test runners discover tests. */
  discoveredFiles: RegExp;
  findTests(source: SourceFile): Declaration[];
  /** Matches a named function. The first matching group is the name. */
  functions: RegExp;
  assertions: RegExp;
  /** Matches a statement that fails the test. Together with its enclosing `if`, it counts as an assertion. */
  failures: RegExp;
  /** Matches the start of an exception handler that catches a failed assertion. */
  handlers?: RegExp;
  markers: Partial<Record<MarkerKind, RegExp>>;
  /** Matches a table of test cases, up to and including its opening bracket. */
  tables?: RegExp;
  /** Matches a test case that is declared on its own. The first group, if present, is a repeat count. */
  cases?: RegExp;
}

export const SLASH_COMMENT = String.raw`(\/\/.*|\/\*[^]*?(?:\*\/|$))`;

/**
 * Returns a pattern for a string literal. It ends at the end of the line at the latest, which limits the effect of an
 * unbalanced quote.
 */
export const buildStringPattern = (quote: string): string =>
  String.raw`${quote}[^${quote}\\\n]*(?:\\[^][^${quote}\\\n]*)*${quote}?`;

export const joinPatterns = (...patterns: (string | RegExp)[]): RegExp =>
  new RegExp(patterns.map((pattern) => (typeof pattern === 'string' ? pattern : pattern.source)).join('|'), 'g');

/** Returns the offset of the first decorator, annotation or attribute above the declaration at `offset`. */
function findDecoratorStart(source: SourceFile, offset: number): number {
  let start = source.findLineStart(offset, '\n{};');
  for (let lineStart = start; source.code[lineStart - 1] === '\n';) {
    const lineEnd = lineStart;
    lineStart = source.findLineStart(lineEnd - 1);
    // Comments are blank in `source.code`.
    const line = source.code.slice(lineStart, lineEnd).trim();
    // `@test` starts the previous test of a Bats file.
    if (/^(@(?!test\s)|#\[)/.test(line)) start = lineStart;
    else if (line !== '') break;
  }
  return start;
}

/** Returns the declarations that match `pattern`. Each span includes the body. */
export function findDeclarations(source: SourceFile, pattern: RegExp): Declaration[] {
  return source.findMatches(pattern).map((match) => {
    const lineEnd = source.findStatementEnd(match.index);
    const block = source.findBlockAfter(match.index);
    // A body on the header's line creates no block, so the next block then belongs to another declaration.
    const isOwn = block && (block.start <= lineEnd || source.code[block.start] === '{');
    const name = match.slice(1).find(Boolean) ?? '';
    return { name, start: findDecoratorStart(source, match.index), end: isOwn ? block.end : lineEnd };
  });
}

/** Returns the functions that match `pattern` and have `annotation`, such as `@Test`. */
export function findAnnotatedFunctions(source: SourceFile, pattern: RegExp, annotation: RegExp): Declaration[] {
  const getHeader = ({ name, start, end }: Declaration): string =>
    source.code.slice(start, end).split(`${name}(`)[0] ?? '';
  return findDeclarations(source, pattern).filter((declaration) => annotation.test(getHeader(declaration)));
}
