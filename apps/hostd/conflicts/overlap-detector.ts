import { buildOverlapMessages, type OverlapCandidate } from '#arbiter/overlap';
import { formatAddress } from '#protocol/address';
import { MAX_STATUS_MESSAGE_BYTES } from '#protocol/limits';
import type { ChangedLines } from '#protocol/methods/cleanup';
import { KeyedPublisher, KeyedReplica } from '#protocol/replication';
import type { Stream } from '#protocol/stream';
import { truncateToBytes } from '#protocol/text';
import type { PaneView } from '#protocol/views';
import type { Dependencies } from '../fans/dependencies.ts';
import type { Link } from '../links/link.ts';
import type { HostView } from '../links/replication/host-registry.ts';
import type { Service } from '../system/service.ts';
import { ChangedLinesTracker } from './changed-lines-tracker.ts';

/** Panes change many times a second, and each detection pass reads all of them. */
const DEBOUNCE_MS = 200;

interface PeerSubscription {
  controller: AbortController;
  /** By pane id on the peer: its changed lines, and the overlap message that this host reports for it. */
  changedLines: KeyedReplica<ChangedLines>;
  publisher: KeyedPublisher<string>;
  stream?: Stream;
}

const listRunningAttempts = (host: HostView): PaneView[] =>
  host.isStale ? [] : host.listPanes().filter(({ alive, fan }) => alive && fan !== null);

/** Raises an alert on attempts of different fans that change the same lines. Idle with fewer than two fans. */
export class OverlapDetector implements Service {
  readonly tracker: ChangedLinesTracker;
  private readonly subscriptions = new Map<Link, PeerSubscription>();
  /** By local pane id, the overlap messages from this host and from each subscribed host. */
  private readonly findings = new Map<string, Map<object, string>>();
  private releaseTracker: (() => void) | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly dependencies: Dependencies<'log' | 'panes' | 'fans' | 'links' | 'registry'>) {
    this.tracker = new ChangedLinesTracker(dependencies).on('change', () => this.onChange());
  }

  /** Clears the previous daemon's alerts, which may be outdated. Overlaps that still exist are detected again. */
  start(): void {
    this.dependencies.registry.events.on('change', this.onChange);
    for (const pane of this.dependencies.panes.all()) {
      if (pane.status.alerts.some(({ kind }) => kind === 'overlap')) pane.apply({ type: 'alert', kind: 'overlap' });
    }
    this.onChange();
  }

  close(): void {
    this.dependencies.registry.events.off('change', this.onChange);
  }

  private readonly onChange = (paneId?: string): void => {
    if (paneId !== undefined) {
      this.tracker.onPaneChange(paneId);
      const pane = this.dependencies.panes.get(paneId);
      if (pane && pane.spec.fan === undefined) return;
    }
    if (!this.timer) this.timer = setTimeout(() => this.detectOverlaps(), DEBOUNCE_MS).unref();
  };

  /** Does nothing if `message` is unchanged, so that an alert that the user has seen is not raised again. */
  recordFinding(paneId: string, reporter: object, message: string | undefined): void {
    const messagesByReporter = this.findings.get(paneId) ?? new Map<object, string>();
    const pane = this.dependencies.panes.get(paneId);
    if (messagesByReporter.get(reporter) === message) return;
    if (message === undefined || !pane) messagesByReporter.delete(reporter);
    else messagesByReporter.set(reporter, message);
    if (messagesByReporter.size > 0) this.findings.set(paneId, messagesByReporter);
    else this.findings.delete(paneId);
    pane?.apply({ type: 'alert', kind: 'overlap', message: [...messagesByReporter.values()].join('; ') || undefined });
  }

  clearFindings(reporter: object): void {
    for (const paneId of this.findings.keys()) this.recordFinding(paneId, reporter, undefined);
  }

  private detectOverlaps(): void {
    this.timer = undefined;
    const { registry, links } = this.dependencies;
    const running = new Map(registry.listHosts().map((host) => [host, listRunningAttempts(host)]));
    const hasMultipleFans = new Set([...running.values()].flat().map(({ fan }) => fan)).size > 1;
    if (hasMultipleFans) this.releaseTracker ??= this.tracker.acquire();
    else {
      this.releaseTracker?.();
      this.releaseTracker = undefined;
    }
    const requiredLinks = links.all().filter((link) => hasMultipleFans && running.get(link)?.length);
    for (const [link, { controller }] of this.subscriptions) if (!requiredLinks.includes(link)) controller.abort();
    for (const link of requiredLinks) if (!this.subscriptions.has(link)) this.subscribeToLink(link);

    const candidates = [...running].flatMap(([host, panes]) =>
      panes.flatMap((pane) => this.toCandidate(host, pane) ?? []),
    );
    const messages = buildOverlapMessages(candidates);
    const getMessage = (host: HostView, id: string): string | undefined => {
      const message = messages.get(formatAddress(host.name, id));
      return message && truncateToBytes(message, MAX_STATUS_MESSAGE_BYTES);
    };
    const localIds = [...this.findings.keys(), ...listRunningAttempts(registry.local).map(({ id }) => id)];
    for (const id of localIds) this.recordFinding(id, this, getMessage(registry.local, id));
    for (const [link, { changedLines, publisher, stream }] of this.subscriptions) {
      const entries = [...changedLines.keys()].map((id) => [id, getMessage(link, id) ?? ''] as const);
      publisher.replaceAll(entries.filter(([, message]) => message !== ''));
      for (const [pane, message] of publisher.takeDelta()) void stream?.send({ pane, message });
    }
  }

  private toCandidate(host: HostView, { id, name }: PaneView): OverlapCandidate | undefined {
    const footprint = host.isLocal
      ? this.tracker.getChangedLines(id)
      : this.subscriptions.get(host as Link)?.changedLines.get(id);
    const remoteHost = host.isLocal ? undefined : host.name;
    const key = formatAddress(host.name, id);
    return footprint && { key, address: formatAddress(remoteHost, name), remoteHost, footprint };
  }

  private subscribeToLink(link: Link): void {
    const subscription: PeerSubscription = {
      controller: new AbortController(),
      changedLines: new KeyedReplica(),
      publisher: new KeyedPublisher((message, previous) => message === previous),
    };
    this.subscriptions.set(link, subscription);
    const onMessage = ({ pane, footprint }: { pane: string; footprint: ChangedLines }): void => {
      // Accept only panes that the peer has published, which bounds memory use.
      if (link.getPane(pane)) subscription.changedLines.apply([[pane, footprint]]);
      this.onChange();
    };
    const onOpen = (stream: Stream): void => void (subscription.stream = stream);
    void link
      .call('overlap.follow', {}, { signal: subscription.controller.signal, onMessage, onOpen })
      .catch(() => {})
      .finally(() => {
        this.subscriptions.delete(link);
        // The subscription may be required again by now. After a failure, the next change retries.
        if (subscription.controller.signal.aborted) this.onChange();
      });
  }
}
