import { defineCommand } from '../../command-line/command.ts';
import { runPaneBatch } from '../../command-line/pane-batch.ts';

export const killCommand = defineCommand({
  usage: 'kill <panes...>',
  summary: 'terminate all processes of a pane or a fan, by force if they do not exit',
  examples: ['fleet kill build:tests', 'fleet kill fix-flaky-test'],
  progressText: 'waiting for the processes to end',
  run: (invocation) =>
    runPaneBatch(invocation, invocation.args, {
      action: (pane) => invocation.daemon.call('kill', pane),
      describe: ({ was_alive }) => (was_alive ? 'killed' : 'had already ended'),
      getNextStep: (address) => `\`fleet resume ${address}\` starts it again, and \`fleet rm ${address}\` removes it.`,
    }),
});
