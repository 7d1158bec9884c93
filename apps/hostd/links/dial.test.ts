import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { startSshd } from '../../../test/support/sshd.ts';
import { dial } from './dial.ts';
import { DIAL_TIMEOUT_MS } from './transport/limits.ts';
import { dialInTest, sendAndReceive, createFakeHost } from './fake-host.fixture.ts';

const MIB = 1024 * 1024;

const ROUTES = {
  via: async () => ({ via: 'printf "no newline"; sh -c' }),
  async ssh({ dir, env }) {
    const sshd = await startSshd({ dir, alias: 'box', env });
    onTestFinished(() => sshd.stop());
    return { destination: 'box', sshConfig: sshd.sshConfig };
  },
  async 'via ssh'(host) {
    return { via: `ssh -T -F '${(await ROUTES.ssh(host)).sshConfig}' box` };
  },
};

const isRunning = (pid) => /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)]).stdout.toString());

describe.each(Object.entries(ROUTES))('%s', (_name, createRoute) => {
  async function createLink(afterMarker) {
    const host = createFakeHost(afterMarker);
    return dialInTest(await createRoute(host), host);
  }

  test('carries bytes unchanged, and closes without an error after a clean exit', async () => {
    const link = await createLink('exec cat');
    const sent = randomBytes(8 * MIB);
    link.end(sent);
    const [received] = await Promise.all([buffer(link), once(link, 'close')]);
    expect(received.equals(sent)).toBe(true);
  });

  test('applies backpressure to the writer while nothing is read', async () => {
    const link = await createLink('exec cat');
    const size = 32 * MIB;
    let received = 0;
    const receivedOnceWritten = new Promise((resolve) => link.end(Buffer.alloc(size), () => resolve(received)));
    await expect.poll(() => link.readableLength).toBeGreaterThanOrEqual(link.readableHighWaterMark);
    for await (const chunk of link) {
      expect(chunk.length).toBeLessThan(MIB);
      received += chunk.length;
    }
    expect(await receivedOnceWritten).toBeGreaterThan(size / 2);
  });

  test('delivers the remaining output before the error', async () => {
    const link = await createLink('printf bye; echo "out of memory" >&2; exit 3');
    let received = '';
    const [error] = await once(
      link.on('data', (chunk) => (received += chunk)),
      'error',
    );
    expect(received).toBe('bye');
    expect(error.message).toMatch(/exited with 3: out of memory$/);
  });

  test.each(['destroy', 'abort'])('%s terminates the remote process', async (how) => {
    const host = createFakeHost('echo $$; exec cat');
    const caller = new AbortController();
    const { stream: link } = await dial(await createRoute(host), { env: host.env, signal: caller.signal });
    const pid = Number(String(await once(link, 'data')));
    expect(isRunning(pid)).toBe(true);
    if (how === 'destroy') link.destroy();
    else caller.abort();
    await once(link, 'close');
    await expect.poll(() => isRunning(pid)).toBe(false);
  });
});

test('a failed via command reports its last stderr lines, without escape sequences', async () => {
  const via = String.raw`printf '1\n2\n3\n\033[31mno such container\033[0m\n' >&2; false`;
  await expect(dialInTest({ via }, createFakeHost())).rejects.toMatchObject({
    code: 'unreachable',
    message: 'the via command exited with 1: 2; 3; no such container',
  });
});

test.each([
  ['true', 'ended before fleet-hostd answered'],
  ['yes', 'printed too much'],
])('the via command %s is rejected', async (via, message) => {
  await expect(dialInTest({ via }, createFakeHost())).rejects.toThrow(message);
});

test('an error is emitted only after buffered output is read', async () => {
  const host = createFakeHost('printf $$; exit 3');
  const link = await dialInTest({ via: 'sh -c' }, host);
  await once(link, 'readable');
  const pid = link.read();
  link.unshift(pid);
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(link.read()).toEqual(pid);
  await expect(text(link)).rejects.toThrow('exited with 3');
});

test('a child that ignores SIGTERM and stdin is killed', async () => {
  const link = await dialInTest({ via: 'sh -c' }, createFakeHost('trap "" TERM; echo $$; exec tail -f /dev/null'));
  const pid = Number(String(await once(link, 'data')));
  link.destroy();
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test('the timeout aborts a pending dial, but not an established link', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const host = createFakeHost();
  const silent = dialInTest({ via: 'cat; true' }, host);
  const link = await dialInTest({ via: 'sh -c' }, host);
  vi.advanceTimersByTime(DIAL_TIMEOUT_MS);
  await expect(silent).rejects.toMatchObject({ code: 'unreachable', message: expect.stringContaining('timed out') });
  expect(await sendAndReceive(link, 'alive')).toBe('alive');
});

test.each([{ via: 'cat; true' }, { destination: 'box', sshConfig: '/dev/null' }])(
  'aborting the signal cancels dialing %o',
  async (route) => {
    const { env } = createFakeHost();
    const caller = new AbortController();
    const dialing = dial(route, { env, signal: caller.signal });
    caller.abort();
    await expect(dialing).rejects.toThrow('cancelled');
    await expect(dial(route, { env, signal: caller.signal })).rejects.toThrow('cancelled');
  },
);
