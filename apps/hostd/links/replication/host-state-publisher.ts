import type { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { KeyedPublisher } from '#protocol/replication';
import type { Stream } from '#protocol/stream';
import { VERSION } from '#protocol/version';
import type { ChangeBody } from '#protocol/views';
import type { RegistryEvents, HostView } from './host-registry.ts';

export interface HostStateSource {
  hostId: string;
  local: Pick<HostView, 'listPanes' | 'getPane' | 'listAlerts'>;
  events: EventEmitter<RegistryEvents>;
}

/** The key of the host's own alerts among the pane ids. */
const ALERTS_KEY = '';

/**
 * Sends only local panes, never replicas, so a cycle of links causes no echo. A change is sent synchronously, before
 * the response to the call that caused it. On a slow link only the latest state is sent.
 */
export async function publishHostState({ hostId, local, events }: HostStateSource, stream: Stream): Promise<void> {
  const publisher = new KeyedPublisher<ChangeBody>(
    (change, previous) => change.type === 'alerts' && isDeepStrictEqual(change, previous),
  );
  let sequenceNumber = 0;
  let isSnapshotSent = false;
  const send = (change: ChangeBody): void => void stream.send({ ...change, number: ++sequenceNumber });
  const readChange = (id: string): ChangeBody | undefined => {
    if (id === ALERTS_KEY) return { type: 'alerts', alerts: local.listAlerts() };
    const pane = local.getPane(id);
    return pane && { type: 'pane', pane };
  };
  const endSnapshot = (): void => {
    if (!isSnapshotSent) send({ type: 'whole', hostId, version: VERSION });
    isSnapshotSent = true;
  };
  const flush = (): void =>
    publisher.flush(stream, (id, change) => send(change ?? { type: 'removed', id }), endSnapshot);
  const onChange = (id: string = ALERTS_KEY): void => {
    publisher.set(id, readChange(id));
    flush();
  };

  for (const id of [ALERTS_KEY, ...local.listPanes().map((pane) => pane.id)]) publisher.set(id, readChange(id));
  events.on('change', onChange);
  flush();
  await stream.ended;
  events.off('change', onChange);
}
