import { createHmac, randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { FleetError } from '#protocol/errors';
import { formatStderrTail } from '../stderr-tail.ts';
import type { ProcessContext } from '../local-program.ts';
import { runOpenSsh } from './openssh.ts';
import { parseKeyType, computeKeyFingerprint } from './public-key.ts';
import type { SshSettings } from './settings.ts';

export interface KnownKey {
  /** `@revoked` or `@cert-authority`. */
  marker: string | undefined;
  type: string;
  key: Buffer;
  file: string;
}

/** Returns the name under which OpenSSH records this host's keys. */
export function getKnownHostsName({ hostKeyAlias, hostname, port }: SshSettings): string {
  return hostKeyAlias ?? (port === 22 ? hostname : `[${hostname}]:${port}`);
}

export async function findKnownKeys(name: string, settings: SshSettings, context: ProcessContext): Promise<KnownKey[]> {
  const keys: KnownKey[] = [];
  for (const file of [...settings.userKnownHostsFiles, ...settings.globalKnownHostsFiles].filter(existsSync)) {
    const { failure, stdout, stderr } = await runOpenSsh('ssh-keygen', ['-F', name, '-f', file], context);
    // Exit code 1 means no match. Any other failure is fatal, because the file may hold a key that reveals a change.
    if (failure !== undefined && failure !== 'exited with 1') {
      throw new FleetError(
        'unreachable',
        `cannot search ${file}: ${formatStderrTail(stderr)}`,
        'Make that file readable.',
      );
    }
    keys.push(...parseKnownKeys(stdout, file));
  }
  return keys;
}

export function parseKnownKeys(lines: string, file: string): KnownKey[] {
  return lines.split('\n').flatMap((line) => {
    const fields = line.trim().split(/\s+/);
    const marker = fields[0]?.startsWith('@') ? fields.shift() : undefined;
    const [names, type, base64] = fields;
    if (names?.startsWith('#') || type === undefined || base64 === undefined) return [];
    return [{ marker, type, key: Buffer.from(base64, 'base64'), file }];
  });
}

/** Returns the fingerprints of the `entries` that have `marker`, or that have no marker if it is omitted. */
export function selectFingerprints(entries: KnownKey[], marker?: '@cert-authority' | '@revoked'): string[] {
  return entries.filter((entry) => entry.marker === marker).map(({ key }) => computeKeyFingerprint(key));
}

export function recordHostKey(key: Buffer, settings: SshSettings): void {
  const [file] = settings.userKnownHostsFiles;
  if (file === undefined) return;
  const name = getKnownHostsName(settings);
  const line = `${settings.hashKnownHosts ? hashName(name) : name} ${parseKeyType(key)} ${key.toString('base64')}\n`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const before = existsSync(file) ? readFileSync(file, 'latin1') : '';
    appendFileSync(file, before === '' || before.endsWith('\n') ? line : `\n${line}`, { mode: 0o600 });
  } catch (error) {
    const { message } = FleetError.from(error);
    throw new FleetError('storage', `cannot record the host key (${message})`, `Make ${file} writable.`);
  }
}

/** `ssh-keygen -H` would rewrite the user's whole file. */
function hashName(name: string): string {
  const salt = randomBytes(20);
  return `|1|${salt.toString('base64')}|${createHmac('sha1', salt).update(name).digest('base64')}`;
}
