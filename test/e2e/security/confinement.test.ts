import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { shellQuote as q } from '#protocol/text';
import { TestHost } from '../../support/test-host.ts';
import { dropPrivileges, installPrivateCopy, IS_ROOT } from '../../support/unprivileged-user.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { startSshd } from '../../support/sshd.ts';
import { Tmux } from '../../support/tmux.ts';

const TIOCSTI_SYSCTL = '/proc/sys/dev/tty/legacy_tiocsti';
const IS_TIOCSTI_ENABLED = !existsSync(TIOCSTI_SYSCTL) || readFileSync(TIOCSTI_SYSCTL, 'utf8') === '1\n';
const CONNECT = `node -e 'require("net").connect(process.argv[1], process.exit)'`;

/** Listens on the Unix sockets `paths`, to simulate the user's servers. */
async function listenAt(host: TestHost, ...paths: string[]) {
  const serve = `for (const path of process.argv.slice(1)) {
    fs.mkdirSync(path.replace(/[^/]*$/, ''), { recursive: true, mode: 0o700 });
    net.createServer((socket) => socket.end()).listen(path);
  } console.log()`;
  await once(host.spawn(['node', '-e', serve, ...paths]).stdout, 'data');
}

async function startTmux(host: TestHost, ...flags: string[]) {
  await once(host.spawn(['tmux', ...flags, '-C', 'new', 'cat', ';', 'set', 'destroy-unattached', 'on']).stdout, 'data');
}

/** Returns the commands that exit with code 0 in `pane`. */
async function filterSucceeding(pane: ScriptedPane, commands: string[]) {
  const codes = await pane.getExitCodes(...commands);
  return commands.filter((_, index) => codes[index] === 0);
}

