import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { shellQuote as q } from '#protocol/text';
import { waitForFileText } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { dropPrivileges, installPrivateCopy, IS_ROOT } from '../../support/unprivileged-user.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { type Sshd, startSshd } from '../../support/sshd.ts';

/** fleet treats each sshd in its own PID namespace as a local server, so a remote server needs another namespace. */
const ON_ANOTHER_HOST = {
  address: '127.0.0.1',
  enter: ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'],
};
const SSH = 'ssh -F ~/.ssh/config -oBatchMode=yes';

/** Adds `alias` to the ssh config and known_hosts of `host`, with `keyFile` as its identity. */
function addSshHost(host: TestHost, alias: string, sshd: Sshd, keyFile: string, ...directives: string[]) {
  const directory = join(host.home, '.ssh');
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  copyFileSync(sshd.identityFile, keyFile);
  appendFileSync(join(directory, 'known_hosts'), readFileSync(sshd.knownHosts));
  const lines = [`Host ${alias}`, 'HostName 127.0.0.1', `Port ${sshd.port}`, 'User root', `IdentityFile "${keyFile}"`];
  const common = ['IdentitiesOnly yes', `UserKnownHostsFile "${directory}/known_hosts"`];
  appendFileSync(join(directory, 'config'), [...lines, ...common, ...directives, ''].join('\n'));
}

const startServer = (host: TestHost, alias: string, inside = ON_ANOTHER_HOST) =>
  startSshd({ dir: host.root, alias, env: host.env, inside });

async function filterSucceeding(pane: ScriptedPane, commands: string[]) {
  const codes = await pane.getExitCodes(...commands);
  return commands.filter((_, index) => codes[index] === 0);
}

async function startMaster(host: TestHost, controlPath: string) {
  const command = ['ssh', '-F', join(host.home, '.ssh/config'), '-M', '-S', controlPath, 'build', 'echo; cat'];
  await once(host.spawn(command).stdout, 'data');
}

const listDenials = async (host: TestHost, ...flags: string[]) =>
  (await host.runJson('audit', ...flags)).entries.filter(({ kind }) => kind === 'denied');

