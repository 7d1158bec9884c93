import { z } from 'zod';
import type { Connection } from '#protocol/connection';
import type { FleetError } from '#protocol/errors';
import { createProtocolError } from '#protocol/framing';
import { MAX_PANES_PER_HOST } from '#protocol/limits';
import { KeyedReplica } from '#protocol/replication';
import type { Request } from '#protocol/methods/request';
import {
  type Change,
  changeSchema,
  type ItemView,
  itemViewSchema,
  type PaneView,
  paneViewSchema,
} from '#protocol/views';

export const storedReplicaSchema = z.object({
  version: z.string(),
  /** The last time at which the replica was known to be current. */
  asOf: z.int(),
  panes: z.array(paneViewSchema),
  alerts: z.array(itemViewSchema),
});

/** The state that a linked host has sent over one connection. */
export class HostReplica {
  readonly panes = new KeyedReplica<PaneView>();
  alerts: ItemView[] = [];
  version: string | undefined;
  private lastSequenceNumber = 0;

  static restore({ version, panes, alerts }: z.infer<typeof storedReplicaSchema>): HostReplica {
    const replica = Object.assign(new HostReplica(), { version, alerts });
    replica.panes.apply(panes.map((pane) => [pane.id, pane]));
    return replica;
  }

  apply(change: Change): void {
    if (change.number !== ++this.lastSequenceNumber)
      throw createProtocolError(`change ${this.lastSequenceNumber} is missing`);
    if (change.type === 'pane') this.panes.apply([[change.pane.id, change.pane]]);
    else if (change.type === 'removed') this.panes.apply([[change.id, null]]);
    else if (change.type === 'alerts') this.alerts = change.alerts;
    else this.version = change.version;
    if (this.panes.size > MAX_PANES_PER_HOST) throw createProtocolError(`more than ${MAX_PANES_PER_HOST} panes`);
  }
}

export interface ReplicaListener {
  /** The new replica is complete. The old one stays in use until now, so that no listing shows a partial host. */
  onSnapshot(replica: HostReplica, hostId: string): void;
  /** Called after `onSnapshot` and after each later change. */
  onChange(): void;
}

/**
 * Maintains a replica over one connection, and closes the connection on any error. Resolves with the reason for the
 * disconnect.
 */
export async function replicateHost(
  connection: Connection,
  request: Request,
  listener: ReplicaListener,
): Promise<FleetError> {
  const replica = new HostReplica();
  let isSnapshotComplete = false;
  const outcome = await connection.open(request, (message) => {
    const { data: change } = changeSchema.safeParse(message);
    if (!change) throw createProtocolError('received a malformed change');
    replica.apply(change);
    if (change.type === 'whole') {
      if (isSnapshotComplete) throw createProtocolError('the host sent a second snapshot');
      isSnapshotComplete = true;
      listener.onSnapshot(replica, change.hostId);
    }
    if (isSnapshotComplete) listener.onChange();
  }).ended;
  connection.close();
  return 'error' in outcome ? outcome.error : createProtocolError('the host stopped sending changes');
}
