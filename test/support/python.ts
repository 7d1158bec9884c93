import { execFileSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const SYSTEM_SITE = '/usr/lib/python3/dist-packages';

/** pip's flags for a host with no package index. */
export const PIP_OFFLINE_FLAGS = '--no-index --no-build-isolation --no-deps --disable-pip-version-check';

/** The files of a project whose package `shop` has the console script `shop`, which prints `shop.VALUE`. */
export function getPythonProject(install: 'pth' | 'finder' | 'egg-link', root: 'src/' | ''): Record<string, string> {
  const layout = root ? "packages=['shop'], package_dir={'': 'src'}" : "packages=['shop']";
  return {
    '.gitignore': '.venv\n*.egg-info\n__pycache__\n.pytest_cache\n',
    'setup.py': `import setuptools\nsetuptools.setup(name='shop', version='1', ${layout}, entry_points={'console_scripts': ['shop=shop:main']})\n`,
    // With this file pip uses PEP 660, and setuptools writes a .pth file for a src layout and a finder for a flat one.
    ...(install !== 'egg-link' && {
      'pyproject.toml': '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n',
    }),
    [`${root}shop/__init__.py`]: "VALUE = 'checkout'\ndef main(): print('shop says', VALUE)\n",
    'tests/test_shop.py': "import shop\ndef test_value(): assert shop.VALUE == 'checkout'\n",
  };
}

/** Creates a virtualenv that holds copies of the system's pip, setuptools and pytest, and installs `project` as editable. */
export function createVirtualenv(prefix: string, project: string, env: Record<string, string>): void {
  execFileSync('/usr/bin/python3', ['-m', 'venv', '--without-pip', prefix], { env });
  const site = join(prefix, 'lib', readdirSync(join(prefix, 'lib'))[0]!, 'site-packages');
  const requiredPackages =
    /^(pip|setuptools|pkg_resources|_distutils_hack|distutils-precedence|wheel|_?pytest|pluggy|iniconfig|packaging|attrs?|py)\b/;
  for (const name of readdirSync(SYSTEM_SITE).filter((each) => requiredPackages.test(each)))
    execFileSync('cp', ['-a', join(SYSTEM_SITE, name), site]);
  const launchers = {
    pip: 'from pip._internal.cli.main import main',
    pytest: 'from pytest import console_main as main',
  };
  for (const [name, statement] of Object.entries(launchers)) {
    const script = `#!/bin/sh\n'''exec' "${prefix}/bin/python3" "$0" "$@"\n' '''\n${statement}\nraise SystemExit(main())\n`;
    writeFileSync(join(prefix, 'bin', name), script, { mode: 0o755 });
  }
  execFileSync(join(prefix, 'bin/pip'), ['install', ...PIP_OFFLINE_FLAGS.split(' '), '-e', project], {
    env,
    stdio: 'pipe',
  });
}