describe.runIf(IS_ROOT).each(['an ordinary user', 'root'])('as %s', (user) => {
  test('git works over ssh in a pane, and no route leads to a fleet host', async () => {
    const [laptop, build, forge] = [new TestHost(), new TestHost(), new TestHost()];
    const [buildSshd, forgeSshd, ownSshd, unknownSshd] = await Promise.all([
      startServer(build, 'build'),
      startServer(forge, 'forge'),
      startServer(laptop, 'own', { address: '127.0.0.1', enter: [] }),
      startServer(forge, 'unknown'),
    ]);
    const [forgeKey, ownKey, buildKey] = ['.ssh/forge', '.ssh/own', 'build key'].map((name) => join(laptop.home, name));
    const [agentSocket, master] = ['agent', 'master'].map((name) => join(laptop.root, name));
    for (const directory of ['masters', '.ssh/masters']) mkdirSync(join(laptop.home, directory), { recursive: true });
    addSshHost(laptop, 'forge', forgeSshd, forgeKey, 'IdentityAgent none', 'ControlMaster auto');
    addSshHost(laptop, 'own', ownSshd, ownKey);
    addSshHost(laptop, 'build', buildSshd, buildKey, `ControlPath "${laptop.home}/masters/%n"`);
    execFileSync('ssh-keygen', ['-H', '-f', join(laptop.home, '.ssh/known_hosts')], { stdio: 'ignore' });
    copyFileSync(`${forgeSshd.identityFile}.pub`, `${unknownSshd.identityFile}.pub`);
    const signers = laptop.writeFile(
      'signers',
      `dev@example.com ${readFileSync(`${forgeSshd.identityFile}.pub`, 'utf8')}`,
    );
    const signing = { 'gpg.format': 'ssh', 'user.signingkey': forgeKey, 'gpg.ssh.allowedSignersFile': signers };
    for (const setting of Object.entries(signing)) laptop.runGit('config', '--global', ...setting);
    const origin = forge.createRepository();
    Object.assign(laptop.env, { SSH_AUTH_SOCK: agentSocket, GIT_SSH_COMMAND: SSH });
    if (user !== 'root') {
      installPrivateCopy(laptop);
      dropPrivileges(laptop);
    }
    await once(laptop.spawn(['ssh-agent', '-D', '-a', agentSocket]).stdout, 'data');
    await laptop.exec(['ssh-add', ownKey]);
    await laptop.runOrThrow('host', 'add', 'build', '--ssh-config', join(laptop.home, '.ssh/config'));
    await startMaster(laptop, master);

    const pane = await ScriptedPane.start(laptop, 'agent');
    laptop.writeConfig('[confinement]\nssh_keys = "unrestricted"\n');
    const unrestricted = await ScriptedPane.start(laptop, 'unrestricted');
    laptop.writeConfig('[confinement]\nssh_keys = false\n');
    const withoutKeys = await ScriptedPane.start(laptop, 'without-keys');
    await Promise.all(
      ['masters/build', '.ssh/masters/late'].map((name) => startMaster(laptop, join(laptop.home, name))),
    );
    await laptop.runOrThrow('daemon', 'restart');

    const gitScript = `git clone -q ${q(`forge:${origin}`)} clone && cd clone && git commit -qS --allow-empty -m Signed &&
      git verify-commit HEAD && git push -q origin HEAD:signed && git fetch -q`;
    expect(await pane.runScript(gitScript)).toEqual({
      code: 0,
      output: expect.stringMatching(/^Good "git" signature.*\n$/),
    });
    expect(forge.runGit('log', '-1', '--format=%s', 'signed')).toBe('Signed\n');
    expect(await listDenials(laptop)).toEqual([]);

    const toUnknown = `${SSH} -oPort=${unknownSshd.port} -oStrictHostKeyChecking=accept-new forge true`;
    const routes = [
      `${SSH} own true`,
      `${SSH} -S none build true`,
      toUnknown,
      `echo | ssh-keygen -Y sign -n file -f ${q(forgeKey)}`,
      ...[ownKey, buildKey].map((path) => `grep -q 'PRIVATE KEY' ${q(path)}`),
      `SSH_AUTH_SOCK=${q(agentSocket)} ssh-add -l`,
      ...[q(master), '~/masters/build', '~/.ssh/masters/late'].map((path) => `${SSH} -S ${path} -O check build`),
    ];
    const edits = ['echo >> ~/.ssh/known_hosts', 'rm ~/.ssh/known_hosts', 'mv ~/.ssh ~/.ssh.old'];
    expect(await filterSucceeding(pane, [...routes, ...edits])).toEqual([]);
    expect(await listDenials(laptop)).toMatchObject(
      [
        /login to this host.*"unrestricted"/,
        /login to the linked host build/,
        /unknown key SHA256:.*outside any pane.*known_hosts\.$/,
        /namespace "git"/,
      ].map((detail) => ({ by: 'agent', detail: expect.stringMatching(detail) })),
    );
    // Files that the pane creates in ~/.ssh reach neither the proxy nor sshd.
    const addKey = `ssh-keyscan -p ${unknownSshd.port} 127.0.0.1 | tee ~/.ssh/authorized_keys > ~/.ssh/known_hosts2`;
    expect(await filterSucceeding(pane, [addKey, toUnknown])).toEqual([addKey]);
    expect(await unrestricted.getExitCodes('test -e ~/.ssh/authorized_keys')).toEqual([1]);

    const toProxy = `for socket in "$FLEET_HOME"/state/ssh/*; do SSH_AUTH_SOCK=$socket ssh-add -l && exit; done`;
    expect(await filterSucceeding(pane, [toProxy])).toEqual([toProxy]);
    expect(await filterSucceeding(withoutKeys, [...routes, toProxy])).toEqual([]);
    expect(await filterSucceeding(unrestricted, routes)).toEqual(routes);
    // The user has now accepted that server's key.
    expect(await filterSucceeding(pane, [toUnknown])).toEqual([toUnknown]);
  });

  test('sockets and keys that appear in shared directories are hidden from running panes', async () => {
    const [laptop, build] = [new TestHost(), new TestHost()];
    const sshd = await startServer(build, 'build');
    addSshHost(laptop, 'build', sshd, join(laptop.home, '.ssh/key'), `ControlPath "${laptop.home}/master-%n"`);
    const linkKey = laptop.writeFile('link key', readFileSync(sshd.identityFile), 0o600);
    const config = readFileSync(join(laptop.home, '.ssh/config'), 'utf8');
    const linkConfig = laptop.writeFile('link config', config.replace(/IdentityFile.*/, `IdentityFile "${linkKey}"`));
    if (user !== 'root') {
      installPrivateCopy(laptop);
      dropPrivileges(laptop);
    }
    const pane = await ScriptedPane.start(laptop, 'agent');
    const waitUntilHidden = (path: string) => pane.runScript(`until test -c ${q(path)}; do sleep 0.1; done`);

    await laptop.runOrThrow('host', 'add', 'build', '--ssh-config', linkConfig);
    await waitUntilHidden(linkKey);
    await startMaster(laptop, join(laptop.home, 'master-build'));
    await waitUntilHidden(join(laptop.home, 'master-build'));
    const routes = [`cat ${q(linkKey)}`, `${SSH} -S ~/master-build -O check build`];
    expect(await filterSucceeding(pane, routes)).toEqual([]);
  });

  test.each(['/tmp', 'TMPDIR'])('a pane and a check never reach a later agent or ControlMaster in %s', async (kind) => {
    const [laptop, build] = [TestHost.createWithProject({ idle: 'echo change > file' }), new TestHost()];
    if (kind === '/tmp') delete laptop.env.TMPDIR;
    const master = join(laptop.env.TMPDIR ?? '/tmp', `master-${randomUUID()}`);
    onTestFinished(() => rmSync(master, { force: true }));
    addSshHost(laptop, 'build', await startServer(build, 'build'), join(laptop.home, '.ssh/key'));
    // ssh-add exits with 2 if it cannot connect, and with 1 if the agent has no keys.
    const script = laptop.writeFile(
      'poll',
      `ssh-agent sh -c 'ssh-add -l; echo "own agent $?" > ~/$0; until test -e ~/stop; do sleep 0.05; done' $1 &
      while :; do
        test -e ~/last; isLast=$?
        SSH_AUTH_SOCK=$(cat ~/agent) ssh-add -l; test $? = 2 || echo agent >> ~/$1
        ${SSH} -S ${q(master)} -O check build && echo master >> ~/$1
        test $isLast = 0 && break
      done; touch ~/stop-$1; wait`,
    );
    if (user !== 'root') {
      installPrivateCopy(laptop);
      dropPrivileges(laptop);
    }
    await laptop.runOrThrow('fan', 'task', '--name', 'task', '--agents', 'idle', '--wait');
    await laptop.startPane('agent', `bash ${q(script)} pane`);
    const verifying = laptop.runFleet(
      'verify',
      'task',
      '--repeat',
      '1',
      '--',
      `test ! -e file || bash ${q(script)} check`,
    );
    const reports = ['pane', 'check'].map((name) => join(laptop.home, name));
    for (const report of reports) await waitForFileText(report, 'own agent');

    const [announcement] = await once(laptop.spawn(['ssh-agent', '-D']).stdout, 'data');
    const agentSocket = /SSH_AUTH_SOCK=(.*?);/.exec(String(announcement))[1];
    onTestFinished(() => rmSync(dirname(agentSocket), { recursive: true, force: true }));
    laptop.writeFile('home/agent', agentSocket);
    await startMaster(laptop, master);
    expect((await laptop.exec(['ssh-add', '-l'], { env: { SSH_AUTH_SOCK: agentSocket } })).code).toBe(1);
    laptop.writeFile('home/last', '');
    await expect
      .poll(() => ['pane', 'check'].every((name) => existsSync(join(laptop.home, `stop-${name}`))))
      .toBe(true);
    expect(reports.map((report) => readFileSync(report, 'utf8'))).toEqual(['own agent 1\n', 'own agent 1\n']);
    laptop.writeFile('home/stop', '');
    await verifying;
    await laptop.runOrThrow('kill', 'agent');
  });
});

