import { readFileSync } from 'node:fs';
import { Script } from 'node:vm';
import type * as CodeCache from './code-cache.ts';
import { FAST_PATH_COMMANDS } from './fast-path-commands.ts';
import { RUNTIME } from './runtime.ts';

// The `fleet` executable: runs a CLI bundle with a V8 code cache. Uses the build's cache if the runtime matches, and
// otherwise creates one.

/** The value of `RUNTIME` at build time. */
declare const BUILT_BY: string;

const directory = import.meta.dirname;
const isFastPath = FAST_PATH_COMMANDS.some((name) => name === process.argv[2]);
const filename = `${directory}/${isFastPath ? 'quick' : 'cli'}.js`;
const cachedData =
  RUNTIME === BUILT_BY
    ? readFileSync(`${filename}.cache`)
    : (require('./code-cache.cjs') as typeof CodeCache).loadOrCreateCache(filename);
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData });
const runBundle = script.runInThisContext() as (require: (name: string) => unknown, directory: string) => void;
// The bundles import only built-in modules, and this is faster than `require`.
runBundle((name) => process.getBuiltinModule(name), directory);
