import { findSimilarNames } from '#arbiter/suggestions';
import { type Address, formatAddress, parseAddress } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import type { HostRegistry, HostView } from '../links/replication/host-registry.ts';
import type { Location, RoutingContext } from './method.ts';

interface HostParams {
  host?: string;
}

export function routeToHost<Params extends HostParams>(params: Params, { registry }: RoutingContext): Location<Params> {
  return { host: registry.getHost(params.host), params: { ...params, host: undefined } };
}

/** Combines the host in an address with `--host`. */
export function resolveAddress(text: string, { host }: HostParams, registry: HostRegistry): Address {
  const address = parseAddress(text);
  if (address.host !== undefined && host !== undefined && registry.getHost(address.host) !== registry.getHost(host)) {
    throw new FleetError('usage', `${text} is not on --host ${host}`, 'Name the host once.');
  }
  return { host: address.host ?? host, name: address.name };
}

/** Throws if `name` exists on more than one of `hosts`. */
export function selectUniqueHost(hosts: HostView[], name: string): HostView | undefined {
  const distinct = [...new Set(hosts)];
  if (distinct.length <= 1) return distinct[0];
  const addresses = distinct.map((host) => formatAddress(host.name, name));
  throw new FleetError('ambiguous', `"${name}" is on more than one host`, `Write ${addresses.join(' or ')}.`);
}

export function createPaneNotFoundError({ host, name }: Address, registry: HostRegistry): FleetError {
  const getAddress = registry.createAddressFormatter();
  const panes = registry.listPanes(host);
  const names = panes.map(({ pane }) => pane.name);
  const addresses = findSimilarNames(name, names).flatMap((similarName) =>
    panes.filter(({ pane }) => pane.name === similarName).map((entry) => getAddress(entry.host, similarName)),
  );
  const hint = addresses.length > 0 ? `Did you mean ${addresses.join(' or ')}?` : '`fleet ls` lists the panes.';
  return new FleetError('not_found', `there is no pane "${formatAddress(host, name)}"`, hint);
}

export function routeToPane<Params extends HostParams & { pane: string; id?: string }>(
  params: Params,
  { registry }: RoutingContext,
): Location<Params> {
  const address = resolveAddress(params.pane, params, registry);
  const matches = registry.listPanes(address.host, ({ name, id }) => name === address.name && (params.id ?? id) === id);
  const hosts = matches.map((entry) => entry.host);
  const host = selectUniqueHost(hosts, address.name) ?? registry.getHost(address.host);
  const pane = matches[0]?.pane;
  // A stale replica may lack a pane that exists on its host.
  if (!pane && !host.isStale) throw createPaneNotFoundError(address, registry);
  return { host, pane, params: { ...params, host: undefined, pane: address.name, id: pane?.id ?? params.id } };
}
