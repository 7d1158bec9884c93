import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

const REPORT_BLOCKED = 'fleet report blocked --kind permission --message "rm -rf build?"';

async function startPaneInState(host: TestHost, name: string, state: string) {
  await host.startPane(name, `fleet report ${state} --message "${name}"; exec cat`);
  await host.runOrThrow('wait', name, '--until', state);
}

async function waitForBlockedItem(host: TestHost, excludedId?: string) {
  const isMatch = ({ state, id }: { state: string; id: string }) => state === 'blocked' && id !== excludedId;
  return (await host.waitForInbox(({ items }) => items.some(isMatch))).items.find(isMatch)!.id;
}

test('the inbox is sorted by urgency, and items are removed by ack or when the pane is no longer blocked', async () => {
  const host = new TestHost();
  for (const [name, state] of Object.entries({ a: 'done', b: 'error', c: 'blocked', d: 'working', e: 'blocked' })) {
    await startPaneInState(host, name, state);
  }
  const items = await host.listInboxItems();
  expect(items.map(({ pane }) => pane)).toEqual(['c', 'e', 'b', 'a']);
  expect(items[0]).toMatchObject({
    id: expect.stringMatching(/^\w{5}$/),
    since: expect.stringMatching(/^\d{4}-.*Z$/),
    stale: false,
    choices: [],
  });
  expect(await host.runOrThrow('inbox', '--count')).toBe('4\n');

  expect(await host.runOrThrow('ack', items[3]!.id, 'b', 'c')).toContain('c: still blocked');
  await host.runOrThrow('report', 'working', '--pane', 'c');
  expect((await host.listInboxItems()).map(({ pane }) => pane)).toEqual(['e']);
  expect(await host.runFleet('ack', items[3]!.id)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not in the inbox'),
  });
});

test('a result survives a clear, an exit and a restart, until a viewer attaches', async () => {
  const host = new TestHost();
  await host.runInPane('job', 'fleet report done --message "12 files"; fleet report clear');
  const items = await host.listInboxItems();
  await host.runOrThrow('daemon', 'restart');
  expect(await host.listInboxItems()).toEqual(items);
  expect(items).toMatchObject([{ state: 'done', message: '12 files' }]);

  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet attach job');
  await terminal.waitForScreen('exited with code 0');
  expect(await host.listInboxItems()).toEqual([]);
});

test('a snoozed item is hidden, also after a restart, until the snooze expires; a new item is not hidden', async () => {
  const host = new TestHost();
  await startPaneInState(host, 'a', 'blocked');
  const [item] = await host.listInboxItems();
  await host.runOrThrow('snooze', item!.id, '30m');
  await host.runOrThrow('daemon', 'restart');
  expect(await host.runJson('inbox')).toMatchObject({ items: [], snoozed: 1 });
  await host.runOrThrow('snooze', item!.id, '300ms');
  expect((await host.waitForInbox(({ items }) => items.length > 0)).items).toEqual([item]);

  await host.runOrThrow('snooze', item!.id, '30m');
  await host.runOrThrow('report', 'blocked', '--pane', 'a', '--message', 'something else');
  expect(await host.listInboxItems()).toMatchObject([{ message: 'something else' }]);
});

test('approve and deny type the configured keys, also on another host, and text is typed unchanged', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  const script = 'for n in 0 1 2 3; do fleet report blocked --message $n; read -r line; echo "got [$line]"; done';
  build.writeConfig(
    `[agents.mine]\ncommand = ${JSON.stringify(['sh', '-c', script])}\napprove_keys = "y\\r"\ndeny_keys = "n\\r"\n`,
  );
  await laptop.runOrThrow('run', '--host', 'build', '--name', 'mine', '--agent', 'mine', 'go');
  for (const [n, answer] of [['approve'], ['deny'], ['$(later) 好'], ['--text', 'approve']].entries()) {
    // Matches by message, because a prompt that closes slowly also gets a new id.
    const { items } = await laptop.waitForInbox((inbox) => inbox.items[0]?.message === `${n}`);
    await laptop.runOrThrow('answer', items[0]!.id, ...answer);
  }
  const text = await laptop.waitForText('mine', '[approve]');
  expect(text.match(/got .*/g)).toEqual(['got [y]', 'got [n]', 'got [$(later) 好]', 'got [approve]']);
});

test('a program without configured keys cannot be approved', async () => {
  const host = new TestHost();
  await startPaneInState(host, 'plain', 'blocked');
  const result = await host.runFleet('answer', await waitForBlockedItem(host), 'approve');
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('approve_keys') });
  expect(await host.runOrThrow('peek', 'plain')).toBe('');
});

