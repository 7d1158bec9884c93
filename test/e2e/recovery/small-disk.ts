import assert from 'node:assert/strict';
import { spawn as spawnProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getStatePath } from '../../support/files.ts';
import type { TestHost } from '../../support/test-host.ts';

const SIZE_BYTES = 4 * 1024 * 1024;

/** Mounts a small tmpfs on the state directory, in a mount namespace that all later commands of the test host enter. */
export class SmallDisk {
  /** `directory` is the path of the state directory from outside the namespace. */
  private constructor(
    private readonly host: TestHost,
    readonly directory: string,
  ) {}

  static async mount(host: TestHost): Promise<SmallDisk> {
    const state = getStatePath(host);
    mkdirSync(state);
    const isRoot = process.getuid!() === 0;
    const script = `mount -t tmpfs -o size=${SIZE_BYTES},mode=700 tmpfs "$0" && echo mounted && exec cat`;
    // mount(8) requires root, so an unprivileged user is mapped to root in a user namespace.
    const namespaceProcess = spawnProcess('unshare', [
      '--mount',
      ...(isRoot ? [] : ['--map-root-user']),
      'sh',
      '-c',
      script,
      state,
    ]);
    // The teardown needs the namespace to stop the daemon, so this process runs until the test process exits.
    namespaceProcess.unref();
    const [output] = await Promise.race([once(namespaceProcess.stdout, 'data'), once(namespaceProcess.stderr, 'data')]);
    assert.equal(String(output), 'mounted\n');

    const enter = [
      'nsenter',
      `--target=${namespaceProcess.pid}`,
      '--mount',
      ...(isRoot ? [] : ['--user', '--preserve-credentials']),
    ];
    const spawn = host.spawn.bind(host);
    host.spawn = (command, options) =>
      spawn([...enter, 'env', `--chdir=${options?.cwd ?? host.cwd}`, ...command], options);
    return new SmallDisk(host, join(`/proc/${namespaceProcess.pid}/root`, state));
  }

  async fill(): Promise<void> {
    // Waits for the status files and their commit. A file that is replaced during the fill would free a page after it.
    await this.host.runOrThrow('status', '--path');
    assert.throws(
      () => writeFileSync(join(this.directory, 'filler'), Buffer.alloc(SIZE_BYTES), { flag: 'a' }),
      /ENOSPC/,
    );
  }

  free(): void {
    rmSync(join(this.directory, 'filler'));
  }
}
