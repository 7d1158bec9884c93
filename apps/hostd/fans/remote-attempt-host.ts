import { formatBytes } from '#protocol/bytes';
import type { Environment } from '#protocol/environment';
import { EXIT, FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { CheckedParams, Origin } from '#protocol/methods';
import type { CleanupResult } from '#protocol/methods/cleanup';
import { retryOnDisconnect } from '#protocol/retry';
import { recordAttemptChanges } from '#worktree/attempt-changes';
import { type AttemptChanges, createPlainChanges } from '#worktree/change-record';
import { readFetchedSnapshotIds, storeFetchedSnapshot } from '#worktree/fetched-snapshot';
import type { Link } from '../links/link.ts';
import {
  type AttemptHost,
  createCleanupResult,
  findAttemptPaneView,
  getIdleStateKey,
  type HostLaunchRequest,
  type HostLookup,
  type LaunchResult,
  type Snapshot,
} from './attempt-host.ts';
import { describeAttempt } from './attempt-snapshot.ts';
import { getReceivedCommitFiles, isCommitEntry } from './commit-transfer.ts';
import type { Dependencies } from './dependencies.ts';
import { type Attempt, type Fan, getAttemptPaneName } from './fan-store.ts';
import { FileReceiver } from './file-transfer.ts';
import type { HostCapabilities } from './host-capabilities.ts';
import { recordAttemptStart } from './launch-attempts.ts';
import { locateFan, type SearchOrigin } from './locate-fan.ts';
import { sendBase, startRemoteAttempts } from './remote-fan-client.ts';
import { listSourceRepositories, planTransfers, type TransferPlan } from './transfer-plan.ts';

/** Limits the bytes that a remote host can make this host store in one fetch of one attempt. */
const MAX_FETCH_BYTES = 2 * 1024 ** 3;
/** Timeout for reconnecting a link when an earlier fetched snapshot can be shown instead. */
const RECONNECT_TIMEOUT_MS = 2000;

export type RemoteHostDependencies = HostLookup & Dependencies<'paths' | 'log' | 'identity' | 'fans'>;

const createUnreachableError = ({ name }: Link): FleetError =>
  new FleetError('unreachable', `${name} does not respond`, 'Run `fleet host ls` to see the reason.');

/** Throws unless the link connects within RECONNECT_TIMEOUT_MS. */
async function reconnectLink(link: Link): Promise<void> {
  const connecting = link.connect();
  const timeout = new Promise((resolve) => setTimeout(resolve, RECONNECT_TIMEOUT_MS).unref());
  await Promise.race([connecting, timeout]);
  if (link.isStale) throw createUnreachableError(link);
}

export class RemoteAttemptHost implements AttemptHost {
  constructor(
    private readonly dependencies: RemoteHostDependencies,
    private readonly host: { id: string | undefined; name: string },
    /** Throws if the host is no longer linked. */
    private readonly requireLink: () => Link,
  ) {}

  getCapabilities(query: CheckedParams<'fan.offer'>, _origin: Origin, signal: AbortSignal): Promise<HostCapabilities> {
    return this.requireLink().call('fan.offer', query, { signal });
  }

  async launchAttempts(fan: Fan, request: HostLaunchRequest): Promise<LaunchResult> {
    const { params, origin, signal, transferPlans, setStage } = request;
    const attempts = this.listAttempts(fan);
    const { raw, approve, size, after, unconfined, headless } = params;
    const sent = { host: this.host.name, bytes: 0 };
    const result: LaunchResult = { starts: [], sent: [sent], notes: [], hasNoRemoteState: transferPlans !== undefined };
    const onBytes = (count: number): void => {
      sent.bytes += count;
      setStage(sent.host, `sent ${formatBytes(sent.bytes)}`, { isMinor: true });
    };
    try {
      const link = this.requireLink();
      const transfer = { link, env: origin.env, signal, onBytes };
      setStage(sent.host, 'packing');
      await sendBase(fan, transferPlans ?? (await this.replanTransfers(fan, link, request)), transfer);

      const copy = fan.copyTo?.includes(link.name) ? fan.copy : [];
      if (copy.length < fan.copy.length)
        result.notes.push(`${link.name} gets no copied files: copy_to does not name it`);
      setStage(sent.host, 'making worktrees');
      result.hasNoRemoteState = false;
      const launch = { raw, approve, size, after, unconfined, headless, isConfirmed: params.confirmed === true };
      const response = await startRemoteAttempts(this.dependencies, fan, { attempts, copy, launch }, transfer);
      result.starts = response.starts.filter(({ name }) => attempts.some((attempt) => attempt.name === name));
      result.hasNoRemoteState = response.isUndone;
      setStage(sent.host, 'done');
    } catch (cause) {
      const error = FleetError.from(cause).toBody();
      result.starts = attempts.flatMap(({ name, isLaunched }) =>
        isLaunched ? [] : { name, isLaunched: false, error },
      );
      setStage(sent.host, 'failed');
    }
    for (const start of result.starts) await recordAttemptStart(this.dependencies, fan, start);
    return result;
  }

  async getLatestSnapshot(fan: Fan, attempt: Attempt, env: Environment, { allowsDial = true } = {}): Promise<Snapshot> {
    const paneName = getAttemptPaneName(fan, attempt);
    const getLastFetch = (): Attempt['fetched'] => this.dependencies.fans.attempt(paneName).attempt.fetched;
    const readFetchedChanges = (): Promise<AttemptChanges> =>
      recordAttemptChanges(fan.repository, describeAttempt(fan, attempt, env), { isFetched: true });
    try {
      const link = this.requireLink();
      const runFetch = async (): Promise<Snapshot['stale']> => {
        if (allowsDial && link.isStale && getLastFetch()) await reconnectLink(link);
        return runSerialized(`${fan.id} ${attempt.name}`, () =>
          this.fetchSnapshot(fan, attempt, { link, env, allowsDial }),
        );
      };
      const stale = await retryOnDisconnect(runFetch, () => allowsDial);
      return { changes: await readFetchedChanges(), stale };
    } catch (cause) {
      const { code, exitCode, message, hint } = FleetError.from(cause);
      // The attempt never started on its host, so it has no changes.
      if (code === 'not_found' && !attempt.isLaunched)
        return { changes: createPlainChanges(fan.base, fan.base.commit) };
      const lastFetch = getLastFetch();
      if (code === 'not_found' && lastFetch) {
        const reason = `on ${this.host.name}, ${message}`;
        return { changes: await readFetchedChanges(), stale: { asOf: lastFetch.at, reason, isMissing: true } };
      }
      if (exitCode !== EXIT.unreachable) throw cause;
      if (lastFetch) return { changes: await readFetchedChanges(), stale: { asOf: lastFetch.at, reason: message } };
      throw new FleetError('unreachable', `${message}, and nothing of ${paneName} has been fetched yet`, hint);
    }
  }

  async listNestedRepositories(fan: Fan, attempt: Attempt): Promise<string[]> {
    const params = { fan: fan.name, id: fan.id, attempt: getAttemptPaneName(fan, attempt) };
    return (await this.requireLink().call('share.nested', params)).repositories;
  }

  /** Also fetches the final snapshot of each attempt, so that its work is saved on this host too. */
  cleanFan(fan: Fan, origin: SearchOrigin): Promise<CleanupResult[]> {
    return this.collectCleanupResults(fan, async (link, attempts) => {
      const results = (await link.call('share.clean', { fan: fan.name, id: fan.id })).attempts;
      // The host has no record if the start failed before that step, or if its state was deleted.
      if (results.length === 0) {
        const note = `${link.name} has no record of it`;
        return attempts.map(({ name, fetched }) => ({
          ...createCleanupResult(name, 'cleaned'),
          is_saved: !!fetched,
          note,
        }));
      }
      const { fan: located, missing } = await locateFan(this.dependencies.fans, fan.name, origin);
      if (missing) {
        const note = `${missing.message}. Its work is only on ${link.name}`;
        return results.map((result) => ({ ...result, note: result.note ?? note }));
      }
      for (const attempt of attempts) {
        const result = results.find(({ name }) => name === attempt.name);
        if (result?.state !== 'cleaned' || result.is_saved === false) continue;
        const { stale } = await this.getLatestSnapshot(located, attempt, origin.env);
        if (stale?.isMissing)
          throw new FleetError('not_found', stale.reason, '`fleet keep --stale` has the last copy.');
        if (stale) throw new FleetError('unreachable', stale.reason, 'It is fetched when the host is back.');
      }
      return results;
    });
  }

  restoreFan(fan: Fan): Promise<CleanupResult[]> {
    const params = { fan: fan.name, id: fan.id };
    return this.collectCleanupResults(fan, async (link) => (await link.call('share.restore', params)).attempts);
  }

  /** A host with release 0.1.0 returns no `leftovers`, and deletes nothing if it cannot clean an attempt. */
  async deleteFan({ name, id }: Fan): Promise<string[]> {
    const link = this.requireLink();
    const { attempts, leftovers } = await link.call('share.clean', { fan: name, id, forget: true });
    const failures = attempts.flatMap(({ error }) => (error ? `its attempts were not deleted: ${error.message}` : []));
    return (leftovers ?? failures).map((leftover) => `on ${link.name}, ${leftover}`);
  }

  private listAttempts(fan: Fan): Attempt[] {
    return fan.attempts.filter(({ host }) => host && host.id === this.host.id);
  }

  /** Returns one result for each attempt on this host, even if `action` omits it or throws. */
  private async collectCleanupResults(
    fan: Fan,
    action: (link: Link, attempts: Attempt[]) => Promise<CleanupResult[]>,
  ): Promise<CleanupResult[]> {
    const attempts = this.listAttempts(fan);
    try {
      const results = await action(this.requireLink(), attempts);
      const missing = new FleetError('not_found', 'its host no longer knows it', '`fleet keep` has the last copy.');
      return attempts.map(
        ({ name, isLaunched }) =>
          results.find((result) => result.name === name) ??
          (isLaunched ? createCleanupResult(name, 'failed', missing) : createCleanupResult(name, 'restored')),
      );
    } catch (error) {
      const state = FleetError.from(error).exitCode === EXIT.unreachable ? 'pending' : 'failed';
      return attempts.map(({ name }) => createCleanupResult(name, state, error));
    }
  }

  private async replanTransfers(fan: Fan, link: Link, { origin, signal }: HostLaunchRequest): Promise<TransferPlan[]> {
    const sources = listSourceRepositories(this.dependencies.identity.id, fan);
    const query = { agents: [], stem: fan.name, caches: sources.map(({ cache }) => cache) };
    const capabilities = await link.call('fan.offer', query, { signal });
    return planTransfers({ name: link.name, capabilities }, sources, origin.env);
  }

  private async fetchSnapshot(
    fan: Fan,
    attempt: Attempt,
    { link, env, allowsDial }: { link: Link; env: Environment; allowsDial: boolean },
  ): Promise<Snapshot['stale']> {
    const { paths, fans } = this.dependencies;
    const stage = getIdleStateKey(findAttemptPaneView(this.dependencies, fan, attempt));
    const at = Date.now();
    const { have, haveChanges } = await readFetchedSnapshotIds(fan.repository, fan.name, attempt.name, env);
    const options = { accepts: isCommitEntry, maxBytes: MAX_FETCH_BYTES };
    const { commit, lost } = await FileReceiver.open(paths, options, async (receiver) => {
      if (!allowsDial && link.isStale) throw createUnreachableError(link);
      const controller = new AbortController();
      receiver.waitUntilComplete().catch((error: unknown) => controller.abort(error));
      const params = { id: fan.id, attempt: getAttemptPaneName(fan, attempt), have, haveChanges };
      const response = await link.call('fan.snapshot', params, {
        signal: controller.signal,
        onMessage: (chunk) => receiver.receiveChunk(chunk),
      });
      receiver.endInput();
      await receiver.waitUntilComplete();
      if (response.commit === have && (response.changes ?? haveChanges) === haveChanges) return response;
      const haves = [fan.base.commit, ...[have, haveChanges].filter((id) => id !== undefined)];
      const received = { fan: fan.name, attempt: attempt.name, ...response, haves };
      await storeFetchedSnapshot(fan.repository, { ...received, ...getReceivedCommitFiles(receiver) }, env);
      return response;
    });
    await fans.updateAttempt(fan.name, attempt.name, { fetched: { commit, at, stage } });
    return lost && { ...lost, isMissing: true };
  }
}
