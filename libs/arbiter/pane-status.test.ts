import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { REPORTED_STATES, type StatusRecord } from '#protocol/status-report';
import type { AgentEvent } from '#protocol/conversation';
import { getInboxEntries } from './inbox.ts';
import { compareInboxItems } from './inbox-order.ts';
import type { StatusSequenceEvent } from './status-sequences.ts';
import { reduceStatus, getNextDeadline, type StatusEvent } from './pane-status.ts';
import type { ScreenState } from './screen-state.ts';
import { createInitialStatus, paneStatusSchema } from './status-schema.ts';
import { getActivity, RETRYING_ALERT_MS } from './turn.ts';

const createReport = (
  state: StatusRecord['state'] | 'clear',
  overrides: Partial<StatusRecord> = {},
): StatusSequenceEvent => ({
  type: 'report',
  report: { id: '', ...overrides, state } as StatusRecord,
});
const createSequenceEvent = (...list: StatusSequenceEvent[]): StatusEvent => ({ type: 'sequences', events: list });
const createReportEvent = (...args: Parameters<typeof createReport>) => createSequenceEvent(createReport(...args));
const createAgentEvents = (...list: AgentEvent[]): StatusEvent => ({ type: 'agent_events', events: list });
const createScreenEvent = (screenState: object | undefined, infersTurns = true): StatusEvent => ({
  type: 'screen',
  screenState: screenState && ({ source: 'screen', ...screenState } as ScreenState),
  infersTurns,
});
const createExitEvent = (code: number): StatusEvent => ({
  type: 'ended',
  exitStatus: { how: 'exited', code, message: `exited with code ${code}` },
});
const createToolRun = (subject: string, failed: boolean) =>
  createAgentEvents(
    { type: 'tool_call', id: 'c', status: 'in_progress', name: 'Bash', subject },
    { type: 'tool_call', id: 'c', name: 'Bash', status: failed ? 'failed' : 'completed' },
  );
const SEEN: StatusEvent = { type: 'seen' };

/** Applies one event per second. A number advances the clock by that many milliseconds. */
function replayEvents(...events: (StatusEvent | number)[]) {
  let now = 0;
  const status = events.reduce(
    (before, event) =>
      typeof event === 'number'
        ? reduceStatus(before, { type: 'deadline' }, (now += event))
        : reduceStatus(before, event, (now += 1000)),
    createInitialStatus(0),
  );
  const inbox = getInboxEntries(status).map(({ state, message }) => (message ? `${state}: ${message}` : state));
  return { status, state: status.current.state, inbox, ...getActivity(status, true) };
}

