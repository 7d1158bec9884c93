import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';

const project = fileURLToPath(new URL('../..', import.meta.url));
const temporaryRoot = mkdtempSync(join(tmpdir(), 'fleet-install-'));
const checkout = join(temporaryRoot, 'checkout');
const stubCompilerDirectory = join(temporaryRoot, 'no-compilers');

// Under `npm test`, the npm_* variables describe that run, and would affect the npm commands below.
const envWithoutNpm = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_registry)/.test(name)),
);
const env = { ...envWithoutNpm, PATH: `${stubCompilerDirectory}:${process.env.PATH}` };

const runProgram = (cwd: string, program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd, env, encoding: 'utf8', stdio: 'pipe' });

beforeAll(() => {
  mkdirSync(stubCompilerDirectory);
  for (const tool of ['cc', 'c++', 'gcc', 'g++', 'clang', 'clang++', 'make', 'cmake']) {
    writeFileSync(join(stubCompilerDirectory, tool), '#!/bin/sh\nexit 127\n', { mode: 0o755 });
  }
  for (const file of runProgram(project, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split(
    '\0',
  )) {
    if (file && existsSync(join(project, file))) cpSync(join(project, file), join(checkout, file));
  }
  runProgram(checkout, 'git', 'init');
  runProgram(checkout, 'git', 'add', '.');
  runProgram(
    checkout,
    'git',
    '-c',
    'user.name=Dev',
    '-c',
    'user.email=dev@example.com',
    'commit',
    '--no-gpg-sign',
    '-m',
    'All',
  );
});
afterAll(() => rmSync(temporaryRoot, { recursive: true, force: true }));

function expectDemoToRun(prefix: string) {
  const temporary = mkdtempSync(join(temporaryRoot, 'tmp-'));
  const output = execFileSync(join(prefix, 'bin/fleet'), ['demo'], {
    cwd: temporaryRoot,
    env: { PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, TMPDIR: temporary },
    encoding: 'utf8',
  });
  expect(output).toContain('The agents in this demo are scripted');
  expect(output).toMatch(/scripted-asker +blocked \(permission\)/);
  expect(output).toMatch(/build +fix-flaky-test\/scripted-fixer +done/);
  // The demo's race condition is real, so the number of runs varies, and the base may fail too rarely for `fixed`.
  expect(output).toMatch(/scripted-fixer +build +(fixed|passing) +(\d+)\/\2 /);
  expect(output).toMatch(/scripted-deleter +laptop +suspect +(\d+)\/\1 /);
  expect(output).toMatch(/\$ sh repeat-test.sh\n20 of 20 runs passed/);
  expect(output).toMatch(/Document add\(\)\n\w+ Implement add\(\)\n\w+ Fix the race\n/);
  expect(readdirSync(temporary)).toEqual([]);
}

async function expectWebAppToLoad(prefix: string) {
  const home = mkdtempSync(join(temporaryRoot, 'home-'));
  const hostEnv = { PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, HOME: home, FLEET_HOME: home };
  const runFleet = (...args: string[]) =>
    execFileSync(join(prefix, 'bin/fleet'), args, { env: hostEnv, encoding: 'utf8' });
  try {
    const { url } = JSON.parse(runFleet('web', '--port', '0', '--json'));
    const [script] = /\/assets\/[\w-]+\.js/.exec(await (await fetch(url)).text())!;
    expect(await (await fetch(url + script)).text()).toContain('Nothing needs you');
  } finally {
    runFleet('daemon', 'stop');
  }
}

test('a global install from a git URL runs the demo, with no compiler, also over an earlier install', async () => {
  const prefix = join(temporaryRoot, 'from-git');
  runProgram(temporaryRoot, 'npm', 'install', '-g', '--prefix', prefix, `git+file://${checkout}`);
  runProgram(temporaryRoot, 'npm', 'install', '-g', '--prefix', prefix, `git+file://${checkout}`);
  expectDemoToRun(prefix);
  await expectWebAppToLoad(prefix);
});

test('a global install of the tarball from a fresh checkout runs the demo, with no compiler and no checkout', async () => {
  const prefix = join(temporaryRoot, 'from-tarball');
  const tarball = runProgram(checkout, 'npm', 'pack', '--silent', '--pack-destination', temporaryRoot)
    .trim()
    .split('\n')
    .at(-1)!;
  rmSync(join(checkout, 'node_modules'), { recursive: true });
  rmSync(join(checkout, 'dist'), { recursive: true });
  runProgram(temporaryRoot, 'npm', 'install', '-g', '--prefix', prefix, join(temporaryRoot, tarball));
  expectDemoToRun(prefix);
  await expectWebAppToLoad(prefix);
});
