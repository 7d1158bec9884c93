import { summarizeTests } from '#arbiter/test-evidence';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { Result } from '#protocol/methods';
import { formatTruncatedList } from '#protocol/text';
import type { AttemptChanges } from '#worktree/change-record';
import { Git } from '#worktree/git';
import { assertValidBranchName } from '#worktree/keep-branch';
import {
  fetchRemoteTip,
  findRemote,
  listChangedTransportKeys,
  pushBranch,
  readRemoteTip,
  type Remote,
  selectPushRemote,
} from '#worktree/push-branch';
import { toPublicUrl } from '#worktree/remotes';
import { listChangedFiles } from '#worktree/tree-edits';
import { findHostedRepository, getCompareUrl, GitHubClient, type PullRequestTarget } from '../../cleanup/github.ts';
import { formatDescription } from '../../cleanup/pull-request-description.ts';
import { findAttemptPaneView, requireAttemptLink } from '../../fans/attempt-host.ts';
import { createCommitMessage } from '../../fans/attempt-snapshot.ts';
import type { Dependencies } from '../../fans/dependencies.ts';
import type { Fan, FanAttempt } from '../../fans/fan-store.ts';
import { createConfigSnapshotter } from '../../fans/git-config-approval.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToAttempt } from '../../rpc/resolve-attempt.ts';
import type { EvaluatedAttempt } from '../../verification/comparison-row.ts';
import { executeKeep, type KeepDependencies, prepareKeep } from './keep.ts';

const TRANSCRIPT_TIMEOUT_MS = 5000;

type PullRequestDependencies = KeepDependencies & Dependencies<'corruptFiles'>;

/**
 * Uses the current git config, because the user may have added a remote or a credential helper since the fan started.
 * An agent may have done so too, so a new program or a changed destination needs confirmation: a push runs outside
 * confinement with the user's keys, and a local remote runs its hooks.
 */
async function openRemote(
  { params }: Call<'pr'>,
  dependencies: PullRequestDependencies,
  { fan, attempt }: FanAttempt,
  env: Environment,
): Promise<{ git: Git; remote: Remote }> {
  const isConfirmed = params.yes === true;
  const snapshotConfig = createConfigSnapshotter(dependencies, fan.repository, { isConfirmed, env });
  const git = Git.inStore(await snapshotConfig(fan.repository), env);
  const requestedRemote = params.remote ?? attempt.pullRequest?.remote;
  const remote = await selectPushRemote(git, requestedRemote, fan.base.label);
  if (isConfirmed) return { git, remote };
  const [url = ''] = remote.urls;
  const originalGit = Git.inStore(fan.repository, env);
  const original = await selectPushRemote(originalGit, requestedRemote, fan.base.label).catch(() => undefined);
  if (original?.urls[0] !== url) {
    const message = `the push remote has been set to ${remote.name} at ${toPublicUrl(url) ?? 'another location'} since ${fan.name} started`;
    throw new FleetError('needs_confirmation', message, 'If you set that, add --yes. `git remote -v` shows it.');
  }
  // The snapshot of `fan` includes the edits of earlier agents, such as those of the tasks that it depends on.
  const oldestFan = dependencies.fans
    .listOpen()
    .filter(({ repository }) => repository.gitDir === fan.repository.gitDir)
    .reduce((oldest, each) => (each.createdAt < oldest.createdAt ? each : oldest), fan);
  const changedKeys = await listChangedTransportKeys(Git.inStore(oldestFan.repository, env), git);
  if (changedKeys.length === 0) return { git, remote };
  throw new FleetError(
    'needs_confirmation',
    `these git settings have changed since ${oldestFan.name} started: ${formatTruncatedList(changedKeys)}`,
    'If you changed them, add --yes. `git config --list --show-origin` shows them.',
  );
}

/** Like gh, prefers a remote named `upstream`, of which the push remote is a fork. */
async function findTarget(
  { params, signal }: Call<'pr'>,
  { git, remote, fan, branch, env }: { git: Git; remote: Remote; fan: Fan; branch: string; env: Environment },
): Promise<PullRequestTarget | undefined> {
  const head = await findHostedRepository(remote.urls, { env, signal });
  if (!head) return undefined;
  const upstreamRemote = await findRemote(git, 'upstream');
  const upstream = upstreamRemote && (await findHostedRepository(upstreamRemote.urls.toReversed(), { env, signal }));
  const [repository, baseRemote] = upstream?.host === head.host ? [upstream, 'upstream'] : [head, remote.name];
  const { label } = fan.base;
  const fanBranch = label.startsWith(`${baseRemote}/`) ? label.slice(baseRemote.length + 1) : label;
  const base = params.base ?? ((await readRemoteTip(git, baseRemote, fanBranch, signal)) && fanBranch);
  return { repository, headOwner: head.path.split('/')[0] ?? '', branch, base };
}

