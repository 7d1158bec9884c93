import { connect } from 'node:net';
import {
  findSignatureRejection,
  type HostKeyTrust,
  type SessionBinding,
  type SignatureRejection,
} from '#arbiter/ssh-signing';
import { parseKnownKeys, selectFingerprints } from '../../links/transport/ssh/known-hosts.ts';
import { computeKeyFingerprint } from '../../links/transport/ssh/public-key.ts';
import { readSmallFile } from '../../system/small-file.ts';
import { MAX_SSH_FILE_BYTES } from '../../system/ssh-config-files.ts';
import {
  encodeIdentities,
  type Identity,
  MESSAGE_TYPE,
  parseIdentities,
  parseRequest,
  parseSignaturePurpose,
  readMessages,
  type SessionBindRequest,
  type SignRequest,
} from './messages.ts';
import { parseHostKey, verifySignature } from './signatures.ts';
import type { UserSshFiles } from './ssh-files.ts';
import { encodeStrings } from './wire-format.ts';
import { tryCall } from '../../system/try-call.ts';

/**
 * An agent that is forwarded over a dead connection never responds. Signing has no timeout, because it may wait for a
 * hardware token.
 */
const LIST_TIMEOUT_MS = 10_000;
const FAILURE = Buffer.of(MESSAGE_TYPE.failure);

export interface SessionServices {
  /** The pane's own agent, if it has one. */
  agentSocket: string | undefined;
  findFiles(): Pick<UserSshFiles, 'keys' | 'knownHostsFiles' | 'agentSockets'>;
  findFleetHostKeys(): Promise<HostKeyTrust['fleetHosts']>;
  onRejection(rejection: SignatureRejection): void;
  /** Fires when the client has disconnected. */
  signal: AbortSignal;
}

/** Sends `requests` sequentially to the agent at `path`, and returns its last response. */
async function queryAgent(path: string, requests: Buffer[], signal: AbortSignal): Promise<Buffer> {
  if (signal.aborted) return FAILURE;
  const socket = connect({ path, signal }).on('error', () => {});
  try {
    const responses = readMessages(socket);
    let response: Buffer | undefined;
    for (const request of requests) {
      socket.write(encodeStrings(request));
      response = (await responses.next()).value;
    }
    return response ?? FAILURE;
  } catch {
    return FAILURE;
  } finally {
    socket.destroy();
  }
}

function verifyBinding({ hostKey, sessionId, signature, isForwarding }: SessionBindRequest): SessionBinding {
  if (isForwarding) return { state: 'forwarded' };
  const parsed = tryCall(() => parseHostKey(hostKey));
  if (!parsed || !verifySignature(parsed.publicKey, sessionId, signature)) return { state: 'invalid' };
  return {
    state: 'bound',
    sessionId: sessionId.toString('hex'),
    hostKey: computeKeyFingerprint(parsed.publicKey),
    authority: parsed.authority && computeKeyFingerprint(parsed.authority),
  };
}

/** Only the keys count, so hashed host names need no handling. */
function readKnownHosts(paths: string[]): Omit<HostKeyTrust, 'fleetHosts'> {
  const entries = paths.flatMap((path) => parseKnownKeys(readSmallFile(path, MAX_SSH_FILE_BYTES), path));
  return {
    known: new Set(selectFingerprints(entries)),
    authorities: new Set(selectFingerprints(entries, '@cert-authority')),
    revoked: new Set(selectFingerprints(entries, '@revoked')),
  };
}

/** One client's connection to the agent proxy. */
export class ProxySession {
  private binding: SessionBinding = { state: 'unbound' };
  /** Repeated to the user's agent, whose keys may have destination constraints. */
  private bindMessages: Buffer[] = [];

  constructor(private readonly services: SessionServices) {}

  async handleMessage(message: Buffer): Promise<Buffer> {
    const request = parseRequest(message);
    switch (request.type) {
      case 'session_bind':
        return this.bindSession(request, message);
      case 'list':
        return encodeIdentities(await this.listIdentities());
      case 'sign':
        return this.signData(request, message);
      case 'unsupported':
        return FAILURE;
    }
  }

  /** A connection is bound once. The requests of a remote host follow a forwarding bind, and cannot undo it. */
  private bindSession(request: SessionBindRequest, message: Buffer): Buffer {
    if (this.binding.state === 'unbound') this.binding = verifyBinding(request);
    else if (this.binding.state === 'bound') this.binding = { state: 'invalid' };
    if (this.binding.state !== 'bound') return FAILURE;
    this.bindMessages = [message];
    return Buffer.of(MESSAGE_TYPE.success);
  }

  /** A socket receives no client data until it has responded as an agent, because a pane may have chosen its path. */
  private async listAgentIdentities(configuredSockets: string[]): Promise<(Identity & { socket: string })[]> {
    const { agentSocket, signal } = this.services;
    const sockets = new Set([...(agentSocket ? [agentSocket] : []), ...configuredSockets]);
    const lists = [...sockets].map(async (socket) => {
      const request = Buffer.of(MESSAGE_TYPE.requestIdentities);
      const response = await queryAgent(socket, [request], AbortSignal.timeout(LIST_TIMEOUT_MS));
      return signal.aborted ? [] : parseIdentities(response).map((identity) => ({ ...identity, socket }));
    });
    return (await Promise.all(lists)).flat();
  }

  private async listIdentities(): Promise<Identity[]> {
    const { keys, agentSockets } = this.services.findFiles();
    const fileIdentities = keys.flatMap(({ path, publicKey }) => (publicKey ? { publicKey, comment: path } : []));
    const identities = [...(await this.listAgentIdentities(agentSockets)), ...fileIdentities];
    return identities.filter(
      ({ publicKey }, index) => index === identities.findIndex((other) => other.publicKey.equals(publicKey)),
    );
  }

  private async signData({ publicKey, data, flags }: SignRequest, message: Buffer): Promise<Buffer> {
    const { services } = this;
    const { keys, agentSockets, knownHostsFiles } = services.findFiles();
    const trust = { ...readKnownHosts(knownHostsFiles), fleetHosts: await services.findFleetHostKeys() };
    const rejection = findSignatureRejection(parseSignaturePurpose(data), this.binding, trust);
    if (rejection) {
      services.onRejection(rejection);
      return FAILURE;
    }

    const inAgent = (await this.listAgentIdentities(agentSockets)).find((identity) =>
      identity.publicKey.equals(publicKey),
    );
    if (inAgent) return queryAgent(inAgent.socket, [...this.bindMessages, message], services.signal);
    const matches = keys.filter((key) => key.publicKey?.equals(publicKey));
    const signature = matches.find(({ sign }) => sign)?.sign?.(data, flags);
    if (signature) return Buffer.concat([Buffer.of(MESSAGE_TYPE.signResponse), encodeStrings(signature)]);
    if (matches[0]) {
      services.onRejection({
        message: 'the key needs a passphrase or a hardware token',
        hint: `Add it to your ssh agent outside any pane: ssh-add ${matches[0].path}`,
      });
    }
    return FAILURE;
  }
}
