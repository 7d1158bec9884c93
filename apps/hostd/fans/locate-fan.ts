import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import { shellQuote } from '#protocol/text';
import {
  findAdminDirectory,
  findAdminDirectoryByPath,
  findMovedWorktree,
  getFileId,
  isCheckoutOf,
  readGitLink,
} from '#worktree/admin-directory';
import { overwriteBase } from '#worktree/base';
import { relocateConfigSnapshot } from '#worktree/config-snapshot';
import { FALSE_EXIT, FATAL_EXIT, Git, type GitLocation } from '#worktree/git';
import { reconnectWorktree } from '#worktree/reconnect';
import { getAttemptRef, getFanRefs, getSavedRef } from '#worktree/refs';
import { openRepository, toBareStore } from '#worktree/repository';
import { isWithin } from '../system/path-trace.ts';
import {
  type Attempt,
  type Fan,
  type FanAttempt,
  type FanStore,
  getAttemptPaneName,
  listLocalAttempts,
} from './fan-store.ts';
import { protectAttempt } from './repository-guard.ts';

// The user may move, replace or delete a fan's repository and worktrees at any time. A command therefore calls
// `locateFan` before it uses the recorded paths.

/** The caller's environment, and its working directory if that is on this host. */
export interface SearchOrigin {
  cwd?: string;
  env: Environment;
}

export interface LocatedFan {
  fan: Fan;
  /** Set if the fan's repository was not found. No git command may run for the fan then. */
  missing?: FleetError;
}

/** True if an agent may have worked in the attempt's worktree. */
export const isWorktreeReady = ({ ports, isLaunched }: Attempt): boolean => ports !== undefined || isLaunched === true;

/** The recorded path, unless git knows that the worktree has been moved. */
export function getWorktreePath({ repository }: Fan, { host, worktree, branch }: Attempt): string {
  return (host ? undefined : findMovedWorktree(repository.gitDir, { path: worktree, branch })) ?? worktree;
}

/** Returns the worktree path of a local attempt. Throws if the worktree is missing or was replaced. */
export function requireWorktreePath(fan: Fan, attempt: Attempt): string {
  const [name, path] = [getAttemptPaneName(fan, attempt), getWorktreePath(fan, attempt)];
  const { gitDir } = fan.repository;
  if (findAdminDirectoryByPath(gitDir, path) && !findAdminDirectory(gitDir, path)) {
    const hint = `Move that directory away. \`fleet restore ${fan.name}\` then recreates the worktree from what was saved.`;
    throw new FleetError('not_found', `the worktree of ${name} was replaced by another directory: ${path}`, hint);
  }
  if (existsSync(path)) return path;
  if (!isWorktreeReady(attempt)) {
    const message = `${name} has no worktree${attempt.failure ? `: ${attempt.failure}` : ''}`;
    throw new FleetError('not_found', message, 'The same `fleet fan` command starts it again.');
  }
  throw createMissingWorktreeError(fan, attempt);
}

function createMissingWorktreeError(fan: Fan, attempt: Attempt): FleetError {
  return new FleetError(
    'not_found',
    `the worktree of ${getAttemptPaneName(fan, attempt)} is missing: ${attempt.worktree}`,
    `If you moved it, run \`git worktree repair\` in it. \`fleet restore ${fan.name}\` recreates it from what was saved.`,
  );
}

/** Returns an error if the worktree of a local attempt is missing and `clean` has not saved it. */
export async function detectLostWorktree(
  fan: Fan,
  attempt: Attempt,
  env: Environment,
): Promise<FleetError | undefined> {
  if (!isWorktreeReady(attempt) || existsSync(getWorktreePath(fan, attempt))) return undefined;
  const saved = await Git.inStore(fan.repository, env).resolveRef(getSavedRef(getAttemptRef(fan.name, attempt.name)));
  return saved ? undefined : createMissingWorktreeError(fan, attempt);
}

/** Returns undefined if `revision` or the repository does not exist. */
async function resolveRevision(git: Git, revision: string): Promise<string | undefined> {
  return existsSync(git.cwd) ? git.resolveRef(revision, [FALSE_EXIT, FATAL_EXIT]) : undefined;
}

