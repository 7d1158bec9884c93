import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import { type Git, FATAL_EXIT } from './git.ts';

/** The refs of one fan. They are not branches, so a normal push never sends them. */
export function getFanRefs(fan: string): { root: string; head: string; base: string } {
  const root = `refs/fleet/${fan}`;
  return { root, head: `${root}/head`, base: `${root}/base` };
}

/** The ref of an attempt's latest snapshot. The `attempts` level allows an attempt to be named `base`. */
export function getAttemptRef(fan: string, attempt: string): string {
  return `${getFanRefs(fan).root}/attempts/${attempt}`;
}

export function parseFanName(ref: string): string {
  return ref.split('/')[2] ?? '';
}

const getSiblingRef = (ref: string, namespace: string): string =>
  ref.replace(/\/attempts\/([^/]+)$/, `/${namespace}/$1`);

/** The record of the attempt's changes, as of its latest snapshot. */
export const getChangesRef = (ref: string): string => getSiblingRef(ref, 'changes');

/** The record of what the setup command wrote in the attempt's worktree. */
export const getSetupRef = (ref: string): string => getSiblingRef(ref, 'setup');

/** The record of the changes that `keep` last applied. Release 0.1.0 stored the snapshot here. */
export const getKeptRef = (ref: string): string => getSiblingRef(ref, 'kept');

/** The record of the changes that `keep` last committed on `branch`. The records of one branch share a directory. */
export const getBranchRecordRef = (ref: string, branch: string): string =>
  getSiblingRef(ref, `branches/${computeDigest(branch).slice(0, 16)}`);

/** The two sides of the last keep's merge. Their names label its conflict markers. */
export const getMergeSideRefs = (ref: string): [string, string] => [
  getSiblingRef(ref, 'yours-before'),
  getSiblingRef(ref, 'from'),
];

/** Exists while the worktree is archived. Holds its HEAD, index and stash, and every commit in its reflog. */
export const getSavedRef = (ref: string): string => getSiblingRef(ref, 'saved');

/** The value that the saved ref had when the worktree was restored. */
export const getRestoredRef = (ref: string): string => getSiblingRef(ref, 'restored');

/** Deletes every ref of a fan, after which git may prune its objects. */
export async function deleteFanRefs(store: Git, fan: string): Promise<void> {
  const input = await store.run(['for-each-ref', '--format=delete %(refname)', getFanRefs(fan).root]);
  await store.run(['update-ref', '--stdin'], { input });
}

/** Removes the lock files that a killed git process left. Use it only for refs that no other process writes. */
export async function removeRefLocks({ gitDir }: { gitDir: string }, refs: string[]): Promise<void> {
  // Errors are ignored, because git reports a remaining lock file.
  await Promise.allSettled(refs.map((ref) => rm(join(gitDir, `${ref}.lock`))));
}

/** Returns one line in `format` for each reflog entry of `revisions`, newest first. Empty for a missing ref. */
export async function readReflog(git: Git, format: string, ...revisions: string[]): Promise<string> {
  const flags = ['--walk-reflogs', '--no-show-signature', '--date=unix', `--format=${format}`];
  return (await git.queryText(['log', ...flags, ...revisions, '--'], [FATAL_EXIT])) ?? '';
}
