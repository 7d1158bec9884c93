import { formatUsage } from '#arbiter/usage';
import type { DaemonClient } from '#client/daemon-client';
import { formatAge } from '#protocol/duration';
import type { Result } from '#protocol/methods';
import { sanitizeLine, formatTruncatedList } from '#protocol/text';
import type { PaneDocument } from '#protocol/views';
import { defineCommand } from '../../command-line/command.ts';
import { formatLines } from '../../output/print.ts';
import { formatStaleHosts, toStateCell } from '../../output/state.ts';
import { createStyler } from '../../output/style.ts';
import { type Cell, formatTable } from '../../output/table.ts';
import { wrapText } from '../../output/wrap.ts';

export const PANE_HEADINGS = ['HOST', 'PANE', 'AGENT', 'STATE', 'FOR', 'CONTEXT', 'MESSAGE'];

export const PANE_TABLE_OPTIONS = { minLastColumnWidth: 20, optionalColumns: ['AGENT', 'CONTEXT'] };

const NO_HINT = { reason: null, hint: null };

const ACTIVITY_LABELS = {
  generating: 'generating',
  tool: 'tool',
  tool_failed: 'tool failed',
  disconnected: 'disconnected',
};

const STARTUP_PHASE_LABELS = { waiting: 'waiting', setup: 'setting up' };

export function toPaneRow(pane: PaneDocument): Cell[] {
  const { host, name, agent, kind, alive, activity, progress, context_percent, stale, since, tool, message } = pane;
  // A live program that reports no status is shown as running.
  const reported = pane.state === 'unknown' && alive ? 'running' : pane.state;
  const state = pane.prelude ? STARTUP_PHASE_LABELS[pane.prelude] : reported;
  const detail = activity && activity !== 'approval' ? ACTIVITY_LABELS[activity] : (kind ?? (!alive && 'ended'));
  const cell = toStateCell(state, detail, pane.verdict, progress !== null && `${progress}%`, stale && 'stale');
  return [
    host,
    name,
    agent ?? '-',
    cell,
    formatAge(since),
    context_percent === null ? '-' : `${context_percent}%`,
    tool ?? message ?? '',
  ];
}

/** Lists the unconfined running panes. If there are none, returns a line only for a terminal. */
function formatConfinementSummary(panes: PaneDocument[]): string | false {
  const running = panes.filter(({ alive }) => alive);
  const unconfined = running.filter(({ confined }) => !confined);
  if (unconfined.length === 0) return running.length > 0 && process.stdout.isTTY && 'Every running pane is confined.';
  return sanitizeLine(
    `Not confined, so held by socket checks alone: ${formatTruncatedList(unconfined.map(({ address }) => address))}.`,
  );
}

/** Explains why confinement is unavailable on a host, and how to enable it. */
async function getConfinementHint(daemon: DaemonClient, { hosts, panes }: Result<'ls'>): Promise<string | false> {
  const unconfined = panes.filter(({ alive, confined }) => alive && !confined);
  const localHost = hosts.find(({ link }) => link === 'local')?.name;
  // Remote hosts are not queried, because `ls` never waits for the network.
  const remotePane = unconfined.find(({ host }) => host !== localHost);
  const { reason, hint } = unconfined.some(({ host }) => host === localHost)
    ? await daemon.call('confinement', {})
    : NO_HINT;
  if (reason) return sanitizeLine(`On ${localHost}: ${reason}. ${hint ?? ''}`.trim());
  return (
    remotePane !== undefined &&
    sanitizeLine(`\`fleet doctor --host ${remotePane.host}\` shows the confinement that is available there.`)
  );
}

/** Has a USAGE column before the message, if any agent has used tokens. */
function formatPaneTable(panes: PaneDocument[]): Promise<string> {
  if (!formatUsage(...panes)) return formatTable(PANE_HEADINGS, panes.map(toPaneRow), PANE_TABLE_OPTIONS);
  return formatTable(
    PANE_HEADINGS.toSpliced(-1, 0, 'USAGE'),
    panes.map((pane) => toPaneRow(pane).toSpliced(-1, 0, formatUsage(pane) ?? '-')),
    { ...PANE_TABLE_OPTIONS, optionalColumns: ['USAGE', ...PANE_TABLE_OPTIONS.optionalColumns] },
  );
}

async function formatListing(daemon: DaemonClient, listing: Result<'ls'>): Promise<string> {
  const { hosts, panes } = listing;
  if (panes.length === 0)
    return formatLines('No panes. Start one with `fleet run` or `fleet fan`.') + formatStaleHosts(hosts);
  const rows = await formatPaneTable(panes);
  const notes = [formatConfinementSummary(panes), await getConfinementHint(daemon, listing)];
  const confinement = formatLines(...notes.map((note) => note && wrapText(note, process.stdout)));
  return rows + formatStaleHosts(hosts) + createStyler(process.stdout)('dim', confinement);
}

export const lsCommand = defineCommand({
  usage: 'ls',
  summary: 'list every pane on every host',
  examples: ['fleet ls --host build', "fleet ls --json | jq -r '.panes[] | select(.alive) | .address'"],
  run: async ({ host, daemon, print }) =>
    print(await daemon.call('ls', { host }), (listing) => formatListing(daemon, listing)),
});