test.each([
  ['reports work in between', 'fleet report working;'],
  ['reports nothing in between', ''],
])('an answer never reaches a later identical prompt, from a program that %s', async (_, between) => {
  const host = new TestHost();
  await host.startPane(
    'twins',
    `while ${REPORT_BLOCKED}; echo asking; read -r line; do echo "got [$line]"; ${between} done`,
  );
  const first = await waitForBlockedItem(host);
  await host.runOrThrow('send', 'twins', 'by hand');
  await host.waitForText('twins', /asking[^]*asking/);
  expect(await host.runFleet('answer', first, 'late')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('moved on'),
  });

  const second = await waitForBlockedItem(host, first);
  const results = await Promise.all([1, 2, 3, 4].map((n) => host.runFleet('answer', second, `racer${n}`)));
  expect(results.filter(({ code }) => code === 0)).toHaveLength(1);
  expect(results.filter(({ code }) => code === 1)).toHaveLength(3);
  await host.runOrThrow('send', 'twins', 'last');
  const winner = results.findIndex(({ code }) => code === 0) + 1;
  expect((await host.waitForText('twins', '[last]')).match(/got .*/g)).toEqual([
    'got [by hand]',
    `got [racer${winner}]`,
    'got [last]',
  ]);
});

test('an answer never reaches a shell, after its program has exited or while it is suspended', async () => {
  const host = new TestHost();
  await host.runOrThrow('run', '--name', 'sh', '--', 'bash', '--norc');
  const buildReportCommand = (body: string) => `printf '\\033]7501;%s\\007' '${body}'`;
  host.writeFile(
    'bin/leaves',
    `#!/bin/bash\n${buildReportCommand('state=done:app=claude-code')}; ${buildReportCommand('state=clear')}\n`,
    0o755,
  );
  host.writeFile('bin/asks', `#!/bin/bash\n${buildReportCommand('state=blocked')}; read\n`, 0o755);
  await host.runOrThrow('send', 'sh', 'leaves; asks');
  const id = await waitForBlockedItem(host);
  await host.runOrThrow('send', 'sh', '\x1a', '--no-enter');
  await host.waitForText('sh', 'Stopped');
  const { items } = await host.waitForInbox((inbox) => inbox.items[0]?.id !== id);
  expect(items.map(({ state }) => state)).toEqual(['blocked', 'done']);
  for (const item of items) expect(await host.runFleet('answer', item.id, 'echo oops')).toMatchObject({ code: 1 });
  expect(await host.runOrThrow('peek', 'sh')).not.toContain('oops');
  expect(await host.listInboxItems()).toEqual(items);
});

test('a follow-up for a configured agent waits for its dialog and turn to end, also across a restart, and arrives once', async () => {
  const host = new TestHost();
  const turns = 'while read -r line; do fleet report working; echo "prompt [$line]"; fleet report done; done';
  host.configureScriptAgents({
    mine: `${REPORT_BLOCKED}; read -r line; echo "dialog [$line]"; fleet report done; ${turns}`,
  });
  await host.runOrThrow('run', '--name', 'mine', '--agent', 'mine', 'go');
  const id = await waitForBlockedItem(host);
  for (const text of ['one', 'two']) expect(await host.runOrThrow('send', 'mine', text)).toContain('queued');
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('answer', id, 'no');
  const printed = await host.waitForText('mine', '[two]');
  expect(printed.match(/\w+ \[.*/g)).toEqual(['dialog [no]', 'prompt [one]', 'prompt [two]']);
});

test('notify.command receives each new item of any host as JSON, once for a flapping pane, and not again after a restart', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  const log = laptop.writeFile('home/notified', '');
  laptop.writeConfig(`[notify]\ncommand = "cat >> ~/notified"\n`);
  const notified = createInterface(laptop.spawn(['tail', '-f', '-n', '+1', log]).stdout)[Symbol.asyncIterator]();
  const readNextNotification = async () => JSON.parse((await notified.next()).value as string) as object;

  await startPaneInState(build, 'flapper', 'blocked');
  expect(await readNextNotification()).toMatchObject({
    host: 'build',
    pane: 'flapper',
    state: 'blocked',
    message: 'flapper',
  });
  for (let flap = 0; flap < 5; flap++) {
    for (const state of ['working', 'blocked']) await build.runOrThrow('report', state, '--pane', 'flapper');
  }
  await build.runOrThrow('report', 'working', '--pane', 'flapper');
  await startPaneInState(laptop, 'first', 'done');
  expect(await readNextNotification()).toMatchObject({ pane: 'first' });
  await laptop.runOrThrow('daemon', 'restart');
  await startPaneInState(laptop, 'second', 'error');
  expect(await readNextNotification()).toMatchObject({ pane: 'second' });
  expect(readFileSync(log, 'utf8').trim().split('\n')).toHaveLength(3);
});

test('--watch redraws in place, and raises a terminal notification', async () => {
  const host = new TestHost();
  const terminal = await Tmux.open(host);
  const waitForOutput = await terminal.startRecording();
  await terminal.enterLine('fleet inbox --watch');
  await terminal.waitForScreen('Nothing needs you.');
  await startPaneInState(host, 'deploy', 'blocked');
  expect(await terminal.waitForScreen(/deploy +blocked/)).not.toContain('Nothing needs you.');

  await waitForOutput('\x1b]9;fleet: deploy blocked: deploy\x1b\\\x07');
  await host.runOrThrow('report', 'working', '--pane', 'deploy');
  expect(await terminal.waitForScreen('Nothing needs you.')).not.toContain('deploy');
});
