// Runs in a pane in place of Pi, and speaks the protocol of fleet's plugin. It posts each line of the FIFO `events` as
// a list of events, and appends each command that it receives to `commands`. Both are in EVENT_AGENT_DIRECTORY.
// With `--post EVENTS`, it posts only that list, and exits.
import { appendFileSync, constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { DaemonClient } from '#client/daemon-client';
import { PaneChannel } from '#client/pane-channel';
import { connectToDaemon } from '#protocol/local-daemon';
import { SocketTransport } from '#protocol/socket-transport';

declare const EVENT_AGENT_DIRECTORY: string;
declare const EXTRA_OPERATIONS: string[];

const session = { sessionId: 'first', thinkingLevel: 'medium' };

const daemon = new DaemonClient({ connect: async () => new SocketTransport(await connectToDaemon()) });
const channel: PaneChannel = new PaneChannel(daemon, {
  getHello: () => ({ operations: ['answer', 'prompt', 'steer', 'interrupt', 'setModel', ...EXTRA_OPERATIONS] }),
  onCommand(command) {
    const { operation, args } = command as { operation: string; args: unknown[] };
    if (operation === 'getSession') return session;
    if (args[0] === 'unavailable-model') throw new Error('the provider has no such model');
    if (operation === 'setThinkingLevel') session.thinkingLevel = args[0] as string;
    appendFileSync(join(EVENT_AGENT_DIRECTORY, 'commands'), `${JSON.stringify([operation, ...args])}\n`);
    const state = { prompt: 'working', interrupt: 'idle' }[operation];
    if (state) channel.post({ events: [{ type: 'state', state }] });
    return { isAccepted: args[0] !== 'answered-in-terminal' };
  },
});

const postEvents = (json: string): void => channel.post({ events: JSON.parse(json) });
if (process.argv[2] === '--post') {
  postEvents(process.argv[3]!);
  void channel.waitUntilEmpty().then(() => process.exit());
} else {
  const fd = openSync(join(EVENT_AGENT_DIRECTORY, 'events'), constants.O_RDWR);
  createInterface(new Socket({ fd, writable: false })).on('line', postEvents);
}
