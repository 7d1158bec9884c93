import { FleetError } from '#protocol/errors';
import type { DialContext } from '../dial-context.ts';
import { KEEPALIVE_INTERVAL_MS, MAX_JUMPS, MAX_UNANSWERED_KEEPALIVES } from '../limits.ts';
import { type LocalCommand, startLocalProgram } from '../local-program.ts';
import type { Program } from '../program-stream.ts';
import { serveAskpass } from './askpass-server.ts';
import { parseLastHop } from './jump.ts';
import { answerPrompt, explainSshFailure } from './openssh-prompts.ts';
import { buildConfigArgs, readSshSettings, type SshSettings } from './settings.ts';

/** These options override the ssh config, for the host and for every jump host. */
const OPTIONS = [
  // An unknown key produces an askpass prompt, and a changed key is rejected.
  'StrictHostKeyChecking=ask',
  'NoHostAuthenticationForLocalhost=no',
  'BatchMode=no',
  'FingerprintHash=sha256',
  'LogLevel=INFO',
  `ServerAliveInterval=${KEEPALIVE_INTERVAL_MS / 1000}`,
  `ServerAliveCountMax=${MAX_UNANSWERED_KEEPALIVES}`,
  // An open master connection is still used. If the link were the master, closing it would close the user's sessions.
  'ControlMaster=no',
  // Disables the settings that are intended for the user's interactive logins.
  'RemoteCommand=none',
  'PermitLocalCommand=no',
  'ClearAllForwardings=yes',
  'ForwardAgent=no',
  'ForwardX11=no',
];

/**
 * Quotes `word` for any shell, also when nested. Unlike `shellQuote`, it adds no backslash, which fish would interpret.
 */
const quoteForAnyShell = (word: string): string => `'${word.replaceAll("'", `'"'"'`)}'`;
/** ssh expands `%` tokens in option values. */
const escapeTokens = (value: string): string => value.replaceAll('%', '%%');

export async function buildSshArgs(settings: SshSettings, context: DialContext, jumpCount = 0): Promise<string[]> {
  const files = settings.userKnownHostsFiles.map((file) => JSON.stringify(escapeTokens(file)));
  const options = [...OPTIONS, `UserKnownHostsFile=${files.join(' ')}`];
  // In newer OpenSSH releases the token %C depends on ProxyJump, which is replaced below.
  if (settings.controlSocket) options.push(`ControlPath=${JSON.stringify(escapeTokens(settings.controlSocket))}`);
  // ssh would not pass these options to the jump process that it starts itself.
  if (settings.proxyJump !== undefined) {
    const jump = ['ssh', ...(await buildJumpArgs(settings, context, jumpCount + 1))];
    options.push(`ProxyCommand=${escapeTokens(jump.map(quoteForAnyShell).join(' '))}`);
  }
  const config = buildConfigArgs({ ...settings, overrides: ['-p', String(settings.port)] });
  return ['-T', ...config, ...options.flatMap((option) => ['-o', option]), '--', settings.destination];
}

/** Builds the arguments of an ssh whose stdio connects to the host's sshd through its ProxyJump. */
export async function buildJumpArgs(settings: SshSettings, context: DialContext, jumpCount = 1): Promise<string[]> {
  if (jumpCount > MAX_JUMPS) {
    const message = `the route has more than ${MAX_JUMPS} jump hosts, the last of them ${settings.proxyJump}`;
    throw new FleetError('config', message, 'Look for a loop among the ProxyJump lines of the ssh config.');
  }
  const hop = await readSshSettings(parseLastHop(settings), context);
  return ['-W', `[${settings.hostname}]:${settings.port}`, ...(await buildSshArgs(hop, context, jumpCount))];
}

/** Starts ssh, or a program that may run it, with its prompts forwarded to the user. */
export async function startWithAskpass(command: LocalCommand, context: DialContext): Promise<Program> {
  const askpass = await serveAskpass((prompt) => answerPrompt(prompt, context), context);
  const program = await startLocalProgram(command, { signal: context.signal, env: { ...context.env, ...askpass } });
  program.stderr.on('data', context.forwardOutput);
  return { ...program, explain: (stderr) => explainSshFailure(stderr, command.hint) };
}
