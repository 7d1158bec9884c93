import { z } from 'zod';
import type { AgentEvent } from '#protocol/conversation';
import type { AdapterHost } from './channel.ts';
import { listDirectoryPaths } from './session-files.ts';

const TimedRecord = z.object({ timestamp: z.coerce.date() });

/** Whether `record` was written before `time` (ms). A pane that continues an older conversation has not paid for it. */
export function isOlderThan(record: unknown, time: number): boolean {
  return (TimedRecord.safeParse(record).data?.timestamp.getTime() ?? time) < time;
}

/** Emits the usage in the transcripts of a conversation's subagents. */
export class SubagentTranscripts {
  /** The host keeps only the newest tails open, and would read an older file again. */
  private readonly knownPaths = new Set<string>();

  constructor(
    private readonly host: AdapterHost,
    private readonly startedAt: number,
    private readonly parseUsage: (record: unknown) => AgentEvent[],
  ) {}

  /** Follows the JSON Lines files that are under `directory` now. */
  async scanDirectory(directory: string): Promise<void> {
    for (const path of await listDirectoryPaths(directory, { recursive: true })) {
      if (!path.endsWith('.jsonl') || this.knownPaths.has(path)) continue;
      this.knownPaths.add(path);
      this.host.tailFile(path, (record) => (isOlderThan(record, this.startedAt) ? [] : this.parseUsage(record)));
    }
  }
}
