import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { installRealAgents, startTestModel } from '../support/real-agents.ts';
import { startSshd } from '../support/sshd.ts';
import { Tmux } from '../support/tmux.ts';

test('fan, inbox, attach, compare and diff, with the real agents and a second host behind sshd', async () => {
  const model = await startTestModel();
  const laptop = new TestHost();
  const repository = laptop.createRepository({ 'flaky.txt': 'racy\n' });
  installRealAgents(laptop, model, [repository]);
  const build = new TestHost();
  const remoteDirectory = build.createRepository({ 'CHANGELOG.md': '' }, 'src/app');
  installRealAgents(build, model, [remoteDirectory]);
  const sshd = await startSshd({ dir: build.root, alias: 'build', env: build.env });

  await laptop.runOrThrow('host', 'add', 'build', '--ssh-config', sshd.sshConfig);
  // Each agent writes the name of its own directory, so the three results differ.
  const prompt = 'fix flaky test ESCALATE<<pwd | sed s,.*/,, | tee flaky.txt>>';
  const fan = await laptop.runJson('fan', prompt, '--agents', 'claude,codex,gemini', '--name', 'fix-flaky-test');
  const remotePrompt = 'update the changelog RUN<<touch updated>>';
  const address = await laptop.runOrThrow(
    'run',
    '--host',
    'build',
    '--cwd',
    'src/app',
    '--agent',
    'claude',
    remotePrompt,
  );
  expect(address).toMatch(/^build:update-the-changelog/);

  const blocked = await laptop.waitForInbox(({ items }) => items.filter((item) => item.message).length === 4);
  const itemsByAddress = Object.fromEntries(
    blocked.items.map((item) => [item.address, [item.state, item.kind, item.message]]),
  );
  const matchApproval = (command: string) => ['blocked', 'permission', expect.stringContaining(command)];
  expect(itemsByAddress).toEqual({
    'fix-flaky-test/claude': matchApproval('tee flaky.txt'),
    'fix-flaky-test/codex': matchApproval('tee flaky.txt'),
    'fix-flaky-test/gemini': matchApproval('tee flaky.txt'),
    [address.trim()]: matchApproval('touch updated'),
  });
  expect(await laptop.runOrThrow('inbox')).toMatch(
    /build +update-the-changelog\S* +blocked \(permission\) +\d+s +approve Bash: touch/,
  );

  const terminal = await Tmux.open(laptop);
  const approveInTerminal = async (target: string, expectedText: RegExp) => {
    await terminal.enterLine(`clear; fleet attach ${target}`);
    await terminal.waitForScreen(expectedText);
    await terminal.pressKeys('1');
    await terminal.waitForScreen('Mock turn complete.');
    await terminal.pressKeys('C-\\', 'd');
    await terminal.waitForScreen(/detached from.*\n\$/);
  };
  await approveInTerminal('--host build', /touch updated[^]*1\. Yes/);
  expect(existsSync(join(remoteDirectory, 'updated'))).toBe(true);
  for (const agent of ['claude', 'codex', 'gemini'])
    await approveInTerminal(`fix-flaky-test/${agent}`, /1\. (Yes|Allow)/);
  await laptop.runOrThrow('wait', 'fix-flaky-test', address.trim(), '--until', 'done');

  const { attempts } = await laptop.runJson('compare', 'fix-flaky-test');
  expect(attempts).toMatchObject(
    ['claude', 'codex', 'gemini'].map((agent) => ({
      agent,
      state: 'done',
      files: ['flaky.txt'],
      added: 1,
      removed: 1,
    })),
  );
  const [claude, codex] = fan.attempts.map(({ worktree }) => basename(worktree));
  expect(await laptop.runOrThrow('diff', 'fix-flaky-test/claude', 'fix-flaky-test/codex')).toContain(
    `-${claude}\n+${codex}\n`,
  );
  expect(readFileSync(join(repository, 'flaky.txt'), 'utf8')).toBe('racy\n');
  expect(laptop.runGit('status', '--porcelain')).toBe('');
});
