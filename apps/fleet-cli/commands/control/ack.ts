import { defineCommand } from '../../command-line/command.ts';
import { runBatch } from '../../command-line/pane-batch.ts';
import { formatSanitizedLines } from '../../output/print.ts';

export const ackCommand = defineCommand({
  usage: 'ack <item...>',
  summary: 'mark inbox items as seen, by their ids or their panes',
  examples: ['fleet ack k7m2x', 'fleet ack fix-flaky-test/codex build:tests'],
  async run(invocation) {
    const { args, host, daemon, print, suggest } = invocation;
    const { outcomes, exitCode } = await runBatch(invocation, [...new Set(args)], (item) =>
      daemon.call('ack', { host, item }),
    );
    const messages = outcomes.map(
      ({ id, seen }) => `${id}: ${seen ? 'seen' : 'still blocked; it stays until it is answered'}`,
    );
    await print({ items: outcomes }, () => formatSanitizedLines(...messages));
    suggest('`fleet inbox` shows what else needs you.');
    return exitCode;
  },
});
