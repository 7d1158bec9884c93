import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { crashDaemon, crashKeeper } from '../../support/processes.ts';
import { Tmux } from '../../support/tmux.ts';
import { findClientPid, MODES, SIZE } from './fixture.ts';

const CHANGE_MODES_SCRIPT = String.raw`printf '\e[?1049h\e[?1003;1006;1004;2004;1h\e=\e[>7u\e[>4;2m\e[5 q\e[?25;7l\e[4h\e[2;9r\e[?6h'
  printf '\e]2;theirs\a\e[41mready\e(0'; read`;

const createSignalSender = (name) => async (terminal) => void process.kill(await findClientPid(terminal), name);

const EXIT_CAUSES = {
  'a detach': (terminal) => terminal.pressKeys('C-\\', 'd'),
  "the pane's exit": (terminal) => terminal.pressKeys('Enter'),
  SIGTERM: createSignalSender('SIGTERM'),
  SIGHUP: createSignalSender('SIGHUP'),
  SIGINT: createSignalSender('SIGINT'),
  SIGQUIT: createSignalSender('SIGQUIT'),
  'the death of the daemon and its keeper': (_, host) => crashKeeper(host),
};

async function createRestoreCheck(host) {
  const terminal = await Tmux.open(host, SIZE);
  const waitForOutput = await terminal.startRecording();
  const tty = await terminal.expandFormat('#{pane_tty}');
  const readTerminalState = async () => [
    await terminal.expandFormat(`#T ${MODES}`),
    await host.exec(['stty', '-F', tty, '-g']),
  ];
  await terminal.runCommand('select-pane', '-T', 'mine');
  // Uses a loop in sh, because bash's prompt would reset the terminal modes.
  await terminal.enterLine(`sh -c 'echo "at $((n=0))"; while read p; do fleet attach $p; echo "at $((n+=1))"; done'`);
  await terminal.waitForScreen('at 0');
  const initialState = await readTerminalState();
  let count = 0;
  return async (address, causeExit) => {
    await terminal.enterLine(address);
    await terminal.waitForScreen(
      async (screen) => screen.includes('ready') && (await terminal.expandFormat('#{alternate_on}')) === '1',
    );
    await causeExit(terminal, host);
    await terminal.waitForScreen(`at ${++count}`);
    expect(await readTerminalState()).toEqual(initialState);
    expect(await terminal.runCommand('capture-pane', '-p', '-e')).toMatch(
      new RegExp(`^(\x1b\\[\\d+m)*at ${count}$`, 'm'),
    );
    // tmux has no format variable for these modes, so the raw output is checked.
    const sent = await waitForOutput(`at ${count}`);
    const findLastMatch = (pattern) => sent.match(pattern).at(-1);
    const modes = [/\[\?1004[hl]/g, /\[\?2004[hl]/g, /\[=\d+;1u/g, /\[>4[;\d]*m/g, /\[\d q/g];
    expect(modes.map(findLastMatch)).toEqual(['[?1004l', '[?2004l', '[=0;1u', '[>4m', '[0 q']);
  };
}

test.each(Object.entries(EXIT_CAUSES))('the terminal state is restored after %s', async (_, causeExit) => {
  const host = new TestHost();
  await host.startPane('p', CHANGE_MODES_SCRIPT);
  const expectRestoredAfter = await createRestoreCheck(host);
  await expectRestoredAfter('p', causeExit);
});

test('the terminal state is restored after a detach while the link is down', async () => {
  const [host, build] = [new TestHost(), new TestHost()];
  const route = host.writeFile('bin/route', `#!/bin/sh\nexec ${build.via} "$@"\n`, 0o755);
  await host.runOrThrow('host', 'add', 'build', '--via', 'route');
  await build.startPane('p', CHANGE_MODES_SCRIPT);
  const expectRestoredAfter = await createRestoreCheck(host);
  await expectRestoredAfter('build:p', async (terminal) => {
    await host.exec(['rm', route]);
    await crashDaemon(build);
    await terminal.waitForScreen('Reconnecting to build:p');
    await terminal.pressKeys('C-\\', 'd');
  });
  // Waits for the daemon to restart, so that the teardown can stop it.
  await build.runOrThrow('whoami');
});