describe('results', () => {
  test('persist through a clear, an idle report and an exit, even within one read', () => {
    expect(replayEvents(createSequenceEvent(createReport('done', { msg: 'ok' }), createReport('clear'))).inbox).toEqual(
      ['done: ok'],
    );
    expect(
      replayEvents(createReportEvent('done', { msg: 'ok' }), createReportEvent('idle'), createExitEvent(0)).inbox,
    ).toEqual(['done: ok']);
    expect(replayEvents(createReportEvent('error', { msg: 'no' }), createExitEvent(0))).toMatchObject({
      state: 'done',
      inbox: ['error: no'],
    });
    expect(replayEvents(createReportEvent('done', { msg: 'ok' }), createExitEvent(2)).inbox).toEqual([
      'error: exited with code 2; before that, done: ok',
    ]);
  });

  test('once seen, reappear only after a new turn, not after a repeated report or an exit', () => {
    expect(replayEvents(createReportEvent('done'), SEEN, createReportEvent('done'), createExitEvent(0)).inbox).toEqual(
      [],
    );
    expect(
      replayEvents(createReportEvent('done'), SEEN, createSequenceEvent(createReport('working'), createReport('done')))
        .inbox,
    ).toEqual(['done']);
  });

  test('a kill by the user creates no result', () => {
    const killed: StatusEvent = { type: 'ended', exitStatus: { how: 'killed', code: 143, message: 'killed' } };
    expect(replayEvents(createReportEvent('blocked'), killed)).toMatchObject({ state: 'error', inbox: [] });
  });

  test('an idle agent that is killed has not failed, and creates no result', () => {
    const killed: StatusEvent = { type: 'ended', exitStatus: { how: 'killed', code: 143, message: 'killed' } };
    expect(replayEvents(createReportEvent('idle'), killed)).toMatchObject({ state: 'done', inbox: [] });
  });

  test('a finished agent stays done when it is killed, with no second item', () => {
    const killed: StatusEvent = { type: 'ended', exitStatus: { how: 'killed', code: 143, message: 'killed' } };
    expect(replayEvents(createReportEvent('done'), killed)).toMatchObject({ state: 'done', inbox: ['done: killed'] });
    expect(replayEvents(createReportEvent('done'), SEEN, killed)).toMatchObject({ state: 'done', inbox: [] });
    expect(replayEvents(createReportEvent('done'), SEEN, createReportEvent('working'), killed)).toMatchObject({
      state: 'error',
      inbox: [],
    });
  });

  test('include the final message of their own turn, whenever it arrives', () => {
    const finalMessage = createAgentEvents({ type: 'agent_message', text: 'All\ngreen' });
    expect(replayEvents(createReportEvent('working'), createReportEvent('done'), finalMessage).inbox).toEqual([
      'done: All green',
    ]);
    expect(
      replayEvents(
        createReportEvent('working'),
        finalMessage,
        createReportEvent('done'),
        createReportEvent('working'),
        createReportEvent('done'),
      ).inbox,
    ).toEqual(['done']);
  });
});

describe('child records', () => {
  test('each blocked child is an item, and a done child does not finish the pane', () => {
    const working = createReportEvent('working');
    expect(
      replayEvents(
        working,
        createReportEvent('blocked', { id: 'a', msg: 'A?' }),
        createReportEvent('blocked', { id: 'b', title: 'B' }),
      ),
    ).toMatchObject({
      state: 'blocked',
      inbox: ['blocked: A?', 'blocked: B'],
    });
    expect(replayEvents(working, createReportEvent('done', { id: 'a' }))).toMatchObject({
      state: 'working',
      inbox: [],
    });
  });

  test('a done child does not finish a parent that has exited', () => {
    const jobEnded = createSequenceEvent({ type: 'job_ended' });
    expect(replayEvents(createReportEvent('working'), createReportEvent('done', { id: 'a' }), jobEnded)).toMatchObject({
      state: 'unknown',
      inbox: [],
    });
  });

  test('without a root, the pane is done when the last child is', () => {
    const started = [
      createReportEvent('working', { id: 'a' }),
      createReportEvent('working', { id: 'b' }),
      createReportEvent('done', { id: 'a' }),
    ];
    expect(replayEvents(...started)).toMatchObject({ state: 'working', inbox: [] });
    expect(replayEvents(...started, createReportEvent('done', { id: 'b' }))).toMatchObject({
      state: 'done',
      inbox: ['done'],
    });
  });

  test('without a root, a failed child is not hidden by a later success', () => {
    const failed = [createReportEvent('working', { id: 'a' }), createReportEvent('error', { id: 'b', msg: 'no' })];
    expect(
      replayEvents(
        ...failed,
        createReportEvent('working', { id: 'c' }),
        createReportEvent('done', { id: 'a' }),
        createReportEvent('done', { id: 'c' }),
      ),
    ).toMatchObject({
      state: 'error',
      inbox: ['error: no'],
    });
  });
});