/** A repository is the fan's if it has the fan's base ref, which no clone copies. */
async function hasBaseRef(git: Git, { name, base }: Fan): Promise<boolean> {
  return (await resolveRevision(git, getFanRefs(name).base)) === base.commit;
}

async function findCheckout(directory: string | undefined, env: Environment): Promise<GitLocation | undefined> {
  return directory === undefined ? undefined : openRepository(directory, env).catch(() => undefined);
}

/** Ignores a `cwd` inside one of the fan's worktrees, where an agent controls `.git`. */
function findCallerCheckout(fan: Fan, { cwd, env }: SearchOrigin): Promise<GitLocation | undefined> {
  const isInAttempt = listLocalAttempts(fan).some((attempt) => isWithin(getWorktreePath(fan, attempt), cwd ?? ''));
  return findCheckout(isInAttempt || fan.home ? undefined : cwd, env);
}

/** Lists the possible locations of the repository, the most likely first. */
async function listCandidates(fan: Fan, origin: SearchOrigin): Promise<GitLocation[]> {
  const { root, gitDir } = fan.repository;
  // `git worktree repair` writes the new path into each worktree. An agent can too, but cannot forge the file id.
  const linked = listLocalAttempts(fan)
    .flatMap(({ worktree }) => readGitLink(worktree) ?? [])
    .map((record) => dirname(dirname(record)))
    .filter((path) => fan.gitDirId !== undefined && getFileId(path) === fan.gitDirId)
    .map((path) => ({ gitDir: path, root: fan.home ? path : root }));
  const checkouts = await Promise.all([findCheckout(root, origin.env), findCallerCheckout(fan, origin)]);
  return [{ root, gitDir }, ...checkouts.flatMap((checkout) => checkout ?? []), ...linked];
}

/** Returns the new checkout root. The main worktree remains the root, as does a worktree that is still linked. */
function chooseRoot({ root, gitDir }: GitLocation, found: GitLocation): string {
  if (isCheckoutOf({ root, gitDir: found.gitDir })) return root;
  return gitDir === join(root, '.git') && basename(found.gitDir) === '.git' ? dirname(found.gitDir) : found.root;
}

async function updateRepository(fans: FanStore, fan: Fan, found: GitLocation, env: Environment): Promise<Fan> {
  const old = fan.repository;
  const location = { gitDir: found.gitDir, root: chooseRoot(old, found) };
  const settings = await relocateConfigSnapshot(location, old.settings, env);
  const translatePath = (path: string): string => {
    const key = (['gitDir', 'root'] as const).find((each) => isWithin(old[each], path));
    return key ? location[key] + path.slice(old[key].length) : path;
  };
  return fans.update(fan.name, ({ submodules }) => ({
    repository: { ...old, ...location, settings },
    gitDirId: getFileId(location.gitDir),
    submodules: submodules.map((submodule) => ({ ...submodule, gitDir: translatePath(submodule.gitDir) })),
  }));
}

/**
 * Accepts the repository at the recorded path although it lacks the fan's refs, as a new clone does. Requires the base
 * commit, and work that is stored outside the old repository.
 */
async function adoptRepository(fans: FanStore, fan: Fan, env: Environment): Promise<Fan | undefined> {
  const { root, gitDir } = fan.repository;
  const local = listLocalAttempts(fan);
  const hasWork = local.length === 0 || local.some(({ worktree }) => existsSync(worktree));
  if (!hasWork && getFileId(gitDir) !== fan.gitDirId) return undefined;
  const git = Git.withLiveConfig(toBareStore(gitDir), env);
  if (!(await resolveRevision(git, `${fan.base.commit}^{commit}`))) return undefined;
  // Another FLEET_HOME may have used the name in this repository.
  if (await resolveRevision(git, getFanRefs(fan.name).base)) return undefined;
  const adopted = await updateRepository(fans, fan, { root, gitDir }, env);
  await overwriteBase(adopted.repository, fan.name, fan.base, env);
  return fans.update(fan.name, ({ attempts }) => ({
    attempts: attempts.map((attempt) => ({ ...attempt, fetched: undefined })),
  }));
}

