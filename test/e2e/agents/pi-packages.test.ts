import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { AgentFixture } from './fixture.ts';
import { PI } from './pi.ts';

test('packages are added, listed, updated and removed, and a failed install changes nothing', async () => {
  const { host } = await AgentFixture.open(PI);
  const runPackage = (...args: string[]) => host.runFleet('package', ...args, '--agent', 'pi');
  const readSettings = () => readFileSync(join(host.home, '.pi/agent/settings.json'), 'utf8');
  const path = dirname(dirname(host.writeFile('home/my tools/prompts/greet.md', 'Hello')));

  const { packages } = await host.runJson('package', 'add', '../my tools', '--agent', 'pi');
  expect(packages).toEqual([{ source: path, path }]);

  const settings = readSettings();
  expect(await runPackage('add', './absent')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/does not exist.*absent/s),
  });
  expect(await runPackage('update', 'pi')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('No matching package'),
  });
  expect(readSettings()).toBe(settings);
  expect(await runPackage('update')).toMatchObject({ code: 0 });
  expect((await runPackage('ls')).stdout).toContain('my tools');

  expect(await host.runJson('package', 'rm', path, '--agent', 'pi')).toMatchObject({ packages: [] });
  expect(await host.runFleet('package', 'ls', '--agent', 'codex')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('codex'),
  });
});

test('a git package whose update fails keeps its commit and its dependencies', async () => {
  const { host } = await AgentFixture.open(PI);
  delete host.env.PI_OFFLINE;
  host.writeFile('home/agent-bin/npm', '#!/bin/sh\necho no such dependency >&2; exit 1\n', 0o755);
  const runScript = async (script: string) => expect(await host.exec(['sh', '-ec', script])).toMatchObject({ code: 0 });
  await runScript('git config --global "url.$PWD.insteadOf" https://git.invalid/team/tools');
  const { packages } = await host.runJson('package', 'add', 'https://git.invalid/team/tools', '--agent', 'pi');
  const [{ path }] = packages;
  writeFileSync(join(path, 'dependency'), '');

  await runScript('echo {} > package.json; git add .; git commit -m broken');
  expect(await host.runFleet('package', 'update', '--agent', 'pi')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no such dependency'),
  });
  expect(['dependency', 'package.json'].map((name) => existsSync(join(path, name)))).toEqual([true, false]);
});
