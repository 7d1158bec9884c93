import { FleetError } from '#protocol/errors';
import { listSettings } from './config-snapshot.ts';
import { FATAL_EXIT, FALSE_EXIT, type Git } from './git.ts';
import { usesLfs } from './lfs.ts';

export interface Remote {
  name: string;
  /** The push URL after `url.*.insteadOf`, followed by the URL as it is configured. */
  urls: string[];
}

/** The keys of git-config(1) and git-lfs-config(5) that select where a push or a fetch connects, or what it sends. */
const TRANSPORT_KEY =
  /^((url|http)\..+|remote\..+\.((lfs)?(push)?url|proxy)|lfs\.(push)?url|push\.pushoption|fetch\.bundleuri)$/s;

/** Returns the transport keys whose values differ between the configs of `before` and `after`. */
export async function listChangedTransportKeys(before: Git, after: Git): Promise<string[]> {
  const [oldSettings, newSettings] = await Promise.all([listSettings(before), listSettings(after)]);
  const formatValues = (settings: typeof oldSettings, key: string): string =>
    JSON.stringify(settings.filter((setting) => setting.key === key).map(({ value }) => value));
  return (
    [...new Set([...oldSettings, ...newSettings].map(({ key }) => key))]
      .filter((key) => TRANSPORT_KEY.test(key) && formatValues(oldSettings, key) !== formatValues(newSettings, key))
      // A URL in a key may contain a token.
      .map((key) => key.replace(/\..*[:/@].*\./s, '.*.'))
  );
}

/** Returns undefined if there is no remote `name`. */
export async function findRemote(git: Git, name: string): Promise<Remote | undefined> {
  const configuredUrl = await git.queryText(['config', '--get', `remote.${name}.url`]);
  if (configuredUrl === undefined || name.startsWith('-')) return undefined;
  return { name, urls: [await git.readText(['remote', 'get-url', '--push', name]), configuredUrl] };
}

/** Selects `requested`, or else the remote to which `git push` would send `baseBranch`. */
export async function selectPushRemote(git: Git, requested: string | undefined, baseBranch: string): Promise<Remote> {
  const names = (await git.readText(['remote'])).split('\n').filter(Boolean);
  const keys = [`branch.${baseBranch}.pushRemote`, 'remote.pushDefault', `branch.${baseBranch}.remote`];
  const configured = await Promise.all(keys.map((key) => git.queryText(['config', '--get', key])));
  const candidates = [...configured, 'origin', names.length === 1 ? names[0] : undefined];
  const name = requested ?? candidates.find((each) => each !== undefined && names.includes(each));
  const remote = name === undefined ? undefined : await findRemote(git, name);
  if (remote) return remote;
  const message = requested === undefined ? 'there is no remote to push to' : `there is no remote "${requested}"`;
  const hint = names.length > 0 ? `Use --remote with one of ${names.join(', ')}.` : 'Run `git remote add origin URL`.';
  throw new FleetError('not_found', message, hint);
}

/** Returns the commit of `branch` at `url`, or undefined if it has no such branch. */
export async function readRemoteTip(
  git: Git,
  url: string,
  branch: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const ref = `refs/heads/${branch}`;
  const lines = (await git.run(['ls-remote', '--', url, ref], { signal })).toString().split('\n');
  return lines.find((line) => line.endsWith(`\t${ref}`))?.split('\t')[0];
}

/** Like `readRemoteTip`, and fetches that commit from the push URL. Updates no ref. */
export async function fetchRemoteTip(
  git: Git,
  remote: Remote,
  branch: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const [url = ''] = remote.urls;
  const tip = await readRemoteTip(git, url, branch, signal);
  if (tip === undefined || (await git.resolveRef(`${tip}^{commit}`, [FALSE_EXIT, FATAL_EXIT]))) return tip;
  const flags = ['--quiet', '--no-tags', '--no-write-fetch-head', '--no-recurse-submodules'];
  await git.run(['fetch', ...flags, '--', url, `refs/heads/${branch}`], { signal });
  return tip;
}

/** Never forces, so a commit that someone pushes meanwhile makes it fail. */
export async function pushBranch(git: Git, { name }: Remote, branch: string, signal: AbortSignal): Promise<void> {
  const ref = `refs/heads/${branch}`;
  // Git LFS uploads its files in the pre-push hook, which does not run.
  if (await usesLfs(git, ref)) await git.run(['lfs', 'push', name, ref], { signal });
  const flags = ['--quiet', '--no-follow-tags', '--recurse-submodules=no'];
  await git
    .withConfig({ 'advice.pushUpdateRejected': 'false' })
    .run(['push', ...flags, name, `${ref}:${ref}`], { signal });
}
