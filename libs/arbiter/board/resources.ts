import { type Address, LOCAL_HOST, parseAddress } from '#protocol/address';
import type { Resource } from '#protocol/board-rows';
import { FleetError } from '#protocol/errors';

const MAX_PORT = 65_535;
const KINDS = ['port', 'branch'];
const HINT = 'A resource is a path, port:NUMBER, branch:NAME or any name, with HOST: before it for another host.';

/** The classification of a resource that is possible without file system access. */
export type ParsedResource = { path: string } | { name: string } | { word: string };

const looksLikePath = (text: string): boolean => /^(\.\.?|~)$|^[^:]*\//.test(text);

export function parseResource(text: string): ParsedResource {
  const { host: kind, name: rest } = parseAddress(text);
  if (text.trim() === '' || (KINDS.includes(kind ?? '') && rest === '')) {
    throw new FleetError('usage', `"${text}" names no resource`, HINT);
  }
  if (kind === 'branch') return { name: `branch:${rest.replace(/^(refs\/heads\/)+(?=.)/, '')}` };
  if (kind === 'port') {
    if (/^\d+$/.test(rest) && Number(rest) <= MAX_PORT) return { name: `port:${Number(rest)}` };
    throw new FleetError('usage', `"${rest}" is not a port`, `Give a number up to ${MAX_PORT}.`);
  }
  if (looksLikePath(text)) return { path: text };
  return kind === undefined ? { word: text } : { name: text };
}

/** Splits `HOST:RESOURCE`. A name such as `gpu:0` may have a colon of its own. */
export function splitResource(text: string, isHost: (name: string) => boolean): Address {
  const { host, name } = parseAddress(text);
  if (host === undefined || KINDS.includes(host) || looksLikePath(text)) return { host: undefined, name: text };
  if (host === LOCAL_HOST || isHost(host)) return { host, name };
  if (!/^(port:|branch:|[~/]|\.\.?\/)/.test(name)) return { host: undefined, name: text };
  throw new FleetError('not_found', `there is no host "${host}"`, '`fleet host ls` lists the hosts.');
}

export const formatResource = ({ kind, name, path }: Resource): string => (kind === 'name' ? name : path) ?? '';

/** A bare word that is not an existing file and has no dot is not treated as a file in its working directory. */
function containsPath({ path: ancestor }: Resource, { kind, name, path }: Resource): boolean {
  if (ancestor === undefined || path === undefined) return false;
  if (ancestor === path) return true;
  return (
    (kind === 'path' || name?.includes('.') === true) && path.startsWith(ancestor === '/' ? ancestor : `${ancestor}/`)
  );
}

/** Two files with the same name in different directories do not overlap. */
export function isOverlapping(a: Resource, b: Resource): boolean {
  const isSameName = a.name !== undefined && a.name === b.name && (a.kind === 'name' || b.kind === 'name');
  return isSameName || containsPath(a, b) || containsPath(b, a);
}
