import { useEffect, useEffectEvent, useState } from 'react';
import { FleetError } from '#protocol/errors';
import type { Emitted, MethodName, Params, Result } from '#protocol/methods';
import { daemon, keepSubscribed } from './daemon.ts';
import { useConnection } from './session.ts';

export interface Query<Data> {
  /** The last result for the current params. Both `data` and `error` are undefined while the first one loads. */
  data: Data | undefined;
  error: FleetError | undefined;
  reload: () => void;
}

/**
 * Calls a method that only reads. It is called again after a reconnect and when `params` or `revision` change, and is
 * not called while `params` is undefined. A result is never shown for other params than its own.
 */
export function useQuery<Name extends MethodName>(
  method: Name,
  params: Params<Name> | undefined,
  revision?: string | number,
): Query<Result<Name>> {
  const key = params && `${method} ${JSON.stringify(params)}`;
  const isLive = useConnection().status === 'live';
  const [reloadCount, setReloadCount] = useState(0);
  const [state, setState] = useState<{ key: string; data?: Result<Name>; error?: FleetError }>();
  const sendRequest = useEffectEvent(() => daemon.call(method, params!));
  useEffect(() => {
    if (!key || !isLive) return undefined;
    let isCurrent = true;
    sendRequest().then(
      (data) => isCurrent && setState({ key, data }),
      (error: unknown) =>
        isCurrent && setState((last) => ({ ...(last?.key === key && last), key, error: FleetError.from(error) })),
    );
    return () => void (isCurrent = false);
  }, [key, isLive, revision, reloadCount]);
  const current = state?.key === key ? state : undefined;
  return { data: current?.data, error: current?.error, reload: () => setReloadCount((count) => count + 1) };
}

/** Returns the latest message of a stream whose messages are complete documents, such as `status` with `watch`. */
export function useSubscription<Name extends MethodName>(method: Name, params: Params<Name>): Query<Emitted<Name>> {
  const key = `${method} ${JSON.stringify(params)}`;
  const [reloadCount, setReloadCount] = useState(0);
  const [state, setState] = useState<{ key: string; data?: Emitted<Name>; error?: FleetError }>();
  const subscribe = useEffectEvent(() => {
    const setError = (error: FleetError): void => setState((last) => ({ ...(last?.key === key && last), key, error }));
    return keepSubscribed(method, {
      getParams: () => params,
      onMessage: (data) => setState({ key, data }),
      onDisconnect: setError,
      onEnd: (outcome) => 'error' in outcome && setError(outcome.error),
    });
  });
  useEffect(() => subscribe(), [key, reloadCount]);
  const current = state?.key === key ? state : undefined;
  return { data: current?.data, error: current?.error, reload: () => setReloadCount((count) => count + 1) };
}
