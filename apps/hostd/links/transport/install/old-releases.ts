import { existsSync, lstatSync, readdirSync, readlinkSync, rmSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';

/** Keeps every release that has been current since boot, because a keeper or an agent may still use it. */
export function removeUnusedReleases(releases: string, bootedAt: number = Date.now() - 1000 * uptime()): void {
  const currentLink = join(releases, 'current');
  const current = existsSync(currentLink) ? readlinkSync(currentLink) : undefined;
  const older = readdirSync(releases)
    .filter((name) => name !== 'current')
    .map((name) => ({ name, createdAt: lstatSync(join(releases, name)).mtimeMs }))
    .filter(({ createdAt }) => createdAt < bootedAt)
    .sort((a, b) => b.createdAt - a.createdAt)
    .map(({ name }) => name);
  // A name with a leading dot is the temporary directory of an interrupted installer.
  const currentAtBoot = older.find((name) => !name.startsWith('.'));
  for (const name of older) {
    if (name !== current && name !== currentAtBoot) rmSync(join(releases, name), { recursive: true, force: true });
  }
}
