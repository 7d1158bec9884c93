import { Connection } from '#protocol/connection';
import type { FleetError } from '#protocol/errors';
import type { Emitted, MethodName, Params, Result } from '#protocol/methods';
import { getRetryPolicy } from '#protocol/methods/retry-policy';
import { retryOnDisconnect, sendWithIdempotencyKey } from '#protocol/retry';
import type { MessageHandler, Stream } from '#protocol/stream';
import type { Transport } from '#protocol/transport';

/** A transport to a daemon. Its state determines whether the daemon can have read a failed request. */
export interface DaemonTransport extends Transport {
  readonly hasReceivedData: boolean;
  /** Whether the daemon closed the transport or it failed, as opposed to a local `close`. */
  readonly isClosedByPeer: boolean;
}

export interface DaemonClientOptions {
  /** Opens a transport. Called for the first request, and for the first request after each disconnect. */
  connect: () => Promise<DaemonTransport>;
  /** Called for each new connection, before any request is sent on it. */
  onConnect?: (connection: Connection) => void;
  /** Called while a request that may have taken effect waits for its host to become reachable. */
  onReconnectWait?: (reason: FleetError) => void;
}

/** A typed client of one daemon. It connects on first use, and again after a disconnect. */
export class DaemonClient {
  private connecting: Promise<Connection> | undefined;
  private readonly transports = new WeakMap<Connection, DaemonTransport>();

  constructor(private readonly options: DaemonClientOptions) {}

  /** Uses a transport that is already connected, instead of calling `options.connect`. */
  useTransport(transport: DaemonTransport): void {
    this.connecting = Promise.resolve(this.createConnection(transport));
  }

  /** Opens a stream for one request. It is not retried. */
  async open<Name extends MethodName>(
    method: Name,
    params: Params<Name>,
    onMessage?: MessageHandler<Emitted<Name>>,
  ): Promise<Stream> {
    return (await this.connect()).open({ method, params }, onMessage as MessageHandler);
  }

  /** Retries after a link disconnect or a daemon crash if the method's retry policy allows it. */
  call<Name extends MethodName>(
    method: Name,
    params: Params<Name>,
    onMessage?: MessageHandler<Emitted<Name>>,
  ): Promise<Result<Name>> {
    const retryPolicy = getRetryPolicy(method, params);
    let transport: DaemonTransport | undefined;
    let connection: Connection | undefined;
    const send = async (key?: string): Promise<Result<Name>> => {
      connection = await this.connect();
      transport = this.transports.get(connection);
      const stream = connection.open({ method, params, key }, onMessage as MessageHandler);
      return (await stream.waitForResult()) as Result<Name>;
    };
    // A daemon sends `hello` before it reads. If no data arrived, it either exited without reading the call or is hung.
    const canRetry = (): boolean =>
      transport && !transport.hasReceivedData ? transport.isClosedByPeer : retryPolicy !== undefined;
    if (retryPolicy !== 'keyed') return retryOnDisconnect(send, canRetry);
    return sendWithIdempotencyKey(send, {
      canRetry,
      onKeyReleased: (key) => connection?.open({ method: 'request.forget', params: { method, key } }),
      onWait: this.options.onReconnectWait,
    });
  }

  private connect(): Promise<Connection> {
    this.connecting ??= this.options.connect().then(
      (transport) => this.createConnection(transport),
      (error: unknown) => {
        this.connecting = undefined;
        throw error;
      },
    );
    return this.connecting;
  }

  private createConnection(transport: DaemonTransport): Connection {
    const connection = new Connection(transport, { side: 'dialer' });
    this.transports.set(connection, transport);
    this.options.onConnect?.(connection);
    void connection.closed.then(() => (this.connecting = undefined));
    return connection;
  }
}
