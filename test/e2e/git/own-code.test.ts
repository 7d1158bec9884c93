import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { listFilesRecursively, readTextFile } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { createVirtualenv, getPythonProject, PIP_OFFLINE_FLAGS } from '../../support/python.ts';
import { Tmux } from '../../support/tmux.ts';

const IMPORT = 'import shop; shop.main()';

/** Returns the path and checksum of each file, excluding bytecode. */
const listChecksums = (directory: string) =>
  execFileSync('find', [`${directory}/`, '-type', 'f', '!', '-name', '*.pyc', '-exec', 'cksum', '{}', '+'], {
    encoding: 'utf8',
  })
    .split('\n')
    .sort();

function activateVirtualenv(host: TestHost, prefix: string): void {
  createVirtualenv(prefix, host.cwd, host.env);
  Object.assign(host.env, { VIRTUAL_ENV: prefix, PATH: `${prefix}/bin:${host.env.PATH}` });
}

async function runAttempt(host: TestHost, ...flags: string[]): Promise<string> {
  await host.runOrThrow('fan', 'x', '--agents', 'agent', '--yes', '--size', '200x100', ...flags);
  await host.runOrThrow('wait', 'x', '--until', 'exit');
  return host.runOrThrow('peek', 'x/agent');
}

test.each([
  { install: 'pth', root: 'src/', location: 'inside', copy: false, flags: [], marker: /^__editable__.*\.pth$/ },
  { install: 'finder', root: '', location: 'outside', copy: false, flags: [], marker: /_finder\.py$/ },
  { install: 'egg-link', root: 'src/', location: 'outside', copy: false, flags: ['--unconfined'], marker: /egg-link$/ },
  { install: 'egg-link', root: '', location: 'inside', copy: true, flags: [], marker: /egg-link$/ },
  { install: 'finder', root: '', location: 'linked', copy: true, flags: ['--unconfined'], marker: /_finder\.py$/ },
] as const)(
  'an attempt tests and installs its own code: $install install, virtualenv $location, copy $copy, $flags',
  async ({ install, root, location, copy, flags, marker }) => {
    const bin = copy ? '.venv/bin/' : '';
    const report = `${bin}pytest -q | tail -1; ${bin}python -m pytest -q | tail -1; ${bin}shop`;
    const host = TestHost.createWithProject(
      {
        agent: `sed -i s/checkout/attempt/ ${root}shop/__init__.py; ${report}
          ${bin}pip install -q ${PIP_OFFLINE_FLAGS} -e . 2> pip.log; echo "pip exited with $?"; ${bin}python -I -c '${IMPORT}'`,
      },
      { ...getPythonProject(install, root), ...(copy && { '.fleet.toml': 'copy = [".venv"]' }) },
    );
    const prefix = location === 'inside' ? join(host.cwd, '.venv') : join(host.home, 'virtualenvs/shop');
    activateVirtualenv(host, prefix);
    if (location === 'linked') symlinkSync(prefix, join(host.cwd, '.venv'));
    const site = join(prefix, 'lib', readdirSync(join(prefix, 'lib'))[0]!, 'site-packages');
    expect(readdirSync(site)).toContainEqual(expect.stringMatching(marker));
    const before = listChecksums(prefix);

    expect(await runAttempt(host, ...flags)).toMatch(
      /^1 failed.*\n1 failed.*\nshop says attempt\npip exited with 0\nshop says attempt\n/,
    );
    expect(listChecksums(prefix)).toEqual(before);
    expect((await host.exec(['python', '-c', IMPORT], { cwd: host.home })).stdout).toBe('shop says checkout\n');
  },
);

test("a resumed agent, a shell and a check use the attempt's code, and a deleted package is not imported from the checkout", async () => {
  const host = TestHost.createWithProject(
    { agent: `if [ -e resumed ]; then shop; else sed -i s/checkout/attempt/ shop/__init__.py; : > resumed; fi` },
    getPythonProject('finder', ''),
  );
  const prefix = join(host.home, 'virtualenv');
  activateVirtualenv(host, prefix);
  const before = listChecksums(prefix);
  await runAttempt(host);
  await host.runOrThrow('resume', 'x/agent');
  await host.waitForText('x/agent', 'shop says attempt');

  await host.runFleet('verify', 'x', '--repeat', '1', '--', `pip install -q ${PIP_OFFLINE_FLAGS} -e . && pytest -q`);
  expect(await host.runOrThrow('why', 'x/agent')).toContain("assert 'attempt' == 'checkout'");
  expect(listChecksums(prefix)).toEqual(before);

  host.writeFile('bin/shell', '#!/bin/sh\nshop; rm -r shop; shop 2>&1 | tail -1; echo finished; read line\n', 0o755);
  const terminal = await Tmux.open(host);
  await terminal.enterLine('SHELL=$(command -v shell) fleet shell x/agent');
  expect(await terminal.waitForScreen('finished')).toMatch(/shop says attempt\n[^]*No module named 'shop'/);
});

