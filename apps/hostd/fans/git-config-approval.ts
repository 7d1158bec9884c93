import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import { formatTruncatedList } from '#protocol/text';
import { listConfigCommands } from '#worktree/config-commands';
import { type GitSetting, snapshotConfig } from '#worktree/config-snapshot';
import type { GitLocation } from '#worktree/git';
import { assertNoHiddenFiles } from '../access/task-repository.ts';
import { readStored, writeStored } from '../storage/stored-file.ts';
import type { Dependencies } from './dependencies.ts';
import { getConfigSnapshotDirectory } from './paths.ts';

/** Stores digests, because a credential helper's command may contain a token. */
const storedSchema = z.object({ known: z.array(z.string()) });

export type ConfigSnapshotter = <Location extends GitLocation>(
  location: Location,
) => Promise<Location & { settings: string }>;

interface ApprovalOptions {
  isConfirmed: boolean;
  /** A pane may have created the repository, so even its initial config needs confirmation. */
  isForPane?: boolean;
  env: Environment;
}

function createUnconfirmedError(programs: string[]): FleetError {
  const message = `git's settings name a program that no earlier fan has used: ${formatTruncatedList(programs)}`;
  const hint = 'If you set that, add --yes. If not, an agent did: `git config --list --show-origin` shows where.';
  return new FleetError('needs_confirmation', message, hint);
}

/**
 * Returns a function that snapshots the git config of `repo` or one of its submodules for a new fan. The snapshot is
 * trusted as the user's config, but an agent of an earlier fan may have edited it. Each program that was added since
 * then therefore needs one confirmation.
 */
export function createConfigSnapshotter(
  { paths, corruptFiles }: Dependencies<'paths' | 'corruptFiles'>,
  repo: GitLocation,
  { isConfirmed, isForPane, env }: ApprovalOptions,
): ConfigSnapshotter {
  const directory = join(paths.state, 'git-programs');
  /** The lists that this fan creates. Their programs need no confirmation. */
  const createdLists = new Set<string>();
  const approvePrograms = async (name: string, programs: string[]): Promise<void> => {
    const path = join(directory, `${name}.json`);
    const known = readStored(path, storedSchema, corruptFiles)?.known;
    if (!known && (!isForPane || name === 'personal')) createdLists.add(name);
    const newPrograms = programs.filter((program) => !known?.includes(computeDigest(program)));
    if (newPrograms.length > 0 && !isConfirmed && !createdLists.has(name)) throw createUnconfirmedError(newPrograms);
    if (known && newPrograms.length === 0) return;
    await mkdir(directory, { recursive: true, mode: 0o700 });
    await writeStored(path, { known: [...(known ?? []), ...newPrograms.map((program) => computeDigest(program))] });
  };
  const checkSettings = async (location: GitLocation, settings: GitSetting[]): Promise<void> => {
    if (isForPane) await assertNoHiddenFiles(paths, location.root);
    const { personal, own } = await listConfigCommands(location, settings, env);
    await runSerialized(directory, () =>
      approvePrograms('personal', personal).then(() => approvePrograms(computeDigest(repo.gitDir), own)),
    );
  };
  return (location) =>
    snapshotConfig(location, getConfigSnapshotDirectory(paths), env, (settings) => checkSettings(location, settings));
}
