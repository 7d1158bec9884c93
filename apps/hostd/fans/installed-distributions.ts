// Reads, removes and rewrites one distribution of a site directory. See the PyPA specification "Recording installed
// projects" for RECORD and direct_url.json.
import {
  closeSync,
  constants,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { findRealPath } from '../confinement/paths.ts';
import { isWithin } from '../system/path-trace.ts';
import { replaceInterpreter } from './python-installs.ts';

/** An editable install has a few KB of metadata and launchers, unless it includes compiled extensions. */
const MAX_BACKUP_BYTES = 1024 * 1024;
/** Lists the source directory of every install that has an .egg-link. */
const SHARED_PTH_FILE = 'easy-install.pth';

const directUrlSchema = z.object({ url: z.string(), dir_info: z.object({ editable: z.literal(true) }) });

export const backupSchema = z.object({
  /** `content` is the file's bytes as latin1. */
  files: z.array(z.object({ path: z.string(), mode: z.int(), content: z.string() })),
  /** Its line in easy-install.pth. */
  pathEntry: z.string().optional(),
});
type Backup = z.infer<typeof backupSchema>;

export interface Distribution {
  /** Normalized, so it is the same for every installer. */
  name: string;
  /** Its .dist-info, .egg-info or .egg-link. */
  metadataPath: string;
  /** The directory from which it imports. Undefined unless it is editable. */
  source: string | undefined;
}

const hasLinkedParent = (path: string): boolean => findRealPath(dirname(path)) !== dirname(path);
const isEggLink = ({ metadataPath }: Distribution): boolean => metadataPath.endsWith('.egg-link');

/** Returns '' unless `path` is a regular file. A pane may have replaced it with a FIFO or a link. */
function readRegularFile(path: string, encoding: BufferEncoding = 'utf8'): string {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) return '';
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    return readFileSync(descriptor, encoding);
  } finally {
    closeSync(descriptor);
  }
}

function readEditableSource(metadataPath: string): string | undefined {
  try {
    if (metadataPath.endsWith('.egg-link')) return /^\/.*/.exec(readRegularFile(metadataPath))?.[0];
    const text = readRegularFile(join(metadataPath, 'direct_url.json'));
    return text ? fileURLToPath(directUrlSchema.parse(JSON.parse(text)).url) : undefined;
  } catch {
    return undefined;
  }
}

/** `site` is a real path. */
export function listDistributions(site: string): Distribution[] {
  return readdirSync(site).flatMap((entry) => {
    const name = (/^(.+)\.egg-link$/.exec(entry) ?? /^([^-]+)-.*\.(dist|egg)-info$/.exec(entry))?.[1];
    if (name === undefined) return [];
    const metadataPath = join(site, entry);
    return { name: name.toLowerCase().replace(/[-_.]+/g, '-'), metadataPath, source: readEditableSource(metadataPath) };
  });
}

/** An .egg-link install has no RECORD. Its launchers are named by the entry points beside its sources. */
function listEggLinkLaunchers(source: string, bin: string): string[] {
  const directories = findRealPath(source) ? readdirSync(source).filter((name) => name.endsWith('.egg-info')) : [];
  return directories
    .flatMap((name) => readRegularFile(join(source, name, 'entry_points.txt')).match(/^[\w.-]+(?= *=)/gm) ?? [])
    .map((name) => join(bin, name));
}

/** Only its files in the site directory and its launchers, since a pane may have written any path into RECORD. */
function listInstalledFiles(distribution: Distribution): string[] {
  const { metadataPath, source = '' } = distribution;
  const site = dirname(metadataPath);
  const bin = resolve(site, '../../../bin');
  const paths = isEggLink(distribution)
    ? [metadataPath, ...listEggLinkLaunchers(source, bin)]
    : Array.from(readRegularFile(join(metadataPath, 'RECORD')).matchAll(/^"?(.+?)"?,[^,\n]*,\d*\r?$/gm), ([, path]) =>
        resolve(site, path ?? ''),
      );
  const isLauncher = (path: string): boolean =>
    dirname(path) === bin && replaceInterpreter(readRegularFile(path), () => bin) !== undefined;
  return [...new Set(paths)].filter(
    (path) =>
      !hasLinkedParent(path) &&
      lstatSync(path, { throwIfNoEntry: false })?.isFile() &&
      (isWithin(site, path) || isLauncher(path)),
  );
}

function replaceFile(path: string, content: Buffer, mode?: number): void {
  mkdirSync(dirname(path), { recursive: true });
  if (hasLinkedParent(path)) throw new Error(`${dirname(path)} is now a symbolic link`);
  // uv installs hard links into its cache, so the file is never written in place.
  rmSync(path, { force: true });
  writeFileSync(path, content, { mode, flag: 'wx' });
}

function setPathEntry(site: string, entry: string, isListed: boolean): void {
  const path = join(site, SHARED_PTH_FILE);
  const others = readRegularFile(path)
    .split('\n')
    .filter((line) => line !== '' && resolve(site, line) !== entry);
  replaceFile(path, Buffer.from([...others, ...(isListed ? [entry] : []), ''].join('\n')));
}

/** Returns undefined unless the distribution is editable and at most `MAX_BACKUP_BYTES` large. */
export function readBackup(distribution: Distribution): Backup | undefined {
  if (distribution.source === undefined) return undefined;
  const files = listInstalledFiles(distribution)
    .filter((path) => !path.endsWith('.pyc'))
    .map((path) => ({ path, stats: lstatSync(path) }));
  if (files.length === 0 || files.reduce((sum, { stats }) => sum + stats.size, 0) > MAX_BACKUP_BYTES) return undefined;
  return {
    files: files.map(({ path, stats }) => ({ path, mode: stats.mode, content: readRegularFile(path, 'latin1') })),
    pathEntry: isEggLink(distribution) ? distribution.source : undefined,
  };
}

export function restoreBackup(site: string, { files, pathEntry }: Backup): void {
  for (const { path, mode, content } of files) replaceFile(path, Buffer.from(content, 'latin1'), mode);
  if (pathEntry !== undefined) setPathEntry(site, pathEntry, true);
}

export function removeEditableInstall(distribution: Distribution): void {
  const { metadataPath, source = '' } = distribution;
  if (isEggLink(distribution)) setPathEntry(dirname(metadataPath), source, false);
  for (const path of listInstalledFiles(distribution)) rmSync(path);
  rmSync(metadataPath, { recursive: true, force: true });
}
