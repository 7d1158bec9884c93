import type { DaemonClient } from '#client/daemon-client';
import { formatAddress } from '#protocol/address';
import { BLOCK_KINDS, REPORTED_STATES } from '#protocol/status-report';
import type { PaneDocument } from '#protocol/views';
import type { Candidate } from './position.ts';
import { SCRIPTS } from './scripts.ts';

type CandidateSource = (daemon: DaemonClient, host: string | undefined, typed: string) => Promise<Candidate[]>;

const STATIC_VALUES: Record<string, readonly string[]> = {
  shell: Object.keys(SCRIPTS),
  what: ['edits', 'all'],
  kind: BLOCK_KINDS,
  answer: ['approve', 'deny'],
  state: REPORTED_STATES,
  states: [...REPORTED_STATES, 'exit'],
};

/**
 * Completes bare names with `--host`, and otherwise addresses. A remote pane's bare name is used if it starts with
 * `typed`.
 */
function createPaneSource(
  getName: (pane: PaneDocument) => string | null,
  describe: (pane: PaneDocument) => string,
): CandidateSource {
  return async (daemon, host, typed) =>
    (await daemon.call('ls', { host })).panes.flatMap((pane) => {
      const name = getName(pane);
      if (name === null) return [];
      const isBare = host !== undefined || pane.address === pane.name || (typed !== '' && name.startsWith(typed));
      return { word: isBare ? name : formatAddress(pane.host, name), description: describe(pane) };
    });
}

const formatState = ({ state, message }: PaneDocument): string => (message ? `${state}: ${message}` : state);
const listPanes = createPaneSource(({ name }) => name, formatState);
const listAttempts = createPaneSource(({ fan, name }) => fan && name, formatState);
const listFans: CandidateSource = async (daemon, host) =>
  (await daemon.call('fans', { host })).fans.map(({ name, address, prompt }) => ({
    word: host ? name : address,
    description: prompt,
  }));
const listTasks: CandidateSource = async (daemon, host) =>
  (await daemon.call('task.ls', { host })).tasks.map(({ id, task }) => ({ word: id, description: task }));
const listLocks: CandidateSource = async (daemon, host) =>
  (await daemon.call('lock.ls', { host })).locks.map(({ resource }) => ({ word: resource }));
const listHosts: CandidateSource = async (daemon) =>
  (await daemon.call('ls', {})).hosts.map(({ name, link }) => ({ word: name, description: link }));
const listAgents: CandidateSource = async (daemon) =>
  (await daemon.call('settings', {})).agents.map((word) => ({ word }));
const listItems: CandidateSource = async (daemon, host) =>
  (await daemon.call('inbox', { host })).items.map(({ id, address, state, message }) => ({
    word: id,
    description: [address, state, message].filter(Boolean).join(', '),
  }));

const DYNAMIC_SOURCES: Record<string, CandidateSource[]> = {
  pane: [listPanes],
  panes: [listPanes, listFans],
  attempt: [listAttempts],
  other: [listAttempts],
  fan: [listFans],
  task: [listTasks, listPanes],
  resource: [listLocks],
  item: [listItems],
  host: [listHosts],
  hosts: [listHosts],
  agent: [listAgents],
  agents: [listAgents],
};

/** Completion must not start the daemon. Without `daemon`, returns only the static values. */
export async function listValues(
  { kind, host, typed }: { kind: string; host: string | undefined; typed: string },
  daemon: DaemonClient | undefined,
): Promise<Candidate[]> {
  const staticValues = (STATIC_VALUES[kind] ?? []).map((word) => ({ word }));
  const dynamicValues = daemon
    ? await Promise.all((DYNAMIC_SOURCES[kind] ?? []).map((source) => source(daemon, host, typed).catch(() => [])))
    : [];
  return [...staticValues, ...dynamicValues.flat()];
}
