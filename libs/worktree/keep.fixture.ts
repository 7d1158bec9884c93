import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { type AttemptSource, recordAttemptChanges } from './attempt-changes.ts';
import { restoreWorktree } from './restore-worktree.ts';
import { keepAttempt, type KeepResult, type KeepMode } from './keep.ts';
import type { KeepRequest } from './keep-plan.ts';
import { archiveWorktree, type ArchiveOptions } from './archive-worktree.ts';
import { getAttemptRef } from './refs.ts';
import { type TestDirectory, startAttempt, type StartedAttempt } from './sandbox.fixture.ts';
import { addWorktree } from './worktrees.ts';

export const EDITS: KeepMode = { as: 'edits', markers: false };
export const COMMIT: KeepMode = { as: 'commit', message: 'Fix it' };

/** Returns twenty lines. `replaced` overrides lines by their 1-based number. */
export function createLines(replaced: Record<number, string> = {}): string {
  return Array.from({ length: 20 }, (_, index) => `${replaced[index + 1] ?? `this is line ${index + 1}`}\n`).join('');
}

/** Returns the content and mode of every file, symlink and empty directory, excluding `.git`. */
export function readContents(root: string, directory = ''): Record<string, string> {
  const names = readdirSync(join(root, directory)).filter((name) => name !== '.git');
  const entries = names.flatMap((name): [string, string][] => {
    const [path, stat] = [join(directory, name), lstatSync(join(root, directory, name))];
    if (stat.isDirectory()) return Object.entries(readContents(root, path));
    if (stat.isSymbolicLink()) return [[path, `-> ${readlinkSync(join(root, path))}`]];
    return [[path, `${stat.mode & 0o100 ? 'runs: ' : ''}${readFileSync(join(root, path), 'latin1')}`]];
  });
  return names.length === 0 ? { [`${directory}/`]: '' } : Object.fromEntries(entries);
}

/** Returns the user-visible state of a checkout: files, status, staged diff and log. */
export function readCheckoutState(directory: TestDirectory): Record<string, unknown> {
  const [status, staged] = [
    directory.runGit('status', '--porcelain', '--branch', '-uall'),
    directory.runGit('diff', '--cached'),
  ];
  return { files: readContents(directory.path), status, staged, log: directory.runGit('log', '--format=%T %s') };
}

interface KeepableAttempt extends StartedAttempt {
  archiveOptions: ArchiveOptions;
  source: AttemptSource;
  createRequest: () => Promise<KeepRequest>;
  keep: (mode?: KeepMode, name?: string, options?: Partial<KeepRequest>) => Promise<KeepResult>;
  clean: () => Promise<void>;
  restore: () => Promise<void>;
}

export async function startKeepableAttempt(checkout: TestDirectory, copy: string[] = []): Promise<KeepableAttempt> {
  checkout.runGit('config', 'user.name', 'User');
  checkout.runGit('config', 'user.email', 'user@example.com');
  const startedAt = Date.now();
  const started = await startAttempt(checkout);
  const { repo, base, worktree } = started;
  const { env, path } = worktree;
  const [ref, branch] = [getAttemptRef('fix', 'claude'), 'fleet/fix/claude'];
  const archiveOptions = { path, branch, ref, base, copy, env, trash: join(env.HOME ?? '', 'trash') };
  const journals = join(env.HOME ?? '', 'journals');
  const source = { ...archiveOptions, submodules: [], startedAt };
  const createRequest = async (): Promise<KeepRequest> => ({
    name: 'fix/claude',
    base,
    ref,
    copy,
    changes: await recordAttemptChanges(repo, source),
  });
  return {
    ...started,
    archiveOptions,
    source,
    createRequest,
    keep: async (mode = EDITS, name = 'fix/claude', options = {}) =>
      keepAttempt(repo, { request: { ...(await createRequest()), name, ...options }, mode, journals, env }),
    clean: () => archiveWorktree(repo, archiveOptions),
    restore: () =>
      restoreWorktree(repo, archiveOptions, (commits) => addWorktree(repo, { base: commits, branch, path, env })),
  };
}
