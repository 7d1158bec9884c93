import type { AgentSpec } from '#arbiter/agent-spec';
import { assignHosts } from '#arbiter/placement';
import { EXIT, FleetError } from '#protocol/errors';
import type { CheckedParams, Origin } from '#protocol/methods';
import { isOlder } from '#protocol/version';
import { createModelError } from '../agents/launch.ts';
import type { Link } from '../links/link.ts';
import type { HostRegistry, HostView } from '../links/replication/host-registry.ts';
import type { AttemptHosts } from './attempt-hosts.ts';
import type { Dependencies } from './dependencies.ts';
import type { HostCapabilities } from './host-capabilities.ts';

/** A host that has reported its capabilities for a fan. */
export interface CandidateHost {
  name: string;
  /** Undefined for the local host. */
  link: Link | undefined;
  capabilities: HostCapabilities;
}

export interface AssignedAttempt extends AgentSpec {
  candidate: CandidateHost;
}

interface PlacementRequest {
  /** An option of the fan that a host with release 0.1.0 would ignore. */
  newOption: string | undefined;
  agentSpecs: AgentSpec[];
  /** The hosts for attempts that are not pinned to one. */
  hosts: string[];
  /** The hosts that the caller may name. */
  registry: HostRegistry;
  capabilityQuery: Omit<CheckedParams<'fan.offer'>, 'agents'>;
  signal: AbortSignal;
}

export type PlacementDependencies = Dependencies<'links'> & { attemptHosts: AttemptHosts };

/** Returns the error, instead of throwing it, if the host is unreachable. */
async function queryHost(
  { links, attemptHosts }: PlacementDependencies,
  { name, isLocal }: HostView,
  { agentSpecs, capabilityQuery, signal, newOption }: PlacementRequest,
  origin: Origin,
): Promise<CandidateHost | FleetError> {
  const params = { ...capabilityQuery, agents: agentSpecs.map(({ agent }) => agent) };
  try {
    const link = isLocal ? undefined : links.get(name);
    const capabilities = await attemptHosts.getByLink(link).getCapabilities(params, origin, signal);
    const isOldRelease = link !== undefined && isOlder(link.version ?? '0.0.0', '0.2.0');
    const agents = capabilities.agents.map((agent, index) => {
      const model = agentSpecs[index]?.model;
      const option = model === undefined ? newOption : 'the choice of a model';
      if (agent.refusal) return agent;
      if (isOldRelease && option) {
        const message = `fleet ${link.version} does not support ${option}`;
        return { ...agent, refusal: { code: 'version', message, hint: `Run \`fleet host upgrade ${name}\`.` } };
      }
      if (model === undefined || agent.isBuiltIn) return agent;
      return { ...agent, refusal: createModelError(params.agents[index] ?? '').toBody() };
    });
    return { name, link, capabilities: { ...capabilities, agents } };
  } catch (cause) {
    const error = FleetError.from(cause);
    if (error.exitCode === EXIT.unreachable) return error;
    throw error;
  }
}

/** Returns the reason why the attempt at `index` cannot run on `candidate`, if any. */
function findBlocker(candidate: CandidateHost | FleetError, index: number): FleetError | undefined {
  if (candidate instanceof FleetError) return candidate;
  const rejection = candidate.capabilities.agents[index]?.refusal;
  const prefix = candidate.link ? `${candidate.name}: ` : '';
  return rejection && FleetError.fromBody({ ...rejection, message: prefix + rejection.message });
}

/**
 * Assigns a host to each attempt. A host that is down or lacks the agent is skipped with a warning. Throws if an
 * attempt has no other host.
 */
export async function assignAttempts(
  dependencies: PlacementDependencies,
  request: PlacementRequest,
  origin: Origin,
): Promise<{ assignments: AssignedAttempt[]; notes: string[] }> {
  const { agentSpecs, hosts, registry } = request;
  const defaultHosts = hosts.map((name) => registry.getHost(name));
  const allowedHosts = agentSpecs.map(({ pin }) => (pin === undefined ? defaultHosts : [registry.getHost(pin)]));
  const hostViews = [...new Set(allowedHosts.flat())];
  const responses = await Promise.all(hostViews.map((hostView) => queryHost(dependencies, hostView, request, origin)));
  const candidates = allowedHosts.map((views) => views.flatMap((view) => responses[hostViews.indexOf(view)] ?? []));

  const choices = candidates.map((candidateHosts, index) => {
    const eligible = candidateHosts.filter((candidate): candidate is CandidateHost => !findBlocker(candidate, index));
    if (eligible.length > 0) return eligible;
    const reasons = candidateHosts.flatMap((candidate) => findBlocker(candidate, index) ?? []);
    const { code, hint } = reasons.find(({ exitCode }) => exitCode === EXIT.unreachable) ?? (reasons[0] as FleetError);
    throw new FleetError(code, reasons.map(({ message }) => message).join('; '), hint);
  });
  const chosenHosts = assignHosts(choices, ({ capabilities }) => capabilities.capacity);
  const rejectionNotes = agentSpecs.flatMap(({ agent }, index) =>
    (candidates[index] ?? []).flatMap((candidate) => {
      const rejection = candidate instanceof FleetError ? undefined : candidate.capabilities.agents[index]?.refusal;
      return rejection ? `left out ${candidate.name} for ${agent}: ${rejection.message}` : [];
    }),
  );
  const unreachableNotes = responses.flatMap((each) => (each instanceof FleetError ? `left out ${each.message}` : []));
  return {
    assignments: agentSpecs.map((spec, index) => ({ ...spec, candidate: chosenHosts[index] as CandidateHost })),
    notes: [...unreachableNotes, ...new Set(rejectionNotes)],
  };
}
