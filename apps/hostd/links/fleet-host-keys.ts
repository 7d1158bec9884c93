import type { EventEmitter } from 'node:events';
import { join } from 'node:path';
import { z } from 'zod';
import { PersistentDocument } from '../storage/persistent-document.ts';
import { type Quarantine } from '../storage/stored-file.ts';
import type { Service } from '../system/service.ts';
import type { Link } from './link.ts';
import { findOwnHostKeys } from './own-host-keys.ts';
import type { RegistryEvents } from './replication/host-registry.ts';

const fingerprintsSchema = z.array(z.string());
const linkKeysSchema = z.object({
  /** The keys and certificate authorities that known_hosts has for the link's destination. */
  known: fingerprintsSchema,
  authorities: fingerprintsSchema,
  /** The keys that the host has reported. fleet 0.1.0 reports none. */
  reported: fingerprintsSchema,
});
type LinkKeys = z.infer<typeof linkKeysSchema>;

const storedSchema = z.object({
  links: z.array(z.tuple([z.string(), linkKeysSchema])),
  dialers: z.array(z.tuple([z.string(), fingerprintsSchema])),
});

/** Without the host's own report, any key that its authority has certified may be the host's. */
function listFingerprints({ known, authorities, reported }: LinkKeys): string[] {
  return [...known, ...(reported.length > 0 ? reported : authorities)];
}

interface FleetHostKeysServices {
  listLinks(): Link[];
  events: EventEmitter<RegistryEvents>;
  corruptFiles: Quarantine;
  onSaveFailure(): void;
}

/**
 * The ssh host keys of this host, its links, its dialers and their other links. They are stored, since panes keep
 * running while a link is down.
 */
export class FleetHostKeys implements Service {
  private readonly byLinkName: Map<string, LinkKeys>;
  private readonly byDialerId: Map<string, string[]>;
  private readonly document: PersistentDocument<z.infer<typeof storedSchema>>;
  /** The state of each link at its last lookup. */
  private readonly linkStates = new WeakMap<Link, string>();
  /** The list that each link was last sent over its present connection. */
  private readonly sentLists = new WeakMap<Link, string>();
  private readonly pendingLookups = new Set<Promise<void>>();

  constructor(
    stateDirectory: string,
    private readonly services: FleetHostKeysServices,
  ) {
    this.document = new PersistentDocument({
      path: join(stateDirectory, 'host-keys.json'),
      schema: storedSchema,
      corruptFiles: services.corruptFiles,
      serialize: () => ({ links: [...this.byLinkName], dialers: [...this.byDialerId] }),
      onSaveFailure: () => services.onSaveFailure(),
    });
    const stored = this.document.load();
    this.byLinkName = new Map(stored?.links);
    this.byDialerId = new Map(stored?.dialers);
  }

  start(): void {
    this.services.events.on('change', (localPaneId) => {
      if (localPaneId === undefined) this.trackLinks();
    });
    this.trackLinks();
  }

  close(): Promise<void> {
    return this.document.flush();
  }

  /** For each fingerprint, a description of its host. */
  async findAll(): Promise<Map<string, string>> {
    await Promise.all(this.pendingLookups);
    const describe = (keys: string[], host: string): [string, string][] => keys.map((key) => [key, host]);
    return new Map([
      ...describe([...this.byDialerId.values()].flat(), 'a host that links to this one, or one of its hosts'),
      ...[...this.byLinkName].flatMap(([name, keys]) => describe(listFingerprints(keys), `the linked host ${name}`)),
      ...describe(findOwnHostKeys(), 'this host'),
    ]);
  }

  setDialerKeys(dialerId: string, keys: string[]): void {
    if (String(this.byDialerId.get(dialerId)) === String(keys)) return;
    this.byDialerId.set(dialerId, keys);
    this.document.scheduleSave(0);
  }

  /** Runs at each change of a linked host, and so acts only if a link was added, removed, connected or upgraded. */
  private trackLinks(): void {
    const links = this.services.listLinks();
    const names = new Set(links.map(({ name }) => name));
    const removed = [...this.byLinkName.keys()].filter((name) => !names.has(name));
    for (const name of removed) this.byLinkName.delete(name);
    if (removed.length > 0) this.document.scheduleSave(0);

    const changed = links.filter((link) => this.linkStates.get(link) !== `${link.isStale} ${link.version}`);
    for (const link of changed) {
      this.linkStates.set(link, `${link.isStale} ${link.version}`);
      this.sentLists.delete(link);
      if (!link.isStale || !this.byLinkName.has(link.name)) this.lookUpKnownKeys(link);
    }
    if (removed.length > 0 || changed.some(({ isStale }) => !isStale)) this.exchangeKeys();
  }

  private lookUpKnownKeys(link: Link): void {
    const lookup: Promise<void> = link.connector
      .findKnownHostKeys()
      .then((keys) => this.updateLink(link, keys))
      // The dial reports a broken ssh config, and the stored keys still apply.
      .catch(() => {})
      .finally(() => this.pendingLookups.delete(lookup));
    this.pendingLookups.add(lookup);
  }

  private updateLink(link: Link, update: Partial<LinkKeys>): void {
    const before = this.byLinkName.get(link.name);
    const after = { known: [], authorities: [], reported: [], ...before, ...update };
    if (JSON.stringify(before) === JSON.stringify(after) || !this.services.listLinks().includes(link)) return;
    this.byLinkName.set(link.name, after);
    this.document.scheduleSave(0);
    this.exchangeKeys();
  }

  /** Sends each connected host the keys of this host and its other links, and records that host's own. */
  private exchangeKeys(): void {
    const ownKeys = findOwnHostKeys();
    for (const link of this.services.listLinks().filter(({ isStale }) => !isStale)) {
      const otherLinkKeys = [...this.byLinkName].flatMap(([name, keys]) =>
        name === link.name ? [] : listFingerprints(keys),
      );
      const list = [...new Set([...ownKeys, ...otherLinkKeys])];
      if (this.sentLists.get(link) === String(list)) continue;
      this.sentLists.set(link, String(list));
      link.call('host.keys', { fingerprints: list }).then(
        (result) => this.updateLink(link, { reported: result.fingerprints }),
        // fleet 0.1.0 lacks the method, and a link that has failed is sent the list when it reconnects.
        () => {},
      );
    }
  }
}
