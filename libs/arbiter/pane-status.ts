import {
  type PaneAlert,
  type PaneExitStatus,
  type StateObservation,
  createInitialStatus,
  type PaneStatus,
  type StatusTransition,
  type StartupPhase,
} from './status-schema.ts';
import type { AgentEvent } from '#protocol/conversation';
import { applySequenceEvents, toObservation, type StatusSequenceEvent, recordResult } from './status-sequences.ts';
import type { ScreenState } from './screen-state.ts';
import {
  dropUnfinishedRecords,
  type StoredStatusRecord,
  findPrimaryRecord,
  type StatusRecordMap,
} from './status-records.ts';
import {
  alertIfRetrying,
  applyTurnEvent,
  hasToolEnded,
  applyIndicators,
  applyStateChange,
  endRetry,
  getRetryAlertTime,
} from './turn.ts';
import { closeRequests, openRequest, recordPartialAnswers } from './requests.ts';
import { cancelContinuation, expireUsageLimit, getResetDeadline, recordUsageLimit } from './usage-limit.ts';
import { clearAlerts, raiseAlert } from './alerts.ts';

export { type PaneStatus, paneStatusSchema, type StartupPhase } from './status-schema.ts';

/** An event observed from a running program. */
type ProgramEvent =
  | { type: 'sequences'; events: readonly StatusSequenceEvent[] }
  /** `infersTurns` is set for an agent that sends no reports, whose turns are detected only from its screen. */
  | { type: 'screen'; screenState: ScreenState | undefined; infersTurns: boolean }
  | { type: 'agent_events'; events: readonly AgentEvent[]; transcript?: PaneStatus['transcript'] }
  /** `duration` is formatted for display. It is absent when activity resumes. */
  | { type: 'inactivity'; duration?: string };

export type StatusEvent =
  | ProgramEvent
  | { type: 'ended'; exitStatus: PaneExitStatus }
  /** A new process starts in the pane. `idle` is set for an agent that was given no prompt. */
  | { type: 'restarted'; idle: boolean; startupPhase?: StartupPhase }
  /** Precedes `restarted` for a `fleet resume`. */
  | { type: 'resumed'; conversation?: string; isEmpty?: boolean; transcript?: PaneStatus['transcript'] }
  /** Without `phase`, the start-up phase is over and the program starts. */
  | { type: 'startup_phase'; phase?: StartupPhase }
  /** An alert from another component. Without `message`, the alert is cleared. */
  | { type: 'alert'; kind: PaneAlert['kind']; message?: string }
  | { type: 'verdict'; verdict?: PaneStatus['verdict'] }
  /** `expiresReports` makes the next `done` a new result, also for a program that never reports `working`. */
  | { type: 'check_retries'; checkRetries: PaneStatus['checkRetries']; expiresReports?: boolean }
  /** `clauses` describe what a failed program left behind. */
  | { type: 'failure_summary'; clauses: string[] }
  | { type: 'unfinished_work'; work: PaneStatus['unfinishedWork'] }
  /** The user has seen the intervals in `serials`, or the whole pane if it is absent. */
  | { type: 'seen'; serials?: number[] }
  | { type: 'snoozed'; serials: number[]; until: number }
  /** A new daemon has adopted the pane. Hook events that fired while no daemon ran are lost. */
  | { type: 'adopted' }
  | { type: 'typed'; byUser: boolean }
  | { type: 'partial_answers'; id: string; answers: string[][] }
  | { type: 'usage'; usage: PaneStatus['usage'] }
  | { type: 'plugin_connected'; pid: number }
  | { type: 'continuation_cancelled' }
  | { type: 'usage_limit_removed' }
  /** The time returned by `getNextDeadline` has been reached. */
  | { type: 'deadline' };

