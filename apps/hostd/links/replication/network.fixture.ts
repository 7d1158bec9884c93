import { EventEmitter } from 'node:events';
import { Duplex } from 'node:stream';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import { decodeFrame } from '#protocol/frames';
import { sendWithIdempotencyKey } from '#protocol/retry';
import type { Request } from '#protocol/methods/request';
import type { Stream } from '#protocol/stream';
import { type ItemView, type PaneView, paneViewSchema } from '#protocol/views';
import type { RegistryEvents } from './host-registry.ts';
import { publishHostState } from './host-state-publisher.ts';
import { HostReplica, replicateHost, storedReplicaSchema } from './host-replica.ts';
import { IdempotencyStore } from '../idempotency-store.ts';

const EMPTY_VALUES = [null, false, [], '', 0, 'done'];
const BLANK = Object.fromEntries(
  Object.entries(paneViewSchema.shape).map(([field, schema]) => [
    field,
    schema.parse(EMPTY_VALUES.find((value) => schema.safeParse(value).success)),
  ]),
) as unknown as PaneView;

/** One direction of a connection. Frames are delivered only by `deliver`. */
class Channel {
  frames: Buffer[] = [];
  to!: Duplex;

  deliver(bytes: number): void {
    for (let remainingBytes = bytes; remainingBytes > 0 && this.frames[0];) {
      const part = this.frames[0].subarray(0, remainingBytes);
      remainingBytes -= part.length;
      if (part.length === this.frames[0].length) this.frames.shift();
      else this.frames[0] = this.frames[0].subarray(part.length);
      this.to.push(part);
    }
  }

  /**
   * Drops or duplicates a change, or duplicates a call. The first frame may be partly delivered and is skipped. So is
   * the last change: its loss is detectable only by a timeout, which `closeLocally` models.
   */
  corruptFrames(pick: number, copyCount: 0 | 2): void {
    const completeFrames = this.frames.slice(1).map((frame) => ({ frame, decoded: decodeFrame(frame.subarray(4)) }));
    const changes = completeFrames.filter(({ decoded: [type, id] }) => type === 'data' && id === 1).slice(0, -1);
    const calls = completeFrames.filter(({ decoded: [type] }) => type === 'call' && copyCount === 2);
    const { frame } = [...changes, ...calls][pick % (changes.length + calls.length)] ?? {};
    if (frame) this.frames.splice(this.frames.indexOf(frame), 1, ...Array.from({ length: copyCount }, () => frame));
  }
}

/** A host whose panes are plain records. `since` holds the logical time of a pane's last change. */
export class SimulatedHost {
  readonly panes = new Map<string, PaneView>();
  alerts: ItemView[] = [];
  /** The number of times that each request has taken effect. */
  readonly effectCounts = new Map<number, number>();
  /** Requests pause before and after their effect, until the simulation resumes them. */
  paused: (() => void)[] = [];
  private clock = 0;
  private idempotencyStore: IdempotencyStore;
  private readonly events = new EventEmitter<RegistryEvents>().setMaxListeners(0);
  private readonly transports = new Set<Duplex>();

  constructor(
    readonly id: string,
    private readonly directory: string,
  ) {
    this.idempotencyStore = new IdempotencyStore(directory);
  }

  report(slot: number, length: number): void {
    const since = ++this.clock;
    const name = `pane-${slot}`;
    const id = [...this.panes.values()].find((pane) => pane.name === name)?.id ?? `${this.id}-${since}`;
    this.setPane({ ...BLANK, id, name, since, message: 'x'.repeat(length), items: [this.createItem()] });
  }

  remove(slot: number): void {
    const id = [...this.panes.keys()][slot] ?? '';
    if (this.panes.delete(id)) this.events.emit('change', id);
  }

  alert(): void {
    this.alerts = [...this.alerts.slice(-2), this.createItem()];
    this.events.emit('change');
  }

