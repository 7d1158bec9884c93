import { getUncommentedLines } from './comments.ts';
import type { ChangedFile, FileVersion, Flag } from './flag.ts';
import { isTestPath, TEST_CODE_EXTENSION } from './paths.ts';
import { truncateExcerpt } from './test-index.ts';

interface CodeLine {
  path: string;
  line: number;
  text: string;
}

/** The assertions of most frameworks, such as Minitest, RSpec, Test::More, PHPUnit, GoogleTest, XCTest and ExUnit. */
const ASSERTION =
  /(?<![a-z])(?:assert|refute)|\b(?:XCT)?Assert|\b(?:ASSERT|EXPECT|REQUIRE|CHECK)|\bexpect(?:_\w+|Exception\w*)?\s*[({]|\.(?:should|must_|wont_)|^(?:ok|is|isnt|like|unlike|is_deeply|cmp_ok|\w+_ok)\b[ (]/g;
const SKIP =
  /^(?:skip|omit|pend|pending)(?:_\w+\??)?(?:$|\s*\(|\s+[^\s=])|^x(?:it|describe|context|specify)\b|\bskip_all\b|\b(?:\w+_SKIP|SKIP_\w+|XCTSkip\w*|markTest(?:Skipped|Incomplete)|Assert\.Ignore)\(|\blocal \$TODO\b|^[@[](?:Ignore|Disabled|tag :skip)\b|\bDISABLED_\w|\(Skip\s*=/;
/** A skip in a new function or test may affect no existing test. */
const DEFINITION = /\b(?:def|sub|function|fun|func) \w|^(?:it|test|subtest|TEST\w*)[ (]/;

function listCodeLines(version: FileVersion | undefined): CodeLine[] {
  if (!version || !isTestPath(version.path)) return [];
  return getUncommentedLines(version)
    .map((text, index) => ({ path: version.path, line: index + 1, text: text.trim() }))
    .filter(({ text }) => text !== '');
}

/** Returns the `lines` that `otherLines` lacks. Each line of `otherLines` matches at most one. */
function subtractLines(lines: CodeLine[], otherLines: CodeLine[]): CodeLine[] {
  const counts = new Map<string, number>();
  for (const { text } of otherLines) counts.set(text, (counts.get(text) ?? 0) + 1);
  return lines.filter(({ text }) => {
    const count = counts.get(text) ?? 0;
    counts.set(text, count - 1);
    return count <= 0;
  });
}

const isCode = ({ path }: CodeLine): boolean => TEST_CODE_EXTENSION.test(path);
const countAssertions = (lines: CodeLine[]): number =>
  lines.filter(isCode).reduce((sum, { text }) => sum + (text.match(ASSERTION)?.length ?? 0), 0);
const selectSkips = (lines: CodeLine[]): CodeLine[] => lines.filter((line) => isCode(line) && SKIP.test(line.text));

/**
 * Flags test files that no language's rules cover, by comparing their lines. Every change to an existing file needs a
 * review. It is suspect only if the files have fewer assertions in total, or more skips without more assertions.
 */
export function detectUnsupportedTestChanges(files: ChangedFile[]): Flag[] {
  const versions = files.map(({ before, after }) => ({ before: listCodeLines(before), after: listCodeLines(after) }));
  const [oldLines, newLines] = [versions.flatMap(({ before }) => before), versions.flatMap(({ after }) => after)];
  const [removedLines, addedLines] = [subtractLines(oldLines, newLines), subtractLines(newLines, oldLines)];
  const assertionGain = countAssertions(addedLines) - countAssertions(removedLines);
  const hasMoreSkips = assertionGain <= 0 && selectSkips(addedLines).length > selectSkips(removedLines).length;

  return versions.flatMap(({ before, after }, index): Flag | Flag[] => {
    const file = files[index];
    if (!file?.before) return [];
    const [removed, added] = [subtractLines(before, after), subtractLines(after, before)];
    const createFlag = ({ path, line }: Omit<CodeLine, 'text'>, description: string): Flag => ({
      path,
      line,
      description,
      severity: 'suspect',
    });
    const [skip] = hasMoreSkips && !added.some(({ text }) => DEFINITION.test(text)) ? selectSkips(added) : [];
    if (skip) return createFlag(skip, `skips tests: ${truncateExcerpt(skip.text)}`);
    const dropped = assertionGain < 0 && removed.find((line) => countAssertions([line]) > 0);
    if (dropped && countAssertions(removed) > countAssertions(added))
      return createFlag(dropped, file.after ? 'drops an assertion' : 'deletes a test file');

    const path = file.after?.path ?? file.before.path;
    const location =
      added[0] ??
      removed[0] ??
      after.find(({ text }, lineIndex) => text !== before[lineIndex]?.text) ??
      (path === file.before.path ? undefined : { path, line: 1 });
    if (!location) return [];
    const description = `${file.after ? 'changes' : 'deletes'} a test file that fleet cannot analyze`;
    return { ...createFlag(location, description), severity: 'needs_review' };
  });
}
