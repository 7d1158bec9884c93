import type { Caller, RequiredPermission } from '#arbiter/authorize';
import type { Connection } from '#protocol/connection';
import type { CheckedParams, Emitted, MethodName, Origin, Result } from '#protocol/methods';
import type { Stream } from '#protocol/stream';
import type { PaneView } from '#protocol/views';
import type { HostLookup } from '../fans/attempt-host.ts';
import type { FanStore } from '../fans/fan-store.ts';
import type { HostRegistry, HostView } from '../links/replication/host-registry.ts';
import type { Pane } from '../panes/pane.ts';

/** The target of a request. */
export interface Location<Params> {
  host: HostView;
  /** The pane that the method's `permission` applies to. */
  pane?: PaneView;
  /** The params with every address reduced to a name on `host`. */
  params: Params;
}

export interface RoutingContext {
  registry: HostRegistry;
  caller: Caller;
}

export interface Call<Name extends MethodName> {
  params: CheckedParams<Name>;
  caller: Caller;
  /** The calling process, if it is in a pane of this host. */
  callerPid: number | undefined;
  /** The hosts that this caller may address. Over a link, only the local host. */
  registry: HostRegistry;
  location: Location<unknown>;
  /** The caller's name for this host. */
  hostName: string;
  /** Returns the caller's address for the local pane or fan `name`. */
  getAddress(name: string): string;
  /** Returns the local target pane. Throws if it has been removed. */
  getPane(): Pane;
  /**
   * Returns the working directory and environment: the calling command's, or over a link those of a local login shell.
   */
  getOrigin(): Promise<Origin>;
  /** Set for a request from a host that has dialed this one. */
  fromHostId: string | undefined;
  /** Set for a request from a paired browser. */
  deviceId: string | undefined;
  connection: Connection;
  stream: Stream;
  /** Aborts when the caller disconnects or loses its permission. */
  signal: AbortSignal;
  emit: (message: Emitted<Name>) => Promise<void>;
}

/** What routing needs to find a fan's origin host. `registry` has all hosts, unlike that of a `RoutingContext`. */
export type RoutingServices = HostLookup & { fans: FanStore };

/** `Services` names the few services that `handle` uses. The composition root has to provide them. */
export interface Method<Name extends MethodName, Services> {
  name: Name;
  permission: RequiredPermission | ((params: CheckedParams<Name>) => RequiredPermission);
  /** Resolves the target host and pane. Without it, the target is the local host. */
  locate?: (
    params: CheckedParams<Name>,
    context: RoutingContext,
    services: RoutingServices,
  ) => Location<CheckedParams<Name>>;
  /** Set if this daemon responds from its replica instead of relaying the request. */
  fromReplica?: true;
  handle: (call: Call<Name>, services: Services) => Result<Name> | Promise<Result<Name>>;
}

export function defineMethod<Name extends MethodName, Services = unknown>(
  method: Method<Name, Services>,
): Method<Name, Services> {
  return method;
}

/** The default of `Services` accepts methods with any requirements, for use with `satisfies`. */
export type MethodTable<Services = never> = { [Name in MethodName]: Method<Name, Services> };
