import { createECDH, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import { createDeniedError } from '#arbiter/authorize';
import { computeDigest } from '#protocol/digest';
import { FleetError } from '#protocol/errors';
import { deviceSchema, type PushRequest, pushSubscriptionSchema } from '#protocol/methods/web';
import { sanitizeLine } from '#protocol/text';
import { PersistentDocument } from '../storage/persistent-document.ts';
import type { Quarantine } from '../storage/stored-file.ts';

/** Long enough for the user to scan the QR code with a phone. */
const PAIRING_LIFETIME_MS = 5 * 60_000;
const MAX_DEVICES = 64;
const MAX_PAIRINGS = 16;

const storedDeviceSchema = deviceSchema.extend({
  tokenHash: z.string(),
  subscription: pushSubscriptionSchema.optional(),
});
export type StoredDevice = z.infer<typeof storedDeviceSchema>;

const stateSchema = z.object({
  devices: z.array(storedDeviceSchema),
  pairings: z.array(
    z.object({ codeHash: z.string(), origin: z.string(), readOnly: z.boolean(), expiresAt: z.number() }),
  ),
  vapidKeys: z.object({ publicKey: z.string(), privateKey: z.string() }).optional(),
  /** The last gateway. `pid` is absent once it has been stopped. */
  gateway: z.object({ port: z.int(), pid: z.int().optional() }).optional(),
});
type State = z.infer<typeof stateSchema>;

const PAIR_HINT = 'Run `fleet web pair`, and open the link that it prints.';
export const createUnpairedError = (): FleetError => createDeniedError('this browser is not paired', PAIR_HINT);

/** The paired browsers and the pending pairing codes. Of each token and code, only the SHA-256 is stored. */
export class DeviceStore {
  readonly state: State;
  private readonly document: PersistentDocument<State>;

  constructor(stateDirectory: string, corruptFiles: Quarantine, onSaveFailure: () => void) {
    const path = join(stateDirectory, 'web.json');
    const serialize = (): State => this.state;
    this.document = new PersistentDocument({ path, schema: stateSchema, corruptFiles, serialize, onSaveFailure });
    this.state = this.document.load() ?? { devices: [], pairings: [] };
  }

  save(): Promise<void> {
    return this.document.saveNow();
  }

  listOrigins(): string[] {
    return [...new Set([...this.state.devices, ...this.listValidPairings()].map(({ origin }) => origin))];
  }

  createPairing(origin: string, readOnly: boolean): { code: string; expiresAt: number } {
    // 128 bits keep the QR code small.
    const code = randomBytes(16).toString('base64url');
    const expiresAt = Date.now() + PAIRING_LIFETIME_MS;
    const pairing = { codeHash: computeDigest(code), origin, readOnly, expiresAt };
    this.state.pairings = [...this.listValidPairings(), pairing].slice(-MAX_PAIRINGS);
    return { code, expiresAt };
  }

  /** Consumes the pairing of `code`, unless `checkClient` throws. */
  redeemCode(code: string, origin: string, name: string, checkClient: () => void): [StoredDevice, token: string] {
    const codeHash = computeDigest(code);
    const pairing = this.listValidPairings().find((each) => each.codeHash === codeHash && each.origin === origin);
    if (!pairing) throw createDeniedError('this pairing link has expired, or has been used', PAIR_HINT);
    checkClient();
    if (this.state.devices.length >= MAX_DEVICES)
      throw new FleetError('limit', `${MAX_DEVICES} devices are paired`, 'Remove one with `fleet web revoke`.');
    const [token, now] = [randomBytes(32).toString('base64url'), new Date().toISOString()];
    const device: StoredDevice = {
      id: randomBytes(4).toString('hex'),
      name: sanitizeLine(name),
      read_only: pairing.readOnly,
      origin,
      paired_at: now,
      last_seen: now,
      tokenHash: computeDigest(token),
    };
    this.state.pairings = this.state.pairings.filter((each) => each !== pairing);
    this.state.devices.push(device);
    return [device, token];
  }

  findByToken(token: string, origin: string): StoredDevice | undefined {
    const tokenHash = computeDigest(token);
    return this.state.devices.find((device) => device.tokenHash === tokenHash && device.origin === origin);
  }

  /** Returns the key pair that identifies this host to push services, and creates it on first use. */
  async loadVapidKeys(): Promise<PushRequest['vapidKeys']> {
    if (this.state.vapidKeys) return this.state.vapidKeys;
    const curve = createECDH('prime256v1');
    const publicKey = curve.generateKeys('base64url');
    // Node omits the leading zero bytes of a private key.
    const privateKey = Buffer.from(curve.getPrivateKey('hex').padStart(64, '0'), 'hex').toString('base64url');
    this.state.vapidKeys = { publicKey, privateKey };
    await this.save();
    return { publicKey, privateKey };
  }

  private listValidPairings(): State['pairings'] {
    return this.state.pairings.filter(({ expiresAt }) => Date.now() < expiresAt);
  }
}
