import { randomUUID } from 'node:crypto';
import { appendFileSync, mkdirSync, renameSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { getErrno } from '#protocol/errors';
import { truncateToBytes } from '#protocol/text';
import { timeSchema } from '#protocol/views';
import { tryParseJson } from '../system/small-file.ts';

/** At least 5,000 events. One rotated file is kept. */
const MAX_FILE_BYTES = 2 * 1024 * 1024;
const MAX_MESSAGE_BYTES = 240;

const eventSchema = z.object({
  /** Records with the same key are one event, with the first record's time and the last one's message. */
  key: z.string(),
  at: timeSchema,
  /** A local pane, task, attempt or fan. */
  name: z.string(),
  type: z.enum([
    'started',
    'asked',
    'finished',
    'failed',
    'killed',
    'verdict',
    'task_done',
    'task_failed',
    'kept',
    'pushed',
    'cleaned',
  ]),
  message: z.string(),
});
export type ActivityEvent = z.infer<typeof eventSchema>;

/** Stores what has happened on this host, for `fleet log`. It outlives panes and fans. */
export class ActivityLog {
  private readonly path: string;

  constructor(
    stateDirectory: string,
    private readonly onFailure: () => void,
  ) {
    this.path = join(stateDirectory, 'activity', 'events.jsonl');
  }

  /** Never throws, because the event has happened whether or not it is stored. */
  record(event: Omit<ActivityEvent, 'key' | 'at'> & Partial<ActivityEvent>): void {
    const { path } = this;
    const { key = randomUUID(), at = Date.now(), name, type } = event;
    const text = event.message.replace(/\s+/g, ' ').trim();
    const truncated = truncateToBytes(text, MAX_MESSAGE_BYTES);
    const message = truncated === text ? text : `${truncated}…`;
    try {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > MAX_FILE_BYTES) renameSync(path, `${path}.old`);
      // The leading newline ends a record that a crash or a full disk has truncated.
      appendFileSync(path, `\n${JSON.stringify({ key, at, name, type, message })}`, { mode: 0o600 });
    } catch {
      this.onFailure();
    }
  }

  /** Returns the events at or after `since`, oldest first. */
  async read(since: number): Promise<ActivityEvent[]> {
    const readText = (path: string): Promise<string> =>
      readFile(path, 'utf8').catch((error: unknown) => (getErrno(error) === 'ENOENT' ? '' : Promise.reject(error)));
    // In this order, a rotation between the two reads repeats records instead of losing them.
    const current = await readText(this.path);
    const events = new Map<string, ActivityEvent>();
    for (const line of `${await readText(`${this.path}.old`)}\n${current}`.split('\n')) {
      const event = line && eventSchema.safeParse(tryParseJson(line)).data;
      if (event) events.set(event.key, { ...event, at: events.get(event.key)?.at ?? event.at });
    }
    return [...events.values()].filter(({ at }) => at >= since).sort((a, b) => a.at - b.at);
  }
}
