import type { FormerBase, AttemptHistory } from './attempt-history.ts';
import type { BaseCommits } from './base.ts';
import type { Ambiguity } from './change-record.ts';
import { buildDiffTreeArgs, getEmptyTree } from './commits.ts';
import type { Git } from './git.ts';
import { type FileLines, readLineChanges } from './line-changes.ts';
import { joinWithNewline, parsePaths, decodePath } from './parse-output.ts';
import { createStableCommit, deriveCommit, listChangedFiles, mergePreferringOurs } from './tree-edits.ts';
import { findRevertedFiles } from './reverted-changes.ts';

/** The state that an attempt would have if the agent had only moved between upstream commits and edited nothing. */
export interface AttemptBase {
  /** The upstream commit on which a branch with the attempt's changes can start. */
  head: string;
  /** The merge of all upstream commits that the files contain, also as cherry-picks. */
  committed: string;
  /** `committed` plus the user's uncommitted changes at the start of the fan. */
  base: string;
  ambiguities: Ambiguity[];
}

interface Candidate {
  head: string;
  committed: string;
  /** Files in which the agent's edits cannot be separated from upstream's. */
  ambiguousFiles: string[];
  /** The commits of the candidates that were rejected in favor of this one. */
  rejected: string[];
}

async function mergeUpstream(git: Git, commits: string[]): Promise<Candidate> {
  const distinct = [...new Set(commits)];
  const independentCommits =
    distinct.length > 1 ? await git.readShortText(['merge-base', '--independent', ...distinct]) : distinct.join();
  const [head = '', ...others] = distinct.filter((commit) => independentCommits.includes(commit));
  const candidate: Candidate = { head, committed: head, ambiguousFiles: [], rejected: [] };
  for (const theirs of others) {
    const ours = candidate.committed;
    const base = (await git.queryText(['merge-base', ours, theirs])) ?? (await getEmptyTree(git));
    const { tree, conflicts } = await mergePreferringOurs(git, { base, ours, theirs });
    candidate.committed = await createStableCommit(git, tree, [ours, theirs], 'Upstream commits of an attempt');
    candidate.ambiguousFiles.push(...conflicts);
  }
  return candidate;
}

/** Returns a distance for each file that differs: its number of changed lines plus 1, or 1 if `snapshot` deletes it. */
async function measureDistances(git: Git, commit: string, snapshot: string): Promise<Map<string, number>> {
  const output = await git.readText(buildDiffTreeArgs(commit, snapshot, ['--raw', '--numstat', '-z', '--no-renames']));
  const deleted = new Set(Array.from(output.matchAll(/(?<=^|\0):\d+ 000000 [^\0]+\0([^\0]+)/g), ([, path]) => path));
  const records = output.matchAll(/(?<=\0)(\d+|-)\t(\d+|-)\t([^\0]+)/g);
  return new Map(
    Array.from(records, ([, added, removed, path = '']) => [
      path,
      deleted.has(path) ? 1 : 1 + (Number(added) || 0) + (Number(removed) || 0),
    ]),
  );
}

/**
 * Chooses between `current` and `former`. Ancestry does not show whether the files still have the content of a former
 * base, because the reflog has the same entry for `reset --soft` and `reset --hard`. Each file that differs between the
 * candidates therefore counts for the one that is nearer to `snapshot`.
 */
async function chooseCandidate(git: Git, current: Candidate, former: FormerBase, snapshot: string): Promise<Candidate> {
  const { commits, operation, isCarried } = former;
  const other = await mergeUpstream(git, operation === 'reset' ? commits : [...commits, current.committed]);
  const files = await listChangedFiles(git, current.committed, other.committed);
  if (files.length === 0) return current;
  other.ambiguousFiles.push(...current.ambiguousFiles);
  if (operation === 'amend' && isCarried) return { ...other, rejected: current.rejected };

  const [toCurrent, toOther] = await Promise.all([
    measureDistances(git, current.committed, snapshot),
    measureDistances(git, other.committed, snapshot),
  ]);
  const votes = files.map((file) => Math.sign((toCurrent.get(file) ?? 0) - (toOther.get(file) ?? 0)));
  const isChosen = isCarried
    ? votes.some((vote) => vote >= 0)
    : votes.includes(1) && votes.reduce((sum, vote) => sum + vote) >= 0;
  const [chosen, rejected] = isChosen ? [other, current] : [current, other];
  return { ...chosen, rejected: [...current.rejected, rejected.committed] };
}

