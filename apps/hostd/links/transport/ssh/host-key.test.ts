import { spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { generateKey } from '../../../../../test/support/sshd.ts';
import { sendAndReceive, createFakeHost } from '../../fake-host.fixture.ts';
import { createPrompter, startSshdHost } from './sshd-host.fixture.ts';

const readHostKey = (host) => readFileSync(host.knownHosts, 'utf8').trim().replace(/^\S+ /, '');

describe.each([
  ['ssh2', []],
  ['the system’s ssh', ['BindAddress 127.0.0.1']],
])('through %s', (_carrier, carrier) => {
  const permissive = [...carrier, 'StrictHostKeyChecking no', 'NoHostAuthenticationForLocalhost yes'];

  test('an unknown key is displayed, and is accepted only by its fingerprint or "yes"', async () => {
    const host = await startSshdHost();
    writeFileSync(host.knownHosts, '');
    for (const options of [{ acceptKeys: ['SHA256:other'] }, { prompter: createPrompter('y') }]) {
      await expect(host.dial(permissive, options)).rejects.toMatchObject({
        code: 'host_key_unknown',
        message: expect.stringContaining(host.fingerprint),
        hint: expect.stringContaining(`--accept-key ${host.fingerprint}`),
      });
    }
    expect(readFileSync(host.knownHosts, 'utf8')).toBe('');
    const prompter = createPrompter('yes');
    await host.dial(permissive, { prompter });
    expect(prompter.asked).toEqual([{ prompt: expect.stringContaining(host.fingerprint), isSecret: false }]);
    expect(await sendAndReceive(host.dial(permissive), 'known')).toBe('known');
  });

  test.each(['ed25519', 'ecdsa'])(
    'a key that differs from the known %s key is rejected even with --accept-key',
    async (type) => {
      const host = await startSshdHost();
      writeFileSync(
        host.knownHosts,
        `[127.0.0.1]:${host.port} ${await generateKey(join(host.dir, 'old'), { type })}\n`,
      );
      await expect(
        host.dial(permissive, { acceptKeys: [host.fingerprint], prompter: createPrompter('yes') }),
      ).rejects.toMatchObject({
        code: 'host_key_changed',
        hint: expect.stringContaining(`ssh-keygen -R '[127.0.0.1]:${host.port}'`),
      });
    },
  );

  test('a revoked key is rejected even if it is known', async () => {
    const host = await startSshdHost();
    appendFileSync(host.knownHosts, `@revoked * ${readHostKey(host)}\n`);
    await expect(host.dial(permissive)).rejects.toMatchObject({
      code: 'host_key_changed',
      message: expect.stringMatching('revoked'),
    });
  });

  test('with UserKnownHostsFile /dev/null, an accepted key is remembered and a change is detected', async () => {
    const host = await startSshdHost();
    const withoutKnownHosts = [...permissive, 'UserKnownHostsFile /dev/null', 'HostKeyAlias pet'];
    await host.dial(withoutKnownHosts, { acceptKeys: [host.fingerprint] });
    expect(await sendAndReceive(host.dial(withoutKnownHosts), 'again')).toBe('again');
    const other = await startSshdHost();
    await expect(host.dial([...withoutKnownHosts, `Port ${other.port}`])).rejects.toMatchObject({
      code: 'host_key_changed',
    });
  });
});

test('the key of every jump host is verified like that of the destination', async () => {
  const [host, jump] = [await startSshdHost(), await startSshdHost()];
  const directives = [
    'ProxyJump first,second',
    'Host first',
    `Port ${jump.port}`,
    `IdentityFile "${jump.identityFile}"`,
    'StrictHostKeyChecking no',
    'Host box second',
    `Port ${host.port}`,
    `IdentityFile "${host.identityFile}"`,
  ];
  await expect(host.dial(directives)).rejects.toMatchObject({
    code: 'host_key_unknown',
    message: expect.stringContaining(jump.fingerprint),
  });
  expect(await sendAndReceive(host.dial(directives, { acceptKeys: [jump.fingerprint] }), 'hello')).toBe('hello');
  writeFileSync(host.knownHosts, `[127.0.0.1]:${jump.port} ${readHostKey(host).split('\n')[0]}\n`);
  await expect(host.dial(directives)).rejects.toMatchObject({ code: 'host_key_changed' });
});

test('an accepted key is appended on a new line', async () => {
  const host = await startSshdHost();
  const entry = readFileSync(host.knownHosts, 'utf8');
  writeFileSync(host.knownHosts, '# no final newline');
  await host.dial([], { acceptKeys: [host.fingerprint] });
  await host.dial([], { acceptKeys: [host.fingerprint] });
  expect(readFileSync(host.knownHosts, 'utf8')).toBe(`# no final newline\n${entry}`);
});

test('an accepted key is stored hashed in a new directory, where ssh finds it', async () => {
  const host = await startSshdHost();
  const file = join(host.dir, 'new directory', 'known hosts');
  const directives = [`UserKnownHostsFile "${file}" "${file}2"`, 'HashKnownHosts yes'];
  await host.dial(directives, { acceptKeys: [host.fingerprint] });
  expect(readFileSync(file, 'utf8')).toMatch(/^\|1\|\S+ ssh-ed25519 \S+\n$/);
  expect(spawnSync('ssh-keygen', ['-F', `[127.0.0.1]:${host.port}`, '-f', file]).status).toBe(0);
  expect(await sendAndReceive(host.dial(directives), 'hello')).toBe('hello');
});

test("the system ssh verifies a host certificate, and an authority's key is not accepted as a host key", async () => {
  const { dir } = createFakeHost();
  const [authority] = [await generateKey(join(dir, 'ca')), await generateKey(join(dir, 'host'), { type: 'ecdsa' })];
  spawnSync('ssh-keygen', ['-s', join(dir, 'ca'), '-h', '-I', 'box', '-n', '127.0.0.1', join(dir, 'host.pub')]);
  const host = await startSshdHost([`HostKey "${dir}/host"`, `HostCertificate "${dir}/host-cert.pub"`]);
  writeFileSync(host.knownHosts, `@cert-authority * ${readHostKey(host)}\n`);
  await expect(host.dial()).rejects.toMatchObject({ code: 'host_key_unknown' });
  writeFileSync(host.knownHosts, `@cert-authority * ${authority}\n`);
  expect((await host.dial()).systemSshReason).toBe('a host certificate');
});

test.each([
  ['[127.0.0.?]:*', []],
  ['127.0.0.1', []],
  ['pet', ['HostKeyAlias pet']],
])('a key in the global file under %s is known', async (name, directives) => {
  const host = await startSshdHost();
  writeFileSync(host.knownHosts, `${name} ${readHostKey(host)}\n`);
  const files = ['UserKnownHostsFile none', `GlobalKnownHostsFile /no/such/file "${host.knownHosts}"`];
  expect(await sendAndReceive(host.dial([...files, ...directives]), 'hello')).toBe('hello');
});

test('the algorithm of the known key is preferred when a host has several keys', async () => {
  const rsaFile = join(createFakeHost().dir, 'rsa');
  const rsaKey = await generateKey(rsaFile, { type: 'rsa' });
  const host = await startSshdHost([`HostKey "${rsaFile}"`]);
  writeFileSync(host.knownHosts, `[127.0.0.1]:${host.port} ${rsaKey}\n`);
  expect(await sendAndReceive(host.dial(), 'hello')).toBe('hello');
});
