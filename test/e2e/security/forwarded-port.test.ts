import { once } from 'node:events';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { getSetprivPrefix, IS_ROOT } from '../../support/unprivileged-user.ts';

const SERVER = `net.createServer((socket) => { console.log("accepted"); socket.end("secret") })
  .listen(0, "127.0.0.1", () => console.log("listening"))`;

test.runIf(IS_ROOT)('a forwarded port rejects connections from other users', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  await build.startPane('web', `node -e '${SERVER}'; exit`);
  await build.waitForText('web', 'listening');
  const forwarding = laptop.spawn(['fleet', 'forward', 'build:web', '--json']);
  const { local_port: port } = JSON.parse(String(await once(forwarding.stdout, 'data')));
  const runClient = async (prefix: string[], script: string) =>
    (await laptop.exec([...prefix, 'bash', '-c', script], { cwd: '/' })).stdout;

  const warning = once(forwarding.stderr, 'data');
  expect(await runClient(getSetprivPrefix(), `cat < /dev/tcp/127.0.0.1/${port}`)).toBe('');
  expect(String(await warning)).toContain('refused a connection from another user');
  expect(await runClient(getSetprivPrefix(), `cat < /dev/tcp/::ffff:127.0.0.1/${port}`)).toBe('');
  // The kernel lists a closed socket with uid 0.
  forwarding.kill('SIGSTOP');
  await runClient(getSetprivPrefix(), `echo request > /dev/tcp/127.0.0.1/${port}`);
  forwarding.kill('SIGCONT');

  for (const address of ['127.0.0.1', '::ffff:127.0.0.1'])
    expect(await runClient([], `cat < /dev/tcp/${address}/${port}`)).toBe('secret');
  expect((await build.waitForText('web', /accepted\s+accepted/)).match(/accepted/g)).toHaveLength(2);
});
