import { FleetError } from '#protocol/errors';
import { METHODS } from '#protocol/methods';
import { type ChannelMessage, channelMessageSchema } from '#protocol/methods/conversations';
import type { AgentConnection } from '../../agents/channel.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { tryParseJson } from '../../system/small-file.ts';
import { routeToCallerPane } from '../inbox/report.ts';

/** A larger message holds an image or a huge tool output, and is skipped. */
const MAX_MESSAGE_BYTES = 8 * 1024 * 1024;
/** Long enough for a compaction, which is one model request. */
const REPLY_TIMEOUT_MS = 300_000;

type Reply = Pick<Extract<ChannelMessage, { type: 'reply' }>, 'result' | 'error'>;

function receiveMessages({ stream }: Call<'channel.open'>, onMessage: (message: ChannelMessage) => void): void {
  let parts: Buffer[] = [];
  let byteCount = 0;
  stream.onMessage((raw) => {
    const { part, isLast } = METHODS['channel.open'].accepts.parse(raw);
    byteCount += part.length;
    if (byteCount > MAX_MESSAGE_BYTES) parts = [];
    else parts.push(part);
    if (!isLast) return;
    const message = channelMessageSchema.safeParse(tryParseJson(Buffer.concat(parts).toString())).data;
    [parts, byteCount] = [[], 0];
    if (message) onMessage(message);
  });
}

export const channelOpenMethod = defineMethod({
  name: 'channel.open',
  permission: 'self',
  // Routing would replace `params.id` with the id of the pane.
  locate: (params, context) => ({ ...routeToCallerPane(params, context), params }),
  async handle(call) {
    const pane = call.getPane();
    const { id } = call.params;
    const controller = new AbortController();
    const { signal } = controller;
    const close = (): void => controller.abort();
    const closed = new Promise((resolve) => signal.addEventListener('abort', resolve));
    void call.stream.ended.then(close);
    void pane.waitUntil(() => !pane.isAlive, signal).then(close);

    const replyHandlers = new Map<number, (reply: Reply) => void>();
    let commandCount = 0;
    const request: AgentConnection['request'] = async (command) => {
      const number = ++commandCount;
      let timer: NodeJS.Timeout | undefined;
      const replied = new Promise<Reply>((resolve) => {
        replyHandlers.set(number, resolve);
        timer = setTimeout(() => resolve({ error: `no reply within ${REPLY_TIMEOUT_MS / 1000} s` }), REPLY_TIMEOUT_MS);
      });
      if (!signal.aborted) void call.emit({ number, command });
      const { result, error } = await Promise.race([replied, closed.then((): Reply => ({ error: 'disconnected' }))]);
      clearTimeout(timer);
      replyHandlers.delete(number);
      if (error === undefined) return result;
      const { name } = pane.spec;
      throw new FleetError('not_answerable', `the agent in ${name}: ${error}`, `Check it with \`fleet peek ${name}\`.`);
    };

    let isConnected = false;
    receiveMessages(call, (message) => {
      if (signal.aborted) return;
      if (message.type === 'reply') replyHandlers.get(message.number)?.(message);
      else if (message.type === 'event') {
        // The adapter has had no opportunity to reject this process.
        if (!isConnected) return close();
        pane.onHook(message.event, `${id} ${message.number}`);
        void call.emit({ acknowledged: message.number });
      } else if (!isConnected) {
        isConnected = true;
        const { hello } = message;
        pane.monitors.agentEvents.onConnection({ id, hello, pid: call.callerPid, signal, request, close });
      }
    });
    // Confirms that the channel is open. Events are numbered from 1.
    await call.emit({ acknowledged: 0 });
    await closed;
    return {};
  },
});
