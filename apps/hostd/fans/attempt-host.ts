import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { CheckedParams, Origin, Result } from '#protocol/methods';
import type { CleanupResult } from '#protocol/methods/cleanup';
import type { PaneView } from '#protocol/views';
import type { AttemptChanges } from '#worktree/change-record';
import type { Link } from '../links/link.ts';
import type { Links } from '../links/links.ts';
import type { HostRegistry, HostView } from '../links/replication/host-registry.ts';
import type { ParentPane } from './callbacks.ts';
import { type Attempt, type Fan, getAttemptPaneName } from './fan-store.ts';
import type { HostCapabilities } from './host-capabilities.ts';
import type { AttemptStart } from './launch-attempts.ts';
import type { SearchOrigin } from './locate-fan.ts';
import type { TransferPlan } from './transfer-plan.ts';

export interface HostLookup {
  links: Pick<Links, 'all'>;
  registry: HostRegistry;
}

export interface Snapshot {
  /** Its commits are in `fan.repository`. */
  changes: AttemptChanges;
  /**
   * Set if the worktree could not be read. `asOf` is when `changes` was current. `isMissing` means that the worktree or
   * its repository no longer exists; otherwise its host was unreachable.
   */
  stale?: { asOf: number; reason: string; isMissing?: true };
}

export interface HostLaunchRequest {
  params: CheckedParams<'fan'>;
  origin: Origin;
  /** Aborts transfers that are in progress. */
  signal: AbortSignal;
  parentPane?: ParentPane;
  /** Undefined for the local host, and when a start is resumed: a remote host's plans are then computed again. */
  transferPlans: TransferPlan[] | undefined;
  /** An update with `isMinor` may be dropped to limit the rate of progress messages. */
  setStage: (hostName: string, stage: string, options?: { isMinor?: boolean }) => void;
}

export interface LaunchResult extends Pick<Result<'fan'>, 'sent' | 'notes'> {
  starts: AttemptStart[];
  /** True if it is certain that this launch left no state on any remote host. */
  hasNoRemoteState: boolean;
}

/** The cleanup of the part of a fan that is on one host. */
export interface FanCleanup {
  /** Stops and archives the attempts. Idempotent. */
  cleanFan(fan: Fan, origin: SearchOrigin): Promise<CleanupResult[]>;
  restoreFan(fan: Fan, origin: SearchOrigin): Promise<CleanupResult[]>;
  /** Deletes what `cleanFan`, which returned `results`, has left. Returns messages about what still remains. */
  deleteFan(fan: Fan, results: CleanupResult[], origin: SearchOrigin): Promise<string[]>;
}

export function createCleanupResult(name: string, state: CleanupResult['state'], error?: unknown): CleanupResult {
  return { name, state, trash: null, repositories: [], error: error ? FleetError.from(error).toBody() : null };
}

/** The operations on the host that runs an attempt, which is this host or a linked one. */
export interface AttemptHost extends FanCleanup {
  getCapabilities(query: CheckedParams<'fan.offer'>, origin: Origin, signal: AbortSignal): Promise<HostCapabilities>;
  /** Starts the attempts that have not started yet, and stores the result of each in the fan record. */
  launchAttempts(fan: Fan, request: HostLaunchRequest): Promise<LaunchResult>;
  /**
   * Returns the attempt's changes as commits on this host. A background fetch must set `allowsDial` to false, because
   * dialing starts a remote daemon that its owner may have stopped.
   */
  getLatestSnapshot(
    fan: Fan,
    attempt: Attempt,
    env: Environment,
    options?: { allowsDial?: boolean },
  ): Promise<Snapshot>;
  /** Lists the attempt's nested repositories that contain work which is in no snapshot. */
  listNestedRepositories(fan: Fan, attempt: Attempt, env: Environment): Promise<string[]>;
}

/** Matches by host id, because a host may have been removed and added again under another name. */
const findLink = (dependencies: Pick<HostLookup, 'links'>, id: string): Link | undefined =>
  dependencies.links.all().find(({ spec }) => spec.hostId === id);

/** Returns undefined for a local attempt. Throws if the attempt's host is no longer linked. */
export function requireAttemptLink(
  dependencies: Pick<HostLookup, 'links'>,
  { host }: Pick<Attempt, 'host'>,
): Link | undefined {
  const link = host && findLink(dependencies, host.id);
  if (link || !host) return link;
  const hint = `Run \`fleet host add ${host.name}\` to link it again.`;
  throw new FleetError('unreachable', `${host.name} is no longer linked`, hint);
}

/** Returns undefined if the attempt's host is no longer linked. */
export function findAttemptHostView(dependencies: HostLookup, { host }: Pick<Attempt, 'host'>): HostView | undefined {
  return host ? findLink(dependencies, host.id) : dependencies.registry.local;
}

/** Returns the name of the attempt's host for the caller. `hostName` is the caller's name for the local host. */
export function getAttemptHostName(dependencies: HostLookup, attempt: Attempt, hostName: string): string {
  return attempt.host ? (findAttemptHostView(dependencies, attempt) ?? attempt.host).name : hostName;
}

/** Returns one group per host, including the local host. */
export function groupAttemptsByHost(attempts: Attempt[]): [Attempt, ...Attempt[]][] {
  const groups = new Map<string | undefined, [Attempt, ...Attempt[]]>();
  for (const attempt of attempts) {
    if (groups.get(attempt.host?.id)?.push(attempt) === undefined) groups.set(attempt.host?.id, [attempt]);
  }
  return [...groups.values()];
}

/** Returns one group per remote host. */
export const groupRemoteAttempts = ({ attempts }: Fan): [Attempt, ...Attempt[]][] =>
  groupAttemptsByHost(attempts.filter(({ host }) => host));

/** Returns the last known state of the attempt's pane. */
export function findAttemptPaneView(dependencies: HostLookup, fan: Fan, attempt: Attempt): PaneView | undefined {
  const paneName = getAttemptPaneName(fan, attempt);
  return findAttemptHostView(dependencies, attempt)
    ?.listPanes()
    .find(({ name }) => name === paneName);
}

/** Returns a key that changes whenever the pane exits or enters `done`, `error` or `idle`; otherwise undefined. */
export function getIdleStateKey(view: PaneView | undefined): string | undefined {
  const isIdle = view && (!view.alive || ['done', 'error', 'idle'].includes(view.state));
  return isIdle ? `${view.id} ${view.state} ${view.since} ${view.alive}` : undefined;
}