/** Returns those of `files` in which the diff from `base` to `snapshot` repeats an uncommitted change of the user. */
async function findUncommittedLines(
  git: Git,
  files: string[],
  { start, base, snapshot }: { start: BaseCommits; base: string; snapshot: string },
): Promise<string[]> {
  if (files.length === 0) return [];
  const [userChanges, attemptChanges] = await Promise.all([
    readLineChanges(git, start.head, start.commit),
    readLineChanges(git, base, snapshot),
  ]);
  const listLines = (changes: FileLines[], file: string): string[] =>
    changes.find(({ path }) => path === file)?.lines.filter((line) => /^\+.*\S/.test(line)) ?? [];
  return files.filter((file) => {
    const userLines = new Set(listLines(userChanges, file));
    return userLines.size === 0 || listLines(attemptChanges, file).some((line) => userLines.has(line));
  });
}

async function listFilesOfCommits(git: Git, commits: string[]): Promise<string[]> {
  if (commits.length === 0) return [];
  const command = ['diff-tree', '--stdin', '-r', '-m', '-z', '--name-only', '--no-commit-id'];
  return parsePaths(await git.run(command, { input: joinWithNewline(commits) })).map(decodePath);
}

/** A cherry-pick that conflicts with `base` depends on the agent's edits, so it is skipped and counts as the agent's. */
async function applyCherryPicks(git: Git, base: string, cherryPicks: string[]): Promise<string> {
  let ours = base;
  for (const theirs of cherryPicks) {
    const { tree, conflicts } = await mergePreferringOurs(git, { base: `${theirs}^`, ours, theirs });
    if (conflicts.length === 0) ours = await deriveCommit(git, ours, tree, 'A cherry-picked upstream commit');
  }
  return ours;
}

/** `start` is the fan's base. An ambiguity in the result matters only for files that the attempt changes. */
export async function findAttemptBase(
  git: Git,
  { start, snapshot, history }: { start: BaseCommits; snapshot: string; history: AttemptHistory },
): Promise<AttemptBase> {
  let candidate = await mergeUpstream(git, history.upstream);
  for (const former of history.formerBases) {
    if (former.commits.join() !== candidate.committed)
      candidate = await chooseCandidate(git, candidate, former, snapshot);
  }
  const { head } = candidate;
  const committed = await applyCherryPicks(git, candidate.committed, history.cherryPicks);
  const files = [...candidate.ambiguousFiles, ...(await listFilesOfCommits(git, history.interleaved))];
  // Lines of the attempt that match a rejected candidate may also come from upstream.
  for (const rejected of new Set(candidate.rejected)) {
    files.push(
      ...(await findRevertedFiles(git, { base: { head: rejected, commit: candidate.committed } }, committed, snapshot)),
    );
  }
  const ambiguities: Ambiguity[] = [{ source: 'upstream', files }];
  if (committed === start.head) return { head, committed, base: start.commit, ambiguities };

  const merged = await mergePreferringOurs(git, { base: start.head, ours: committed, theirs: start.commit });
  const base = await deriveCommit(git, committed, merged.tree, 'Base of an attempt');
  const mixedFiles = await findUncommittedLines(git, merged.conflicts, { start, base, snapshot });
  return { head, committed, base, ambiguities: [...ambiguities, { source: 'uncommitted', files: mixedFiles }] };
}
