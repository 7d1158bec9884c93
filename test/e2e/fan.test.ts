import { existsSync, readdirSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

const SAVE_PROMPT = 'printf %s "$1" > prompt.txt';

test('attempts start from the current state of the checkout, in the same subdirectory, and do not modify it', async () => {
  const host = TestHost.createWithProject(
    {
      commits: 'echo mine > new.txt; git add new.txt; git commit -qm Mine new.txt; echo more >> a.txt',
      looks: 'git status --porcelain; git branch --show-current; pwd',
    },
    { 'my src/a.txt': 'one\n', '.gitignore': 'secret\n' },
  );
  host.runGit('switch', '-c', 'feature');
  host.writeFile('home/my project/my src/a.txt', 'one\ntwo\n');
  host.writeFile('home/my project/notes.md', 'draft\n');
  host.writeFile('home/my project/secret', 'key\n');
  const before = host.runGit('status', '--porcelain');
  host.cwd = join(host.cwd, 'my src');

  const started = await host.runOrThrow('fan', 'Fix flaky test!', '--agents', 'looks,commits:2', '--size', '200x20');
  expect(started).toMatch(
    /^fix-flaky-test: 3 attempts from feature \(\w{7}\)\n.*changes: my src\/a.txt\n.*untracked files: notes.md\n/,
  );
  await host.runOrThrow('wait', 'fix-flaky-test', '--until', 'exit');
  const { cwd } = await host.getPane('fix-flaky-test/looks');
  expect(cwd).toMatch(/\/fix-flaky-test\/looks-[\da-f]{8}\/my src$/);
  expect(await host.runOrThrow('peek', 'fix-flaky-test/looks')).toBe(`${before}fleet/fix-flaky-test/looks\n${cwd}\n`);
  expect(existsSync(join(cwd, '../secret'))).toBe(false);

  const changed = {
    state: 'done',
    files: ['my src/a.txt', 'my src/new.txt'],
    added: 2,
    removed: 0,
    verdict: 'unverified',
  };
  expect((await host.runJson('compare', 'fix-flaky-test')).attempts).toMatchObject([
    { name: 'fix-flaky-test/commits', ...changed },
    { name: 'fix-flaky-test/commits-2', ...changed },
    { name: 'fix-flaky-test/looks', files: [], verdict: 'unchanged' },
  ]);
  expect(await host.runOrThrow('diff', 'fix-flaky-test/commits', 'fix-flaky-test/commits-2')).toBe('');
  expect(await host.runOrThrow('diff', 'fix-flaky-test/commits', '--stat')).toContain(
    '2 files changed, 2 insertions(+)',
  );
  expect(host.runGit('status', '--porcelain')).toBe(before);

  expect((await host.exec(['sh', '-c', 'fleet diff fix-flaky-test/commits | git apply'])).code).toBe(0);
  expect(readFileSync(join(host.cwd, 'a.txt'), 'utf8')).toBe('one\ntwo\nmore\n');
});

test("--base excludes the checkout's changes, and --wait prints the comparison", async () => {
  const host = TestHost.createWithProject({ copies: 'cp README.md seen.txt' });
  host.writeFile('home/my project/README.md', 'changed\n');
  const { attempts } = await host.runJson('fan', 'x', '--agents', 'copies:8', '--base', 'HEAD', '--wait');
  expect(
    attempts.map(({ worktree }: { worktree: string }) => readFileSync(join(worktree, 'seen.txt'), 'utf8')),
  ).toEqual(Array(8).fill('hello\n'));
});

test.each([
  `say "hi" and 'bye' \\ $& $(touch pwned) \`touch pwned\``,
  '-rf is\nbroken\n\nagain',
  '修复不稳定的测试',
  '!touch pwned',
  '{prompt}',
])('the prompt %j arrives unchanged', async (prompt) => {
  const host = TestHost.createWithProject({ saves: SAVE_PROMPT });
  const { attempts } = await host.runJson('fan', prompt, '--agents', 'saves', '--wait');
  expect(attempts[0].files).toEqual(['prompt.txt']);
  expect(readFileSync(join(attempts[0].worktree, 'prompt.txt'), 'utf8')).toBe(prompt);
});

test('a prompt on stdin and the settings file are parsed correctly with a BOM and CRLF', async () => {
  const host = TestHost.createWithProject({});
  host.writeConfig(
    `\ufeff\r\n[agents.saves]\r\ncommand = ${JSON.stringify(['sh', '-c', SAVE_PROMPT, 'sh', '{prompt}'])}\r\n`,
  );
  const { stdout } = await host.exec(['fleet', 'fan', '-', '--agents', 'saves', '--wait', '--json'], {
    stdin: '\ufeffone\r\ntwo\r\n',
  });
  expect(readFileSync(join(JSON.parse(stdout).attempts[0].worktree, 'prompt.txt'), 'utf8')).toBe('one\ntwo');
});

test('invalid input fails with a clear error before anything is created', async () => {
  const host = TestHost.createWithProject({ ok: 'true' });
  const expectFanError = async (args: string[], code: number, text: string, cwd = host.cwd) => {
    const result = await host.exec(['fleet', '--json', 'fan', ...args], { cwd });
    expect([result.code, result.stdout]).toEqual([code, '']);
    expect(JSON.parse(result.stderr).error).toMatchObject({
      message: expect.stringContaining(text),
      hint: expect.stringMatching(/\w/),
    });
  };
  await expectFanError(['x', '--agents', 'ok:8,ok'], 2, 'at most 8 agents, and this one has 9');
  await expectFanError(['x', '--agents', 'ok,cluade'], 2, 'unknown agent "cluade"');
  await expectFanError(['x', '--agents', 'ok,constructor'], 2, 'unknown agent "constructor"');
  await expectFanError(['x', '--agents', 'ok,codex'], 1, 'codex is not installed');
  await expectFanError(['x'], 2, '--agents');
  await expectFanError([' \n', '--agents', 'ok'], 2, 'the prompt is empty');
  await expectFanError(['x'.repeat(125_000), '--agents', 'ok'], 1, 'the limit is 122880');
  await expectFanError(['x', '--agents', 'ok'], 1, 'repository', host.home);
  await expectFanError(['x', '--agents', 'ok', '--name', '../up'], 2, 'cannot be the name of a fan');
  await expectFanError(['x', '--agents', 'ok', '--base', 'nowhere'], 1, 'nowhere');
  await host.runOrThrow('run', '--name', 'taken', '--', 'true');
  await expectFanError(['x', '--agents', 'ok', '--name', 'taken'], 1, '"taken" is in use');
  truncateSync(host.writeFile('home/my project/dump.sql', ''), 51 * 1024 * 1024);
  await expectFanError(['x', '--agents', 'ok'], 1, 'dump.sql');
  host.writeConfig('[agents.ok]\ncommand = ["true"]\n\ncomand = 1\n');
  await expectFanError(
    ['x', '--agents', 'ok'],
    2,
    `${host.fleetHome}/config.toml:4: agents.ok.comand is not a setting`,
  );

  expect(host.runGit('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main\n');
  expect(readdirSync(host.fleetHome, { recursive: true }).join('\n')).not.toContain('my-project');
  expect((await host.listPanes()).map(({ name }) => name)).toEqual(['taken']);
});

test('if one attempt fails to start, the others run and the exit code is 5', async () => {
  const host = TestHost.createWithProject({});
  const broken = host.writeFile('bin/broken', '#!/no/such/interpreter\n', 0o755);
  host.writeConfig(`[agents.broken]\ncommand = [${JSON.stringify(broken)}]\n[agents.fine]\ncommand = ["cat"]\n`);
  expect(await host.runFleet('fan', 'x', '--agents', 'broken,fine')).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('x/broken: broken could not be run: No such file'),
  });
  expect(await host.getPane('x/fine')).toMatchObject({ alive: true });
  expect((await host.runJson('compare', 'x')).attempts).toMatchObject([
    { name: 'x/fine' },
    { name: 'x/broken', state: 'error' },
  ]);
});

