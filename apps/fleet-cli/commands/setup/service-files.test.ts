import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { formatLaunchdAgent, formatSystemdUnit } from './service-files.ts';

const command = ['/usr/bin/env', 'fleet'];

test('the files in deploy/ match the output of `daemon install` for a fleet on the PATH', async () => {
  await expect(formatSystemdUnit({ command, env: {} })).toMatchFileSnapshot('../../../../deploy/fleet.service');
  const env = { PATH: '/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin' };
  await expect(formatLaunchdAgent({ command, env })).toMatchFileSnapshot('../../../../deploy/fleet.hostd.plist');
});

test('a path with special characters stays one argument in both formats', () => {
  const path = '/my "home"/100%/$x/<a&b>\\';
  const launcher = { command: ['/bin/node', path], env: { FLEET_HOME: path } };
  expect(formatSystemdUnit(launcher)).toContain(
    String.raw`Environment="FLEET_HOME=/my \"home\"/100%%/$x/<a&b>\\"
ExecStart=/bin/node "/my \"home\"/100%%/$$x/<a&b>\\" daemon restart`,
  );
  const parseScript = 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))';
  const plist = JSON.parse(
    execFileSync('python3', ['-c', parseScript], { input: formatLaunchdAgent(launcher), encoding: 'utf8' }),
  );
  expect(plist).toMatchObject({
    ProgramArguments: ['/bin/node', path, 'daemon', 'restart'],
    EnvironmentVariables: { FLEET_HOME: path },
    AbandonProcessGroup: true,
  });
});
