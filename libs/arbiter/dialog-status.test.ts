import { expect, test } from 'vitest';
import type { StatusReport } from '#protocol/status-report';
import { getInboxEntries } from './inbox.ts';
import { reduceStatus, type StatusEvent } from './pane-status.ts';
import type { BlockKind } from './screen-state.ts';
import { createInitialStatus } from './status-schema.ts';

const CHOICES = ['Continue', 'Quit'];

const createReport = (report: StatusReport): StatusEvent => ({
  type: 'sequences',
  events: [{ type: 'report', report }],
});
const createDialogEvent = (message: string, kind?: BlockKind, choices = CHOICES): StatusEvent => ({
  type: 'screen',
  screenState: { source: 'screen', shows: 'dialog', message, kind, choices },
  infersTurns: false,
});
const getEntries = (...events: StatusEvent[]) =>
  getInboxEntries(events.reduce((status, event) => reduceStatus(status, event, 0), createInitialStatus(0)));

test('an unrecognized dialog gives its text and choices to a report that has only a general message', () => {
  const report = createReport({ id: '', state: 'blocked', msg: 'dialog open' });
  expect(getEntries(report, createDialogEvent('Enable sync?'))).toMatchObject([
    { message: 'Enable sync?', choices: CHOICES },
  ]);
});

test("a recognized dialog adds its choices to the report's message", () => {
  const report = createReport({ id: '', state: 'blocked', kind: 'permission', msg: 'approve Write: /app/a.txt' });
  expect(getEntries(report, createDialogEvent('approve Create file: a.txt', 'permission'))).toMatchObject([
    { message: 'approve Write: /app/a.txt', choices: CHOICES },
  ]);
});

test('changed choices update the existing item', () => {
  const [first, second] = [
    createDialogEvent('Select servers'),
    createDialogEvent('Select servers', undefined, ['[x] db']),
  ];
  expect(getEntries(first, second)).toMatchObject([{ choices: ['[x] db'], episode: getEntries(first)[0]!.episode }]);
});

const STARTUP = createReport({ id: 'startup/trust', state: 'blocked', kind: 'permission', app: 'codex' });
const TRUST = createDialogEvent('trust this folder', 'permission');

test("a child record represents the dialog if it is the program's only blocked record outside a turn", () => {
  expect(getEntries(STARTUP, TRUST)).toMatchObject([{ message: 'trust this folder', choices: CHOICES }]);
});

test.each<[string, StatusEvent[]]>([
  ['during a turn', [createReport({ id: '', state: 'working', app: 'codex' }), STARTUP]],
  ['of another program', [createReport({ id: '', state: 'idle', app: 'other' }), STARTUP]],
  ['beside another block', [STARTUP, createReport({ id: 'deploy', state: 'blocked' })]],
])('a child record %s does not represent the dialog', (_, reports) => {
  const entries = getEntries(...reports, TRUST);
  expect(entries).not.toEqual([]);
  expect(entries.filter(({ choices }) => choices)).toEqual([]);
});
