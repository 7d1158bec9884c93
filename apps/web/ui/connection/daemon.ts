import { DaemonClient } from '#client/daemon-client';
import { runWithReconnect } from '#client/reconnection';
import { EXIT, FleetError } from '#protocol/errors';
import type { Emitted, MethodName, Params, Result } from '#protocol/methods';
import type { Stream } from '#protocol/stream';
import { openTransport } from './gateway.ts';

/** The page's only client. It connects on first use, and again after a disconnect. */
export const daemon = new DaemonClient({ connect: openTransport });

export interface Subscriber<Name extends MethodName> {
  /** Called for each attempt, so that it can pass the cursor of the last message. */
  getParams: () => Params<Name>;
  /** `isFirst` marks the first message after each connect. A returned promise delays the next message. */
  onMessage: (message: Emitted<Name>, isFirst: boolean) => void | Promise<void>;
  /** Called with each new stream, on which a method such as `attach` accepts messages. */
  onOpen?: (stream: Stream) => void;
  /** The gateway, the daemon or the target's host is unreachable. The subscription is retried. */
  onDisconnect?: (error: FleetError) => void;
  /** The stream has ended, and is not opened again. */
  onEnd?: (outcome: { value: Result<Name> } | { error: FleetError }) => void;
}

/** Keeps a stream open across disconnects. Returns its unsubscribe function, after which `subscriber` is not called. */
export function keepSubscribed<Name extends MethodName>(method: Name, subscriber: Subscriber<Name>): () => void {
  let isActive = true;
  let stream: Stream | undefined;
  const connect = async (resetBackoff: () => void): Promise<unknown> => {
    if (!isActive) return undefined;
    let messageCount = 0;
    stream = await daemon.open(method, subscriber.getParams(), (message) => {
      resetBackoff();
      return isActive ? subscriber.onMessage(message, messageCount++ === 0) : undefined;
    });
    if (isActive) subscriber.onOpen?.(stream);
    else stream.cancel();
    return stream.waitForResult();
  };
  const shouldRetry = (error: FleetError): boolean => {
    if (!isActive || error.exitCode !== EXIT.unreachable) return false;
    subscriber.onDisconnect?.(error);
    return true;
  };
  runWithReconnect(connect, shouldRetry).then(
    (value) => isActive && subscriber.onEnd?.({ value: value as Result<Name> }),
    (error: unknown) => isActive && subscriber.onEnd?.({ error: FleetError.from(error) }),
  );
  return () => {
    isActive = false;
    stream?.cancel();
  };
}
