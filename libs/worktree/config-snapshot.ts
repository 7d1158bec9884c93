import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { createStorageErrorHandler } from './errors.ts';
import { listFilterDirectories } from './filter-state.ts';
import { CHECKOUT_VARIABLE, Git, type GitLocation, USER_CONFIG_FILE } from './git.ts';
import { toRawPath } from './parse-output.ts';

export interface GitSetting {
  scope: string;
  key: string;
  /** Undefined for a key without `=`, which git reads as true. */
  value: string | undefined;
}

/** The paths that all worktrees share, except `config` and `hooks`. See gitrepository-layout(5). */
const SHARED_PATHS = ['objects', 'refs', 'packed-refs', 'reftable', 'logs', 'info', 'shallow', 'worktrees', 'lfs'];
/**
 * Keys that include files which can change later, that describe a single checkout, that define hooks, or that would
 * store decrypted files in the repository.
 */
const EXCLUDED_KEY =
  /^(include\.|includeif\.|hook\.|(core\.(bare|worktree)|diff\..+\.cachetextconv|extensions\.worktreeconfig)$)/;
/** Git reads these keys only from the repository's own config file. */
const FORMAT_KEY = /^(extensions\.|core\.repositoryformatversion$)/;
/** The keys of git-config(1) and git-lfs-config(5) that can make one of fleet's git commands execute a program. */
const COMMAND_KEY = new RegExp(
  `^(${[
    'filter\\..+\\.(clean|smudge|process)',
    'merge\\..+\\.driver',
    'diff\\..+\\.textconv',
    'gpg\\.(.+\\.)?(program|defaultkeycommand)',
    'core\\.(sshcommand|askpass|gitproxy|alternaterefscommand)',
    'credential\\.(.+\\.)?helper',
    'remote\\..+\\.(uploadpack|receivepack|vcs)',
    'protocol\\.(ext\\.)?allow',
    'lfs\\.(extension\\..+\\.(clean|smudge)|customtransfer\\..+\\.(path|args))',
  ].join('|')})$`,
  'is',
);
/** The filter commands that `git lfs install` writes. */
const DEFAULT_LFS_COMMAND = /^git-lfs (filter-process( --skip)?|(clean|smudge( --skip)?) -- %f)$/;
const FILTER_COMMAND = /^(filter\..+\.(clean|smudge|process)|diff\..+\.textconv)$/;
/** Marks a snapshot whose textconv commands were validated. Release 0.1.0 copied them without confirmation. */
const TEXTCONV_MARKER = 'textconv-confirmed';

export const allowsTextconv = (settings: string | undefined): boolean =>
  settings !== undefined && existsSync(join(settings, TEXTCONV_MARKER));

/** Parses the output of `config --list --show-scope -z` as latin1, with one character for each byte. */
export function parseSettings(output: Buffer): GitSetting[] {
  const records = output.toString('latin1').matchAll(/([^\0]+)\0([^\n\0]+)(?:\n([^\0]*))?\0/gy);
  return Array.from(records, ([, scope = '', key = '', value]) => ({ scope, key, value }));
}

/** Decodes a key or value from `parseSettings` as UTF-8. */
export const decodeLatin1 = (text: string): string => Buffer.from(text, 'latin1').toString();

export async function listSettings(git: Git, flags: string[] = []): Promise<GitSetting[]> {
  return parseSettings(await git.run(['config', ...flags, '--list', '--includes', '--show-scope', '-z']));
}

export const isUserSetting = ({ scope }: GitSetting): boolean => scope !== 'local' && scope !== 'worktree';

export function isCommandSetting({ key, value }: GitSetting): boolean {
  return COMMAND_KEY.test(key) && Boolean(value) && !DEFAULT_LFS_COMMAND.test(value ?? '');
}

const quoteConfigValue = (text: string): string => `"${text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`;

export function formatSettings(settings: Pick<GitSetting, 'key' | 'value'>[]): Buffer {
  const lines = settings.map(({ key, value }) => {
    const [first, last] = [key.indexOf('.'), key.lastIndexOf('.')];
    const subsection = first === last ? '' : ` ${quoteConfigValue(key.slice(first + 1, last))}`;
    const assignment = value === undefined ? '' : ` = ${quoteConfigValue(value)}`;
    return `[${key.slice(0, first)}${subsection}]\n\t${key.slice(last + 1)}${assignment}\n`;
  });
  return Buffer.from(lines.join(''), 'latin1');
}

/** Like `formatSettings`, for keys and values that are Unicode text. */
export const formatConfig = (entries: [key: string, value: string][]): Buffer =>
  formatSettings(entries.map(([key, value]) => ({ key: toRawPath(key), value: toRawPath(value) })));