test('the user’s virtualenv is read-only for a confined attempt', async () => {
  const host = TestHost.createWithProject(
    {
      agent: `sed -i s/checkout/attempt/ src/shop/__init__.py; . ~/virtualenv/bin/activate; shop
        python -I -m pip install -q ${PIP_OFFLINE_FLAGS} -e . 2>&1 | grep -o -m1 'Read-only file system'`,
    },
    getPythonProject('pth', 'src/'),
  );
  const prefix = join(host.home, 'virtualenv');
  activateVirtualenv(host, prefix);
  const before = listChecksums(prefix);
  expect(await runAttempt(host)).toBe('shop says attempt\nRead-only file system\n');
  expect(listChecksums(prefix)).toEqual(before);
});

const INSTALL = `install -q ${PIP_OFFLINE_FLAGS} -e .`;

const listInstallAlerts = async (host: TestHost): Promise<string[]> =>
  JSON.parse(await host.runOrThrow('inbox', '--json'))
    .items.filter(({ kind }) => kind === 'install')
    .map(({ message }) => message);

test.each(['active', 'inactive'])(
  'an unconfined attempt that runs the %s virtualenv by its path installs into the overlay',
  async (state) => {
    const host = TestHost.createWithProject(
      {
        agent: `sed -i s/checkout/attempt/ src/shop/__init__.py; "$BASE/bin/pip" ${INSTALL}; echo "pip exited with $?"
          . "$BASE/bin/activate"; pip ${INSTALL}; echo "pip exited with $?"; shop
          /usr/bin/python3 -m venv --without-pip .venv; .venv/bin/python -c 'import sys; print(sys.prefix == "'"$PWD"'/.venv")'
          PYTHONPATH="$PYTHONPATH:$HOME/custom" python -c 'import sitecustomize'`,
      },
      getPythonProject('pth', 'src/'),
    );
    const prefix = (host.env.BASE = join(host.cwd, '.venv'));
    if (state === 'active') activateVirtualenv(host, prefix);
    else createVirtualenv(prefix, host.cwd, host.env);
    host.writeFile('home/custom/sitecustomize.py', 'print("customized")\n');
    const before = listChecksums(prefix);
    expect(await runAttempt(host, '--unconfined')).toBe(
      'pip exited with 0\npip exited with 0\nshop says attempt\nTrue\ncustomized\n',
    );
    expect(listChecksums(prefix)).toEqual(before);
    expect(await listInstallAlerts(host)).toEqual([]);
  },
);

test.each([
  { install: 'finder', root: '', until: 'exit' },
  { install: 'egg-link', root: 'src/', until: 'clean' },
] as const)('a $install install that bypasses the overlay is reverted at $until', async ({ install, root, until }) => {
  // Without PYTHONPATH, pip writes to the virtualenv as uv does.
  const host = TestHost.createWithProject(
    {
      agent: `sed -i "s/shop=shop/renamed=shop/" setup.py; PYTHONPATH= ~/virtualenv/bin/pip ${INSTALL}
        ls ~/virtualenv/bin/renamed && echo installed; ${until === 'clean' ? 'read line' : ''}`,
    },
    getPythonProject(install, root),
  );
  const prefix = join(host.home, 'virtualenv');
  activateVirtualenv(host, prefix);
  const before = listChecksums(prefix);
  await host.runOrThrow('fan', 'x', '--agents', 'agent', '--yes', '--unconfined');
  await host.waitForText('x/agent', 'installed');
  if (until === 'clean') {
    await host.runOrThrow('daemon', 'restart');
    await host.runOrThrow('clean', 'x', '--yes');
  }
  await expect
    .poll(() => listInstallAlerts(host))
    .toEqual([expect.stringContaining(`shop at the worktree of x/agent. fleet restored your install of ${host.cwd}`)]);
  expect(listChecksums(prefix)).toEqual(before);
  expect(statSync(join(prefix, 'bin/shop')).mode & 0o100).toBe(0o100);
  expect((await host.exec(['python', '-c', IMPORT], { cwd: host.home })).stdout).toBe('shop says checkout\n');
});