/** Returns the status that results from `event`. Does not mutate `previous`. */
export function reduceStatus(previous: PaneStatus, event: StatusEvent, now: number): PaneStatus {
  if (event.type === 'restarted') {
    const { transcript, conversationId, isConversationEmpty, resumed, wasReached, verdict, usage } = previous;
    const { idle: startsIdle, startupPhase } = event;
    // An `undelivered` alert holds the only copy of its prompt.
    const alerts = previous.alerts.filter(({ kind }) => kind === 'undelivered');
    const firstTurnEndedAt = startsIdle ? previous.firstTurnEndedAt : undefined;
    const conversation = { transcript, conversationId, isConversationEmpty, firstTurnEndedAt, resumed };
    const checkRetries = previous.checkRetries && { ...previous.checkRetries, isRetried: false };
    const preserved = { ...conversation, checkRetries, wasReached, verdict, alerts, usage };
    return { ...createInitialStatus(now, previous.serial + 1), startsIdle, prelude: startupPhase, ...preserved };
  }
  const status = { ...previous };
  const step: StatusTransition = { status, now, beginInterval: () => ({ serial: ++status.serial, since: now }) };
  switch (event.type) {
    case 'seen': {
      const isUnseen = ({ episode }: Pick<StateObservation, 'episode'>): boolean =>
        event.serials?.includes(episode.serial) === false;
      status.result = status.result && isUnseen(status.result) ? status.result : undefined;
      status.alerts = status.alerts.filter(isUnseen);
      if (status.usageLimit && !isUnseen(status.usageLimit)) {
        status.result = undefined;
        status.usageLimit = status.usageLimit.resetsAt ? { ...status.usageLimit, isSeen: true } : undefined;
      }
      break;
    }
    case 'partial_answers':
      recordPartialAnswers(step, event.id, event.answers);
      updateCurrentState(step);
      break;
    case 'usage':
      status.usage = event.usage;
      break;
    case 'plugin_connected':
      status.pluginPid = event.pid;
      break;
    case 'continuation_cancelled':
      cancelContinuation(status);
      break;
    case 'usage_limit_removed':
      status.usageLimit = undefined;
      break;
    case 'snoozed':
      status.snoozes = [
        ...status.snoozes.filter(({ serial }) => !event.serials.includes(serial)),
        ...event.serials.map((serial) => ({ serial, until: event.until })),
      ];
      break;
    case 'startup_phase':
      if (status.ending || !status.prelude) break;
      status.prelude = event.phase;
      if (!event.phase) status.wasReached = true;
      break;
    case 'alert':
      if (event.message === undefined) clearAlerts(step, event.kind);
      else raiseAlert(step, event.kind, event.message);
      break;
    case 'resumed':
      status.resumed = { at: now, conversation: event.conversation, isEmpty: event.isEmpty };
      status.transcript = event.transcript ?? status.transcript;
      break;
    case 'verdict':
      status.verdict = event.verdict;
      break;
    case 'check_retries':
      status.checkRetries = event.checkRetries;
      if (!event.expiresReports) break;
      status.records = status.records.map((record) => ({ ...record, isLeftOver: true }));
      updateCurrentState(step);
      break;
    case 'unfinished_work':
      status.unfinishedWork = event.work;
      break;
    case 'failure_summary':
      status.remains = event.clauses;
      break;
    case 'typed':
      if (status.current.state === 'blocked') status.touches++;
      if (!event.byUser) break;
      status.attendedAt = now;
      cancelContinuation(status);
      break;
    case 'adopted':
      // Use the screen state until the next hook event arrives.
      if (status.inferred?.source === 'hook') {
        const { state } = status.inferred;
        status.inferred = { ...status.inferred, state: state === 'blocked' ? 'working' : state, source: 'screen' };
      }
      break;
    case 'deadline':
      status.snoozes = status.snoozes.filter(({ until }) => until > now);
      alertIfRetrying(step);
      expireUsageLimit(step);
      if (now >= (status.closingDialog?.until ?? Infinity)) {
        status.closingDialog = undefined;
        updateCurrentState(step);
      }
      break;
    case 'ended':
      applyExit(step, event.exitStatus);
      break;
    default:
      applyProgramEvent(step, event);
  }
  return status;
}

