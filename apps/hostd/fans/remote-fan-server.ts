import { existsSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { CheckedParams, Origin, Result } from '#protocol/methods';
import { findFreeBranchPrefix, toBareStore } from '#worktree/repository';
import type { Dependencies } from './dependencies.ts';
import { hasNoReadyWorktree, recordFan, repairFan, rollBackFan } from './fan-record.ts';
import type { Fan } from './fan-store.ts';
import { createConfigSnapshotter } from './git-config-approval.ts';
import { launchAttempts, type LaunchDependencies } from './launch-attempts.ts';
import { getCacheDirectory, getCopiedFilesDirectory } from './paths.ts';

export type RemoteFanDependencies = LaunchDependencies & Dependencies<'corruptFiles'>;

interface RemoteFanContext {
  originHostId: string;
  /** Holds the received `copy` files. It is renamed to its permanent path. */
  receivedDirectory: string;
  origin: Origin;
}

async function recordRemoteFan(
  dependencies: RemoteFanDependencies,
  params: CheckedParams<'fan.share'>,
  { originHostId, receivedDirectory, origin }: RemoteFanContext,
): Promise<void> {
  const { paths, fans, panes } = dependencies;
  const { id, name, prompt, base, check, checkFolder, setup, copy, cache, prefix } = params;
  const store = toBareStore(getCacheDirectory(paths, cache));
  const worktrees = join(paths.worktrees, cache, name);
  // A rollback deletes the worktrees and branches of this name, so none may exist yet.
  const isFree = !existsSync(worktrees) && (await findFreeBranchPrefix(store, name, origin.env));
  if (!isFree || fans.hasName(name) || panes.hasName(name)) {
    throw new FleetError('name_in_use', `the name "${name}" is in use`, 'Choose another name with --name.');
  }
  const snapshotConfig = createConfigSnapshotter(dependencies, store, {
    isConfirmed: params.launch.isConfirmed === true,
    env: origin.env,
  });
  const fanFields = {
    id,
    name,
    prompt,
    base,
    check,
    checkFolder,
    setup,
    copy,
    inherited: params.inherited,
    retries: params.retries,
  };
  fans.startingNames.add(name);
  try {
    const fan: Fan = {
      ...fanFields,
      createdAt: Date.now(),
      home: { id: originHostId, name: params.homeName, checkout: params.checkout },
      repository: await snapshotConfig({ ...store, prefix }),
      submodules: params.submodules.map(({ cache: key, ...rest }) => ({
        ...rest,
        gitDir: getCacheDirectory(paths, key),
      })),
      attempts: params.attempts.map(({ directory, ...each }) => ({
        ...each,
        worktree: join(worktrees, directory ?? each.name),
      })),
    };
    if (copy.length > 0) {
      const directory = getCopiedFilesDirectory(paths, id);
      await mkdir(dirname(directory), { recursive: true, mode: 0o700 });
      await rm(directory, { recursive: true, force: true });
      await rename(receivedDirectory, directory);
    }
    await recordFan(fans, fan, origin.env);
  } finally {
    fans.startingNames.delete(name);
  }
}

/** Starts the local attempts of another host's fan, or those that an earlier call did not start. */
export function acceptRemoteFan(
  dependencies: RemoteFanDependencies,
  params: CheckedParams<'fan.share'>,
  context: RemoteFanContext,
): Promise<Result<'fan.share'>> {
  const { id, name, launch } = params;
  const { origin } = context;
  return runSerialized(id, async () => {
    const existingFan = dependencies.fans.findByNameAndId(name, id);
    if (existingFan) await repairFan(existingFan, origin.env);
    else await recordRemoteFan(dependencies, params, context);
    const starts = await launchAttempts(dependencies, dependencies.fans.get(name), launch, { origin });
    const isUndone = hasNoReadyWorktree(dependencies.fans.get(name));
    if (isUndone) await rollBackFan(dependencies, dependencies.fans.get(name), origin.env);
    return { starts, isUndone };
  });
}
