import { setTimeout as delay } from 'node:timers/promises';
import { listDependents } from '#arbiter/board/dependencies';
import { listHeldResources } from '#arbiter/board/lock-entries';
import { type BoardShards, getActorKey } from '#arbiter/board/shards';
import type { Actor, Dependency } from '#protocol/board-rows';
import type { Environment } from '#protocol/environment';
import { formatTruncatedList } from '#protocol/text';
import { listFilesChangedSince } from '#worktree/directory-status';
import { getChangeStats } from '../fans/attempt-snapshot.ts';
import type { FanStore } from '../fans/fan-store.ts';
import type { Pane } from '../panes/pane.ts';
import type { Panes } from '../panes/panes.ts';

/** The maximum time that listing changed files may delay an alert. */
const GIT_TIMEOUT_MS = 5000;
const MAX_SUMMARY_LENGTH = 1200;

export interface FailureSummaryDependencies {
  panes: Panes;
  fans: FanStore;
}

async function listChangedFiles(fans: FanStore, { spec, status }: Pane): Promise<string[]> {
  const env = process.env as Environment;
  if (spec.after?.length && !status.wasReached) return [];
  if (spec.fan === undefined) return listFilesChangedSince(spec.cwd, spec.createdAt, env);
  const { fan, attempt } = fans.attempt(spec.name);
  return (await getChangeStats(fan, attempt, env)).files;
}

/**
 * Appends the actor's locks, waiters and changed files to `cause`. Locks and waiters are read synchronously, before
 * they are released.
 */
export async function describeFailure(
  { panes, fans }: FailureSummaryDependencies,
  shards: BoardShards,
  by: Actor,
  cause: string,
): Promise<string> {
  const isSameActor = (actor: Actor | undefined): boolean =>
    actor !== undefined && getActorKey(actor) === getActorKey(by);
  const held = listHeldResources(shards).filter(({ lock }) => by.pane && isSameActor(lock.by));
  const awaited = shards.all.flatMap(({ hostId, task }): Dependency[] => [
    ...[...task.values()]
      .filter(({ end, claimedBy }) => !end && isSameActor(claimedBy))
      .map(({ id }) => ({ hostId, type: 'task' as const, name: id })),
    ...(by.pane && hostId === by.hostId ? [{ hostId, type: 'pane' as const, name: by.pane.name }] : []),
  ]);
  const waiters = [...new Set([...listDependents(shards, awaited), ...held.flatMap(({ entry }) => entry.waiting)])];

  const pane = by.hostId === shards.own.hostId ? panes.get(by.pane?.id ?? '') : undefined;
  const files = pane
    ? await Promise.race([listChangedFiles(fans, pane).catch(() => []), delay(GIT_TIMEOUT_MS, [])])
    : [];
  const parts = { 'locks held': held.map(({ address }) => address), 'waiting for it': waiters, 'changed files': files };
  const clauses = Object.entries(parts).flatMap(([label, names]) =>
    names.length > 0 ? `${label}: ${formatTruncatedList(names)}` : [],
  );
  return [cause, ...clauses].join('; ').slice(0, MAX_SUMMARY_LENGTH);
}
