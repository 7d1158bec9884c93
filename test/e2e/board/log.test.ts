import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

const WORKER_SCRIPT = `fleet report blocked --kind question --message "Which table?"; read answer; echo "$answer" > schema.txt
fleet report done --message "Migrated it"; exec cat`;

test("a task's agent on another host ends its turn: the inbox, the board and the log show it", async () => {
  const laptop = TestHost.createWithProject({});
  const build = await laptop.linkHost();
  build.configureScriptAgents({ worker: WORKER_SCRIPT });
  await laptop.runOrThrow('task', 'add', 'migrate', '--id', 'schema', '--agent', 'worker', '--hosts', 'build');
  await laptop.runOrThrow('task', 'add', 'document it', '--id', 'docs', '--after', 'schema');
  const waitForReason = async (expected: string) => {
    const board = await laptop.waitForBoard(({ blocked }) => blocked[0]?.reason.includes(expected));
    expect([board.active_tasks, board.blocked.map(({ id }) => id)]).toEqual([[], ['schema', 'docs']]);
  };
  await waitForReason('question');
  const { items } = await laptop.waitForInbox((inbox) => inbox.items.some(({ state }) => state === 'blocked'));
  await laptop.runOrThrow('answer', items.find(({ state }) => state === 'blocked')!.id, 'users');
  await waitForReason('its turn has ended');
  const expectedMessage =
    /^task schema is not done; waiting for it: \S*docs; `fleet task done schema` completes it; .*Migrated it/;
  await laptop.waitForInbox((inbox) =>
    inbox.items.some(({ task, message }) => task === 'schema' && expectedMessage.test(message ?? '')),
  );
  await laptop.runOrThrow('task', 'done', 'schema');
  await laptop.waitForInbox((inbox) => inbox.items.some(({ state, task }) => state === 'done' && task === undefined));

  await laptop.runOrThrow('verify', 'schema', '--repeat', '1', '--', 'grep', 'users', 'schema.txt');
  await laptop.runOrThrow('keep', 'schema/worker');
  const listEvents = async (...flags: string[]) =>
    (await laptop.runJson('log', ...flags)).events.map(
      ({ address, type, message }) => `${address} ${type}: ${message}`,
    );
  await expect
    .poll(listEvents)
    .toContainEqual(expect.stringMatching(/^build:schema\/worker verdict: (fixed|passing): /));
  await build.runOrThrow('daemon', 'restart');
  const listRemoteEvents = async () =>
    (await listEvents('--host', 'build')).filter((line) => !line.includes(' verdict: '));
  await expect
    .poll(listRemoteEvents)
    .toEqual([
      'build:schema/worker started: migrate',
      'build:schema/worker asked: Which table?',
      'build:schema/worker finished: Migrated it',
    ]);
  expect(await listEvents('--host', 'local')).toEqual([
    'schema task_done: migrate',
    'schema/worker kept: 1 file as edits',
  ]);
  expect(await listEvents('--host', 'local', '--since', '2999-01-01')).toEqual([]);
});
