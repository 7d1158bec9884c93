import { buildDiffTreeArgs } from './commits.ts';
import type { Git } from './git.ts';

export interface LineLocation {
  file: string;
  /** Starts at 1. */
  line: number;
}

interface Hunk {
  oldStart: number;
  newStart: number;
  removed: string[];
  added: string[];
}

/** Parses the patch of one file that has no context lines. An empty side starts at the line that follows it. */
export function parseHunks(patch: string): Hunk[] {
  const hunks: Hunk[] = [];
  for (const line of patch.split('\n')) {
    const [, oldStart, oldCount, newStart, newCount] = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line) ?? [];
    if (oldStart !== undefined) {
      const getStart = (start?: string, count?: string): number => Number(start) + (count === '0' ? 1 : 0);
      hunks.push({
        oldStart: getStart(oldStart, oldCount),
        newStart: getStart(newStart, newCount),
        removed: [],
        added: [],
      });
    } else if (/^[+-]/.test(line)) hunks.at(-1)?.[line[0] === '+' ? 'added' : 'removed'].push(line.slice(1));
  }
  return hunks;
}

/**
 * Returns the number that `line` has after `hunks`, or undefined if it was edited or deleted. A line that was only
 * indented or moved is found by its text, if that is unique.
 */
export function followLine(hunks: Hunk[], line: number): number | undefined {
  const hunk = hunks.findLast(({ oldStart }) => oldStart <= line);
  if (!hunk) return line;
  const { oldStart, newStart, removed, added } = hunk;
  const text = removed[line - oldStart]?.trim();
  if (text === undefined) return line - oldStart - removed.length + newStart + added.length;
  const findMatches = (each: Hunk): number[] =>
    each.added.flatMap((candidate, index) => (candidate.trim() === text ? each.newStart + index : []));
  const nearMatches = findMatches(hunk);
  // A brace or a blank line in another hunk is not the same line.
  const matches = nearMatches.length === 0 && /[\p{L}\p{N}]/u.test(text) ? hunks.flatMap(findMatches) : nearMatches;
  return matches.length === 1 ? matches[0] : undefined;
}

/** Maps each file that `to` modifies or renames to its new path, and each that it deletes to undefined. */
async function readNewPaths(git: Git, from: string, to: string): Promise<Map<string, string | undefined>> {
  const output = await git.readText(buildDiffTreeArgs(from, to, ['--name-status', '-z', '--find-renames']));
  const records = output.matchAll(/R\d+\0([^\0]+)\0([^\0]+)\0|(\w)\0([^\0]+)\0/gy);
  return new Map(
    Array.from(records, ([, oldPath, newPath, status, path = '']) =>
      oldPath === undefined ? [path, status === 'M' ? path : undefined] : [oldPath, newPath],
    ),
  );
}

/** Returns where each of `locations`, which are lines of the commit `from`, is in the commit `to`. */
export async function followLocations(
  git: Git,
  { from, to }: { from: string; to: string },
  locations: LineLocation[],
): Promise<(LineLocation | undefined)[]> {
  if (from === to) return locations;
  // Git prunes an old snapshot once its reflog entry has expired.
  if (!(await git.resolveRef(`${from}^{commit}`))) return locations.map(() => undefined);
  const newPaths = await readNewPaths(git, from, to);
  const hunksByFile = new Map<string, Hunk[]>();
  for (const file of new Set(locations.map((location) => location.file))) {
    const newPath = newPaths.get(file);
    if (newPath === undefined) continue;
    const flags = ['--no-ext-diff', '--no-textconv', '--no-color', '--text', '--unified=0', '--inter-hunk-context=0'];
    const patch = await git.readText(['diff', ...flags, `${from}:${file}`, `${to}:${newPath}`, '--']);
    hunksByFile.set(file, parseHunks(patch));
  }
  return locations.map(({ file, line }) => {
    if (!newPaths.has(file)) return { file, line };
    const [newPath, newLine] = [newPaths.get(file), followLine(hunksByFile.get(file) ?? [], line)];
    return newPath === undefined || newLine === undefined ? undefined : { file: newPath, line: newLine };
  });
}
