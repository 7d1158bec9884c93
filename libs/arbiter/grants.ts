import { formatAddress, LOCAL_HOST, parseAddress } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import { MAX_NAME_LENGTH } from '#protocol/limits';
import { matchesGlob } from './glob.ts';

export const RIGHTS = ['read', 'send', 'manage'] as const;
export type Right = (typeof RIGHTS)[number];

/** The limit of `grants` in a pane view that is sent over a link. */
export const MAX_GRANTS = 64;
/** The length of `RIGHT:HOST:NAME`. */
const MAX_GRANT_LENGTH = Math.max(...RIGHTS.map((right) => right.length)) + 2 * (1 + MAX_NAME_LENGTH);

/** A pane's location, relative to the host that authorizes the request. */
export interface PaneLocation {
  host: string;
  name: string;
  isLocal: boolean;
}

/** A grant without `host` applies only to the holder's host, so adding a link never widens a grant. */
interface Grant {
  right: Right | 'spawn';
  host: string | undefined;
  name: string;
}

const PANE_PATTERN = /^(?:[\p{L}\p{N}_.*?-]+:)?[\p{L}\p{N}_./*?-]+$/u;
const SPAWN_GRANT = /^spawn(?::([\p{L}\p{N}_.*?-]+))?$/u;

function parseGrant(text: string): Grant | undefined {
  if (text.length > MAX_GRANT_LENGTH) return undefined;
  const right = RIGHTS.find((each) => text.startsWith(`${each}:`));
  const pattern = right && PANE_PATTERN.exec(text.slice(right.length + 1))?.[0];
  const spawnMatch = SPAWN_GRANT.exec(text);
  if (!pattern && !spawnMatch) return undefined;
  const { host, name } = pattern ? parseAddress(pattern) : { host: spawnMatch?.[1], name: '' };
  return { right: right ?? 'spawn', host: host === LOCAL_HOST ? undefined : host, name };
}

const parseGrants = (grants: readonly string[]): Grant[] => grants.flatMap((text) => parseGrant(text) ?? []);

export function validateGrant(text: string): void {
  if (parseGrant(text)) return;
  throw new FleetError(
    'usage',
    `"${text.slice(0, 200)}" is not a grant`,
    `Write ${RIGHTS.map((right) => `${right}:PATTERN`).join(', ')} or spawn, where PATTERN is a pane address with * and ? as wildcards.`,
  );
}

function hasRight(grants: readonly string[], required: Grant['right'], location: PaneLocation): boolean {
  return parseGrants(grants).some(
    ({ right, host, name }) =>
      right === required &&
      (host === undefined ? location.isLocal : matchesGlob(host, location.host)) &&
      matchesGlob(name, location.name),
  );
}

export function getGrantedRights(grants: readonly string[], location: PaneLocation): Right[] {
  return RIGHTS.filter((right) => hasRight(grants, right, location));
}

export function maySpawnOn(grants: readonly string[], host: Omit<PaneLocation, 'name'>): boolean {
  return hasRight(grants, 'spawn', { ...host, name: '' });
}

/** Whether one of `heldGrants` allows everything that `required` allows. Both must belong to panes of the same host. */
export function coversGrant(heldGrants: readonly string[], required: string): boolean {
  const requiredGrant = parseGrant(required);
  const coversHost = (host: string | undefined): boolean =>
    requiredGrant?.host === undefined
      ? host === undefined || host === '*'
      : host !== undefined && matchesGlob(host, requiredGrant.host);
  return parseGrants(heldGrants).some(
    ({ right, host, name }) =>
      right === requiredGrant?.right && coversHost(host) && matchesGlob(name, requiredGrant.name),
  );
}

/** Returns the narrowest grant that gives `right` over the pane or host. */
export function formatGrant(right: Grant['right'], { host, name, isLocal }: PaneLocation): string {
  if (right === 'spawn') return isLocal ? right : `${right}:${host}`;
  return `${right}:${formatAddress(isLocal ? undefined : host, name)}`;
}
