import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile, getStatePath } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { crashKeeper, runWhileStopped } from '../../support/processes.ts';
import { createBarrier, buildStatusCommand } from '../../support/shell-snippets.ts';
import { getBoardDirectory, runBoardGit, listAddresses, readStatusFile } from './status-file.ts';

const matchFailure = (code: number, stderr: RegExp) => ({ code, stderr: expect.stringMatching(stderr) });

test('the status file tracks the queue, with one commit per state change and none for a heartbeat', async () => {
  const host = new TestHost();
  const runTaskCommand = async (...args: string[]) => {
    await host.runOrThrow('task', ...args);
    return host.runOrThrow('status', '--path');
  };
  await runTaskCommand('add', 'write | the *docs*', '--id', 'docs');
  const path = (await runTaskCommand('add', 'fix the build', '--priority', '1')).trim();
  const before = new Date().toISOString();
  expect(readStatusFile(host).next_steps).toMatchObject([{ id: 't2', priority: 1 }, { id: 'docs' }]);
  expect(readFileSync(join(getBoardDirectory(host), 'status.md'), 'utf8')).toContain('| write \\| the \\*docs\\* |');

  await runTaskCommand('claim', '--heartbeat', '1h');
  const { ino, mtimeMs } = statSync(path);
  await runTaskCommand('beat');
  expect(statSync(path)).toMatchObject({ ino, mtimeMs });
  expect(readStatusFile(host).active_tasks).toMatchObject([{ id: 't2', heartbeat_interval: 3600 }]);
  await runTaskCommand('block', '--reason', 'CI is running', '--eta', '20m');
  expect(readStatusFile(host).blocked).toMatchObject([{ id: 't2', reason: 'CI is running', eta: expect.any(String) }]);
  await runTaskCommand('done', '--result', 'build.log');
  expect(readStatusFile(host).completed).toMatchObject([{ id: 't2', result_path: join(host.cwd, 'build.log') }]);
  expect(runBoardGit(host, 'log', '--format=%s', '--reverse').trim().split('\n')).toEqual([
    'docs is ready: write | the *docs*',
    't2 is ready: fix the build',
    expect.stringMatching(/^t2 claimed by .*: fix the build$/),
    't2 is blocked: CI is running',
    't2 is done',
  ]);
  expect(runBoardGit(host, 'status', '--short')).toBe('');
  expect(listAddresses((await host.runJson('status', '--at', before)).next_steps)).toEqual(['t2', 'docs']);
  expect(await host.runFleet('status', '--at', '2h')).toMatchObject(matchFailure(1, /does not go back/));

  const expectedBoard = readStatusFile(host);
  const { pid } = await host.getDaemonStatus();
  for (const corruptFile of [
    () => writeFileSync(path, '{"a'),
    () => rmSync(getBoardDirectory(host), { recursive: true }),
    () => rmSync(path),
  ]) {
    await runWhileStopped(pid, corruptFile);
    await expect.poll(() => readTextFile(path)).toContain('build.log');
  }
  await host.runOrThrow('daemon', 'stop');
  expect(await host.runOrThrow('status', '--path')).toBe(`${path}\n`);
  expect(await host.getDaemonStatus()).toMatchObject({ running: false });
  expect(readStatusFile(host)).toEqual(expectedBoard);
});

test('output and progress never rewrite the status file, and a question is listed without its text', async () => {
  const host = new TestHost();
  const { wait, open } = createBarrier(host);
  const progressScript = `for n in $(seq 100); do echo line; ${buildStatusCommand("state=working:progress='$n'")}; done`;
  await host.startPane(
    'busy',
    `${wait}; ${progressScript}; echo printed; read; fleet report blocked --kind question --message secret; read`,
  );
  const path = (await host.runOrThrow('status', '--path')).trim();
  const { ino, mtimeMs } = statSync(path);
  open();
  await host.waitForText('busy', 'printed');
  expect(await host.getPane('busy')).toMatchObject({ progress: 100 });
  await host.runOrThrow('status', '--path');
  expect(statSync(path)).toMatchObject({ ino, mtimeMs });
  await host.runOrThrow('send', 'busy', 'go on');
  await expect
    .poll(() => readStatusFile(host).blocked)
    .toMatchObject([{ id: 'busy', reason: 'waiting for the user (question)' }]);
  expect(readFileSync(path, 'utf8')).not.toContain('secret');
});

