import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { Tmux } from '../../support/tmux.ts';
import { waitForLinkState } from '../../support/proxied-host.ts';
import { startPasswordServer } from './password-server.ts';
import { createSshHosts } from './fixture.ts';

test('a password and a one-time code are prompted for at the terminal, never shown or stored, and again by `host login`', async () => {
  const [build, laptop] = [new TestHost(), new TestHost()];
  const secrets = { password: ' correct horse é ', code: '27182818' };
  const { port, hostKey, passwords } = await startPasswordServer(build, secrets);
  const knownHosts = laptop.writeFile('known_hosts', `[127.0.0.1]:${port} ${hostKey}\n`);
  laptop.writeFile(
    'home/config',
    `HostName 127.0.0.1\nPort ${port}\nPubkeyAuthentication no\nIdentityFile none\nUserKnownHostsFile "${knownHosts}"\n`,
  );
  const unattended = await laptop.runFleet('host', 'add', 'build', '--ssh-config', 'config', '--yes');
  expect(unattended).toMatchObject({ code: 3, stderr: expect.stringMatching(/needs a password\n.*at a terminal/) });

  const terminal = await Tmux.open(laptop);
  async function logIn(command: string, expectedText: string) {
    await terminal.enterLine(`clear; ${command}`);
    await terminal.waitForScreen(/password:\s*$/);
    await terminal.enterLine(secrets.password);
    await terminal.waitForScreen('Code:');
    await terminal.enterLine(secrets.code);
    expect(await terminal.waitForScreen(expectedText)).not.toMatch(/horse|2718/);
  }
  await logIn('fleet host add build --ssh-config config', 'Open a shell');
  expect(await laptop.runOrThrow('host', 'ls')).toMatch(/build +up .* ssh build \(system ssh, for a password\)/);

  await build.runOrThrow('daemon', 'restart');
  const { items } = await laptop.waitForInbox((inbox) => inbox.items.length > 0);
  expect(items).toMatchObject([{ kind: 'login', message: 'build needs you to log in: run `fleet host login build`' }]);
  expect(await laptop.runFleet('whoami', '--host', 'build')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('fleet host login build'),
  });

  await terminal.enterLine('clear; fleet inbox');
  await terminal.waitForScreen('Run `fleet host login build`.');

  await terminal.enterLine('clear; fleet host login build');
  await terminal.waitForScreen(/password:\s*$/);
  await terminal.pressKeys('C-c');
  await terminal.waitForScreen(/\$\s*$/);
  await logIn('fleet host login build', 'The link to build is up');
  expect(await laptop.listInboxItems()).toEqual([]);
  expect(passwords).toEqual([secrets.password, secrets.password]);
  // The pattern also matches the link's own file, which proves that the search works.
  const stored = await laptop.exec(['grep', '-rlsE', 'correct horse|27182818|"destination"', laptop.root, build.root]);
  expect(stored.stdout).toMatch(/^.*hosts\/build\.json\n$/);
});

test('a link reconnects with the ssh agent of the owner’s latest command, and never with a pane’s', async () => {
  const { laptop, sshd, interruptLink } = await createSshHosts();
  writeFileSync(sshd.sshConfig, readFileSync(sshd.sshConfig, 'utf8').replace('IdentityAgent none', ''));
  const agents = [];
  for (const name of ['first', 'second']) {
    const env = { SSH_AUTH_SOCK: join(laptop.root, name) };
    const agent = laptop.spawn(['ssh-agent', '-D', '-a', env.SSH_AUTH_SOCK]);
    await once(agent.stdout, 'data');
    await laptop.exec(['ssh-add', sshd.identityFile], { env });
    agents.push({ agent, env });
  }
  const [first, second] = agents;
  await laptop.exec(['ssh-keygen', '-p', '-a', '1', '-N', 'secret', '-f', sshd.identityFile]);
  await laptop.runOrThrow('ls');
  expect((await laptop.exec(['fleet', 'host', 'add', 'build'], first)).code).toBe(0);

  first.agent.kill();
  await once(first.agent, 'exit');
  await interruptLink();
  await laptop.waitForInbox(({ items }) => items[0]?.kind === 'login');
  await laptop.runInPane('pane', `SSH_AUTH_SOCK='${second.env.SSH_AUTH_SOCK}' fleet whoami`);
  expect(await laptop.runFleet('whoami', '--host', 'build')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('passphrase'),
  });

  await laptop.exec(['fleet', 'ls'], second);
  const { items } = await laptop.waitForInbox(({ hosts }) => hosts[1]?.link === 'up');
  expect(items.map(({ kind }) => kind)).not.toContain('login');
  expect((await laptop.runJson('host', 'ls')).hosts[1]).toMatchObject({ carrier: 'ssh2' });

  // A command whose ssh agent has exited does not replace the running agent.
  await laptop.exec(['fleet', 'ls'], first);
  await interruptLink();
  await waitForLinkState(laptop, 'up');
});

test('--host offers to add a host from the ssh config, and --yes does not accept its host key', async () => {
  const { laptop, sshd, interruptLink } = await createSshHosts();
  const config = readFileSync(sshd.sshConfig, 'utf8').replace(/UserKnownHostsFile .*/, 'UserKnownHostsFile /dev/null');
  writeFileSync(sshd.sshConfig, `${config}Host *\nControlPath /nowhere/%C\n`);
  expect((await laptop.runFleet('ls', '--host', 'build')).stderr).toContain('Your ssh config knows it');
  expect((await laptop.runFleet('ls', '--host', 'Bild')).stderr).not.toContain('ssh config');
  expect(await laptop.runFleet('host', 'add', 'build', '--yes')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`--accept-key ${sshd.fingerprint}`),
  });

  const terminal = await Tmux.open(laptop, { cols: 200 });
  await terminal.enterLine('fleet run --host build --name far -- cat');
  await terminal.waitForScreen('[y/N]');
  await terminal.enterLine('y');
  expect(await terminal.waitForScreen('(yes/no)')).toContain(sshd.fingerprint);
  await terminal.enterLine('yes');
  await terminal.waitForScreen(/Linked to build[^]*build:far/);

  await interruptLink();
  await laptop.runOrThrow('daemon', 'restart');
  expect(await laptop.runJson('whoami', '--host', 'build')).toMatchObject({ host: 'build' });
});
