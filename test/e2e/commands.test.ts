import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';

test("a pane has the caller's directory and environment, the requested size, and `fleet` on any PATH", async () => {
  const host = new TestHost();
  const script =
    'echo "$GREETING $PWD [$TMUX] [$CLAUDECODE] $TERM $(/usr/bin/stty size)"; fleet report done --message ok';
  const env = { GREETING: 'hi', TMUX: '/tmp/x,1,0', CLAUDECODE: '1', TERM: 'dumb', PATH: host.bin };
  await host.exec(['fleet', 'run', '--name', 'a', '--size', '200x7', '--cwd', '..', '--', '/bin/sh', '-c', script], {
    env,
  });
  expect(await host.runOrThrow('wait', 'a', '--until', 'exit')).toBe('a: done: ok\n');
  expect(await host.runOrThrow('peek', 'a')).toBe(`hi ${host.root} [] [] xterm-256color 7 200\n`);
});

test("ls reports each pane's exit status in the documented format", async () => {
  const host = new TestHost();
  for (const [name, script] of Object.entries({ zero: 'true', three: 'exit 3', signal: 'kill -SEGV $$' }))
    await host.runInPane(name, script);
  await host.runOrThrow('run', '--', 'cat');
  await host.runOrThrow('run', '--', 'cat');
  const { hosts, panes } = await host.runJson('ls');
  expect(hosts).toMatchObject([{ link: 'local' }]);
  expect(panes).toMatchObject([
    { name: 'zero', host: hosts[0].name, state: 'done', alive: false, exit_code: 0, source: 'exit', cwd: host.home },
    { name: 'three', state: 'error', exit_code: 3, message: 'exited with code 3' },
    { name: 'signal', state: 'error', exit_code: 139, message: 'ended by SIGSEGV' },
    {
      name: 'cat',
      state: 'unknown',
      alive: true,
      exit_code: null,
      pid: expect.any(Number),
      confined: true,
      stale: false,
      records: [],
    },
    { name: 'cat-2' },
  ]);
});

test('peek prints the screen, or the last lines including scrollback', async () => {
  const host = new TestHost();
  await host.startPane('count', 'seq 1000', '--size', '20x5');
  await host.runOrThrow('wait', 'count');
  expect(await host.runOrThrow('peek', 'count')).toBe('997\n998\n999\n1000\n');
  expect((await host.runJson('peek', 'count', '--lines', '600')).lines).toEqual(
    Array.from({ length: 600 }, (_, index) => `${401 + index}`),
  );
});

test('send reaches each attempt of a fan once, and sends several lines as one bracketed paste', async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ shows: String.raw`stty raw -echo; printf '\033[?2004hready\r\n'; cat -v` });
  await host.runOrThrow('fan', 'x', '--agents', 'shows:2');
  for (const name of ['x/shows', 'x/shows-2']) await host.waitForText(name, 'ready');
  expect(await host.runOrThrow('send', 'x', 'one\ntwo')).toBe('x/shows: sent\nx/shows-2: sent\n');
  await host.runOrThrow('send', 'x', '.', '--no-enter');
  for (const name of ['x/shows', 'x/shows-2']) {
    expect(await host.waitForText(name, '.^[[201~')).toBe('ready\n^[[200~one^Mtwo^[[201~^M^[[200~.^[[201~');
  }
  await host.runOrThrow('kill', 'x/shows');
  expect(await host.runFleet('send', 'x', 'more')).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('x/shows has ended'),
  });
});

test('each kind of failure has its exit code, a message and a hint', async () => {
  const host = new TestHost();
  await host.runOrThrow('run', '--name', 'alive', '--', 'cat');
  await host.runInPane('failed', 'exit 3');
  const failures: [string, number, string][] = [
    ['inbx', 2, 'unknown command'],
    ['run', 2, 'nothing to run'],
    ['run ls -l', 2, "unknown option '-l'"],
    ['run -- no-such-program', 1, 'no-such-program is not installed'],
    ['run --name alive -- cat', 1, '"alive" is in use'],
    ['run --size 0x0 -- cat', 2, 'not a size'],
    ['run --grant root -- cat', 2, 'not a grant'],
    ['peek nobody', 1, 'no pane "nobody"'],
    ['peek alive --lines many', 2, '--lines cannot be "many"'],
    ['attach alive', 2, 'needs a terminal'],
    ['report busy --pane alive', 2, '"busy" is not a state'],
    ['report working --pane alive --progress 101', 2, '--progress cannot be'],
    ['wait alive --timeout 1', 2, 'not a duration'],
    ['wait alive failed --timeout 100ms', 124, 'still waiting for alive'],
    ['wait failed --until done', 1, 'ended before it was done'],
    ['send failed hi', 1, 'has ended'],
    ['compare nothing', 1, 'no fan "nothing"'],
    ['daemon stop', 1, 'would end 1 pane: alive'],
  ];
  for (const [args, code, message] of failures) {
    const { stdout, stderr, code: actual } = await host.runFleet('--json', ...args.split(' '));
    expect({ args, actual, stdout, ...JSON.parse(stderr).error }).toMatchObject({
      args,
      actual: code,
      stdout: '',
      message: expect.stringContaining(message),
      hint: expect.stringMatching(/\w/),
    });
  }
  expect((await host.listPanes()).map(({ name }) => name)).toEqual(['alive', 'failed']);
});
