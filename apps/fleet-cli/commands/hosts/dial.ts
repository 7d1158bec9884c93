import { Writable } from 'node:stream';
import type { DaemonClient } from '#client/daemon-client';
import { FleetError } from '#protocol/errors';
import type { DialDocument } from '#protocol/methods/hosts';
import { sanitizeLines } from '#protocol/text';
import { isOlder, VERSION } from '#protocol/version';
import type { OptionSpec } from '../../command-line/command.ts';
import { dialInteractively, type DialMethod, type DialParams } from '../../daemon/interactive-dial.ts';
import { canPrompt, promptForLine } from '../../input/terminal.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { clearProgress, showProgress } from '../../output/progress.ts';

// Shared by the commands that dial a host. The fast-path bundle includes this file, so it must import no command.

export interface DialOptions {
  acceptKey?: string[];
}

export const DIAL_OPTIONS: OptionSpec[] = [
  {
    flags: '--accept-key <fingerprint>',
    help: 'trust an unknown key of the host or a jump host if it has this SHA256 fingerprint',
    repeatable: true,
  },
  { flags: '--yes', help: 'has no effect: an unknown host key needs --accept-key, or confirmation at the terminal' },
];

/** The target host may be given as an argument or with --host. */
export function resolveHostArgument(argument: string | undefined, flag: string | undefined): string | undefined {
  if (argument === undefined || flag === undefined || flag === argument || flag === 'local') return argument ?? flag;
  throw new FleetError('usage', `the links of ${flag} cannot be changed from here`, `Run the command on ${flag}.`);
}

/** Reads one line without echo. Whitespace is preserved. */
async function promptForSecret(question: string): Promise<string> {
  const { createInterface } = await import('node:readline');
  clearProgress();
  const nullOutput = new Writable({ write: (_chunk, _encoding, done) => done() });
  // Created before the prompt is printed, so that echo is already off.
  const prompt = createInterface({ input: process.stdin, output: nullOutput, terminal: true, historySize: 0 });
  process.stderr.write(question);
  const secret = await new Promise<string | undefined>((resolve) => {
    prompt.once('line', resolve).once('close', () => resolve(undefined));
  });
  prompt.close();
  process.stderr.write('\n');
  if (secret !== undefined) return secret;
  // Ctrl-C or Ctrl-D. An empty answer would count as a failed login.
  process.kill(process.pid, 'SIGINT');
  return new Promise(() => {});
}

/** Prompts on the terminal. Cancelling a prompt ends the process, so the result is always defined. */
export async function dialFromTerminal<Name extends DialMethod>(
  daemon: DaemonClient,
  method: Name,
  params: DialParams<Name>,
  { acceptKey = [] }: DialOptions = {},
): Promise<DialDocument> {
  const progressText = `connecting to ${params.name}`;
  showProgress(progressText);
  const result = await dialInteractively(daemon, method, params, {
    acceptKeys: acceptKey,
    canAsk: canPrompt(),
    promptUser: (prompt, isSecret) =>
      (isSecret ? promptForSecret : promptForLine)(sanitizeLines(prompt)).finally(() => showProgress(progressText)),
    onProgress: showProgress,
  });
  return result!;
}

export function formatAddedHost({ name, version, installed, agents, carrier_reason }: DialDocument): string {
  const messages = [
    `Linked to ${name}, ${installed ? `and installed fleet ${version} there` : `which runs fleet ${version}`}.`,
    agents &&
      (agents.length > 0 ? `Its agents: ${agents.join(', ')}.` : 'It has no agent on the PATH of its login shell.'),
    carrier_reason && `The system's ssh carries the link, for ${carrier_reason}.`,
    carrier_reason?.includes('a passphrase') &&
      'Add that key to your ssh agent (`ssh-add`), so that the link reconnects automatically.',
    version &&
      isOlder(version, VERSION) &&
      `\`fleet host upgrade ${name}\` upgrades it to ${VERSION}, and keeps its panes.`,
  ];
  return formatSanitizedLines(...messages.map((message) => message || undefined));
}
