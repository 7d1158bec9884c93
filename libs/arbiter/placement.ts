import type { PaneView } from '#protocol/views';

export interface Capacity {
  /** The number of agent slots: `max_agents`, or else the processor count. */
  places: number;
  /** The number of agents that are working or queued on the host. */
  taken: number;
  /** Whether an agent is queued when all slots are in use. */
  queues: boolean;
}

/** Whether the pane counts toward `max_agents`. An agent that stays open after its turn does not. */
export function occupiesSlot({ agent, alive, state, prelude }: PaneView): boolean {
  return agent !== null && alive && prelude !== 'waiting' && ['working', 'blocked', 'unknown'].includes(state);
}

const wouldQueue = ({ queues, taken, places }: Capacity): boolean => queues && taken >= places;

function compareByLoad(a: Capacity, b: Capacity): number {
  return (
    Number(wouldQueue(a)) - Number(wouldQueue(b)) || a.taken / a.places - b.taken / b.places || b.places - a.places
  );
}

/**
 * Assigns each attempt the least loaded host of its `choices`, which must not be empty. Attempts with the fewest
 * choices are assigned first, so that others do not fill the only host that they can use.
 */
export function assignHosts<Host>(choices: Host[][], getCapacity: (host: Host) => Capacity): Host[] {
  const assignments = new Map<number, Host>();
  const getCurrentCapacity = (host: Host): Capacity => {
    const capacity = getCapacity(host);
    return { ...capacity, taken: capacity.taken + [...assignments.values()].filter((other) => other === host).length };
  };
  for (const [index, hosts] of [...choices.entries()].sort(([, a], [, b]) => a.length - b.length)) {
    const leastLoaded = hosts.reduce((best, host) =>
      compareByLoad(getCurrentCapacity(host), getCurrentCapacity(best)) < 0 ? host : best,
    );
    assignments.set(index, leastLoaded);
  }
  return choices.map((_, index) => assignments.get(index) as Host);
}
