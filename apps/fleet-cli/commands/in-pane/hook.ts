import { once } from 'node:events';
import type { DaemonClient } from '#client/daemon-client';
import { PaneChannel } from '#client/pane-channel';
import { defineCommand } from '../../command-line/command.ts';

/** Longer than a daemon restart on a loaded machine. Agents do not block on their hooks. */
const HOOK_TIMEOUT_MS = 8000;
/** An event may contain a complete file or tool output. The daemon needs only the prefix and suffix of each string. */
const AFFIX_LENGTH = 2000;
const MAX_ARRAY_LENGTH = 50;

function truncateValue(value: unknown): unknown {
  if (typeof value === 'string' && value.length > 2 * AFFIX_LENGTH) {
    return `${value.slice(0, AFFIX_LENGTH)}…${value.slice(-AFFIX_LENGTH)}`;
  }
  if (Array.isArray(value)) return value.slice(0, MAX_ARRAY_LENGTH).map(truncateValue);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, truncateValue(inner)]));
}

/** Uses stream events, because setting up an async iterator takes longer than the rest of the hook. */
async function readEvent(): Promise<unknown> {
  const chunks: Buffer[] = [];
  await once(
    process.stdin.on('data', (chunk: Buffer) => chunks.push(chunk)),
    'end',
  );
  return JSON.parse(Buffer.concat(chunks).toString().trim());
}

/** Sends the complete event as `hello`, and prints each command as JSON until the adapter closes the connection. */
async function waitForCommands(daemon: DaemonClient): Promise<void> {
  const event = await readEvent();
  await new PaneChannel(daemon, {
    getHello: () => event,
    onCommand: (command) =>
      new Promise<void>((resolve, reject) =>
        process.stdout.write(`${JSON.stringify(command)}\n`, (error) => (error ? reject(error) : resolve())),
      ),
  }).closed;
}

/** Never fails, and prints only for `--wait`: an agent interprets a hook's exit code and output as instructions. */
export const hookCommand = defineCommand<{ wait?: boolean }>({
  usage: 'hook',
  summary: 'pass the JSON event on stdin to the daemon; fleet gives this command to the agents that it starts',
  isHidden: true,
  options: [{ flags: '--wait', help: 'wait for the daemon’s reply, and print it' }],
  async run({ daemon, options }) {
    if (!process.env.FLEET_SOCKET) return;
    if (options.wait) return waitForCommands(daemon).catch(() => {});
    const sendEvent = async (): Promise<unknown> => daemon.call('hook', { event: truncateValue(await readEvent()) });
    await Promise.race([sendEvent().catch(() => {}), new Promise((resolve) => setTimeout(resolve, HOOK_TIMEOUT_MS))]);
  },
});
