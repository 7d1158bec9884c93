// Separate from status-schema.ts, so that the CLI can import turn.ts without bundling zod.
import type { PaneAlert, StatusTransition } from './status-schema.ts';

/** A pane has at most one alert per `kind`. An existing alert keeps its inbox position and gets the new `message`. */
export function raiseAlert(
  { status, beginInterval }: StatusTransition,
  kind: PaneAlert['kind'],
  message: string,
): void {
  const episode = status.alerts.find((alert) => alert.kind === kind)?.episode ?? beginInterval();
  status.alerts = [...status.alerts.filter((alert) => alert.kind !== kind), { kind, message, episode }];
}

export function clearAlerts({ status }: StatusTransition, ...kinds: PaneAlert['kind'][]): void {
  status.alerts = status.alerts.filter(({ kind }) => !kinds.includes(kind));
}
