import { parseAddress } from '#protocol/address';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { readBase } from '#worktree/base';
import type { Predecessor } from '#worktree/inherited-work';
import type { Repository } from '#worktree/repository';
import type { AttemptHosts } from './attempt-hosts.ts';
import { createCommitMessage } from './attempt-snapshot.ts';
import { type FanAttempt, type FanStore, getAttemptPaneName } from './fan-store.ts';

/**
 * Returns the attempt that the value of `--base` names, or undefined if it is a git revision. A fan with one attempt,
 * such as that of a task, stands for that attempt.
 */
export async function findBaseAttempt(
  fans: FanStore,
  repository: Repository,
  base: string | undefined,
  env: Environment,
): Promise<FanAttempt | undefined> {
  if (base === undefined) return undefined;
  const { name } = parseAddress(base);
  const fan = fans.find(name.split('/')[0]);
  if (!fan) return undefined;
  if (await readBase(repository, { fan: fan.name, ref: base, env }).catch(() => undefined)) return undefined;
  if (fan.repository.gitDir !== repository.gitDir) {
    const checkout = fan.home ? `a checkout on ${fan.home.name}` : fan.repository.root;
    throw new FleetError('usage', `${name} belongs to ${checkout}`, 'Run the command in that repository.');
  }
  const [attempt, ...others] = fan.attempts;
  return name === fan.name && attempt && others.length === 0 ? { fan, attempt } : fans.attempt(name);
}

/** Takes a snapshot of the attempt. Throws if its host is unreachable, because the last copy may be incomplete. */
export async function readPredecessor(
  attemptHosts: AttemptHosts,
  { fan, attempt }: FanAttempt,
  env: Environment,
): Promise<Predecessor> {
  const name = getAttemptPaneName(fan, attempt);
  const { changes, stale } = await attemptHosts.getByAttempt(attempt).getLatestSnapshot(fan, attempt, env);
  if (stale && fan.cleanedAt === undefined) {
    const hint = `\`fleet keep ${name} --stale\` applies the last copy to the checkout.`;
    const message = `the work of ${name} cannot be read: ${stale.reason}`;
    throw new FleetError(stale.isMissing ? 'not_found' : 'unreachable', message, hint);
  }
  const sources = fan.inherited?.sources ?? [];
  return { name, changes, sources, subject: createCommitMessage(fan, name), startedAt: fan.createdAt };
}
