import type { Caller } from '#arbiter/authorize';
import { formatAddress } from '#protocol/address';
import { computeDigest } from '#protocol/digest';
import { FleetError } from '#protocol/errors';
import type { MethodName } from '#protocol/methods';
import type { Links } from '../links/links.ts';
import { parsePeerMessage, type RelayedPane, getMethodSchemas } from '../links/peer-call.ts';
import { replayResponse, type IdempotencyStore } from '../links/idempotency-store.ts';
import type { Identity } from '../storage/identity.ts';

export interface RelayServices {
  identity: Identity;
  links: Links;
  idempotency: IdempotencyStore;
}

/** A request that may be a retry. `key` is scoped to `caller` and `method`. */
export interface KeyedRequest<Method extends string = MethodName> {
  caller: Caller;
  method: Method;
  key: string;
}

export function computeIdempotencyId({ caller, method, key }: KeyedRequest<string>): string {
  const pane = caller.role === 'pane' && (caller.id ?? caller.remote);
  const guest = caller.role === 'guest' && [caller.host.id, caller.pane?.id];
  return computeDigest(JSON.stringify([caller.role, pane, guest, method, key]));
}

/** Describes a caller other than the owner to another host. */
export function toRelayedPane(
  { identity }: { identity: Identity },
  caller: Caller,
  grants: string[] = [],
): RelayedPane | undefined {
  if (caller.role === 'owner') return undefined;
  const callingPane = caller.role === 'pane' ? caller : undefined;
  return { id: callingPane?.id ?? '', address: formatAddress(identity.name, callingPane?.name ?? ''), grants };
}

/**
 * Returns the result of the request's first execution, or throws its error. Call this before resolving the target,
 * because the first execution may have removed that item or pane.
 */
export async function findStoredResponse(
  services: RelayServices,
  request: KeyedRequest,
): Promise<{ value: unknown } | undefined> {
  const record = await services.idempotency.find(computeIdempotencyId(request));
  if (!record || !('passedTo' in record)) return record && { value: replayResponse(record) };

  const { caller, method, key } = request;
  const link = services.links.get(record.passedTo);
  const { answer: response } = await link.call(
    'request.answer',
    { method, key },
    { pane: toRelayedPane(services, caller) },
  );
  if (!response) return undefined;
  if ('value' in response) return { value: parsePeerMessage(getMethodSchemas(method).result, response.value) };
  throw FleetError.fromBody({ ...response.error, message: `${link.name}: ${response.error.message}` });
}
