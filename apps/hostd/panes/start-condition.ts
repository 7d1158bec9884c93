import { PROTOCOL_INPUT_FD, PROTOCOL_OUTPUT_FD } from '../keeper/messages.ts';
import type { Pane } from './pane.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';

export interface WaitContext {
  /** Aborted when the pane's `gate.wait` call ends. */
  signal: AbortSignal;
  /**
   * Publishes what the pane waits for. `isQueued` is stored with it, and preserves the pane's position in the
   * `max_agents` queue.
   */
  onWait: (reason: string, queueState?: { isQueued: true }) => void;
}

/** A condition that a pane may have to wait for before its program starts. */
export interface StartCondition {
  appliesTo(spec: PaneSpec): boolean;
  /** Resolves when the condition is met, and throws if it never can be. Called again after a daemon restart. */
  waitUntilMet(pane: Pane, context: WaitContext): Promise<void>;
}

/**
 * Prepends `fleet gate` to `command`. The pane then exists while it waits, and its own process holds the environment,
 * which is never written to disk.
 */
export function prependGateCommand(command: string[], fleetCommand: string): string[] {
  return ['/bin/sh', '-c', '"$0" gate && exec "$@"', fleetCommand, ...command];
}

/**
 * Delays a headless agent until its driver writes one line, which it does once the directory is trusted. The agent then
 * gets the keeper's pipes as its stdin and stdout.
 */
export function prependReleaseCommand(command: string[]): string[] {
  const [input, output] = [PROTOCOL_INPUT_FD, PROTOCOL_OUTPUT_FD];
  const script = `read -r _ <&${input} && exec "$@" <&${input} >&${output} ${input}<&- ${output}>&-`;
  return ['/bin/sh', '-c', script, 'fleet', ...command];
}
