/** The events of a `Transport`. */
export interface TransportListener {
  /** The transport must not reuse the memory of `bytes`. Under Node it is a Buffer, so binary fields decode to Buffer. */
  onData: (bytes: Uint8Array) => void;
  /** `isCongested` has become false. */
  onDrain: () => void;
  onError: (error: Error) => void;
  /** No more data will arrive. May be called more than once. */
  onEnd: () => void;
}

/** An ordered, reliable byte stream that carries one `Connection`, such as a Unix socket or a WebSocket. */
export interface Transport {
  /** Whether bulk data should wait for `onDrain`. `write` still accepts data. */
  readonly isCongested: boolean;
  /** The bytes that were passed to `write` and have not been sent yet. */
  readonly bufferedBytes: number;
  /** Called once, before the first `write`. Must not call `listener` synchronously. */
  listen(listener: TransportListener): void;
  write(bytes: Uint8Array): void;
  /** Sends the buffered bytes if possible, then releases the transport. */
  close(): void;
}
