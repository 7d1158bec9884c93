import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parseAgentSpecs, parseHosts } from '#arbiter/agent-spec';
import { generateNumberedNames, toSlug, validateName } from '#arbiter/names';
import { LOCAL_HOST } from '#protocol/address';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { CheckedParams, Emitted, Origin } from '#protocol/methods';
import { type Base, readBase } from '#worktree/base';
import { Git } from '#worktree/git';
import { readHooks } from '#worktree/hooks';
import { getPredecessorBase, mergePredecessors } from '#worktree/inherited-work';
import { findFreeBranchPrefix, type Repository } from '#worktree/repository';
import { readSubmodules } from '#worktree/submodules';
import { withConfinedGit } from '../access/confined-reads.ts';
import type { HostRegistry } from '../links/replication/host-registry.ts';
import { hasParentPane, type ParentPane } from './callbacks.ts';
import type { Dependencies } from './dependencies.ts';
import { shouldOfferInit } from './init-project.ts';
import { type Attempt, computeShortHash, type Fan, type FanAttempt } from './fan-store.ts';
import { type ConfigSnapshotter, createConfigSnapshotter } from './git-config-approval.ts';
import { computeRepositoryKey } from './paths.ts';
import { assignAttempts, type AssignedAttempt, type CandidateHost, type PlacementDependencies } from './placement.ts';
import { describeInactiveHooks, formatHookCommand, selectCheckoutHooks } from './plan-hooks.ts';
import { findBaseAttempt, readPredecessor } from './predecessors.ts';
import { findPathsToCopy, readProject, requireCheckForRetries, requireConsent } from './project-file.ts';
import { listSourceRepositories, planTransfers, type TransferPlan } from './transfer-plan.ts';

export type PlanDependencies = PlacementDependencies &
  Dependencies<'paths' | 'settings' | 'identity' | 'corruptFiles' | 'panes' | 'fans'>;

export interface FanRequestContext {
  params: CheckedParams<'fan'>;
  origin: Origin;
  /** The hosts that the caller may name. */
  registry: HostRegistry;
  /** Aborts transfers that are in progress. */
  signal: AbortSignal;
  emit: (message: Emitted<'fan'>) => Promise<void>;
  parentPane?: ParentPane;
  /** The attempts whose work is merged into the checkout's state, unless `params.base` is set. */
  predecessors?: FanAttempt[];
}

export type IncludedChanges = Pick<Base, 'modified' | 'untracked' | 'nestedRepositories'>;

/** The validated plan of a fan. Nothing has been created yet, but the fan's name is in `startingNames`. */
export interface FanPlan {
  fan: Fan;
  includedChanges: IncludedChanges;
  /** By remote host id. */
  transferPlans: Map<string, TransferPlan[]>;
  notes: string[];
}

interface ReservedName {
  name: string;
  branchDirectory: string;
}

const getNameStem = ({ name, prompt }: CheckedParams<'fan'>): string => name ?? toSlug(prompt, 'fan');

/** Finds a name that is free on every host and adds it to `startingNames`. The caller must remove it from there. */
async function reserveFanName(
  { paths, fans, panes }: PlanDependencies,
  repository: Repository,
  candidates: CandidateHost[],
  { params, origin }: FanRequestContext,
): Promise<ReservedName> {
  const stem = getNameStem(params);
  for (const name of params.name === undefined ? generateNumberedNames(stem) : [params.name]) {
    if (candidates.some(({ capabilities }) => capabilities.namesInUse.includes(name))) continue;
    const isFreeLocally = (): boolean => !fans.hasName(name) && !panes.hasName(name);
    if (!isFreeLocally() || existsSync(join(paths.worktrees, computeRepositoryKey(repository.gitDir), name))) continue;
    const branchDirectory = await findFreeBranchPrefix(repository, name, origin.env);
    if (branchDirectory === undefined || !isFreeLocally()) continue;
    fans.startingNames.add(name);
    return { name, branchDirectory };
  }
  const host = candidates.find(({ link, capabilities }) => link && capabilities.namesInUse.includes(stem));
  const usedBy =
    host && !fans.hasName(stem) ? `on ${host.name}` : 'by a fan, a pane, or the branches of an earlier fan';
  const message = `the name "${params.name}" is in use ${usedBy}`;
  throw new FleetError('name_in_use', message, 'Choose another name, or omit --name.');
}

