import type { AttemptChanges } from './change-record.ts';
import { listChangedEntries, resolveTree } from './commits.ts';
import type { Git } from './git.ts';
import { mergeTrees } from './merge.ts';
import { decodePath } from './parse-output.ts';

/** Each candidate costs one merge. Changes usually land soon after their base, so the oldest are tested. */
const MAX_CANDIDATE_COUNT = 50;
/** Limits the length of a command line. */
const MAX_PATHSPEC_COUNT = 200;

/** Lists the commits of `branch`, of its upstream, and of each remote's default branch, as last fetched. */
export async function listMergeTargets(git: Git, branch: string): Promise<string[]> {
  const args = ['for-each-ref', '--format=%(objectname) %(upstream)', `refs/heads/${branch}`, 'refs/remotes/*/HEAD'];
  const revisions = (await git.readText(args)).split(/\s+/).filter(Boolean);
  const commits = await Promise.all(revisions.map((revision) => git.resolveRef(revision)));
  return [...new Set(commits.flatMap((commit) => commit ?? []))];
}

/**
 * Whether a commit in the history of `targets` contains all of `changes`. It compares content, so it recognizes a squash
 * merge and a rebase. False if there are no changes.
 */
export async function areChangesMerged(
  git: Git,
  { base, commit, head }: Pick<AttemptChanges, 'base' | 'commit' | 'head'>,
  targets: string[],
): Promise<boolean> {
  const entries = await listChangedEntries(git, base, commit);
  if (entries.length === 0 || targets.length === 0) return false;
  const pathspecs = entries.slice(0, MAX_PATHSPEC_COUNT).map(({ path }) => `:(top,literal)${decodePath(path)}`);
  // Later commits may have changed the same lines again, so the tips alone are not sufficient.
  const output = await git.readText([
    'rev-list',
    '--first-parent',
    '--reverse',
    ...targets,
    `^${head}`,
    '--',
    ...pathspecs,
  ]);
  const history = output.split('\n').filter(Boolean).slice(0, MAX_CANDIDATE_COUNT);
  for (const candidate of new Set([...targets, ...history])) {
    const { tree, conflicts } = await mergeTrees(git, { base, ours: candidate, theirs: commit });
    if (conflicts.length === 0 && tree === (await resolveTree(git, candidate))) return true;
  }
  return false;
}
