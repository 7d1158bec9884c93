import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { type Frame, unpack } from '#protocol/frames';
import { FrameSplitter } from '#protocol/framing';
import type { TestHost } from '../../support/test-host.ts';

/** A proxy between a dashboard and its daemon. It records streams, and can delay the daemon's messages. */
export class RecordingProxy {
  /** The pane of each open preview, by stream id. */
  readonly openPreviews = new Map<number, string>();
  readonly allPreviewIds = new Set<number>();
  maxConcurrentPreviews = 0;
  connectionCount = 0;
  /** The stream id of each message from the daemon. */
  readonly receivedStreamIds: number[] = [];
  readonly env: Record<string, string>;
  private daemon: Socket | undefined;
  private heldChunks: Buffer[] | undefined;
  private client: Socket | undefined;

  private constructor(path: string) {
    this.env = { FLEET_HOME: '', FLEET_SOCKET: path };
  }

  static async open(host: TestHost): Promise<RecordingProxy> {
    const { socket } = await host.getDaemonStatus();
    const path = join(host.root, 'tap.sock');
    const proxy = new RecordingProxy(path);
    const server = createServer((client) => proxy.proxyConnection(client, connect(socket))).listen(path);
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    return proxy;
  }

  /** Starts buffering the daemon's data, and resolves when the first chunk is buffered. */
  async holdResponses(): Promise<void> {
    this.heldChunks = [];
    await once(this.daemon!, 'data');
  }

  releaseResponses(): void {
    for (const chunk of this.heldChunks ?? []) this.client!.write(chunk);
    this.heldChunks = undefined;
  }

  private proxyConnection(client: Socket, daemon: Socket): void {
    [this.client, this.daemon] = [client, daemon];
    this.connectionCount++;
    const watchFrames = (socket: Socket, other: Socket, onFrame: (frame: Frame) => void) => {
      const splitter = new FrameSplitter();
      socket.on('error', () => {}).on('close', () => other.destroy());
      socket.on('data', (chunk: Buffer) => {
        for (const body of splitter.split(chunk)) onFrame(unpack(body) as Frame);
      });
    };
    watchFrames(client, daemon, (frame) => this.recordRequest(frame));
    watchFrames(daemon, client, (frame) => frame[0] === 'data' && frame[3] && this.receivedStreamIds.push(frame[1]));
    client.pipe(daemon);
    daemon.on('data', (chunk: Buffer) => (this.heldChunks ? this.heldChunks.push(chunk) : client.write(chunk)));
  }

  private recordRequest(frame: Frame): void {
    if (frame[0] === 'cancel') this.openPreviews.delete(frame[1]);
    if (frame[0] !== 'call') return;
    const { method, params } = frame[2] as { method: string; params: { pane: string } };
    if (method !== 'preview') return;
    this.openPreviews.set(frame[1], params.pane);
    this.allPreviewIds.add(frame[1]);
    this.maxConcurrentPreviews = Math.max(this.maxConcurrentPreviews, this.openPreviews.size);
  }
}