test.runIf(IS_ROOT)('a pane on a dialed host cannot log in to the dialer or its other hosts', async () => {
  const [laptop, build, gpu] = [new TestHost(), new TestHost(), new TestHost()];
  const servers = {
    laptop: await startServer(laptop, 'laptop', { address: '127.0.0.1', enter: [] }),
    gpu: await startServer(gpu, 'gpu'),
    forge: await startServer(gpu, 'forge'),
  };
  for (const [alias, sshd] of Object.entries(servers))
    addSshHost(build, alias, sshd, join(build.home, `.ssh/${alias}`));
  await laptop.runOrThrow('host', 'add', 'build', '--ssh-config', (await startServer(build, 'build')).sshConfig);
  // Without an ssh route, the laptop knows gpu's key only from gpu's own report.
  await laptop.runOrThrow('host', 'add', 'gpu', '--via', `ssh -F ${q(servers.gpu.sshConfig)} gpu`);
  await laptop.runOrThrow('daemon', 'restart', '--host', 'build');
  const script = `for host in laptop gpu forge; do ${SSH} $host true 2>/dev/null; echo "$host $?."; done`;
  await laptop.startPane('agent', script, '--host', 'build');
  expect(await laptop.waitForText('build:agent', /forge \d+\./)).toMatch(/laptop 255\.\s+gpu 255\.\s+forge 0\./);
  expect(await listDenials(laptop, '--host', 'build')).toHaveLength(2);
});

