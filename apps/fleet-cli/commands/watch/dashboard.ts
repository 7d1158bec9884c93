import { FleetError } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';
import { isInteractive } from '../../input/terminal.ts';

export const dashboardCommand = defineCommand({
  usage: 'dashboard',
  summary: 'show every agent on every host in one window; `fleet` alone does the same',
  examples: ['fleet dashboard    # ? lists the keys, and q quits'],
  hostUnsupportedHint: 'It shows every host. To filter by host, press / and type the host’s name.',
  async run({ daemon }) {
    if (!isInteractive())
      throw new FleetError('usage', 'the dashboard needs a terminal', '`fleet status` and `fleet ls` print as text.');
    const caller = process.env.FLEET_PANE ? await daemon.call('whoami', {}) : undefined;
    if (caller?.role === 'pane') {
      const message = `this is the pane ${caller.pane}, which may not watch or answer the others`;
      throw new FleetError('denied', message, 'Detach, or open another terminal, and run `fleet` there.');
    }
    await (await import('../../dashboard/dashboard.ts')).openDashboard();
  },
});
