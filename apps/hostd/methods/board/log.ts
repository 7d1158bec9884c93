import { formatAddress } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { MAX_LOG_EVENTS } from '#protocol/methods/activity';
import type { Links } from '../../links/links.ts';
import { type HostView, toIsoTime } from '../../links/replication/host-registry.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import type { ActivityLog } from '../../storage/activity-log.ts';

const HOST_TIMEOUT_MS = 15_000;

interface LogDependencies {
  activityLog: ActivityLog;
  links: Links;
}

async function readLocalLog(
  { params, hostName }: Call<'log'>,
  { activityLog }: LogDependencies,
): Promise<Result<'log'>> {
  const all = await activityLog.read(params.since);
  const events = all
    .slice(-MAX_LOG_EVENTS)
    .map(({ at, name, type, message }) => ({ time: toIsoTime(at), host: hostName, address: name, type, message }));
  return { events, omitted: all.length - events.length, unavailable: [] };
}

/** Never dials, because that would start a daemon that its owner may have stopped. */
async function readRemoteLog(
  { params }: Call<'log'>,
  { links }: LogDependencies,
  host: HostView,
): Promise<Result<'log'>> {
  const { name } = host;
  const toUnavailable = (reason: string): Result<'log'> => ({
    events: [],
    omitted: 0,
    unavailable: [{ host: name, reason }],
  });
  if (host.isStale) return toUnavailable(host.describe().reason ?? 'its link is down');
  try {
    const signal = AbortSignal.timeout(HOST_TIMEOUT_MS);
    const { events, omitted } = await links.get(name).call('log', { since: params.since }, { signal });
    const addressed = events.map((event) => ({ ...event, host: name, address: formatAddress(name, event.address) }));
    return { events: addressed, omitted, unavailable: [] };
  } catch (cause) {
    const { code, message } = FleetError.from(cause);
    return toUnavailable(code === 'version' ? `its fleet is too old; run \`fleet host upgrade ${name}\`` : message);
  }
}

export const logMethod = defineMethod({
  name: 'log',
  permission: 'owner',
  async handle(call, dependencies: LogDependencies) {
    const logs = await Promise.all(
      call.registry
        .listHosts(call.params.host)
        .map((host) => (host.isLocal ? readLocalLog(call, dependencies) : readRemoteLog(call, dependencies, host))),
    );
    return {
      events: logs.flatMap(({ events }) => events).sort((a, b) => Date.parse(a.time) - Date.parse(b.time)),
      omitted: logs.reduce((sum, { omitted }) => sum + omitted, 0),
      unavailable: logs.flatMap(({ unavailable }) => unavailable),
    };
  },
});
