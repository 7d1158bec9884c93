import { EventEmitter, once } from 'node:events';
import { FleetError } from '#protocol/errors';
import { METHODS } from '#protocol/methods';
import type { DialDocument } from '#protocol/methods/hosts';
import { isOlder, VERSION } from '#protocol/version';
import type { Link } from '../../links/link.ts';
import type { Links } from '../../links/links.ts';
import type { Prompter } from '../../links/transport/dial-context.ts';
import type { InstallMode } from '../../links/transport/remote-command.ts';
import type { Call } from '../../rpc/method.ts';
import { getLinkDetails } from './host-ls.ts';

type DialCall = Pick<Call<'host.login'>, 'params' | 'stream' | 'signal' | 'emit'>;

/** The dials of one command. Prompts are relayed to the user's terminal, and answers are never stored. */
export class InteractiveDialSession {
  private hasInstalled = false;
  private readonly answers = new EventEmitter<{ answer: [string] }>();
  private readonly prompter: Prompter = {
    ask: async (question) => {
      const answered = once(this.answers, 'answer', { signal: this.call.signal });
      void this.call.emit({ type: 'ask', ...question });
      return String((await answered)[0]);
    },
  };

  constructor(
    private readonly call: DialCall,
    links: Links,
  ) {
    links.updateConnectionEnv(call.params.origin.env);
    call.stream.onMessage((message) => {
      this.answers.emit('answer', METHODS['host.login'].accepts.parse(message).answer);
    });
  }

  /** Installs fleet if the host has none. */
  logIn(link: Link): Promise<void> {
    return this.dial(link, 'if-missing');
  }

  async upgrade(link: Link): Promise<void> {
    const { name, version } = link;
    if (version !== undefined && isOlder(VERSION, version)) {
      const message = `${name} runs fleet ${version}, which is newer than ${VERSION} here`;
      throw new FleetError('version', message, 'Upgrade fleet here, then run `fleet daemon restart`.');
    }
    await this.dial(link, 'always');
    if (link.version === VERSION) return;
    const hint = `\`fleet daemon status --host ${name}\` names its log.`;
    throw new FleetError(
      'version',
      `fleet ${VERSION} is installed on ${name}, but its daemon still runs ${link.version}`,
      hint,
    );
  }

  async buildReport(link: Link): Promise<DialDocument> {
    void this.call.emit({ type: 'progress', text: `looking for agents on ${link.name}` });
    const found = await link.call('host.agents', {}, { signal: this.call.signal }).catch(() => {});
    return {
      ...link.describe(),
      ...getLinkDetails(link),
      installed: this.hasInstalled,
      agents: found?.agents ?? null,
      running: link.listPanes().filter(({ alive }) => alive).length,
    };
  }

  private dial(link: Link, install: InstallMode): Promise<void> {
    const { params, signal, emit } = this.call;
    return link.dialInteractively({
      install,
      signal,
      env: params.origin.env,
      acceptKeys: params.acceptKeys,
      prompter: params.canAsk ? this.prompter : undefined,
      onProgress: (text) => void emit({ type: 'progress', text: `${link.name}: ${text}` }),
      onInstalled: () => (this.hasInstalled = true),
    });
  }
}
