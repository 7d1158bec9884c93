import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { Script } from 'node:vm';
import { resolvePaths } from '#protocol/paths';
import { RUNTIME } from './runtime.ts';

export { RUNTIME };
export const CACHED_BUNDLES = ['quick.js', 'cli.js'];

/** Older caches usually belong to a removed release or Node version. One that is still in use is recreated. */
const CACHE_TTL_MS = 30 * 86_400_000;

/** Compiles every function eagerly, so that no command has to compile at run time. */
function compileBundle(bundle: string): Buffer {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  setFlagsFromString('--no-lazy');
  const script = new Script(readFileSync(bundle, 'utf8'));
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

/**
 * Writes atomically, because V8 does not validate the content of a cache. Opens the file first, so nothing is compiled
 * if `path` is not writable.
 */
export function writeCache(bundle: string, path: string): void {
  const tempPath = `${path}.${process.pid}`;
  const file = openSync(tempPath, 'wx', 0o644);
  try {
    writeFileSync(file, compileBundle(bundle), { flush: true });
    renameSync(tempPath, path);
  } finally {
    closeSync(file);
    rmSync(tempPath, { force: true });
  }
}

function removeExpiredCaches(directory: string): void {
  for (const path of readdirSync(directory).map((name) => join(directory, name))) {
    if (Date.now() - statSync(path).mtimeMs > CACHE_TTL_MS) rmSync(path);
  }
}

/**
 * Returns the code cache of `bundle` for this Node, and creates it if necessary. It is stored beside the socket: the
 * installation may be owned by root, and confined panes can read but not write that directory. Errors are ignored,
 * because a missing cache only slows the command.
 */
export function loadOrCreateCache(bundle: string): Buffer | undefined {
  try {
    const { socket, state } = resolvePaths(process.env);
    const directory = join(dirname(socket), 'code-cache');
    const getCachePath = (file: string): string => {
      const { size, ctimeMs } = statSync(file);
      return `${directory}/${RUNTIME}-${size}-${ctimeMs}`;
    };
    const path = getCachePath(bundle);
    // Create no files if no daemon has ever run.
    if (!existsSync(path) && existsSync(state)) {
      mkdirSync(directory, { recursive: true, mode: 0o700 });
      removeExpiredCaches(directory);
      // Cache every bundle, because a hook in a confined pane cannot write its own cache.
      for (const file of CACHED_BUNDLES.map((name) => join(dirname(bundle), name)))
        writeCache(file, getCachePath(file));
    }
    return readFileSync(path);
  } catch {
    return undefined;
  }
}
