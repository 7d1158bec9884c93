import type { DiskUsageCache } from '../../cleanup/disk-usage.ts';
import type { AttemptHosts } from '../../fans/attempt-hosts.ts';
import type { FanStore } from '../../fans/fan-store.ts';
import { defineMethod } from '../../rpc/method.ts';

// The cleanup methods that a fan's origin host calls on its remote hosts.

interface CleanupServices {
  fans: FanStore;
  attemptHosts: AttemptHosts;
}

export const shareCleanMethod = defineMethod({
  name: 'share.clean',
  permission: 'owner',
  async handle(call, { fans, attemptHosts }: CleanupServices) {
    const { params } = call;
    const fan = fans.findByNameAndId(params.fan, params.id);
    if (!fan) return { attempts: [] };
    const origin = await call.getOrigin();
    const attempts = await attemptHosts.local.cleanFan(fan, origin);
    const leftovers = params.forget ? await attemptHosts.local.deleteFan(fan, attempts, origin) : undefined;
    return { attempts, leftovers };
  },
});

export const shareRestoreMethod = defineMethod({
  name: 'share.restore',
  permission: 'owner',
  async handle(call, { fans, attemptHosts }: CleanupServices) {
    const fan = fans.findByNameAndId(call.params.fan, call.params.id);
    return { attempts: fan ? await attemptHosts.local.restoreFan(fan, await call.getOrigin()) : [] };
  },
});

export const shareNestedMethod = defineMethod({
  name: 'share.nested',
  permission: 'owner',
  async handle(call, { fans, attemptHosts }: CleanupServices) {
    const { params } = call;
    if (!fans.findByNameAndId(params.fan, params.id)) return { repositories: [] };
    const { fan, attempt } = fans.attempt(params.attempt);
    const { env } = await call.getOrigin();
    return { repositories: await attemptHosts.getByAttempt(attempt).listNestedRepositories(fan, attempt, env) };
  },
});

export const shareSizesMethod = defineMethod({
  name: 'share.sizes',
  permission: 'owner',
  handle: async (_call, { diskUsage }: { diskUsage: DiskUsageCache }) => ({ bytesById: await diskUsage.measure() }),
});
