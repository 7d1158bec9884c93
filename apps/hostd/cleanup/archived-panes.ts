import { existsSync } from 'node:fs';
import { cp, mkdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { FleetPaths } from '#protocol/paths';
import type { Dependencies } from '../fans/dependencies.ts';
import { type Attempt, type Fan, getAttemptPaneName } from '../fans/fan-store.ts';
import type { Pane } from '../panes/pane.ts';
import type { Panes } from '../panes/panes.ts';
import { isWithin } from '../system/path-trace.ts';
import { listDirectoryEntries } from './trash.ts';

/** In the state directory, like all saved output, so that no pane can read it. */
export const getPaneArchiveDirectory = (paths: FleetPaths, fan: Fan): string =>
  join(paths.state, 'cleaned-panes', fan.id);
const getPaneDirectory = (paths: FleetPaths, id: string): string => join(paths.state, 'panes', id);

/** Lists the attempt's agent pane, and the other panes that were started in its worktree. */
export function listAttemptPanes(panes: Panes, fan: Fan, attempt: Attempt): Pane[] {
  const paneName = getAttemptPaneName(fan, attempt);
  return panes.all().filter(({ spec }) => spec.name === paneName || isWithin(attempt.worktree, spec.cwd));
}

/** Removes an exited pane, and archives its screen and conversation id. */
export async function archivePane(
  { paths, panes }: Dependencies<'paths' | 'panes'>,
  fan: Fan,
  pane: Pane,
): Promise<void> {
  const archivedPath = join(getPaneArchiveDirectory(paths, fan), pane.spec.id);
  await pane.saver.saveNow();
  await mkdir(getPaneArchiveDirectory(paths, fan), { recursive: true, mode: 0o700 });
  await rm(archivedPath, { recursive: true, force: true });
  await cp(getPaneDirectory(paths, pane.spec.id), archivedPath, { recursive: true });
  await panes.remove(pane);
}

export async function restoreArchivedPanes({ paths, panes }: Dependencies<'paths' | 'panes'>, fan: Fan): Promise<void> {
  const archiveDirectory = getPaneArchiveDirectory(paths, fan);
  for (const id of listDirectoryEntries(archiveDirectory).filter((each) => !panes.get(each))) {
    if (existsSync(getPaneDirectory(paths, id))) await rm(getPaneDirectory(paths, id), { recursive: true });
    await rename(join(archiveDirectory, id), getPaneDirectory(paths, id));
    panes.reopen(id);
  }
  await rm(archiveDirectory, { recursive: true, force: true });
}
