import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { DIAL_OPTIONS, type DialOptions } from './dial.ts';
import { runLinkBatch } from './link-batch.ts';

export const hostLoginCommand = defineCommand<DialOptions>({
  usage: 'host login [host]',
  summary:
    'reconnect a link that needs a password, a passphrase or a confirmation; without a name, every link that is down',
  options: DIAL_OPTIONS,
  examples: ['fleet host login build', 'fleet host login'],
  run: (invocation) =>
    runLinkBatch(invocation, {
      method: 'host.login',
      isSelected: ({ link }) => link === 'stale',
      describe: ({ name, installed }) =>
        formatSanitizedLines(`The link to ${name} is up${installed ? ', and fleet is installed there again' : ''}.`),
      emptyMessage: 'No link is down.',
    }),
});
