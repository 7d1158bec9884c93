// Output behavior that is common to all commands.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DIST, TestHost } from '../support/test-host.ts';
import { runWhileStopped } from '../support/processes.ts';
import { Tmux } from '../support/tmux.ts';

const PANE = 'migrate-the-database';
const REQUEST_MESSAGE = 'run npm run db:migrate -- --env staging';

async function createHostWithBlockedPane(): Promise<TestHost> {
  const host = new TestHost();
  host.writeConfig('name = "laptop"\n');
  await host.startPane(PANE, `fleet report blocked --kind permission --message "${REQUEST_MESSAGE}"; exec cat`);
  await host.runOrThrow('wait', PANE);
  return host;
}

test('a mistyped command gets a suggestion', async () => {
  const host = await createHostWithBlockedPane();
  await host.runOrThrow('run', '--name', 'web', '--', 'cat');
  const mistakes = {
    inbx: '`fleet inbox`?',
    logs: '`fleet peek`?',
    restart: '`fleet daemon restart`?',
    'host list': '`fleet host ls`?',
    'help task ad': '`fleet task add`?',
    'ls --jsn': '--json?',
    'dashboard --host laptop': 'It shows every host',
    'demo --host laptop': '`fleet demo` takes no --host',
    'peek web --lines many': '--lines cannot be "many"',
    compare: '`fleet compare fix-flaky-test`',
    'run node --version': 'Put `--` before a command',
    'send web two words': 'in quotes',
    'peek wbe': 'mean web?',
    'ls --host latpop': 'mean laptop?',
    'ack migrate': `mean ${PANE}?`,
    [`answer ${PANE} approve`]: 'is a pane',
  };
  for (const [typed, suggestion] of Object.entries(mistakes)) {
    const { code, stdout, stderr } = await host.runFleet(...typed.split(' '));
    expect([typed, code === 0, stdout, stderr]).toEqual([typed, false, '', expect.stringContaining(suggestion)]);
  }
  expect(await host.runOrThrow('help', 'host', 'add')).toContain('Usage: fleet host add');
});

test('help, tables and hints fit 60 columns, and NO_COLOR removes all color sequences', async () => {
  const host = await createHostWithBlockedPane();
  const terminal = await Tmux.open(host, { cols: 60, rows: 250 });
  const commands = ['--help', 'inbox', 'ls', 'status', 'ls --host latpop'].map((args) => `fleet ${args}`).join('; ');
  const captureColorCodes = async (setting: string): Promise<string[]> => {
    await terminal.enterLine(`${setting}; clear; ${commands}; echo "${setting}: $?"`);
    await terminal.waitForScreen(`${setting}: 1`);
    // oxlint-disable-next-line no-control-regex
    return (await terminal.runCommand('capture-pane', '-p', '-e')).match(/\x1b\[[\d;]*m/g) ?? [];
  };
  expect(await captureColorCodes('unset NO_COLOR')).toContain('\x1b[33m');
  expect(await captureColorCodes('export NO_COLOR=1')).toEqual([]);
  const joined = (await terminal.runCommand('capture-pane', '-p', '-J')).split('\n').map((line) => line.trimEnd());
  expect(joined.filter((line) => line.length > 60)).toEqual([]);
  expect(joined.filter((line) => line.endsWith(REQUEST_MESSAGE))).toHaveLength(2);
});

test('a long wait shows a progress line, which is erased before a pane or a result is drawn', async () => {
  const host = new TestHost();
  await host.startPane('slow', 'echo ready; read line; fleet report done; exec cat');
  const terminal = await Tmux.open(host);
  await terminal.enterLine('clear; fleet wait slow');
  await terminal.waitForScreen(/waiting for slow \(\d+s\)/);
  await host.runOrThrow('send', 'slow', 'go');
  expect(await terminal.waitForScreen('slow: done')).not.toContain('waiting');

  await runWhileStopped((await host.getDaemonStatus()).pid, async () => {
    await terminal.enterLine('clear; fleet attach slow');
    await terminal.waitForScreen(/waiting for an answer \(\d+s\)/);
  });
  await terminal.waitForScreen('ready');
  await terminal.enterLine('typed');
  expect(await terminal.waitForScreen(/typed\ntyped/)).not.toContain('waiting');
});

test('a closed pipe is not an error, and does not change the exit code', async () => {
  const host = await createHostWithBlockedPane();
  const cases = { '--help': 0, ls: 0, 'inbox --watch --json': 0, 'status --watch': 0, 'completion zsh': 0, inbx: 2 };
  for (const [args, expected] of Object.entries(cases)) {
    const child = host.spawn(['fleet', ...args.split(' ')]);
    child.stdout.destroy();
    child.stderr.destroy();
    expect([args, await new Promise((resolve) => child.on('exit', resolve))]).toEqual([args, expected]);
  }
});

test('the dashboard does not open in a pane, where its requests would be denied', async () => {
  expect(await new TestHost().runInPane('inside', 'fleet; echo "exit $?"')).toMatch(
    /this is the pane inside[^]*exit 4/,
  );
});

test('the bundles that every command loads do not contain zod, which would slow startup', () => {
  const containsZod = (bundle: string) => readFileSync(join(DIST, bundle), 'utf8').includes('ZodError');
  expect(['fleet.cjs', 'quick.js', 'cli.js', 'daemon.cjs'].filter(containsZod)).toEqual(['daemon.cjs']);
});
