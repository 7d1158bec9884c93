import type { HostRegistry, HostView } from '../links/replication/host-registry.ts';
import { findAttemptHostView, type HostLookup } from './attempt-host.ts';
import type { FanStore } from './fan-store.ts';

/**
 * Returns the origin host of the fan that `candidate` lists as `name`. That is `candidate`, unless the local fan record
 * names another host.
 */
export function findOriginHost(
  dependencies: HostLookup & { fans: FanStore },
  registry: HostRegistry,
  name: string,
  candidate: HostView,
): HostView {
  const fan = dependencies.fans.find(name);
  if (!fan) return candidate;
  if (!candidate.isLocal) {
    const hasAttempt = fan.attempts.some((each) => findAttemptHostView(dependencies, each) === candidate);
    return hasAttempt ? registry.local : candidate;
  }
  const originHost = fan.home && findAttemptHostView(dependencies, { host: fan.home });
  return originHost && registry.listHosts().includes(originHost) ? originHost : candidate;
}
