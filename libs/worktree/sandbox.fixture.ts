import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Environment } from '#protocol/environment';
import { type Base, persistBase, readBase } from './base.ts';
import { snapshotConfig } from './config-snapshot.ts';
import { readDiffStats, snapshotAttempt } from './snapshot.ts';
import { getAttemptRef } from './refs.ts';
import { findFreeBranchPrefix, openRepository, type Repository } from './repository.ts';
import { addWorktree } from './worktrees.ts';

type Files = Record<string, string | Buffer>;

const TESTER_CONFIG = [
  '-c',
  'user.name=Tester',
  '-c',
  'user.email=tester@example.com',
  '-c',
  'protocol.file.allow=always',
];

/** A directory in which a test acts as the user or the agent, with real git. */
export class TestDirectory {
  constructor(
    readonly path: string,
    readonly env: Environment,
  ) {}

  getChild(name: string): TestDirectory {
    return new TestDirectory(join(this.path, name), this.env);
  }

  runGit(...args: string[]): string {
    // With `safe.bareRepository=explicit`, git does not discover a bare repository.
    const isBare = ['HEAD', 'objects'].every((name) => existsSync(join(this.path, name)));
    const env = { ...this.env, GIT_OPTIONAL_LOCKS: '0', ...(isBare && { GIT_DIR: this.path }) };
    return execFileSync('git', [...TESTER_CONFIG, ...args], { cwd: this.path, env, stdio: 'pipe' })
      .toString()
      .trimEnd();
  }

  writeFiles(files: Files, mode?: number): this {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.path, name)), { recursive: true });
      writeFileSync(join(this.path, name), content, { mode });
    }
    return this;
  }

  readFile(name: string): string {
    return readFileSync(join(this.path, name), 'utf8');
  }

  removePath(name: string = ''): void {
    rmSync(join(this.path, name), { recursive: true });
  }

  initRepository(...flags: string[]): this {
    mkdirSync(this.path, { recursive: true });
    this.runGit('init', '--initial-branch=main', ...flags);
    return this;
  }

  commit(files: Files = {}): string {
    this.writeFiles(files).runGit('add', '--all');
    this.runGit('commit', '--allow-empty', '--message=Work');
    return this.runGit('rev-parse', 'HEAD');
  }

  getStatus(): string {
    return this.runGit('status', '--porcelain', '--untracked-files=all');
  }

  openRepository(): Promise<Repository> {
    return openRepository(this.path, this.env);
  }
}

/** Creates an empty home directory that is removed when the test ends. Git has no identity and no config there. */
export function createSandbox(): TestDirectory {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-worktree-')));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return new TestDirectory(path, { PATH: process.env.PATH ?? '', HOME: path, GIT_CONFIG_NOSYSTEM: '1' });
}

export function createCheckout(files: Files = { 'a.txt': 'one\n' }): TestDirectory {
  const checkout = createSandbox().getChild('my project').initRepository();
  checkout.commit(files);
  return checkout;
}

export interface StartedAttempt {
  repo: Repository;
  base: Base;
  worktree: TestDirectory;
  takeSnapshot: () => Promise<string>;
  listSnapshotChanges: () => Promise<string[]>;
}

/** Starts the attempt `fix/claude`, as `fleet fan` would. */
export async function startAttempt(checkout: TestDirectory, env: Environment = checkout.env): Promise<StartedAttempt> {
  const snapshotParent = join(checkout.env.HOME ?? '', 'fleet state');
  const repo = await snapshotConfig(await openRepository(checkout.path, env), snapshotParent, env);
  const branch = `${await findFreeBranchPrefix(repo, 'fix', env)}/claude`;
  const base = await createBase(repo, { fan: 'fix', env });
  const path = join(checkout.env.HOME ?? '', 'fleet data', 'fix', 'claude');
  await addWorktree(repo, { base, branch, path, env });
  const takeSnapshot = (): Promise<string> =>
    snapshotAttempt(repo, { path, branch, ref: getAttemptRef('fix', 'claude'), env });
  const listSnapshotChanges = async (): Promise<string[]> =>
    (await readDiffStats(repo, base.commit, await takeSnapshot(), env)).files;
  return { repo, base, worktree: new TestDirectory(path, checkout.env), takeSnapshot, listSnapshotChanges };
}

export async function createBase(
  repo: Repository,
  options: { fan: string; ref?: string; env: Environment },
): Promise<Base> {
  const base = await readBase(repo, options);
  await persistBase(repo, options.fan, base, options.env);
  return base;
}