  /** Like `kill -9`: stored state remains, and running requests never finish. */
  restart(): void {
    this.paused = [];
    this.idempotencyStore = new IdempotencyStore(this.directory);
    for (const transport of this.transports) transport.destroy();
    this.transports.clear();
  }

  accept(transport: Duplex): Connection {
    this.transports.add(transport);
    const serve = (request: unknown, stream: Stream): Promise<unknown> => this.serve(request as Request, stream);
    return new Connection(new DuplexTransport(transport), { side: 'listener', serve });
  }

  private serve({ method, key, params }: Request, stream: Stream): Promise<unknown> {
    const { panes } = this;
    const local = {
      listPanes: () => [...panes.values()],
      getPane: (id: string) => panes.get(id),
      listAlerts: () => this.alerts,
    };
    if (method === 'host.follow') return publishHostState({ hostId: this.id, local, events: this.events }, stream);
    if (method === 'request.forget') return Promise.resolve(void this.idempotencyStore.remove(key!));
    const { number, paneId } = params as { number: number; paneId: string };
    const pause = (): Promise<void> => new Promise<void>((resolve) => this.paused.push(resolve));
    return this.idempotencyStore.executeOnce(key!, new AbortController().signal, async () => {
      await pause();
      this.effectCounts.set(number, (this.effectCounts.get(number) ?? 0) + 1);
      const pane = panes.get(paneId);
      if (pane) this.setPane({ ...pane, since: ++this.clock, items: [] });
      await pause();
      return number;
    });
  }

  private createItem(): ItemView {
    return { id: `${this.id}-item-${++this.clock}`, state: 'done', kind: null, message: null, since: this.clock };
  }

  private setPane(pane: PaneView): void {
    this.panes.set(pane.id, pane);
    this.events.emit('change', pane.id);
  }
}

/** The dialing end of a link, with its simulated transport. */
export class SimulatedLink {
  replica = new HostReplica();
  channels: [up: Channel, down: Channel] = [new Channel(), new Channel()];
  /** The channels of connections that this end has closed. They may still deliver frames to the host. */
  readonly abandoned: Channel[] = [];
  private connection: Connection | undefined;

  constructor(
    readonly host: SimulatedHost,
    private readonly onChange: () => void,
  ) {}

  connect(): Connection {
    if (this.connection?.isOpen) return this.connection;
    this.abandoned.push(this.channels[0]);
    const [up, down] = (this.channels = [new Channel(), new Channel()]);
    const createEndpoint = (channel: Channel): Duplex =>
      new Duplex({ read() {}, write: (frame: Buffer, _encoding, done) => done(void channel.frames.push(frame)) });
    [down.to, up.to] = [createEndpoint(up), createEndpoint(down)];
    this.host.accept(up.to);
    up.to.on('close', () => down.to.destroy());
    this.connection = new Connection(new DuplexTransport(down.to), { side: 'dialer' });
    const listener = { onSnapshot: (replica: HostReplica) => void (this.replica = replica), onChange: this.onChange };
    void replicateHost(this.connection, { method: 'host.follow', params: {} }, listener);
    return this.connection;
  }

  /** The host is not notified, so the connection is half-open. */
  closeLocally(): void {
    this.connection?.close();
  }

  cut(): void {
    for (const channel of this.channels) channel.to?.destroy();
  }

  restart(): void {
    this.closeLocally();
    const { version = '', panes, alerts } = this.replica;
    const stored = JSON.stringify({ version, asOf: 0, panes: [...panes.values()], alerts });
    this.replica = HostReplica.restore(storedReplicaSchema.parse(JSON.parse(stored)));
  }

  markSeen(number: number, paneId: string, onSend: () => void): Promise<unknown> {
    const send = (key: string): Promise<unknown> => {
      onSend();
      return this.connect().open({ method: 'ack', key, params: { number, paneId } }).waitForResult();
    };
    return sendWithIdempotencyKey(send, {
      onKeyReleased: (key) => this.connection?.open({ method: 'request.forget', key }),
    });
  }
}
