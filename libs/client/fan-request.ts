import { FleetError } from '#protocol/errors';
import type { Emitted, Params, Result } from '#protocol/methods';
import type { DaemonClient } from './daemon-client.ts';

export type UnconfirmedSettings = Extract<Emitted<'fan'>, { type: 'unconfirmed' }>;

interface FanCallbacks {
  onProgress(text: string): void;
  /** Undefined if the user cannot be prompted. */
  confirm: ((settings: UnconfirmedSettings) => Promise<boolean>) | undefined;
}

/** Starts a fan. Resolves with undefined if the user does not confirm the repository's settings. */
export async function requestFan(
  daemon: DaemonClient,
  params: Params<'fan'>,
  callbacks: FanCallbacks,
): Promise<Result<'fan'> | undefined> {
  let unconfirmed = undefined as UnconfirmedSettings | undefined;
  try {
    return await daemon.call('fan', params, (message) => {
      if (message.type === 'progress') callbacks.onProgress(message.text);
      else unconfirmed = message;
    });
  } catch (error) {
    if (!unconfirmed || !callbacks.confirm) throw error;
    if (!(await callbacks.confirm(unconfirmed))) return undefined;
    return requestFan(daemon, { ...params, confirmed: unconfirmed.digest }, callbacks);
  }
}

/** Returns the error of each attempt that did not start. */
export function getAttemptErrors({ attempts }: Result<'fan'>): FleetError[] {
  return attempts.flatMap(({ name, error }) =>
    error ? FleetError.fromBody({ ...error, message: `${name}: ${error.message}` }) : [],
  );
}

/** Lists what confirming `settings` allows to run. */
export function describeSettings({ project, hooks = [] }: Omit<UnconfirmedSettings, 'type'>): string[] {
  const settings = Object.entries(project)
    .map(([key, value]) => [key, [value].flat().join(', ')])
    .flatMap(([key, value]) => (value ? `${key}: ${value}` : []));
  return [...settings, ...hooks.map(({ source, text }) => `${source}:\n${text}`)];
}
