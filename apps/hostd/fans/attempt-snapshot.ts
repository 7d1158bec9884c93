import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { formatCount } from '#protocol/text';
import {
  type AttemptSource,
  previewAttemptChanges,
  recordAttemptChanges,
  recordSetupEnd,
  recordSetupStart,
} from '#worktree/attempt-changes';
import { type AttemptChanges, createPlainChanges } from '#worktree/change-record';
import { listChangedEntries } from '#worktree/commits';
import { Git } from '#worktree/git';
import type { KeepRequest } from '#worktree/keep-plan';
import { withDiscardedObjects } from '#worktree/object-store';
import { readDiffStats } from '#worktree/snapshot';
import { getAttemptRef } from '#worktree/refs';
import { type Attempt, type Fan, getAttemptPaneName } from './fan-store.ts';
import { detectLostWorktree, getWorktreePath, isWorktreeReady } from './locate-fan.ts';

/** The subject length that git recommends. */
const MAX_SUBJECT_LENGTH = 72;

export function describeAttempt(fan: Fan, attempt: Attempt, env: Environment): AttemptSource {
  const { base, copy, submodules, createdAt: startedAt } = fan;
  const ref = getAttemptRef(fan.name, attempt.name);
  return { path: getWorktreePath(fan, attempt), branch: attempt.branch, ref, env, base, copy, submodules, startedAt };
}

export function createCommitMessage({ prompt }: Fan, attempt: string): string {
  const line = Array.from(prompt.trim().split('\n', 1).join('').trim());
  const subject =
    line.length > MAX_SUBJECT_LENGTH ? `${line.slice(0, MAX_SUBJECT_LENGTH - 1).join('')}…` : line.join('');
  return subject || `Keep ${attempt}`;
}

export function createKeepRequest(fan: Fan, attempt: Attempt, changes: AttemptChanges): KeepRequest {
  const { name, base, copy } = fan;
  return {
    name: getAttemptPaneName(fan, attempt),
    ref: getAttemptRef(name, attempt.name),
    base,
    copy,
    changes,
    sources: fan.inherited?.sources,
  };
}

/**
 * Stores and returns the changes of a local attempt. `id` identifies the stored record, and is set once the attempt has
 * started. `lost` is set if the worktree is missing: the changes then include only earlier commits and snapshots.
 */
export async function readChanges(
  fan: Fan,
  attempt: Attempt,
  env: Environment,
): Promise<AttemptChanges & { id?: string; lost?: { asOf: number; reason: string } }> {
  if (!isWorktreeReady(attempt)) return createPlainChanges(fan.base, fan.base.commit);
  const missing = await detectLostWorktree(fan, attempt, env);
  if (missing && fan.cleanedAt !== undefined) {
    const message = `${getAttemptPaneName(fan, attempt)} was cleaned, but its work is not saved in ${fan.repository.gitDir}`;
    throw new FleetError('not_found', message, `\`fleet restore ${fan.name}\` brings back what its trash holds.`);
  }
  const changes = await recordAttemptChanges(fan.repository, describeAttempt(fan, attempt, env));
  if (!missing) return changes;
  const store = Git.inStore(fan.repository, env);
  // The missing worktree may have contained work, so it must not be reported as unchanged.
  if ((await listChangedEntries(store, changes.base, changes.commit)).length === 0) throw missing;
  const args = ['rev-list', '-1', '--no-commit-header', '--format=%ct', changes.snapshot, '--'];
  const seconds = await store.readText(args);
  return { ...changes, lost: { asOf: 1000 * Number(seconds), reason: missing.message } };
}

/**
 * Calls `read` with the changes in the attempt's worktree, and a `store` that has their objects until `read` returns.
 * Writes nothing to the repository, so it suits frequent monitoring.
 */
export function withPreviewedChanges<T>(
  fan: Fan,
  attempt: Attempt,
  env: Environment,
  read: (changes: AttemptChanges, store: Git) => Promise<T>,
): Promise<T> {
  const { repository } = fan;
  return withDiscardedObjects(repository.gitDir, env, async (variables) => {
    const changes = await previewAttemptChanges(repository, describeAttempt(fan, attempt, env), variables);
    return read(changes, Git.inStore(repository, env).withEnv(variables));
  });
}

/** Records the worktree before and after its setup command, whose output files are not the attempt's changes. */
export function recordSetup(fan: Fan, attempt: Attempt, phase: 'start' | 'end', env: Environment): Promise<void> {
  return (phase === 'start' ? recordSetupStart : recordSetupEnd)(fan.repository, describeAttempt(fan, attempt, env));
}

export async function getChangeStats(fan: Fan, attempt: Attempt, env: Environment): ReturnType<typeof readDiffStats> {
  const { base, commit } = await readChanges(fan, attempt, env);
  return readDiffStats(fan.repository, base, commit, env);
}

export async function describeChanges(fan: Fan, attempt: Attempt, env: Environment): Promise<string> {
  const { files, added, removed } = await getChangeStats(fan, attempt, env);
  if (files.length === 0) return 'no changes in its worktree';
  const fileList = `${files.slice(0, 3).join(', ')}${files.length > 3 ? ', …' : ''}`;
  return `${formatCount(files.length, 'file')} changed in its worktree, +${added} -${removed} (${fileList})`;
}
