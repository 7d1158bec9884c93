// An overlay is a virtualenv with no packages of its own that imports those of a base environment. Installers write
// only to the overlay, and pip does not uninstall what lies outside it.
import { existsSync } from 'node:fs';
import { appendFile, mkdir, readdir, readFile, stat, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { shellQuote } from '#protocol/text';
import { forEachFile } from '#worktree/files';
import {
  copyEggInfo,
  listNames,
  listSiteDirectories,
  readEditableInstalls,
  readInstalledFile,
  replaceInterpreter,
  replacePathLiterals,
} from './python-installs.ts';

interface OverlayOptions {
  /** The prefix of the user's environment: a virtualenv, or a whole Python installation such as a conda environment. */
  base: string;
  /** Where the overlay will be used. */
  path: string;
  /** Returns the path in the overlay's tree that corresponds to a path in another tree. It need not exist. */
  mapPath: (path: string) => string | undefined;
}

/** Anything larger in a `bin` directory is a compiled program. */
export const MAX_SCRIPT_BYTES = 256 * 1024;
/** Precedes the base on `sys.path`, and holds the redirected import hooks and their metadata. */
const REDIRECTS = 'redirects';
/** These programs treat `sys.prefix` as the installation that they manage. */
const PREFIX_MANAGERS = /^(conda|mamba)/;

export const isVirtualenv = (prefix: string): boolean => existsSync(join(prefix, 'pyvenv.cfg'));

/** For text that is read as latin1, so that its other bytes stay as they are. */
export const toLatin1 = (text: string): string => Buffer.from(text).toString('latin1');

function formatActivateScript(path: string): string {
  return `export VIRTUAL_ENV=${shellQuote(path)}\nexport PATH="$VIRTUAL_ENV/bin:$PATH"\nhash -r 2>/dev/null\n`;
}

/** Copies the launchers with the overlay's interpreter, and links the other programs. */
async function writePrograms(tempPath: string, { base, path }: OverlayOptions): Promise<void> {
  const linksEverything = isVirtualenv(base);
  const names = (await listNames(join(base, 'bin'))).filter(
    (name) => !/^activate/i.test(name) && !PREFIX_MANAGERS.test(name),
  );
  await mkdir(join(tempPath, 'bin'));
  await writeFile(join(tempPath, 'bin/activate'), formatActivateScript(path));
  await forEachFile(names, async (name) => {
    const [source, target] = [join(base, 'bin', name), join(tempPath, 'bin', name)];
    const stats = await stat(source).catch(() => undefined);
    if (!stats?.isFile()) return;
    const script = stats.size <= MAX_SCRIPT_BYTES ? await readFile(source, 'latin1').catch(() => '') : '';
    const launcher = replaceInterpreter(script, () => toLatin1(join(path, 'bin')));
    if (launcher !== undefined) await writeFile(target, launcher, { encoding: 'latin1', mode: 0o755 });
    else if (linksEverything || /^python[\d.]*$/.test(name)) await symlink(source, target);
  });
}

/** Programs find these under `sys.prefix`. Each file is linked by itself, so that no install writes through a link. */
async function linkDataFiles(tempPath: string, base: string): Promise<void> {
  for (const directory of ['share', 'etc']) {
    const entries = await readdir(join(base, directory), { recursive: true, withFileTypes: true }).catch(() => []);
    const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
    await forEachFile(files, async (file) => {
      const target = join(tempPath, relative(base, file));
      await mkdir(dirname(target), { recursive: true });
      await symlink(file, target);
    });
  }
}

async function writeSiteDirectory(
  tempPath: string,
  site: string,
  { base, path, mapPath }: OverlayOptions,
): Promise<void> {
  const { pathEntries, finders } = await readEditableInstalls(join(base, site));
  const redirects = pathEntries.flatMap((entry): [string, string][] => {
    const mapped = mapPath(entry);
    return mapped !== undefined && existsSync(mapped) ? [[entry, mapped]] : [];
  });
  for (const [entry] of redirects) await copyEggInfo(entry, join(tempPath, REDIRECTS));
  // A package that the tree has deleted must fail to import, so only its parent directory has to exist.
  const mapPackage = (packagePath: string): string | undefined => {
    const mapped = mapPath(packagePath);
    return mapped !== undefined && existsSync(dirname(mapped)) ? mapped : undefined;
  };
  for (const [name, source] of finders)
    await writeFile(join(tempPath, REDIRECTS, name), replacePathLiterals(source, mapPackage));

  // Unique, since the base may be an overlay too.
  const moduleName = `_fleet_${basename(path).replace(/\W/g, '_')}`;
  const moduleSource = [
    'import site, sys',
    `REDIRECTS = ${JSON.stringify(Object.fromEntries(redirects))}`,
    `site.addsitedir(${JSON.stringify(join(base, site))})`,
    'sys.path[:] = [REDIRECTS.get(entry, entry) for entry in sys.path]',
  ];
  await mkdir(join(tempPath, site), { recursive: true });
  await writeFile(join(tempPath, site, `${moduleName}.py`), `${moduleSource.join('\n')}\n`);
  // It sorts last, so the overlay's own installs come first. pip keeps the directories that a .pth file lists out of
  // its isolated builds, which it would not do for one that only the module added.
  const lines = [join(path, REDIRECTS), join(base, site), `import ${moduleName}`];
  await writeFile(join(tempPath, site, 'zz-fleet-overlay.pth'), `${lines.join('\n')}\n`);
}

/** Writes an overlay into the empty directory `tempPath`, which the caller then renames to `options.path`. */
export async function writeVirtualenvOverlay(tempPath: string, options: OverlayOptions): Promise<void> {
  const { base } = options;
  const config = isVirtualenv(base)
    ? await readInstalledFile(join(base, 'pyvenv.cfg'))
    : `home = ${join(base, 'bin')}\ninclude-system-site-packages = false\n`;
  await writeFile(join(tempPath, 'pyvenv.cfg'), config);
  await mkdir(join(tempPath, REDIRECTS));
  await symlink('lib', join(tempPath, 'lib64'));
  await writePrograms(tempPath, options);
  if (isVirtualenv(base)) await linkDataFiles(tempPath, base);
  for (const site of await listSiteDirectories(base)) await writeSiteDirectory(tempPath, site, options);
}

/**
 * Writes the `sitecustomize` module with which the Python of each virtualenv in `replacements` executes that of its
 * replacement. PIP_PYTHON and UV_PYTHON would also redirect installs into the virtualenvs that the attempt creates.
 */
export async function writeInterpreterRedirect(directory: string, replacements: [string, string][]): Promise<void> {
  // `sys.orig_argv` is new in Python 3.10, and is empty in a program that embeds Python.
  const source = `import os, sys
prefix = os.path.realpath(sys.prefix)
for base, replacement in ${JSON.stringify(replacements)}:
    python = os.path.join(replacement, 'bin', 'python')
    is_replaced = os.path.realpath(base) == prefix != os.path.realpath(replacement)
    if is_replaced and getattr(sys, 'orig_argv', None) and os.path.exists(python):
        os.execv(python, [python] + sys.orig_argv[1:])

# Imports the sitecustomize that this module shadows, such as Homebrew's.
directory = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != directory]
module = sys.modules.pop('sitecustomize')
try:
    import sitecustomize
except ImportError:
    pass
finally:
    sys.modules.setdefault('sitecustomize', module)
`;
  await writeFile(join(directory, 'sitecustomize.py'), source);
}

/** Writes a directory for PYTHONUSERBASE that has no packages of its own and imports those of `userBases`. */
export async function writeUserBaseOverlay(directory: string, userBases: string[]): Promise<void> {
  for (const base of userBases) {
    // The framework builds of macOS share one site directory in PYTHONUSERBASE, whatever their version.
    const version = /\/Library\/Python\/(\d+\.\d+)$/.exec(base)?.[1];
    const condition = version === undefined ? '' : `sys.version.startswith('${version}.') and `;
    for (const site of await listSiteDirectories(base)) {
      const line = `import site, sys; ${condition}site.addsitedir(${JSON.stringify(join(base, site))})\n`;
      await mkdir(join(directory, site), { recursive: true });
      await appendFile(join(directory, site, 'zz-fleet-overlay.pth'), line);
    }
  }
}
