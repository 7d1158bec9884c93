import { FleetError } from './errors.ts';

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
/** The maximum delay of `setTimeout`. */
const MAX_DURATION_MS = 2 ** 31 - 1;

export function tryParseDuration(text: string): number | undefined {
  const [, amount, unit] = /^(\d+(?:\.\d+)?)(ms|s|m|h|d)$/.exec(text) ?? [];
  const ms = Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  return ms <= MAX_DURATION_MS ? Math.round(ms) : undefined;
}

export function parseDuration(text: string): number {
  const ms = tryParseDuration(text);
  if (ms !== undefined) return ms;
  throw new FleetError('usage', `"${text}" is not a duration of up to 24 days`, 'Write it like 500ms, 30s, 5m or 2h.');
}

/** Formats the age in its largest unit. It is at least 0, because another host's clock may be ahead. */
export function formatAge(isoTime: string): string {
  const ms = Date.now() - Date.parse(isoTime);
  const unit = ms >= UNIT_MS.d ? 'd' : ms >= UNIT_MS.h ? 'h' : ms >= UNIT_MS.m ? 'm' : 's';
  return `${ms > 0 ? Math.floor(ms / UNIT_MS[unit]) : 0}${unit}`;
}