export function getNextDeadline(status: PaneStatus): number | undefined {
  const earliest = Math.min(
    getRetryAlertTime(status) ?? Infinity,
    getResetDeadline(status) ?? Infinity,
    status.closingDialog?.until ?? Infinity,
    ...status.snoozes.map(({ until }) => until),
  );
  return earliest === Infinity ? undefined : earliest;
}

/**
 * An answer goes to the dialog on the screen, so that dialog extends the reported block, or replaces it if it is a
 * later question.
 */
function mergeScreenDialog(block: StateObservation, { dialog, firstDialog }: PaneStatus): StateObservation {
  if (!dialog) return block;
  if (dialog.message !== firstDialog) return { ...dialog, source: block.source };
  const isMoreDetailed = dialog.message?.includes(block.message ?? '') && dialog.message !== block.message;
  // The user can choose in an unrecognized dialog only by its full text. Its report may say just "dialog open".
  const isUnrecognized = dialog.choices !== undefined && dialog.kind === undefined;
  const overrides =
    isMoreDetailed || isUnrecognized ? { message: dialog.message, kind: dialog.kind ?? block.kind } : {};
  return { ...block, ...overrides, choices: dialog.choices };
}

/**
 * The blocked record that describes the dialog on the screen: the root, or, outside a turn, the only blocked child if
 * the program itself reported it. Codex reports its start-up dialogs so, with ids such as `startup/trust`.
 */
export function findDialogRecord({ records, apps = [] }: PaneStatus): StoredStatusRecord | undefined {
  const root = records.find(({ id }) => id === '');
  if (root?.state === 'blocked') return root;
  const [child, ...others] = records.filter(({ state }) => state === 'blocked');
  const isOwn = child?.app !== undefined && child.app === apps[0];
  return isOwn && others.length === 0 && root?.state !== 'working' ? child : undefined;
}

/** Returns everything that blocks the pane on the user, oldest first. */
export function getBlocks(status: PaneStatus): StateObservation[] {
  const { requests = [] } = status;
  const blocks = getObservedBlocks(status);
  if (requests.length === 0) return blocks.filter(({ episode }) => episode.serial !== status.closingDialog?.serial);
  const dialogSerial = findDialogBlock(status)?.episode.serial;
  // Choices that only the screen shows are selected with keys.
  const screenChoices =
    requests.length === 1 && status.dialog?.kind === 'permission' ? status.dialog.choices : undefined;
  const requestBlocks = requests.map((request) => ({
    ...request,
    choices: request.choices ?? (request.questions ? undefined : screenChoices),
  }));
  return [...requestBlocks, ...blocks.filter(({ episode }) => episode.serial !== dialogSerial)].sort(
    (a, b) => a.episode.serial - b.episode.serial,
  );
}

/** Returns the block of the agent's own dialog, as reported or as parsed from the screen. */
export function findDialogBlock(status: PaneStatus): StateObservation | undefined {
  const record = findDialogRecord(status);
  if (record) return toObservation(record);
  return status.records.some(({ state }) => state === 'blocked') ? undefined : getObservedBlocks(status)[0];
}

function getObservedBlocks(status: PaneStatus): StateObservation[] {
  const { dialog, records, inferred } = status;
  const dialogRecord = findDialogRecord(status);
  const reported = records
    .filter(({ state }) => state === 'blocked')
    .map((record) => {
      const block = record === dialogRecord ? mergeScreenDialog(toObservation(record), status) : toObservation(record);
      return { ...block, message: block.message ?? record.title };
    })
    .sort((a, b) => a.episode.serial - b.episode.serial);
  if (reported.length > 0) return reported;
  if (inferred?.state === 'blocked') return [mergeScreenDialog(inferred, status)];
  // A reported `working` state takes precedence over a dialog parsed from the screen.
  const reportsWorking =
    findPrimaryRecord(records)?.state === 'working' || (inferred?.source === 'hook' && inferred.state === 'working');
  return dialog && !reportsWorking ? [dialog] : [];
}

