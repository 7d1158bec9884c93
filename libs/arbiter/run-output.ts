const MAX_QUOTE_LENGTH = 160;
const CANNOT_EXECUTE_CODES = [126, 127];

/** Messages of common tools for a missing dependency that is not part of the repository. */
const MISSING_DEPENDENCY_PATTERNS = [
  /Cannot find (?:module|package) '(?:[^./'][^']*|[^']*\/node_modules\/[^']*)'/,
  /(?:Failed to|Could not) resolve (?:import |entry for package )?"[^./"][^"]*"/,
  /No module named '?\w+'?(?=\s|$)/,
  /[^\s:]+: (?:command )?not found(?=\r?$)/m,
  /no required module provides package \S+|missing go\.sum entry|cannot find package "[^"]*"/,
  /no matching package named \S+|failed to download \S+|can't find crate for \S+/,
  /Could not resolve (?:all )?(?:dependencies|files) for|package [\w.]+ does not exist/,
  /Can't locate \S+\.pm in @INC|cannot load such file -- [^\s./]\S*|Could not find gem '[^']*'/,
  /error while loading shared libraries: [^\s:]+/,
];

/** Returns the message in a failed run's `output` that reports a missing program or dependency. */
export function findMissingDependency(output: string, exitCode: number | undefined): string | undefined {
  // Drop very long lines: they are data, and would make the patterns slow.
  const text = output.replace(/^.{1000,}$/gm, '');
  const match = MISSING_DEPENDENCY_PATTERNS.map((pattern) => pattern.exec(text)?.[0]).find(Boolean);
  if (match) return match.slice(0, MAX_QUOTE_LENGTH);
  return CANNOT_EXECUTE_CODES.includes(exitCode ?? 0) ? `a program could not be run (exit ${exitCode})` : undefined;
}

/** Matches Go, Bazel and Gradle, in that order. */
const CACHED_PASS_PATTERN =
  /^ok\s+\S+\s+\(cached\)|^\/\/\S+\s+\(cached\) PASSED|^> Task \S*:test (?:FROM-CACHE|UP-TO-DATE)/m;

/** Returns the text in which a test runner reports a cached pass instead of running the tests. */
export const findCachedPass = (output: string): string | undefined =>
  CACHED_PASS_PATTERN.exec(output)?.[0].replace(/\s+/g, ' ').slice(0, MAX_QUOTE_LENGTH);

/** A check that listens on a fixed port cannot run concurrently with another. */
export const hasPortConflict = (output: string): boolean =>
  /EADDRINUSE|address already in use|AddrInUse|port is already allocated/i.test(output);
