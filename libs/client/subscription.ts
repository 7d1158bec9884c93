import { FleetError } from '#protocol/errors';
import type { Emitted, MethodName, Params, Result } from '#protocol/methods';
import type { DaemonClient } from './daemon-client.ts';

interface Subscriber<Name extends MethodName> {
  onMessage(message: Emitted<Name>): void;
  /** `error` is undefined if the stream ended normally, with `result`. */
  onEnd(error: FleetError | undefined, result?: Result<Name>): void;
}

/** Opens a stream and returns its unsubscribe function. `subscriber` is not called after that function is. */
export function subscribe<Name extends MethodName>(
  daemon: DaemonClient,
  method: Name,
  params: Params<Name>,
  subscriber: Subscriber<Name>,
): () => void {
  let isActive = true;
  const opening = daemon.open(method, params, (message) => {
    if (isActive) subscriber.onMessage(message);
  });
  void opening
    .then((stream) => stream.waitForResult())
    .then(
      (result) => isActive && subscriber.onEnd(undefined, result as Result<Name>),
      (error: unknown) => isActive && subscriber.onEnd(FleetError.from(error)),
    );
  return () => {
    isActive = false;
    void opening.then(
      (stream) => stream.cancel(),
      () => {},
    );
  };
}
