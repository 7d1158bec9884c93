// A pane that requests a fan can replace any path in its repository with a symbolic link between a check of that path
// and its use. The programs that read its files therefore run confined, and can read only what the pane can.
import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import { shellQuote } from '#protocol/text';
import { withTemporaryDirectory } from '#worktree/temporary-directory';
import { removeProfileVariables } from '../system/environment.ts';
import { platform } from '../system/platform.ts';
import { programPolicy } from '../system/program-policy.ts';
import { TrustedPrograms } from '../system/trusted-programs.ts';

/** Calls `read` with an environment whose `git` runs confined. */
export async function withConfinedGit<Result>(
  paths: FleetPaths,
  callerEnv: Environment,
  read: (env: Environment) => Promise<Result>,
): Promise<Result> {
  const { programsDirectory, trustedAt } = new TrustedPrograms(paths.state);
  if (trustedAt === undefined) return read(callerEnv);
  const env = removeProfileVariables(callerEnv);
  // The wrapper is the first entry of PATH, and is dropped for the real git.
  const script = 'cd "$0" && PATH=${PATH#*:} exec git "$@"';
  // git writes its temporary index, and the objects of a cached repository, in the data directory.
  const origin = { cwd: '/', env, writable: paths.data };
  const { command } = await programPolicy.confineCommand(['/bin/sh', '-c', script], origin);
  await mkdir(programsDirectory, { recursive: true, mode: 0o700 });
  const directory = await mkdtemp(join(programsDirectory, 'confined-'));
  try {
    const wrapper = `#!/bin/sh\nexec ${command.map(shellQuote).join(' ')} "$PWD" "$@"\n`;
    await writeFile(join(directory, 'git'), wrapper, { mode: 0o700 });
    return await read({ ...env, PATH: `${directory}:${env.PATH}` });
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** Calls `use` with the path of a private copy of `source`, which a confined process has made. */
export function withConfinedCopy(source: string, use: (copy: string) => Promise<void>): Promise<void> {
  return withTemporaryDirectory('fleet-copy-', async (directory) => {
    const copy = join(directory, 'copy');
    const origin = { cwd: '/', env: process.env as Environment, writable: directory };
    const { command, env } = await programPolicy.confineCommand([...platform.copyCommand, source, copy], origin);
    const [program = '', ...args] = command;
    await promisify(execFile)(program, args, { env });
    await use(copy);
  });
}
