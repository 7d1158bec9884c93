import { execFile, spawnSync } from 'node:child_process';
import { cp, mkdir, mkdtemp, rename, rm, symlink } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const runProgram = promisify(execFile);
const PROJECT_ROOT = join(import.meta.dirname, '../..');

/** The commit of release 0.1.0. */
export const RELEASE_COMMIT = 'bacfb9d';

/** False in a source archive or a shallow clone. */
export function hasReleaseCommit(): boolean {
  return spawnSync('git', ['cat-file', '-e', `${RELEASE_COMMIT}^{commit}`], { cwd: PROJECT_ROOT }).status === 0;
}

/** Builds the release with its own build script and the installed dependencies, once. Returns its `dist` directory. */
export async function buildRelease(): Promise<string> {
  const cacheDirectory = join(PROJECT_ROOT, 'node_modules/.cache', `fleet-${RELEASE_COMMIT}`);
  const dist = join(cacheDirectory, 'dist');
  if (existsSync(dist)) return dist;
  // Not in the cache directory, because esbuild ignores a tsconfig.json under node_modules.
  const source = await mkdtemp(join(tmpdir(), 'fleet-release-'));
  try {
    const archive = join(source, 'source.tar');
    await runProgram('git', ['archive', '--output', archive, RELEASE_COMMIT], { cwd: PROJECT_ROOT });
    await runProgram('tar', ['-xf', archive], { cwd: source });
    await symlink(join(PROJECT_ROOT, 'node_modules'), join(source, 'node_modules'));
    await runProgram(process.execPath, ['scripts/build.mjs'], { cwd: source });
    await mkdir(cacheDirectory, { recursive: true });
    await cp(join(source, 'dist'), `${dist}.partial`, { recursive: true });
    await rename(`${dist}.partial`, dist);
    return dist;
  } finally {
    await rm(source, { recursive: true });
  }
}
