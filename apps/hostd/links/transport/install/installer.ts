import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { getErrno, FleetError } from '#protocol/errors';
import { isOnNetworkFilesystem } from '#protocol/network-filesystem';
import { VERSION } from '#protocol/version';
import { LENGTH_BYTES, BYTES_PER_ACK, type ReleaseFile, unpackArchive } from './archive.ts';
import { removeUnusedReleases } from './old-releases.ts';
import { PLATFORMS } from './platforms.ts';

// Runs on the remote host, where it is sent as source text. Reads a release from stdin and makes it the current one.

const LOAD_NATIVE_MODULES = 'require("koffi").load(null); require("node-pty")';

function assertSupportedPlatform(): void {
  const { platform, arch } = process;
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  const system = `${platform}-${arch}${platform === 'linux' && !header.glibcVersionRuntime ? ' without glibc' : ''}`;
  if (PLATFORMS.includes(system)) return;
  const hint = 'fleet supports Linux with glibc and macOS, each on x64 and arm64.';
  throw new FleetError('not_installed', `the host is ${system}`, hint);
}

async function receiveArchive(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let received = 0;
  let length: number | undefined;
  for await (const chunk of process.stdin.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    const previousAckCount = Math.floor(received / BYTES_PER_ACK);
    chunks.push(chunk);
    received += chunk.length;
    process.stdout.write('.'.repeat(Math.floor(received / BYTES_PER_ACK) - previousAckCount));
    if (received >= LENGTH_BYTES) length ??= LENGTH_BYTES + Buffer.concat(chunks).readUInt32BE();
    if (length !== undefined && received >= length) return Buffer.concat(chunks);
  }
  throw new FleetError('not_installed', 'the transfer was interrupted', 'Try again.');
}

function assertNativeModulesLoad(release: string): void {
  const { status, stderr } = spawnSync(process.execPath, ['-e', LOAD_NATIVE_MODULES], {
    cwd: release,
    encoding: 'utf8',
  });
  if (status === 0) return;
  const cause = /^\w*Error: (.*)/m.exec(stderr)?.[1] ?? 'Node crashed';
  const hint = 'They need glibc 2.28 or later on Linux, and a directory that is not mounted noexec.';
  throw new FleetError('not_installed', `its native modules do not load: ${cause.slice(-300)}`, hint);
}

/** Never modifies the files of a running daemon, and leaves no files behind on failure. */
function installRelease(files: ReleaseFile[], releases: string): void {
  mkdirSync(releases, { recursive: true, mode: 0o700 });
  const tempPath = mkdtempSync(join(releases, `.${VERSION}-`));
  const name = basename(tempPath).slice(1);
  try {
    for (const { path, mode, content } of files) {
      mkdirSync(dirname(join(tempPath, path)), { recursive: true });
      writeFileSync(join(tempPath, path), content, { mode, flush: true });
    }
    assertNativeModulesLoad(tempPath);
    // On a network file system, another machine may still run any release.
    if (!isOnNetworkFilesystem(releases)) removeUnusedReleases(releases);
    renameSync(tempPath, join(releases, name));
    symlinkSync(name, tempPath);
    renameSync(tempPath, join(releases, 'current'));
  } finally {
    rmSync(tempPath, { recursive: true, force: true });
  }
}

async function main(releases: string): Promise<void> {
  assertSupportedPlatform();
  installRelease(unpackArchive(await receiveArchive()), releases);
}

main(resolve(process.argv[2] ?? '')).then(
  () => process.stdout.write('', () => process.exit(0)),
  (cause: unknown) => {
    const { message, hint } = FleetError.from(cause);
    const nextStep = getErrno(cause)
      ? 'Free space in that directory or make it writable. Set XDG_DATA_HOME on that host to use another directory.'
      : hint;
    process.stderr.write(`fleet-not-installed=${message}\t${nextStep}\n`, () => process.exit(1));
  },
);
