import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import ssh2, { type AuthContext, type Session } from 'ssh2';
import { onTestFinished } from 'vitest';
import type { TestHost } from '../../support/test-host.ts';
import { generateKey } from '../../support/sshd.ts';

/**
 * Starts an ssh server that requires a password and then a one-time code. sshd can verify these only for a real
 * account.
 */
export async function startPasswordServer(host: TestHost, secrets: { password: string; code: string }) {
  const keyFile = join(host.root, 'host_key');
  const hostKey = await generateKey(keyFile);
  const passwords: string[] = [];

  function handleSession(session: Session) {
    session.on('exec', (accept, _reject, { command }) => {
      const channel = accept();
      const shell = spawn('/bin/sh', ['-c', command], { env: host.env });
      channel.pipe(shell.stdin.on('error', () => {}));
      shell.stdout.pipe(channel);
    });
  }

  const server = new ssh2.Server({ hostKeys: [readFileSync(keyFile)] }, (client) => {
    let hasPassword = false;
    const authenticate = (context: AuthContext) => {
      if (context.method === 'password') {
        passwords.push(context.password);
        hasPassword = context.password === secrets.password;
      }
      if (!hasPassword) return context.reject(['password']);
      if (context.method !== 'keyboard-interactive') return context.reject(['keyboard-interactive'], true);
      context.prompt('Code: ', ([code]) => (code === secrets.code ? context.accept() : context.reject()));
    };
    client.on('error', () => {}).on('authentication', authenticate);
    client.on('session', (accept) => handleSession(accept()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { port: (server.address() as AddressInfo).port, hostKey, passwords };
}
