import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { PaneView } from '#protocol/views';
import type { Link } from '../links/link.ts';
import type { Service } from '../system/service.ts';
import { getIdleStateKey } from './attempt-host.ts';
import type { AttemptHosts } from './attempt-hosts.ts';
import type { Dependencies } from './dependencies.ts';
import { getAttemptPaneName, isUnfinished } from './fan-store.ts';

/** The key is stored with the alert, so its wording cannot change. */
const getInterruptedAlertKey = (fanName: string): string => `fan cut short ${fanName}`;

type PrefetcherDependencies = Dependencies<'log' | 'alerts' | 'fans' | 'links' | 'registry'> & {
  attemptHosts: AttemptHosts;
};

/** Fetches the snapshot of each remote attempt that becomes idle, so that it is readable while its host is down. */
export class SnapshotPrefetcher implements Service {
  /** For each link since it last connected: by pane name, the idle state key of the last fetch. */
  private readonly attemptedKeys = new WeakMap<Link, Map<string, string>>();
  private scheduledScan: NodeJS.Immediate | undefined;

  constructor(private readonly dependencies: PrefetcherDependencies) {}

  start(): void {
    const { fans, alerts, registry } = this.dependencies;
    for (const fan of fans.all().filter((each) => !each.home && isUnfinished(each))) {
      // The `fan` command has already reported these failures to the user.
      if (fan.attempts.every(({ isLaunched, failure }) => isLaunched || failure)) continue;
      const message = `the start of ${fan.name} was interrupted: the same \`fleet fan\` command finishes it`;
      alerts.raise({ key: getInterruptedAlertKey(fan.name), kind: 'fan', message });
    }
    fans.on('change', (name) => {
      const fan = fans.find(name);
      if (!fan || !isUnfinished(fan)) alerts.withdraw(getInterruptedAlertKey(name));
    });
    registry.events.on('change', this.onChange);
  }

  close(): void {
    this.dependencies.registry.events.off('change', this.onChange);
    clearImmediate(this.scheduledScan);
  }

  private readonly onChange = (localPaneId?: string): void => {
    if (localPaneId === undefined) this.scheduledScan ??= setImmediate(() => this.scanLinks());
  };

  private scanLinks(): void {
    this.scheduledScan = undefined;
    for (const link of this.dependencies.links.all()) {
      if (link.isStale) this.attemptedKeys.delete(link);
      else for (const view of link.listPanes()) this.fetchIfDue(link, view);
    }
  }

  private fetchIfDue(link: Link, view: PaneView): void {
    const fan = this.dependencies.fans.find(view.fan ?? undefined);
    if (!fan || fan.cleanedAt !== undefined) return;
    const attempt = fan.attempts.find(
      (each) => each.host && each.host.id === link.spec.hostId && getAttemptPaneName(fan, each) === view.name,
    );
    const idleStateKey = getIdleStateKey(view);
    if (!attempt || idleStateKey === undefined || idleStateKey === attempt.fetched?.stage) return;
    const keysByPane = this.attemptedKeys.get(link) ?? new Map<string, string>();
    if (idleStateKey === keysByPane.get(view.name)) return;
    this.attemptedKeys.set(link, keysByPane.set(view.name, idleStateKey));
    this.dependencies.attemptHosts
      .getByAttempt(attempt)
      .getLatestSnapshot(fan, attempt, process.env as Environment, { allowsDial: false })
      .catch((error: unknown) => {
        this.dependencies.log.warn({ host: link.name, code: FleetError.from(error).code }, 'attempt not fetched');
      });
  }
}
