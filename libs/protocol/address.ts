/** A host name that always refers to the host on which the command runs. */
export const LOCAL_HOST = 'local';

export interface Address {
  host: string | undefined;
  name: string;
}

/** Parses `[HOST:]NAME`. */
export function parseAddress(text: string): Address {
  const colonIndex = text.indexOf(':');
  return colonIndex < 0
    ? { host: undefined, name: text }
    : { host: text.slice(0, colonIndex), name: text.slice(colonIndex + 1) };
}

export function formatAddress(host: string | undefined, name: string): string {
  return host === undefined ? name : `${host}:${name}`;
}
