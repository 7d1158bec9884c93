import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { Tmux } from '../../support/tmux.ts';
import { attachPane, openAttachedTerminal, detachPane } from './fixture.ts';

test('without a pane argument, attach selects the only pane, else the longest-blocked pane, else prompts', async () => {
  const host = new TestHost();
  const startPane = (name) =>
    host.startPane(name, String.raw`echo in-${name}; read; printf '\e]7501;state=blocked\a'; read`);
  await startPane('one');
  const terminal = await openAttachedTerminal(host, '', 'in-one');
  await detachPane(terminal);

  await startPane('two');
  await terminal.enterLine('clear; fleet attach');
  await terminal.waitForScreen('Attach to which? (1-2)');
  await terminal.enterLine('2');
  await terminal.waitForScreen('in-two');
  await terminal.pressKeys('Enter');
  await host.runOrThrow('wait', 'two', '--until', 'blocked');
  await detachPane(terminal);

  await host.runOrThrow('send', 'one', 'go');
  await host.runOrThrow('wait', 'one', '--until', 'blocked');
  await attachPane(terminal, '', 'in-');
  expect(await terminal.captureScreen()).toContain('in-two');
});

test('attaching to a host without panes opens a shell, which is removed when the user exits it', async () => {
  const host = new TestHost();
  const build = await host.linkHost();
  const terminal = await openAttachedTerminal(host, '--host build', /[#$] *$/m);
  await terminal.enterLine('echo "$HOME"; exit');
  expect(await terminal.waitForScreen(/exited with code 0.*\n\$/)).toContain(build.home);
  expect(await build.listPanes()).toEqual([]);
});

test("shell opens in an attempt's worktree", async () => {
  const host = new TestHost();
  host.configureScriptAgents({ mine: 'echo made-by-mine > result' });
  host.createRepository();
  await host.runOrThrow('fan', 'work', '--agents', 'mine', '--name', 'job');
  await host.runOrThrow('wait', 'job', '--until', 'exit');
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet shell job/mine');
  await terminal.waitForScreen('confined');
  await terminal.enterLine('cat result');
  expect(await terminal.waitForScreen('made-by-mine')).toMatch(/made-by-mine$/m);
});

test('a pane cannot attach to itself or run peek --follow on itself', async () => {
  const host = new TestHost();
  const commands = ['attach p', 'attach p --read-only', 'peek p --follow'].map(
    (args) => `fleet ${args}; echo "code $?"`,
  );
  const output = await host.runInPane('p', commands.join('; '));
  expect(output.match(/code \d+/g)).toEqual(['code 4', 'code 4', 'code 4']);
  expect(output).toContain('cannot be shown inside itself');
});
