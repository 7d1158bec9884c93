import { sanitizeLine, sanitizeLines } from '#protocol/text';
import { callTaskMethod } from '../../board/task-requests.ts';
import { defineCommand } from '../../command-line/command.ts';
import { formatLines } from '../../output/print.ts';
import { HEARTBEAT_OPTION } from '../start/run.ts';

export const taskClaimCommand = defineCommand<{ heartbeat?: number }>({
  usage: 'task claim [task]',
  summary: 'claim the ready task with the highest priority, and print its id and text; exit 1 if there is none',
  options: [HEARTBEAT_OPTION],
  examples: ['while task=$(fleet task claim --json); do ./work.sh "$task" && fleet task done || fleet task fail; done'],
  async run({ args: [id], options, host, daemon, print, suggest }) {
    const claimed = await callTaskMethod(daemon, 'task.claim', { host, id, heartbeatMs: options.heartbeat });
    await print(claimed, ({ address, task }) => formatLines(`${sanitizeLine(address)}\t${sanitizeLines(task)}`));
    suggest(`End it with \`fleet task done ${claimed.address}\`.`);
  },
});
