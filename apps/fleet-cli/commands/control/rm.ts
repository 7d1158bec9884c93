import { defineCommand } from '../../command-line/command.ts';
import { runPaneBatch } from '../../command-line/pane-batch.ts';

export const rmCommand = defineCommand<{ force?: boolean }>({
  usage: 'rm <panes...>',
  summary: 'remove an exited pane, or a fan’s panes; worktrees and branches are kept',
  options: [{ flags: '--force', help: 'kill it first if it is running' }],
  examples: ['fleet rm tests', 'fleet rm --force build:server'],
  progressText: 'removing',
  run: (invocation) =>
    runPaneBatch(invocation, invocation.args, {
      action: (pane) => invocation.daemon.call('rm', { ...pane, force: invocation.options.force ?? false }),
      describe: ({ worktree }) => (worktree ? `removed; its work stays in ${worktree}` : 'removed'),
      getNextStep: (_, { worktree }) => worktree !== null && '`fleet clean FAN` archives a fan’s worktrees.',
    }),
});
