import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { DIST, type TestHost } from './test-host.ts';

export const IS_ROOT = process.getuid!() === 0;

/**
 * An account that exists on every Linux system and owns no files. `nobody` is unsuitable, because root's files appear
 * to belong to it in a user namespace.
 */
const ACCOUNT = 'daemon';

export const getSetprivPrefix = (account = ACCOUNT): string[] => {
  const [uid, gid] = ['-u', '-g'].map((flag) => execFileSync('id', [flag, account], { encoding: 'utf8' }).trim());
  return ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups'];
};

/** Installs a private copy of fleet on `host`, which a test may try to modify. Returns its directory. */
export function installPrivateCopy(host: TestHost): string {
  const dist = join(host.root, 'package/dist');
  cpSync(DIST, dist, { recursive: true });
  for (const name of ['node-pty', 'koffi', '@koromix']) {
    const options = { recursive: true, dereference: true, filter: (path: string) => !/win32|darwin/.test(path) };
    cpSync(join(DIST, '../node_modules', name), join(dist, '../node_modules', name), options);
  }
  for (const name of readdirSync(host.bin)) rmSync(join(host.bin, name));
  // The Node that runs the tests may be in root's home directory.
  if (process.execPath.startsWith('/usr/')) symlinkSync(process.execPath, join(host.bin, 'node'));
  else cpSync(process.execPath, join(host.bin, 'node'));
  for (const name of ['fleet', 'fleet-hostd']) symlinkSync(join(dist, `${name}.cjs`), join(host.bin, name));
  return dist;
}

/**
 * Runs all later commands of `host` as an unprivileged user, who becomes the owner of its files. Call
 * `installPrivateCopy` first.
 */
export function dropPrivileges(host: TestHost): void {
  if (!IS_ROOT) return;
  execFileSync('chown', ['-hR', `${ACCOUNT}:`, host.root]);
  const [spawn, prefix] = [host.spawn.bind(host), getSetprivPrefix()];
  host.spawn = (command, options) => spawn([...prefix, ...command], options);
}
