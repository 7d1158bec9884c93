import { existsSync } from 'node:fs';
import { hostname as localHostname, userInfo } from 'node:os';
import { matchesGlob } from '#arbiter/glob';
import { FleetError } from '#protocol/errors';
import type { DialContext } from '../dial-context.ts';
import { formatStderrTail } from '../stderr-tail.ts';
import { runOpenSsh } from './openssh.ts';

export interface SshTarget {
  destination: string;
  sshConfig?: string;
  /** The ssh options that a ProxyJump value specifies for this hop. */
  overrides?: string[];
}

export interface SshSettings extends SshTarget {
  hostname: string;
  port: number;
  family: 0 | 4 | 6;
  user: string;
  identityFiles: string[];
  identitiesOnly: boolean;
  certificateFiles: string[];
  agentSocket: string | undefined;
  hostKeyAlias: string | undefined;
  hostKeyAlgorithms: string[];
  kexAlgorithms: string[];
  ciphers: string[];
  macs: string[];
  /** A new key is recorded in the first file. */
  userKnownHostsFiles: string[];
  globalKnownHostsFiles: string[];
  hashKnownHosts: boolean;
  proxyCommand: string | undefined;
  proxyJump: string | undefined;
  /** The ControlPath, if a master has created its socket there. */
  controlSocket: string | undefined;
  /** The variables that SendEnv selects. */
  sentVariables: Record<string, string>;
  /** An active directive that must not be ignored and that only the system ssh supports. */
  unsupportedDirective: string | undefined;
}

const SSH2_UNSUPPORTED_DIRECTIVES = [
  'BindAddress',
  'BindInterface',
  'GSSAPIKeyExchange',
  'KnownHostsCommand',
  'PKCS11Provider',
  'ProxyUseFdpass',
  'RevokedHostKeys',
  'SetEnv',
  'VerifyHostKeyDNS',
];

export function buildConfigArgs({ sshConfig, overrides = [] }: SshTarget): string[] {
  return [...(sshConfig === undefined ? [] : ['-F', sshConfig]), ...overrides];
}

/** Runs `ssh -G`, so that aliases, Include and Match are evaluated by ssh itself. */
export async function readSshSettings(
  target: SshTarget,
  context: Pick<DialContext, 'env' | 'signal' | 'fallbackKnownHosts'>,
): Promise<SshSettings> {
  if (target.destination.startsWith('-')) {
    throw new FleetError(
      'usage',
      `a destination cannot start with "-": ${target.destination}`,
      'Give [USER@]HOST or an alias, and put options in the ssh config.',
    );
  }
  const args = ['-G', '-T', ...buildConfigArgs(target), '--', target.destination];
  const { failure, stdout, stderr } = await runOpenSsh('ssh', args, context);
  if (failure !== undefined) {
    throw new FleetError(
      'unreachable',
      `ssh has no settings for ${target.destination}: ${formatStderrTail(stderr) || `it ${failure}`}`,
      'Correct the destination or the ssh config.',
    );
  }
  const settings = parseSettings(stdout, target, context.env);
  const files = settings.userKnownHostsFiles;
  // An accepted key must be stored for the next dial, which cannot prompt the user.
  if (files.length === 0 || files[0] === '/dev/null') files.unshift(context.fallbackKnownHosts);
  return settings;
}

/** `ssh -G` expands `~` and tokens in UserKnownHostsFile, IdentityAgent and ControlPath, but in no other directive. */
export function parseSettings(dump: string, target: SshTarget, env: Record<string, string>): SshSettings {
  const lines = dump.split('\n');
  const getValues = (keyword: string): string[] =>
    lines.filter((line) => line.startsWith(`${keyword} `)).map((line) => line.slice(keyword.length + 1));
  const getValue = (keyword: string): string | undefined => getValues(keyword)[0];
  const getValuesExceptNone = (keyword: string): string[] => getValues(keyword).filter((text) => text !== 'none');
  const getList = (keyword: string): string[] => getValue(keyword)?.split(',') ?? [];
  const isSet = (directive: string): boolean => !/^(none|no|false)$/.test(getValue(directive.toLowerCase()) ?? 'none');

  // ssh takes the home directory from the passwd entry, not from HOME.
  const { homedir, username, uid } = userInfo();
  const alias = getValue('host') ?? target.destination;
  const hostname = getValue('hostname') ?? alias;
  const port = getValue('port') ?? '22';
  const user = getValue('user') ?? username;
  const hostKeyAlias = getValue('hostkeyalias');
  const sendEnvPatterns = getValues('sendenv');
  const tokens: Record<string, string> = {
    '%%': '%',
    '%d': homedir,
    '%h': hostname,
    '%i': String(uid),
    '%k': hostKeyAlias ?? alias,
    '%L': localHostname().replace(/\..*/, ''),
    '%l': localHostname(),
    '%n': alias,
    '%p': port,
    '%r': user,
    '%u': username,
  };
  const expandHome = (path: string): string => path.replace(/^~(?=\/)/, () => homedir);
  const expandPath = (path: string): string =>
    expandHome(path).replaceAll(
      /%.|\$\{(\w+)\}/g,
      (token, name?: string) => (name ? env[name] : tokens[token]) ?? token,
    );
  // These lists are printed without quotes, so a space is a separator only if the start of a path follows it.
  const getPathList = (keyword: string): string[] =>
    getValuesExceptNone(keyword)
      .flatMap((list) => list.split(/ (?=~?\/)/))
      .map(expandHome);

  return {
    destination: target.destination,
    sshConfig: target.sshConfig,
    overrides: target.overrides,
    hostname,
    port: Number(port),
    family: getValue('addressfamily') === 'inet' ? 4 : getValue('addressfamily') === 'inet6' ? 6 : 0,
    user,
    identityFiles: getValuesExceptNone('identityfile').map(expandPath),
    identitiesOnly: getValue('identitiesonly') === 'yes',
    certificateFiles: getValuesExceptNone('certificatefile').map(expandPath),
    agentSocket: resolveAgentSocket(getValue('identityagent') ?? 'SSH_AUTH_SOCK', env),
    hostKeyAlias,
    hostKeyAlgorithms: getList('hostkeyalgorithms'),
    kexAlgorithms: getList('kexalgorithms'),
    ciphers: getList('ciphers'),
    macs: getList('macs'),
    userKnownHostsFiles: getPathList('userknownhostsfile'),
    globalKnownHostsFiles: getPathList('globalknownhostsfile'),
    hashKnownHosts: getValue('hashknownhosts') === 'yes',
    proxyCommand: getValuesExceptNone('proxycommand')[0]?.replaceAll(/%./g, (token) => tokens[token] ?? token),
    proxyJump: getValuesExceptNone('proxyjump')[0],
    controlSocket: getValuesExceptNone('controlpath').find(existsSync),
    sentVariables: Object.fromEntries(
      Object.entries(env).filter(([name]) => sendEnvPatterns.some((pattern) => matchesGlob(pattern, name))),
    ),
    unsupportedDirective: SSH2_UNSUPPORTED_DIRECTIVES.find(isSet),
  };
}

function resolveAgentSocket(identityAgent: string, env: Record<string, string>): string | undefined {
  if (identityAgent === 'none') return undefined;
  if (identityAgent === 'SSH_AUTH_SOCK') return env.SSH_AUTH_SOCK;
  return identityAgent.startsWith('$') ? env[identityAgent.slice(1)] : identityAgent;
}
