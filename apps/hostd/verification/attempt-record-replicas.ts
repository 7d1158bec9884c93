import { runSerialized } from '#protocol/keyed-mutex';
import type { Result } from '#protocol/methods';
import { KeyedPublisher } from '#protocol/replication';
import type { PaneView } from '#protocol/views';
import { findAttemptHostView, groupRemoteAttempts, type HostLookup, requireAttemptLink } from '../fans/attempt-host.ts';
import { type Attempt, type Fan, type FanStore, getAttemptPaneName } from '../fans/fan-store.ts';
import type { HostView } from '../links/replication/host-registry.ts';
import type { AttemptRecordStore } from './attempt-record-store.ts';

/** A link that has just stopped responding is not yet marked stale, and `compare` must not block on it. */
const RESPONSE_TIMEOUT_MS = 15_000;

interface RemoteGroup {
  fan: Fan;
  attempts: [Attempt, ...Attempt[]];
  stateKey: string;
}

/** Fetches the records of remote attempts when their panes change, so that they can be read while a host is down. */
export class AttemptRecordReplicas {
  /** Detects changes to the state of the panes, by fan and host id. */
  private readonly paneStates = new KeyedPublisher<RemoteGroup>((a, b) => a.stateKey === b.stateKey);

  constructor(private readonly dependencies: HostLookup & { fans: FanStore; records: AttemptRecordStore }) {}

  onChange(): void {
    const { dependencies, paneStates } = this;
    const groups = new Map<string, RemoteGroup>();
    const links = dependencies.links.all().filter(({ isStale }) => !isStale);
    const panes = new Map<HostView | undefined, Map<string, PaneView>>(
      links.map((link) => [link, new Map(link.listPanes().map((view) => [view.name, view]))]),
    );
    for (const fan of dependencies.fans.listOpen()) {
      for (const attempts of groupRemoteAttempts(fan)) {
        const byName = panes.get(findAttemptHostView(dependencies, attempts[0]));
        if (!byName) continue;
        const key = `${fan.id} ${attempts[0].host?.id}`;
        const views = attempts.map((attempt) => byName.get(getAttemptPaneName(fan, attempt)));
        const stateKey = JSON.stringify(views.map((view) => [view?.verdict, view?.state === 'done' && view.since]));
        groups.set(key, { fan, attempts, stateKey });
      }
    }
    paneStates.replaceAll(groups);
    for (const [key, group] of paneStates.takeDelta()) {
      if (group) this.fetchRecords(group.fan, group.attempts).catch(() => paneStates.invalidate(key));
    }
  }

  /** Returns the names of the attempts that are being checked. With `waitSignal`, first waits until there are none. */
  async fetchRecords(fan: Fan, attempts: [Attempt, ...Attempt[]], waitSignal?: AbortSignal): Promise<string[]> {
    const { records } = this.dependencies;
    const link = requireAttemptLink(this.dependencies, attempts[0]);
    if (!link || link.isStale) return [];
    const requestRecords = (wait: boolean, signal: AbortSignal): Promise<Result<'check.records'>> => {
      const known = attempts.flatMap(({ name }) => records.get(fan, name).trial?.id ?? []);
      return link.call('check.records', { fan: fan.name, fanId: fan.id, known, wait }, { signal });
    };
    if (waitSignal) await requestRecords(true, waitSignal);
    // Serialized, so that an older response never overwrites a newer one.
    return runSerialized(`records ${fan.id} ${link.name}`, async () => {
      const reports = await requestRecords(false, AbortSignal.timeout(RESPONSE_TIMEOUT_MS));
      const relevantReports = reports.filter((report) => attempts.some(({ name }) => name === report.name));
      const isFanDeleted = !this.dependencies.fans.findByNameAndId(fan.name, fan.id);
      for (const { name, workedMs, lastWords, usage, trial, suspectEdits } of isFanDeleted ? [] : relevantReports) {
        records.update(fan, name, { workedMs, lastWords, usage, suspectEdits, ...(trial && { trial }) });
      }
      return relevantReports.flatMap(({ name, checking }) => (checking ? name : []));
    });
  }
}
