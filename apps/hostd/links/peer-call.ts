import type { z } from 'zod';
import type { Connection } from '#protocol/connection';
import { FleetError } from '#protocol/errors';
import { createProtocolError } from '#protocol/framing';
import { type Emitted, type MethodName, METHODS, type Params, type Result } from '#protocol/methods';
import type { Request } from '#protocol/methods/request';
import type { MessageHandler, Stream } from '#protocol/stream';

type Relay = NonNullable<Request['relay']>;
export type RelayedPane = NonNullable<Relay['pane']>;

export interface PeerCallOptions<Name extends MethodName> {
  onMessage?: MessageHandler<Emitted<Name>>;
  /** Receives the open stream, for sending the messages that the method accepts. */
  onOpen?(stream: Stream): void;
  signal?: AbortSignal;
  /** The pane on whose behalf this daemon calls. */
  pane?: RelayedPane;
  /** The idempotency key. The peer executes each key once, and returns the stored response for a retry. */
  key?: string;
}

/** Another host's daemon, at either end of a link. */
export interface PeerHost {
  readonly name: string;
  call<Name extends MethodName>(
    method: Name,
    params: Params<Name>,
    options?: PeerCallOptions<Name>,
  ): Promise<Result<Name>>;
}

export function getMethodSchemas(method: MethodName): { result: z.ZodType; emits?: z.ZodType; accepts?: z.ZodType } {
  return METHODS[method];
}

export function parsePeerMessage(schema: z.ZodType | undefined, value: unknown): unknown {
  const parsed = schema?.safeParse(value);
  if (!parsed?.success) throw createProtocolError('received a malformed message over a link');
  return parsed.data;
}

/** Calls a method on the peer, and validates its messages and its result. */
export async function callPeer<Name extends MethodName>(
  connection: Connection,
  { method, params, from }: { method: Name; params: Params<Name>; from: Pick<Relay, 'hostId' | 'alias'> },
  options: PeerCallOptions<Name> = {},
): Promise<Result<Name>> {
  const { onMessage, signal, pane, key } = options;
  signal?.throwIfAborted();
  const { emits, result } = getMethodSchemas(method);
  const request: Request = { method, params, key, relay: { ...from, pane } };
  const stream = connection.open(request, (message) => onMessage?.(parsePeerMessage(emits, message) as Emitted<Name>));
  const cancel = (): void => stream.cancel();
  signal?.addEventListener('abort', cancel);
  options.onOpen?.(stream);
  const outcome = await stream.ended;
  signal?.removeEventListener('abort', cancel);
  signal?.throwIfAborted();
  if ('value' in outcome) return parsePeerMessage(result, outcome.value) as Result<Name>;
  const { code, message, hint } = outcome.error;
  throw new FleetError(code, `${from.alias}: ${message}`, hint);
}
