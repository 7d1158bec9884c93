import { FleetError } from '#protocol/errors';
import type { DialContext } from '../dial-context.ts';

/** A key that a host presented during the handshake. */
export interface PresentedKey {
  /** The name as it appears in known_hosts. */
  host: string;
  type: string;
  fingerprint: string;
}

/** Throws unless the owner passed the key's fingerprint, or the user confirms it at a prompt. */
export async function requireTrust({ host, type, fingerprint }: PresentedKey, context: DialContext): Promise<void> {
  if (context.acceptKeys.includes(fingerprint)) return;
  const message = `the host key of ${host} is not known: ${type} ${fingerprint}`;
  const prompt = `T${message.slice(1)}\nTrust this key from now on? (yes/no) `;
  const answer = (await context.prompter?.ask({ prompt, isSecret: false }))?.trim();
  if (answer === fingerprint || answer?.toLowerCase() === 'yes') return;
  throw new FleetError('host_key_unknown', message, `If that is the host's key, add \`--accept-key ${fingerprint}\`.`);
}

export function createChangedKeyError(host: string, { newKey, file }: { newKey?: string; file?: string }): FleetError {
  const removeCommand = `ssh-keygen -R '${host}'${file === undefined ? '' : ` -f '${file}'`}`;
  return new FleetError(
    'host_key_changed',
    `the host key of ${host} has changed${newKey === undefined ? '' : `, and is now ${newKey}`}`,
    `Someone may be posing as that host. If you expected the change, run \`${removeCommand}\`.`,
  );
}

export function createRevokedKeyError(message: string): FleetError {
  const hint = 'Someone may be posing as that host. Ask its administrator for a new key.';
  return new FleetError('host_key_changed', message, hint);
}
