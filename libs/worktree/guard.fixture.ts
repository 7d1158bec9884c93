import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect } from 'vitest';
import { findGuardDirectory, installGuard } from './guard.ts';
import type { Repository } from './repository.ts';
import { buildGitWrapper, WRAPPER_DIRECTORY } from './worktree-stash.ts';
import { createCheckout, TestDirectory, startAttempt } from './sandbox.fixture.ts';

export const BRANCH = 'fleet/fix/claude';
export const IDENTITY = '[user]\nname = User\nemail = user@example.com\n';

function runShell(
  { path, env }: TestDirectory,
  script: string,
): { script: string; status: number | null; stdout: string; stderr: string } {
  const { status, stdout, stderr } = spawnSync('sh', ['-ec', script], { cwd: path, env, encoding: 'utf8' });
  return { script, status, stdout: stdout.trimEnd(), stderr };
}

export function expectSuccess(directory: TestDirectory, script: string): string {
  const result = runShell(directory, script);
  expect(result).toEqual({ ...result, status: 0 });
  return result.stdout;
}

export function expectRefusal(directory: TestDirectory, script: string): void {
  const result = runShell(directory, script);
  expect(result).toEqual({ ...result, stderr: expect.stringMatching(/^(remote: )?fleet: /m) });
  expect(result).not.toMatchObject({ status: 0 });
}

interface GuardedAttempt {
  checkout: TestDirectory;
  home: TestDirectory;
  repo: Repository;
  attempt: Parameters<typeof installGuard>[1];
  /** Has neither the wrapper nor any variable of a pane. */
  unwrapped: TestDirectory;
  wrapped: TestDirectory;
  originalConfig: string;
  listRefs: () => string;
}

export async function createGuardedAttempt(setupScript = ''): Promise<GuardedAttempt> {
  const checkout = createCheckout({ a: '1\n' });
  const home = checkout.getChild('..').writeFiles({ '.gitconfig': IDENTITY });
  expectSuccess(
    checkout,
    `git commit --allow-empty -m Second; git branch wip; git tag -am v1 v1 HEAD~; ${setupScript || ':'}`,
  );
  const { repo, worktree: unwrapped } = await startAttempt(checkout);
  checkout.runGit('worktree', 'add', '-b', 'fleet/fix/codex', join(unwrapped.path, '../codex'));
  const originalConfig = checkout.readFile('.git/config');
  const attempt = { path: unwrapped.path, branch: BRANCH, env: home.env };
  await installGuard(repo, attempt);
  home.writeFiles({ [`${WRAPPER_DIRECTORY}/git`]: buildGitWrapper(join(home.path, 'fleet data')) }, 0o755);
  const wrapped = new TestDirectory(unwrapped.path, {
    ...home.env,
    PATH: `${home.path}/${WRAPPER_DIRECTORY}:${home.env.PATH}`,
    FLEET_WORKTREE: unwrapped.path,
    FLEET_GIT_GUARD: findGuardDirectory(unwrapped.path)!,
    FLEET_GIT_GLOBAL: join(home.path, '.gitconfig'),
  });
  const listRefs = (): string => checkout.runGit('for-each-ref', '--format=%(refname) %(objectname)');
  return { checkout, home, repo, attempt, unwrapped, wrapped, originalConfig, listRefs };
}
