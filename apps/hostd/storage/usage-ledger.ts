import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { modelUsageSchema } from '#arbiter/status-schema';
import { addModelUsage, computeIncrease, type ModelUsage } from '#arbiter/usage';
import type { AgentEventOf } from '#protocol/conversation';
import { tryParseJson } from '../system/small-file.ts';
import { tryCall } from '../system/try-call.ts';
import type { PaneSpec } from './pane-spec.ts';

/** A ledger is deleted when its last entry is this old. */
const RETENTION_MS = 400 * 86_400_000;
/** File times have a lower resolution than the entries' times. */
const FILE_TIME_TOLERANCE_MS = 2000;
/** A conversation's history is read in one burst, for which the other ledgers are loaded once. */
const FOREIGN_IDS_CACHE_MS = 1000;

/** The increase that one event added to the message `id`. */
const entrySchema = modelUsageSchema.extend({
  at: z.int(),
  id: z.string(),
  agent: z.string(),
  fan: z.string().optional(),
});

export type UsageEntry = z.infer<typeof entrySchema>;

const getLedgerDirectory = (stateDirectory: string): string => join(stateDirectory, 'usage');

const parseEntries = (text: string): UsageEntry[] =>
  text.split('\n').flatMap((line) => (line && entrySchema.safeParse(tryParseJson(line)).data) || []);

/** The tokens and cost of one pane. The file is outside the pane's directory, so that it outlasts the pane. */
export class UsageLedger {
  private readonly path: string;
  private readonly byMessage = new Map<string, ModelUsage>();
  private readonly byModel = new Map<string, ModelUsage>();
  private isLoaded = false;
  private foreignIds: Set<string> | undefined;

  constructor(
    stateDirectory: string,
    private readonly spec: PaneSpec,
  ) {
    this.path = join(getLedgerDirectory(stateDirectory), spec.id);
  }

  /** Counts the part of `event` that is not counted yet, and returns the pane's totals. */
  record(event: AgentEventOf<'usage'>): ModelUsage[] {
    if (!this.isLoaded) {
      mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
      for (const entry of parseEntries(tryCall(() => readFileSync(this.path, 'utf8')) ?? '')) this.addEntry(entry);
      this.isLoaded = true;
    }
    const { id, model = '', cache_write_tokens: cacheWrite = 0, cost_usd: cost } = event;
    const tokens = { input: event.input_tokens, output: event.output_tokens, cached: event.cached_tokens, cacheWrite };
    const increase = computeIncrease(this.byMessage.get(id), { model, ...tokens, cost });
    if (increase && !(event.is_history && !this.byMessage.has(id) && this.getForeignIds().has(id))) {
      const entry = { ...increase, at: Date.now(), id, agent: this.spec.program.agent ?? '', fan: this.spec.fan };
      // The newline comes first, so that a partial line from a crash does not corrupt this entry.
      appendFileSync(this.path, `\n${JSON.stringify(entry)}`, { mode: 0o600 });
      this.addEntry(entry);
    }
    return [...this.byModel.values()];
  }

  /** Returns the messages in the ledgers that other panes have written since this pane was created. */
  private getForeignIds(): Set<string> {
    if (this.foreignIds) return this.foreignIds;
    const directory = dirname(this.path);
    const isRecent = (path: string): boolean =>
      (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) + FILE_TIME_TOLERANCE_MS >= this.spec.createdAt;
    const paths = readdirSync(directory)
      .map((name) => join(directory, name))
      .filter((path) => path !== this.path && isRecent(path));
    this.foreignIds = new Set(paths.flatMap((path) => parseEntries(readFileSync(path, 'utf8')).map(({ id }) => id)));
    setTimeout(() => (this.foreignIds = undefined), FOREIGN_IDS_CACHE_MS).unref();
    return this.foreignIds;
  }

  private addEntry(entry: UsageEntry): void {
    this.byMessage.set(entry.id, addModelUsage(this.byMessage.get(entry.id), entry));
    const total = addModelUsage(this.byModel.get(entry.model), entry);
    // The most recently used model is last.
    this.byModel.delete(entry.model);
    this.byModel.set(entry.model, total);
  }
}

async function listLedgers(stateDirectory: string): Promise<{ path: string; changedAt: number }[]> {
  const directory = getLedgerDirectory(stateDirectory);
  const paths = (await readdir(directory).catch(() => [])).map((name) => join(directory, name));
  return Promise.all(paths.map(async (path) => ({ path, changedAt: (await stat(path)).mtimeMs })));
}

/** Yields all entries of each pane that may have one at or after `since` (ms). */
export async function* readUsageLedgers(stateDirectory: string, since: number): AsyncGenerator<UsageEntry[]> {
  for (const { path, changedAt } of await listLedgers(stateDirectory))
    if (changedAt + FILE_TIME_TOLERANCE_MS >= since) yield parseEntries(await readFile(path, 'utf8'));
}

export async function removeExpiredLedgers(stateDirectory: string): Promise<void> {
  for (const { path, changedAt } of await listLedgers(stateDirectory))
    if (changedAt < Date.now() - RETENTION_MS) await rm(path, { force: true });
}
