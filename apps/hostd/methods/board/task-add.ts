import { parseAgentSpecs, parseHosts } from '#arbiter/agent-spec';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { Origin } from '#protocol/methods';
import type { FleetPaths } from '#protocol/paths';
import { readBase } from '#worktree/base';
import { readHooks } from '#worktree/hooks';
import { openRepository } from '#worktree/repository';
import { assertSafeRepository } from '../../access/task-repository.ts';
import { createModelError, requireHeadlessProtocol, resolveAgentProgram } from '../../agents/launch.ts';
import type { FanStore } from '../../fans/fan-store.ts';
import { selectCheckoutHooks } from '../../fans/plan-hooks.ts';
import { findBaseAttempt } from '../../fans/predecessors.ts';
import {
  readProject,
  readProjectWrittenAfter,
  requireCheckForRetries,
  requireConsent,
} from '../../fans/project-file.ts';
import { applyCwdOption } from '../../panes/working-directory.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';
import { readLoginOrigin } from '../../system/login-environment.ts';
import {
  createTaskRequestContext,
  forwardToQueue,
  selectQueueHostId,
  toTaskRef,
  getSenderHostId,
  type BoardMethodServices,
} from './board-caller.ts';

interface TaskAddServices extends BoardMethodServices {
  fans: FanStore;
  settings: SettingsFile;
  paths: FleetPaths;
}

/** These run a command, give the agent more rights than the calling pane has, or read other commits. */
const OWNER_OPTIONS = ['check', 'approve', 'unconfined', 'base'] as const;

/** A pane's environment is replaced, because its PATH would select the git binary that the daemon runs. */
function getLocalCallerOrigin(call: Call<'task.add'>): Origin | undefined {
  const origin = getSenderHostId(call) === undefined ? call.params.origin : undefined;
  return origin && (call.caller.role === 'owner' ? origin : { cwd: origin.cwd, env: process.env as Environment });
}

/** An attempt on another host works in a copy, and counts as being in its fan's original repository. */
async function resolveRepositoryKey(
  { params }: Call<'task.add'>,
  { board, fans }: TaskAddServices,
  origin: Origin | undefined,
): Promise<string> {
  const { duplicates } = board;
  if (origin) return duplicates.resolveRepositoryKey(origin);
  const [fanName, attempt] = params.by?.pane?.name.split('/') ?? [];
  const fan = attempt === undefined ? undefined : fans.find(fanName);
  return fan ? duplicates.computeRepositoryKey(fan.repository.gitDir) : (params.repository ?? '');
}

/**
 * Reports anything that would prevent the agent from starting while the caller is still connected. Returns the agent's
 * origin.
 */
async function validateAgentTask(
  call: Call<'task.add'>,
  { settings, paths, fans }: TaskAddServices,
  agentText: string,
): Promise<Origin> {
  const { params, caller, registry } = call;
  const isOwner = caller.role === 'owner';
  if (!isOwner && (params.hosts !== undefined || params.yes)) {
    throw new FleetError('denied', 'only the owner may use --hosts or --yes', 'Omit the option.');
  }
  const { fanOptions = {} } = params;
  const ownerOption = OWNER_OPTIONS.find((name) => fanOptions[name] !== undefined);
  if (!isOwner && ownerOption)
    throw new FleetError('denied', `only the owner may use --${ownerOption}`, 'Omit the option.');
  const [spec, ...otherSpecs] = parseAgentSpecs(agentText, fanOptions.model);
  if (!spec || otherSpecs.length > 0 || spec.pin !== undefined)
    throw new FleetError(
      'usage',
      `"${agentText}" is not one agent`,
      'Specify a single agent, and select its hosts with --hosts.',
    );
  const requestedOrigin = applyCwdOption(await call.getOrigin(), params.cwd);
  // The daemon runs git with this environment, so it must not come from a pane.
  const origin = isOwner
    ? requestedOrigin
    : { ...requestedOrigin, env: (await readLoginOrigin(process.env as Environment)).env };
  if (params.hosts !== undefined) for (const name of parseHosts(params.hosts)) registry.getHost(name);
  else {
    for (const text of params.texts) {
      const program = resolveAgentProgram(spec.agent, { text, raw: false }, settings, origin);
      if (spec.model !== undefined && program.type === 'command') throw createModelError(spec.agent);
      if (params.headless) requireHeadlessProtocol(program);
    }
  }
  const repository = await openRepository(origin.cwd, origin.env);
  if (!isOwner) await assertSafeRepository(paths, origin);
  // The fan of a dependency does not exist before that task has started.
  const { base } = fanOptions;
  const isRevision =
    base !== undefined &&
    !params.after.includes(base.split('/')[0] ?? '') &&
    !(await findBaseAttempt(fans, repository, base, origin.env));
  const commit = isRevision && (await readBase(repository, { fan: 'task', ref: base, env: origin.env })).commit;
  const project = commit
    ? await readProject(repository, commit, origin.env)
    : (isOwner && (await readProjectWrittenAfter(repository.root, 0))) ||
      (await readProject(repository, 'HEAD', origin.env));
  requireCheckForRetries(fanOptions, project);
  const consent = { confirmed: params.yes || undefined, onUnconfirmed: async () => {} };
  const hooks = selectCheckoutHooks(await readHooks(repository, origin.env));
  await requireConsent(paths, repository, { project, hooks }, consent);
  return origin;
}

export const taskAddMethod = defineMethod({
  name: 'task.add',
  permission: ({ agent }) => (agent === undefined ? 'board' : 'spawn'),
  async handle(call, services: TaskAddServices) {
    const { params } = call;
    const { board } = services;
    if ((params.cwd ?? params.hosts) !== undefined && params.agent === undefined) {
      throw new FleetError('usage', '--cwd and --hosts are for a task that starts an agent', 'Add --agent.');
    }
    const [agentOption] = params.headless ? ['headless'] : Object.keys(params.fanOptions ?? {});
    if (agentOption !== undefined && params.agent === undefined)
      throw new FleetError('usage', `--${agentOption} is for a task that starts an agent`, 'Add --agent.');
    const callerOrigin = getLocalCallerOrigin(call);
    const queueHostId = selectQueueHostId(call, services, params.host);
    if (queueHostId !== board.state.shards.own.hostId) {
      if (params.agent !== undefined && call.caller.role !== 'owner') {
        throw new FleetError(
          'denied',
          'a pane starts agents only from the queue of its own host',
          'Add `--host local`.',
        );
      }
      const repository = await resolveRepositoryKey(call, services, callerOrigin);
      const { result, toRemoteRef } = await forwardToQueue(call, services, queueHostId, 'task.add', {
        ...params,
        repository,
      });
      return { tasks: result.tasks.map(toRemoteRef) };
    }

    const context = createTaskRequestContext(call, services, params.id);
    let tasks = board.queue.findAddedTasks(context);
    if (tasks.length === 0) {
      const origin = params.agent === undefined ? undefined : await validateAgentTask(call, services, params.agent);
      const repository = await resolveRepositoryKey(call, services, origin ?? callerOrigin);
      const after = await board.names.resolveDependencies(params.after, {
        name: params.id,
        type: 'task',
        from: getSenderHostId(call),
      });
      tasks = board.queue.add(context, { ...params, after, repository, cwd: origin?.cwd });
      if (origin && context.isOwner) board.scheduler.setEnvironment(tasks, origin.env);
    }
    await board.state.store.journal.sync();
    return { tasks: tasks.map((task) => toTaskRef(board, task, board.queue.getText(task))) };
  },
});