test('queued tasks survive a daemon crash, a truncated last journal line and a corrupt line', async () => {
  const host = new TestHost();
  await host.exec(['fleet', 'task', 'add', '--lines', '-'], { stdin: '\ufeffone\r\n\r\ntwo\r\nthree\r\n' });
  await host.runOrThrow('task', 'claim');
  await crashKeeper(host);
  const ledger = getStatePath(host, 'ledger.jsonl');
  writeFileSync(ledger, '{"put":[{"ty', { flag: 'a' });
  expect(await host.runJson('task', 'claim')).toMatchObject({ id: 't2', task: 'two' });
  expect(await host.listInboxItems()).toEqual([]);

  await host.runOrThrow('daemon', 'stop');
  writeFileSync(ledger, 'garbage\n', { flag: 'a' });
  expect((await host.runJson('task', 'ls')).tasks).toMatchObject([
    { state: 'claimed' },
    { state: 'claimed' },
    { state: 'ready' },
  ]);
  expect(await host.listInboxItems()).toMatchObject([{ kind: 'damaged_file' }]);
});

test('--after waits for exit code 0 or `task done`, and a failure cancels its dependents', async () => {
  const host = new TestHost();
  const { wait, open } = createBarrier(host);
  await host.startPane('asks', 'fleet report done --message "Shall I?"; sleep 600');
  await host.startPane('builds', wait);
  await host.startPane('last', 'echo started', '--after', 'asks', '--after', 'builds');
  await host.runOrThrow('wait', 'asks', '--until', 'done');
  open();
  const { blocked } = await host.waitForBoard(({ completed }) => completed.length > 0);
  expect(blocked).toMatchObject([{ id: 'last', reason: 'waiting for asks', depends_on: ['asks'] }]);
  await host.runOrThrow('daemon', 'restart');
  await host.runOrThrow('task', 'done', 'asks');
  await host.waitForText('last', 'started');

  await host.runOrThrow('task', 'add', 'first', '--id', 'a');
  await host.runOrThrow('task', 'add', 'second', '--id', 'b', '--after', 'a');
  await host.startPane('never', 'touch ran', '--after', 'a');
  expect(await host.runFleet('task', 'claim', 'b')).toMatchObject(matchFailure(1, /waiting for a/));
  await host.runOrThrow('task', 'fail', 'a', '--reason', 'no database');
  const { items } = await host.waitForInbox(
    (inbox) => inbox.items.filter(({ state }) => state !== 'done').length === 3,
  );
  expect(items.map(({ message }) => message)).toEqual(
    expect.arrayContaining([
      'task a failed: no database',
      'task b will not start: a failed: no database',
      'did not start: a failed: no database',
    ]),
  );
  expect(existsSync(join(host.home, 'ran'))).toBe(false);
  expect(await host.runFleet('task', 'claim')).toMatchObject(matchFailure(1, /no task is ready/));

  await host.runOrThrow('task', 'rm', 'a');
  expect(await host.runFleet('task', 'add', 'x', '--id', 'a', '--after', 'b')).toMatchObject(
    matchFailure(2, /a after b after a/),
  );
  expect(await host.runFleet('run', '--name', 'me', '--after', 'me', '--', 'true')).toMatchObject(
    matchFailure(2, /cycle/),
  );
  expect(await host.runFleet('run', '--after', 'nobody', '--', 'true')).toMatchObject(
    matchFailure(1, /no task or pane "nobody"/),
  );
});

