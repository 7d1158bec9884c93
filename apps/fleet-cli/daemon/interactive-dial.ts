import type { DaemonClient } from '#client/daemon-client';
import type { Emitted, Params } from '#protocol/methods';
import type { DialDocument } from '#protocol/methods/hosts';
import { getCallerOrigin } from './local-client.ts';

export type DialMethod = 'host.add' | 'host.login' | 'host.upgrade';
export type DialParams<Name extends DialMethod> = Omit<Params<Name>, 'acceptKeys' | 'canAsk' | 'origin'> & {
  name: string;
};

/** Shows a dial's prompts and progress to the user. */
export interface DialPrompter {
  acceptKeys: string[];
  canAsk: boolean;
  /** Resolves with undefined if the user cancels. */
  promptUser(prompt: string, isSecret: boolean): Promise<string | undefined>;
  onProgress(text: string): void;
}

/**
 * Requests a dial, and relays the daemon's prompts to `prompter`. Resolves with undefined if the user cancels a prompt.
 */
export async function dialInteractively<Name extends DialMethod>(
  daemon: DaemonClient,
  method: Name,
  params: DialParams<Name>,
  prompter: DialPrompter,
): Promise<DialDocument | undefined> {
  const fullParams = { ...params, acceptKeys: prompter.acceptKeys, canAsk: prompter.canAsk, origin: getCallerOrigin() };
  const stream = await daemon.open<DialMethod>(method, fullParams, (message: Emitted<DialMethod>) => {
    if (message.type !== 'ask') return prompter.onProgress(message.text);
    // Not awaited: the remote host may time out while the prompt is open.
    void prompter
      .promptUser(message.prompt, message.isSecret)
      .then((answer) => (answer === undefined ? stream.cancel() : stream.send({ answer })));
  });
  return (await stream.waitForResult()) as DialDocument | undefined;
}
