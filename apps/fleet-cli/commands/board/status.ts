import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { BoardExcerpt } from '#protocol/board-document';
import { resolvePaths } from '#protocol/paths';
import { formatBoard } from '../../board/format.ts';
import { parseTimestamp } from '../../board/task-requests.ts';
import { defineCommand } from '../../command-line/command.ts';
import { formatLines } from '../../output/print.ts';

/** Maximum rows per list in text output. */
const DEFAULT_ROW_LIMIT = 20;

interface Options {
  path?: boolean;
  at?: number;
  all?: boolean;
  watch?: boolean;
}

export const statusCommand = defineCommand<Options>({
  usage: 'status',
  summary: 'show the board: active, blocked, queued and completed work on every host',
  options: [
    {
      flags: '--path',
      help: 'print the path of status.json; status.md and their git history are in the same directory',
    },
    {
      flags: '--at <time>',
      help: 'show the board at an earlier time: a duration ago, such as 2h, or a date and time',
      parse: (text) => parseTimestamp(text, -1),
    },
    { flags: '--all', help: `show more than ${DEFAULT_ROW_LIMIT} rows of each list` },
    { flags: '--watch', help: 'print the board after each change; with --json, one document per line' },
  ],
  examples: ['fleet status --at 2h', 'jq .active_tasks "$(fleet status --path)"'],
  async run({ options, host, json, daemon, print, suggest }) {
    if (options.path) {
      const path = join(resolvePaths(process.env).board, 'status.json');
      const isRunning = await daemon.connectIfRunning();
      // The file is readable while the daemon is stopped, so --path does not start the daemon.
      const found = isRunning || host || !existsSync(path) ? await daemon.call('status.path', { host }) : { path };
      return print(found, () => formatLines(found.path));
    }
    const { at } = options;
    const limit = json || options.all ? undefined : DEFAULT_ROW_LIMIT;
    const clearSequence = options.watch && process.stdout.isTTY ? '\x1b[H\x1b[J' : '';
    const printBoard = (board: BoardExcerpt): Promise<void> =>
      print(
        board,
        async () =>
          clearSequence + formatLines(at !== undefined && `As of ${board.last_updated}:`) + (await formatBoard(board)),
      );
    const board = await daemon.call('status', { host, at, limit, watch: options.watch }, printBoard);
    await printBoard(board);
    if (Object.values(board.totals).every((total) => total === 0)) {
      suggest('Every pane is listed here. Queue more work with `fleet task add TEXT`.');
    }
  },
});
