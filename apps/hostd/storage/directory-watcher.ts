import { watch } from 'node:fs';

/** Lets `rm -r` finish first, and is much shorter than the time that a command needs to start a second keeper. */
const DEBOUNCE_MS = 20;

/** Checks `isIntact` after each change to the directory's entries, and calls `onLoss` if it returns false. */
export function watchDirectory(directory: string, isIntact: () => boolean, onLoss: () => void): void {
  const timer = setTimeout(() => isIntact() || onLoss(), DEBOUNCE_MS);
  try {
    watch(directory, () => timer.refresh()).on('error', () => {});
  } catch {
    // The inotify watch limit is reached. The daemon continues without the watcher.
  }
}