describe('the records of a finished job', () => {
  const jobEnded = createSequenceEvent({ type: 'job_ended' });

  test('do not affect the state of the next job', () => {
    const next = [createReportEvent('working', { id: 'b' }), createReportEvent('done', { id: 'b' })];
    expect(replayEvents(createReportEvent('error', { id: 'a' }), jobEnded, SEEN, ...next)).toMatchObject({
      state: 'done',
      inbox: ['done'],
    });
    expect(
      replayEvents(createReportEvent('done'), jobEnded, SEEN, createReportEvent('working', { id: 'b' })).state,
    ).toBe('working');
  });

  test('do not suppress an identical result of the next job', () => {
    expect(
      replayEvents(
        createReportEvent('done', { msg: 'built' }),
        jobEnded,
        SEEN,
        createReportEvent('done', { msg: 'built' }),
      ).inbox,
    ).toEqual(['done: built']);
  });
});

test('an app is retained across reports without an app, until a clear or a prompt', () => {
  const reports = [createReportEvent('working', { app: 'codex' }), createReportEvent('working')];
  expect(replayEvents(...reports).status.apps).toEqual(['codex']);
  for (const endEvent of [createReportEvent('clear'), createSequenceEvent({ type: 'prompt' })])
    expect(replayEvents(...reports, endEvent).status.apps).toBeUndefined();
});

describe('an agent that sends no reports', () => {
  test('is done, idle or failed depending on how its turn ended', () => {
    const after = (ready: object) =>
      replayEvents(createScreenEvent({ shows: 'working' }), createScreenEvent({ shows: 'ready', ...ready }));
    expect(after({})).toMatchObject({ state: 'done', inbox: ['done'] });
    expect(after({ lastTurn: 'cancelled' })).toMatchObject({ state: 'idle', inbox: [] });
    expect(after({ lastTurn: 'failed', message: '401' }).inbox).toEqual(['error: 401']);
  });

  test('is never done on an unrecognized screen, or after a resume', () => {
    expect(replayEvents(createScreenEvent(undefined)).state).toBe('unknown');
    expect(
      replayEvents(createExitEvent(0), { type: 'restarted', idle: true }, createScreenEvent({ shows: 'ready' })),
    ).toMatchObject({
      state: 'idle',
      inbox: [],
    });
  });
});

test('a dialog on the screen blocks the pane, supplies a missing message, and is overridden by a working report', () => {
  const dialog = createScreenEvent({ shows: 'dialog', message: 'trust?' }, false);
  expect(replayEvents(dialog).inbox).toEqual(['blocked: trust?']);
  expect(replayEvents(createReportEvent('blocked'), dialog).inbox).toEqual(['blocked: trust?']);
  expect(replayEvents(createReportEvent('working'), dialog).inbox).toEqual([]);
  expect(replayEvents(createReportEvent('blocked'), dialog, createReportEvent('idle')).inbox).toEqual([]);
});

test('under one report, each further question on the screen is a separate item', () => {
  const createQuestionEvent = (message: string) => createScreenEvent({ shows: 'dialog', message }, false);
  const first = [createReportEvent('blocked', { msg: 'Colour?' }), createQuestionEvent('answer: Colour? (Red · Blue)')];
  expect(replayEvents(...first).inbox).toEqual(['blocked: answer: Colour? (Red · Blue)']);
  const second = replayEvents(...first, createScreenEvent(undefined, false), createQuestionEvent('answer: Size?'));
  expect(second.inbox).toEqual(['blocked: answer: Size?']);
  expect(second.status.current.episode).not.toEqual(replayEvents(...first).status.current.episode);
});

test('a turn whose last hook was lost during a daemon restart is finished by the screen state', () => {
  const working = createAgentEvents({ type: 'state', state: 'working' });
  expect(replayEvents(working, createScreenEvent({ shows: 'ready' })).state).toBe('working');
  expect(replayEvents(working, { type: 'adopted' }, createScreenEvent({ shows: 'ready' })).inbox).toEqual(['done']);
});