async function readBases(
  repository: Repository,
  snapshotConfig: ConfigSnapshotter,
  params: CheckedParams<'fan'>,
  env: Environment,
): Promise<Pick<Fan, 'base' | 'submodules'> & { includedChanges: IncludedChanges }> {
  const fan = getNameStem(params);
  const outer = await readBase(repository, { fan, ref: params.base, env });
  const inner = await readSubmodules(repository, outer.commit, {
    fan,
    withChanges: params.base === undefined,
    snapshotSubmoduleConfig: snapshotConfig,
    env,
  });
  const collectPaths = (list: keyof IncludedChanges): string[] => [
    ...outer[list],
    ...inner.flatMap((each) => each[list].map((file) => `${each.path}/${file}`)),
  ];
  return {
    base: { head: outer.head, commit: outer.commit, label: outer.label },
    submodules: inner.map(({ path, gitDir, head, commit }) => ({ path, gitDir, head, commit })),
    includedChanges: {
      modified: collectPaths('modified'),
      untracked: collectPaths('untracked'),
      nestedRepositories: collectPaths('nestedRepositories'),
    },
  };
}

/** Reads the base, and the work of earlier attempts that the worktrees get in addition to it. */
async function readStart(
  { fans, attemptHosts }: PlanDependencies,
  repository: Repository,
  { params, origin: { env }, predecessors = [] }: FanRequestContext,
  readBasesAt: (ref: string | undefined) => ReturnType<typeof readBases>,
): Promise<Awaited<ReturnType<typeof readBases>> & Pick<Fan, 'inherited'>> {
  const git = Git.inStore(repository, env);
  const baseAttempt = await findBaseAttempt(fans, repository, params.base, env);
  if (baseAttempt) {
    const predecessor = await readPredecessor(attemptHosts, baseAttempt, env);
    const base = { ...(await getPredecessorBase(git, predecessor.changes)), label: baseAttempt.fan.base.label };
    const inherited = await mergePredecessors(git, base.commit, [predecessor]);
    const bases = await readBasesAt(base.commit);
    // The user's uncommitted changes inside a submodule are part of the earlier fan's base.
    const submodules = bases.submodules.map(
      (each) => baseAttempt.fan.submodules.find(({ path, head }) => path === each.path && head === each.head) ?? each,
    );
    return { ...bases, base, submodules, inherited };
  }
  const bases = await readBasesAt(params.base);
  if (params.base !== undefined || predecessors.length === 0) return bases;
  const work = await Promise.all(predecessors.map((each) => readPredecessor(attemptHosts, each, env)));
  return { ...bases, inherited: await mergePredecessors(git, bases.base.commit, work) };
}

function getAgentsText({ settings }: PlanDependencies, { agents }: CheckedParams<'fan'>): string {
  const defaultAgents = settings.read().default_agents;
  const text = agents ?? defaultAgents?.join(',');
  if (text !== undefined) return text;
  const hint = `Add --agents, such as \`--agents claude,codex\`, or set default_agents in ${settings.path}.`;
  throw new FleetError('usage', '--agents is missing, and default_agents is not set', hint);
}

function getApprovalWarnings(assignments: AssignedAttempt[], { approve }: CheckedParams<'fan'>): string[] {
  const customAgents = assignments.flatMap(({ agent, candidate }, index) =>
    candidate.capabilities.agents[index]?.isBuiltIn ? [] : agent,
  );
  return approve
    ? [...new Set(customAgents)].map((agent) => `--approve does not reach ${agent}, which has its own command`)
    : [];
}

function createAttempt(
  localHostId: string,
  { gitDir }: Repository,
  fan: ReservedName,
  { name, agent, model, candidate }: AssignedAttempt,
): Attempt {
  const id = candidate.link?.spec.hostId;
  const { worktreesFolder, acceptsDirectory } = candidate.capabilities;
  const parent = join(worktreesFolder, computeRepositoryKey(gitDir, id && localHostId), fan.name);
  // Docker Compose and other tools name containers and volumes after the directory, so no two worktrees share its name.
  const directory = acceptsDirectory ? `${name}-${computeShortHash(join(parent, name))}` : name;
  return {
    name,
    agent,
    model,
    host: id === undefined ? undefined : { id, name: candidate.name },
    branch: `${fan.branchDirectory}/${name}`,
    worktree: join(parent, directory),
  };
}

