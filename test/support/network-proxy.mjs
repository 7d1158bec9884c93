// A TCP proxy on loopback that can add latency, limit bandwidth, disconnect, or drop data. Plain JavaScript, so that
// the benchmark can load it too.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

const PACKET_BYTES = 1460;
/** The buffer size of a typical home router, in addition to the bytes in flight. */
const QUEUE_BYTES = 64 * 1024;

/** One direction of the proxy. All connections share its bandwidth. */
class Channel {
  transferredBytes = 0;
  #freeAt = 0;

  constructor(shape) {
    this.shape = shape;
  }

  forward(from, to, shouldForward) {
    const { roundTripMs = 0, bitsPerSecond = Infinity } = this.shape;
    const bytesPerMs = bitsPerSecond / 8000;
    const capacity = QUEUE_BYTES + (bytesPerMs * roundTripMs) / 2;
    const packets = [];
    const deliver = () => {
      while (packets[0]?.dueAt <= performance.now()) {
        const { bytes } = packets.shift();
        if (!shouldForward()) continue;
        this.transferredBytes += bytes?.length ?? 0;
        if (bytes) to.write(bytes);
        else to.destroySoon();
      }
      if (packets.length * PACKET_BYTES < capacity) from.resume();
      if (packets[0]) setTimeout(deliver, packets[0].dueAt - performance.now());
    };
    const send = (bytes) => {
      this.#freeAt = Math.max(this.#freeAt, performance.now()) + (bytes?.length ?? 0) / bytesPerMs;
      if (packets.push({ bytes, dueAt: this.#freeAt + roundTripMs / 2 }) === 1) deliver();
    };
    from.on('data', (chunk) => {
      const step = bytesPerMs === Infinity ? chunk.length : PACKET_BYTES;
      for (let offset = 0; offset < chunk.length; offset += step) send(chunk.subarray(offset, offset + step));
      if (packets.length * PACKET_BYTES >= capacity) from.pause();
    });
    from.on('error', () => {}).on('close', () => send(undefined));
  }
}

export class NetworkProxy {
  port = 0;
  #server;
  #up;
  #down;
  #connections = new Set();
  #isAccepting = true;

  /** Forwards to `targetPort` on loopback. `shape` may contain `roundTripMs` and `bitsPerSecond`. */
  static async open(targetPort, shape = {}) {
    const proxy = new NetworkProxy();
    proxy.#up = new Channel(shape);
    proxy.#down = new Channel(shape);
    proxy.#server = createServer({ noDelay: true }, (client) => proxy.#accept(client, targetPort)).listen(
      0,
      '127.0.0.1',
    );
    await once(proxy.#server, 'listening');
    proxy.port = proxy.#server.address().port;
    return proxy;
  }

  /** The bytes delivered so far: `up` from the dialer, `down` to the dialer. */
  get transferredBytes() {
    return { up: this.#up.transferredBytes, down: this.#down.transferredBytes };
  }

  /** Closes all connections at both ends, and rejects new ones until `restore` is called. */
  disconnect() {
    this.#isAccepting = false;
    for (const { sockets } of this.#connections) for (const socket of sockets) socket.destroy();
    this.#connections.clear();
  }

  /** Drops all further data of the open connections, in `direction` or in both, without closing them. */
  dropData(direction) {
    this.#isAccepting = false;
    for (const { droppedDirections } of this.#connections)
      for (const each of direction ? [direction] : ['up', 'down']) droppedDirections.add(each);
  }

  /** Accepts new connections again. Connections that drop data continue to do so. */
  restore() {
    this.#isAccepting = true;
  }

  close() {
    this.disconnect();
    this.#server.close();
  }

  #accept(client, targetPort) {
    if (!this.#isAccepting) return client.destroy();
    const upstream = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    const droppedDirections = new Set();
    this.#connections.add({ sockets: [client, upstream], droppedDirections });
    this.#up.forward(client, upstream, () => !droppedDirections.has('up'));
    this.#down.forward(upstream, client, () => !droppedDirections.has('down'));
  }
}
