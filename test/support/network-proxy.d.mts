export class NetworkProxy {
  static open(targetPort: number, shape?: { roundTripMs?: number; bitsPerSecond?: number }): Promise<NetworkProxy>;
  readonly port: number;
  readonly transferredBytes: { up: number; down: number };
  disconnect(): void;
  dropData(direction?: 'up' | 'down'): void;
  restore(): void;
  close(): void;
}
