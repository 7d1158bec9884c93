import { FleetError } from '#protocol/errors';
import type { DialContext } from '../dial-context.ts';
import { formatStderrTail } from '../stderr-tail.ts';
import type { AskpassPrompt } from './askpass-server.ts';
import { createChangedKeyError, requireTrust, createRevokedKeyError } from './trust.ts';

// Parses the prompts and errors of the OpenSSH client. Prompts from a server start with "(user@host)", so they cannot
// match these patterns.

const UNKNOWN_KEY =
  /^The authenticity of host '(\S+?)(?: \([^\n]*\))?' [^]*?\n(\S+) key fingerprint is:? (SHA256:[\w+/]+)/;

function describeRequirement({ text, kind }: AskpassPrompt): string {
  if (kind === 'none') return 'a touch of the hardware key';
  const keyFile = /^Enter passphrase for (?:key )?'?(.*?)'?: $/.exec(text)?.[1];
  if (keyFile) return `the passphrase of ${keyFile}`;
  return /password/i.test(text) ? 'a password' : `an answer to "${formatStderrTail(text)}"`;
}

/** Throws if there is no user to prompt. Without an answer, ssh would try an empty password. */
export async function answerPrompt(prompt: AskpassPrompt, context: DialContext): Promise<string> {
  const { text, kind } = prompt;
  const [, host, type = '', fingerprint = ''] = UNKNOWN_KEY.exec(text) ?? [];
  if (host !== undefined) {
    if (text.includes('keys of different type are already known'))
      throw createChangedKeyError(host, { newKey: `${type} ${fingerprint}` });
    await requireTrust({ host, type, fingerprint }, context);
    return 'yes';
  }
  if (!context.prompter) {
    const hint = `Run the command at a terminal${text.includes('passphrase') ? ', or add the key to your ssh agent' : ''}.`;
    throw new FleetError('needs_login', `the login needs ${describeRequirement(prompt)}`, hint);
  }
  if (kind !== 'none') return context.prompter.ask({ prompt: text, isSecret: !/\(yes\/no.*$/.test(text) });
  context.onProgress(formatStderrTail(text));
  return '';
}

/** Recognizes the failures that a retry cannot fix. */
export function explainSshFailure(stderr: string, hint: string): FleetError | undefined {
  const changed = /key for (\S+) has changed and you have requested strict checking/.exec(stderr)?.[1];
  if (changed) {
    const newKey = /(SHA256:[\w+/]+)/.exec(stderr)?.[1];
    return createChangedKeyError(changed, { newKey, file: /Offending \S+ key in (.*):\d+/.exec(stderr)?.[1] });
  }
  const revoked = /^.*(?:revoked by file|was revoked and you have requested).*/m.exec(stderr)?.[0];
  if (revoked) return createRevokedKeyError(`the host key is revoked: ${formatStderrTail(revoked)}`);
  if (stderr.includes('Too many authentication failures')) {
    const limitHint = 'Set IdentityFile and IdentitiesOnly for this host in the ssh config.';
    return new FleetError('needs_login', 'the login was refused after too many tries', limitHint);
  }
  const [, login, methods = ''] = /^(\S+): Permission denied \((.*)\)/m.exec(stderr) ?? [];
  if (login === undefined) return undefined;
  return new FleetError('needs_login', formatStderrTail(`${login} refused the login (it takes ${methods})`), hint);
}
