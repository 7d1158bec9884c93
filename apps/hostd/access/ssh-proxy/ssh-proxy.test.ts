import { execFile, spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { generateKey, startSshd } from '../../../../test/support/sshd.ts';
import { computeKeyFingerprint } from '../../links/transport/ssh/public-key.ts';
import { createFakeHost } from '../../links/fake-host.fixture.ts';
import { ProxySession } from './proxy-session.ts';
import { createSigningKey } from './signatures.ts';
import { SshProxy } from './ssh-proxy.ts';
import { encodeStrings, encodeUint32 } from './wire-format.ts';

const run = promisify(execFile);
const runKeygen = (...args: string[]) => run('ssh-keygen', ['-q', ...args]);

/** A proxy for a new home directory, and an sshd that accepts the key `~/.ssh/key`. */
async function startProxy(keygenFlags = ['-t', 'ed25519'], hostKeyFlags = ['-t', 'ed25519']) {
  const { dir: home, env } = createFakeHost();
  vi.stubEnv('HOME', home);
  onTestFinished(() => void vi.unstubAllEnvs());
  mkdirSync(join(home, '.ssh'));
  const [key, knownHosts, hostKey, authority] = ['.ssh/key', '.ssh/known_hosts', 'host', 'ca'].map((name) =>
    join(home, name),
  );
  await Promise.all([
    runKeygen('-N', '', ...keygenFlags, '-f', key),
    runKeygen('-N', '', ...hostKeyFlags, '-f', hostKey),
    generateKey(authority),
  ]);
  await runKeygen('-s', authority, '-h', '-I', 'host', '-n', '127.0.0.1', `${hostKey}.pub`);
  const serverConfig = [`HostKey "${hostKey}"`, `HostCertificate "${hostKey}-cert.pub"`];
  const sshd = await startSshd({ dir: home, alias: 'server', env, serverConfig });
  // The client's IdentityFile is then only the public key, as in a pane.
  for (const suffix of ['', '.pub']) copyFileSync(`${key}.pub`, sshd.identityFile + suffix);
  const readPublicKey = (path: string) => readFileSync(`${path}.pub`, 'utf8');
  const trust = (marker: string, path: string) => writeFileSync(knownHosts, `${marker} * ${readPublicKey(path)}`);
  trust('', hostKey);
  writeFileSync(sshd.knownHosts, `* ${readPublicKey(hostKey)}@cert-authority * ${readPublicKey(authority)}`);

  const rejections: string[] = [];
  const fleetHosts = new Map<string, string>();
  const proxy = new SshProxy(home, {
    identifyClient: async () => ({
      throttle: (handle) => handle(),
      recordRejection: ({ message, hint }) => rejections.push(`${message}. ${hint}`),
    }),
    findFleetHostKeys: async () => fleetHosts,
    findLinkFiles: () => ({ configs: [], keys: [], agentSocket: undefined }),
    hasProxiedPanes: () => false,
    onFailure: () => expect.unreachable(),
  });
  const logIn = async ({ flags = [], command = 'true', agentSocket = '' } = {}) => {
    const options = ['-F', sshd.sshConfig, '-oIdentityAgent=SSH_AUTH_SOCK', '-oBatchMode=yes', ...flags];
    const clientEnv = { ...env, SSH_AUTH_SOCK: await proxy.openSocket(agentSocket) };
    return run('ssh', [...options, 'server', command], { env: clientEnv }).then(Boolean, () => false);
  };
  return { home, key, hostKey, authority, knownHosts, sshd, rejections, fleetHosts, readPublicKey, trust, logIn };
}

test.each([
  ['-t ed25519', '-t rsa -b 2048', 'rsa-sha2-256'],
  ['-t rsa -b 2048', '-t ecdsa -b 256', 'ecdsa-sha2-nistp256'],
  ['-t rsa -b 2048 -m PEM', '-t ecdsa -b 521', 'ecdsa-sha2-nistp521-cert-v01@openssh.com'],
  ['-t ecdsa -b 521', '-t rsa -b 2048', 'rsa-sha2-512-cert-v01@openssh.com'],
  ['-t ecdsa -b 384 -m PKCS8', '-t ed25519', 'ssh-ed25519'],
])('a key file of %s logs in to a host key of %s', async (keygenFlags, hostKeyFlags, algorithm) => {
  const { logIn, rejections } = await startProxy(keygenFlags.split(' '), hostKeyFlags.split(' '));
  const flags = [`-oHostKeyAlgorithms=${algorithm}`];
  expect(await logIn({ flags })).toBe(true);
  expect(await logIn({ flags: [...flags, '-oPubkeyAuthentication=unbound'] })).toBe(true);
  expect(rejections).toEqual([]);
});

test('a host certificate needs a known authority, and does not disguise a fleet host', async () => {
  const { logIn, trust, rejections, fleetHosts, readPublicKey, key, hostKey, authority } = await startProxy();
  trust('@cert-authority', authority);
  expect(await logIn()).toBe(true);
  trust('@cert-authority', key);
  expect(await logIn()).toBe(false);
  trust('@cert-authority', authority);
  fleetHosts.set(computeKeyFingerprint(Buffer.from(readPublicKey(hostKey).split(' ')[1], 'base64')), 'build');
  expect(await logIn()).toBe(false);
  expect(rejections).toEqual([expect.stringContaining('unknown key'), expect.stringContaining('login to build')]);
});

test('a forwarded proxy signs nothing', async () => {
  const { logIn, sshd, rejections } = await startProxy();
  const command = `ssh -F "${sshd.sshConfig}" -oIdentityAgent=SSH_AUTH_SOCK -oBatchMode=yes server true`;
  expect(await logIn({ flags: ['-A'], command })).toBe(false);
  expect(rejections).toEqual([expect.stringContaining('forwarded agent')]);
});

test('an encrypted key needs the user’s agent, whose destination constraints apply', async () => {
  const { logIn, rejections, home, key, knownHosts } = await startProxy();
  const agentSocket = join(home, 'agent');
  const agent = spawn('ssh-agent', ['-D', '-a', agentSocket]);
  onTestFinished(() => void agent.kill());
  await once(agent.stdout, 'data');
  const env = { PATH: process.env.PATH, SSH_AUTH_SOCK: agentSocket };
  await run('ssh-add', ['-H', knownHosts, '-h', 'server', key], { env });
  await runKeygen('-p', '-N', 'secret', '-a', '1', '-f', key);
  expect(await logIn()).toBe(false);
  expect(rejections).toEqual([expect.stringContaining(`ssh-add ${key}`)]);
  expect(await logIn({ agentSocket, flags: ['-oHostKeyAlgorithms=ssh-ed25519'] })).toBe(true);
});

test('a login is signed only after one bind that its host key has signed', async () => {
  const [userKey, hostKey, otherKey] = [0, 1, 2].map(() => createSigningKey(generateKeyPairSync('ed25519').privateKey));
  const knownHosts = join(createFakeHost().dir, 'known_hosts');
  writeFileSync(knownHosts, `server ssh-ed25519 ${hostKey.publicKey.toString('base64')}\n`);
  const encodeBind = (sessionId: string, signer = hostKey) => {
    const fields = [hostKey.publicKey, sessionId, signer.sign(Buffer.from(sessionId), 0)];
    return Buffer.concat([Buffer.of(27), encodeStrings('session-bind@openssh.com', ...fields), Buffer.of(0)]);
  };
  const login = Buffer.concat([
    encodeStrings('session'),
    Buffer.of(50),
    encodeStrings('user', 'ssh-connection', 'publickey'),
    Buffer.of(1),
    encodeStrings('ssh-ed25519', userKey.publicKey),
  ]);
  const isSignedAfter = async (...binds: Buffer[]) => {
    const session = new ProxySession({
      agentSocket: undefined,
      findFiles: () => ({ keys: [{ path: 'key', ...userKey }], knownHostsFiles: [knownHosts], agentSockets: [] }),
      findFleetHostKeys: async () => new Map(),
      onRejection: () => {},
      signal: new AbortController().signal,
    });
    for (const bind of binds) await session.handleMessage(bind);
    const request = Buffer.concat([Buffer.of(13), encodeStrings(userKey.publicKey, login), encodeUint32(0)]);
    return (await session.handleMessage(request))[0] === 14;
  };
  expect(await isSignedAfter(encodeBind('session'))).toBe(true);
  expect(await isSignedAfter()).toBe(false);
  expect(await isSignedAfter(encodeBind('session', otherKey))).toBe(false);
  expect(await isSignedAfter(encodeBind('another session'))).toBe(false);
  expect(await isSignedAfter(encodeBind('another session'), encodeBind('session'))).toBe(false);
});
