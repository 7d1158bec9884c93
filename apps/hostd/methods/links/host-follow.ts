import type { Logger } from 'pino';
import { isDottedName } from '#arbiter/names';
import { FleetError } from '#protocol/errors';
import { createSelfLinkError, type InboundLinks } from '../../links/inbound-links.ts';
import type { HostRegistry } from '../../links/replication/host-registry.ts';
import { publishHostState } from '../../links/replication/host-state-publisher.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { Identity } from '../../storage/identity.ts';

interface HostFollowServices {
  identity: Identity;
  log: Logger;
  inboundLinks: InboundLinks;
  registry: HostRegistry;
}

export const hostFollowMethod = defineMethod({
  name: 'host.follow',
  permission: 'owner',
  async handle(call, { identity, log, inboundLinks, registry }: HostFollowServices) {
    const { fromHostId: hostId, hostName: localAlias, params } = call;
    if (hostId === undefined)
      throw new FleetError('usage', 'only a daemon can subscribe to a host', 'Use `fleet host add`.');
    if (hostId === identity.id) throw createSelfLinkError();
    if (isDottedName(call.hostName)) await identity.recordAlias(call.hostName).catch(() => {});
    log.info('a host has linked to this one');
    inboundLinks.add(call.connection, { hostId, localAlias, name: params.callerName });
    await publishHostState({ hostId: identity.id, local: registry.local, events: registry.events }, call.stream);
    return {};
  },
});
