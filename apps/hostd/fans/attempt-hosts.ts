import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import type { CheckedParams, Origin } from '#protocol/methods';
import type { CleanupResult } from '#protocol/methods/cleanup';
import { listRepositoriesWithWork, readTrashManifest } from '#worktree/archive-worktree';
import { Git } from '#worktree/git';
import { listNestedRepositories } from '#worktree/nested';
import type { Link } from '../links/link.ts';
import {
  type AttemptHost,
  type FanCleanup,
  findAttemptHostView,
  type HostLaunchRequest,
  type LaunchResult,
  requireAttemptLink,
  type Snapshot,
} from './attempt-host.ts';
import { readChanges } from './attempt-snapshot.ts';
import type { Dependencies } from './dependencies.ts';
import type { Attempt, Fan } from './fan-store.ts';
import { getHostCapabilities, type HostCapabilities } from './host-capabilities.ts';
import { launchAttempts, type LaunchDependencies } from './launch-attempts.ts';
import { getWorktreePath, type SearchOrigin } from './locate-fan.ts';
import { getFanTrashDirectory } from './paths.ts';
import { RemoteAttemptHost, type RemoteHostDependencies } from './remote-attempt-host.ts';

interface LocalHostDependencies extends LaunchDependencies, Dependencies<'identity' | 'registry'> {
  /** Implemented by the layer above, because it also stops the checks and manages the trash. */
  localCleanup: FanCleanup;
}

class LocalAttemptHost implements AttemptHost {
  constructor(private readonly dependencies: LocalHostDependencies) {}

  getCapabilities(query: CheckedParams<'fan.offer'>, origin: Origin): Promise<HostCapabilities> {
    // Local attempts use the repository itself, so no cache is read.
    return getHostCapabilities(this.dependencies, { ...query, caches: [] }, origin);
  }

  async launchAttempts(fan: Fan, { params, origin, parentPane, setStage }: HostLaunchRequest): Promise<LaunchResult> {
    const { identity } = this.dependencies;
    setStage(identity.name, 'making worktrees');
    const starts = await launchAttempts(this.dependencies, fan, params, { origin, parentPane });
    setStage(identity.name, 'done');
    return { starts, sent: [], notes: [], hasNoRemoteState: true };
  }

  async getLatestSnapshot(fan: Fan, attempt: Attempt, env: Environment): Promise<Snapshot> {
    const { lost, ...changes } = await readChanges(fan, attempt, env);
    return { changes, stale: lost && { ...lost, isMissing: true } };
  }

  async listNestedRepositories(fan: Fan, attempt: Attempt, env: Environment): Promise<string[]> {
    const path = getWorktreePath(fan, attempt);
    return listRepositoriesWithWork(
      existsSync(path)
        ? { nested: await listNestedRepositories(Git.inWorktree(fan.repository, path, env), fan.base.commit, env) }
        : readTrashManifest(join(getFanTrashDirectory(this.dependencies.paths, fan), attempt.name)),
    );
  }

  cleanFan(fan: Fan, origin: SearchOrigin): Promise<CleanupResult[]> {
    return this.dependencies.localCleanup.cleanFan(fan, origin);
  }

  restoreFan(fan: Fan, origin: SearchOrigin): Promise<CleanupResult[]> {
    return this.dependencies.localCleanup.restoreFan(fan, origin);
  }

  deleteFan(fan: Fan, results: CleanupResult[], origin: SearchOrigin): Promise<string[]> {
    return this.dependencies.localCleanup.deleteFan(fan, results, origin);
  }
}

/** Selects the local or the remote implementation of `AttemptHost`. */
export class AttemptHosts {
  readonly local: AttemptHost;

  constructor(private readonly dependencies: LocalHostDependencies & RemoteHostDependencies) {
    this.local = new LocalAttemptHost(dependencies);
  }

  /** Never throws: the operations report a host that is no longer linked. */
  getByAttempt(attempt: Pick<Attempt, 'host'>): AttemptHost {
    if (!attempt.host) return this.local;
    const requireLink = (): Link => requireAttemptLink(this.dependencies, attempt) as Link;
    return new RemoteAttemptHost(this.dependencies, attempt.host, requireLink);
  }

  /** Returns the local host if `link` is undefined. */
  getByLink(link: Link | undefined): AttemptHost {
    if (!link) return this.local;
    return new RemoteAttemptHost(this.dependencies, { id: link.spec.hostId, name: link.name }, () => link);
  }

  /** False if the attempt's host is no longer linked. */
  hasHost(attempt: Attempt): boolean {
    return findAttemptHostView(this.dependencies, attempt) !== undefined;
  }

  listConnectedHostIds(): string[] {
    return this.dependencies.links.all().flatMap(({ isStale, spec }) => (isStale ? [] : (spec.hostId ?? [])));
  }
}
