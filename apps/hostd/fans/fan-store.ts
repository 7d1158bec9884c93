import { EventEmitter } from 'node:events';
import { mkdirSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { formatSuggestion } from '#arbiter/suggestions';
import { computeDigest } from '#protocol/digest';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { BaseCommits } from '#worktree/base';
import { type Quarantine, readStored, writeStored } from '../storage/stored-file.ts';
import { PortAllocator } from './ports.ts';
import { type Attempt, type Fan, fanSchema } from './schema.ts';

export type { Attempt, Fan };

export interface FanAttempt {
  fan: Fan;
  attempt: Attempt;
}

export const computeShortHash = (text: string): string => computeDigest(text).slice(0, 8);
export const getAttemptPaneName = (fan: Fan, attempt: Attempt): string => `${fan.name}/${attempt.name}`;
export const listLocalAttempts = (fan: Fan): Attempt[] => fan.attempts.filter(({ host }) => host === undefined);
export const listLocalFanAttempts = (fans: Fan[]): FanAttempt[] =>
  fans.flatMap((fan) => listLocalAttempts(fan).map((attempt) => ({ fan, attempt })));
/** Returns the commit of a new attempt's branch, and the commit that has its files. */
export const getStartCommits = ({ base, inherited }: Pick<Fan, 'base' | 'inherited'>): BaseCommits => ({
  head: base.head,
  commit: inherited?.commit ?? base.commit,
});
export const isUnfinished = (fan: Fan): boolean =>
  fan.cleanedAt === undefined && fan.attempts.some(({ isLaunched }) => !isLaunched);

export const createCleanedError = ({ name }: Fan, code: FleetError['code']): FleetError =>
  new FleetError(code, `${name} has been cleaned`, `Run \`fleet restore ${name}\` to restore it.`);

export function requireWorktrees(fan: Fan): void {
  if (fan.cleanedAt !== undefined) throw createCleanedError(fan, 'not_found');
}

/** Stores the fans of this host, and the local parts of other hosts' fans. A fan outlives its panes. */
export class FanStore extends EventEmitter<{ change: [name: string] }> {
  private readonly directory: string;
  private readonly byName = new Map<string, Fan>();
  readonly startingNames = new Set<string>();
  readonly ports = new PortAllocator(() => this.listOpen().flatMap(listLocalAttempts));

  constructor(stateDirectory: string, quarantine: Quarantine) {
    super();
    this.directory = join(stateDirectory, 'fans');
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    for (const file of readdirSync(this.directory).filter((name) => name.endsWith('.json'))) {
      const fan = readStored(join(this.directory, file), fanSchema, quarantine);
      if (fan) this.byName.set(fan.name, fan);
    }
  }

  all(): Fan[] {
    return [...this.byName.values()];
  }

  /** Lists the fans that have not been cleaned. */
  listOpen(): Fan[] {
    return this.all().filter(({ cleanedAt }) => cleanedAt === undefined);
  }

  hasName(name: string): boolean {
    return this.byName.has(name) || this.startingNames.has(name);
  }

  find(name: string | undefined): Fan | undefined {
    return name === undefined ? undefined : this.byName.get(name);
  }

  /** For requests from a fan's origin host: `name` alone may belong to a different fan on this host. */
  findByNameAndId(name: string, id: string): Fan | undefined {
    const fan = this.find(name);
    return fan?.id === id ? fan : undefined;
  }

  get(name: string): Fan {
    const fan = this.find(name);
    if (fan) return fan;
    const names = this.all().map((known) => known.name);
    const newestFirst = this.all().sort((a, b) => b.createdAt - a.createdAt);
    const newestNames = newestFirst.slice(0, 5).map((known) => known.name);
    const hint = names.length > 0 ? `The newest are ${newestNames.join(', ')}.` : 'Run `fleet fan` to start one.';
    throw new FleetError('not_found', `there is no fan "${name}"`, formatSuggestion(name, names).trim() || hint);
  }

  /** Looks up an attempt by its pane name, `FAN/NAME`. Throws if there is none. */
  attempt(paneName: string): FanAttempt {
    const fan = this.get(paneName.split('/')[0] ?? '');
    const attempt = fan.attempts.find((candidate) => getAttemptPaneName(fan, candidate) === paneName);
    if (attempt) return { fan, attempt };
    const names = fan.attempts.map((known) => getAttemptPaneName(fan, known));
    throw new FleetError('not_found', `"${paneName}" is not an attempt`, `Name one of ${names.join(', ')}.`);
  }

  add(fan: Fan): Promise<Fan> {
    return runSerialized(this.getRecordPath(fan.name), () => this.writeFan(fan));
  }

  /** Updates are serialized: `change` receives the result of all earlier updates, so none is lost. */
  update(name: string, change: (fan: Fan) => Partial<Fan>): Promise<Fan> {
    return runSerialized(this.getRecordPath(name), () =>
      this.writeFan({ ...this.get(name), ...change(this.get(name)) }),
    );
  }

  updateAttempt(fanName: string, name: string, change: Partial<Attempt>): Promise<Fan> {
    return this.update(fanName, ({ attempts }) => ({
      attempts: attempts.map((attempt) => (attempt.name === name ? { ...attempt, ...change } : attempt)),
    }));
  }

  delete(name: string): Promise<void> {
    return runSerialized(this.getRecordPath(name), async () => {
      await rm(this.getRecordPath(name), { force: true });
      this.byName.delete(name);
      this.emit('change', name);
    });
  }

  private async writeFan(fan: Fan): Promise<Fan> {
    await writeStored(this.getRecordPath(fan.name), fan);
    this.byName.set(fan.name, fan);
    this.emit('change', fan.name);
    return fan;
  }

  /** The hash separates names that differ only in case, for case-insensitive file systems (macOS). */
  private getRecordPath(name: string): string {
    return join(this.directory, `${name}-${computeShortHash(name)}.json`);
  }
}
