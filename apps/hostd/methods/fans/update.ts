import { FleetError } from '#protocol/errors';
import type { UpdateResult } from '#protocol/methods/update';
import { readRevision } from '#worktree/base';
import { getAttemptRef } from '#worktree/refs';
import { getUpdateRefs } from '#worktree/review-refs';
import { getAttemptHostName, requireAttemptLink } from '../../fans/attempt-host.ts';
import type { AttemptHosts } from '../../fans/attempt-hosts.ts';
import type { Dependencies } from '../../fans/dependencies.ts';
import { type Attempt, type Fan, getAttemptPaneName, requireWorktrees } from '../../fans/fan-store.ts';
import { requireAttempt } from '../../fans/locate-fan.ts';
import { sendBase } from '../../fans/remote-fan-client.ts';
import { listSourceRepositories, planTransfers } from '../../fans/transfer-plan.ts';
import { updateLocalAttempt, type UpdateRequest } from '../../fans/update-attempt.ts';
import type { Link } from '../../links/link.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToFan } from '../../rpc/resolve-attempt.ts';
import type { VerificationService } from '../../verification/verification-service.ts';
import { requireOriginFan } from '../verification/resolve-attempts.ts';

type UpdateDependencies = Dependencies<'panes' | 'fans' | 'registry' | 'links' | 'identity'> & {
  attemptHosts: AttemptHosts;
  verification: VerificationService;
};

/** Resolves once the pane no longer shows the verdict of the previous files. */
async function updateAndAssess(
  dependencies: UpdateDependencies,
  fan: Fan,
  attempt: Attempt,
  request: UpdateRequest,
): Promise<UpdateResult> {
  const result = await updateLocalAttempt(dependencies, fan, attempt, request);
  const monitor = result.state === 'updated' ? dependencies.verification.findMonitor(fan, attempt) : undefined;
  monitor?.scheduleAssessment();
  await monitor?.lastAssessment;
  return result;
}

/** Sends `base` to the cache of the fan's repository on the host of `link`. */
async function sendUpdateBase(
  { identity }: UpdateDependencies,
  fan: Fan,
  link: Link,
  { env, signal }: Pick<UpdateRequest, 'env' | 'signal'>,
): Promise<void> {
  const sources = listSourceRepositories(identity.id, { ...fan, submodules: [], inherited: undefined });
  const query = { agents: [], stem: fan.name, caches: sources.map(({ cache }) => cache) };
  const capabilities = await link.call('fan.offer', query, { signal });
  const transferPlans = await planTransfers({ name: link.name, capabilities }, sources, env);
  await sendBase(fan, transferPlans, { link, env, signal, onBytes: () => {} });
}

export const updateMethod = defineMethod({
  name: 'update',
  permission: 'owner',
  locate: routeToFan,
  async handle(call, dependencies: UpdateDependencies) {
    const { params, signal } = call;
    const origin = await call.getOrigin();
    const { env } = origin;
    const { fan, attempts } = await requireOriginFan(dependencies.fans, params.fan, origin);
    requireWorktrees(fan);
    const base = await readRevision(fan.repository, params.onto, env);
    const [transfers, waitingNames] = [new Map<Link, Promise<void>>(), new Set<string>()];

    const runUpdate = async (attempt: Attempt, name: string): Promise<UpdateResult> => {
      const request = { onto: base.commit, promptsAgent: params.promptsAgent };
      const onWaiting = (isWaiting: boolean): void => {
        if (isWaiting === waitingNames.has(name)) return;
        waitingNames[isWaiting ? 'add' : 'delete'](name);
        call.emit([...waitingNames]).catch(() => {});
      };
      const link = requireAttemptLink(dependencies, attempt);
      if (!link) return updateAndAssess(dependencies, fan, attempt, { ...request, env, signal, onWaiting });
      const transfer = transfers.get(link) ?? sendUpdateBase(dependencies, { ...fan, base }, link, { env, signal });
      transfers.set(link, transfer);
      await transfer;
      return link.call('share.update', { ...request, id: fan.id, attempt: name }, { signal, onMessage: onWaiting });
    };
    const results = attempts.map(async (attempt) => {
      const name = getAttemptPaneName(fan, attempt);
      const host = getAttemptHostName(dependencies, attempt, call.hostName);
      const result = await runUpdate(attempt, name).catch((cause: unknown): UpdateResult => {
        const error = FleetError.from(cause).toBody();
        const hint = error.code === 'version' ? `Run \`fleet host upgrade ${host}\`.` : error.hint;
        return { state: 'failed', conflicts: [], error: { ...error, hint } };
      });
      if (result.state !== 'updated') return { name, host, ...result, saved: null };
      // Refreshes the copy that is shown while the attempt's host is down. Each later command reports its own failure.
      const attemptHost = dependencies.attemptHosts.getByAttempt(attempt);
      await attemptHost.getLatestSnapshot(fan, attempt, env).catch(() => {});
      return { name, host, ...result, saved: getUpdateRefs(getAttemptRef(fan.name, attempt.name)).before };
    });
    const onto = { commit: base.commit, label: base.label };
    return { fan: call.getAddress(fan.name), onto, attempts: await Promise.all(results) };
  },
});

export const shareUpdateMethod = defineMethod({
  name: 'share.update',
  permission: 'owner',
  async handle(call, dependencies: UpdateDependencies) {
    const { id, attempt: name, onto, promptsAgent } = call.params;
    if (dependencies.fans.attempt(name).fan.id !== id)
      throw new FleetError('not_found', `"${name}" belongs to a different fan on this host`, 'See `fleet fans` there.');
    const { env } = await call.getOrigin();
    const { fan, attempt } = await requireAttempt(dependencies.fans, name, { env });
    const onWaiting = (isWaiting: boolean): void => void call.emit(isWaiting).catch(() => {});
    return updateAndAssess(dependencies, fan, attempt, { onto, promptsAgent, env, signal: call.signal, onWaiting });
  },
});
