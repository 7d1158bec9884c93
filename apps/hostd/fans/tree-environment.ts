import { existsSync, realpathSync } from 'node:fs';
import { mkdir, readdir, rename, rm, symlink } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { runSerialized } from '#protocol/keyed-mutex';
import { createStorageErrorHandler } from '#worktree/errors';
import { BASE_LINK_SUFFIX, getOverlaysDirectory } from '../confinement/writable-worktree.ts';
import { isWithin } from '../system/path-trace.ts';
import { type Fan, listLocalAttempts, listLocalFanAttempts } from './fan-store.ts';
import type { InstallGuard } from './install-guard.ts';
import { getWorktreePath } from './locate-fan.ts';
import {
  getImportRoots,
  listInstallPrefixes,
  listNames,
  listPathPrefixes,
  listProjectVirtualenvs,
  listSiteDirectories,
  listUserBases,
  readEditableInstalls,
  readInstalledFile,
} from './python-installs.ts';
import {
  isVirtualenv,
  writeInterpreterRedirect,
  writeUserBaseOverlay,
  writeVirtualenvOverlay,
} from './virtualenv-overlay.ts';

export interface Trees {
  /** The tree whose code is to run: an attempt's worktree, or the copy that is being checked. */
  own: string;
  /** Other directories that hold the repository's files, the user's checkout first. */
  others: string[];
}

/** These would make git operate on the checkout, `cd -` enter it, and Cargo run another tree's build. */
const DROPPED_VARIABLES = /^(GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)|OLDPWD|CARGO_(BUILD_)?TARGET_DIR)$/;
const SEARCH_PATH_VARIABLES = [
  'PATH',
  'PYTHONPATH',
  'NODE_PATH',
  'CLASSPATH',
  'RUBYLIB',
  'PERL5LIB',
  'LD_LIBRARY_PATH',
];
/** These name the files by which a tool finds the project. */
const PROJECT_FILE_VARIABLES = ['BUNDLE_GEMFILE', 'COMPOSE_FILE', 'GOWORK', 'PIPENV_PIPFILE'];

const isPythonProject = (tree: string): boolean =>
  ['pyproject.toml', 'setup.py'].some((name) => existsSync(join(tree, name)));

