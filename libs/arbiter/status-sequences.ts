import type { StatusReport } from '#protocol/status-report';
import type { StateObservation, StatusTransition } from './status-schema.ts';
import {
  applyReport,
  dropUnfinishedRecords,
  type StoredStatusRecord,
  findPrimaryRecord,
  type StatusRecordMap,
} from './status-records.ts';
import { raiseAlert } from './alerts.ts';

/** A status event parsed from an escape sequence in a program's output. */
export type StatusSequenceEvent =
  | { type: 'report'; report: StatusReport }
  /** OSC 9;4, converted to a report for the root record. */
  | { type: 'progress'; report: StatusReport }
  /** Shell integration events: `prompt`, `command` and `command_ended`. */
  | { type: 'prompt' }
  /** The reporting job has exited, under a shell without shell integration. */
  | { type: 'job_ended' }
  | { type: 'command'; line?: string }
  | { type: 'command_ended'; code?: number }
  /** A bell has no `text`. */
  | { type: 'notification'; text?: string }
  | { type: 'reset' };

/** An event this soon after a user's key, such as the bell after Tab or the end of `ls`, counts as seen. */
const USER_PRESENCE_MS = 3000;
/** The earliest apps are kept, because an agent reports before its tools do. */
const MAX_APPS = 8;
const MAX_NOTIFICATION_LENGTH = 500;

export function toObservation({ state, kind, msg, episode, isMapped }: StoredStatusRecord): StateObservation {
  return { state, kind, message: msg, source: isMapped ? 'sequence' : 'report', episode };
}

const isUserPresent = ({ status, now }: StatusTransition): boolean =>
  now - (status.attendedAt ?? -Infinity) < USER_PRESENCE_MS;

/**
 * Stores a `done` or `error` result. It stays in the inbox until the user has seen it or the program starts new work.
 */
export function recordResult(step: StatusTransition, observation: StateObservation): void {
  const isFromShell = observation.source === 'sequence';
  if (observation.state === 'working' && !isFromShell) step.status.result = undefined;
  const isResult = observation.state === 'done' || observation.state === 'error';
  if (isResult && !(isFromShell && isUserPresent(step))) step.status.result = observation;
}

/** Applies all events of one read together, so that a burst of reports copies the records only once. */
export function applySequenceEvents(step: StatusTransition, events: readonly StatusSequenceEvent[]): void {
  const { status } = step;
  const records: StatusRecordMap = new Map(status.records.map((record) => [record.id, record]));
  for (const event of events) applySequenceEvent(step, records, event);
  status.records = [...records.values()];
  const last = events.findLast(({ type }) => type !== 'notification' && type !== 'progress');
  if (last) aggregateChildRecords(step, last.type === 'report');
}

/**
 * Infers the state of a program that reports only child records: it is done when the last child is. Records left by a
 * parent or by an exited program are ignored.
 */
function aggregateChildRecords(step: StatusTransition, isReporting: boolean): void {
  const { status } = step;
  const primary = isReporting ? findPrimaryRecord(status.records) : undefined;
  const previous = status.inferred?.source === 'report' ? status.inferred : undefined;
  if (!primary || primary.id === '') {
    if (previous) status.inferred = undefined;
    return;
  }
  const state = primary.state === 'blocked' ? 'working' : primary.state;
  const episode = previous?.state === state ? previous.episode : step.beginInterval();
  status.inferred = { state, message: primary.msg, source: 'report', episode };
  if (episode !== previous?.episode) recordResult(step, status.inferred);
}

function applySequenceEvent(step: StatusTransition, records: StatusRecordMap, event: StatusSequenceEvent): void {
  const { status } = step;
  switch (event.type) {
    case 'report':
      if (records.get('')?.isMapped) records.delete('');
      status.reporting = 'now';
      status.apps = updateApps(status.apps, event.report);
      // The report is newer than the last screen scan.
      status.dialog = status.firstDialog = undefined;
      return storeReport(step, records, event.report);
    case 'progress':
      if (status.reporting !== 'never') return;
      if (event.report.state === 'clear') records.delete('');
      else storeReport(step, records, { ...event.report, isMapped: true });
      return;
    case 'reset':
      status.reporting = 'never';
      status.apps = undefined;
      return records.clear();
    case 'prompt':
    case 'job_ended':
      if (status.reporting === 'now') status.reporting = 'earlier';
      status.dialog = status.apps = undefined;
      if (event.type === 'prompt' && (status.inferred?.state ?? 'working') === 'working') inferState(step, 'idle');
      return dropUnfinishedRecords(records);
    case 'command':
      return inferState(step, 'working', event.line);
    case 'command_ended':
      return endCommand(step, records, event.code);
    case 'notification':
      return raiseNotification(step, event.text);
  }
}

function updateApps(apps: string[] = [], report: StatusReport): string[] | undefined {
  if (report.state === 'clear') return report.id === '' ? undefined : apps;
  return !report.app || apps.includes(report.app) || apps.length >= MAX_APPS ? apps : [...apps, report.app];
}

function storeReport(
  step: StatusTransition,
  records: StatusRecordMap,
  report: StatusReport & { isMapped?: true },
): void {
  const previous = records.get('')?.episode;
  applyReport(records, report, step.beginInterval);
  const root = records.get('');
  // Record the result per report, because a `done` may be cleared within the same read.
  if (root && root.episode !== previous) recordResult(step, toObservation(root));
}

function inferState(step: StatusTransition, state: StateObservation['state'], message?: string): void {
  step.status.inferred = { state, message, source: 'sequence', episode: step.beginInterval() };
  recordResult(step, step.status.inferred);
}

function endCommand(step: StatusTransition, records: StatusRecordMap, code: number | undefined): void {
  const command = step.status.inferred;
  // Shells also send this sequence for an empty command line.
  if (command?.source !== 'sequence' || command.state !== 'working') return;
  const isNewResult = (reported: Pick<StateObservation, 'state' | 'episode'> | undefined): boolean =>
    (reported?.state === 'done' || reported?.state === 'error') && reported.episode.serial > command.episode.serial;
  const hasOwnResult = isNewResult(step.status.result) || isNewResult(records.get(''));
  if (hasOwnResult || code === undefined) return inferState(step, 'idle');
  inferState(step, code === 0 ? 'done' : 'error', `${command.message ?? 'a command'} exited with code ${code}`);
}

function raiseNotification(step: StatusTransition, text: string | undefined): void {
  const { status } = step;
  // A program that sends status reports gives the same information there, in more detail.
  if (status.reporting === 'now' || isUserPresent(step)) return;
  if (text === undefined && status.alerts.some(({ kind }) => kind === 'notification')) return;
  raiseAlert(step, 'notification', text?.slice(0, MAX_NOTIFICATION_LENGTH) ?? 'rang the bell');
}
