import type { DaemonClient } from '#client/daemon-client';
import { isRetryable, runWithReconnect } from '#client/reconnection';
import type { Params } from '#protocol/methods';
import { sanitizeLines } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { parseCount } from '../../input/arguments.ts';

/** After a disconnect, resumes at the last received position of the same pane. */
async function followPane(
  daemon: DaemonClient,
  initialParams: Params<'peek'>,
  printText: (text: string) => Promise<void>,
): Promise<void> {
  let params = { ...initialParams, follow: true };
  await runWithReconnect(
    (resetBackoff) =>
      daemon.call('peek', params, async ({ text, id, place }) => {
        params = { ...params, id, from: place };
        resetBackoff();
        if (text) await printText(text);
      }),
    (error) => isRetryable(error, params.from !== undefined),
  );
}

export const peekCommand = defineCommand<{ lines?: number; follow?: boolean }>({
  usage: 'peek <pane>',
  summary: 'print a pane’s screen as text',
  options: [
    { flags: '--lines <count>', help: 'print this many lines from the end, including scrollback', parse: parseCount },
    { flags: '--follow', help: 'keep printing new output until the pane exits' },
  ],
  examples: ['fleet peek build:tests --lines 200', 'fleet peek tests --follow | grep FAIL'],
  async run({ args: [pane = ''], options, host, daemon, print }) {
    const params = { host, pane, lines: options.lines };
    if (options.follow) return followPane(daemon, params, (text) => print({ text }, () => sanitizeLines(text)));
    const screen = await daemon.call('peek', params);
    await print(screen, () => sanitizeLines(screen.lines.map((line) => `${line}\n`).join('')));
  },
});