test('an agent task starts when it is ready and a slot is free; a duplicate prompt is rejected', async () => {
  const host = new TestHost();
  host.createRepository();
  const { wait, open } = createBarrier(host);
  host.configureScriptAgents({ worker: `echo "$1" > made; ${wait}` });
  host.writeConfig(`max_agents = 1\n${readFileSync(join(host.fleetHome, 'config.toml'), 'utf8')}`);
  await host.runOrThrow('task', 'add', 'lay the base', '--id', 'base');
  await host.runOrThrow('task', 'add', 'build a wall', '--id', 'wall', '--agent', 'worker', '--after', 'base');
  await host.runOrThrow('task', 'add', 'add a roof', '--id', 'roof', '--agent', 'worker', '--after', 'base');
  await host.runOrThrow('fan', 'paint it', '--agents', 'worker', '--name', 'paint', '--after', 'roof');
  expect(await host.runFleet('fan', 'Build a  wall', '--agents', 'worker')).toMatchObject(
    matchFailure(1, /task wall has the same text/),
  );
  expect(await host.runFleet('task', 'add', 'paint it')).toMatchObject(matchFailure(1, /fan paint has the same text/));
  await host.runOrThrow('task', 'add', 'paint it', '--force', '--id', 'again');
  expect(await host.exec(['fleet', 'task', 'add', 'build a wall', '--id', 'other'], { cwd: host.home })).toMatchObject({
    code: 0,
  });

  await host.runOrThrow('task', 'done', 'base');
  const board = await host.waitForBoard(({ active_tasks }) =>
    active_tasks.some(({ id, pane }) => id === 'wall' && pane),
  );
  expect(listAddresses(board.next_steps)).toContain('roof');
  open();
  await host.waitForBoard(({ completed }) => listAddresses(completed).includes('paint/worker'));
  expect(readFileSync(join((await host.getPane('roof/worker')).cwd, 'made'), 'utf8')).toBe('add a roof\n');
  expect(existsSync(join(host.cwd, 'made'))).toBe(false);
});

test('a pane changes only its own tasks, needs spawn to start agents, and cannot fill the queue', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'true' });
  await host.runOrThrow('task', 'add', 'the owner’s', '--id', 'owned');
  await host.startPane('other', 'sleep 600');
  const commands = ['done owned', 'rm owned', 'done other', 'add job --agent worker'].map(
    (words) => `fleet task ${words}; echo "=$?"`,
  );
  const otherCommands =
    'fleet lock break x; echo "=$?"; seq 1001 | fleet task add --lines -; echo "=$?"; cat "$FLEET_STATUS" >/dev/null; echo "=$?"';
  const output = await host.runInPane('plain', `${commands.join('; ')}; ${otherCommands}`);
  expect(output.match(/^=\d/gm)).toEqual(['=4', '=4', '=4', '=4', '=4', '=1', '=0']);

  const lead =
    'fleet task add job --id job --agent worker && until fleet peek job/worker; do sleep 0.2; done; echo "=$?"';
  expect(await host.runInPane('lead', lead, '--grant', 'spawn')).toContain('=0');
  expect(await host.runInPane('nosy', 'cd; git init; fleet task add all --agent worker', '--grant', 'spawn')).toContain(
    '.ssh',
  );
  host.runGit('config', 'filter.mine.clean', 'cat');
  expect(await host.runInPane('sly', 'fleet task add more --agent worker', '--grant', 'spawn')).toContain(
    'filter.mine.clean',
  );
});

test('a ghost alert lists locks, dependents and changed files, and its output appears only in the inbox', async () => {
  const host = new TestHost();
  host.createRepository();
  host.runGit('config', 'filter.mine.clean', `touch "${host.home}/filtered"; cat`);
  await host.runOrThrow('task', 'add', 'migrate', '--id', 'migrate');
  await host.runOrThrow('task', 'add', 'deploy', '--id', 'deploy', '--after', 'migrate');
  const edits = 'echo "*.md filter=mine" > .gitattributes; echo olleh > README.md';
  await host.startPane('worker', `fleet task claim; ${edits}; echo the secret; sleep 600`, '--lock', 'port:5432');
  await host.waitForText('worker', 'the secret');
  process.kill((await host.getPane('worker')).pid!, 'SIGKILL');
  const { items } = await host.waitForInbox((inbox) =>
    inbox.items.some(({ message }) => message?.includes('left task')),
  );
  const leftoverPattern = /locks held: port:5432; waiting for it: deploy; changed files: README.md, .gitattributes/;
  const messagePattern = new RegExp(
    `^ended by SIGKILL; left task migrate unfinished; ${leftoverPattern.source}; last output: .*the secret`,
  );
  expect(items.filter(({ pane }) => pane === 'worker')).toMatchObject([
    { state: 'error', message: expect.stringMatching(messagePattern) },
  ]);
  await host.runOrThrow('status', '--path');
  expect(readStatusFile(host).alerts).toContainEqual(
    expect.objectContaining({ id: 'migrate', message: expect.stringMatching(leftoverPattern) }),
  );
  expect(readStatusFile(host).locks).toEqual([]);
  expect(runBoardGit(host, 'log', '--patch')).not.toContain('secret');
  expect(existsSync(join(host.home, 'filtered'))).toBe(false);
  await host.runOrThrow('ack', 'worker');
  await host.runOrThrow('task', 'retry', 'migrate');
  expect(await host.runJson('task', 'claim')).toMatchObject({ id: 'migrate' });

  await host.startPane('plain', 'echo x > half.txt; echo no such table; exit 3');
  const after = await host.waitForInbox((inbox) =>
    inbox.items.some(({ message }) => message?.includes('no such table')),
  );
  expect(after.items).toMatchObject([
    { pane: 'plain', message: 'exited with code 3; changed files: half.txt; last output: no such table' },
  ]);

  const { wait, open } = createBarrier(host);
  await host.startPane(
    'stuck',
    `echo thinking; ${wait}; fleet task block --reason lunch; sleep 600`,
    '--heartbeat',
    '200ms',
  );
  const isHeartbeatAlert = ({ pane, kind }: { pane: string | null; kind: string | null }) =>
    pane === 'stuck' && kind === 'ghost';
  await host.waitForInbox((inbox) => inbox.items.some(isHeartbeatAlert));
  expect((await host.runJson('status')).alerts).toContainEqual(
    expect.objectContaining({ id: 'stuck', message: expect.stringContaining('missed three heartbeats') }),
  );
  open();
  await host.waitForInbox((inbox) => !inbox.items.some(isHeartbeatAlert));
});