describe.each(IS_ROOT ? ['an ordinary user', 'root'] : ['an ordinary user'])('as %s', (user) => {
  function createHost(prepare: (host: TestHost) => void = () => {}) {
    const host = new TestHost();
    const dist = installPrivateCopy(host);
    prepare(host);
    if (user !== 'root') dropPrivileges(host);
    return { host, dist };
  }

  test("confinement blocks access to other panes, fleet's files and the user's servers; an unconfined pane has that access", async () => {
    const { host, dist } = createHost((fresh) => {
      fresh.createRepository();
      fresh.configureScriptAgents({ worker: 'echo ready; exec cat' });
      Object.assign(fresh.env, { TMUX_TMPDIR: fresh.env.TMPDIR, XDG_RUNTIME_DIR: join(fresh.root, 'run') });
      mkdirSync(fresh.env.XDG_RUNTIME_DIR!);
      fresh.env.SCREENDIR = join(fresh.root, 'screens');
    });
    const { root, fleetHome } = host;
    const servers = ['run/bus', 'run/systemd/private', 'screens/1.main'].map((path) => join(root, path));
    await listenAt(host, ...servers);
    await startTmux(host, '-S', join(root, 'own-tmux'));
    const confined = await ScriptedPane.start(host, 'confined');
    const unconfined = await ScriptedPane.start(host, 'free', '--unconfined');

    // These servers start after the panes.
    await startTmux(host);
    await listenAt(host, join(root, 'run/zellij/main'));
    const { attempts } = await host.runJson('fan', 'work', '--agents', 'worker', '--name', 'job');
    await host.exec(['sh', '-c', 'cd "$FLEET_HOME" && cp config.toml saved && mv saved config.toml']);
    const daemon = await host.runJson('daemon', 'restart');
    const victim = await host.getPane('job/worker');
    const terminal = readlinkSync(`/proc/${victim.pid}/fd/0`);

    const accessCommands = [
      `test -c ${terminal} && : > ${terminal}`,
      `: > /proc/${victim.pid}/fd/1`,
      ...[victim.pid, daemon.pid, daemon.keeper_pid].flatMap((pid) => [`kill -0 ${pid}`, `cat /proc/${pid}/environ`]),
      `ls /proc/${daemon.keeper_pid}/fd`,
      `cat "$FLEET_HOME"/state/panes/${victim.id}/pane.json`,
      ...['state/new', 'state/run/new', 'state/bin/fleet', 'state/board/new', 'config.toml', 'new'].map(
        (path) => `touch ${q(join(fleetHome, path))}`,
      ),
      `touch ${q(attempts[0].worktree)}/new`,
      `ln -s ${q(attempts[0].worktree)} "$TMPDIR/$FLEET_PANE" && touch "$TMPDIR/$FLEET_PANE/linked"`,
      `ln "$FLEET_HOME/config.toml" "$TMPDIR/$FLEET_PANE.toml"`,
      `touch ${q(dist)}/daemon.cjs`,
      `touch ${q(dist)}/../node_modules/koffi/package.json`,
      'tmux ls',
      `tmux -S ${q(root)}/own-tmux ls`,
      ...[...servers, join(root, 'run/zellij/main')].map((path) => `${CONNECT} ${q(path)}`),
      `perl -e '$key = "\\n"; ioctl(STDOUT, 0x5412, $key) or exit 1' > /dev/tty`,
    ];
    const unmountCommands = [
      'umount -l "$FLEET_HOME/state"',
      'unshare -rm umount -l "$FLEET_HOME/state"',
      'unshare -rm mount -o remount,bind,rw "$FLEET_HOME"',
      'unshare -rm umount -l /proc',
      'unshare -rm umount -l /dev',
      `mv ${q(root)}/package ${q(root)}/moved`,
    ];
    expect(await filterSucceeding(confined, [...accessCommands, ...unmountCommands])).toEqual([]);
    const expectedSuccesses = IS_TIOCSTI_ENABLED ? accessCommands : accessCommands.slice(0, -1);
    expect(await filterSucceeding(unconfined, expectedSuccesses)).toEqual(expectedSuccesses);

    const detached = `env -i setsid -f sh -c 'sleep 0.1; FLEET_SOCKET="$0" "$1" whoami' "$FLEET_SOCKET" "$(command -v fleet)" | cat`;
    expect((await confined.runScript(detached)).output).toMatch(/^pane confined /);
    expect((await host.listPanes()).map((pane) => pane.confined)).toEqual([true, false, true]);
  });

  test("a confined pane shares no entry of Codex's socket directory, even one that it names", async () => {
    const { host } = createHost();
    const directory = '/tmp/codex-daemon-$(id -u)';
    const [outer, inner] = ['outer', 'inner'].map((name) => `${directory}/${name}-${randomUUID()}`);
    const runOutside = (script: string) => host.exec(['sh', '-c', script]);
    const { stdout: path } = await runOutside(`mkdir -p -m 700 ${directory} && touch ${outer} && printf %s ${outer}`);
    onTestFinished(() => rmSync(path, { force: true }));
    host.env.NAMED_PATH = path;
    const pane = await ScriptedPane.start(host, 'confined');
    expect(await pane.getExitCodes('test -e "$NAMED_PATH"', `touch ${inner}`)).toEqual([1, 0]);
    expect(await runOutside(`test -e ${outer} && test ! -e ${inner}`)).toMatchObject({ code: 0 });
  });

  test('ordinary development commands work in a confined pane', async () => {
    const { host } = createHost((fresh) => {
      fresh.createRepository();
      fresh.configureScriptAgents({
        worker: 'echo new > new.txt && git add . && git commit -qm Work && echo committed',
      });
      fresh.writeFile('home/.ssh/config', `Include "${fresh.home}/.ssh/extra"\n`);
      fresh.env.LD_LIBRARY_PATH = '/nowhere';
      fresh.env.SSH_AUTH_SOCK = join(fresh.root, 'agent');
    });
    // Owned by root, like the files in /etc/ssh/ssh_config.d.
    host.writeFile('home/.ssh/extra', 'Port 2299\n');
    await once(host.spawn(['ssh-agent', '-D', '-a', host.env.SSH_AUTH_SOCK!]).stdout, 'data');
    const { attempts } = await host.runJson('fan', 'work', '--agents', 'worker', '--name', 'job', '--wait');
    expect(await host.runOrThrow('peek', 'job/worker')).toContain('committed');

    const pane = await ScriptedPane.start(host, 'worker', '--cwd', attempts[0].worktree);
    const devices = readdirSync('/dev').filter((name) => /^(nvidia.*|dri|kfd|kvm|fuse|snd|shm|net)$/.test(name));
    const allowedCommands = [
      'touch mine && git add mine && git commit -m More',
      'touch ~/file && ln ~/file ~/linked && mv ~/file "$TMPDIR/moved"',
      'ssh -F ~/.ssh/config -G somewhere | grep "port 2299"',
      'ssh -G somewhere',
      'ssh-add -l; test $? = 1',
      'tmux new -d cat && tmux kill-server',
      'script -qec true /dev/null',
      'bwrap --unshare-user --unshare-pid --ro-bind / / --proc /proc true',
      'test "$LD_LIBRARY_PATH" = /nowhere',
      'test -d "$(dirname "$FLEET_STATUS")" && fleet report working',
      `node -e 'const server = net.createServer().listen(0, "127.0.0.1", () => net.connect(server.address(), process.exit))'`,
      ...devices.map(
        (name) =>
          `test "$(stat -Lc %d:%i /dev/${name})" = ${statSync(`/dev/${name}`).dev}:${statSync(`/dev/${name}`).ino}`,
      ),
    ];
    expect(await filterSucceeding(pane, allowedCommands)).toEqual(allowedCommands);
  });
});

