import type { PaneRef } from '#protocol/methods';
import { STATUS_APP, type StatusRecord } from '#protocol/status-report';
import type { PaneView } from '#protocol/views';

/** Limit of the Program Status Protocol. Three parts of this length are also within its limit for the full id. */
const MAX_ID_PART_LENGTH = 32;

/** Returns the status record to send to the user's terminal, or undefined if `state` is unknown. */
export function toStatusRecord(
  { host, name, address }: PaneRef,
  { state, kind, message, agent }: Pick<PaneView, 'state' | 'kind' | 'message' | 'agent'>,
): StatusRecord | undefined {
  if (state === 'unknown') return undefined;
  const parts = [host, ...name.split('/', 2)];
  const id = parts.map((part) => part.replace(/[^\w.+-]/g, '-').slice(0, MAX_ID_PART_LENGTH) || '-').join('/');
  const app = agent && STATUS_APP.test(agent) ? agent : 'fleet';
  return { id, state, kind: kind ?? undefined, app, title: address, msg: message ?? undefined };
}
