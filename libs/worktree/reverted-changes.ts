import { FleetError } from '#protocol/errors';
import { formatTruncatedList } from '#protocol/text';
import { listChangedEntries } from './commits.ts';
import type { Git } from './git.ts';
import type { KeepPlan } from './keep-plan.ts';
import { type FileLines, readLineChanges } from './line-changes.ts';
import { type MergeLabels, mergeTrees } from './merge.ts';
import { decodePath } from './parse-output.ts';
import { applyEntries, createStableCommit } from './tree-edits.ts';

/** A shorter line, such as `}`, is too common to identify a change. */
const MIN_DISTINCTIVE_LENGTH = 8;
/** Rewriting fewer of the user's changed lines is a normal edit, not a revert. */
const MIN_REPLACED_LINES = 3;

type Hunk = Record<'added' | 'removed', string[]>;

const isDistinctive = (line: string): boolean => line.length >= MIN_DISTINCTIVE_LENGTH;
const splitWords = (line: string): string[] => line.match(/[\p{L}\d_]+/gu) ?? [];

function parseHunks({ lines }: FileLines): Hunk[] {
  const hunks: Hunk[] = [{ added: [], removed: [] }];
  for (const line of lines) {
    const text = line.slice(1).trim();
    if (line.startsWith(' ')) hunks.push({ added: [], removed: [] });
    else if (text !== '') hunks.at(-1)?.[line.startsWith('+') ? 'added' : 'removed'].push(text);
  }
  return hunks.filter(({ added, removed }) => added.length + removed.length > 0);
}

/** Whether `change` reverts one of the user's edits to a file. Moving or rewording an edit is not a revert. */
function isRevert(userChanges: FileLines, change: FileLines, addedContent: Set<string | undefined>): boolean {
  const [oldBlob, newBlob] = userChanges.blobs ?? [];
  if (newBlob && addedContent.has(newBlob)) return false;
  const [userHunks, agentHunks] = [parseHunks(userChanges), parseHunks(change)];
  const isMoved = ({ added, removed }: Hunk): boolean =>
    added.some((line) => isDistinctive(line) && addedContent.has(line) && !removed.includes(line));
  if (change.blobs?.[1] === oldBlob) return userHunks.length === 0 || !userHunks.every(isMoved);

  const removedLines = new Set(agentHunks.flatMap(({ removed }) => removed));
  const addedLines = new Set(agentHunks.flatMap(({ added }) => added));
  const deletedLines = new Set(agentHunks.flatMap(({ added, removed }) => (added.length > 0 ? [] : removed)));
  const newWords = new Set([...addedLines].flatMap(splitWords));
  const isReworded = (line: string): boolean =>
    !deletedLines.has(line) &&
    2 * splitWords(line).filter((word) => newWords.has(word)).length > splitWords(line).length;
  return userHunks.some((hunk) => {
    const { added, removed } = hunk;
    if (isMoved(hunk) || !added.every((line) => removedLines.has(line))) return false;
    if (removed.length > 0 && removed.every((line) => addedLines.has(line)))
      return added.length > 0 || removed.some(isDistinctive);
    return (removed.length === 0 || added.length >= MIN_REPLACED_LINES) && !added.some(isReworded);
  });
}

/** Returns the files in which the diff from `from` to `to` reverts the user's uncommitted changes in `base`. */
export async function findRevertedFiles(
  git: Git,
  { base }: Pick<KeepPlan, 'base'>,
  from: string,
  to: string,
): Promise<string[]> {
  if (base.head === base.commit) return [];
  const userPaths = new Set((await listChangedEntries(git, base.head, base.commit)).map(({ path }) => path));
  if (!(await listChangedEntries(git, from, to)).some(({ path }) => userPaths.has(path))) return [];
  const [userChanges, changes] = await Promise.all([
    readLineChanges(git, base.head, base.commit, { withContext: true }),
    readLineChanges(git, from, to, { withContext: true }),
  ]);
  const addedContent = new Set(
    changes.flatMap((file) => [file.blobs?.[1].replace(/^0+$/, ''), ...parseHunks(file).flatMap(({ added }) => added)]),
  );
  const byPath = new Map(userChanges.map((file) => [file.path, file]));
  return changes.flatMap((change) => {
    const userChange = byPath.get(change.path);
    return userChange && isRevert(userChange, change, addedContent) ? change.path : [];
  });
}

/**
 * Throws unless `plan.mine` is set. An accidental `git checkout .` looks the same as an intended revert, so the user
 * must decide.
 */
export async function assertNoRevertedChanges(git: Git, plan: KeepPlan, from: string, to: string): Promise<void> {
  const files = plan.mine ? [] : await findRevertedFiles(git, plan, from, to);
  if (files.length === 0) return;
  throw new FleetError(
    'conflict',
    `${plan.name} has undone your own changes to ${formatTruncatedList(files)}`,
    'Nothing was changed. Add --keep-mine to apply its changes and preserve yours, or --drop-mine to accept the revert.',
  );
}

/** Returns a snapshot with the user's changes to `files` restored, and the files that then contain conflict markers. */
export async function restoreRevertedChanges(
  git: Git,
  { base, snapshot }: KeepPlan,
  files: string[],
  labels: MergeLabels,
): Promise<{ snapshot: string; conflicts: string[] }> {
  const merged = await mergeTrees(git, { base: base.head, ours: base.commit, theirs: snapshot }, labels);
  const selectedFiles = new Set(files);
  const entries = await listChangedEntries(git, snapshot, merged.tree);
  // A name with a control character is quoted in `files`.
  const restored = entries.filter(
    ({ path }) => selectedFiles.has(decodePath(path)) || /[\p{Cc}"\\]/u.test(decodePath(path)),
  );
  const tree = await applyEntries(git, snapshot, restored);
  return {
    snapshot: await createStableCommit(git, tree, [snapshot], 'With the changes that it had undone'),
    conflicts: merged.conflicts.filter((path) => selectedFiles.has(path)),
  };
}
