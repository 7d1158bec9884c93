import { existsSync, rmSync } from 'node:fs';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import { Git } from '#worktree/git';
import {
  findGuardDirectory,
  formatRelocationConfig,
  getGuardDirectory,
  inferOwnedRefs,
  installGuard,
  removeGuards,
} from '#worktree/guard';
import { getAttemptRef } from '#worktree/refs';
import { readSavedState } from '#worktree/saved-state';
import { importLooseStash } from '#worktree/stash';
import { findMovedWorktree, findAdminDirectory } from '#worktree/admin-directory';
import { getRelocationFile } from '../panes/git-wrapper.ts';
import { writeAtomically } from '../storage/stored-file.ts';
import { type Attempt, listLocalAttempts, type Fan, type FanStore } from './fan-store.ts';

/** Installs or updates the guard of an attempt's worktree, if that exists. */
export async function protectAttempt(fan: Fan, attempt: Attempt, env: Environment): Promise<void> {
  const { repository } = fan;
  const { branch, worktree } = attempt;
  const path = findMovedWorktree(repository.gitDir, { path: worktree, branch }) ?? worktree;
  const record = findAdminDirectory(repository.gitDir, path);
  if (!record || !existsSync(path)) return;
  let ownedRefs: string[] = [];
  if (attempt.isLaunched && !existsSync(getGuardDirectory(repository.gitDir, branch))) {
    const git = Git.inWorktree(repository, path, env);
    const saved = await readSavedState(git, getAttemptRef(fan.name, attempt.name));
    ownedRefs = await inferOwnedRefs(git, fan.createdAt, saved?.checkedOut);
    await importLooseStash(git, record);
  }
  await installGuard(repository, { path, branch, env }, ownedRefs);
}

/** Removes the guards of a fan that is being deleted. */
export function unprotectFan(fan: Fan, env: Environment): Promise<void> {
  const branches = listLocalAttempts(fan).map(({ branch }) => branch);
  return removeGuards(fan.repository, branches, env);
}

const listGuardDirectories = (fan: Fan): string[] =>
  listLocalAttempts(fan).map(({ branch }) => getGuardDirectory(fan.repository.gitDir, branch));

/** Installs guards in worktrees that an earlier release created, and updates them when a repository moves. */
export class RepositoryGuard {
  /** By fan name. A guard refers to its hooks by absolute path, so it needs an update when the git directory moves. */
  private readonly guardedFans = new Map<string, Fan>();

  constructor(
    private readonly paths: FleetPaths,
    private readonly fans: FanStore,
    private readonly onFailure: () => void,
  ) {}

  /** Resolves once no worktree is without a guard. Existing guards are updated in the background. */
  async start(): Promise<void> {
    this.fans.on('change', this.onFanChange);
    const updates = this.fans.listOpen().map((fan) => {
      const isGuarded = listLocalAttempts(fan).every(({ worktree }) => findGuardDirectory(worktree));
      return { isGuarded, done: this.protectFan(fan) };
    });
    await Promise.all(updates.filter(({ isGuarded }) => !isGuarded).map(({ done }) => done));
  }

  close(): void {
    this.fans.off('change', this.onFanChange);
  }

  private async protectFan(fan: Fan): Promise<void> {
    this.guardedFans.set(fan.name, fan);
    for (const attempt of listLocalAttempts(fan))
      await protectAttempt(fan, attempt, process.env as Environment).catch(this.onFailure);
  }

  private async relocateFan(fan: Fan): Promise<void> {
    await this.protectFan(fan);
    for (const guard of listGuardDirectories(fan))
      await writeAtomically(getRelocationFile(this.paths, guard), formatRelocationConfig(guard));
  }

  private readonly onFanChange = (name: string): void => {
    const [previous, fan] = [this.guardedFans.get(name), this.fans.find(name)];
    if (fan) {
      this.guardedFans.set(name, fan);
      if (previous && previous.repository.gitDir !== fan.repository.gitDir) this.relocateFan(fan).catch(this.onFailure);
    } else if (previous) {
      this.guardedFans.delete(name);
      for (const guard of listGuardDirectories(previous)) rmSync(getRelocationFile(this.paths, guard), { force: true });
    }
  };
}
