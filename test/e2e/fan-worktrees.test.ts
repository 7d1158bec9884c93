import { execFileSync } from 'node:child_process';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

test('.fleet.toml is confirmed once per content, and its setup runs in each worktree before the agent', async () => {
  const toml =
    '\ufeffsetup = "echo set up on $PORT; cat .env conf/*.local >> ready"\r\n\r\ncopy = ["./.env", "conf/*.local", "absent"]\r\n';
  const host = TestHost.createWithProject(
    { shows: 'cat ../ready; echo "ports $PORT $FLEET_PORTS"' },
    { '.fleet.toml': toml, '.gitignore': '.env\n*.local\nready\nother\n', 'conf/kept': '' },
  );
  for (const file of ['.env', 'conf/a.local', 'other']) host.writeFile(`home/my project/${file}`, `in ${file}\n`);
  host.cwd = join(host.cwd, 'conf');
  const unconfirmed = { code: 2, stderr: expect.stringMatching(/\.fleet\.toml .* is not confirmed\n.*--yes/) };
  expect(await host.runFleet('fan', 'x', '--agents', 'shows')).toMatchObject(unconfirmed);

  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet fan x --agents shows; echo "declined $?"');
  expect(await terminal.waitForScreen('[y/N]')).toMatch(/setup +echo set up on \$PORT;.*\n +copy +\.env, conf/);
  await terminal.enterLine('n');
  await terminal.waitForScreen('declined 2');
  expect(host.runGit('for-each-ref', 'refs/fleet')).toBe('');
  await terminal.enterLine('clear; fleet fan x --agents shows:2; echo "agreed $?"');
  await terminal.waitForScreen(/^(?![^]*declined)[^]*\[y\/N\]/);
  await terminal.enterLine('y');
  expect(await terminal.waitForScreen('agreed 0')).toContain('there is no ignored file absent to copy');

  await host.runOrThrow('wait', 'x', '--until', 'exit');
  const outputPattern = /set up on (\d+)\nin \.env\nin conf\/a\.local\nports \1 \1-(\d+)\n/;
  const [one, two] = await Promise.all(
    ['x/shows', 'x/shows-2'].map(async (pane) => outputPattern.exec(await host.runOrThrow('peek', pane))!),
  );
  expect(Number(one![2]) - Number(one![1])).toBe(9);
  expect(Math.abs(Number(one![1]) - Number(two![1]))).toBeGreaterThan(9);
  const { cwd } = await host.getPane('x/shows');
  expect(existsSync(join(cwd, '../other'))).toBe(false);

  await host.runOrThrow('resume', 'x/shows');
  await host.waitForText('x/shows', new RegExp(`(ports ${one![1]} [^]*){2}`));
  expect(readTextFile(cwd, '../ready')).toBe('in .env\nin conf/a.local\n');

  await host.runOrThrow('fan', 'y', '--agents', 'shows');
  host.writeFile('home/my project/.fleet.toml', 'setup = "echo no network; exit 7"\n');
  expect(await host.runFleet('fan', 'z', '--agents', 'shows')).toMatchObject(unconfirmed);
  await host.runOrThrow('fan', 'old', '--agents', 'shows', '--base', 'HEAD');
  await host.runOrThrow('fan', 'z', '--agents', 'shows', '--yes');
  await host.waitForInbox(({ items }) =>
    items.some(
      ({ pane, state, message }) =>
        pane === 'z/shows' && state === 'error' && message?.includes('set-up command exited with code 7'),
    ),
  );
  expect(await host.runOrThrow('peek', 'z/shows')).toMatch(/no network\n$/);
});

