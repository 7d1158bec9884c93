import { setTimeout as delay } from 'node:timers/promises';
import { DaemonClient } from '#client/daemon-client';
import { PaneChannel } from '#client/pane-channel';
import type { AgentEvent } from '#protocol/conversation';
import { connectToDaemon } from '#protocol/local-daemon';
import { SocketTransport } from '#protocol/socket-transport';
import type { AgentChannel } from '../channel.ts';
import type { PluginCommand, PluginHello, PluginMessage } from '../plugin-adapter.ts';

/** A hung or stopped daemon must not block the agent indefinitely. */
const FLUSH_TIMEOUT_MS = 5000;

/** A plugin's connection to the adapter of its pane, over the daemon's socket. The plugin listens on nothing. */
export class FleetConnection {
  private readonly channel: PaneChannel;

  /** The adapter calls the methods of `operations`. */
  constructor(public operations: AgentChannel) {
    const daemon = new DaemonClient({ connect: async () => new SocketTransport((await connectToDaemon()).unref()) });
    this.channel = new PaneChannel(daemon, {
      getHello: (): PluginHello => ({ operations: Object.keys(this.operations) }),
      onCommand: (command) => {
        const { operation, args } = command as PluginCommand;
        return Reflect.apply(this.operations[operation]!, this.operations, args);
      },
    });
  }

  post(...events: AgentEvent[]): void {
    if (events.length > 0) this.channel.post({ events } satisfies PluginMessage);
  }

  /** Resolves once the daemon has handled all posted events, or after `FLUSH_TIMEOUT_MS`. */
  async flush(): Promise<void> {
    await Promise.race([this.channel.waitUntilEmpty(), delay(FLUSH_TIMEOUT_MS, undefined, { ref: false })]);
  }
}