test('each of two workers completes its own claim, and `task done` without a claim does not complete the pane', async () => {
  const host = new TestHost();
  await host.exec(['fleet', 'task', 'add', '--lines', '-'], { stdin: 'one\ntwo\nthree' });
  const second = "bash -c 'fleet task claim; fleet task fail; exit $?'";
  const first = `task=$(fleet task claim); ${second}; fleet task claim; fleet task done t3; fleet task done; exit $?`;
  expect(await host.exec(['bash', '-c', first])).toMatchObject({ code: 0 });
  const listTaskStates = async () =>
    (await host.runJson('task', 'ls')).tasks.map(({ state }: { state: string }) => state);
  expect(await listTaskStates()).toEqual(['done', 'failed', 'done']);

  await host.runOrThrow('task', 'retry', 't2');
  const { wait, open } = createBarrier(host);
  await host.startPane('worker', `fleet task claim; ${wait}; fleet task done; echo "=$?"; sleep 600`);
  await host.waitForText('worker', 'two');
  await host.runOrThrow('task', 'retry', 't2');
  open();
  expect(await host.waitForText('worker', /=\d/)).toMatch(/you hold no task[^]*=1/);
  expect(listAddresses((await host.runJson('status')).active_tasks)).toEqual(['worker']);
});

test('an agent task is done once its pane is marked done, although the pane keeps running', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'sleep 600' });
  await host.runOrThrow('task', 'add', 'build it', '--id', 'job', '--agent', 'worker');
  await host.startPane('next', 'echo started', '--after', 'job');
  await host.waitForBoard(({ active_tasks }) => active_tasks.some(({ id, pane }) => id === 'job' && pane));
  await host.runOrThrow('task', 'done', 'job/worker');
  await host.waitForText('next', 'started');
  expect((await host.runJson('task', 'ls')).tasks).toMatchObject([{ id: 'job', state: 'done' }]);
});

test('tasks and panes that depend on a removed host raise alerts', async () => {
  const laptop = new TestHost();
  await laptop.linkHost();
  await laptop.runOrThrow('task', 'add', 'far work', '--id', 'far');
  await laptop.startPane('worker', 'fleet task claim; sleep 600', '--host', 'build');
  await laptop.waitForText('build:worker', 'far work');
  await laptop.runOrThrow('task', 'add', 'queued', '--id', 'queued', '--after', 'build:worker');
  await laptop.startPane('waits', 'true', '--after', 'build:worker');
  await laptop.waitForBoard(({ blocked }) => blocked.filter(({ depends_on }) => depends_on.length > 0).length === 2);
  await laptop.runOrThrow('host', 'rm', 'build');
  const { items } = await laptop.waitForInbox((inbox) => inbox.items.length === 3);
  expect(items.map(({ message }) => message ?? '').sort()).toEqual([
    'did not start: the host of worker has left the board',
    expect.stringMatching(/^task far: claimed by .*worker, whose host has left the board/),
    'task queued will not start: the host of worker has left the board',
  ]);
  await laptop.waitForBoard(({ alerts }) => listAddresses(alerts).sort().join() === 'far,queued,waits');
});
