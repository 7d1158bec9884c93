import type { Environment } from '#protocol/environment';
import { formatConfig } from './config-snapshot.ts';
import { Git } from './git.ts';
import type { GitStore } from './repository.ts';

/** One URL of a remote. A remote has one for fetching, and one or more for pushing. */
export interface RemoteUrl {
  name: string;
  url: string;
  isPush: boolean;
}

/** The name becomes part of a refspec. */
const REMOTE_NAME = /^[\p{L}\d_][\p{L}\d_-]*([./][\p{L}\d_-]+)*$/u;
const HOST = String.raw`(?:\w[\w.-]*|\[[\da-f:.]+\])`;
const STANDARD_URL = new RegExp(
  String.raw`^(https?|git|ssh|git\+ssh|ssh\+git)://(?:([^/:]*)[^/]*@)?(${HOST}(?::\d+)?/[^?#]*)`,
  'i',
);
/** `HELPER::ADDRESS` and `SCHEME://` do not match. A path with `@` may be the rest of `user:password@host`. */
const SCP_URL = new RegExp(String.raw`^(?:\w[\w.+-]*@)?${HOST}:(?!:|//)[^@]+$`, 'i');

/**
 * Returns `url` without its password and query. Only an ssh URL keeps its user name, because over HTTP that may be a
 * token. Returns undefined for a local path, a remote helper, or a URL that cannot be parsed.
 */
export function toPublicUrl(url: string): string | undefined {
  if (/\p{Cc}/u.test(url)) return undefined;
  const [, scheme, user, location] = STANDARD_URL.exec(url) ?? [];
  if (!scheme || !location) return SCP_URL.test(url) ? url : undefined;
  // A password with an unescaped slash extends into what was parsed as the path.
  if (/\/\/[^/@:]*:[^/@]*\/.*@/.test(url)) return undefined;
  return `${scheme}://${user && /ssh/i.test(scheme) ? `${user}@` : ''}${location}`;
}

/** Replaces a push URL that cannot be sent. Without one, git would push to the fetch URL. */
const DISABLED_PUSH_URL = '/dev/null/push-disabled';

function selectNetworkRemotes(remotes: RemoteUrl[]): RemoteUrl[] {
  const converted = remotes.map((each) => ({ ...each, url: toPublicUrl(each.url) ?? '' }));
  const omitted = new Set(converted.filter(({ url, isPush }) => !url && !isPush).map(({ name }) => name));
  return converted
    .filter(({ name }) => REMOTE_NAME.test(name) && !omitted.has(name))
    .map((each) => ({ ...each, url: each.url || DISABLED_PUSH_URL }));
}

/** Returns the remotes that another host can use, with `url.*.insteadOf` applied and without credentials. */
export async function listNetworkRemotes(store: GitStore, env: Environment): Promise<RemoteUrl[]> {
  const output = await Git.inStore(store, env).readText(['remote', '--verbose']);
  const records = output.matchAll(/^(\S+)\t(.+) \((fetch|push)\)(?: \[.*\])?$/gm);
  return selectNetworkRemotes(
    Array.from(records, ([, name = '', url = '', use]) => ({ name, url, isPush: use === 'push' })),
  );
}

/** Returns a config file that defines `remotes`. They come from another host, so they are validated again. */
export function formatRemoteConfig(remotes: RemoteUrl[]): Buffer {
  const selected = selectNetworkRemotes(remotes);
  const settings = selected.flatMap(({ name, url, isPush }) => {
    // Without `pushurl`, a push follows a change of `url`.
    if (isPush && selected.every((each) => each.name !== name || each.url === url)) return [];
    // A fetched tag would look like an agent's tag, which prevents the eviction of a cache.
    const values = isPush
      ? { pushurl: url }
      : { url, fetch: `+refs/heads/*:refs/remotes/${name}/*`, tagOpt: '--no-tags' };
    return Object.entries(values).map(([key, value]): [string, string] => [`remote.${name}.${key}`, value]);
  });
  return formatConfig(settings);
}
