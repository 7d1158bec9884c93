import { existsSync } from 'node:fs';
import { removeCompletionRequest } from '#arbiter/board/unfinished-work';
import { formatAddress } from '#protocol/address';
import type { Environment } from '#protocol/environment';
import type { Result } from '#protocol/methods';
import { truncateToBytes } from '#protocol/text';
import { isCheckoutOf } from '#worktree/admin-directory';
import type { CleanupCoordinator } from '../../cleanup/cleanup-coordinator.ts';
import { type DiskUsageCache, MEASURE_TIMEOUT_MS } from '../../cleanup/disk-usage.ts';
import { getAttemptHostName, type HostLookup } from '../../fans/attempt-host.ts';
import { type Attempt, type Fan, type FanStore, getAttemptPaneName, listLocalAttempts } from '../../fans/fan-store.ts';
import {
  getWorktreePath,
  isWorktreeReady,
  type LocatedFan,
  locateFan,
  type SearchOrigin,
} from '../../fans/locate-fan.ts';
import { toIsoTime } from '../../links/replication/host-registry.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';

/** Enough to recognize the prompt, which may be a complete specification. */
const MAX_PROMPT_BYTES = 160;

interface FansMethodDependencies extends HostLookup {
  fans: FanStore;
  diskUsage: DiskUsageCache;
  cleanupCoordinator: CleanupCoordinator;
}

/** Returns sizes by host id; the key of the local host is undefined. Omits a host that is down or times out. */
async function measureSizesByHost(
  dependencies: FansMethodDependencies,
  fans: Fan[],
): Promise<Map<string | undefined, Record<string, number>>> {
  const ids = new Set(fans.flatMap(({ attempts }) => attempts.map((attempt) => attempt.host?.id)));
  const links = dependencies.links.all().filter(({ isStale, spec }) => !isStale && spec.hostId && ids.has(spec.hostId));
  const signal = AbortSignal.timeout(2 * MEASURE_TIMEOUT_MS);
  const responses = await Promise.allSettled([
    dependencies.diskUsage.measure().then((sizes) => [undefined, sizes] as const),
    ...links.map(
      async (link) => [link.spec.hostId, (await link.call('share.sizes', {}, { signal })).bytesById] as const,
    ),
  ]);
  return new Map(responses.flatMap((response) => (response.status === 'fulfilled' ? [response.value] : [])));
}

/** By fan name, the recorded paths on this host that were not found. */
async function listMissingPaths(fanStore: FanStore, origin: SearchOrigin): Promise<Map<string, string[]>> {
  const pathsByName = new Map<string, string[]>();
  // One lookup serves all cleaned fans of the same repository, of which there may be thousands.
  const searches = new Map<string | undefined, LocatedFan>();
  for (const { name, cleanedAt, gitDirId, repository } of fanStore.all()) {
    const key = cleanedAt === undefined ? name : `${gitDirId} ${repository.root}`;
    // The fan may have been deleted in the meantime.
    const located = searches.get(key) ?? (await locateFan(fanStore, name, origin).catch(() => undefined));
    if (!located) continue;
    const { fan, missing } = located;
    if (missing || fan.repository.root === repository.root) searches.set(key, located);
    const attempts = cleanedAt === undefined ? listLocalAttempts(fan).filter(isWorktreeReady) : [];
    const worktrees = attempts.map((attempt) => getWorktreePath(fan, attempt)).filter((path) => !existsSync(path));
    pathsByName.set(name, [...(missing || !isCheckoutOf(fan.repository) ? [fan.repository.root] : []), ...worktrees]);
  }
  return pathsByName;
}

export const fansMethod = defineMethod({
  name: 'fans',
  permission: 'owner',
  locate: routeToHost,
  async handle({ params, hostName, registry }, dependencies: FansMethodDependencies) {
    const origin = params.origin ?? { env: process.env as Environment };
    const missingPaths = params.sizes ? await listMissingPaths(dependencies.fans, origin) : undefined;
    const all = dependencies.fans.all().sort((a, b) => b.createdAt - a.createdAt);
    const sizes = params.sizes ? await measureSizesByHost(dependencies, all) : undefined;
    const alive = new Set(dependencies.registry.listPanes().flatMap(({ pane }) => (pane.alive ? pane.name : [])));
    const getHostName = (attempt: Attempt): string => getAttemptHostName(dependencies, attempt, hostName);
    const prefix = hostName === registry.local.name ? undefined : hostName;

    const describeFan = (fan: Fan): Result<'fans'>['fans'][number] => {
      const attemptByHostId = new Map(fan.attempts.map((attempt) => [attempt.host?.id, attempt]));
      const parts = [...attemptByHostId].map(([id, attempt]) => ({ attempt, bytes: sizes?.get(id)?.[fan.id] }));
      const unmeasured = parts.filter(({ bytes }) => bytes === undefined);
      return {
        name: fan.name,
        address: formatAddress(prefix, fan.name),
        state: dependencies.cleanupCoordinator.isUnfinished(fan) ? 'cleaning' : fan.cleanedAt ? 'cleaned' : 'open',
        created: toIsoTime(fan.createdAt),
        repository: fan.home ? `from ${fan.home.name}` : fan.repository.root,
        prompt: truncateToBytes(removeCompletionRequest(fan.prompt), MAX_PROMPT_BYTES),
        attempts: fan.attempts.map((attempt) => {
          const name = getAttemptPaneName(fan, attempt);
          return { name, host: getHostName(attempt), alive: alive.has(name) };
        }),
        disk_bytes: unmeasured.length === parts.length ? null : parts.reduce((sum, { bytes = 0 }) => sum + bytes, 0),
        unmeasured_hosts: sizes ? unmeasured.map(({ attempt }) => getHostName(attempt)) : [],
        missing: missingPaths?.get(fan.name),
      };
    };
    return { fans: all.map(describeFan) };
  },
});