/**
 * Makes a filter or textconv command run in the user's checkout. It may be a script of the repository or import modules
 * from its working directory, and must not load an agent's version. It may also read a key from the checkout's git
 * directory.
 */
function wrapFilterCommand(setting: GitSetting): GitSetting {
  if (!FILTER_COMMAND.test(setting.key) || !setting.value) return setting;
  const variables = 'export GIT_WORK_TREE="$PWD"; [ ! -e .git ] || export GIT_DIR="$PWD/.git"';
  return { ...setting, value: `cd "$${CHECKOUT_VARIABLE}" || exit; ${variables}; ${setting.value}` };
}

function isIncluded({ scope, key }: GitSetting): boolean {
  // Settings from the environment are never stored. Each later call passes its own environment.
  return scope !== 'command' && !EXCLUDED_KEY.test(key) && (scope === 'local' || !FORMAT_KEY.test(key));
}

/**
 * Copies the repository's effective git config, from all scopes, into a proxy for the common git directory under
 * `parent`. With the result, git uses the same objects and refs, but ignores config that an agent writes later.
 * `validateSettings` receives exactly the copied settings, and may throw to reject them.
 */
export async function snapshotConfig<Location extends GitLocation>(
  repo: Location,
  parent: string,
  env: Environment,
  validateSettings?: (settings: GitSetting[]) => Promise<void>,
): Promise<Location & { settings: string }> {
  // A cache has no checkout and no user, so a command in its local config was added by an agent.
  const isUntrustedCommand = (setting: GitSetting): boolean =>
    repo.root === repo.gitDir && !isUserSetting(setting) && isCommandSetting(setting);
  const listed = await listSettings(Git.withLiveConfig(repo, env));
  const included = listed.filter((each) => isIncluded(each) && !isUntrustedCommand(each));
  await validateSettings?.(included);
  const config = formatSettings(included.map(wrapFilterCommand));
  const userConfig = formatSettings(included.filter(isUserSetting));
  return { ...repo, settings: await storeConfigSnapshot(repo, parent, { config, userConfig, hasMarker: true }) };
}

async function storeConfigSnapshot(
  repo: GitLocation,
  parent: string,
  { config, userConfig, hasMarker }: { config: Buffer; userConfig: Buffer; hasMarker: boolean },
): Promise<string> {
  const files = { config, [USER_CONFIG_FILE]: userConfig, ...(hasMarker && { [TEXTCONV_MARKER]: Buffer.alloc(0) }) };
  const filterDirectories = await listFilterDirectories(repo.gitDir, config);
  // The name is a hash of the content, so that all fans of a repository share one snapshot.
  const digest = computeDigest(`${repo.gitDir}\0`, config, userConfig, ...filterDirectories, ...Object.keys(files));
  const settings = join(parent, digest.slice(0, 16));
  if (existsSync(settings)) return settings;
  await createCommonDirProxy(repo, settings, files, filterDirectories).catch(
    createStorageErrorHandler(`write ${settings}`),
  );
  return settings;
}

/**
 * Copies the config snapshot in `settings` for a repository that has moved to, or been replaced by, `repo`. Only the
 * storage format is read from the live config, because a new clone may use another one. Returns the new directory.
 */
export async function relocateConfigSnapshot(repo: GitLocation, settings: string, env: Environment): Promise<string> {
  const git = Git.withLiveConfig(repo, env);
  const [snapshotSettings, liveSettings, userConfig] = await Promise.all([
    listSettings(git, ['--file', join(settings, 'config')]),
    listSettings(git, ['--local']),
    readFile(join(settings, USER_CONFIG_FILE)),
  ]);
  const config = formatSettings([
    ...snapshotSettings.filter(({ key }) => !FORMAT_KEY.test(key)),
    ...liveSettings.filter((setting) => FORMAT_KEY.test(setting.key) && isIncluded(setting)),
  ]);
  return storeConfigSnapshot(repo, dirname(settings), { config, userConfig, hasMarker: allowsTextconv(settings) });
}

export async function createCommonDirProxy(
  { gitDir }: GitLocation,
  directory: string,
  files: Record<string, Buffer>,
  extraSharedPaths: string[] = [],
): Promise<void> {
  await mkdir(join(directory, '..'), { recursive: true, mode: 0o700 });
  const tempPath = await mkdtemp(`${directory}.`);
  try {
    for (const [name, bytes] of Object.entries(files))
      await writeFile(join(tempPath, name), bytes, { mode: 0o600, flush: true });
    await Promise.all(
      [...SHARED_PATHS, ...extraSharedPaths].map((name) => symlink(join(gitDir, name), join(tempPath, name))),
    );
    await rename(tempPath, directory);
  } catch (error) {
    await rm(tempPath, { recursive: true, force: true });
    if (!existsSync(directory)) throw error;
  }
}
