import type { Environment } from '#protocol/environment';
import type { AttemptChanges } from './change-record.ts';
import { readCommit } from './commits.ts';
import { Git } from './git.ts';
import type { Repository } from './repository.ts';
import { getReviewedRef } from './review-refs.ts';
import { publishRef } from './snapshot.ts';
import { createStableCommit, deriveCommit, mergePreferringOurs } from './tree-edits.ts';

// Each parameter `ref` is from `getAttemptRef`.

/** An attempt's changes at one time. */
export type ChangesVersion = Pick<AttemptChanges, 'base' | 'commit'>;

export async function recordReview(
  repo: Repository,
  ref: string,
  version: ChangesVersion,
  env: Environment,
): Promise<void> {
  const store = Git.inStore(repo, env);
  const commit = await createStableCommit(store, `${version.commit}^{tree}`, [version.base], 'Reviewed changes');
  await publishRef(store, repo.gitDir, { ref: getReviewedRef(ref), commit });
}

/**
 * Returns a commit with the last reviewed changes on the attempt's current `base`, so that a diff from it shows no
 * upstream commits. Returns `base` if nothing was reviewed.
 */
export async function findReviewedCommit(
  repo: Repository,
  ref: string,
  base: string,
  env: Environment,
): Promise<string> {
  const store = Git.inStore(repo, env);
  const reviewed = await readCommit(store, getReviewedRef(ref));
  if (!reviewed?.firstParent) return base;
  if (reviewed.firstParent === base) return reviewed.id;
  const { tree } = await mergePreferringOurs(store, { base: reviewed.firstParent, ours: base, theirs: reviewed.id });
  return deriveCommit(store, base, tree, 'Reviewed changes');
}
