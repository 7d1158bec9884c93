import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, rmSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { generateKey } from '../../../../../test/support/sshd.ts';
import { INTERACTIVE_DIAL_TIMEOUT_MS } from '../limits.ts';
import { sendAndReceive, createFakeHost } from '../../fake-host.fixture.ts';
import { createPrompter, startSshdHost } from './sshd-host.fixture.ts';

async function startAgentWithKey(host, file) {
  const env = { ...host.env, SSH_AUTH_SOCK: join(host.dir, 'agent') };
  const agent = spawn('ssh-agent', ['-D', '-a', env.SSH_AUTH_SOCK], { env });
  onTestFinished(() => void agent.kill());
  await once(agent.stdout, 'data');
  execFileSync('ssh-add', ['-q', file], { env });
  return { env };
}

async function generateUnauthorizedKey(host, name, type) {
  await generateKey(join(host.dir, name), { type });
  return join(host.dir, name);
}

const encryptKey = (file) => execFileSync('ssh-keygen', ['-p', '-a', '1', '-N', 'secret', '-f', file]);

test('skips an unreachable agent, a missing file and a rejected key', async () => {
  const host = await startSshdHost();
  const files = [join(host.dir, 'missing'), await generateUnauthorizedKey(host, 'stranger'), host.identityFile];
  const link = host.dial([`IdentityAgent "${host.dir}/gone"`, ...files.map((file) => `IdentityFile "${file}"`)]);
  expect(await sendAndReceive(link, 'hello')).toBe('hello');
});

test('a rejected key fails with needs_login, and succeeds with a certificate through the system ssh', async () => {
  const { dir } = createFakeHost();
  await generateKey(join(dir, 'ca'));
  const host = await startSshdHost([`TrustedUserCAKeys "${dir}/ca.pub"`]);
  const key = await generateUnauthorizedKey(host, 'stranger');
  await expect(host.dial([`IdentityFile "${key}"`])).rejects.toMatchObject({
    code: 'needs_login',
    message: `${userInfo().username}@127.0.0.1 refused the login (it takes publickey)`,
  });
  execFileSync('ssh-keygen', ['-q', '-s', join(dir, 'ca'), '-I', 'me', '-n', userInfo().username, `${key}.pub`]);
  const link = await host.dial([`IdentityFile "${key}"`]);
  expect([link.systemSshReason, await sendAndReceive(link, 'hello')]).toEqual(['a certificate', 'hello']);
});

test('suggests IdentitiesOnly when the host limits authentication attempts', async () => {
  const host = await startSshdHost(['MaxAuthTries 1']);
  const files = [await generateUnauthorizedKey(host, 'a'), await generateUnauthorizedKey(host, 'b'), host.identityFile];
  await expect(host.dial(files.map((file) => `IdentityFile "${file}"`))).rejects.toMatchObject({
    hint: expect.stringContaining('IdentitiesOnly'),
  });
});

test('no password is attempted when there is no user to prompt', async () => {
  const host = await startSshdHost(['PubkeyAuthentication no', 'PasswordAuthentication yes', 'LogLevel VERBOSE']);
  await expect(host.dial()).rejects.toMatchObject({ code: 'needs_login', message: 'the login needs a password' });
  await host.stop();
  expect(host.log()).toMatch(/Connection from/);
  expect(host.log()).not.toMatch(/Failed (password|none)/);
});

test('an encrypted key works through the agent, or with its passphrase', async () => {
  const host = await startSshdHost();
  const withAgent = await startAgentWithKey(host, host.identityFile);
  const copy = join(host.dir, 'no public half');
  copyFileSync(host.identityFile, copy);
  encryptKey(copy);
  const directives = [`IdentityFile "${copy}"`, 'IdentityAgent SSH_AUTH_SOCK'];
  await expect(host.dial(directives)).rejects.toMatchObject({
    code: 'needs_login',
    message: `the login needs the passphrase of ${copy}`,
  });
  expect((await host.dial(directives, withAgent)).systemSshReason).toBeUndefined();

  const prompter = createPrompter('wrong', 'secret');
  const link = await host.dial(directives, { prompter });
  expect([link.systemSshReason, await sendAndReceive(link, 'hello')]).toEqual(['a passphrase', 'hello']);
  expect(prompter.asked).toEqual(Array(2).fill({ prompt: expect.stringContaining('passphrase'), isSecret: true }));
});

test('an open master connection is used when a new login would fail', async () => {
  const host = await startSshdHost();
  const controlPath = join(host.dir, '..', 'master');
  const master = spawn('ssh', ['-F', host.sshConfig, '-M', '-S', controlPath, 'box', 'echo open; cat']);
  onTestFinished(() => void master.kill());
  await once(master.stdout, 'data');
  rmSync(host.identityFile);
  expect(await sendAndReceive(host.dial([`ControlPath ${controlPath}`, 'ControlMaster auto']), 'hello')).toBe('hello');
});

test('the timeout is suspended during a prompt', async () => {
  const host = await startSshdHost();
  encryptKey(host.identityFile);
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const ask = async () => vi.advanceTimersByTime(10 * INTERACTIVE_DIAL_TIMEOUT_MS) && 'secret';
  expect(await sendAndReceive(host.dial([], { prompter: { ask } }), 'hello')).toBe('hello');
});

test('IdentitiesOnly restricts agent keys to the configured identities', async () => {
  const host = await startSshdHost();
  const { env } = await startAgentWithKey(host, host.identityFile);
  rmSync(host.identityFile);
  const agent = `IdentityAgent "${env.SSH_AUTH_SOCK}"`;
  const another = `IdentityFile "${await generateUnauthorizedKey(host, 'stranger')}"`;
  await expect(host.dial([agent, another])).rejects.toMatchObject({ code: 'needs_login' });
  for (const directives of [[another, 'IdentitiesOnly no'], [], [`IdentityFile "${host.identityFile}.pub"`]]) {
    expect((await host.dial([agent, ...directives])).systemSshReason).toBeUndefined();
  }
});

test('an RSA key signs with SHA-2, from its file and from the agent', async () => {
  const host = await startSshdHost();
  const key = await generateUnauthorizedKey(host, 'rsa', 'rsa');
  copyFileSync(`${key}.pub`, `${host.identityFile}.pub`);
  const directives = [`IdentityFile "${key}"`, 'IdentityAgent SSH_AUTH_SOCK'];
  expect(await sendAndReceive(host.dial(directives), 'file')).toBe('file');
  expect(await sendAndReceive(host.dial(directives, await startAgentWithKey(host, key)), 'agent')).toBe('agent');
});
