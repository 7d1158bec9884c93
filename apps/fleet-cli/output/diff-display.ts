import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Writable } from 'node:stream';
import type { Result } from '#protocol/methods';
import type { Stream } from '#protocol/stream';
import { readDiffDisplay } from '#worktree/pager';
import { DiffColorizer } from './diff-colorizer.ts';
import { writeStdout } from './print.ts';
import { clearProgress } from './progress.ts';
import { hasColor } from './style.ts';

function startPager(command: string): ChildProcessByStdio<Writable, null, null> {
  const env = { LESS: 'FRX', LV: '-c', ...process.env };
  clearProgress();
  // The pager handles Ctrl-C.
  process.on('SIGINT', () => {});
  const pager = spawn(command, { shell: true, env, stdio: ['pipe', 'inherit', 'inherit'] });
  pager.stdin.on('error', () => {});
  return pager;
}

/** Shows a patch on a terminal like `git diff`. The pager starts with the first chunk, so an error is not paged. */
export async function showDiff(
  options: { cwd: string; pager: boolean; stat: boolean },
  open: (onChunk: (chunk: Buffer) => Promise<void>) => Promise<Stream>,
): Promise<Result<'diff'> | undefined> {
  const display = await readDiffDisplay(options.cwd);
  const command = options.pager ? display.pager : undefined;
  const colorizer = new DiffColorizer(hasColor(process.stdout) ? display.colors : undefined, options);
  let pager: ReturnType<typeof startPager> | undefined;
  let pagerClosed: Promise<unknown> | undefined;

  const stream: Stream = await open((chunk) => {
    if (!command) return writeStdout(colorizer.colorize(chunk));
    pager ??= startPager(command);
    pagerClosed ??= once(pager, 'close').then(() => stream.cancel());
    return new Promise((resolve) => pager?.stdin.write(colorizer.colorize(chunk), () => resolve()));
  });
  try {
    return (await stream.waitForResult()) as Result<'diff'> | undefined;
  } finally {
    pager?.stdin.end();
    await pagerClosed;
  }
}
