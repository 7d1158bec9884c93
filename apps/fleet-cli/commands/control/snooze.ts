import { parseDuration } from '#protocol/duration';
import { defineCommand } from '../../command-line/command.ts';
import { formatSanitizedLines } from '../../output/print.ts';

export const snoozeCommand = defineCommand({
  usage: 'snooze <item> <duration>',
  summary: 'hide an inbox item for a duration; 0s shows it again',
  examples: ['fleet snooze k7m2x 30m'],
  async run({ args: [item = '', duration = ''], host, daemon, print, suggest }) {
    const ms = parseDuration(duration);
    const snoozed = await daemon.call('snooze', { host, item, ms });
    await print(snoozed, ({ id }) =>
      formatSanitizedLines(`${id}: ${ms > 0 ? `snoozed for ${duration}` : 'back in the inbox'}`),
    );
    if (ms > 0) suggest(`\`fleet snooze ${item} 0s\` shows it again.`);
  },
});
