import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { getErrno, FleetError } from '#protocol/errors';
import { type StoredResponse, responseSchema } from '#protocol/methods/links';
import { KEY_LIFETIME_MS } from '#protocol/retry';
import type { Service } from '../system/service.ts';
import { FORMAT } from '../storage/stored-file.ts';

/** How long shutdown waits for running requests. */
const SHUTDOWN_TIMEOUT_MS = 3000;

const recordSchema = z.union([responseSchema, z.object({ passedTo: z.string() })]);
const storedSchema = z.object({ format: z.literal(FORMAT), receipt: recordSchema });
export type IdempotencyRecord = z.infer<typeof recordSchema>;

/** The response for a file that is empty, partly written or in another format. */
const INTERRUPTED_RESPONSE: StoredResponse = {
  error: {
    code: 'stopped',
    message: 'the daemon exited during this command, which was not run a second time',
    hint: 'It may have taken effect.',
  },
};

export function replayResponse(response: StoredResponse): unknown {
  if ('error' in response) throw FleetError.fromBody(response.error);
  return response.value;
}

/**
 * Stores the response to each request that has an idempotency key, one file each, until the caller has received it.
 * Requests are not stored. Writes are synchronous, so that a request is handled in the same tick in which it was
 * authorized.
 */
export class IdempotencyStore implements Service {
  private readonly directory: string;
  private readonly running = new Map<string, Promise<void>>();
  /** Records that could not be written, for example on a full disk. */
  private readonly unsavedRecords = new Map<string, IdempotencyRecord>();
  private sweptAt = 0;

  constructor(stateDirectory: string) {
    this.directory = join(stateDirectory, 'receipts');
  }

  start(): void {
    this.sweep();
  }

  async close(): Promise<void> {
    await Promise.race([Promise.all(this.running.values()), delay(SHUTDOWN_TIMEOUT_MS, undefined, { ref: false })]);
  }

  /** Waits for the request if it is still running. Returns undefined if it had no effect. */
  async find(id: string): Promise<IdempotencyRecord | undefined> {
    while (this.running.has(id)) await this.running.get(id);
    return this.read(id);
  }

  /**
   * Runs `execute` unless `id` was started before. An AbortError caused by `signal` means that `execute` had no effect.
   */
  async executeOnce(id: string, signal: AbortSignal, execute: () => unknown): Promise<unknown> {
    while (this.running.has(id)) await this.running.get(id);
    const stored = this.read(id);
    if (stored && !('passedTo' in stored)) return replayResponse(stored);

    this.write(id, undefined);
    const execution = new Promise((resolve) => resolve(execute()));
    const recordFailure = (error: unknown): void => {
      if (signal.aborted && (error as Error | undefined)?.name === 'AbortError') this.remove(id);
      else this.write(id, { error: FleetError.from(error).toBody() });
    };
    const recorded = execution.then((value) => this.write(id, { value }), recordFailure);
    this.running.set(
      id,
      recorded.finally(() => this.running.delete(id)),
    );
    return execution;
  }

  /** Records that the request was forwarded to the host `passedTo`, which stores the response. */
  recordForwarding(id: string, passedTo: string): void {
    this.write(id, { passedTo });
  }

  /** Returns the removed record. */
  remove(id: string): IdempotencyRecord | undefined {
    const record = this.read(id);
    this.unsavedRecords.delete(id);
    rmSync(join(this.directory, id), { force: true });
    return record;
  }

  private read(id: string): IdempotencyRecord | undefined {
    try {
      return (
        this.unsavedRecords.get(id) ??
        storedSchema.parse(JSON.parse(readFileSync(join(this.directory, id), 'utf8'))).receipt
      );
    } catch (error) {
      return getErrno(error) === 'ENOENT' ? undefined : INTERRUPTED_RESPONSE;
    }
  }

  /** Never throws: a full disk must not prevent the user from answering an agent or removing a pane. */
  private write(id: string, record: IdempotencyRecord | undefined): void {
    if (Date.now() - this.sweptAt > KEY_LIFETIME_MS) this.sweep();
    try {
      mkdirSync(this.directory, { recursive: true, mode: 0o700 });
      writeFileSync(join(this.directory, id), record ? JSON.stringify({ format: FORMAT, receipt: record }) : '', {
        mode: 0o600,
      });
      this.unsavedRecords.delete(id);
    } catch {
      if (record) this.unsavedRecords.set(id, record);
      setTimeout(() => this.unsavedRecords.delete(id), KEY_LIFETIME_MS).unref();
    }
  }

  private sweep(): void {
    this.sweptAt = Date.now();
    const removeExpired = async (): Promise<void> => {
      for (const name of await readdir(this.directory)) {
        const path = join(this.directory, name);
        if ((await stat(path)).mtimeMs < this.sweptAt - KEY_LIFETIME_MS) await rm(path, { force: true });
      }
    };
    // The next sweep removes any remaining files.
    removeExpired().catch(() => {});
  }
}
