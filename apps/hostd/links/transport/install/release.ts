import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { FleetError } from '#protocol/errors';
import { PROGRAMS } from '#protocol/paths';
import { VERSION } from '#protocol/version';
import { packArchive, type ReleaseFile, BYTES_PER_ACK } from './archive.ts';
import { PLATFORMS } from './platforms.ts';
import { getNodeProgram } from '../../../system/node-program.ts';
import type { LinkStream } from '../link-stream.ts';

/** The runtime files of each package. The others are sources, or are for Windows or musl. */
const NODE_PTY_FILES = /^(package\.json|LICENSE|lib\/.*\.js|prebuilds\/(linux|darwin)-.*)$/;
const KOFFI_FILES = /^(package\.json|LICENSE\.txt|(src\/koffi\/(src\/static|index)|index)\.cjs)$/;
const KOFFI_PLATFORM_FILES = /^(package\.json|index\.js|(linux|darwin)_\w+\/koffi\.node)$/;
const DIST_FILES = /^(?!\.|prebuilt\/)/;

async function readMatchingFiles(directory: string, pattern: RegExp, destination: string): Promise<ReleaseFile[]> {
  const files: ReleaseFile[] = [];
  for (const name of (await readdir(directory, { recursive: true })).filter((path) => pattern.test(path))) {
    const info = await stat(join(directory, name));
    if (!info.isFile()) continue;
    const isExecutable = (info.mode & 0o100) !== 0 || name.endsWith('/spawn-helper');
    files.push({
      path: join(destination, name),
      mode: isExecutable ? 0o755 : 0o644,
      content: await readFile(join(directory, name)),
    });
  }
  return files;
}

/**
 * Reads the installation of `dist`, with the binaries of every platform, so that the target can install further hosts.
 */
export async function readReleaseFiles(dist: string): Promise<ReleaseFile[]> {
  const { resolve } = createRequire(join(dist, 'fleet.cjs'));
  const koffi = dirname(resolve('koffi'));
  const groups = await Promise.all([
    readMatchingFiles(dist, DIST_FILES, 'dist'),
    readMatchingFiles(dirname(resolve('node-pty/package.json')), NODE_PTY_FILES, 'node_modules/node-pty'),
    readMatchingFiles(koffi, KOFFI_FILES, 'node_modules/koffi'),
    ...PLATFORMS.map(async (platform) => {
      const name = `koffi-${platform}`;
      const directory = [join(dist, 'prebuilt', name), join(koffi, '../@koromix', name)].find(existsSync);
      return directory ? readMatchingFiles(directory, KOFFI_PLATFORM_FILES, `node_modules/@koromix/${name}`) : [];
    }),
  ]);
  return groups.flat();
}

/** Allows 2.5 MB/s at a round-trip time of 100 ms. */
const WINDOW_BYTES = 16 * BYTES_PER_ACK;

/** npm can replace the files of a running daemon, which would then install a different version than it reports. */
async function assertFilesMatchVersion(): Promise<void> {
  const onDisk = await promisify(execFile)(getNodeProgram(), [PROGRAMS.hostd, '--version']).catch(() => {});
  if (onDisk?.stdout.trim() === VERSION) return;
  const message = `this daemon is fleet ${VERSION}, and its files have since been replaced or removed`;
  throw new FleetError('version', message, 'Run `fleet daemon restart`, then try again. Panes keep running.');
}

/** Sends this release to the remote installer, with a window that advances on its acknowledgements. */
export async function uploadRelease(stream: LinkStream, onProgress: (text: string) => void): Promise<void> {
  await assertFilesMatchVersion();
  const dist = dirname(PROGRAMS.hostd);
  // The remote command's loader reads the installer up to a NUL byte.
  const installer = Buffer.concat([await readFile(join(dist, 'installer.cjs')), Buffer.of(0)]);
  const archive = await packArchive(await readReleaseFiles(dist));
  let sent = 0;
  let acknowledged = 0;
  const sendMore = (): void => {
    const chunk = archive.subarray(sent, acknowledged + WINDOW_BYTES);
    sent += chunk.length;
    if (chunk.length > 0) stream.write(chunk);
    const percent = Math.min(100, Math.round((100 * acknowledged) / archive.length));
    onProgress(`installing fleet ${VERSION}: ${percent}% of ${(archive.length / 1e6).toFixed(1)} MB`);
  };
  stream.on('acks', (count: number) => {
    acknowledged += count * BYTES_PER_ACK;
    sendMore();
  });
  stream.write(installer);
  sendMore();
}
