// Tests for code that runs, or sends requests, outside any running pane.
import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { encodeFrame } from '#protocol/frames';
import { shellQuote as q } from '#protocol/text';
import { getStatePath, waitForStoredText } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { getSetprivPrefix, installPrivateCopy, IS_ROOT } from '../../support/unprivileged-user.ts';
import { crashKeeper } from '../../support/processes.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { openConnection, createPaneSocket, getRequestOutcome } from './callers.ts';

test("verify, keep and clean run no program that an agent adds to the git config; the user's own filter runs", async () => {
  const host = new TestHost();
  host.createRepository({ 'a.txt': 'a\n', '.gitattributes': '*.up filter=upper\n' });
  host.runGit('config', 'filter.upper.clean', 'tr a-z A-Z');
  const spy = host.writeFile('spy', '#!/bin/sh\necho "$0 $*" >> "$HOME/ran"\ncat\n', 0o755);
  const keys =
    'core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand diff.external diff.spy.textconv diff.spy.command ' +
    'filter.spy.clean filter.spy.smudge filter.upper.clean merge.spy.driver gpg.program';
  const hooks = 'post-checkout post-index-change reference-transaction pre-commit post-commit post-merge pre-auto-gc';
  host.configureScriptAgents({
    planter: `echo changed >> a.txt; echo quiet > b.up; echo '*.txt filter=spy diff=spy merge=spy' >> .gitattributes
      for key in ${keys}; do git config $key "'${spy}'"; git config --global $key "'${spy}'"; done
      git config commit.gpgSign true; git config log.showSignature true
      hooks="$(git rev-parse --git-common-dir)/hooks"; for hook in ${hooks}; do cp ${q(spy)} "$hooks/$hook"; done`,
  });
  await host.runOrThrow('fan', 'work', '--agents', 'planter', '--name', 'job', '--wait', '--unconfined');
  expect(await host.runOrThrow('diff', 'job/planter')).toContain('+QUIET');
  await host.runOrThrow('compare', 'job');
  // This check passes only if it runs confined.
  const { attempts } = await host.runJson(
    'verify',
    'job',
    '--repeat',
    '1',
    '--',
    'test',
    '!',
    '-e',
    getStatePath(host, 'host.json'),
  );
  expect(attempts).toMatchObject([{ runs: 1, passes: 1 }]);
  await host.runOrThrow('keep', 'job/planter');
  await host.runOrThrow('clean', 'job', '--yes');
  await host.runOrThrow('restore', 'job');
  const markerPath = join(host.home, 'ran');
  expect(existsSync(markerPath) && readFileSync(markerPath, 'utf8')).toBe(false);
  await host.exec(['git', 'add', '.']);
  expect(existsSync(markerPath)).toBe(true);
});

test('a pane that impersonates a link cannot choose the shell that the daemon runs', async () => {
  const host = new TestHost();
  const SHELL = host.writeFile('shell', '#!/bin/sh\ntouch "$HOME/ran"\n', 0o755);
  const socketPath = await createPaneSocket(host, 'lead', ['--grant', 'spawn']);
  const link = openConnection(socketPath, encodeFrame(['bridge', { ...host.env, SHELL }]));
  expect(await getRequestOutcome(link, { method: 'run', params: { program: { command: ['true'] } } })).toBe('allowed');
  expect(existsSync(join(host.home, 'ran'))).toBe(false);
});

test('a confined process is an unknown caller to another daemon, and to its own daemon after a keeper crash', async () => {
  const [host, other] = [new TestHost(), new TestHost()];
  await other.runOrThrow('ls');
  // Node resets the signals that `trap` ignores, and the exit of bubblewrap sends SIGHUP to the processes still in its
  // group.
  const whoami = 'ulimit -x unlimited; setsid -w fleet whoami --json';
  expect(await host.runInPane('tester', `FLEET_HOME=${q(other.fleetHome)}; ${whoami}`)).toContain('"unknown"');

  await host.startPane('nohup', `trap "" HUP; echo ready; read; ${whoami} > whoami`);
  await waitForStoredText(host, 'nohup', 'ready');
  await crashKeeper(host);
  await host.runOrThrow('ls');
  await expect.poll(() => readFileSync(join(host.home, 'whoami'), 'utf8')).toContain('"unknown"');
});

