import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { simpleGit } from 'simple-git';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { listConfigKeys, buildGitEnvironment, withFilteredPath } from './environment.ts';
import { createGitError, type GitExit } from './errors.ts';
import { joinWithNewline } from './parse-output.ts';
import { isCheckoutOf, isDirectory, findAdminDirectory } from './admin-directory.ts';

const DEFAULT_SETTINGS: Record<string, string> = {
  // An agent can write to the repository's config and hooks, and the daemon must not run commands from them.
  'core.hooksPath': '/dev/null',
  // Empty, because git before 2.36 reads "false" as the name of a program.
  'core.fsmonitor': '',
  // A temporary index must be self-contained: a split index would add files to the git directory and expire the user's
  // shared index.
  'core.splitIndex': 'false',
  'index.sparse': 'false',
  'core.ignoreStat': 'false',
  'core.safecrlf': 'false',
  'core.quotePath': 'false',
  'diff.autoRefreshIndex': 'false',
  'submodule.recurse': 'false',
  'gc.auto': '0',
  'maintenance.auto': 'false',
  // `git gc` holds these locks for longer than the default timeouts, which are 100 ms and 1 s.
  'core.filesRefLockTimeout': '3000',
  'core.packedRefsTimeout': '3000',
  'reftable.lockTimeout': '3000',
  // Without this, `git var` derives an identity from the host name.
  'user.useConfigOnly': 'true',
};

export const FALSE_EXIT = 1;
export const KEY_NOT_SET_EXIT = 5;
export const FATAL_EXIT = 128;

/** The environment variable with the directory in which the user's filters run. */
export const CHECKOUT_VARIABLE = 'FLEET_CHECKOUT';

/** The file in a config snapshot that holds only the user's global and system settings. */
export const USER_CONFIG_FILE = 'personal-config';

export interface GitLocation {
  /** The root of the user's checkout. */
  root: string;
  /** The git directory that all worktrees share. */
  gitDir: string;
  /** The directory from `snapshotConfig`. Set for every repository in which an agent may be running. */
  settings?: string;
}

/** Prevents git from fetching a missing object, which would run commands from the config. */
const NO_FETCH = { GIT_ALLOW_PROTOCOL: 'none' };
const EMPTY_BUFFER = Buffer.alloc(0);
/** How long simple-git waits for the pipes to close after git has exited. Only a surviving child of git delays that. */
const PIPE_CLOSE_TIMEOUT_MS = 5000;

interface GitCommand {
  args: string[];
  cwd: string;
  settings: Record<string, string>;
  env: Environment;
}

interface RunOptions {
  input?: Buffer;
  /** Receives stdout in chunks, with backpressure. If set, stdout is not buffered or returned. */
  write?: (chunk: Buffer) => Promise<void>;
  signal?: AbortSignal;
}

/** Runs git in one directory with hooks disabled. Success is determined by the exit code alone. */
export class Git {
  private constructor(
    readonly cwd: string,
    private readonly env: Environment,
    private readonly settings: Record<string, string> = DEFAULT_SETTINGS,
  ) {}

  /** Reads the live config, so use it only before a fan's agents start. */
  static inDirectory(cwd: string, env: Environment): Git {
    return new Git(cwd, buildGitEnvironment(env));
  }

  /**
   * Like `inDirectory`. A bare repository is selected with GIT_DIR, because `safe.bareRepository=explicit` forbids its
   * discovery.
   */
  static withLiveConfig({ root, gitDir }: GitLocation, env: Environment): Git {
    const git = Git.inDirectory(isCheckoutOf({ root, gitDir }) ? root : gitDir, env);
    return git.cwd === gitDir ? git.withEnv({ GIT_DIR: gitDir }) : git;
  }

