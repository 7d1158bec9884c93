import type { ServerHostKeyAlgorithm } from 'ssh2';
import type { DialContext } from '../dial-context.ts';
import type { ProcessContext } from '../local-program.ts';
import { Ssh2UnsupportedError } from './failures.ts';
import { findKnownKeys, type KnownKey, getKnownHostsName } from './known-hosts.ts';
import { computeKeyFingerprint, parseKeyType } from './public-key.ts';
import type { SshSettings } from './settings.ts';
import { createChangedKeyError, requireTrust, createRevokedKeyError } from './trust.ts';

const KEY_TYPE_BY_ALGORITHM: Record<string, string> = {
  'ssh-ed25519': 'ssh-ed25519',
  'ecdsa-sha2-nistp256': 'ecdsa-sha2-nistp256',
  'ecdsa-sha2-nistp384': 'ecdsa-sha2-nistp384',
  'ecdsa-sha2-nistp521': 'ecdsa-sha2-nistp521',
  'rsa-sha2-512': 'ssh-rsa',
  'rsa-sha2-256': 'ssh-rsa',
  'ssh-rsa': 'ssh-rsa',
};

export interface HostKeyPolicy {
  /** The algorithms of known keys come first. Otherwise a host with several keys could present an unknown one. */
  algorithms: ServerHostKeyAlgorithm[];
  /** Returns `accepted` for a new key that the user confirmed. Throws if the key is rejected. */
  verify(key: Buffer): Promise<'known' | 'accepted'>;
}

/** The known_hosts entries that apply to the host. `pinned` is a plain key under its exact name. */
export async function findHostEntries(
  settings: SshSettings,
  context: ProcessContext,
): Promise<{ entries: KnownKey[]; pinned: KnownKey | undefined }> {
  const name = getKnownHostsName(settings);
  const entries = await findKnownKeys(name, settings, context);
  const pinned = entries.find(isPlain);
  // OpenSSH also trusts a key recorded without the port, but does not report a mismatch with it as a changed key.
  if (!pinned && settings.hostKeyAlias === undefined && name !== settings.hostname) {
    entries.push(...(await findKnownKeys(settings.hostname, settings, context)));
  }
  return { entries, pinned };
}

export async function loadHostKeyPolicy(settings: SshSettings, context: DialContext): Promise<HostKeyPolicy> {
  const name = getKnownHostsName(settings);
  const { entries, pinned } = await findHostEntries(settings, context);
  const isCertified = entries.some((entry) => entry.marker === '@cert-authority');
  const usable = settings.hostKeyAlgorithms.filter((algorithm) => algorithm in KEY_TYPE_BY_ALGORITHM);
  if (usable.length === 0) throw new Ssh2UnsupportedError('HostKeyAlgorithms');
  const preferred = usable.filter((algorithm) =>
    entries.some((entry) => isPlain(entry) && entry.type === KEY_TYPE_BY_ALGORITHM[algorithm]),
  );

  return {
    algorithms: [...new Set([...preferred, ...usable])] as ServerHostKeyAlgorithm[],
    async verify(key) {
      const fingerprint = computeKeyFingerprint(key);
      const type = parseKeyType(key)
        .replaceAll(/[^\w@.-]/g, '')
        .slice(0, 64);
      const matches = entries.filter((entry) => entry.key.equals(key));
      const revocation = matches.find((entry) => entry.marker === '@revoked');
      if (revocation)
        throw createRevokedKeyError(`the host key of ${name} is revoked in ${revocation.file}: ${fingerprint}`);
      if (matches.some(isPlain)) return 'known';
      if (isCertified) throw new Ssh2UnsupportedError('a host certificate');
      if (pinned) throw createChangedKeyError(name, { newKey: `${type} ${fingerprint}`, file: pinned.file });
      await requireTrust({ host: name, type, fingerprint }, context);
      // The host presents the key again at each rekeying.
      entries.push({ marker: undefined, type, key, file: '' });
      return 'accepted';
    },
  };
}

function isPlain(entry: KnownKey): boolean {
  return entry.marker === undefined;
}
