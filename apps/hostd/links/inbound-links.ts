import { EventEmitter } from 'node:events';
import type { Connection } from '#protocol/connection';
import { FleetError } from '#protocol/errors';
import { callPeer, type PeerHost } from './peer-call.ts';

export interface InboundLink extends PeerHost {
  readonly hostId: string;
  /** The peer's name for this host. */
  readonly localAlias: string;
}

export function createSelfLinkError(): FleetError {
  return new FleetError('usage', 'that leads back to this very host', 'Its panes are already listed, as `local`.');
}

/** The hosts that are currently connected to this one. This host has the guest role on each of them. */
export class InboundLinks extends EventEmitter<{ change: [] }> {
  /** Oldest first. A host has two entries if it reconnects before its old connection is closed on this side. */
  private readonly links = new Set<InboundLink>();
  private byId = new Map<string, InboundLink>();

  constructor(private readonly ownId: string) {
    super();
    this.setMaxListeners(0);
  }

  all(): InboundLink[] {
    return [...this.byId.values()];
  }

  get(hostId: string): InboundLink | undefined {
    return this.byId.get(hostId);
  }

  add(connection: Connection, peer: Omit<InboundLink, 'call'>): void {
    const from = { hostId: this.ownId, alias: peer.name };
    const inboundLink: InboundLink = {
      ...peer,
      call: (method, params, options) => callPeer(connection, { method, params, from }, options),
    };
    this.links.add(inboundLink);
    this.notifyChange();
    void connection.closed.then(() => {
      this.links.delete(inboundLink);
      this.notifyChange();
    });
  }

  private notifyChange(): void {
    this.byId = new Map([...this.links].map((inboundLink) => [inboundLink.hostId, inboundLink]));
    this.emit('change');
  }
}