function resolveLinks(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/** The path in `own` that corresponds to a path in another tree. It need not exist. */
function mapPath(path: string, { own, others }: Trees): string | undefined {
  if (!isAbsolute(path)) return undefined;
  for (const candidate of [resolve(path), resolveLinks(path)]) {
    if (isWithin(own, candidate) || isWithin(getOverlaysDirectory(own), candidate)) return undefined;
    // One checkout may lie inside another.
    const [root] = others.filter((other) => isWithin(other, candidate)).sort((a, b) => b.length - a.length);
    if (root !== undefined) return join(own, relative(root, candidate));
  }
  return undefined;
}

function findCounterpart(path: string, trees: Trees): string | undefined {
  const mapped = mapPath(path, trees);
  return mapped !== undefined && existsSync(mapped) ? mapped : undefined;
}

/** Creates the overlay for `key` unless it exists. A pane can write to it from then on, so the daemon never does. */
async function ensureOverlay(
  { own }: Trees,
  key: string,
  write: (tempPath: string, path: string) => Promise<void>,
): Promise<string> {
  const path = join(getOverlaysDirectory(own), computeDigest(key).slice(0, 8));
  await runSerialized(path, async () => {
    if (existsSync(path)) return;
    const tempPath = `${path}.draft`;
    await rm(tempPath, { recursive: true, force: true });
    await mkdir(tempPath, { recursive: true });
    await write(tempPath, path);
    await rename(tempPath, path);
  }).catch(createStorageErrorHandler(`create ${path}`));
  return path;
}

/** For another tree's `node_modules` or its `.bin`: a directory in which the workspace links lead to `own`. */
async function overlayWorkspaceLinks(directory: string, trees: Trees): Promise<string[]> {
  if (!/\/node_modules(\/\.bin)?\/?$/.test(directory)) return [];
  const scopes = (await listNames(directory)).filter((name) => name.startsWith('@'));
  const listings = ['', ...scopes].map((scope) =>
    readdir(join(directory, scope), { withFileTypes: true }).catch(() => []),
  );
  const links = (await Promise.all(listings)).flat().flatMap((entry) => {
    const path = join(entry.parentPath, entry.name);
    const target = entry.isSymbolicLink() ? mapPath(resolveLinks(path), trees) : undefined;
    const isWorkspace = target !== undefined && !relative(trees.own, target).split('/').includes('node_modules');
    return isWorkspace ? { name: relative(directory, path), target } : [];
  });
  if (links.length === 0) return [];
  const overlay = await ensureOverlay(trees, JSON.stringify(links), async (tempPath) => {
    for (const { name, target } of links) {
      await mkdir(dirname(join(tempPath, name)), { recursive: true });
      await symlink(target, join(tempPath, name));
    }
  });
  return [overlay];
}

/** The directories of `own` that correspond to those from which a prefix's editable installs import. */
async function findEditableSources(prefix: string, trees: Trees): Promise<string[]> {
  const sites = await listSiteDirectories(prefix);
  const installs = await Promise.all(sites.map((site) => readEditableInstalls(join(prefix, site))));
  return installs.flatMap(getImportRoots).flatMap((root) => findCounterpart(root, trees) ?? []);
}

/**
 * Returns the Python environment that replaces `prefix` in `own`. Undefined if `prefix` is not a Python environment or
 * can be shared.
 */
async function replacePythonPrefix(prefix: string, trees: Trees): Promise<string | undefined> {
  if (isWithin(trees.own, prefix) || isWithin(getOverlaysDirectory(trees.own), prefix)) return undefined;
  if (isVirtualenv(prefix)) {
    const copy = mapPath(prefix, trees);
    if (copy !== undefined && isVirtualenv(copy)) return copy;
  } else {
    const python = join(prefix, 'bin/python3');
    const isInstallation = existsSync(python) && dirname(resolveLinks(python)) === resolveLinks(dirname(python));
    if (!isInstallation) return undefined;
    const isCondaForProject = existsSync(join(prefix, 'conda-meta')) && isPythonProject(trees.own);
    if (!isCondaForProject && (await findEditableSources(prefix, trees)).length === 0) return undefined;
  }
  // The user may create the virtualenv again with another Python.
  const config = await readInstalledFile(join(prefix, 'pyvenv.cfg'));
  return ensureOverlay(trees, `${prefix}\0${config}`, async (tempPath, path) => {
    await writeVirtualenvOverlay(tempPath, { base: prefix, path, mapPath: (each) => mapPath(each, trees) });
    await rm(path + BASE_LINK_SUFFIX, { force: true });
    await symlink(prefix, path + BASE_LINK_SUFFIX);
  });
}

/** Returns the entries that replace one entry of a search path. */
async function rewriteEntry(entry: string, trees: Trees, prefixes: Map<string, string>, home = ''): Promise<string[]> {
  const mapped = mapPath(entry, trees);
  const prefix = basename(entry) === 'bin' ? prefixes.get(dirname(entry)) : undefined;
  // A checkout that holds the home directory has the user's untracked programs beside its tracked ones.
  const containsHome = home !== '' && trees.others.some((other) => isWithin(other, home));
  const replacement = prefix === undefined ? [] : [join(prefix, 'bin')];
  if (mapped !== undefined && existsSync(mapped))
    return [...new Set([mapped, ...replacement, ...(containsHome ? [entry] : [])])];
  if (mapped === undefined || containsHome) return [...replacement, entry];
  // `setup` or the agent may create `mapped` later. Until then the user's installed tools stay available.
  return [mapped, ...replacement, ...(await overlayWorkspaceLinks(entry, trees)), entry];
}

/** Returns the PYTHONPATH entries with which a virtualenv's programs use its replacement, even if run by their path. */
async function redirectInterpreters(replacements: Map<string, string>, trees: Trees): Promise<string[]> {
  // `conda` has to run in the installation that it manages.
  const virtualenvs = [...replacements].filter(([prefix]) => isVirtualenv(prefix));
  if (virtualenvs.length === 0) return [];
  const key = JSON.stringify({ virtualenvs });
  return [await ensureOverlay(trees, key, (tempPath) => writeInterpreterRedirect(tempPath, virtualenvs))];
}

/** The caller's environment, changed so that programs run the code of `trees.own`, and install only for that tree. */
export async function rewriteEnvironment(inherited: Environment, trees: Trees): Promise<Environment> {
  const env = Object.fromEntries(Object.entries(inherited).filter(([name]) => !DROPPED_VARIABLES.test(name)));
  const pathPrefixes = listPathPrefixes(env);
  const activePrefixes = new Set([...pathPrefixes, ...(env.VIRTUAL_ENV ? [resolve(env.VIRTUAL_ENV)] : [])]);
  const replacements = new Map<string, string>();
  const projectVirtualenvs = trees.others.slice(0, 1).flatMap(listProjectVirtualenvs).filter(isVirtualenv);
  for (const prefix of new Set([...activePrefixes, ...projectVirtualenvs])) {
    const replacement = await replacePythonPrefix(prefix, trees);
    if (replacement !== undefined) replacements.set(prefix, replacement);
  }

  for (const name of SEARCH_PATH_VARIABLES) {
    const entries = env[name]?.split(':').map((entry) => rewriteEntry(entry, trees, replacements, env.HOME));
    if (entries) env[name] = (await Promise.all(entries)).flat().join(':');
  }
  for (const name of PROJECT_FILE_VARIABLES) {
    const files = env[name]?.split(':').map((file) => findCounterpart(file, trees) ?? file);
    if (files) env[name] = files.join(':');
  }

  // uv and Poetry install into VIRTUAL_ENV, or else into CONDA_PREFIX.
  const active = env.VIRTUAL_ENV || env.CONDA_PREFIX;
  const replacement = active ? replacements.get(resolve(active)) : undefined;
  if (active && replacement !== undefined) {
    env.VIRTUAL_ENV = replacement;
    // pyenv activates a virtualenv through its shims, and not by its own bin directory.
    if (!pathPrefixes.includes(resolve(active))) env.PATH = `${replacement}/bin:${env.PATH ?? '/usr/bin:/bin'}`;
  }
  if (isAbsolute(env.UV_PROJECT_ENVIRONMENT ?? '')) delete env.UV_PROJECT_ENVIRONMENT;

  // For a Python that has no overlay, or that a shell's startup file activates again. PYTHONPATH precedes all installs.
  const userBases = await listUserBases(env);
  const prefixes = new Set([...activePrefixes, ...userBases, ...projectVirtualenvs]);
  const sources = (await Promise.all([...prefixes].map((prefix) => findEditableSources(prefix, trees)))).flat();
  const redirects = await redirectInterpreters(replacements, trees);
  const pythonPath = [...redirects, ...(env.PYTHONPATH?.split(':') ?? []), ...sources];
  if (pythonPath.length > 0) env.PYTHONPATH = [...new Set(pythonPath)].join(':');

  // pip also uses the user base without `--user`, if it cannot write to the Python installation.
  if (isPythonProject(trees.own) && !isWithin(getOverlaysDirectory(trees.own), env.PYTHONUSERBASE ?? '')) {
    env.PYTHONUSERBASE = await ensureOverlay(trees, JSON.stringify({ userBases }), (tempPath) =>
      writeUserBaseOverlay(tempPath, userBases),
    );
    env.PATH = `${env.PATH ?? '/usr/bin:/bin'}:${env.PYTHONUSERBASE}/bin`;
  }
  return env;
}

/** The user's checkout, the main worktree if the checkout is a linked one, and the fan's worktrees. */
export function listTrees(fan: Fan): string[] {
  const { root, gitDir } = fan.repository;
  const mainWorktree = basename(gitDir) === '.git' ? [dirname(gitDir)] : [];
  return [root, ...mainWorktree, ...listLocalAttempts(fan).map(({ worktree }) => worktree)];
}

/**
 * Gives a tree the project name that Docker Compose derives from a directory `name`. The variable also overrides the
 * user's own, `name:` in a Compose file, and the name of a subdirectory that holds the file.
 */
export function getComposeVariables(name: string): Environment {
  const validCharacters = name.toLowerCase().replace(/[^a-z\d_-]/g, '');
  return { COMPOSE_PROJECT_NAME: validCharacters.replace(/^[_-]+/, '') };
}

/** The environment for a pane that works in `worktree`. It is `env` unless that is the worktree of one of `fans`. */
export async function getWorktreeEnvironment(
  env: Environment,
  worktree: string,
  fans: Fan[],
  installGuard: Pick<InstallGuard, 'recordInstalls'>,
): Promise<Environment> {
  const realPath = resolveLinks(worktree);
  const attempts = listLocalFanAttempts(fans);
  const found =
    attempts.find(({ attempt }) => resolveLinks(attempt.worktree) === realPath) ??
    attempts.find(({ fan, attempt }) => getWorktreePath(fan, attempt) === realPath);
  if (!found) return env;
  const { fan, attempt } = found;
  await installGuard.recordInstalls(await listInstallPrefixes(env, [fan.repository.root]));
  const rewritten = await rewriteEnvironment(env, { own: getWorktreePath(fan, attempt), others: listTrees(fan) });
  const directory = basename(attempt.worktree);
  // A worktree of release 0.1.0 has the attempt's plain name, and may have containers and volumes under that name.
  return directory === attempt.name ? rewritten : { ...rewritten, ...getComposeVariables(directory) };
}