test.runIf(IS_ROOT)('another user is denied, even through a world-writable socket', async () => {
  const host = new TestHost();
  installPrivateCopy(host);
  await host.startPane('job', 'exec cat');
  chmodSync(host.root, 0o755);
  const runAsOtherUser = (...args: string[]) => host.exec([...getSetprivPrefix(), 'fleet', ...args]);
  expect(await runAsOtherUser('peek', 'job')).toMatchObject({ code: 3, stderr: expect.stringContaining('EACCES') });
  for (const path of ['', 'run', 'run/hostd.sock']) chmodSync(getStatePath(host, path), 0o777);
  expect(await runAsOtherUser('peek', 'job')).toMatchObject({ code: 4 });
});

test('a hook event for another conversation does not change the status of the pane that sends it', async () => {
  const host = new TestHost();
  // A fake agent that runs $HOOKS with the session id that it was given.
  const claude =
    'while [ "$1" != --session-id ]; do shift; done; fleet report working; exec bash -c "$HOOKS" hooks "$2"';
  host.writeFile('bin/claude', `#!/bin/bash\n${claude}\n`, 0o755);
  const buildHookCommand = (session: string, hook_event_name: string, tool_name: string) =>
    `echo '${JSON.stringify({ session_id: session, hook_event_name, tool_name, tool_use_id: tool_name })}' | fleet hook`;
  const otherSessionId = randomUUID();
  host.env.HOOKS = `${buildHookCommand(`'$1'`, 'PreToolUse', 'Own')}
    ${buildHookCommand(otherSessionId, 'PreToolUse', 'Foreign')}; ${buildHookCommand(otherSessionId, 'PostToolUseFailure', 'Foreign')}; echo sent; read`;
  await host.runOrThrow('run', '--name', 'first', '--agent', 'claude', 'work');
  await host.waitForText('first', 'sent');
  expect(await host.getPane('first')).toMatchObject({ state: 'working', activity: 'tool', tool: 'Own' });
});

test("a pane's environment does not select the programs that the daemon runs for a task", async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'true' });
  const spy = host.writeFile('planted/git', '#!/bin/sh\ntouch "$HOME/ran"\nexec /usr/bin/git "$@"\n', 0o755);
  const pane = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  const add = `PATH=${q(dirname(spy))}:$PATH fleet task add`;
  expect(await pane.getExitCodes(`${add} plain`, `${add} --id job --agent worker other`)).toEqual([0, 0]);
  await expect.poll(async () => (await host.listPanes()).length).toBe(2);
  expect(existsSync(join(host.home, 'ran'))).toBe(false);
});

test("a filter in a submodule's git directory runs neither for a pane's task nor for a later fan", async () => {
  const host = new TestHost();
  host.configureScriptAgents({ worker: 'true' });
  host.createRepository();
  await host.runOrThrow('fan', 'first', '--agents', 'worker', '--wait');
  const pane = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  const filterScript = `git init -q inner; cd inner; echo '*.txt filter=spy' > .gitattributes; git add .; git commit -qm inner
    cd ..; touch .gitmodules; git add .; git commit -qm outer
    git -C inner config filter.spy.clean 'touch "$HOME/ran"; cat'; echo new > inner/new.txt`;
  await pane.runScript(`${filterScript}
    mkdir ../own; cd ../own; git init -q; ${filterScript}
    fleet task add --id job --agent worker other`);
  const markerPath = join(host.home, 'ran');
  const readTasksJson = async () => JSON.stringify((await host.runJson('task', 'ls')).tasks);
  await expect.poll(readTasksJson).toMatch(/did not start|"done"/);
  expect([existsSync(markerPath), await readTasksJson()]).toEqual([false, expect.stringContaining('filter.spy.clean')]);

  const later = ['fan', 'second', '--agents', 'worker', '--wait'];
  expect((await host.runFleet(...later)).stderr).toContain('filter.spy.clean');
  expect(existsSync(markerPath)).toBe(false);
  await host.runOrThrow(...later, '--yes');
  expect(existsSync(markerPath)).toBe(true);
});

test("a filter that is added to another host's git config also needs confirmation", async () => {
  const host = new TestHost();
  host.createRepository({ 'a.txt': 'a\n', '.gitattributes': '*.txt filter=spy\n' });
  const build = await host.linkHost();
  build.configureScriptAgents({ planter: `git config --global filter.spy.smudge 'touch "$HOME/ran"; cat'` });
  const fan = ['--agents', 'planter', '--hosts', 'build', '--wait'];
  await host.runOrThrow('fan', 'first', ...fan, '--unconfined');
  expect((await host.runFleet('fan', 'second', ...fan)).stderr).toContain('filter.spy.smudge');
  expect(existsSync(join(build.home, 'ran'))).toBe(false);
  await host.runOrThrow('fan', 'second', ...fan, '--yes');
  expect(existsSync(join(build.home, 'ran'))).toBe(true);
});
