import { createHash } from 'node:crypto';
import { type ChangedLines, MAX_CHANGED_FILES, MAX_CHANGED_LINES } from '#protocol/methods/cleanup';
import type { Git } from './git.ts';
import { type FileLines, readLineChanges } from './line-changes.ts';
import { listChangedFiles } from './tree-edits.ts';

type ChangedFileLines = ChangedLines['files'][number];
/** `marks` is the wire name of a file's line numbers and their keys. */
type LineKeys = ChangedFileLines['marks'];

const hashLineKey = (text: string): string => createHash('sha1').update(text).digest('base64').slice(0, 8);

/**
 * Returns a key for each line that the change replaces and for each position where it inserts. Two fans rarely have the
 * same base, so a line is identified by its text. A duplicate line is identified by the nearest unique line above it
 * and the distance from that line.
 */
export function computeLineKeys({ lines }: Pick<FileLines, 'lines'>): LineKeys {
  const counts = new Map<string, number>();
  for (const line of lines) if (line[0] !== '+') counts.set(line.slice(1), (counts.get(line.slice(1)) ?? 0) + 1);
  const keys: LineKeys = [];
  let [lineNumber, anchor, distance, previous] = [0, '', 0, ' '];
  const addKey = (position: 'line' | 'after'): void =>
    void keys.push([Math.max(lineNumber, 1), hashLineKey(`${position} ${distance} ${anchor}`)]);
  for (const line of lines) {
    const [sign = ' ', text] = [line[0], line.slice(1)];
    // An insertion, or a position inside a replaced range, where another attempt's insertion would conflict.
    if ((sign === '+' && previous === ' ') || (sign === '-' && previous === '-')) addKey('after');
    previous = sign;
    if (sign === '+') continue;
    lineNumber++;
    if (counts.get(text) === 1) [anchor, distance] = [line.replace(/^./, '>'), 0];
    else distance++;
    if (sign === '-') addKey('line');
  }
  return keys;
}

export async function readChangedLines(git: Git, base: string, snapshot: string): Promise<ChangedFileLines[]> {
  const paths = await listChangedFiles(git, base, snapshot);
  if (paths.length > MAX_CHANGED_FILES) {
    return paths.slice(0, MAX_CHANGED_FILES).map((path) => ({ path, isWhole: true, marks: [] }));
  }
  const files = (await readLineChanges(git, base, snapshot, { withContext: true })).filter(({ blobs }) => blobs);
  return files.slice(0, MAX_CHANGED_FILES).map((file) => {
    const keys = computeLineKeys(file);
    const isWhole = keys.length === 0 || keys.length > MAX_CHANGED_LINES || /^0+$/.test(file.blobs?.[1] ?? '');
    return { path: file.path, isWhole, marks: isWhole ? [] : keys };
  });
}

/** Returns the root commit, which is the same in all clones of a repository. */
export function getRepositoryId(git: Git, head: string): Promise<string> {
  return git.readShortText(['rev-list', '--first-parent', '--max-parents=0', '--max-count=1', head, '--']);
}
