import { FleetError } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';

export const demoCommand = defineCommand<{ web?: boolean }>({
  usage: 'demo',
  summary: 'run a demo on a sample repository; needs no agent, key or server',
  options: [{ flags: '--web', help: 'show the sample agents in the web app, until Ctrl-C' }],
  examples: ['fleet demo', 'fleet demo --web'],
  hostUnsupportedHint: 'The demo creates two temporary hosts on this machine.',
  async run({ json, options }) {
    if (json) throw new FleetError('usage', 'the demo has no JSON output', 'Omit --json.');
    return (await import('../../demo/tour.ts')).runTour({ isWeb: options.web ?? false });
  },
});
