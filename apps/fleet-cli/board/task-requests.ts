import { resolve } from 'node:path';
import type { DaemonClient } from '#client/daemon-client';
import { tryParseDuration } from '#protocol/duration';
import { FleetError } from '#protocol/errors';
import type { Params, Result } from '#protocol/methods';
import { sendWithIdempotencyKey } from '#protocol/retry';
import { showProgress } from '../output/progress.ts';

type TaskMethod = 'task.add' | 'task.claim' | 'task.change';

/**
 * Retries until a response arrives. The idempotency key is stored with the task, so the request takes effect once even
 * if a daemon is killed.
 */
export function callTaskMethod<Name extends TaskMethod>(
  daemon: DaemonClient,
  method: Name,
  params: Omit<Params<Name>, 'key'>,
): Promise<Result<Name>> {
  return sendWithIdempotencyKey(
    (key) => daemon.call(method, { ...params, key, worker: process.ppid } as Params<Name>),
    {
      onWait: ({ message }) => showProgress(`reconnecting: ${message}`),
    },
  );
}

/** Makes the path absolute, because other processes read it from other directories. A URL is returned unchanged. */
export function resolveResultPath(text: string | undefined): string | undefined {
  return !text || /^\w+:\/\//.test(text) ? text : resolve(text);
}

/** Parses a date, or a duration relative to now in `direction`. Returns milliseconds since the epoch. */
export function parseTimestamp(text: string, direction: 1 | -1): number {
  const ms = tryParseDuration(text);
  const timestamp =
    ms === undefined ? Date.parse(/^\d{4}-\d\d-\d\d/.test(text) ? text : '') : Date.now() + direction * ms;
  if (timestamp >= 0) return timestamp;
  const hint = 'Write a duration of up to 24 days, such as 30m or 2h, or a time such as 2027-01-04T17:30.';
  throw new FleetError('usage', `"${text}" is neither a duration nor a time`, hint);
}

export const parseEtaMs = (text: string | undefined): number | undefined =>
  text === undefined ? undefined : Math.max(0, parseTimestamp(text, 1) - Date.now());
