import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function isInstalled(directory) {
  const { '': project, ...locked } = readJson(join(directory, 'package-lock.json')).packages;
  return Object.keys({ ...project.dependencies, ...project.devDependencies }).every((name) => {
    const manifest = join(directory, 'node_modules', name, 'package.json');
    return existsSync(manifest) && readJson(manifest).version === locked[`node_modules/${name}`].version;
  });
}

/** Installs the locked packages of `directory` if they are missing. None of them needs its install script. */
export function ensurePackages(directory) {
  if (isInstalled(directory)) return;
  // Under `npm install -g <git URL>`, npm passes its --global and --prefix on to this call.
  const flags = [
    '--global=false',
    `--prefix=${directory}`,
    '--include=dev',
    '--ignore-scripts',
    '--no-audit',
    '--no-fund',
  ];
  execFileSync('npm', ['ci', ...flags], { cwd: directory, stdio: ['ignore', process.stderr, 'inherit'] });
}