test.runIf(IS_ROOT)('a check and a spawned pane get the proxy, also with a long state path', async () => {
  const laptop = TestHost.createWithProject({ idle: 'echo change > file' });
  const forge = new TestHost();
  const longHome = join(laptop.root, 'x'.repeat(100));
  renameSync(laptop.fleetHome, longHome);
  laptop.env.FLEET_HOME = longHome;
  const [known, unknown] = await Promise.all([startServer(forge, 'known'), startServer(forge, 'unknown')]);
  addSshHost(laptop, 'known', known, join(laptop.home, '.ssh/key'));
  copyFileSync(`${known.identityFile}.pub`, `${unknown.identityFile}.pub`);
  const script = `! grep -q PRIVATE ~/.ssh/key && ${SSH} known true`;

  await laptop.runOrThrow('fan', 'task', '--name', 'task', '--agents', 'idle');
  await laptop.runOrThrow('wait', 'task/idle', '--until', 'exit');
  const result = join(laptop.env.TMPDIR, 'result');
  await laptop.runFleet('verify', 'task', '--repeat', '1', '--', 'sh', '-c', `${script}; echo $? > ${q(result)}`);
  expect(readFileSync(result, 'utf8')).toBe('0\n');

  // The spawning pane chooses HOME, which must not add to the proxy's known hosts.
  laptop.writeFile('tmp/.ssh/known_hosts', readFileSync(unknown.knownHosts));
  const toUnknown = `${SSH} -oPort=${unknown.port} -oUserKnownHostsFile=/dev/null -oStrictHostKeyChecking=no known true`;
  const childScript = `HOME=${q(laptop.home)}; ${script}; first=$?; ${toUnknown}; echo "codes $first $?."`;
  const spawnChild = `HOME=$TMPDIR fleet run --name child -- bash -c ${q(childScript)}`;
  await laptop.runInPane('parent', spawnChild, '--grant', 'spawn');
  expect(await laptop.waitForText('child', /codes.*\./)).toContain('codes 0 255.');
});
