import { closeSync, constants, existsSync, openSync } from 'node:fs';
import type { DaemonClient } from '#client/daemon-client';
import { runWithReconnect } from '#client/reconnection';
import type { Emitted, Params } from '#protocol/methods';
import { createIdempotencyKey } from '#protocol/retry';
import type { Stream } from '#protocol/stream';

/** Lists the tokens of the enclosing `fleet lock` commands, so the daemon can detect a self-deadlock. */
export const HOLDS_VARIABLE = 'FLEET_HOLDS';

export const getEnclosingLockTokens = (): string[] => process.env[HOLDS_VARIABLE]?.split(' ').filter(Boolean) ?? [];

type LockRequestParams = Pick<Params<'lock.hold'>, 'host' | 'resources' | 'waits' | 'within' | 'program'>;

interface Listeners {
  onWait?: (reason: string) => void;
  onLost?: (reason: string) => void;
}

/** Acquires and holds locks for this process, also across daemon restarts. */
export class LockClient {
  readonly token = createIdempotencyKey();
  /** Resolves with the normalized resource names. */
  readonly acquired: Promise<string[]>;
  /** Liveness FIFOs of these locks and the enclosing ones. A lock is held while any process has its FIFO open. */
  fifoDescriptors: number[] = [];

  private stream: Stream | undefined;
  private isHeld = false;
  private isReleased = false;

  constructor(
    private readonly daemon: DaemonClient,
    private readonly request: LockRequestParams,
    private readonly listeners: Listeners = {},
  ) {
    this.acquired = new Promise((resolve, reject) => void this.runRequestLoop(resolve).catch(reject));
  }

  /** Also cancels a pending request. If the message is lost, the daemon detects the closed FIFO. */
  async release(): Promise<void> {
    this.isReleased = true;
    this.closeFifos();
    await this.stream?.send('release');
    await this.stream?.ended;
  }

  private async runRequestLoop(onHeld: (resources: string[]) => void): Promise<void> {
    const { token, listeners } = this;
    const cwd = process.cwd();
    const onMessage = (message: Emitted<'lock.hold'>): void => {
      if (this.isReleased) return;
      if ('lifeline' in message) this.openFifos(message.lifeline);
      else if ('waiting' in message) listeners.onWait?.(message.waiting);
      else if ('lost' in message) listeners.onLost?.(message.lost);
      else {
        this.isHeld = true;
        onHeld(message.held);
      }
    };
    const sendRequest = async (): Promise<void> => {
      while (!this.isReleased) {
        const params = { ...this.request, token, cwd, isHeld: this.isHeld };
        this.stream = await this.daemon.open('lock.hold', params, onMessage);
        if (this.isReleased) await this.stream.send('release');
        await this.stream.waitForResult();
      }
    };
    try {
      // A retry after `stopped` would start the daemon that the owner stopped. The open FIFO keeps the locks held.
      await runWithReconnect(sendRequest, ({ code }) => (this.isHeld ? code !== 'stopped' : code === 'disconnected'));
    } finally {
      if (!this.isHeld) this.closeFifos();
    }
  }

  private openFifos(path: string): void {
    const enclosing = this.request.within.map((token) => path.replace(this.token, token)).filter(existsSync);
    // O_RDWR, because opening a FIFO write-only blocks until it has a reader.
    const descriptors = [path, ...enclosing].map((fifoPath) => openSync(fifoPath, constants.O_RDWR));
    this.closeFifos();
    this.fifoDescriptors = descriptors;
    void this.stream?.send('ready');
  }

  private closeFifos(): void {
    for (const fd of this.fifoDescriptors.splice(0)) closeSync(fd);
  }
}
