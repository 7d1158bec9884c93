import { requireAttemptLink } from '../fans/attempt-host.ts';
import { getAttemptPaneName } from '../fans/fan-store.ts';
import { findOriginHost } from '../fans/origin-host.ts';
import type { HostView } from '../links/replication/host-registry.ts';
import type { Location, RoutingContext, RoutingServices } from './method.ts';
import { resolveAddress, selectUniqueHost } from './resolve-target.ts';

/** Returns the origin host of the fan in `address`, which names a fan or an attempt. */
export function findFanHost(
  address: string,
  params: { host?: string },
  { registry }: RoutingContext,
  services: RoutingServices,
): { host: HostView; name: string } {
  const { host, name } = resolveAddress(address, params, registry);
  const [fan = ''] = name.split('/');
  const hasFan = (candidate: HostView): boolean =>
    candidate.isLocal ? services.fans.hasName(fan) : candidate.listPanes().some((pane) => pane.fan === fan);
  const findOrigin = (candidate: HostView): HostView => findOriginHost(services, registry, fan, candidate);
  const originHosts = registry.listHosts(host).filter(hasFan).map(findOrigin);
  // A cleaned fan has no panes, so it does not appear in a replica.
  return { host: selectUniqueHost(originHosts, name) ?? findOrigin(registry.getHost(host)), name };
}

/** Routes a request to the origin host of `params.fan`, which names a fan or one of its attempts. */
export function routeToFan<Params extends { fan: string; host?: string }>(
  params: Params,
  context: RoutingContext,
  services: RoutingServices,
): Location<Params> {
  const { host, name } = findFanHost(params.fan, params, context, services);
  return { host, params: { ...params, host: undefined, fan: name } };
}

/** Routes a request to the origin host of the fan of `params.attempt`. */
export function routeToAttempt<Params extends { attempt: string; host?: string }>(
  params: Params,
  context: RoutingContext,
  services: RoutingServices,
): Location<Params> {
  const { host, name } = findFanHost(params.attempt, params, context, services);
  return { host, params: { ...params, host: undefined, attempt: name } };
}

/** Returns the host that has the attempt's worktree, according to the local fan record if there is one. */
export function resolveAttemptHost(
  address: string,
  params: { host?: string },
  context: RoutingContext,
  services: RoutingServices,
): { host: HostView; name: string } {
  const { registry } = context;
  const { host: originHost, name } = findFanHost(address, params, context, services);
  const fan = services.fans.find(name.split('/')[0]);
  const attempt = fan?.attempts.find((each) => getAttemptPaneName(fan, each) === name);
  if (!attempt || !(originHost.isLocal || fan?.home)) return { host: originHost, name };
  const link = requireAttemptLink(services, attempt);
  return { host: link ? registry.getHost(link.name) : registry.local, name };
}