/** Returns undefined if the agent has no transcript, or its host does not respond. */
async function readFinalMessage(
  dependencies: PullRequestDependencies,
  { fan, attempt }: FanAttempt,
): Promise<string | undefined> {
  const view = findAttemptPaneView(dependencies, fan, attempt);
  if (!view) return undefined;
  const link = requireAttemptLink(dependencies, attempt);
  if (!link) return dependencies.panes.get(view.id)?.eventLog.readLastMessage()?.text;
  const options = { signal: AbortSignal.timeout(TRANSCRIPT_TIMEOUT_MS) };
  const response = await link.call('transcript', { pane: view.name, id: view.id, last: true }, options).catch(() => {});
  return response?.last?.text;
}

/** `evaluated` is undefined if no verdict applies to the pushed changes. */
function describeAttempt(agent: string, summary: string | undefined, evaluated: EvaluatedAttempt | undefined): string {
  if (!evaluated) {
    const noRuns = { check: null, runs: 0, passes: 0, base_runs: 0, base_passes: 0, flags: [], tests: undefined };
    return formatDescription(summary, {
      ...noRuns,
      agent,
      verdict: 'unverified',
      reason: 'these changes were not checked',
    });
  }
  const { row, assessment } = evaluated;
  const tests = assessment?.trial && summarizeTests(assessment.trial, row.verdict === 'fixed');
  return formatDescription(summary ?? row.message ?? undefined, { ...row, tests });
}

async function assertPushable(git: Git, name: string, { base, commit, submodules }: AttemptChanges): Promise<void> {
  const [submodule] = submodules;
  if (submodule) {
    const hint = `Run \`fleet keep ${name} --branch NAME\`, then push the submodule and the branch.`;
    throw new FleetError('unsupported', `${name} has edited the submodule ${submodule.path}`, hint);
  }
  if ((await listChangedFiles(git, base, commit)).length === 0)
    throw new FleetError('not_found', `${name} has changed nothing`, `\`fleet peek ${name}\` shows its screen.`);
}

async function publishAttempt(call: Call<'pr'>, dependencies: PullRequestDependencies): Promise<Result<'pr'>> {
  const { params, signal } = call;
  const prepared = await prepareKeep(call, dependencies);
  const { fan, attempt, env } = prepared;
  const branch = params.branch ?? attempt.pullRequest?.branch ?? `${fan.name}-${attempt.name}`;
  const { git, remote } = await openRemote(call, dependencies, prepared, env);
  await assertValidBranchName(git, branch);
  await assertPushable(git, params.attempt, prepared.changes);
  const target = await findTarget(call, { git, remote, fan, branch, env });
  const remoteTip = await fetchRemoteTip(git, remote, branch, signal);
  const defaultTitle = createCommitMessage(fan, params.attempt);
  const message = params.message?.trim() || params.title?.trim() || defaultTitle;
  const mode = { as: 'branch', branch, message, remoteTip, ignoresHead: true } as const;
  const { kept, evaluated } = await executeKeep(call, dependencies, prepared, mode);
  await dependencies.fans.updateAttempt(fan.name, attempt.name, { pullRequest: { branch, remote: remote.name } });
  await pushBranch(git, remote, branch, signal);

  const { attempt: name, fan: fanAddress, commit, files, left_out, verdict } = kept;
  const pushed = { attempt: name, fan: fanAddress, branch, remote: remote.name, commit, files, left_out, verdict };
  if (!target) return { ...pushed, state: 'pushed', url: null, note: `${remote.name} is not on a host such as GitHub` };
  const client = await GitHubClient.open(target, { env, signal });
  if (typeof client === 'string') return { ...pushed, state: 'pushed', url: getCompareUrl(target), note: client };
  const body = describeAttempt(attempt.agent, await readFinalMessage(dependencies, prepared), evaluated);
  const title = params.title?.trim() || undefined;
  const { url, isCreated } = await client.publishPullRequest({
    title,
    defaultTitle,
    body,
    isDraft: params.draft === true,
  });
  return { ...pushed, state: isCreated ? 'created' : 'updated', url, note: null };
}

export const pullRequestMethod = defineMethod({
  name: 'pr',
  permission: 'owner',
  locate: routeToAttempt,
  async handle(call, dependencies: PullRequestDependencies) {
    const { attempt: name } = call.params;
    const result = await runSerialized(`pull request of ${name}`, () => publishAttempt(call, dependencies));
    const { state, url, branch, remote } = result;
    const message = `${branch} to ${remote}${state === 'pushed' ? '' : `; ${state} ${url}`}`;
    dependencies.activityLog.record({ name, type: 'pushed', message });
    return result;
  },
});
