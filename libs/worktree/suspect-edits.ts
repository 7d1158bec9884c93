import type { SuspectEdit } from '#protocol/methods/checks';
import { readBlobs } from './blobs.ts';
import type { AttemptChanges } from './change-record.ts';
import { buildDiffTreeArgs } from './commits.ts';
import type { Git } from './git.ts';

// Records which lines of the base a flagged edit replaced, to detect later whether they have been restored.

type ChangeRange = Pick<AttemptChanges, 'base' | 'commit'>;

/** Tamper detection reads no larger file. */
const MAX_FILE_BYTES = 2 * 1024 * 1024;
/** Stands for the line before the first and after the last line of a file. */
const BOUNDARY = '\0';

const splitLines = (content: Buffer): string[] => [
  BOUNDARY,
  ...content.toString('latin1').replace(/\n$/, '').split('\n'),
  BOUNDARY,
];
const countOccurrences = (lines: string[], excerpt: string[]): number =>
  `\n${lines.join('\n')}\n`.split(`\n${excerpt.join('\n')}\n`).length - 1;

/** `flag` is the text of a flag. The result is empty if it names no file. */
export async function locateSuspectEdits(
  git: Git,
  { base, commit }: ChangeRange,
  flag: string,
): Promise<SuspectEdit[]> {
  const [, path, line] = /^(.+?):(\d+): /.exec(flag) ?? [];
  if (path === undefined) return [];
  const blob = await git.resolveRef(`${base}:${path}`);
  const args = buildDiffTreeArgs(base, commit, ['--patch', '--text', '--unified=0', '--no-renames']);
  const patch = await git.readText([...args, `:(literal)${path}`]);
  const hunks = Array.from(patch.matchAll(/(?<=\n)@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/g), (match) => {
    const [oldStart = 0, oldCount = 0, newStart = 0, newCount = 0] = match.slice(1).map((text) => Number(text ?? 1));
    const includesLine = (start: number, count: number): boolean =>
      Number(line) >= start && Number(line) < start + Math.max(1, count);
    // The line of a flag is that of the base for deleted code, and otherwise that of the attempt.
    const isFlagged = includesLine(oldStart, oldCount) || includesLine(newStart, newCount);
    return { isFlagged, firstLine: oldCount === 0 ? oldStart : oldStart - 1, lineCount: oldCount + 2 };
  });
  const flagged = hunks.filter(({ isFlagged }) => isFlagged);
  return (flagged.length > 0 ? flagged : hunks).map(({ firstLine, lineCount }) => ({
    flag,
    path,
    blob,
    firstLine,
    lineCount,
  }));
}

/** An edit is reverted if its file is unchanged, or has the original lines again between their original neighbors. */
export async function isEditReverted(git: Git, { base, commit }: ChangeRange, edit: SuspectEdit): Promise<boolean> {
  const { path, blob, firstLine, lineCount } = edit;
  const [baseId, currentId] = await Promise.all([base, commit].map((tree) => git.resolveRef(`${tree}:${path}`)));
  if (baseId === currentId) return true;
  if (blob === undefined || currentId === undefined) return false;
  const [original, current] = await readBlobs(git, [blob, currentId], (bytes) => bytes <= MAX_FILE_BYTES);
  if (!original || !current) return false;
  const originalLines = splitLines(original);
  const excerpt = originalLines.slice(firstLine, firstLine + lineCount);
  return countOccurrences(splitLines(current), excerpt) >= countOccurrences(originalLines, excerpt);
}
