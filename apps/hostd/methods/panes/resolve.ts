import type { HostedPane } from '../../links/replication/host-registry.ts';
import { findOriginHost } from '../../fans/origin-host.ts';
import { createPaneNotFoundError, selectUniqueHost, resolveAddress } from '../../rpc/resolve-target.ts';
import { defineMethod, type RoutingServices } from '../../rpc/method.ts';
import type { Links } from '../../links/links.ts';

export const resolveMethod = defineMethod({
  name: 'resolve',
  permission: 'identified',
  async handle({ registry, params, caller }, dependencies: RoutingServices & { links: Links }) {
    const address = resolveAddress(params.address, params, registry);
    const namedHost = registry.getHost(address.host);
    const getOriginHost = (hostedPane: HostedPane): HostedPane['host'] =>
      hostedPane.pane.fan === address.name
        ? findOriginHost(dependencies, registry, address.name, hostedPane.host)
        : hostedPane.host;
    // With the name of its origin host, a fan matches all of its attempts; with another host's name, only the attempts
    // on that host.
    const findMatches = (): HostedPane[] =>
      registry
        .listPanes()
        .filter(({ pane }) => pane.name === address.name || pane.fan === address.name)
        .filter(
          (hostedPane) =>
            address.host === undefined || hostedPane.host === namedHost || getOriginHost(hostedPane) === namedHost,
        );
    // A stale replica may lack a pane that exists on its host.
    if (caller.role === 'owner' && namedHost.isStale && findMatches().length === 0)
      await dependencies.links.get(namedHost.name).connect();
    // Attempts start in the order in which their worktrees get ready.
    const found = findMatches().sort((a, b) => (a.pane.name < b.pane.name ? -1 : 1));
    if (!selectUniqueHost(found.map(getOriginHost), address.name)) throw createPaneNotFoundError(address, registry);
    const formatAddress = registry.createAddressFormatter();
    return found.map(({ host: paneHost, pane: { name, id, alive } }) => ({
      host: paneHost.name,
      name,
      id,
      alive,
      address: formatAddress(paneHost, name),
    }));
  },
});
