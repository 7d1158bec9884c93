/**
 * The only module that uses the internals of node-pty, whose version is pinned. Its public API reads through a stream
 * that allocates for each 4 KiB, and drops unread output 200 ms after an exit, so fleet calls its addon directly.
 */
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { setCloseOnExec } from '../system/descriptors.ts';
import type { SpawnRequest } from './messages.ts';

type OnExit = (code: number, signal: number) => void;

interface Addon {
  fork(
    ...args: [file: string, args: string[], env: string[], cwd: string, cols: number, rows: number, ...ForkOptions]
  ): { fd: number; pid: number; pty: string };
  resize(fd: number, cols: number, rows: number, pixelWidth: number, pixelHeight: number): void;
}
type ForkOptions = [uid: number, gid: number, isUtf8: boolean, spawnHelper: string, onExit: OnExit];

const UNCHANGED_ID = -1;

const load = createRequire(join(import.meta.dirname, 'keeper.cjs'));
const LOADER = load.resolve('node-pty/lib/utils.js');
const { dir, module: addon } = (
  load(LOADER) as { loadNativeModule(name: string): { dir: string; module: Addon } }
).loadNativeModule('pty');
/** Only macOS needs it. */
const SPAWN_HELPER = join(dirname(LOADER), dir, 'spawn-helper');

/** The returned `fd` is the non-blocking PTY master. */
export function forkOnPty(
  { command: [file = '', ...args], env, cwd, cols, rows }: SpawnRequest,
  onExit: OnExit,
): { fd: number; pid: number; slavePath: string } {
  const variables = Object.entries({ ...env, PWD: cwd }).map(([name, value]) => `${name}=${value}`);
  // Without IUTF8, Backspace would delete only the last byte of a multi-byte character.
  const forkOptions: ForkOptions = [UNCHANGED_ID, UNCHANGED_ID, true, SPAWN_HELPER, onExit];
  const { fd, pid, pty } = addon.fork(file, args, variables, cwd, cols, rows, ...forkOptions);
  // Otherwise the next daemon would inherit it, and pass it on to ssh and git.
  setCloseOnExec(fd);
  return { fd, pid, slavePath: pty };
}

export function resizePty(fd: number, cols: number, rows: number): void {
  addon.resize(fd, cols, rows, 0, 0);
}
