import type { Connection } from '#protocol/connection';
import { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';
import { FAN_METHODS } from '#protocol/methods/fans';
import type { FleetPaths } from '#protocol/paths';
import { addToCache } from '#worktree/cache';
import { listLfsFiles } from '#worktree/lfs';
import { selectKnownCommits } from '#worktree/packs';
import { readChanges } from '../../fans/attempt-snapshot.ts';
import { getReceivedCommitFiles, isCommitEntry, sendCommit } from '../../fans/commit-transfer.ts';
import type { FanStore } from '../../fans/fan-store.ts';
import { FileReceiver, FileSender, type ReceiveOptions } from '../../fans/file-transfer.ts';
import { type CapabilityDependencies, getHostCapabilities } from '../../fans/host-capabilities.ts';
import { requireFan } from '../../fans/locate-fan.ts';
import { getCacheDirectory } from '../../fans/paths.ts';
import { acceptRemoteFan, type RemoteFanDependencies } from '../../fans/remote-fan-server.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';

// The methods that a fan's origin host calls on its remote hosts.

type CallerContext = Pick<Call<'fan.offer'>, 'connection' | 'getOrigin'>;

/**
 * A login shell can take seconds to start. `fan.offer` starts one, and later calls on that connection reuse its
 * environment.
 */
const loginOrigins = new WeakMap<Connection, Promise<Origin>>();

function getLoginOrigin({ connection, getOrigin }: CallerContext, { isFresh = false } = {}): Promise<Origin> {
  const login = (isFresh ? undefined : loginOrigins.get(connection)) ?? getOrigin();
  loginOrigins.set(connection, login);
  return login;
}

function withReceivedFiles<T>(
  paths: FleetPaths,
  call: Call<'fan.receive'> | Call<'fan.share'>,
  options: ReceiveOptions,
  use: (receiver: FileReceiver) => Promise<T>,
): Promise<T> {
  return FileReceiver.open(paths, options, async (receiver) => {
    call.stream.onMessage((message) => {
      const { success, data } = FAN_METHODS['fan.receive'].accepts.safeParse(message);
      return success ? receiver.receiveChunk(data) : receiver.endInput();
    });
    void call.stream.ended.then(() => receiver.endInput());
    await receiver.waitUntilComplete();
    return use(receiver);
  });
}

export const fanOfferMethod = defineMethod({
  name: 'fan.offer',
  permission: 'owner',
  handle: async (call, dependencies: CapabilityDependencies) =>
    getHostCapabilities(dependencies, call.params, await getLoginOrigin(call, { isFresh: true })),
});

export const fanReceiveMethod = defineMethod({
  name: 'fan.receive',
  permission: 'owner',
  handle: (call, { paths }: { paths: FleetPaths }) =>
    withReceivedFiles(paths, call, { accepts: isCommitEntry }, async (receiver) => {
      const { cache, ...packParams } = call.params;
      const { env } = await getLoginOrigin(call);
      await addToCache(getCacheDirectory(paths, cache), { ...packParams, ...getReceivedCommitFiles(receiver) }, env);
      return {};
    }),
});

export const fanShareMethod = defineMethod({
  name: 'fan.share',
  permission: 'owner',
  handle(call, dependencies: RemoteFanDependencies) {
    const { params, fromHostId: originHostId } = call;
    if (originHostId === undefined)
      throw new FleetError('usage', 'only a linked host may call fan.share', 'Run `fleet fan` to start a fan.');
    return withReceivedFiles(dependencies.paths, call, { accepts: () => true }, async ({ directory }) =>
      acceptRemoteFan(dependencies, params, {
        originHostId,
        receivedDirectory: directory,
        origin: await getLoginOrigin(call),
      }),
    );
  },
});

export const fanSnapshotMethod = defineMethod({
  name: 'fan.snapshot',
  permission: 'owner',
  async handle(call, { fans }: { fans: FanStore }) {
    const { id, have, haveChanges } = call.params;
    const { fan: recorded, attempt } = fans.attempt(call.params.attempt);
    if (recorded.id !== id)
      throw new FleetError(
        'not_found',
        `"${recorded.name}" is a different fan on this host`,
        'The record of the requested fan was removed from this host.',
      );
    const { env } = await getLoginOrigin(call);
    const fan = await requireFan(fans, recorded.name, { env });
    const { snapshot, id: changes, lost } = await readChanges(fan, attempt, env);
    // The record has the snapshot as a parent, so one pack holds both.
    const commit = changes ?? snapshot;
    const sender = new FileSender(call.emit, call.signal);
    if (snapshot !== have || changes !== haveChanges) {
      const known = [haveChanges, have].filter((each) => each !== undefined);
      const haves = [...(await selectKnownCommits(fan.repository, known, env)), fan.base.commit];
      const lfs = await listLfsFiles(fan.repository, { commit, since: haves[0], env });
      await sendCommit(sender, fan.repository, { commit, haves, shallow: [], lfs }, env);
    }
    await sender.end();
    return { commit: snapshot, changes, lost };
  },
});