test('concurrent fans with the same prompt get unique names, and reuse no existing branch', async () => {
  const host = TestHost.createWithProject({ ok: 'true' });
  host.runGit('branch', 'fleet/same/left-over');
  const fans = await Promise.all(
    [1, 2, 3].map(() => host.runJson<{ fan: string }>('fan', 'same', '--agents', 'ok', '--force')),
  );
  expect(fans.map(({ fan }) => fan).sort()).toEqual(['same-2', 'same-3', 'same-4']);
});

test('a variant of a built-in agent runs it with extra flags, and a leading `!` is escaped unless --raw is given', async () => {
  const host = TestHost.createWithProject({});
  host.writeFile('bin/claude', '#!/bin/sh\nprintf "%s\\n" "$@" > args.txt\n', 0o755);
  host.writeConfig('[agents.opus]\nextends = "claude"\nargs = ["--model", "opus"]\n');
  const readAgentArgs = async (...flags: string[]) => {
    const { attempts } = await host.runJson('fan', '!ls', '--agents', 'opus', '--wait', ...flags);
    return readFileSync(join(attempts[0].worktree, 'args.txt'), 'utf8');
  };
  expect(await readAgentArgs()).toMatch(/--model\nopus\n[^]*\n--\nTask: !ls\n$/);
  expect(await readAgentArgs('--raw')).toMatch(/\n--\n!ls\n$/);
});

test("removing a fan's panes preserves its changes", async () => {
  const host = TestHost.createWithProject({ edits: 'echo new > new.txt; fleet report done; cat' });
  await host.runOrThrow('fan', 'x', '--agents', 'edits', '--wait');
  expect(await host.runFleet('rm', 'x')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('still running'),
  });
  await host.runOrThrow('rm', 'x', '--force');
  expect(await host.listPanes()).toEqual([]);
  expect(await host.runOrThrow('diff', 'x/edits')).toContain('+new\n');
});

test("on a terminal, diff uses git's colors and pager, and escapes control sequences", async () => {
  const host = TestHost.createWithProject({
    edits: String.raw`printf 'added\033]0;owned\007\n' > README.md; seq 100000 > long.txt`,
  });
  host.runGit('config', 'core.pager', 'sed s/^/paged:/ | head -n 12');
  await host.runOrThrow('fan', 'x', '--agents', 'edits', '--wait');
  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet diff x/edits; echo "exit $?"');
  expect(await terminal.waitForScreen(/exit \d/)).toMatch(/paged:\+added\^\[\]0;owned\^G\n[^]*exit 0/);
  expect(await terminal.runCommand('capture-pane', '-p', '-e')).toContain('\x1b[32m+added');
  expect(await host.exec(['bash', '-c', 'set -o pipefail; fleet diff x/edits | head -n 1'])).toMatchObject({
    code: 0,
    stderr: '',
  });
});
