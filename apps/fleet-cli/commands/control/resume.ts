import { FleetError } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';
import { runPaneBatch } from '../../command-line/pane-batch.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { HEADLESS_OPTION } from '../start/run.ts';

const OUTCOMES = {
  continued: 'running again, in its earlier conversation',
  restarted: 'running again, from the start',
  already_running: 'is already running',
};

export const resumeCommand = defineCommand<{ headless?: boolean; tui?: boolean }>({
  usage: 'resume <panes...>',
  summary: 'restart an exited pane, or a fan, in the same directory; an agent continues its conversation',
  options: [HEADLESS_OPTION, { flags: '--tui', help: 'continue the conversation of a headless agent in its TUI' }],
  examples: ['fleet resume fix-flaky-test/claude', 'fleet resume fix-flaky-test', 'fleet resume docs --tui'],
  progressText: 'starting',
  run(invocation) {
    const { tui, headless = tui ? false : undefined } = invocation.options;
    if (tui && headless) throw new FleetError('usage', '--headless and --tui exclude each other', 'Give one of them.');
    return runPaneBatch(invocation, invocation.args, {
      action: (pane) => invocation.daemon.call('resume', { ...pane, origin: getCallerOrigin(), headless }),
      describe: ({ resumed }) => OUTCOMES[resumed],
      getNextStep: () => 'Watch with `fleet inbox`, or attach with `fleet attach`.',
    });
  },
});