test.each(['sh', 'bash'])('job control, Ctrl-C and the exit code work in %s', async (shell) => {
  const host = new TestHost();
  await host.runOrThrow('run', '--name', 'shell', '--', shell);
  const typeAndWait = async (keys: string, expectedText: RegExp, ...flags: string[]) => {
    await host.runOrThrow('send', 'shell', keys, ...flags);
    return host.waitForText('shell', expectedText);
  };
  await typeAndWait(`sh -c 'trap "echo woke\\$?" CONT; echo began$?; while :; do read line; done'`, /began0/);
  await typeAndWait('\x1a', /Stopped/, '--no-enter');
  await typeAndWait('fg; echo ended$?', /echo ended[^]*do read/);
  await typeAndWait('', /woke\d/);
  await typeAndWait('\x03', /\^C\n[^]*[#$]/, '--no-enter');
  await host.runOrThrow('send', 'shell', 'exit 7');
  await host.runFleet('wait', 'shell', '--until', 'exit');
  expect(await host.getPane('shell')).toMatchObject({ confined: true, exit_code: 7 });
});

test("a spawned pane can write only its parent's worktree, and its environment loads no code outside confinement", async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'true' });
  const { attempts } = await host.runJson('fan', 'work', '--agents', 'worker');
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  const script = host.writeFile('home/loaded', 'touch "$FLEET_HOME/outside"');
  const start = `env BASH_ENV=${q(script)} SSH_CLIENT=x LD_DEBUG=files fleet run --name child --cwd ${q(attempts[0].worktree)}`;
  host.writeFile('home/.bashrc', readFileSync(script));
  await lead.runScript(`${start} -- touch new; fleet wait child`);
  const output = await host.runOrThrow('peek', 'child', '--lines', '1000');
  expect(output).toMatch(/needed by touch[^]*Read-only file system/);
  expect(output).not.toMatch(/needed by \S*(bwrap|bash)/);
  expect(existsSync(join(host.fleetHome, 'outside'))).toBe(false);
});

test('git over ssh works in a confined pane, and a new shell warns that sudo does not work', async () => {
  const host = new TestHost();
  const project = host.createRepository();
  const sshd = await startSshd({ dir: host.root, alias: 'origin', env: { PATH: '/usr/bin:/bin' } });
  host.env.GIT_SSH_COMMAND = `ssh -F ${q(sshd.sshConfig)}`;
  expect(await host.runInPane('clone', `git clone -q ${q(`origin:${project}`)} ~/clone && cat ~/clone/README.md`)).toBe(
    'hello\n',
  );

  const terminal = await Tmux.open(host);
  await terminal.enterLine('fleet shell');
  await terminal.waitForScreen(/confined: no sudo here.*--unconfined/);
});

test('ssh_keys = false hides the ssh keys and the ssh agent', async () => {
  const host = new TestHost();
  chmodSync(host.writeFile('home/.ssh/id_ed25519', 'key'), 0o600);
  host.env.SSH_AUTH_SOCK = join(host.root, 'agent');
  await listenAt(host, host.env.SSH_AUTH_SOCK);
  const keyCommands = ['cat ~/.ssh/id_ed25519', 'test -n "$SSH_AUTH_SOCK"', `${CONNECT} ${q(host.env.SSH_AUTH_SOCK)}`];
  host.writeConfig('[confinement]\nssh_keys = "unrestricted"\n');
  expect(await filterSucceeding(await ScriptedPane.start(host, 'trusted'), keyCommands)).toEqual(keyCommands);
  host.writeConfig('[confinement]\nssh_keys = false\n');
  expect(await filterSucceeding(await ScriptedPane.start(host, 'wary'), keyCommands)).toEqual([]);
});

test('without namespaces, panes still run, caller checks apply, and doctor reports the missing confinement', async () => {
  const host = new TestHost();
  // The daemon runs in a user namespace that is not allowed to create mount namespaces.
  const restricted = 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec fleet ls';
  expect(await host.exec(['unshare', '--map-root-user', 'sh', '-c', restricted])).toMatchObject({ code: 0 });
  expect(await host.runInPane('plain', 'fleet run -- true; echo "exit $?"')).toContain('exit 4');
  expect((await host.getPane('plain')).confined).toBe(false);
  expect((await host.runFleet('doctor')).stdout).toMatch(/bubblewrap does not work here[^]*Allow user namespaces/);
});