test('`pip install --user` installs for the attempt alone, which still imports the user’s packages', async () => {
  const pip = `/usr/bin/python3 -m pip ${INSTALL} --user --no-warn-script-location`;
  const host = TestHost.createWithProject(
    {
      agent: `sed -i s/checkout/attempt/ src/shop/__init__.py; ${pip}; shop; /usr/bin/python3 -c 'import personal'`,
    },
    getPythonProject('pth', 'src/'),
  );
  Object.assign(host.env, { PIP_BREAK_SYSTEM_PACKAGES: '1', PIP_ROOT_USER_ACTION: 'ignore' });
  expect(await host.exec(['sh', '-c', pip])).toMatchObject({ code: 0 });
  const [version] = readdirSync(join(host.home, '.local/lib'));
  host.writeFile(`home/.local/lib/${version}/site-packages/personal.py`, 'print("personal")\n');
  const before = listChecksums(join(host.home, '.local/lib'));
  expect(await runAttempt(host, '--unconfined')).toBe('shop says attempt\npersonal\n');
  expect(listChecksums(join(host.home, '.local/lib'))).toEqual(before);
  expect(await listInstallAlerts(host)).toEqual([]);
});

test('a worktree and its agent get the umask of `fan`, and not that of the daemon', async () => {
  const host = TestHost.createWithProject(
    { agent: ': > created; stat -c "%n %a" . src src/file script created ~/private' },
    { 'src/file': '', script: '' },
  );
  host.writeFile('home/private', '', 0o600);
  const script = `chmod +x script; ln -s ~/private link; umask 077; fleet daemon restart
    umask 002; fleet fan x --agents agent --yes && fleet wait x --until exit`;
  expect(await host.exec(['sh', '-c', script])).toMatchObject({ code: 0 });
  expect(await host.runOrThrow('peek', 'x/agent')).toMatch(
    /^\. 775\nsrc 775\nsrc\/file 664\nscript 775\ncreated 664\n.*private 600\n$/,
  );
});

test('packages that an attempt installs survive clean and restore, and are deleted with the fan', async () => {
  const host = TestHost.createWithProject(
    {
      agent: `if [ -e started ]; then installed; else : > started; cp "$(command -v shop)" "$VIRTUAL_ENV/bin/installed"; fi`,
    },
    getPythonProject('pth', 'src/'),
  );
  activateVirtualenv(host, join(host.cwd, '.venv'));
  await runAttempt(host);
  const fanDirectory = dirname((await host.getPane('x/agent')).cwd);
  await host.runOrThrow('clean', 'x', '--yes');
  expect(existsSync(fanDirectory)).toBe(false);
  await host.runOrThrow('restore', 'x');
  await host.runOrThrow('resume', 'x/agent');
  await host.waitForText('x/agent', 'shop says');
  await host.runOrThrow('clean', 'x', '--forget', '--yes');
  expect(listFilesRecursively(join(host.fleetHome, 'worktrees'))).toEqual([]);
});

test.each([false, true])("workspace links resolve to the attempt's packages, with copy %s", async (copy) => {
  const host = TestHost.createWithProject(
    {
      agent: `sed -i s/checkout/attempt/ packages/cart/index.js; cart
        node -p 'require("@shop/cart") + " " + require("sibling")'`,
    },
    {
      '.gitignore': 'node_modules\n',
      'package.json': '{ "workspaces": ["packages/*"], "dependencies": { "sibling": "file:../sibling" } }',
      'packages/cart/package.json': '{ "name": "@shop/cart", "version": "1.0.0", "bin": { "cart": "cli.js" } }',
      'packages/cart/index.js': 'module.exports = "checkout";\n',
      'packages/cart/cli.js': '#!/usr/bin/env node\nconsole.log("cart says", require("./index.js"));\n',
      ...(copy && { '.fleet.toml': 'copy = ["**/node_modules"]' }),
    },
  );
  host.writeFile('home/sibling/package.json', '{ "name": "sibling", "version": "1.0.0" }');
  host.writeFile('home/sibling/index.js', 'module.exports = "sibling";\n');
  const npm = [join(dirname(process.execPath), 'npm'), 'install', '--offline', '--no-audit', '--no-update-notifier'];
  expect(await host.exec(npm)).toMatchObject({ code: 0 });
  const modules = join(host.cwd, 'node_modules');
  Object.assign(host.env, { PATH: `${modules}/.bin:${host.env.PATH}` }, !copy && { NODE_PATH: modules });

  expect(await runAttempt(host)).toBe('cart says attempt\nattempt sibling\n');
  expect(readTextFile(host.cwd, 'packages/cart/index.js')).toContain('checkout');
});
