import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { connect, createServer, Socket } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { sendAndReceive, createFakeHost } from '../../fake-host.fixture.ts';
import { startSshdHost } from './sshd-host.fixture.ts';

test.each(['ProxyCommand false', 'ProxyJump 127.0.0.1:1', 'ProxyCommand sleep 1000'])(
  'an open ControlMaster is used instead of %s',
  async (directive) => {
    const host = await startSshdHost();
    const controlPath = join(host.dir, '..', 'master');
    const master = spawn('ssh', ['-F', host.sshConfig, '-M', '-S', `${controlPath}-${host.port}`, 'box', 'echo; cat']);
    onTestFinished(() => void master.kill());
    await once(master.stdout, 'data');
    const link = await host.dial([`ControlPath ${controlPath}-%p`, directive]);
    expect([link.systemSshReason, await sendAndReceive(link, 'hello')]).toEqual(['an open ControlMaster', 'hello']);
  },
);

test('ssh connects through a firewall that allows only OpenSSH clients', async () => {
  const host = await startSshdHost();
  const firewall = createServer((client) => {
    client
      .on('error', () => {})
      .once('data', (greeting) => {
        if (!greeting.includes('OpenSSH')) return void client.destroy();
        const server = connect(host.port, '127.0.0.1').on('error', () => {});
        server.write(greeting);
        client.pipe(server).pipe(client);
      });
  }).listen(0, '127.0.0.1');
  await once(firewall, 'listening');
  onTestFinished(() => void firewall.close());
  const link = await host.dial([`Port ${firewall.address().port}`], { acceptKeys: [host.fingerprint] });
  expect([link.systemSshReason, await sendAndReceive(link, 'hello')]).toEqual(['its handshake', 'hello']);
});

const createSystemError = (code: string) => Object.assign(new Error(`connect ${code}`), { code });

test.each([
  ['EHOSTUNREACH', createSystemError('EHOSTUNREACH')],
  ['EPERM', createSystemError('EPERM')],
  ['EHOSTUNREACH on the second address', new AggregateError(['ECONNREFUSED', 'EHOSTUNREACH'].map(createSystemError))],
])('ssh connects where Node gets %s', async (_name, error) => {
  const host = await startSshdHost();
  const spy = vi.spyOn(Socket.prototype, 'connect').mockImplementation(function (this: Socket) {
    setImmediate(() => this.destroy(error));
    return Object.assign(this, { connecting: true });
  });
  onTestFinished(() => spy.mockRestore());
  const link = await host.dial();
  expect([link.systemSshReason, await sendAndReceive(link, 'hello')]).toEqual(['network access', 'hello']);
});

test.each([
  [['SendEnv LANG LC_* REJECTED'], undefined, 'C.UTF-8,größe,,'],
  [['SendEnv LANG LC_*', 'SendEnv -LC_*'], undefined, 'C.UTF-8,,,'],
  [['SendEnv LC_*', 'SetEnv LANG=POSIX'], 'SetEnv', 'POSIX,größe,,'],
  [[], undefined, ',,,'],
])('%j sends the same variables as ssh', async (directives, systemSshReason, expected) => {
  const host = await startSshdHost(['AcceptEnv LANG LC_* UNSELECTED']);
  const printer = createFakeHost('read line; echo "$LANG,$LC_PAPER,$REJECTED,$UNSELECTED"');
  copyFileSync(join(printer.bin, 'fleet-hostd'), join(host.bin, 'fleet-hostd'));
  const env = { LANG: 'C.UTF-8', LC_PAPER: 'größe', REJECTED: '1', UNSELECTED: '1' };
  const link = await host.dial(directives, { env });
  expect([link.systemSshReason, await sendAndReceive(link, '\n')]).toEqual([systemSshReason, `${expected}\n`]);
});