  /** For access to objects and refs. Works even if the linked worktree in which the fan started has been removed. */
  static inStore(repo: GitLocation, env: Environment): Git {
    const { root, gitDir, settings } = repo;
    const workingDirectory = existsSync(root) ? root : gitDir;
    const git = Git.inDirectory(workingDirectory, env).withEnv({
      GIT_DIR: gitDir,
      [CHECKOUT_VARIABLE]: workingDirectory,
    });
    if (settings === undefined) return git.withEnv(NO_FETCH);
    return git.withEnv({ GIT_COMMON_DIR: settings, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' });
  }

  /** For access to the user's files, index and HEAD. */
  static inCheckout(repo: GitLocation, env: Environment): Git {
    if (!isCheckoutOf(repo)) {
      const message = `the checkout ${repo.root} was moved, replaced or deleted`;
      throw new FleetError('not_found', message, `Run the command in a checkout of ${repo.gitDir}.`);
    }
    const hasDotGit = existsSync(join(repo.root, '.git'));
    return Git.inStore(repo, env)
      .withWorkTree(repo.root)
      .withEnv({ GIT_DIR: hasDotGit ? join(repo.root, '.git') : repo.gitDir });
  }

  /** For a linked worktree that fleet created. */
  static inWorktree(repo: GitLocation, path: string, env: Environment): Git {
    const adminDirectory = findAdminDirectory(repo.gitDir, path);
    if (adminDirectory && isDirectory(path))
      return Git.inStore(repo, env).withWorkTree(path).withEnv({ GIT_DIR: adminDirectory });
    throw new FleetError('git', `${path} is no longer a worktree of ${repo.root}`, 'Its files were not modified.');
  }

  /** For a repository that fleet is creating in `directory`. Uses the global and system config of the snapshot. */
  static inNewRepository({ settings }: GitLocation, directory: string, env: Environment): Git {
    const git = Git.inDirectory(directory, env);
    if (settings === undefined) return git;
    return git.withEnv({ GIT_CONFIG_GLOBAL: join(settings, USER_CONFIG_FILE), GIT_CONFIG_NOSYSTEM: '1' });
  }

  /**
   * Only for `git worktree`, which needs the real git directory. With `--no-checkout` or `--force`, it reads no working
   * tree file.
   */
  static forWorktreeAdmin(repo: GitLocation, env: Environment): Git {
    return Git.withLiveConfig(repo, env).withEnv(NO_FETCH);
  }

  /** Returns a `Git` for the same repository, with `directory` as its working tree. */
  withWorkTree(directory: string): Git {
    return new Git(directory, { ...this.env, GIT_WORK_TREE: directory }, this.settings);
  }

  withEnv(variables: Environment): Git {
    return new Git(this.cwd, { ...this.env, ...variables }, this.settings);
  }

  withConfig(settings: Record<string, string>): Git {
    return new Git(this.cwd, this.env, { ...this.settings, ...settings });
  }

  async run(args: string[], options?: RunOptions): Promise<Buffer> {
    return (await this.runAllowingCodes(args, [], options)).stdout;
  }

  /** Like `run`, but also accepts `allowedExitCodes`, and returns the exit code and stderr too. */
  runAllowingCodes(args: string[], allowedExitCodes: number[], options: RunOptions = {}): Promise<GitExit> {
    return this.runCommand(args, allowedExitCodes, (command) => runWithSpawn(command, options));
  }

  /** Returns stdout without its final newline. It may be empty or long; otherwise use `readShortText`. */
  async readText(args: string[]): Promise<string> {
    return stripFinalNewline(await this.run(args));
  }

  /**
   * Like `readText`, through simple-git. Only for a command that always prints a short text, such as an object id:
   * simple-git holds all output in memory, and waits 50 ms after a command that prints nothing.
   */
  async readShortText(args: string[], input: Buffer = EMPTY_BUFFER): Promise<string> {
    return stripFinalNewline((await this.runCommand(args, [], (command) => runWithSimpleGit(command, input))).stdout);
  }

  /** Like `readText`, but returns undefined if git exits with one of `falseExitCodes`. */
  async queryText(args: string[], falseExitCodes: number[] = [FALSE_EXIT]): Promise<string | undefined> {
    const { code, stdout } = await this.runAllowingCodes(args, falseExitCodes);
    return code === 0 ? stripFinalNewline(stdout) : undefined;
  }

  resolveRef(revision: string, falseExitCodes?: number[]): Promise<string | undefined> {
    return this.queryText(['rev-parse', '--verify', '--quiet', '--end-of-options', revision], falseExitCodes);
  }

  /** Runs `update-ref --stdin` commands, such as `update REF ID`, in one transaction. */
  async updateRefs(commands: string[]): Promise<void> {
    await this.run(['update-ref', '--stdin'], { input: joinWithNewline(commands) });
  }

  async getIndexPath(): Promise<string> {
    const { GIT_INDEX_FILE: indexOverride, GIT_DIR: gitDir } = this.env;
    if (indexOverride !== undefined) return indexOverride;
    // In a submodule or a linked worktree, `.git` is a file, which git has to resolve.
    if (gitDir !== undefined && isDirectory(gitDir)) return join(gitDir, 'index');
    return this.readShortText(['rev-parse', '--path-format=absolute', '--git-path', 'index']);
  }

  private async runCommand(
    args: string[],
    allowedExitCodes: number[],
    runProcess: (command: GitCommand) => Promise<GitExit>,
  ): Promise<GitExit> {
    const { cwd, settings } = this;
    if (!existsSync(cwd))
      throw new FleetError('not_found', `the directory ${cwd} does not exist`, 'Check that it was not moved.');
    const exit = await runProcess({ args, cwd, settings, env: withFilteredPath(this.env) });
    if (exit.code !== 0 && !allowedExitCodes.includes(exit.code ?? -1)) throw createGitError(args, cwd, exit);
    return exit;
  }
}

const toAssignments = (settings: GitCommand['settings']): string[] =>
  Object.entries(settings).map(([key, value]) => `${key}=${value}`);

function toStartFailure(error: unknown): GitExit {
  return { code: null, stdout: EMPTY_BUFFER, stderr: error instanceof Error ? error.message : String(error) };
}

async function runWithSimpleGit({ args, cwd, settings, env }: GitCommand, input: Buffer): Promise<GitExit> {
  let exit: GitExit = { code: null, stdout: EMPTY_BUFFER, stderr: '' };
  try {
    await simpleGit({
      baseDir: cwd,
      config: toAssignments(settings),
      // simple-git's allowlists guard against untrusted values. These values come from fleet or from the user.
      allowConfig: [...Object.keys(settings), ...listConfigKeys(env)],
      allowEnvironment: Object.keys(env),
      // With `onExit: true`, unread output would count as none. With `false`, simple-git leaks a promise per command.
      completion: { onClose: true, onExit: PIPE_CLOSE_TIMEOUT_MS },
      input: () => input,
      // By default, simple-git treats a failure with empty stderr, or termination by a signal, as success.
      errors: (_error, { exitCode, stdOut, stdErr }) =>
        void (exit = { code: exitCode, stdout: Buffer.concat(stdOut), stderr: Buffer.concat(stdErr).toString() }),
    })
      .env(env)
      .raw(args);
    return exit;
  } catch (error) {
    return toStartFailure(error);
  }
}

async function runWithSpawn({ args, cwd, settings, env }: GitCommand, options: RunOptions): Promise<GitExit> {
  const { input, write, signal } = options;
  const configArgs = toAssignments(settings).flatMap((assignment) => ['-c', assignment]);
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  const consumeChunk = write ?? (async (chunk: Buffer) => void stdout.push(chunk));
  const output = new Writable({
    write: (chunk: Buffer, _encoding, done) => void consumeChunk(chunk).then(() => done(), done),
  });
  let closed: Promise<number | null>;
  let piped: Promise<void>;
  try {
    const child = spawn('git', [...configArgs, ...args], { cwd, env, signal, killSignal: 'SIGINT' });
    child.on('error', ({ message }) => stderr.push(Buffer.from(message)));
    child.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    // Git may exit without reading its input. The exit code then reports any failure.
    child.stdin.on('error', () => {}).end(input);
    closed = new Promise((resolve) => child.once('close', resolve));
    piped = pipeline(child.stdout, output, { signal });
  } catch (error) {
    return toStartFailure(error);
  }
  const [pipeResult] = await Promise.allSettled([piped]);
  const code = await closed;
  if (pipeResult.status === 'rejected' && (code === 0 || (write && output.errored))) throw pipeResult.reason;
  return { code, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() };
}

function stripFinalNewline(output: Buffer): string {
  return output.toString().replace(/\n$/, '');
}
