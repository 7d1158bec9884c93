import { type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net';
import { FleetError } from '#protocol/errors';
import {
  type FromKeeperMessage,
  type AdoptRun,
  IMPLICIT_CAPABILITIES,
  type KeeperCapability,
  type RunListener,
  KEEPER_CHANNEL_FD,
  createMessageReader,
  type NumberedEvent,
  type SpawnRequest,
  type ToKeeperMessage,
  WINDOW_BYTES,
  writeMessage,
} from '../../keeper/messages.ts';
import { EventScheduler } from './event-scheduler.ts';

interface PendingSpawn {
  onStarted(pid: number): void;
  reject(error: FleetError): void;
}

const openInheritedChannel = (onread: OnReadOpts): Socket =>
  new Socket({ fd: KEEPER_CHANNEL_FD, onread } as SocketConstructorOpts);

/** The daemon's end of the channel to its keeper. */
export class KeeperClient {
  readonly pid = process.ppid;
  /** Resolves when the keeper has exited, which closes all PTYs. */
  readonly disconnected: Promise<void>;
  private readonly channel: Socket;
  /** Set by the keeper's `hello`, which `adoptRuns` reads. */
  private capabilities: readonly string[] = [];
  private onChunk: ((chunk: Buffer) => void) | undefined;
  private readonly listeners = new Map<number, RunListener>();
  private readonly spawns = new Map<number, PendingSpawn>();
  private readonly spawning = new Set<Promise<void>>();
  private readonly scheduler = new EventScheduler(
    (event, bytes) => this.deliverEvent(event, bytes),
    (run, bytes) => this.send({ type: 'credit', run, bytes }),
  );
  /** Set until the events that were buffered at start-up have been delivered. */
  private onDelivered: ((event: NumberedEvent) => void) | undefined;

  constructor(
    private readonly onFault: (error: unknown) => void,
    openChannel = openInheritedChannel,
  ) {
    // `onread` bypasses the stream layer, which is a third of the cost of a small read.
    const buffer = Buffer.allocUnsafeSlow(WINDOW_BYTES);
    const callback = (count: number): boolean => {
      this.onChunk?.(Buffer.from(buffer.subarray(0, count)));
      return true;
    };
    this.channel = openChannel({ buffer, callback }).pause();
    this.channel.on('error', () => {});
    this.channel.on('close', () => this.scheduler.drain());
    this.disconnected = new Promise((resolve) => this.channel.on('close', () => resolve()));
  }

  /**
   * Calls `adopt` for each of the keeper's runs, and resolves once their listeners have received every buffered event.
   */
  adoptRuns(adopt: AdoptRun): Promise<void> {
    return new Promise((resolve) => {
      const replayTargets = new Map<number, number>();
      let unlistedRunCount = Infinity;
      const resolveIfReplayed = (): void => {
        if (unlistedRunCount > 0 || replayTargets.size > 0) return;
        this.onDelivered = undefined;
        resolve();
      };
      this.onDelivered = ({ run, seq }): void => {
        if (seq === replayTargets.get(run)) replayTargets.delete(run);
        resolveIfReplayed();
      };
      this.onChunk = createMessageReader<FromKeeperMessage>((message, bytes) => {
        if (message.type === 'hello') {
          unlistedRunCount = message.runs;
          this.capabilities = message.capabilities ?? IMPLICIT_CAPABILITIES;
        } else if (message.type === 'holding') {
          const { listener, seq } = adopt(message);
          this.listeners.set(message.run, listener);
          if (seq < message.seq && message.held > 0) replayTargets.set(message.run, message.seq);
          // The events that the previous daemon could not store are lost. This event marks the gap, even if the program
          // prints nothing more.
          if (seq < message.seq && message.held === 0) {
            const { run, cols, rows } = message;
            this.deliverEvent({ type: 'resized', run, cols, rows, seq: message.seq, at: Date.now() }, Buffer.alloc(0));
          }
          // The previous daemon may have exited between saving and sending `stored`.
          this.send({ type: 'stored', run: message.run, seq });
          unlistedRunCount--;
        } else return this.handleMessage(message, bytes);
        resolveIfReplayed();
      });
      this.channel.resume();
    });
  }

  requireCapability(capability: KeeperCapability): void {
    if (this.capabilities.includes(capability)) return;
    const message = `the running keeper is from an earlier release, and does not support "${capability}"`;
    const hint = 'Run `fleet daemon stop`, which ends all panes on this host. The next command starts a new keeper.';
    throw new FleetError('protocol', message, hint);
  }

  /** Throws if the keeper lacks `capability`. `onSpawned` receives the pid before any event arrives. */
  async spawn(
    capability: KeeperCapability,
    request: SpawnRequest,
    onSpawned: (pid: number) => RunListener,
  ): Promise<void> {
    this.requireCapability(capability);
    const spawned = new Promise<void>((resolve, reject) => {
      const onStarted = (pid: number): void => {
        this.listeners.set(request.run, onSpawned(pid));
        resolve();
      };
      this.spawns.set(request.run, { onStarted, reject });
    });
    this.spawning.add(spawned);
    this.send({ type: 'spawn', ...request });
    await spawned.finally(() => {
      this.spawns.delete(request.run);
      this.spawning.delete(spawned);
    });
  }

  /** A program can call the daemon before the keeper has reported its pid. */
  async waitForPendingSpawns(): Promise<void> {
    await Promise.allSettled(this.spawning);
  }

  send(message: ToKeeperMessage, bytes?: Buffer): void {
    writeMessage(this.channel, message, bytes);
    if (message.type === 'input') this.scheduler.recordInput(message.run);
  }

  /** Resolves once the keeper can read all that was sent. */
  flush(): Promise<void> {
    return new Promise((resolve) => this.channel.write('', () => resolve()));
  }

  private handleMessage(message: Exclude<FromKeeperMessage, { type: 'hello' | 'holding' }>, bytes: Buffer): void {
    switch (message.type) {
      case 'spawned':
        return this.spawns.get(message.run)?.onStarted(message.pid);
      case 'failed': {
        const hint = 'The system may be out of PTYs or processes. End some panes, then try again.';
        return this.spawns.get(message.run)?.reject(new FleetError('internal', message.message, hint));
      }
      case 'congested':
        return this.listeners.get(message.run)?.onCongestion(message.congested);
      default:
        return this.scheduler.add(message, bytes);
    }
  }

  private deliverEvent(event: NumberedEvent, bytes: Buffer): void {
    try {
      this.listeners.get(event.run)?.onEvent(event, bytes);
    } catch (error) {
      // If it were thrown, the keeper would replay the event to each new daemon, and one pane would crash them all.
      this.onFault(error);
    }
    if (event.type === 'exit') this.listeners.delete(event.run);
    this.onDelivered?.(event);
  }
}