/** Fills in a missing message from the hooks, the transcript or the screen. */
export function withFallbackMessage(observation: StateObservation, { turn }: PaneStatus): StateObservation {
  const fallback = observation.state === 'done' ? turn.said : observation.state === 'error' ? turn.failure : undefined;
  return { ...observation, message: observation.message ?? fallback };
}

function applyProgramEvent(step: StatusTransition, event: ProgramEvent): void {
  const { status } = step;
  // The output of a set-up command does not describe the program's status.
  if (status.ending || status.prelude) return;
  if (event.type === 'sequences') applySequenceEvents(step, event.events);
  else if (event.type === 'screen') applyScreenState(step, event.screenState, event.infersTurns);
  else if (event.type === 'agent_events') {
    status.transcript = event.transcript ?? status.transcript;
    for (const agentEvent of event.events) applyAgentEvent(step, agentEvent);
  } else if (event.duration === undefined) clearAlerts(step, 'silent');
  else if (status.current.state === 'working') raiseAlert(step, 'silent', `working, but silent for ${event.duration}`);
  updateCurrentState(step);
}

function applyAgentEvent(step: StatusTransition, event: AgentEvent): void {
  const { status } = step;
  switch (event.type) {
    case 'state':
      return applyHookState(step, event);
    case 'conversation':
      status.conversationId = event.id || status.conversationId;
      status.isConversationEmpty = event.isEmpty;
      return;
    case 'permission_request':
    case 'question':
      return openRequest(step, event, findDialogBlock(status));
    case 'request_resolved':
      return closeRequests(step, ({ id }) => id === event.id, findDialogBlock(status));
    case 'usage_limit':
      return recordUsageLimit(step, event);
    case 'turn_end':
      // A turn can also complete despite a limit, with a fallback model.
      if (event.stop_reason === 'end_turn') status.hasContinued = status.usageLimit = undefined;
      applyTurnEvent(step, event);
      return closeRequests(step, () => true, findDialogBlock(status));
    default:
      if (event.type === 'tool_call' && hasToolEnded(event))
        closeRequests(step, ({ toolCall }) => toolCall === event.id, findDialogBlock(status));
      if (event.type === 'tool_call') status.hasContinued = undefined;
      applyTurnEvent(step, event);
  }
}

function inferState(step: StatusTransition, observation: Omit<StateObservation, 'episode'>): void {
  const { status } = step;
  if (observation.state !== 'blocked' && observation.state === status.inferred?.state) return;
  status.inferred = { ...observation, episode: step.beginInterval() };
  recordResult(step, status.inferred);
}

function applyHookState(step: StatusTransition, { state, kind, message }: AgentEvent & { type: 'state' }): void {
  step.status.dialog = step.status.firstDialog = undefined;
  inferState(step, { state, kind, message, source: 'hook' });
  if (step.status.inferred) step.status.inferred = { ...step.status.inferred, source: 'hook' };
  // Update now, so that the events after this one are attributed to the turn that it starts.
  updateCurrentState(step);
}

function applyScreenState(step: StatusTransition, screenState: ScreenState | undefined, infersTurns: boolean): void {
  const { status } = step;
  if (screenState?.shows === 'dialog') {
    const { kind, message, choices, source } = screenState;
    status.firstDialog ??= message;
    const unchanged = status.dialog?.message === message && status.dialog.kind === kind ? status.dialog : undefined;
    const episode = unchanged?.episode ?? step.beginInterval();
    status.dialog = { state: 'blocked', kind, message, choices, source, episode };
    return;
  }
  status.dialog = undefined;
  applyIndicators(step, screenState?.shows === 'working' ? screenState : {});
  if (screenState?.shows === 'ready' && screenState.lastTurn === 'failed')
    status.turn = { ...status.turn, failure: screenState.message };
  if (!screenState || !infersTurns || status.inferred?.source === 'hook') return;

  const { source } = screenState;
  if (screenState.shows === 'working') return inferState(step, { state: 'working', source });
  // A turn can be too short to be observed as working. Ignore only a redraw of an agent that was already idle.
  if (status.inferred && status.inferred.state !== 'working') return;
  const isIdle = screenState.lastTurn === 'cancelled' || (!status.inferred && status.startsIdle);
  if (isIdle) inferState(step, { state: 'idle', source });
  else inferState(step, { state: screenState.lastTurn ? 'error' : 'done', message: screenState.message, source });
}

