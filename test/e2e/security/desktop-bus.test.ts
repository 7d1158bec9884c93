import { once } from 'node:events';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { dropPrivileges, installPrivateCopy } from '../../support/unprivileged-user.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';

test('a confined pane reaches the keyring on the session bus, also after a restart, and never the service manager', async () => {
  const host = new TestHost();
  installPrivateCopy(host);
  dropPrivileges(host);
  const address = `unix:path=${encodeURI(join(host.root, 'bus'))}`;
  Object.assign(host.env, { XDG_RUNTIME_DIR: host.root, DBUS_SESSION_BUS_ADDRESS: address });
  await once(host.spawn(['dbus-daemon', '--session', `--address=${address}`, '--print-address']).stdout, 'data');
  const calls: string[] = [];
  for (const name of ['org.freedesktop.secrets', 'org.freedesktop.systemd1']) {
    host.spawn(['dbus-test-tool', 'echo', `--name=${name}`]);
    const call = `dbus-send --session --print-reply --dest=${name} / any.thing.Method`;
    await expect.poll(async () => (await host.exec(call.split(' '))).code).toBe(0);
    calls.push(call);
  }
  const pane = await ScriptedPane.start(host, 'job');
  const direct = `DBUS_SESSION_BUS_ADDRESS=${address} ${calls[1]}`;
  expect(await pane.getExitCodes(...calls, direct)).toEqual([0, 1, 1]);
  await host.runOrThrow('daemon', 'restart');
  expect(await pane.getExitCodes(...calls, direct)).toEqual([0, 1, 1]);
});
