import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { OWN_HELLO, VERSION } from '#protocol/version';
import { DIST, TestHost } from '../../support/test-host.ts';
import { startSshd } from '../../support/sshd.ts';

/**
 * Creates a laptop and a host that is named `build` in the laptop's ssh config. `getSessionEnv` overrides the
 * environment of ssh sessions.
 */
export async function createSshHosts(getSessionEnv: (build: TestHost) => Record<string, string> = () => ({})) {
  const build = new TestHost();
  const sshd = await startSshd({ dir: build.root, alias: 'build', env: { ...build.env, ...getSessionEnv(build) } });
  const laptop = new TestHost();
  // ssh reads its config from the home directory in the passwd entry, and ignores HOME.
  laptop.writeFile('bin/ssh', `#!/bin/sh\nexec /usr/bin/ssh -F '${sshd.sshConfig}' "$@"\n`, 0o755);
  const interruptLink = async () => {
    await sshd.stop();
    await laptop.waitForInbox(({ hosts }) => hosts[1]?.link === 'stale');
    await sshd.start();
  };
  return { laptop, build, sshd, interruptLink };
}

/**
 * Installs this build on `host` with another version number and, optionally, protocol version. Returns its dist
 * directory.
 */
export function installRelease(
  host: TestHost,
  version: string,
  { protocol = OWN_HELLO.max, directory = 'package' } = {},
): string {
  const dist = join(host.root, directory, 'dist');
  rmSync(join(dist, '..'), { recursive: true, force: true });
  cpSync(DIST, dist, { recursive: true, filter: (path) => !/\/(prebuilt|\.draft-\w+)$/.test(path) });
  symlinkSync(join(DIST, '../node_modules'), join(dist, '../node_modules'));
  for (const file of readdirSync(dist).filter((name) => /\.c?js$/.test(name))) {
    const code = readFileSync(join(dist, file), 'utf8')
      // The bundler may wrap a line inside a string literal.
      .replace(/"(?:[\w.-]|\\\n)+"/g, (text) =>
        text.replaceAll('\\\n', '') === `"${VERSION}"` ? `"${version}"` : text,
      )
      .replace(/min:\s*\d+,\s*max:\s*\d+,\s*version\b/, `min:${protocol},max:${protocol},version`);
    writeFileSync(join(dist, file), code);
    // Invalidates the code cache, from which V8 would load the old code.
    writeFileSync(join(dist, `${file}.cache`), '');
  }
  for (const program of ['fleet', 'fleet-hostd']) {
    rmSync(join(host.bin, program));
    symlinkSync(join(dist, `${program}.cjs`), join(host.bin, program));
  }
  return dist;
}
