import { join } from 'node:path';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { CleanupResult } from '#protocol/methods/cleanup';
import { type AttemptHost, createCleanupResult, groupRemoteAttempts } from '../fans/attempt-host.ts';
import type { AttemptHosts } from '../fans/attempt-hosts.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import type { Attempt, Fan } from '../fans/fan-store.ts';
import type { SearchOrigin } from '../fans/locate-fan.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import { readLoginOrigin } from '../system/login-environment.ts';
import type { Service } from '../system/service.ts';

/** `hosts` holds the ids of the hosts whose attempts are not cleaned yet. */
const unfinishedSchema = z.object({ fan: z.string(), hosts: z.array(z.string()) });
const storedSchema = z.object({ unfinished: z.array(unfinishedSchema) });

type CleanupDependencies = Dependencies<'paths' | 'log' | 'corruptFiles' | 'alerts' | 'fans' | 'registry'> & {
  attemptHosts: AttemptHosts;
};

const getAlertKey = (fan: string): string => `clean ${fan}`;

/** Cleans and restores fans on all of their hosts. Resumes a cleanup after a daemon restart or a disconnect. */
export class CleanupCoordinator implements Service {
  private readonly unfinished: Map<string, string[]>;
  private readonly document: PersistentDocument<z.infer<typeof storedSchema>>;
  /** The hosts that were connected at the last call of `onHostsChange`. */
  private connectedHostIds = new Set<string>();

  constructor(private readonly dependencies: CleanupDependencies) {
    this.document = new PersistentDocument({
      path: join(dependencies.paths.state, 'cleanups.json'),
      schema: storedSchema,
      corruptFiles: dependencies.corruptFiles,
      serialize: () => ({ unfinished: [...this.unfinished].map(([fan, hosts]) => ({ fan, hosts })) }),
      onSaveFailure: () => dependencies.log.error('cleanups not saved'),
    });
    this.unfinished = new Map(this.document.load()?.unfinished.map(({ fan, hosts }) => [fan, hosts]));
  }

  isUnfinished(fan: Fan): boolean {
    return this.unfinished.has(fan.name);
  }

  start(): void {
    this.dependencies.registry.events.on('change', this.onHostsChange);
    for (const name of this.unfinished.keys()) this.resumeCleanup(name);
  }

  /** Resumes the cleanups that wait for a host that has just connected. */
  private readonly onHostsChange = (localPaneId?: string): void => {
    if (localPaneId !== undefined) return;
    const previouslyConnected = this.connectedHostIds;
    this.connectedHostIds = new Set(this.dependencies.attemptHosts.listConnectedHostIds());
    for (const [name, hosts] of this.unfinished) {
      if (hosts.some((id) => this.connectedHostIds.has(id) && !previouslyConnected.has(id))) this.resumeCleanup(name);
    }
  };

  close(): Promise<void> {
    this.dependencies.registry.events.off('change', this.onHostsChange);
    return this.document.close();
  }

  clean(name: string, origin: SearchOrigin): Promise<CleanupResult[]> {
    return this.runSerialized(name, (fan) => this.cleanAllHosts(fan, origin));
  }

  /** Deletes nothing on any host while a linked host is down. Other failures do not stop the deletion. */
  forget(name: string, origin: SearchOrigin): Promise<{ results: CleanupResult[]; leftovers: string[] }> {
    return this.runSerialized(name, async (fan) => {
      const { attemptHosts } = this.dependencies;
      const results = await this.cleanAllHosts(fan, origin);
      const isLinked = (result: CleanupResult): boolean =>
        fan.attempts.some((attempt) => attempt.name === result.name && attemptHosts.hasHost(attempt));
      const blocker = results.find((result) => result.state === 'pending' && isLinked(result))?.error;
      if (blocker) throw FleetError.fromBody({ ...blocker, message: `${name} is not forgotten: ${blocker.message}` });
      const leftovers: string[] = [];
      for (const [attempt] of groupRemoteAttempts(fan)) {
        if (attemptHosts.hasHost(attempt))
          leftovers.push(...(await attemptHosts.getByAttempt(attempt).deleteFan(fan, results, origin)));
      }
      await this.recordPendingHosts(name, undefined);
      leftovers.push(...(await attemptHosts.local.deleteFan(fan, results, origin)));
      return { results: results.map((result) => createCleanupResult(result.name, 'cleaned')), leftovers };
    });
  }

  restore(name: string, origin: SearchOrigin): Promise<CleanupResult[]> {
    return this.runSerialized(name, async (fan) => {
      await this.recordPendingHosts(name, undefined);
      return this.runOnAllHosts(fan, (host) => host.restoreFan(fan, origin));
    });
  }

  private runSerialized<Result>(name: string, action: (fan: Fan) => Promise<Result>): Promise<Result> {
    return runSerialized(`cleanup of ${name}`, () => action(this.dependencies.fans.get(name)));
  }

  private async cleanAllHosts(fan: Fan, origin: SearchOrigin): Promise<CleanupResult[]> {
    const listHostIds = (attempts: Attempt[]): string[] => [...new Set(attempts.flatMap(({ host }) => host?.id ?? []))];
    // Ignore a write failure: the user may be cleaning because the disk is full.
    await this.recordPendingHosts(fan.name, listHostIds(fan.attempts)).catch(() => {});
    const results = await this.runOnAllHosts(fan, (host) => host.cleanFan(fan, origin));
    const uncleanedNames = results.filter(({ state }) => state !== 'cleaned').map(({ name }) => name);
    const pendingHostIds = listHostIds(fan.attempts.filter(({ name }) => uncleanedNames.includes(name)));
    await this.recordPendingHosts(fan.name, uncleanedNames.length > 0 ? pendingHostIds : undefined);
    return results;
  }

  /** Includes the local host even if it has no attempt, because it has the fan record. */
  private async runOnAllHosts(
    fan: Fan,
    run: (host: AttemptHost) => Promise<CleanupResult[]>,
  ): Promise<CleanupResult[]> {
    const { attemptHosts } = this.dependencies;
    const remoteHosts = groupRemoteAttempts(fan).map(([attempt]) => attemptHosts.getByAttempt(attempt));
    return (await Promise.all([attemptHosts.local, ...remoteHosts].map(run))).flat();
  }

  private recordPendingHosts(name: string, hosts: string[] | undefined): Promise<void> {
    if (hosts) this.unfinished.set(name, hosts);
    else if (this.unfinished.delete(name)) this.dependencies.alerts.withdraw(getAlertKey(name));
    return this.document.saveNow();
  }

  private resumeCleanup(name: string): void {
    const resumption = this.runSerialized(name, async (fan) => {
      // A `restore` may have run first.
      if (!this.isUnfinished(fan)) return;
      const results = await this.cleanAllHosts(fan, { env: (await readLoginOrigin(process.env as Environment)).env });
      const error = results.find(({ state }) => state === 'failed')?.error;
      const message = `${name} is not yet cleaned: ${error?.message}. \`fleet clean ${name}\` tries again.`;
      if (error) this.dependencies.alerts.raise({ key: getAlertKey(name), kind: 'clean', message });
    });
    resumption.catch(() => this.dependencies.log.error('a cleanup was not finished'));
  }
}
