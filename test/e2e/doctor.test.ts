import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { DoctorResult } from '#protocol/methods/daemon';
import { dependencies as pinnedVersions } from '../agent-clis/package.json';
import { TestHost } from '../support/test-host.ts';

async function runDoctor(host: TestHost, ...flags: string[]) {
  const { code, stdout } = await host.runFleet('doctor', '--json', ...flags);
  const checks: DoctorResult[] = JSON.parse(stdout).checks;
  for (const { state, fix } of checks) expect(fix === undefined).toBe(state === 'ok');
  return { code, ...Object.fromEntries(checks.map((check) => [check.name, check])) };
}

test('doctor reports each problem with a fix, locally and on another host', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost('build');
  build.writeFile('bin/codex', '#!/bin/sh\necho codex-cli 0.1.2\n', 0o755);
  const ok = { state: 'ok' };
  expect(await runDoctor(laptop)).toMatchObject({
    code: 0,
    daemon: ok,
    node: ok,
    git: ok,
    PATH: ok,
    confinement: ok,
    'link build': ok,
  });
  expect(await runDoctor(laptop, '--host', 'build')).toMatchObject({
    code: 0,
    codex: { state: 'ok', detail: expect.stringMatching(/^0\.1\.2 at /) },
    gemini: { state: 'note', fix: expect.stringContaining('npm install') },
  });

  const other = laptop.writeFile('other/fleet', '#!/bin/sh\n', 0o755);
  laptop.writeFile('other/git', '#!/bin/sh\necho git version 2.9.5\n', 0o755);
  laptop.writeFile('other/claude', '#!/bin/sh\necho "SyntaxError: too new" >&2; exit 1\n', 0o755);
  laptop.writeConfig('histroy_lines = 5');
  const env = { PATH: `${join(other, '..')}:${laptop.env.PATH}` };
  const { code, stdout } = await laptop.exec([join(laptop.bin, 'fleet'), 'doctor'], { env });
  expect(code).toBe(1);
  expect(stdout).toMatch(/failed +git +2\.9\.5 at .*\n +Install git 2\.\d+ or later/);
  expect(stdout).toMatch(/warning +PATH +`fleet` is .*other\/fleet, which is not .*\n +Remove it/);
  expect(stdout).toMatch(/warning +claude .*does not run: SyntaxError: too new/);
  expect(stdout).toMatch(/failed +settings .*histroy_lines/);
});

test('doctor notes an agent only if it is newer than the pinned version', async () => {
  const host = new TestHost();
  const testedVersions = Object.entries({
    claude: pinnedVersions['@anthropic-ai/claude-code'],
    codex: pinnedVersions['@openai/codex'],
    gemini: pinnedVersions['@google/gemini-cli'],
    opencode: pinnedVersions['opencode-ai'],
    pi: pinnedVersions['@earendil-works/pi-coding-agent'],
  });
  const installAgent = (name: string, version: string) =>
    host.writeFile(`bin/${name}`, `#!/bin/sh\necho ${version}\n`, 0o755);

  for (const [name, version] of testedVersions) installAgent(name, version);
  const current = await runDoctor(host);
  for (const [name] of testedVersions) expect(current).toMatchObject({ [name]: { state: 'ok' } });

  for (const [name, version] of testedVersions)
    installAgent(
      name,
      version.replace(/\d+$/, (patch) => `${Number(patch) + 1}`),
    );
  const newer = await runDoctor(host);
  for (const [name, version] of testedVersions) {
    const detail = expect.stringContaining(`newer than the tested ${version}`);
    expect(newer).toMatchObject({ code: 0, [name]: { state: 'note', detail } });
  }
});

test('doctor reports a daemon that cannot start and a link that is down', async () => {
  const laptop = new TestHost();
  const build = new TestHost();
  const viaScript = laptop.writeFile('via-script', `#!/bin/sh\nexec ${build.via} "$1"\n`, 0o755);
  await laptop.runOrThrow('host', 'add', 'build', '--via', `'${viaScript}'`);
  laptop.writeFile('via-script', '#!/bin/sh\necho no route to it >&2; exit 1\n');
  await build.runOrThrow('daemon', 'stop');
  await laptop.waitForInbox(({ hosts }) => hosts.some(({ link }) => link === 'stale'));
  const down = { state: 'failed', detail: expect.stringContaining('no route to it') };
  expect(await runDoctor(laptop)).toMatchObject({ code: 1, 'link build': down });
  expect(await runDoctor(laptop, '--host', 'build')).toMatchObject({ code: 1, daemon: down });

  const broken = new TestHost();
  broken.writeFile('fleet/state', 'a file where the directory belongs');
  expect(await runDoctor(broken)).toMatchObject({ code: 1, daemon: { state: 'failed' } });
});

test('daemon install writes a unit that systemd accepts, and removes it if systemctl fails', async () => {
  const host = new TestHost();
  const unit = join(host.home, '.config/systemd/user/fleet.service');
  const result = await host.runFleet('daemon', 'install');
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('systemctl --user daemon-reload') });
  expect(existsSync(unit)).toBe(false);

  // The test environment has no systemd user manager, so only systemctl is replaced by a stub.
  host.writeFile('bin/systemctl', '#!/bin/sh\necho "$@" >> ~/calls\n', 0o755);
  await host.runOrThrow('daemon', 'install');
  expect(await host.exec(['systemd-analyze', 'verify', '--man=no', unit])).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  });
  expect(readFileSync(unit, 'utf8')).toContain(`Environment="FLEET_HOME=${host.fleetHome}"`);
  await host.runOrThrow('daemon', 'install', '--remove');
  expect(existsSync(unit)).toBe(false);
  expect(readFileSync(join(host.home, 'calls'), 'utf8').trim().split('\n')).toEqual(
    ['daemon-reload', 'enable fleet', 'restart fleet', 'disable --now fleet'].map((call) => `--user ${call}`),
  );
});
