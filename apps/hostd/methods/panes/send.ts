import type { Caller } from '#arbiter/authorize';
import { checkPromptSize, type Prompt } from '../../agents/launch.ts';
import type { SendOptions, SendResult } from '../../panes/pane.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';

export function getSender(caller: Caller): Pick<SendOptions, 'from' | 'fromHost'> {
  return caller.role === 'pane' ? { from: caller.id ?? caller.remote?.id, fromHost: caller.remote?.hostId } : {};
}

/** The owner's prompt replaces the continuation after a usage limit. */
export function sendPrompt(
  call: Pick<Call<'send'>, 'caller' | 'getPane'>,
  prompt: Prompt,
  enter: boolean,
): Promise<SendResult> {
  const pane = call.getPane();
  const { caller } = call;
  if (caller.role === 'owner') pane.apply({ type: 'continuation_cancelled' });
  return pane.driver.promptQueue.send(prompt, { enter, ...getSender(caller) });
}

export const sendMethod = defineMethod({
  name: 'send',
  permission: 'send',
  locate: routeToPane,
  handle(call) {
    const { text, raw, enter } = call.params;
    checkPromptSize(text);
    return sendPrompt(call, { text, raw }, enter);
  },
});
