import { execFileSync } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { InstallGuard } from './install-guard.ts';
import { rewriteEnvironment } from './tree-environment.ts';

function createFixture() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'fleet installs-')));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [prefix, worktree] = [join(root, 'prefix'), join(root, 'worktrees/attempt')];
  const site = join(prefix, 'lib/python3.12/site-packages');
  mkdirSync(site, { recursive: true });
  const writeFile = (path: string, content = '') => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  };
  const installEditable = (source: string, fileNames: string[]) => {
    const formatRow = (name: string) => `${name.includes(',') ? `"${name}"` : name},sha256=x,0\r\n`;
    for (const name of fileNames) writeFile(join(site, name));
    writeFile(join(site, 'shop-1.dist-info/RECORD'), fileNames.map(formatRow).join(''));
    const directUrl = { url: pathToFileURL(source), dir_info: { editable: true } };
    writeFile(join(site, 'shop-1.dist-info/direct_url.json'), JSON.stringify(directUrl));
  };
  const raise = vi.fn();
  const guard = new InstallGuard({
    paths: { state: root, worktrees: dirname(worktree) },
    alerts: { raise },
    panes: { all: () => [] },
    registry: { events: new EventEmitter() },
    checksDirectory: join(root, 'checks'),
  } as never);
  const getMessages = () => raise.mock.calls.map(([{ message }]) => message);
  return { root, prefix, site, worktree, guard, writeFile, installEditable, getMessages };
}

test('an install that the user did not have is removed with every file of its RECORD', async () => {
  const { prefix, site, worktree, guard, installEditable, getMessages } = createFixture();
  await guard.recordInstalls([prefix]);
  const property = fc.property(fc.array(fc.stringMatching(/^[a-z, é]{1,8}\.pth$/), { maxLength: 4 }), (fileNames) => {
    installEditable(worktree, fileNames);
    guard.revertInstalls(worktree, 'x/agent');
    expect(readdirSync(site)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 25 });
  expect(getMessages()[0]).toMatch(/x\/agent.*did not have it before$/);
});

test('a RECORD cannot remove a file outside the site directory that is not a launcher', async () => {
  const { root, prefix, worktree, guard, installEditable } = createFixture();
  await guard.recordInstalls([prefix]);
  installEditable(worktree, ['../../../bin/program', '../../../../notes']);
  guard.revertInstalls(worktree, 'x/agent');
  expect([join(prefix, 'bin/program'), join(root, 'notes')].map(existsSync)).toEqual([true, true]);
});

test('an install of another directory stays, and the alert reports a regular install that was replaced', async () => {
  const { prefix, site, worktree, guard, writeFile, installEditable, getMessages } = createFixture();
  writeFile(join(site, 'shop-1.dist-info/RECORD'));
  await guard.recordInstalls([prefix]);
  installEditable(`${worktree}-2`, ['shop.pth']);
  guard.revertInstalls(worktree, 'x/agent');
  expect(readdirSync(site)).toContain('shop.pth');
  guard.revertInstalls(`${worktree}-2`, 'x/agent-2');
  expect(getMessages()).toEqual([expect.stringMatching(/x\/agent-2\. Install it again/)]);
});

test("`npm link` in a worktree is reverted, and the user's own link returns", async () => {
  const { root, prefix, worktree, guard, writeFile, getMessages } = createFixture();
  const linkPackage = (directory: string, name: string, program: string) => {
    writeFile(
      join(directory, 'package.json'),
      JSON.stringify({ name, version: '1.0.0', bin: { [program]: 'cli.js' } }),
    );
    writeFile(join(directory, 'cli.js'));
    const env = { PATH: process.env.PATH, HOME: root, npm_config_prefix: prefix };
    execFileSync('npm', ['link', '--offline', '--no-audit', '--no-update-notifier'], { cwd: directory, env });
  };
  linkPackage(join(root, 'checkout'), '@team/shop', 'shop');
  await guard.recordInstalls([prefix]);
  linkPackage(worktree, '@team/shop', 'renamed');
  linkPackage(join(worktree, 'packages/extra'), 'extra', 'extra');
  await guard.recordInstalls([prefix]);
  guard.revertInstalls(worktree, 'x/agent');
  expect(['bin', 'lib/node_modules'].map((name) => readdirSync(join(prefix, name)))).toEqual([['shop'], ['@team']]);
  expect(realpathSync(join(prefix, 'bin/shop'))).toBe(join(root, 'checkout/cli.js'));
  expect(getMessages().map((message) => message.split('. ').at(-1))).toEqual([
    'fleet restored your link',
    'fleet removed the link',
  ]);
});

test('a conda environment without an editable install gets an overlay only in a Python project', async () => {
  const { root, prefix, worktree, writeFile } = createFixture();
  for (const path of ['bin/python3', 'conda-meta/history']) writeFile(join(prefix, path));
  const env = { PATH: `${prefix}/bin`, CONDA_PREFIX: prefix };
  const trees = { own: worktree, others: [join(root, 'checkout')] };
  expect(await rewriteEnvironment(env, trees)).toEqual(env);
  writeFile(join(worktree, 'pyproject.toml'));
  const { VIRTUAL_ENV, PATH } = await rewriteEnvironment(env, trees);
  expect(dirname(VIRTUAL_ENV!)).toBe(`${worktree}.overlays`);
  expect(PATH!.split(':')[0]).toBe(`${VIRTUAL_ENV}/bin`);
});
