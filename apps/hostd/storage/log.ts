import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { type Logger, pino } from 'pino';
import roll from 'pino-roll';

const FILE_SIZE = '5m';
/** Includes the current file. */
const FILE_COUNT = 3;
/** On a full disk, lines are buffered up to this size and then dropped. */
const MAX_BUFFERED_BYTES = 1024 * 1024;

export function getLogDirectory(stateDirectory: string): string {
  return join(stateDirectory, 'logs');
}

/** Log names, ids and error codes only. Prompts, commands and pane contents may hold secrets, and so may error texts. */
export async function openLog(stateDirectory: string): Promise<Logger> {
  try {
    mkdirSync(getLogDirectory(stateDirectory), { recursive: true, mode: 0o700 });
    const destination = await roll({
      file: join(getLogDirectory(stateDirectory), 'hostd.log'),
      size: FILE_SIZE,
      limit: { count: FILE_COUNT, removeOtherLogFiles: true },
      mode: 0o600,
      // The last lines before a crash must not be lost.
      sync: true,
      maxLength: MAX_BUFFERED_BYTES,
    });
    destination.on('error', () => {});
    return pino({ base: { pid: process.pid }, timestamp: pino.stdTimeFunctions.isoTime }, destination);
  } catch {
    // The daemon must serve its panes even if it cannot write a log.
    return pino({ enabled: false });
  }
}
