import { realpathSync } from 'node:fs';
import { isAbsolute, join, relative } from 'node:path';
import { FleetError } from '#protocol/errors';
import { type Attempt, listLocalAttempts, type Fan, type FanStore } from '../../fans/fan-store.ts';
import { getWorktreePath, requireFan, type SearchOrigin } from '../../fans/locate-fan.ts';

/** Returns all attempts for `FAN`, or one attempt for `FAN/ATTEMPT`. */
export function resolveAttempts(fans: FanStore, name: string): { fan: Fan; attempts: Attempt[] } {
  if (!name.includes('/')) return { fan: fans.get(name), attempts: fans.get(name).attempts };
  const { fan, attempt } = fans.attempt(name);
  return { fan, attempts: [attempt] };
}

/** Like `resolveAttempts`, for a command that needs the user's repository. */
export async function requireOriginFan(
  fans: FanStore,
  name: string,
  origin: SearchOrigin,
): Promise<{ fan: Fan; attempts: Attempt[] }> {
  const { fan, attempts } = resolveAttempts(fans, name);
  if (fan.home) throw new FleetError('usage', `the checkout of ${fan.name} is on ${fan.home.name}`, 'Run it there.');
  return { fan: await requireFan(fans, fan.name, origin), attempts };
}

/** Returns `cwd` relative to the checkout or attempt worktree that contains it, or undefined if none does. */
export function getRepositoryRelativePath(fan: Fan, cwd: string | undefined): string | undefined {
  if (cwd === undefined) return undefined;
  const relativizeTo = (root: string): string[] => {
    try {
      return [relative(realpathSync(root), cwd)].filter((path) => !/^\.\.(\/|$)/.test(path));
    } catch {
      return [];
    }
  };
  return [...listLocalAttempts(fan).map((attempt) => getWorktreePath(fan, attempt)), fan.repository.root].flatMap(
    relativizeTo,
  )[0];
}

/** Like git, resolves `path` against `cwd` if that is in the repository. */
export function toPathspec(fan: Fan, path: string, cwd: string | undefined): string {
  const [, magic = '', plain = ''] = /^(:[!^]|:\(exclude\))?(.*)$/s.exec(path) ?? [];
  if (plain.startsWith(':')) return path;
  const relativePath = isAbsolute(plain)
    ? getRepositoryRelativePath(fan, plain)
    : join(getRepositoryRelativePath(fan, cwd) ?? '', plain);
  if (relativePath !== undefined && !/^\.\.(\/|$)/.test(relativePath))
    return `:(top${magic && ',exclude'})${relativePath.replace(/^\.\/?$/, '')}`;
  throw new FleetError('usage', `${path} is outside the repository`, 'Name a file or a directory in the repository.');
}
