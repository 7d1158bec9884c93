import { writeFileSync } from 'node:fs';
import { FleetError } from '#protocol/errors';
import {
  BLOCK_KINDS,
  formatStatusReport,
  REPORTED_STATES,
  STATUS_APP,
  STATUS_ID,
  type StatusRecord,
  type StatusReport,
  formatStatusSequence,
} from '#protocol/status-report';
import { defineCommand } from '../../command-line/command.ts';
import { parseChoice, parseCount } from '../../input/arguments.ts';
import { printNotice } from '../../output/print.ts';

type Options = Partial<Pick<StatusRecord, 'kind' | 'progress' | 'id' | 'app' | 'title'>> & {
  message?: string;
  pane?: string;
};

function buildStatusReport(stateText: string, { kind, message, progress, id = '', app, title }: Options): StatusReport {
  const state = parseChoice(stateText, [...REPORTED_STATES, 'clear'], 'state');
  const hint = 'Use up to 32 letters, digits and "_.+-".';
  if (id && !STATUS_ID.test(id))
    throw new FleetError('usage', `"${id}" is not an id`, `${hint} Join up to 8 such with "/".`);
  if (app !== undefined && !STATUS_APP.test(app)) throw new FleetError('usage', `"${app}" is not an app name`, hint);
  if (state === 'clear') return { id, state };
  return { id, state, kind, progress, app, title, msg: message };
}

export const reportCommand = defineCommand<Options>({
  usage: 'report <state>',
  summary: 'set this pane’s status: idle, working, blocked, done, error, or clear',
  options: [
    {
      flags: '--kind <kind>',
      help: 'the reason for the blocked state: permission, question or auth',
      parse: (text) => parseChoice(text, BLOCK_KINDS, 'kind'),
    },
    { flags: '--message <text>', help: 'a one-line message for the user' },
    {
      flags: '--progress <percent>',
      help: 'from 0 to 100',
      parse: (text, flag) => parseCount(text, flag, { min: 0, max: 100 }),
    },
    { flags: '--id <id>', help: 'report on one part of the work, such as db/migrate' },
    { flags: '--title <text>', help: 'a short label for that part' },
    { flags: '--app <name>', help: 'the name of the program' },
    { flags: '--pane <pane>', help: 'the pane to report for; only the owner may name another' },
  ],
  examples: [
    'fleet report working --message "migrating" --progress 40',
    'fleet report blocked --kind question --message "Which host?"',
  ],
  async run({ args: [state = ''], options, host, daemon, print }) {
    const status = buildStatusReport(state, options);
    if (options.pane !== undefined || process.env.FLEET_SOCKET) {
      await daemon.call('report', { host, pane: options.pane, body: formatStatusReport(status) });
    } else {
      try {
        writeFileSync('/dev/tty', formatStatusSequence(status), { flag: 'r+' });
      } catch {
        // Not an error, so that a script that reports its status also runs from cron.
        printNotice('Nothing was reported: this is neither a pane nor a terminal.');
      }
    }
    await print(status, () => '');
  },
});
