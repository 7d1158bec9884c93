import { mkdir, mkdtemp, readdir, readlink, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { findMissingResource } from '#arbiter/check-obstacle';
import type { RunOutcome } from '#arbiter/runs';
import type { Environment } from '#protocol/environment';
import type { CheckConfig } from '#protocol/methods/checks';
import { removeDirectories } from '#worktree/remove-directories';
import { createStandaloneCheckout } from '#worktree/standalone-checkout';
import { confineCommand } from '../confinement/confine.ts';
import type { SshProxyAccess } from '../confinement/ssh-access.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import type { Fan } from '../fans/fan-store.ts';
import { getPortVariables, type PortLease } from '../fans/ports.ts';
import { prepareDirectory } from '../fans/prepare-directory.ts';
import { getComposeVariables, listTrees } from '../fans/tree-environment.ts';
import type { AgentLimiter } from '../panes/agent-limiter.ts';
import type { AttemptRecordStore } from './attempt-record-store.ts';
import { createCommandRewriter } from './checkout-paths.ts';
import { DirectorySnapshot } from './directory-snapshot.ts';
import { type CommandResult, runCommand } from './run-command.ts';
import { createRunEnvironment } from './run-environment.ts';
import {
  configuresPytestReport,
  getPytestVariables,
  normalizeText,
  OutputCollector,
  readTestReport,
} from './test-reports/test-report.ts';

/** An install may take far longer than a test. */
const SETUP_TIMEOUT_MS = 30 * 60_000;
const TREE_DIRECTORY = 'tree';
/** Points at the running command's TMPDIR, so that the next daemon can remove it if this one is killed. */
const TEMPORARY_LINK = 'temporary';

/** Lists the temporary directories of the commands that were running in the workspaces under `parent`. */
export async function listTemporaryDirectories(parent: string): Promise<string[]> {
  const workspaces = await readdir(parent).catch(() => []);
  const targets = workspaces.map((workspace) => readlink(join(parent, workspace, TEMPORARY_LINK)).catch(() => []));
  return (await Promise.all(targets)).flat();
}

export interface CheckDependencies extends Dependencies<'paths' | 'settings' | 'fans'> {
  sshProxy: SshProxyAccess;
  records: AttemptRecordStore;
  agentLimiter: Pick<AgentLimiter, 'freeSlots'>;
  removeInBackground: (directory: string) => void;
}

export interface CheckContext {
  dependencies: CheckDependencies;
  fan: Fan;
  check: CheckConfig;
  env: Environment;
  signal: AbortSignal;
}

export type CheckRun = Omit<RunOutcome, 'isConcurrent'>;

/** One checkout of a tree with its own port range, for sequential runs. Each starts from the state after setup. */
export class CheckWorkspace {
  readonly directory: string;
  private readonly snapshot: DirectorySnapshot;
  private portLease: PortLease | undefined;
  private isUsed = false;
  private getCheckCommand: (() => string) | undefined;
  private requestsPytestReport = false;

  constructor(
    private readonly context: CheckContext,
    private readonly root: string,
  ) {
    this.directory = join(root, TREE_DIRECTORY);
    this.snapshot = new DirectorySnapshot(this.directory);
  }

  async checkOut(commit: string): Promise<void> {
    const { fan, check, env } = this.context;
    const { directory } = this;
    await createStandaloneCheckout(fan.repository, { commit, directory, env });
    this.getCheckCommand = await createCommandRewriter(check.command, { fan, env, directory });
    this.requestsPytestReport = !(await configuresPytestReport(check.command, [
      directory,
      join(directory, check.folder),
    ]));
  }

  /** Returns the result of the setup command if that failed. */
  async prepare(): Promise<CommandResult | undefined> {
    const { dependencies, fan, check, env } = this.context;
    const copy = fan.home ? fan.copy : (check.copy ?? fan.copy);
    this.portLease = await prepareDirectory(dependencies, { ...fan, copy }, this.directory, env);
    const timeoutMs = Math.max(SETUP_TIMEOUT_MS, check.timeoutMs);
    // As with `git worktree add`, a hook's exit code is ignored.
    for (const hook of fan.checkoutHooks ?? []) await this.executeCommand(hook, this.directory, timeoutMs);
    const setup = check.setup ?? fan.setup;
    const result = setup === undefined ? undefined : await this.executeCommand(setup, this.directory, timeoutMs);
    if (result && result.exitCode !== 0) return result;
    await mkdir(join(this.directory, check.folder), { recursive: true });
    await this.snapshot.capture();
    return undefined;
  }

  async runCheck(): Promise<CheckRun> {
    const { command, folder, timeoutMs } = this.context.check;
    if (this.isUsed) await this.snapshot.restore();
    this.isUsed = true;
    return this.executeCommand(this.getCheckCommand?.() ?? command, join(this.directory, folder), timeoutMs, true);
  }

  close(): void {
    this.portLease?.release();
    this.context.dependencies.removeInBackground(this.root);
  }

  /** An agent, or the setup of another workspace, may have pointed a shared virtualenv at its own directory. */
  private async listOtherTrees(): Promise<string[]> {
    const parent = dirname(this.root);
    const workspaces = (await readdir(parent)).map((name) => join(parent, name, TREE_DIRECTORY));
    return [...listTrees(this.context.fan), ...workspaces];
  }

  private async addTestResults(result: CommandResult, output: string, temporaryDirectory: string): Promise<CheckRun> {
    const { directory, snapshot } = this;
    const hasPassed = result.exitCode === 0;
    const tests = await readTestReport({
      output,
      hasPassed,
      directory,
      temporaryDirectory,
      stampPath: snapshot.stampPath,
    });
    // A failed assertion shows that the check can run.
    if (hasPassed || tests?.results.some(({ status }) => status === 'failed')) return { ...result, tests };
    return { ...result, tests, missingResource: findMissingResource(normalizeText(result.output, directory)) };
  }

  private async executeCommand(command: string, cwd: string, timeoutMs: number, isCheck = false): Promise<CheckRun> {
    const { dependencies, fan, env: inherited, signal } = this.context;
    const { paths, settings, sshProxy } = dependencies;
    // Not inside the workspace, whose path is too long for the Unix sockets that tests create in TMPDIR.
    const temporary = await mkdtemp(join(inherited.TMPDIR || tmpdir(), 'fleet-check-'));
    const link = join(this.root, TEMPORARY_LINK);
    const exit = new AbortController();
    try {
      await symlink(temporary, link);
      const trees = { own: this.directory, others: await this.listOtherTrees() };
      const runEnvironment = await createRunEnvironment(inherited, trees);
      const compose = getComposeVariables(`fleet-check-${basename(this.root)}`);
      const env = {
        ...runEnvironment,
        ...compose,
        ...getPortVariables(this.portLease?.range),
        ...(isCheck && this.requestsPytestReport && getPytestVariables(runEnvironment, temporary)),
        PWD: cwd,
        TMPDIR: temporary,
      };
      const unconfined = {
        command: ['/bin/sh', '-c', command],
        env,
        cwd,
        writable: this.directory,
        repositories: [fan.repository],
        exited: exit.signal,
      };
      const confined = await confineCommand(paths, settings.readLastValid(), sshProxy, unconfined);
      const collector = new OutputCollector();
      const onOutput = isCheck ? (chunk: Buffer): void => collector.add(chunk) : undefined;
      const result = await runCommand(confined.command, { cwd, env: confined.env, timeoutMs, signal, onOutput });
      return isCheck ? await this.addTestResults(result, collector.getText(), temporary) : result;
    } finally {
      exit.abort();
      await removeDirectories(temporary);
      await rm(link, { force: true });
    }
  }
}