describe('legacy sequences', () => {
  const command = (code: number, ...between: StatusSequenceEvent[]) =>
    createSequenceEvent(
      { type: 'command', line: 'make' },
      ...between,
      { type: 'command_ended', code },
      { type: 'prompt' },
    );

  test('a shell command creates a result, unless the user is present or the command reported its own', () => {
    expect(replayEvents(command(2))).toMatchObject({ state: 'error', inbox: ['error: make exited with code 2'] });
    expect(
      replayEvents({ type: 'typed', byUser: true }, command(2), createSequenceEvent({ type: 'notification' })).inbox,
    ).toEqual([]);
    expect(replayEvents(command(0, createReport('error', { msg: 'no' })))).toMatchObject({
      state: 'error',
      inbox: ['error: no'],
    });
    expect(replayEvents(createSequenceEvent({ type: 'prompt' }, { type: 'command_ended', code: 0 }))).toMatchObject({
      state: 'idle',
      inbox: [],
    });
  });

  test('the next command supersedes the report of the previous one', () => {
    expect(replayEvents(command(0, createReport('done')), createSequenceEvent({ type: 'command' })).state).toBe(
      'working',
    );
  });

  test('a bell does not replace a text notification, and both are ignored for a program that sends reports', () => {
    const both = createSequenceEvent({ type: 'notification', text: 'tea' }, { type: 'notification' });
    expect(replayEvents(both).inbox).toEqual(['alert: tea']);
    expect(replayEvents(createReportEvent('working'), both).inbox).toEqual([]);
  });
});

describe('a turn', () => {
  const working = createReportEvent('working');

  test('has five activities', () => {
    expect(replayEvents(working).activity).toBe('generating');
    expect(
      replayEvents(
        working,
        createAgentEvents({ type: 'tool_call', id: 'c', status: 'in_progress', name: 'Bash', subject: 'make' }),
      ),
    ).toMatchObject({
      activity: 'tool',
      tool: 'Bash: make',
    });
    expect(replayEvents(createReportEvent('blocked', { kind: 'permission' })).activity).toBe('approval');
    expect(replayEvents(working, createToolRun('make', true), createAgentEvents({ type: 'context' })).activity).toBe(
      'tool_failed',
    );
    expect(
      replayEvents(working, { type: 'ended', exitStatus: { how: 'disconnected', message: 'gone' } }).activity,
    ).toBe('disconnected');
  });

  test('alerts on the third consecutive failure of one command, until it succeeds or is seen', () => {
    const failedRun = createToolRun('make', true);
    expect(replayEvents(working, failedRun, failedRun, createToolRun('ls', true), failedRun).inbox).toEqual([]);
    expect(replayEvents(working, failedRun, failedRun, failedRun, failedRun).inbox).toEqual([
      'alert: failed 4 times in a row: Bash: make',
    ]);
    expect(replayEvents(working, failedRun, failedRun, failedRun, createToolRun('make', false)).inbox).toEqual([]);
    expect(replayEvents(working, failedRun, failedRun, failedRun, SEEN, failedRun).inbox).toEqual([]);
  });

  test('alerts at 80% context usage, once per crossing', () => {
    const at = (percent: number) => createAgentEvents({ type: 'context', percent });
    expect(replayEvents(at(79.9)).inbox).toEqual([]);
    expect(replayEvents(at(80)).inbox).toEqual([expect.stringContaining('80% full')]);
    expect(replayEvents(at(80), SEEN, at(90)).inbox).toEqual([]);
    expect(replayEvents(at(80), SEEN, at(10), at(85)).inbox).toHaveLength(1);
  });

  test('alerts on retries only while they continue', () => {
    const retry = createAgentEvents({ type: 'retry', text: '500' });
    expect(replayEvents(working, retry, RETRYING_ALERT_MS - 1).inbox).toEqual([]);
    expect(replayEvents(working, retry, RETRYING_ALERT_MS).inbox).toEqual(['alert: keeps retrying its API: 500']);
    expect(replayEvents(working, retry, RETRYING_ALERT_MS, createAgentEvents({ type: 'context' })).inbox).toEqual([]);
    const indicator = createScreenEvent({ shows: 'working', retrying: '500' }, false);
    expect(replayEvents(working, indicator, createScreenEvent(undefined, false), RETRYING_ALERT_MS).inbox).toEqual([]);
  });
});

