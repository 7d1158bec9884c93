import { buildDiffTreeArgs } from './commits.ts';
import type { Git } from './git.ts';

export interface FileLines {
  /** Quoted by git if it contains a control character. */
  path: string;
  /** Each line starts with `+`, `-` or a space. Empty for a binary file, an empty file or a mode change. */
  lines: string[];
  /** The old and new blob ids, which are zeros for a missing file. Undefined if only the mode changed. */
  blobs: [from: string, to: string] | undefined;
}

/** Git treats a larger file as binary, so that a data file is not diffed line by line. */
const BIG_FILE_THRESHOLD = '1m';

/** Parses the output of `diff-tree --patch --no-renames --no-prefix --full-index`. */
export function parseLineChanges(patch: string): FileLines[] {
  const files: FileLines[] = [];
  let isInHunk = false;
  for (const line of patch.split('\n')) {
    const file = files.at(-1);
    if (line.startsWith('diff --git ')) {
      const pathPair = line.slice('diff --git '.length);
      files.push({ path: pathPair.slice(0, (pathPair.length - 1) / 2), lines: [], blobs: undefined });
      isInHunk = false;
    } else if (line.startsWith('@@')) isInHunk = true;
    else if (file && isInHunk && /^[-+ ]/.test(line)) file.lines.push(line);
    else if (file && line.startsWith('index ')) file.blobs = line.split(/ |\.\./).slice(1, 3) as [string, string];
  }
  return files;
}

/** With `withContext`, the result also contains the unchanged lines of each changed file. */
export async function readLineChanges(
  git: Git,
  from: string,
  to: string,
  { withContext = false } = {},
): Promise<FileLines[]> {
  const flags = [
    `--unified=${withContext ? 1_000_000 : 0}`,
    '--no-renames',
    '--no-prefix',
    '--full-index',
    '--no-color',
  ];
  const settings = { 'core.bigFileThreshold': BIG_FILE_THRESHOLD, 'diff.suppressBlankEmpty': 'false' };
  return parseLineChanges(await git.withConfig(settings).readText(buildDiffTreeArgs(from, to, flags)));
}