/** Reports take precedence, except that the shell's next command supersedes the report of an exited program. */
function getPrimaryObservation({ records, inferred }: PaneStatus): StateObservation | undefined {
  const record = records.find(({ id }) => id === '');
  if (!record) return inferred;
  const isNewer = inferred && inferred.state !== 'idle' && inferred.episode.serial > record.episode.serial;
  return record.isLeftOver && isNewer ? inferred : toObservation(record);
}

function updateCurrentState(step: StatusTransition): void {
  const { status, beginInterval } = step;
  const getUnknownState = (): StateObservation =>
    status.current.state === 'unknown' ? status.current : { state: 'unknown', episode: beginInterval() };
  const previousState = status.current.state;
  status.current = getBlocks(status)[0] ?? getPrimaryObservation(status) ?? getUnknownState();
  if (status.current.state === previousState) return;
  if (['done', 'error'].includes(status.current.state)) status.firstTurnEndedAt ??= step.now;
  applyStateChange(step, previousState);
}

function applyExit(step: StatusTransition, exitStatus: PaneExitStatus): void {
  const { status, beginInterval } = step;
  const records: StatusRecordMap = new Map(status.records.map((record) => [record.id, record]));
  dropUnfinishedRecords(records);
  // The exit code of a killed program does not invalidate work that it had already finished.
  // A shell at its prompt is idle too, but has no work that could be finished.
  const isIdleAgent = status.current.state === 'idle' && status.current.source !== 'sequence';
  const isKilledBetweenTurns = exitStatus.how === 'killed' && (status.current.state === 'done' || isIdleAgent);
  const isFailure = exitStatus.how === 'disconnected' || exitStatus.isFailure === true;
  const state = isKilledBetweenTurns || (!isFailure && exitStatus.code === 0) ? 'done' : 'error';
  // The program's last reported result is more informative than its exit code.
  const reported = [status.result, status.current].find(
    (observation) => observation?.state === state && observation.source !== 'sequence',
  );
  const isNewResult = !reported || isFailure;
  const startupFailure = status.prelude && exitStatus.how === 'exited' && `did not start: ${status.prelude.message}`;
  const message =
    startupFailure ||
    (!isNewResult && exitStatus.how === 'exited' && withFallbackMessage(reported, status).message) ||
    exitStatus.message;
  const episode = isNewResult ? beginInterval() : reported.episode;
  const current: StateObservation = { state, message, source: 'exit', episode };

  // Preserve an unseen result: a clean exit keeps an earlier error, and a failure quotes an earlier `done`.
  const unseen = status.result && withFallbackMessage(status.result, status);
  if (isNewResult && exitStatus.how !== 'killed' && !(unseen && state === 'done')) {
    const earlierResult = unseen ? `; before that, ${unseen.state}${unseen.message ? `: ${unseen.message}` : ''}` : '';
    status.result = { ...current, message: `${message}${earlierResult}` };
  } else if (unseen) status.result = { ...unseen, message: unseen.message ?? (isNewResult ? undefined : message) };

  endRetry(step);
  clearAlerts(step, 'silent', 'context');
  status.prelude = status.dialog = status.inferred = status.requests = undefined;
  status.usageLimit = status.closingDialog = undefined;
  status.firstTurnEndedAt ??= step.now;
  status.records = [...records.values()];
  status.ending = exitStatus;
  status.current = current;
}
