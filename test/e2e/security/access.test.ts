import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

/** Runs `commands` in one pane, and returns the exit code of each. */
async function collectExitCodes(host: TestHost, commands: string[], ...flags: string[]) {
  const script = commands.map((command) => `${command} >/dev/null 2>&1; echo "exit $?"`).join('\n');
  const codes = (await host.runInPane('tester', script, ...flags)).match(/(?<=^exit )\d+/gm) ?? [];
  return Object.fromEntries(commands.map((command, index) => [command, Number(codes[index])]));
}

async function expectExitCodes(host: TestHost, expected: Record<string, number>, ...flags: string[]) {
  expect(await collectExitCodes(host, Object.keys(expected), ...flags)).toEqual(expected);
}

async function startTargetPane(host: TestHost, name = 'victim') {
  await host.startPane(name, 'fleet report done; exec cat');
  await host.runOrThrow('wait', name);
  return (await host.listInboxItems()).find(({ pane }) => pane === name)!.id;
}

test('a pane can act only on itself, on this host and across a link', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  const item = await startTargetPane(host);
  await startTargetPane(build, 'far');
  await host.runOrThrow('wait', 'build:far');
  const denied = [
    ...['victim', 'build:far'].flatMap((pane) => [
      `send ${pane} hi`,
      `report error --pane ${pane}`,
      `peek ${pane}`,
      `attach ${pane}`,
      `attach ${pane} --read-only`,
      `wait ${pane}`,
      `kill ${pane}`,
      `resume ${pane}`,
      `rm ${pane} --force`,
    ]),
    `ack ${item}`,
    `snooze ${item} 1h`,
    `answer ${item} hi`,
    'send tester hi',
    'run -- true',
    'run --host build -- true',
    'shell',
    'fan x --agents claude',
    'compare x',
    'diff x/y',
    'host add other --via false',
    'host rm build',
    'daemon restart',
    'daemon stop --kill-panes',
  ];
  const allowed = ['report working', 'report working --pane tester', 'peek tester', 'whoami', 'ls', 'inbox'];
  await expectExitCodes(
    host,
    Object.fromEntries([...denied.map((args) => [`fleet ${args}`, 4]), ...allowed.map((args) => [`fleet ${args}`, 0])]),
  );
  for (const name of ['victim', 'far']) {
    expect(await host.getPane(name)).toMatchObject({ state: 'done', alive: true });
    expect(await host.runOrThrow('peek', name)).toBe('');
  }
});

test('the kernel identifies the caller, regardless of its environment, session or parent process', async () => {
  const host = new TestHost();
  await startTargetPane(host);
  const buildWhoamiCommand = (prefix: string) => `${prefix} "$(command -v fleet)" whoami --json`;
  const script = [
    buildWhoamiCommand('FLEET_PANE=victim'),
    buildWhoamiCommand('env -i FLEET_HOME="$FLEET_HOME"'),
    buildWhoamiCommand('setsid -w'),
    // Each of the next two commands waits until its parent has exited.
    `(parent=$BASHPID; sh -c 'while kill -0 "$1" 2>/dev/null; do :; done; fleet whoami --json' sh $parent &) | cat`,
    `(parent=$BASHPID; setsid sh -c 'while kill -0 "$1" 2>/dev/null; do :; done; fleet whoami --json; fleet send victim hi; echo "exit $?"' sh $parent &) | cat`,
    'fleet ls --json | grep -c victim',
  ];
  const output = await host.runInPane('tester', script.join('\n'), '--unconfined');
  const callers = output.match(/^{.*/gm)?.map((line) => JSON.parse(line) as object);
  const tester = { role: 'pane', pane: 'tester', grants: ['scopeSelf'] };
  expect(callers).toMatchObject([tester, tester, tester, tester, { role: 'unknown', pane: null, grants: [] }]);
  expect(output).toMatch(/exit 4\n0\n$/);
  expect(await host.runJson('whoami')).toMatchObject({ role: 'owner', pane: null });
});

test('grants allow exactly the operations and panes that they specify', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  for (const name of ['worker-1', 'other']) await startTargetPane(host, name);
  for (const name of ['worker-2', 'worker-3']) await startTargetPane(build, name);
  await host.runOrThrow('wait', 'build:worker-2', 'build:worker-3');
  await host.startPane('worker-asks', 'fleet report blocked --kind permission; exec cat');
  await host.startPane('worker-strong', 'exec cat', '--grant', 'manage:*');
  await host.runOrThrow('wait', 'worker-asks');
  const grants = ['send:worker-*', 'read:other', 'send:build:worker-2', 'manage:build:worker-3'].flatMap((grant) => [
    '--grant',
    grant,
  ]);
  await expectExitCodes(
    host,
    {
      'fleet send worker-1 hi': 0,
      'fleet peek worker-1': 4,
      'fleet report error --pane worker-1': 4,
      'fleet send worker-asks y': 4,
      'fleet send worker-strong hi': 4,
      'fleet peek other': 0,
      'fleet send other hi': 4,
      'fleet send build:worker-2 hi': 0,
      'fleet send build:worker-3 hi': 4,
      'fleet kill build:worker-3': 0,
    },
    ...grants,
  );
  await build.waitForText('worker-2', 'hi\nhi');
});

test('a pane gains no permission by dialing its own daemon as a link', async () => {
  const host = new TestHost();
  await startTargetPane(host);
  const inner = `FLEET_HOME="$HOME/inner" fleet`;
  const output = await host.runInPane(
    'tester',
    `${inner} host add outer --via "env FLEET_HOME='$FLEET_HOME' sh -c"; echo "exit $?"; ${inner} daemon stop`,
  );
  expect(output).toContain('exit 4');
});

test('the log records denials, and contains no prompt, command, text or output', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ echoes: 'echo "$1"; fleet report done --message "$1"; fleet run -- "$1"; cat' });
  await host.runOrThrow('fan', 'SECRET prompt', '--agents', 'echoes', '--wait');
  await host.waitForText('secret-prompt/echoes', 'lacks the grant spawn');
  await host.runOrThrow('send', 'secret-prompt', 'SECRET text');
  await host.runFleet('run', '--', 'SECRET-program');
  const { log } = await host.getDaemonStatus();
  await host.runOrThrow('daemon', 'restart');
  const text = readdirSync(log)
    .map((file) => readFileSync(join(log, file), 'utf8'))
    .join('');
  expect(text).toMatch(/"method":"run".*"msg":"denied"/);
  expect(text).not.toMatch(/secret/i);
});
