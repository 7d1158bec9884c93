import { execFile } from 'node:child_process';
import { chmod, lstat, readFile, readlink, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { promisify } from 'node:util';
import { isWithin } from '../system/path-trace.ts';
import { copyEggInfo, replaceInterpreter } from './python-installs.ts';
import { MAX_SCRIPT_BYTES, toLatin1 } from './virtualenv-overlay.ts';

/** Files in which installers store absolute paths: editable installs and launcher scripts. */
const PATH_BEARING_PATTERNS = ['*.pth', '*.egg-link', '*-packages/_*editable*.py', '*/bin/*', '*/.bin/*'];

export interface CopiedPath {
  /** Relative to the repository root. */
  path: string;
  /** The real path that it was copied from. Undefined if that is on another host. */
  source: string | undefined;
}

/** Maps each original directory to its copy, and `checkout` to `directory`. */
type PathMappings = Map<string, string>;

function mapPath(path: string, mappings: PathMappings): string | undefined {
  for (const [from, to] of mappings) if (isWithin(from, path)) return join(to, relative(from, path));
  return undefined;
}

async function rewriteLink(file: string, original: string | undefined, mappings: PathMappings): Promise<void> {
  const target = await readlink(file);
  if (!isAbsolute(target) && original === undefined) return;
  // A relative link that leaves the checkout, as that of a `file:../library` dependency does, becomes absolute.
  const intended = resolve(dirname(original ?? file), target);
  const moved = mapPath(intended, mappings) ?? intended;
  if (moved === resolve(dirname(file), target)) return;
  await rm(file);
  await symlink(moved, file);
}

const readFirstPath = (latin1: string): string => Buffer.from(latin1.split('\n', 1).join(''), 'latin1').toString();

function createScriptRewriter(mappings: PathMappings): (text: string) => string {
  const latin1Mappings = new Map([...mappings].map(([from, to]) => [toLatin1(from), toLatin1(to)]));
  const originals = [...latin1Mappings.keys()].map((from) => from.replace(/\W/g, '\\$&'));
  const pathPattern = new RegExp(`(?<![\\w.-])(${originals.join('|')})(?=[/'":\\r\\n]|$)`, 'g');
  return (text) =>
    replaceInterpreter(text, (directory) => mapPath(directory, latin1Mappings)) ??
    text.replace(pathPattern, (from) => latin1Mappings.get(from) ?? from);
}

/**
 * Rewrites paths to `checkout` in the copied files so that they point into `directory`. Otherwise workspace links and
 * virtualenvs would make tests run the checkout's code, and an edit through them would modify the checkout.
 */
export async function rewriteCopiedPaths(checkout: string, directory: string, copies: CopiedPath[]): Promise<void> {
  if (copies.length === 0) return;
  // A virtualenv that is a symbolic link in the checkout contains its real path.
  const linked = copies.flatMap(({ path, source }): [string, string][] =>
    source === undefined || source === join(checkout, path) ? [] : [[source, join(directory, path)]],
  );
  const mappings: PathMappings = new Map([...linked, [checkout, directory]]);
  const originals: PathMappings = new Map([...mappings].map(([from, to]) => [to, from]));
  const isLocal = copies.every(({ source }) => source !== undefined);
  const rewriteScript = createScriptRewriter(mappings);

  const patternArgs = PATH_BEARING_PATTERNS.flatMap((pattern) => ['-o', '-type', 'f', '-path', pattern]);
  const findArgs = [...copies.map(({ path }) => `./${path}`), '(', '-type', 'l', ...patternArgs, ')', '-print0'];
  const { stdout } = await promisify(execFile)('find', findArgs, { cwd: directory, maxBuffer: Infinity });
  for (const foundPath of stdout.split('\0').slice(0, -1)) {
    const file = join(directory, foundPath);
    const entry = await lstat(file).catch(() => undefined);
    if (entry?.isSymbolicLink()) await rewriteLink(file, isLocal ? mapPath(file, originals) : undefined, mappings);
    else if (entry && entry.size <= MAX_SCRIPT_BYTES) {
      const text = await readFile(file, 'latin1');
      const moved = rewriteScript(text);
      if (moved === text || text.includes('\0')) continue;
      await rm(file);
      await writeFile(file, moved, 'latin1');
      await chmod(file, entry.mode);
      if (isLocal && file.endsWith('.egg-link')) await copyEggInfo(readFirstPath(text), readFirstPath(moved));
    }
  }
}
