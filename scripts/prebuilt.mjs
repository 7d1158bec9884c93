// `fleet host add` installs fleet on other platforms, but npm fetches koffi's binary only for the current one.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';

/** The platforms for which node-pty's package includes binaries. */
const PLATFORMS = ['linux-x64', 'linux-arm64', 'darwin-x64', 'darwin-arm64'];

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** Unpacks koffi's package for each platform into dist/prebuilt, and verifies it against the lock file. */
export function ensurePrebuilt(root) {
  const { packages } = readJson(join(root, 'package-lock.json'));
  const prebuilt = join(root, 'dist/prebuilt');
  mkdirSync(prebuilt, { recursive: true });
  for (const name of PLATFORMS.map((platform) => `koffi-${platform}`)) {
    const { version, integrity } = packages[`node_modules/@koromix/${name}`];
    const directory = join(prebuilt, name);
    if (existsSync(join(directory, 'package.json')) && readJson(join(directory, 'package.json')).version === version)
      continue;
    const tempDirectory = mkdtempSync(join(prebuilt, '.draft-'));
    try {
      // Under `npm pack` or `npm publish`, npm passes that command's own flags on to this call.
      const flags = [
        '--prefer-offline',
        '--dry-run=false',
        '--json=false',
        '--silent',
        `--pack-destination=${tempDirectory}`,
      ];
      execFileSync('npm', ['pack', `@koromix/${name}@${version}`, ...flags], { cwd: tempDirectory, stdio: 'pipe' });
      const tarball = readFileSync(join(tempDirectory, `koromix-${name}-${version}.tgz`));
      if (`sha512-${createHash('sha512').update(tarball).digest('base64')}` !== integrity) {
        throw new Error(`@koromix/${name} does not match its integrity hash in package-lock.json`);
      }
      execFileSync('tar', ['-xzf', '-', '--no-same-owner', '--exclude=musl_*'], { cwd: tempDirectory, input: tarball });
      rmSync(directory, { recursive: true, force: true });
      renameSync(join(tempDirectory, 'package'), directory);
    } finally {
      rmSync(tempDirectory, { recursive: true });
    }
  }
}
