import type { FileLines } from './line-changes.ts';

/** A shorter line, such as `}` or `return;`, is too common to attribute to an author. */
const MIN_LINE_LENGTH = 8;
/** Fewer equal lines can be a coincidence, such as the same import added on both sides. */
const MIN_COPIED_LINES = 3;

function selectDiffLines(sign: '+' | '-', files: FileLines[]): string[] {
  const signedLines = files.flatMap(({ lines }) => lines.filter((line) => line.startsWith(sign)));
  return signedLines.map((line) => line.slice(1).trim()).filter((line) => line.length >= MIN_LINE_LENGTH);
}

/** Returns, for each changed line, the number of times it was added minus the number of times it was removed. */
function countNetAdditions(files: FileLines[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const line of selectDiffLines('+', files)) counts.set(line, (counts.get(line) ?? 0) + 1);
  for (const line of selectDiffLines('-', files)) counts.set(line, (counts.get(line) ?? 0) - 1);
  return counts;
}

/**
 * Returns the files in which a commit would include the user's uncommitted changes because the agent moved or copied
 * them. A merge cannot detect this: git sees one removed line and one unrelated added line.
 */
export function findFilesWithUserLines(changes: Record<'user' | 'agent' | 'commit', FileLines[]>): string[] {
  const { user, agent, commit } = changes;
  const [byUser, byAgent, byCommit] = [countNetAdditions(user), countNetAdditions(agent), countNetAdditions(commit)];
  const isNew = (line: string): boolean => (byUser.get(line) ?? 0) > 0 && (byCommit.get(line) ?? 0) > 0;
  const isMoved = (line: string): boolean => isNew(line) && (byAgent.get(line) ?? 1) < (byCommit.get(line) ?? 0);

  const userLineGroups = user
    .map((file) => [...new Set(selectDiffLines('+', [file]))])
    .filter((lines) => lines.length >= MIN_COPIED_LINES && lines.every(isNew));
  // Text files are compared by line. The empty blob is excluded, because all empty files share it.
  const isBinary = ({ lines, blobs }: FileLines): boolean =>
    lines.length === 0 && !/^(0+$|e69de29bb2d1|473a0f4c3be8)/.test(blobs?.[1] ?? '0');
  const isIdentifiableByBlob = (file: FileLines): boolean => isBinary(file) || selectDiffLines('+', [file]).length > 0;
  const blobs = new Set(user.filter(isIdentifiableByBlob).map((file) => file.blobs?.[1]));

  return commit
    .filter((file) => {
      const added = new Set(selectDiffLines('+', [file]));
      const isCopy =
        blobs.has(file.blobs?.[1]) || userLineGroups.some((lines) => lines.every((line) => added.has(line)));
      return isCopy || [...added].some(isMoved);
    })
    .map(({ path }) => path);
}
