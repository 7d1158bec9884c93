import { z } from 'zod';
import {
  authorizeRequest,
  type Caller,
  type RequiredPermission,
  getPreliminaryPermission,
  type TargetPane,
  getForwardedGrants,
} from '#arbiter/authorize';
import { formatAddress } from '#protocol/address';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { type MethodName, type Origin, type CheckedParams, METHODS, type Params } from '#protocol/methods';
import { type Request, requestSchema } from '#protocol/methods/request';
import { getRetryPolicy } from '#protocol/methods/retry-policy';
import type { Stream } from '#protocol/stream';
import { VERSION } from '#protocol/version';
import type { Access } from '../access/access.ts';
import { formatCaller } from '../access/caller.ts';
import { parsePeerMessage, getMethodSchemas } from '../links/peer-call.ts';
import { HostRegistry, toTarget } from '../links/replication/host-registry.ts';
import type { Panes } from '../panes/panes.ts';
import { findStoredResponse, computeIdempotencyId, type RelayServices, toRelayedPane } from './idempotency.ts';
import { readLoginOrigin } from '../system/login-environment.ts';
import type { WebAccess } from '../web/web-access.ts';
import type { Call, Location, MethodTable, Method, RoutingServices } from './method.ts';
import { findRateLimiter, resolveCaller, type Peer } from './peer.ts';

type DispatchServices = RelayServices &
  RoutingServices & { panes: Panes; registry: HostRegistry; access: Access; web: WebAccess };

export type Dispatch = (peer: Peer, rawRequest: unknown, stream: Stream) => Promise<unknown>;

/** A request that is being dispatched. */
interface RequestContext<Services> extends Pick<Request, 'key' | 'relay'> {
  method: Method<MethodName, Services>;
  params: CheckedParams<MethodName>;
  services: Services;
  peer: Peer;
  stream: Stream;
  /** Returns the caller with its current grants. */
  caller: () => Caller;
  /** The address of the target pane, once it is resolved. */
  paneAddress: string | null;
}

function parseOrThrow<Value>(schema: z.ZodType<Value>, value: unknown): Value {
  const { data, error } = schema.safeParse(value);
  const issue = error?.issues[0];
  if (!issue) return data as Value;
  const field = z.core.toDotPath(issue.path).slice(0, 200) || 'request';
  throw new FleetError('usage', `bad ${field}: ${issue.message}`, 'See `fleet help`.');
}

function getMethod<Services>(table: MethodTable<Services>, name: string): Method<MethodName, Services> {
  if (Object.hasOwn(table, name)) return table[name as MethodName] as Method<MethodName, Services>;
  const hint = 'If fleet has been upgraded, run `fleet daemon restart` to upgrade the daemon. Panes keep running.';
  throw new FleetError('version', `the daemon, fleet ${VERSION}, has no method "${name.slice(0, 64)}"`, hint);
}

function throwIfDenied(denial: FleetError | undefined): void {
  if (denial) throw denial;
}

function buildTarget(
  { registry, panes }: DispatchServices,
  { host, pane }: Location<unknown>,
  permission: RequiredPermission,
): TargetPane | undefined {
  const target = pane && toTarget({ host, pane });
  if (!target || permission !== 'send' || !host.isLocal) return target;
  const descendants = registry.listPanes(undefined, ({ spawned_by = [] }) => spawned_by.includes(target.id));
  const spec = panes.get(target.id)?.spec;
  return { ...target, descendants: descendants.map(toTarget), isExempt: spec?.unconfined || spec?.keepsOwnSandbox };
}

function createCall<Services extends DispatchServices>(
  context: RequestContext<Services>,
  registry: HostRegistry,
  location: Location<never>,
  signal: AbortSignal,
): Call<MethodName> {
  const { services, peer, stream, params, relay: relayInfo } = context;
  const { local } = registry;
  const alias = relayInfo?.alias;
  return {
    params: location.params,
    get caller(): Caller {
      return context.caller();
    },
    callerPid: typeof peer.identity === 'object' && 'paneId' in peer.identity ? peer.identity.pid : undefined,
    registry,
    location,
    hostName: alias ?? local.name,
    getAddress: (name) => (alias ? formatAddress(alias, name) : registry.createAddressFormatter()(local, name)),
    getPane: () => {
      const pane = services.panes.get(location.pane?.id ?? '');
      if (!pane) throw new FleetError('not_found', 'the pane has been removed', '`fleet ls` lists the panes.');
      return pane;
    },
    getOrigin: async () => {
      const { origin } = params as { origin?: Origin };
      return origin ?? readLoginOrigin(peer.loginSession ?? (process.env as Environment));
    },
    fromHostId: peer.loginSession && relayInfo?.hostId,
    deviceId: peer.deviceId,
    connection: peer.connection,
    stream,
    signal,
    emit: (message) => stream.send(message),
  };
}

interface RelayedRequest {
  name: MethodName;
  location: Location<object>;
  caller: Caller;
  target: TargetPane | undefined;
  key: string | undefined;
  signal: AbortSignal;
}

