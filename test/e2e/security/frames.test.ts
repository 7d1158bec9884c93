import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { decodeFrame, encodeFrame } from '#protocol/frames';
import { addLengthPrefix, FrameSplitter } from '#protocol/framing';
import { OWN_HELLO } from '#protocol/version';
import { TestHost } from '../../support/test-host.ts';

const HELLO = encodeFrame(['hello', OWN_HELLO]);

test('an invalid frame closes only its own connection, with a reason', async () => {
  const host = new TestHost();
  await host.runOrThrow('run', '--name', 'calm', '--', 'cat');
  const { socket: path, pid } = await host.getDaemonStatus();
  const otherClient = host.waitForText('calm', 'afterwards');

  const getCloseReason = async (bytes: Uint8Array, { hangUp = false } = {}) => {
    const socket = connect(path);
    socket[hangUp ? 'end' : 'write'](bytes);
    const received = Buffer.concat(await socket.toArray());
    const [type, reason] = decodeFrame(Array.from(new FrameSplitter().split(received)).at(-1)!);
    return type === 'bye' ? reason.message : `no reason after ${type}`;
  };
  expect(await getCloseReason(Buffer.from([0xff, 0xff, 0xff, 0xff]))).toMatch(/over the limit/);
  expect(await getCloseReason(Buffer.from('GET / HTTP/1.1\r\n\r\n'))).toMatch(/over the limit/);
  expect(await getCloseReason(Buffer.concat([HELLO, addLengthPrefix(Buffer.of(0xdc, 0xff))]))).toMatch(/not msgpack/);
  expect(await getCloseReason(Buffer.concat([HELLO, addLengthPrefix(Buffer.of(0x01))]))).toMatch(/ill-formed/);
  expect(await getCloseReason(HELLO.subarray(0, 10), { hangUp: true })).toMatch(/truncated/);
  expect(await getCloseReason(encodeFrame(['hello', { min: 5, max: 6, version: '5.0.0' }]))).toMatch(
    /share no protocol/,
  );

  await host.runOrThrow('send', 'calm', 'afterwards');
  await otherClient;
  expect((await host.getDaemonStatus()).pid).toBe(pid);
});
