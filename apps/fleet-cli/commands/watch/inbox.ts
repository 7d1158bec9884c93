import { formatAge } from '#protocol/duration';
import type { Inbox } from '#protocol/methods/inbox';
import { sanitizeLine, formatCount } from '#protocol/text';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { notifyOfNewItems } from '../../output/notifications.ts';
import { formatLines, writeStdout } from '../../output/print.ts';
import { formatStaleHosts, toStateCell } from '../../output/state.ts';
import { formatTable } from '../../output/table.ts';

/** Displayed ages change even if there are no events. */
const AGE_REFRESH_MS = 1000;
const LINK_KINDS = ['login', 'host_key', 'version'];

async function formatInbox({ hosts, items, snoozed }: Inbox): Promise<string> {
  const rows = items.map(({ id, host, pane, state, kind, stale, since, message }) => [
    id,
    host,
    pane ?? '-',
    toStateCell(state, kind, stale && 'stale'),
    formatAge(since),
    message ?? '',
  ]);
  const list =
    rows.length > 0
      ? await formatTable(['ID', 'HOST', 'PANE', 'STATE', 'FOR', 'MESSAGE'], rows, { minLastColumnWidth: 40 })
      : formatLines('Nothing needs you.');
  const choiceRows = items.flatMap(({ id, choices }) => choices.map((label, index) => [index === 0 ? id : '', label]));
  const choiceList = choiceRows.length > 0 ? `\n${await formatTable(['ID', 'CHOICES'], choiceRows)}` : '';
  return (
    list + choiceList + formatLines(snoozed > 0 && `${formatCount(snoozed, 'item')} snoozed.`) + formatStaleHosts(hosts)
  );
}

function getNextStep({ hosts, items: [first] }: Inbox): string | undefined {
  if (!first) return undefined;
  if (first.state === 'blocked') {
    // Do not print `approve|deny`: pasted into a shell, it would approve.
    const reply = first.kind !== 'question' && first.choices.length > 0 ? 'CHOICE' : 'TEXT';
    const answer = first.kind === 'permission' ? 'approve` or `deny' : reply;
    return `Answer with \`fleet answer ${first.id} ${answer}\`, or attach with \`fleet attach ${first.address}\`.`;
  }
  if (first.task !== undefined)
    return sanitizeLine(
      `Complete it with \`fleet task done ${first.task}\`, or reply with \`fleet send ${first.address} TEXT\`.`,
    );
  if (first.kind === 'disconnected') return `Start it again with \`fleet resume ${first.address}\`.`;
  // The message of a link item contains the command that repairs the link.
  const repairCommand =
    LINK_KINDS.includes(first.kind ?? '') && /`fleet host (login|upgrade) \S+`/.exec(first.message ?? '')?.[0];
  const isLocal = hosts.some(({ name, link }) => name === first.host && link === 'local');
  if (repairCommand) return sanitizeLine(`Run ${repairCommand}${isLocal ? '' : ` on ${first.host}`}.`);
  return `Mark as seen with \`fleet ack ${first.id}\`.`;
}

/** Redraws in place from the top of the screen. */
async function watchOnTerminal({ host, daemon }: Invocation<unknown>): Promise<void> {
  let latest: Inbox | undefined;
  let previousScreen = '';
  const drawInbox = async (): Promise<void> => {
    if (!latest) return;
    const rows = (await formatInbox(latest)).split('\n').slice(0, -1);
    const maxRows = Math.max(1, (process.stdout.rows || 24) - 2);
    const shown = rows.length > maxRows + 1 ? [...rows.slice(0, maxRows), `… and ${rows.length - maxRows} more`] : rows;
    const screen = `\x1b[H${shown.map((row) => `\x1b[K${row}\n`).join('')}\x1b[J`;
    if (screen !== previousScreen) await writeStdout(screen);
    previousScreen = screen;
  };
  await writeStdout('\n'.repeat((process.stdout.rows || 24) - 1));
  notifyOfNewItems(daemon, (sequence) => void writeStdout(sequence));
  setInterval(() => void drawInbox(), AGE_REFRESH_MS);
  await daemon.call('inbox', { host, watch: true }, (update) => {
    latest = update;
    return drawInbox();
  });
}

export const inboxCommand = defineCommand<{ watch?: boolean; count?: boolean }>({
  usage: 'inbox',
  summary: 'list what needs you on every host: blocked first, then errors, then finished work',
  options: [
    { flags: '--watch', help: 'update the list after each change; with --json, one document per line' },
    { flags: '--count', help: 'print only the number of items, for a shell prompt or a status line' },
  ],
  examples: ['fleet inbox --watch', 'fleet inbox --count    # for a shell prompt or the tmux status line'],
  async run(invocation) {
    const { options, host, json, daemon, print, suggest } = invocation;
    const { watch, count } = options;
    if (watch && !count && process.stdout.isTTY && !json) return watchOnTerminal(invocation);
    const printInbox = (each: Inbox): Promise<void> =>
      count ? print({ count: each.items.length }, () => `${each.items.length}\n`) : print(each, formatInbox);
    const current = await daemon.call('inbox', { host, watch }, watch ? printInbox : undefined);
    await printInbox(current);
    if (!count) suggest(getNextStep(current));
  },
});
