/**
 * A path as latin1, with one character for each byte, so that a name that is not valid UTF-8 can be passed back to git
 * unchanged.
 */
export type RawPath = string & { readonly raw: unique symbol };

export interface TreeEntry {
  mode: string;
  id: string;
  path: RawPath;
}

export interface DiffStats {
  files: string[];
  added: number;
  removed: number;
}

export const toRawPath = (path: string): RawPath => Buffer.from(path).toString('latin1') as RawPath;

export const toBytes = (path: RawPath): Buffer => Buffer.from(path, 'latin1');

export const decodePath = (path: RawPath): string => toBytes(path).toString();

export function toDiskPath(root: string, path: RawPath): Buffer {
  return Buffer.concat([Buffer.from(`${root}/`), toBytes(path)]);
}

/** Returns the parent directories of `path`, outermost first. */
export function listParentPaths(path: RawPath): RawPath[] {
  return Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index) as RawPath);
}

/** Input for a command that takes `-z --stdin`. */
export function joinWithNul(records: string[]): Buffer {
  return Buffer.from(records.map((record) => `${record}\0`).join(''), 'latin1');
}

/** Input for a command that takes ids or refs on `--stdin`. */
export function joinWithNewline(lines: string[]): Buffer {
  return Buffer.from(lines.map((line) => `${line}\n`).join(''));
}

/** Parses the output of `ls-files -z`. */
export function parsePaths(output: Buffer): RawPath[] {
  return output.toString('latin1').split('\0').slice(0, -1) as RawPath[];
}

/** The groups of `recordPattern` are the mode, the id and the path. */
export function parseEntries(output: Buffer, recordPattern: RegExp): TreeEntry[] {
  const records = output.toString('latin1').matchAll(recordPattern);
  return Array.from(records, ([, mode = '', id = '', path = '']) => ({ mode, id, path: path as RawPath }));
}

/** Parses the output of `diff-tree --raw -z --no-renames`, and returns the new side of each entry. */
export const parseRawDiff = (output: Buffer): TreeEntry[] =>
  parseEntries(output, /:\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0/gy);

/**
 * Parses the output of `diff-tree --numstat -z`. A renamed file is listed under its new name, and a binary file counts
 * as 0 lines.
 */
export function parseNumstat(output: Buffer): DiffStats {
  const changes: DiffStats = { files: [], added: 0, removed: 0 };
  const records = output.toString().matchAll(/(\d+|-)\t(\d+|-)\t(?:\0[^\0]+\0)?([^\0]+)\0/gy);
  for (const [, added, removed, path = ''] of records) {
    changes.files.push(path);
    changes.added += Number(added) || 0;
    changes.removed += Number(removed) || 0;
  }
  return changes;
}

/** Parses the output of `git var GIT_AUTHOR_IDENT`. Git strips angle brackets from the name and the address. */
export function parseIdentity(line: string): { name: string; email: string } | undefined {
  const [, name, email] = /^([^<]*) <([^>]*)> /.exec(line) ?? [];
  return name === undefined || email === undefined ? undefined : { name, email };
}
