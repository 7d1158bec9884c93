import { cpSync, existsSync, lstatSync, readFileSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Repairs `npm install -g <git URL>`. npm prepares its temporary clone with a second `npm install`, which inherits
 * --global and replaces the installation directory with a symlink to the clone. npm then deletes the clone, which
 * breaks the installation. This restores a real directory with the dependencies that npm had already unpacked.
 */
export function repairGlobalGitInstall(root) {
  const {
    npm_config_global: isGlobal,
    npm_config_global_prefix: prefix,
    _PACOTE_NO_PREPARE_: isNestedInstall,
  } = process.env;
  if (isGlobal !== 'true' || isNestedInstall || !/\/git-clone\w+$/.test(root)) return;
  const { name, packages } = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8'));
  const installed = join(prefix, 'lib/node_modules', name);
  const isLink = lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink || realpathSync(installed) !== realpathSync(root)) return;
  unlinkSync(installed);
  for (const [path, { dev }] of Object.entries(packages)) {
    if (path && !dev && existsSync(join(root, path)))
      cpSync(join(root, path), join(installed, path), { recursive: true });
  }
}
