import { addAbortListener } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import ssh2, { type AlgorithmList, type Client, type ClientErrorExtensions } from 'ssh2';
import type { AnyAuthMethod } from 'ssh2';
import { type DialContext } from '../dial-context.ts';
import { KEEPALIVE_INTERVAL_MS, MAX_UNANSWERED_KEEPALIVES, NEXT_ADDRESS_AFTER_MS } from '../limits.ts';
import { classifyConnectionError, Ssh2UnsupportedError, formatSshHint } from './failures.ts';
import { loadHostKeyPolicy } from './host-key.ts';
import { loadIdentities, type Identities } from './identities.ts';
import { recordHostKey } from './known-hosts.ts';
import { type SshSettings } from './settings.ts';
import { type Program, ProgramStream } from '../program-stream.ts';
import { buildJumpArgs, startWithAskpass } from './system-ssh.ts';

export interface SshConnection {
  client: Client;
  /** Resolves with the reason when the connection ends. */
  closed: Promise<Error>;
}

/** Restricts ssh2's default list to `allowed`. ssh2 accepts a RegExp here, although its types do not. */
function restrictAlgorithms<Name>(allowed: string[]): AlgorithmList<Name> {
  const names = allowed.map((name) => name.replaceAll(/\W/g, '\\$&'));
  return { append: [], prepend: [], remove: new RegExp(`^(?!(${names.join('|')})$)`) as Name };
}

const REQUIREMENT_BY_METHOD: Record<string, string> = {
  password: 'a password',
  'keyboard-interactive': 'a password or a code',
  'gssapi-with-mic': 'Kerberos',
};

/** Offers, in order, the keys that need no user interaction. */
class Authenticator {
  private attemptCount = 0;
  private methodsLeft: string[] = [];

  constructor(
    private readonly username: string,
    private readonly identities: Identities,
  ) {}

  /** `methodsLeft` is null on the first call, where the `none` method makes the server list its methods. */
  getNextMethod(methodsLeft: string[] | null): AnyAuthMethod | false {
    if (methodsLeft === null) return { type: 'none', username: this.username };
    this.methodsLeft = methodsLeft;
    return (methodsLeft.includes('publickey') && this.identities.usable[this.attemptCount++]) || false;
  }

  /** The error names the credential that the system ssh will most likely need. */
  createFallbackError(): Ssh2UnsupportedError {
    const keyRequirements = this.methodsLeft.includes('publickey') ? this.identities.skipped : [];
    const interactiveMethods = Object.keys(REQUIREMENT_BY_METHOD).filter((method) => this.methodsLeft.includes(method));
    const requirements = new Set([
      ...keyRequirements,
      ...interactiveMethods.slice(0, 1).map((method) => REQUIREMENT_BY_METHOD[method]),
    ]);
    return new Ssh2UnsupportedError([...requirements].join(' or ') || 'its login');
  }
}

/** Opens the byte stream to the host's sshd: TCP, or the stdio of its ProxyCommand or ProxyJump. */
async function openSocket(settings: SshSettings, context: DialContext): Promise<Duplex> {
  const proxy = await startProxy(settings, context);
  if (proxy) return new ProgramStream(proxy);
  context.signal.throwIfAborted();
  return connect({
    host: settings.hostname,
    port: settings.port,
    family: settings.family,
    noDelay: true,
    autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_AFTER_MS,
    signal: context.signal,
  }).on('error', () => {});
}

async function startProxy(settings: SshSettings, context: DialContext): Promise<Program | undefined> {
  const { proxyCommand, proxyJump } = settings;
  const hint = formatSshHint(settings);
  if (proxyCommand !== undefined) {
    // The same invocation as in OpenSSH.
    const shell = { file: context.env.SHELL || '/bin/sh', args: ['-c', `exec ${proxyCommand}`] };
    return startWithAskpass({ name: 'the ProxyCommand', hint, ...shell }, context);
  }
  if (proxyJump === undefined) return undefined;
  return startWithAskpass(
    { name: `the jump through ${proxyJump}`, hint, file: 'ssh', args: await buildJumpArgs(settings, context) },
    context,
  );
}

/** Connects, verifies the host key and authenticates. */
export async function openSshConnection(settings: SshSettings, context: DialContext): Promise<SshConnection> {
  const hostKeys = await loadHostKeyPolicy(settings, context);
  const login = new Authenticator(settings.user, await loadIdentities(settings, context));
  const socket = await openSocket(settings, context);
  addAbortListener(context.signal, () => socket.destroy());

  const client = new ssh2.Client();
  let reportClose: (reason: Error) => void;
  const closed = new Promise<Error>((resolve) => (reportClose = resolve));
  void closed.then(() => socket.destroy());
  client.on('banner', context.forwardOutput);
  client.on('close', () => reportClose(new Error('the host closed the connection')));
  client.on('error', (error: Error & ClientErrorExtensions) => {
    // If the agent refuses to sign with one key, ssh2 tries the next.
    if (error.level === 'agent') return;
    const isAuthFailure = error.level === 'client-authentication' || /too many authentication/i.test(error.message);
    reportClose(isAuthFailure ? login.createFallbackError() : error);
  });

  // The verifier runs before the host has proved possession of the key, so the key is recorded after the handshake.
  let acceptedKey: Buffer | undefined;
  client.once('handshake', () => {
    try {
      if (acceptedKey) recordHostKey(acceptedKey, settings);
    } catch (error) {
      reportClose(error as Error);
    }
  });

  client.connect({
    sock: socket,
    username: settings.user,
    authHandler: (methodsLeft) => login.getNextMethod(methodsLeft),
    algorithms: {
      serverHostKey: hostKeys.algorithms,
      kex: restrictAlgorithms(settings.kexAlgorithms),
      cipher: restrictAlgorithms(settings.ciphers),
      hmac: restrictAlgorithms(settings.macs),
    },
    hostVerifier(key: Buffer, verify: (isTrusted: boolean) => void): void {
      hostKeys
        .verify(key)
        .then((verdict) => {
          if (verdict === 'accepted') acceptedKey = key;
          verify(true);
        })
        .catch(reportClose);
    },
    keepaliveInterval: KEEPALIVE_INTERVAL_MS,
    keepaliveCountMax: MAX_UNANSWERED_KEEPALIVES,
    // The dial has its own deadline.
    readyTimeout: 0,
  });

  return new Promise((resolve, reject) => {
    client.once('ready', () => resolve({ client, closed }));
    void closed.then((reason) => reject(classifyConnectionError(reason, settings)));
  });
}
