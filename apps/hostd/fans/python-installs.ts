// What Python installers write into an environment: site directories, editable installs and launcher scripts.
import { constants } from 'node:fs';
import { cp, readdir, readFile } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import type { Environment } from '#protocol/environment';
import { shellQuote } from '#protocol/text';

interface EditableInstalls {
  /** The directories that .pth files add to `sys.path`. Installs with an .egg-link are listed in easy-install.pth. */
  pathEntries: string[];
  /** The source of each import hook by its file name. It maps package names to absolute paths. */
  finders: Map<string, string>;
}

/** A Python string literal without escapes that holds an absolute path. */
const PATH_LITERAL = /(['"])(\/(?:(?!\1)[^\\\n])*)\1/g;
/** A shebang that names a Python by its path, or the /bin/sh preamble that installers write where a shebang cannot. */
const LAUNCHER =
  /^#!(?:\/bin\/sh\n'''exec' ["']?(\/.*\/)(python[\w.]*)["']?(.*) "\$0" "\$@"\n' '''|"?(\/.*\/)(python[\w.]*)"?( -.*)?)$/m;

export const listNames = (directory: string): Promise<string[]> => readdir(directory).catch(() => []);

/**
 * Returns '' if the file is unreadable. A pane may have replaced it with a FIFO, or with a link to a file that is
 * hidden from the pane.
 */
export function readInstalledFile(path: string): Promise<string> {
  const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  return readFile(path, { encoding: 'utf8', flag }).catch(() => '');
}

/** The site directories of a Python prefix, relative to it. */
export async function listSiteDirectories(prefix: string): Promise<string[]> {
  const entries = await readdir(join(prefix, 'lib'), { withFileTypes: true }).catch(() => []);
  const versions = entries.filter((entry) => entry.isDirectory() && /^(python|pypy)(\d|$)/.test(entry.name));
  const sites = versions.map(async ({ name }) =>
    (await listNames(join(prefix, 'lib', name)))
      .filter((each) => each === 'site-packages' || each === 'dist-packages')
      .map((each) => join('lib', name, each)),
  );
  return (await Promise.all(sites)).flat();
}

/** The prefixes whose `bin` directory is on PATH. */
export function listPathPrefixes(env: Environment): string[] {
  const bins = (env.PATH?.split(':') ?? []).filter((entry) => isAbsolute(entry) && basename(entry) === 'bin');
  return bins.map((bin) => dirname(bin));
}

const listChildren = async (directory: string): Promise<string[]> =>
  (await listNames(directory)).map((name) => join(directory, name));

/** The prefixes into which `pip install --user` writes. A framework build on macOS has one for each version. */
export async function listUserBases({ PYTHONUSERBASE, HOME }: Environment): Promise<string[]> {
  if (PYTHONUSERBASE) return [PYTHONUSERBASE];
  return HOME ? [join(HOME, '.local'), ...(await listChildren(join(HOME, 'Library/Python')))] : [];
}

export const listProjectVirtualenvs = (checkout: string): string[] => [join(checkout, '.venv'), join(checkout, 'venv')];

/** Every prefix into which a program with `env` is likely to install. They need not exist. */
export async function listInstallPrefixes(env: Environment, checkouts: string[]): Promise<string[]> {
  const shims = (env.PATH?.split(':') ?? []).filter((entry) => isAbsolute(entry) && basename(entry) === 'shims');
  const pyenvVersions = await Promise.all(shims.map((entry) => listChildren(join(dirname(entry), 'versions'))));
  return [
    ...listPathPrefixes(env),
    ...[env.VIRTUAL_ENV, env.CONDA_PREFIX, env.UV_PROJECT_ENVIRONMENT].flatMap((prefix) => prefix ?? []),
    ...(await listUserBases(env)),
    ...checkouts.flatMap(listProjectVirtualenvs),
    ...pyenvVersions.flat(),
  ].filter((prefix) => isAbsolute(prefix));
}

export async function readEditableInstalls(site: string): Promise<EditableInstalls> {
  const installs: EditableInstalls = { pathEntries: [], finders: new Map() };
  for (const name of (await listNames(site)).filter((each) => /\.pth$|^_.*editable.*\.py$/.test(each))) {
    const text = await readInstalledFile(join(site, name));
    if (name.endsWith('.py')) installs.finders.set(name, text);
    else installs.pathEntries.push(...(text.match(/^(\/|\.\.\/).*/gm) ?? []).map((line) => resolve(site, line.trim())));
  }
  return installs;
}

/** The directories from which the installs import. setuptools' finder maps each package to its own directory. */
export function getImportRoots({ pathEntries, finders }: EditableInstalls): string[] {
  const mappings = [...finders.values()].map((source) => /^MAPPING\b.*/m.exec(source)?.[0] ?? '');
  const packages = mappings.flatMap((line) => Array.from(line.matchAll(PATH_LITERAL), ([, , path = '']) => path));
  return [...pathEntries, ...packages.map((path) => dirname(path))];
}

/** The metadata of an .egg-link install is an ignored directory beside its sources, which another tree lacks. */
export async function copyEggInfo(sourceDirectory: string, destination: string): Promise<void> {
  for (const name of (await listNames(sourceDirectory)).filter((each) => each.endsWith('.egg-info')))
    await cp(join(sourceDirectory, name), join(destination, name), { recursive: true, force: false });
}

export function replacePathLiterals(source: string, replace: (path: string) => string | undefined): string {
  return source.replace(PATH_LITERAL, (literal, _quote, path: string) => {
    const replacement = replace(path);
    return replacement === undefined ? literal : JSON.stringify(replacement);
  });
}

/**
 * Rewrites a launcher script to run the Python in the directory that `getDirectory` derives from the current one.
 * Returns undefined if `script` is not a launcher, or if `getDirectory` returns undefined.
 */
export function replaceInterpreter(
  script: string,
  getDirectory: (directory: string) => string | undefined,
): string | undefined {
  const match = script.startsWith('#!') ? LAUNCHER.exec(script) : null;
  if (match?.index !== 0) return undefined;
  const [currentDirectory = '', name = '', flags = ''] = match[1] === undefined ? match.slice(4) : match.slice(1, 4);
  const directory = getDirectory(currentDirectory.slice(0, -1));
  if (directory === undefined) return undefined;
  // A shebang cannot hold a space or a long path. To Python, the second and third lines are one string literal.
  const preamble = `#!/bin/sh\n'''exec' ${shellQuote(join(directory, name))}${flags} "$0" "$@"\n' '''`;
  return preamble + script.slice(match[0].length);
}