test('--approve passes each agent its own flag, and no flag is passed without it', async () => {
  const host = TestHost.createWithProject({});
  for (const agent of ['claude', 'codex', 'gemini'])
    host.writeFile(`bin/${agent}`, '#!/bin/sh\necho "$@" > args.txt\n', 0o755);
  // Without --no-daemon, the flags of Codex would go to its app server.
  host.writeConfig(
    '[agents.codex]\nargs = ["--no-daemon"]\n' +
      '[agents.careful]\nextends = "codex"\nargs = ["--no-daemon", "-s", "read-only"]\n[agents.mine]\ncommand = ["true"]\n',
  );
  const listApprovalFlags = async (name: string, ...flags: string[]) => {
    const { attempts, notes } = await host.runJson(
      'fan',
      name,
      '--agents',
      'claude,codex,gemini,careful,mine',
      ...flags,
    );
    await host.runOrThrow('wait', name, '--until', 'exit');
    const readFlags = ({ worktree }: { worktree: string }) =>
      readTextFile(worktree, 'args.txt')
        .match(/(--permission-mode|--sandbox|--ask-for-approval|--approval-mode) \S+/g)
        ?.join(' ');
    return [...attempts.slice(0, 4).map(readFlags), ...notes];
  };
  expect(await listApprovalFlags('plain')).toEqual(Array(4).fill(undefined));
  expect(await listApprovalFlags('edits', '--approve', 'edits')).toEqual([
    '--permission-mode acceptEdits',
    '--sandbox workspace-write --ask-for-approval on-request',
    '--approval-mode auto_edit',
    '--ask-for-approval on-request',
    '--approve does not reach mine, which has its own command',
  ]);
  expect(await host.runFleet('fan', 'x', '--agents', 'mine', '--approve', 'some')).toMatchObject({ code: 2 });
});

test('repeating the command completes a fan that a daemon crash interrupted', async () => {
  const host = TestHost.createWithProject(
    { ok: 'cat a z; echo run >> runs' },
    { '.gitattributes': 'z filter=held', a: 'a\n', z: 'z\n' },
  );
  const [fifo, blockMarker] = [join(host.root, 'gate'), join(host.root, 'passes')];
  execFileSync('mkfifo', [fifo]);
  // While `blockMarker` exists, checkouts block halfway. If it is not empty, the first checkout does not block.
  const smudge = host.writeFile(
    'bin/smudge',
    `#!/bin/sh\nif [ -e '${blockMarker}' ] && ! { [ -s '${blockMarker}' ] && mkdir '${blockMarker}.used'; }; then cat '${fifo}'; exit 1; fi; cat\n`,
    0o755,
  );
  host.runGit('config', 'filter.held.smudge', `'${smudge}'`);
  const crashDuringFan = async (args: string[], waitForProgress: () => Promise<unknown>) => {
    const { pid } = await host.getDaemonStatus();
    const fan = host.runFleet('fan', ...args);
    const fifoWriter = await open(fifo, 'w');
    await waitForProgress();
    process.kill(pid!, 'SIGKILL');
    expect((await fan).code).not.toBe(0);
    rmSync(blockMarker);
    await host.waitForInbox(({ items }) =>
      items.some(({ message }) => message?.includes(`${args[0]} was interrupted`)),
    );
    await host.runOrThrow('fan', ...args);
    await fifoWriter.close();
    await host.runOrThrow('wait', args[0]!, '--until', 'exit');
  };
  await host.runOrThrow('ls');

  writeFileSync(blockMarker, '');
  await crashDuringFan(['early', '--agents', 'ok', '--name', 'early'], async () => {});
  writeFileSync(blockMarker, 'one\n');
  await crashDuringFan(['late', '--agents', 'ok:2'], () =>
    host.waitForInbox(({ items }) => items.some(({ pane }) => pane?.startsWith('late/'))),
  );

  const panes = await host.listPanes();
  expect(panes.map(({ name }) => name).sort()).toEqual(['early/ok', 'late/ok', 'late/ok-2']);
  for (const { name, cwd } of panes)
    expect([await host.runOrThrow('peek', name), readTextFile(cwd, 'runs')]).toEqual(['a\nz\n', 'run\n']);
  expect(host.runGit('worktree', 'list').trim().split('\n')).toHaveLength(4);
  expect((await host.listInboxItems()).filter(({ kind }) => kind === 'fan')).toEqual([]);
});
