import { appendFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { startSshd } from '../../support/sshd.ts';

test('a remote pane gets the locale of SendEnv, also after a restart of the local daemon', async () => {
  const [laptop, build] = [new TestHost(), new TestHost()];
  const { LANG: _locale, ...env } = build.env;
  const sshd = await startSshd({ dir: build.root, alias: 'build', env, serverConfig: ['AcceptEnv LANG LC_*'] });
  appendFileSync(sshd.sshConfig, '  SendEnv LANG LC_*\n');
  // The daemon's own locale must not override that of the user's terminal.
  await laptop.exec(['fleet', 'ls'], { env: { LANG: 'C', LC_ALL: 'C' } });
  await laptop.runOrThrow('host', 'add', 'build', '--ssh-config', sshd.sshConfig);
  const readCharmap = async (name: string) => {
    await laptop.startPane(name, 'locale charmap', '--host', 'build');
    return laptop.waitForText(`build:${name}`, /UTF-8|ANSI/);
  };
  expect(await readCharmap('first')).toContain('UTF-8');
  await laptop.runOrThrow('daemon', 'restart');
  expect(await readCharmap('second')).toContain('UTF-8');
});
