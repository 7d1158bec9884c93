import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import { Git } from '#worktree/git';
import { selectIgnored } from '#worktree/ignored';
import type { Repository } from '#worktree/repository';
import { writeAtomically, writeIfChanged } from '../storage/stored-file.ts';
import { readSmallFile } from '../system/small-file.ts';
import { type DetectedProject, detectProject, formatProject } from './detect-project.ts';
import { PROJECT_FILE, requireConsent } from './project-file.ts';

/** Larger than any manifest. */
const MAX_FILE_BYTES = 16 * 1024 * 1024;
/** The files of dotenv for development and tests. Those for production stay out of an agent's worktree. */
const LOCAL_SETTINGS_PATTERN = /^\.env(\.(development|test))?(\.local)?$/;

const getDeclinedPath = (paths: FleetPaths, { gitDir }: Repository): string =>
  join(paths.state, 'confirmed', `init-declined-${computeDigest(gitDir)}`);

function detectFromNames(root: string, names: string[], copy: string[]): DetectedProject {
  const has = (path: string): boolean => names.includes(path.split('/')[0] ?? '') && existsSync(join(root, path));
  const read = (path: string): string =>
    has(path) ? readSmallFile(join(root, path), MAX_FILE_BYTES).replace(/^\ufeff|\r/g, '') : '';
  return detectProject({ has, read }, copy);
}

/** Detects the settings from the files in the root of the checkout. */
export async function detectCheckout({ root }: Repository, env: Environment): Promise<DetectedProject> {
  const names = await readdir(root);
  const ignored = new Set(await selectIgnored(Git.inDirectory(root, env), names));
  // A virtualenv may be called `.env`.
  const copy = [...ignored].filter(
    (name) => LOCAL_SETTINGS_PATTERN.test(name) && !existsSync(join(root, name, 'pyvenv.cfg')),
  );
  return detectFromNames(
    root,
    names.filter((name) => !ignored.has(name)),
    copy.sort(),
  );
}

/** True if the checkout has dependencies and no `.fleet.toml`, and the user has not declined one. Runs no git. */
export async function shouldOfferInit(paths: FleetPaths, repository: Repository): Promise<boolean> {
  const { root } = repository;
  if (existsSync(join(root, PROJECT_FILE)) || existsSync(getDeclinedPath(paths, repository))) return false;
  return detectFromNames(root, await readdir(root), []).project.setup !== undefined;
}

export function recordDeclinedInit(paths: FleetPaths, repository: Repository): Promise<void> {
  return writeIfChanged(getDeclinedPath(paths, repository), '', 0o600);
}

/** Also confirms the settings, because the caller shows them. Writing the same settings again succeeds. */
export async function writeProject(
  paths: FleetPaths,
  repository: Repository,
  { project }: DetectedProject,
  { replacesFile }: { replacesFile: boolean },
): Promise<void> {
  const [path, text] = [join(repository.root, PROJECT_FILE), formatProject(project)];
  const isCurrent = readSmallFile(path, MAX_FILE_BYTES) === text;
  if (existsSync(path) && !isCurrent && !replacesFile) {
    const hint = 'Edit it, compare it with `fleet init --dry-run`, or replace it with --force.';
    throw new FleetError('name_in_use', `${path} already exists`, hint);
  }
  await requireConsent(paths, repository, { project, hooks: [] }, { confirmed: true, onUnconfirmed: async () => {} });
  if (!isCurrent) await writeAtomically(path, text, 0o644);
}