/** Forwards an authorized request over a link, and connects the two streams with backpressure in both directions. */
async function relayRequest(services: RelayServices, request: RelayedRequest, stream: Stream): Promise<unknown> {
  const { name, location, caller, target, key, signal } = request;
  const link = services.links.get(location.host.name);
  const grants = caller.role === 'pane' ? getForwardedGrants(caller, link.name, target) : [];
  const pane = toRelayedPane(services, caller, grants);
  if (key) services.idempotency.recordForwarding(computeIdempotencyId({ caller, method: name, key }), link.name);
  // The caller's working directory and environment are not sent to other hosts.
  const params = { ...location.params, origin: undefined } as Params<MethodName>;
  const result = await link.call(name, params, {
    pane,
    key,
    signal,
    onMessage: (message) => stream.send(message),
    // Validated here, so that an invalid message closes the caller's connection and not the shared link.
    onOpen: (remote) =>
      stream.onMessage((message) => remote.send(parsePeerMessage(getMethodSchemas(name).accepts, message))),
  });
  // Otherwise the next daemon could load a stored replica with an item that the user has just handled.
  if (key) await link.saver.flush();
  return result;
}

async function executeRequest<Services extends DispatchServices>(context: RequestContext<Services>): Promise<unknown> {
  const { services, peer, stream, method, params } = context;
  const permission = typeof method.permission === 'function' ? method.permission(params) : method.permission;
  let caller = context.caller();
  // Checked before any lookup, so that an unidentified caller learns nothing from a "not found" error.
  throwIfDenied(authorizeRequest(caller, getPreliminaryPermission(permission)));
  if (peer.deviceId !== undefined) services.web.authorizeRequest(peer.deviceId, method.name, params);
  // The response to a request with a key is stored. A local pane may cause that only for deduplicated methods.
  const key =
    !(caller.role === 'pane' && caller.id) || getRetryPolicy(method.name, params) === 'keyed' ? context.key : undefined;
  const keyedRequest = key === undefined ? undefined : { caller, method: method.name, key };
  const storedResponse = keyedRequest && (await findStoredResponse(services, keyedRequest));
  if (storedResponse) return storedResponse.value;
  caller = context.caller();

  // A request crosses one link at most.
  const { local, events } = services.registry;
  const registry =
    peer.loginSession || caller.role === 'guest' ? new HostRegistry(local, () => [], events) : services.registry;
  const location = method.locate?.(params, { registry, caller }, services) ?? { host: local, params };
  const target = buildTarget(services, location, permission);
  const subject = target ?? { host: location.host.name, isLocal: location.host.isLocal };
  context.paneAddress = target ? formatAddress(target.isLocal ? undefined : target.host, target.name) : null;
  throwIfDenied(authorizeRequest(caller, permission, subject));
  if (caller.role === 'pane' && (permission === 'send' || permission === 'manage')) {
    const kind = permission === 'send' ? 'input' : 'managed';
    services.access.audit.record({ kind, by: formatCaller(caller), pane: context.paneAddress, detail: method.name });
  }
  if (peer.deviceId !== undefined) services.web.recordRequest(peer.deviceId, method.name, params, context.paneAddress);

  const controller = new AbortController();
  const { signal } = controller;
  void stream.ended.then(() => controller.abort());
  const revoked = new Promise<never>((_, reject) => {
    if (caller.role !== 'pane' || !caller.id) return;
    services.access.watchPermissions(caller.id, signal, () => {
      const denial = authorizeRequest(context.caller(), permission, subject);
      if (!denial) return;
      reject(denial);
      controller.abort();
    });
  });
  // The rejection can also come after the response, while a slow reader is still receiving it.
  revoked.catch(() => {});
  const handle = (): unknown =>
    method.handle(createCall(context, registry, location as Location<never>, signal), services);
  const handleOrRelay = (): unknown => {
    if (location.host.isLocal || method.fromReplica)
      return keyedRequest
        ? services.idempotency.executeOnce(computeIdempotencyId(keyedRequest), signal, handle)
        : handle();
    return relayRequest(services, { name: method.name, location, caller, target, key, signal }, stream);
  };
  return Promise.race([revoked, handleOrRelay()]);
}

async function serveRequest<Services extends DispatchServices>(context: RequestContext<Services>): Promise<unknown> {
  try {
    return await executeRequest(context);
  } catch (error) {
    const { name: method } = context.method;
    // An agent does not wait for its hooks, so the last ones arrive after its pane has exited.
    if (error instanceof FleetError && error.code === 'denied' && method !== 'hook' && method !== 'channel.open') {
      context.services.access.recordDenial(context.caller(), { method, pane: context.paneAddress }, error);
    }
    throw error;
  }
}

/** The single path of every request: identify the caller, authorize, then handle it locally or relay it over a link. */
export function createDispatcher<Services extends DispatchServices>(
  methods: MethodTable<NoInfer<Services>>,
  services: Services,
): Dispatch {
  return (peer, rawRequest, stream) => {
    const startRequest = async (): Promise<unknown> => {
      const request = parseOrThrow(requestSchema, rawRequest);
      const method = getMethod(methods, request.method);
      const params = parseOrThrow<CheckedParams<MethodName>>(METHODS[method.name].params, request.params);
      const caller = (): Caller => resolveCaller(services, peer.identity, request.relay);
      return await serveRequest({ ...request, method, params, services, peer, stream, caller, paneAddress: null });
    };
    const limiter =
      peer.deviceId === undefined
        ? findRateLimiter(services, peer.identity)
        : services.access.getRateLimiter(`device ${peer.deviceId}`);
    return limiter?.runThrottled(startRequest) ?? startRequest();
  };
}
