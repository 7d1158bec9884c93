import { formatSuggestion } from '#arbiter/suggestions';
import { FleetError } from '#protocol/errors';
import type { ItemView } from '#protocol/views';
import type { HostedPane } from '../links/replication/host-registry.ts';
import { selectUniqueHost, resolveAddress } from './resolve-target.ts';
import type { Location, RoutingContext } from './method.ts';

interface ItemLookupOptions {
  /** Whether a pane's address selects its items. */
  acceptsPanes: boolean;
  notFound: (item: string) => FleetError;
}

/** Suggests no similar id, because it could belong to a prompt that the user has not read. */
function createItemNotFoundError(
  input: string,
  name: string,
  panes: HostedPane[],
  { acceptsPanes, notFound }: ItemLookupOptions,
): FleetError {
  const { code, message, hint } = notFound(input);
  if (acceptsPanes) {
    const names = panes.flatMap(({ pane }) => (pane.items.length > 0 ? pane.name : []));
    return new FleetError(code, message, formatSuggestion(name, names) + hint);
  }
  if (!panes.some(({ pane }) => pane.name === name)) return new FleetError(code, message, hint);
  const paneMessage = `${input} is a pane, but an answer needs the id of the inbox item; nothing was typed`;
  const paneHint = `\`fleet inbox\` shows the ids, and \`fleet send ${input} TEXT\` sends a follow-up.`;
  return new FleetError(code, paneMessage, paneHint);
}

export function routeToItem<Params extends { host?: string; item: string }>(
  params: Params,
  { registry }: RoutingContext,
  options: ItemLookupOptions,
): Location<Params> {
  const { host: hostName, name } = resolveAddress(params.item, params, registry);
  const containsItem = (items: ItemView[]): boolean => items.some(({ id }) => id === name);
  const panes = registry.listPanes(
    hostName,
    (pane) => containsItem(pane.items) || (options.acceptsPanes && pane.name === name && pane.items.length > 0),
  );
  const alertingHosts = registry.listHosts(hostName).filter((candidate) => containsItem(candidate.listAlerts()));
  const host = selectUniqueHost([...panes.map((entry) => entry.host), ...alertingHosts], name);
  if (!host) throw createItemNotFoundError(params.item, name, registry.listPanes(hostName), options);
  if (panes.length > 1) {
    const message = `"${name}" matches an item in each of ${panes.map(({ pane }) => pane.name).join(' and ')}`;
    throw new FleetError('ambiguous', message, 'Pass the name of the pane to `fleet ack`, or use `fleet attach`.');
  }
  return { host, pane: panes[0]?.pane, params: { ...params, host: undefined, item: name } };
}
