import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import ssh2, { type AnyAuthMethod, type GetStreamCallback, type IdentityCallback, type ParsedKey } from 'ssh2';
import type { ProcessContext } from '../local-program.ts';
import { runOpenSsh } from './openssh.ts';
import { computeKeyFingerprint } from './public-key.ts';
import type { SshSettings } from './settings.ts';

export interface Identities {
  usable: AnyAuthMethod[];
  /** The requirement of each identity that ssh2 cannot use, such as "a passphrase". */
  skipped: string[];
}

interface KeyFile {
  fingerprint?: string;
  key?: ParsedKey;
  requirement?: string;
}

/** An ssh agent client whose connections are closed with the dial, even if the agent never responds. */
class AbortableAgent extends ssh2.OpenSSHAgent {
  constructor(
    private readonly path: string,
    private readonly signal: AbortSignal,
  ) {
    super(path);
  }

  override getStream(done: GetStreamCallback): void {
    const socket = connect({ path: this.path, signal: this.signal }, () => done(null, socket));
    socket.on('error', (error) => done(error));
  }
}

interface AgentKey {
  key: ParsedKey;
  /** Offers only this key. ssh2 would try all of an agent's keys, regardless of IdentitiesOnly. */
  agent: AbortableAgent;
}

/** Like ssh, treats an unreachable agent as having no keys. */
async function listAgentKeys(path: string | undefined, signal: AbortSignal): Promise<AgentKey[]> {
  if (!path) return [];
  const keys = await new Promise<ParsedKey[]>((resolve) => {
    new AbortableAgent(path, signal).getIdentities((_error, found) => resolve((found ?? []) as ParsedKey[]));
  });
  return keys.map((key) => {
    const getIdentities = (done: IdentityCallback<ParsedKey>): void => done(null, [key]);
    return { key, agent: Object.assign(new AbortableAgent(path, signal), { getIdentities }) };
  });
}

/** In ssh's order: configured keys that the agent holds, the agent's other keys, then the remaining files. */
export async function loadIdentities(settings: SshSettings, context: ProcessContext): Promise<Identities> {
  const username = settings.user;
  const agentKeys = new Map<string | undefined, AnyAuthMethod>();
  for (const { key, agent } of await listAgentKeys(settings.agentSocket, context.signal)) {
    agentKeys.set(computeKeyFingerprint(key.getPublicSSH()), { type: 'agent', username, agent });
  }

  const fromAgent: AnyAuthMethod[] = [];
  const fromFiles: AnyAuthMethod[] = [];
  const certificates = [...settings.certificateFiles, ...settings.identityFiles.map((file) => `${file}-cert.pub`)];
  const skipped = certificates.some(existsSync) ? ['a certificate'] : [];
  // The public key file is sufficient to select a key in the agent.
  for (const file of settings.identityFiles.flatMap((path) => [path, `${path}.pub`].find(existsSync) ?? [])) {
    const { fingerprint, key, requirement } = await readKeyFile(file, context);
    const inAgent = agentKeys.get(fingerprint);
    agentKeys.delete(fingerprint);
    if (inAgent) fromAgent.push(inAgent);
    else if (key) fromFiles.push({ type: 'publickey', username, key });
    else if (requirement) skipped.push(requirement);
  }
  return { usable: [...fromAgent, ...(settings.identitiesOnly ? [] : agentKeys.values()), ...fromFiles], skipped };
}

async function readKeyFile(file: string, context: ProcessContext): Promise<KeyFile> {
  const content = await readFile(file, 'utf8').catch(() => undefined);
  if (content === undefined) return {};
  const key = ssh2.utils.parseKey(content);
  if (!(key instanceof Error)) {
    return { fingerprint: computeKeyFingerprint(key.getPublicSSH()), key: key.isPrivateKey() ? key : undefined };
  }
  // The agent may hold this key, and ssh-keygen reads the public key without the passphrase.
  const { stdout } = await runOpenSsh('ssh-keygen', ['-l', '-f', file], context);
  const softwareKeyRequirement = /encrypted/i.test(key.message) ? 'a passphrase' : 'the format of a key';
  return {
    fingerprint: /SHA256:\S+/.exec(stdout)?.[0],
    requirement: /-SK\)$/m.test(stdout) ? 'a hardware key' : softwareKeyRequirement,
  };
}
