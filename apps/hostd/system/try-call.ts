// For file system calls whose failure is expected: the path has vanished or is another user's, or the disk is full.
import { type FSWatcher, watch, type WatchListener } from 'node:fs';

/** Returns undefined if `call` throws. */
export function tryCall<Result>(call: () => Result): Result | undefined {
  try {
    return call();
  } catch {
    return undefined;
  }
}

export const readOrEmpty = <Item>(read: () => Item[]): Item[] => tryCall(read) ?? [];

/** Empty if `directory` is unreadable or the user has no inotify watch left. Does not keep the process alive. */
export function tryWatch(directory: string, listener: WatchListener<string>): FSWatcher[] {
  return readOrEmpty(() => [watch(directory, { persistent: false }, listener).on('error', () => {})]);
}
