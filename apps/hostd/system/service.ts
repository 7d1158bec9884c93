/** A daemon component with background work. It is constructed before the panes are recovered. */
export interface Service {
  /** Called after the panes are recovered and before the socket opens. */
  start(): void | Promise<void>;
  /** Saves pending state before the daemon exits. */
  close(): void | Promise<void>;
}

/** Combines services whose start order matters: each starts after the previous one has. They close concurrently. */
export function createServiceSequence(services: Partial<Service>[]): Service {
  return {
    async start() {
      for (const service of services) await service.start?.();
    },
    async close() {
      await Promise.all(services.map(async (service) => service.close?.()));
    },
  };
}
