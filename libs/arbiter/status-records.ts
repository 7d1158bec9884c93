import { z } from 'zod';
import { MAX_STATUS_RECORDS } from '#protocol/limits';
import type { StatusRecord, StatusReport } from '#protocol/status-report';
import { statusRecordSchema } from '#protocol/views';

/** A period in one state. `serial` distinguishes periods that are otherwise equal. */
export const stateIntervalSchema = z.object({ serial: z.int(), since: z.int() });
export const storedRecordSchema = statusRecordSchema.extend({
  episode: stateIntervalSchema,
  /** Converted from a legacy sequence instead of an OSC 7501 report. */
  isMapped: z.literal(true).optional(),
  /** The reporting program has exited, so the record does not apply to the next program. */
  isLeftOver: z.literal(true).optional(),
});

export type StateInterval = z.infer<typeof stateIntervalSchema>;
export type StoredStatusRecord = z.infer<typeof storedRecordSchema>;

/** Keyed by id, least recently updated first. */
export type StatusRecordMap = Map<string, StoredStatusRecord>;

/** A report with the same state continues the interval, unless it is a different dialog or result. */
function continuesInterval(previous: StoredStatusRecord, next: StatusRecord): boolean {
  if (previous.state !== next.state || previous.isLeftOver) return false;
  return (
    next.state === 'working' || next.state === 'idle' || (previous.kind === next.kind && previous.msg === next.msg)
  );
}

export function applyReport(records: StatusRecordMap, report: StatusReport, beginInterval: () => StateInterval): void {
  if (report.state === 'clear') {
    const childPrefix = `${report.id}/`;
    for (const id of records.keys()) {
      if (report.id === '' || id === report.id || id.startsWith(childPrefix)) records.delete(id);
    }
    return;
  }
  const previous = records.get(report.id);
  records.delete(report.id);
  if (records.size >= MAX_STATUS_RECORDS) records.delete(records.keys().next().value ?? '');
  records.set(report.id, {
    ...report,
    episode: previous && continuesInterval(previous, report) ? previous.episode : beginInterval(),
  });
}

/** Called when the reporting program has exited. Keeps only the `done` and `error` records. */
export function dropUnfinishedRecords(records: StatusRecordMap): void {
  for (const record of records.values()) {
    if (record.state !== 'done' && record.state !== 'error') records.delete(record.id);
    else if (!record.isLeftOver) records.set(record.id, { ...record, isLeftOver: true });
  }
}

const STATE_PRECEDENCE = ['blocked', 'working', 'error', 'done', 'idle'] as const;

/**
 * Returns the record that determines the pane's state, apart from blocked children. A done child does not finish its
 * parent.
 */
export function findPrimaryRecord(allRecords: readonly StoredStatusRecord[]): StoredStatusRecord | undefined {
  const records = allRecords.filter(({ isLeftOver }) => !isLeftOver);
  const root = records.find(({ id }) => id === '');
  if (root) return root;
  const state = STATE_PRECEDENCE.find((candidate) => records.some((record) => record.state === candidate));
  return records.findLast((record) => record.state === state);
}

/** Returns the records sorted by id. Each inherits `app` from its nearest ancestor that has one. */
export function toRecordViews(records: readonly StoredStatusRecord[]): StatusRecord[] {
  const apps = new Map(records.map(({ id, app }) => [id, app]));
  const findApp = (id: string): string | undefined =>
    apps.get(id) ?? (id === '' ? undefined : findApp(id.slice(0, Math.max(0, id.lastIndexOf('/')))));
  return records
    .map(({ episode: _episode, isMapped: _isMapped, isLeftOver: _isLeftOver, ...record }) => {
      const app = findApp(record.id);
      return app ? { ...record, app } : record;
    })
    .sort((a, b) => (a.id < b.id ? -1 : 1));
}
