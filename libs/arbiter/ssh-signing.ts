/** The server that a connection to the ssh agent proxy is bound to. Keys are given by their fingerprints. */
export type SessionBinding =
  | { state: 'unbound' | 'invalid' | 'forwarded' }
  /** `authority` has signed the certificate of `hostKey`. */
  | { state: 'bound'; sessionId: string; hostKey: string; authority: string | undefined };

/** What the data of a signature request is. A host-bound login names the `hostKey` of its server. */
export type SignaturePurpose =
  | { type: 'login'; sessionId: string; hostKey: string | undefined }
  | { type: 'sshsig'; namespace: string }
  | { type: 'unknown' };

export interface HostKeyTrust {
  known: ReadonlySet<string>;
  authorities: ReadonlySet<string>;
  revoked: ReadonlySet<string>;
  /** For each key of a fleet host, a description of that host. */
  fleetHosts: ReadonlyMap<string, string>;
}

export interface SignatureRejection {
  message: string;
  hint: string;
}

const UNRESTRICTED_HINT = 'To allow it, set ssh_keys = "unrestricted" in [confinement].';

/** Why a confined pane does not get this signature. Undefined if it does. */
export function findSignatureRejection(
  purpose: SignaturePurpose,
  binding: SessionBinding,
  trust: HostKeyTrust,
): SignatureRejection | undefined {
  const createRejection = (subject: string, hint = UNRESTRICTED_HINT): SignatureRejection => ({
    message: `refused ${subject}`,
    hint,
  });
  if (binding.state === 'forwarded')
    return createRejection('a request through a forwarded agent', 'Use ProxyJump instead.');
  if (purpose.type === 'unknown') return createRejection('a signature that is neither a login nor for git');
  if (purpose.type === 'sshsig')
    return purpose.namespace === 'git' ? undefined : createRejection('a signature outside the namespace "git"');
  if (binding.state === 'unbound')
    return createRejection('a login from a client that does not identify its server', 'Use OpenSSH 8.9 or later.');
  if (
    binding.state !== 'bound' ||
    binding.sessionId !== purpose.sessionId ||
    binding.hostKey !== (purpose.hostKey ?? binding.hostKey)
  )
    return createRejection('a login whose server could not be verified');

  const { hostKey, authority = '' } = binding;
  const fleetHost = trust.fleetHosts.get(hostKey) ?? trust.fleetHosts.get(authority);
  if (fleetHost !== undefined)
    return createRejection(`a login to ${fleetHost}`, `The pane would be the owner there. ${UNRESTRICTED_HINT}`);
  if (trust.revoked.has(hostKey) || trust.revoked.has(authority))
    return createRejection(
      `a login to a server with the revoked key ${hostKey}`,
      'Ask its administrator for a new key.',
    );
  if (trust.known.has(hostKey) || trust.authorities.has(authority)) return undefined;
  const hint = 'Connect to it once with ssh outside any pane, to add the key to known_hosts.';
  return createRejection(`a login to a server with the unknown key ${hostKey}`, hint);
}