describe('for any event sequence', () => {
  const anySequenceEvent = fc.oneof(
    {
      weight: 4,
      arbitrary: fc
        .tuple(
          fc.constantFrom(...REPORTED_STATES, 'clear'),
          fc.constantFrom('', 'a', 'a/b'),
          fc.constantFrom('x', 'y', undefined),
        )
        .map(([state, id, msg]) => createReport(state, { id, msg })),
    },
    fc.constantFrom<StatusSequenceEvent[]>(
      { type: 'prompt' },
      { type: 'reset' },
      { type: 'command' },
      { type: 'command_ended', code: 1 },
      { type: 'notification' },
    ),
  );
  const anyEvent = fc.oneof(
    fc.array(anySequenceEvent, { minLength: 1, maxLength: 3 }).map((list) => createSequenceEvent(...list)),
    fc.constantFrom<StatusEvent[]>(
      ...[undefined, { shows: 'working' }, { shows: 'ready' }, { shows: 'dialog', message: 'd' }].map((screenState) =>
        createScreenEvent(screenState),
      ),
      ...REPORTED_STATES.map((state) => createAgentEvents({ type: 'state', state })),
      createToolRun('make', true),
      createAgentEvents({ type: 'retry' }),
      { type: 'inactivity', duration: '1m' },
      { type: 'typed', byUser: false },
      { type: 'restarted', idle: false },
      SEEN,
      createExitEvent(0),
      createExitEvent(1),
    ),
  );
  const history = fc.array(anyEvent, { maxLength: 25, size: 'max' });
  const options = { seed: 1, numRuns: 1500 };

  test('a pane is blocked exactly when it has a blocked item, and its items have unique serials', () => {
    fc.assert(
      fc.property(history, (events) => {
        const { status, state } = replayEvents(...events);
        const entries = getInboxEntries(status);
        expect(entries.some((entry) => entry.state === 'blocked')).toBe(state === 'blocked');
        expect(new Set(entries.map(({ episode }) => episode.serial)).size).toBe(entries.length);
        expect(status.ending === undefined || state === 'done' || state === 'error').toBe(true);
      }),
      options,
    );
  });

  test('a seen item never reappears', () => {
    fc.assert(
      fc.property(history, history, (before, after) => {
        const getSerials = (...events: StatusEvent[]) =>
          getInboxEntries(replayEvents(...events).status).flatMap(({ state, episode }) =>
            state === 'blocked' ? [] : episode.serial,
          );
        const seen = getSerials(...before);
        expect(getSerials(...before, SEEN, ...after).filter((serial) => seen.includes(serial))).toEqual([]);
      }),
      options,
    );
  });

  test('a status is never mutated, survives serialization, and has no deadline in the past', () => {
    fc.assert(
      fc.property(history, anyEvent, (events, next) => {
        const { status } = replayEvents(...events);
        const stored = JSON.stringify(status);
        const advanced = reduceStatus(status, next, 100_000);
        expect(JSON.stringify(status)).toBe(stored);
        expect(reduceStatus(paneStatusSchema.parse(JSON.parse(stored)), next, 100_000)).toEqual(advanced);
        expect(getNextDeadline(reduceStatus(advanced, { type: 'deadline' }, 100_000)) ?? Infinity).toBeGreaterThan(
          100_000,
        );
      }),
      options,
    );
  });
});

test('the inbox lists blocked items first, then errors and alerts, then finished work, each oldest first', () => {
  const items = (['done', 'alert', 'blocked', 'error', 'blocked', 'alert'] as const).map((state, since) => ({
    id: `${state}${since}`,
    state,
    since,
    kind: null,
    message: null,
  }));
  fc.assert(
    fc.property(fc.shuffledSubarray(items, { minLength: items.length }), (shuffled) => {
      expect(shuffled.toSorted(compareInboxItems).map(({ id }) => id)).toEqual([
        'blocked2',
        'blocked4',
        'alert1',
        'error3',
        'alert5',
        'done0',
      ]);
    }),
    { seed: 2 },
  );
});
