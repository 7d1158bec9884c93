import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { startSshd } from '../../support/sshd.ts';
import { Tmux } from '../../support/tmux.ts';

const buildOscCommand = (body: string) => `printf '\\033]%s\\033\\\\' '${body}'`;

test('legacy status sequences also create inbox items', async () => {
  const host = new TestHost();
  const scripts = {
    osc9: buildOscCommand('9;Build finished'),
    osc777: buildOscCommand('777;notify;make;all done'),
    osc99: `${buildOscCommand('99;i=1:d=0;Deploy')}; ${buildOscCommand('99;i=1:p=body:e=1;bGl2ZQ==')}`,
    bell: `printf '\\a'`,
    failed: `${buildOscCommand('9;4;1;30')}; ${buildOscCommand('9;4;2')}`,
    shell: ['133;A', '133;C', '133;D;2', '133;A'].map(buildOscCommand).join(';'),
    vscode: ['633;A', '633;E;npm test', '633;C', '633;D;0', '633;A'].map(buildOscCommand).join(';'),
    progress: buildOscCommand('9;4;1;40'),
  };
  for (const [name, script] of Object.entries(scripts)) await host.startPane(name, `${script}; exec cat`);
  await host.runOrThrow('wait', 'progress', '--until', 'working');
  const { items } = await host.waitForInbox((inbox) => inbox.items.length === 7);
  expect(Object.fromEntries(items.map(({ pane, state, message }) => [pane, `${state}: ${message}`]))).toEqual({
    osc9: 'alert: Build finished',
    osc777: 'alert: make: all done',
    osc99: 'alert: Deploy: live',
    bell: 'alert: rang the bell',
    failed: 'error: null',
    shell: 'error: a command exited with code 2',
    vscode: 'done: npm test exited with code 0',
  });
  expect(await host.getPane('progress')).toMatchObject({ state: 'working', progress: 40, source: 'sequence' });
});

test('a blocked child record creates an inbox item, and a finished child does not finish its parent', async () => {
  const host = new TestHost();
  const script = [
    'fleet report working --app deploy --progress 10',
    'fleet report done --id db',
    'fleet report blocked --id web/eu --kind question --message "Which region?"',
    'read; fleet report clear --id web; exec cat',
  ];
  await host.startPane('tree', script.join('\n'));
  await host.runOrThrow('wait', 'tree', '--until', 'blocked');
  expect(await host.listInboxItems()).toMatchObject([{ state: 'blocked', kind: 'question', message: 'Which region?' }]);
  await host.runOrThrow('send', 'tree', 'eu');
  await host.runOrThrow('wait', 'tree', '--until', 'working');
  expect(await host.listInboxItems()).toEqual([]);
  expect((await host.getPane('tree')).records).toEqual([
    { id: '', state: 'working', app: 'deploy', progress: 10 },
    { id: 'db', state: 'done', app: 'deploy' },
  ]);
});

test('a program that exits under a plain shell is no longer blocked, and a report typed at the prompt persists', async () => {
  const host = new TestHost();
  await host.runOrThrow('run', '--name', 'sh', '--', 'bash', '--norc');
  host.writeFile('bin/asker', `#!/bin/bash\n${buildOscCommand('7501;state=blocked')}; read\n`, 0o755);
  await host.runOrThrow('send', 'sh', 'asker');
  await host.runOrThrow('wait', 'sh', '--until', 'blocked');
  await host.runOrThrow('send', 'sh', '\x03', '--no-enter');
  await host.waitForInbox(({ items }) => items.length === 0);

  await host.runOrThrow(
    'send',
    'sh',
    'fleet report working; for n in 1 2 3 4 5 6 7 8; do fleet whoami; done; echo "at $n"',
  );
  await host.waitForText('sh', 'at 8');
  expect((await host.getPane('sh')).state).toBe('working');
});

test('outside fleet, `report` writes the sequence to the terminal, so it works through a nested ssh', async () => {
  const host = new TestHost();
  const remoteHost = new TestHost();
  const sshd = await startSshd({ dir: remoteHost.root, alias: 'far', env: remoteHost.env });
  const remote = 'fleet report blocked --kind auth --message "Token?" > /dev/null; cat';
  await host.runOrThrow('run', '--name', 'nested', '--', 'ssh', '-F', sshd.sshConfig, '-tt', 'far', remote);
  await host.runOrThrow('wait', 'nested', '--until', 'blocked');
  expect(await host.listInboxItems()).toMatchObject([{ pane: 'nested', kind: 'auth', message: 'Token?' }]);
  expect((await remoteHost.getDaemonStatus()).running).toBe(false);
});

test('a working pane without output has an alert until its output resumes', async () => {
  const host = new TestHost();
  host.writeConfig('[alerts]\nsilent_after = "200ms"\n');
  await host.startPane('idle', 'fleet report idle; exec cat');
  await host.startPane('quiet', 'fleet report working; read; yes | while read; do echo tick; done');
  const { items } = await host.waitForInbox((inbox) => inbox.items.length > 0);
  expect(items).toMatchObject([
    { pane: 'quiet', state: 'alert', kind: 'silent', message: 'working, but silent for 200ms' },
  ]);
  await host.runOrThrow('send', 'quiet', 'go');
  await host.waitForInbox((inbox) => inbox.items.length === 0);
});

test("control characters in a program's message are displayed as text", async () => {
  const host = new TestHost();
  const body = Buffer.from('a\x1b[31m\x1b]0;owned\x07\u202eb\nc').toString('base64');
  await host.startPane('rude', `${buildOscCommand(`99;e=1;${body}`)}; exec cat`);
  await host.waitForInbox(({ items }) => items.length > 0);
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet inbox');
  expect(await terminal.waitForScreen('fleet ack')).toContain('a�[31m�]0;owned��b c');
  expect(await terminal.runCommand('display', '-p', '#{pane_title}')).not.toContain('owned');
});
