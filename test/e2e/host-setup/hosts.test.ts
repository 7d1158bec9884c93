import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { startSshd } from '../../support/sshd.ts';
import { createSshHosts } from './fixture.ts';

test('hosts that are unresponsive, down or reject the key are listed with a reason, and block no command', async () => {
  const laptop = new TestHost();
  const servers = [];
  for (const alias of ['down', 'refusing', 'silent']) {
    const host = new TestHost();
    const sshd = await startSshd({ dir: host.root, alias, env: host.env });
    await laptop.runOrThrow('host', 'add', alias, '--ssh-config', sshd.sshConfig);
    servers.push(sshd);
  }
  const [down, refusing, silent] = servers;
  await laptop.startPane('asks', 'fleet report blocked; exec cat');
  writeFileSync(`${refusing.identityFile}.pub`, '');
  const unresponsiveServer = createServer((socket) => socket.on('error', () => {})).listen(0, '127.0.0.1');
  await once(unresponsiveServer, 'listening');
  onTestFinished(() => void unresponsiveServer.close());
  const port = `Port ${(unresponsiveServer.address() as AddressInfo).port}`;
  writeFileSync(silent.sshConfig, readFileSync(silent.sshConfig, 'utf8').replace(/Port \d+/, port));
  await Promise.all([
    once(unresponsiveServer, 'connection'),
    silent.stop(),
    down.stop(),
    refusing.stop().then(() => refusing.start()),
  ]);

  const { hosts, items } = await laptop.waitForInbox(
    (inbox) => inbox.items.length === 2 && inbox.hosts[1]?.reason?.includes('refused'),
  );
  expect(items).toMatchObject([{ pane: 'asks' }, { kind: 'login' }]);
  expect(hosts.slice(1)).toMatchObject([
    { link: 'stale', reason: expect.stringContaining('connection refused') },
    { link: 'stale', reason: expect.stringContaining('refused the login') },
    { link: 'stale' },
  ]);
  expect((await laptop.runJson('host', 'ls')).hosts[2]).toMatchObject({
    code: 'needs_login',
    hint: 'Run `fleet host login refusing`.',
  });

  // Each dial makes two connections, one by ssh2 and one by ssh. Without throttling, ten commands would make twenty.
  for (let i = 0; i < 10; i++) expect((await laptop.runFleet('whoami', '--host', 'refusing')).code).toBe(3);
  expect(refusing.log().match(/(closed by|Disconnected from) authenticating user/g).length).toBeLessThan(16);
});

test('one session multiplexes more streams than sshd allows channels, to a host defined through Include and Match', async () => {
  const build = new TestHost();
  const serverConfig = ['MaxSessions 1', 'LogLevel VERBOSE'];
  const sshd = await startSshd({ dir: build.root, alias: 'inner', env: build.env, serverConfig });
  const laptop = new TestHost();
  const included = laptop.writeFile(
    'included',
    readFileSync(sshd.sshConfig, 'utf8').replace('Host inner', 'Match originalhost b*'),
  );
  await laptop.runOrThrow(
    'host',
    'add',
    'build',
    '--ssh-config',
    laptop.writeFile('config', `Include "${included}"\n`),
  );
  await laptop.startPane('echo', 'echo ready; exec cat', '--host', 'build');

  const followers = Array.from({ length: 12 }, () => laptop.spawn(['fleet', 'peek', 'echo', '--follow']));
  await Promise.all(followers.map(({ stdout }) => once(stdout, 'data')));
  const outputEvents = followers.map(({ stdout }) => once(stdout, 'data'));
  await laptop.runOrThrow('send', 'echo', 'all of you');
  await Promise.all(outputEvents);
  expect(sshd.log().match(/Starting session/g)).toHaveLength(1);
});

test('a ProxyCommand gets the environment of `host add`, and a via command gets only the connection variables', async () => {
  const { laptop, sshd, interruptLink } = await createSshHosts();
  const proxy = `ProxyCommand sh -c '[ "$TOKEN" = open ] && exec /usr/bin/ssh -F "$INNER" -W %h:%p build'`;
  const config = laptop.writeFile('config', `${proxy}\n${readFileSync(sshd.sshConfig, 'utf8')}`);
  await laptop.runOrThrow('ls');
  const env = { TOKEN: 'open', INNER: sshd.sshConfig, KUBECONFIG: 'cluster' };
  expect(await laptop.exec(['fleet', 'host', 'add', 'build', '--ssh-config', config], { env })).toMatchObject({
    code: 0,
  });
  await interruptLink();
  await laptop.waitForInbox(({ hosts }) => hosts[1]?.link === 'up');
  expect(await laptop.runJson('whoami', '--host', 'build')).toMatchObject({ host: 'build' });

  const via = 'echo "[$TOKEN] [$KUBECONFIG]" >&2; false';
  expect((await laptop.exec(['fleet', 'host', 'add', 'pod', '--via', via], { env })).stderr).toContain('[] [cluster]');
});
