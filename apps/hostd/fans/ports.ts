import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import type { Environment } from '#protocol/environment';
import { getErrno, FleetError } from '#protocol/errors';
import type { Attempt, PortRange } from './schema.ts';

/** Above the usual service ports, and below the ephemeral ports of Linux (32768) and macOS (49152). */
const FIRST_PORT = 20_000;
const RANGE_COUNT = 1200;
/** Enough for a dev server, its API and a few services. */
const PORTS_PER_RANGE = 10;

export function getPortVariables(range: PortRange | undefined): Environment {
  return range ? { PORT: `${range.first}`, FLEET_PORTS: `${range.first}-${range.last}` } : {};
}

/** Probes on loopback, which triggers no firewall prompt. That also detects a listener on all addresses. */
function isPortInUse(port: number, address: string): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once('error', (error) => resolve(getErrno(error) === 'EADDRINUSE'));
    server.listen(port, address, () => server.close(() => resolve(false)));
  });
}

async function isRangeFree({ first }: PortRange): Promise<boolean> {
  const ports = Array.from({ length: PORTS_PER_RANGE }, (_, offset) => first + offset);
  const results = await Promise.all(
    ports.flatMap((port) => [isPortInUse(port, '127.0.0.1'), isPortInUse(port, '::1')]),
  );
  return !results.includes(true);
}

export interface PortLease {
  range: PortRange;
  release: () => void;
}

/** Allocates port ranges. An attempt keeps its range until its fan is cleaned, because it may be resumed. */
export class PortAllocator {
  private readonly leased = new Set<number>();

  constructor(private readonly listOwners: () => Pick<Attempt, 'ports'>[]) {}

  async lease(): Promise<PortLease> {
    // A random start avoids collisions with the daemons of other users on this machine.
    const start = randomInt(RANGE_COUNT);
    for (let step = 0; step < RANGE_COUNT; step++) {
      const first = FIRST_PORT + ((start + step) % RANGE_COUNT) * PORTS_PER_RANGE;
      if (this.leased.has(first) || this.listOwners().some(({ ports }) => ports?.first === first)) continue;
      const range = { first, last: first + PORTS_PER_RANGE - 1 };
      const release = (): void => void this.leased.delete(first);
      this.leased.add(first);
      if (await isRangeFree(range)) return { range, release };
      release();
    }
    const hint = 'Run `fleet clean` to free the ports of a fan.';
    throw new FleetError('busy', 'this host has no range of free ports left', hint);
  }
}