function createMissingRepositoryError(fan: Fan): FleetError {
  const { root, gitDir, settings } = fan.repository;
  const worktrees = listLocalAttempts(fan)
    .map(({ worktree }) => worktree)
    .filter((path) => existsSync(path));
  const files = worktrees.length > 0 ? ` The attempts' files are in ${shellQuote(dirname(worktrees[0] ?? ''))}.` : '';
  if (!existsSync(settings)) {
    const message = `the git settings that were saved for ${fan.name} are missing: ${settings}`;
    return new FleetError('not_found', message, `Its branches and refs/fleet/${fan.name} stay in ${gitDir}.${files}`);
  }
  const subject = `the ${fan.home ? 'cache' : 'repository'} of ${fan.name}`;
  const path = gitDir === join(root, '.git') ? root : gitDir;
  const message = existsSync(gitDir)
    ? `${subject} was replaced: ${path} does not have ${getFanRefs(fan.name).base}`
    : `${subject} is missing: ${path}`;
  const remedy = fan.home ? 'move it back' : 'run the command in it';
  return new FleetError('not_found', message, `If you moved it, ${remedy}.${files}`);
}

async function findRepository(fans: FanStore, fan: Fan, origin: SearchOrigin): Promise<Fan | undefined> {
  const { env } = origin;
  if (!existsSync(fan.repository.settings)) return undefined;
  if (await hasBaseRef(Git.inStore(fan.repository, env), fan)) return fan;
  for (const candidate of await listCandidates(fan, origin)) {
    const isFound = await hasBaseRef(Git.withLiveConfig(toBareStore(candidate.gitDir), env), fan);
    if (isFound) return updateRepository(fans, fan, candidate, env);
  }
  return adoptRepository(fans, fan, env);
}

async function reconnectWorktrees(fan: Fan, env: Environment): Promise<void> {
  const { repository, base, submodules } = fan;
  for (const attempt of listLocalAttempts(fan).filter(isWorktreeReady)) {
    const reconnection = { path: attempt.worktree, branch: attempt.branch, head: base.head, submodules, env };
    // If this fails, the command that reads the worktree reports it, and the other attempts stay usable.
    if (await reconnectWorktree(repository, reconnection).catch(() => false)) await protectAttempt(fan, attempt, env);
  }
}

/** Finds the fan's repository, stores its path if that has changed, and reconnects the worktrees to it. */
export function locateFan(fans: FanStore, name: string, origin: SearchOrigin): Promise<LocatedFan> {
  return runSerialized(`locate ${name}`, async () => {
    const recorded = fans.get(name);
    if (fans.startingNames.has(name)) return { fan: recorded };
    const fan = await findRepository(fans, recorded, origin);
    if (!fan) return { fan: recorded, missing: createMissingRepositoryError(recorded) };
    await reconnectWorktrees(fan, origin.env);
    if (isCheckoutOf(fan.repository)) return { fan };
    // The fan was started in a linked worktree that no longer exists. Use the caller's checkout, for this command only.
    const checkout = await findCallerCheckout(fan, origin);
    const root = checkout?.gitDir === fan.repository.gitDir ? checkout.root : fan.repository.root;
    return { fan: { ...fan, repository: { ...fan.repository, root } } };
  });
}

/** Like `locateFan`, but throws if the repository is missing. */
export async function requireFan(fans: FanStore, name: string, origin: SearchOrigin): Promise<Fan> {
  const { fan, missing } = await locateFan(fans, name, origin);
  if (missing) throw missing;
  return fan;
}

/** Like `requireFan`, for a `FAN/ATTEMPT` name. */
export async function requireAttempt(fans: FanStore, name: string, origin: SearchOrigin): Promise<FanAttempt> {
  const fan = await requireFan(fans, fans.attempt(name).fan.name, origin);
  return { fan, attempt: fans.attempt(name).attempt };
}