/** Validates the request against every host, assigns attempts to hosts, and reserves the fan's name. */
export async function planFan(
  dependencies: PlanDependencies,
  checkout: Repository,
  context: FanRequestContext,
): Promise<FanPlan> {
  const { params, origin, registry, signal, emit, parentPane } = context;
  const { env } = origin;
  if (params.name !== undefined) validateName(params.name, 'fan');
  const agentSpecs = parseAgentSpecs(getAgentsText(dependencies, params), params.model);
  const hosts = parseHosts(params.hosts ?? LOCAL_HOST);
  const isForPane = hasParentPane(parentPane);
  const isConfirmed = params.confirmed === true;
  const snapshotConfig = createConfigSnapshotter(dependencies, checkout, { isConfirmed, isForPane, env });
  const repository = await snapshotConfig(checkout);
  const { base, submodules, includedChanges, inherited } = await readStart(dependencies, repository, context, (ref) => {
    const readWith = (gitEnv: Environment): ReturnType<typeof readBases> =>
      readBases(repository, snapshotConfig, { ...params, base: ref }, gitEnv);
    return isForPane ? withConfinedGit(dependencies.paths, env, readWith) : readWith(env);
  });
  const { retries } = params;
  const newOption = inherited ? 'a start from the work of an attempt' : retries === undefined ? undefined : '--retries';
  void emit({ type: 'progress', text: 'choosing hosts' });
  const sources = listSourceRepositories(dependencies.identity.id, { repository, base, submodules, inherited });
  const capabilityQuery = {
    stem: getNameStem(params),
    caches: sources.map(({ cache }) => cache),
    headless: params.headless,
  };
  const [{ assignments, notes }, project, hooks] = await Promise.all([
    assignAttempts(dependencies, { agentSpecs, hosts, registry, capabilityQuery, signal, newOption }, origin),
    readProject(repository, base.commit, env),
    readHooks(repository, env),
  ]);
  requireCheckForRetries(params, project);
  const candidates = [...new Set(assignments.map(({ candidate }) => candidate))];
  const transferPlans = new Map<string, TransferPlan[]>();
  for (const candidate of candidates) {
    if (candidate.link?.spec.hostId)
      transferPlans.set(candidate.link.spec.hostId, await planTransfers(candidate, sources, env));
  }
  const checkoutHooks = selectCheckoutHooks(hooks);
  const consentSubject = { project, hooks: checkoutHooks };
  await requireConsent(dependencies.paths, repository, consentSubject, {
    confirmed: params.confirmed,
    onUnconfirmed: (prompt) => emit({ type: 'unconfirmed', ...prompt }),
  });
  const { copy, notes: copyNotes } = await findPathsToCopy(repository.root, project, env);
  const remoteHosts = candidates.flatMap(({ link, name }) => (link ? name : []));
  const offersInit = !project && !isForPane && (await shouldOfferInit(dependencies.paths, repository));
  const initNotes = offersInit ? ['run `fleet init` to install the dependencies in each worktree'] : [];
  const hasSetup = project?.setup !== undefined;
  const hookNotes = await describeInactiveHooks(hooks, { repository, base, copy, hasSetup, remoteHosts, env });

  signal.throwIfAborted();
  const reserved = await reserveFanName(dependencies, repository, candidates, context);
  const attempts = assignments.map((each) => createAttempt(dependencies.identity.id, repository, reserved, each));
  const header = { id: randomUUID(), name: reserved.name, createdAt: Date.now(), prompt: params.prompt };
  const preparation = {
    check: params.check ?? project?.check,
    checkFolder: params.check === undefined ? undefined : repository.prefix,
    retries,
    setup: project?.setup,
    checkoutHooks: checkoutHooks.map((hook) => formatHookCommand(hook, base)),
    copy,
    copyTo: project?.copy_to,
    isForPane,
    umask: origin.umask,
  };
  return {
    fan: { ...header, repository, base, submodules, inherited, ...preparation, attempts },
    includedChanges,
    transferPlans,
    notes: [...notes, ...copyNotes, ...initNotes, ...hookNotes, ...getApprovalWarnings(assignments, params)],
  };
}
