import { FleetError } from '#protocol/errors';
import type { StartupPhase } from '#arbiter/pane-status';
import type { RunListener, RunSnapshot } from '../../keeper/messages.ts';
import type { DebouncedWriter } from '../../storage/debounced-writer.ts';
import type { Pane, PaneDriver, RunRequest } from '../pane.ts';
import type { ConfirmSender } from '../prompt-queue.ts';
import { platform } from '../../system/platform.ts';
import type { CheckpointerDependencies } from './checkpointer.ts';
import { PaneTerminal } from './pane-terminal.ts';
import { PtyPromptQueue } from './pty-prompt-queue.ts';
import { continueForegroundGroup } from './suspension.ts';

const CONFINED_SHELL_NOTICE = 'confined: no sudo here; `fleet shell --unconfined` has it';

/** An `exec` fails within a few milliseconds of the program's fork. */
const EXEC_MS = 150;
/** On a busy host it may take much longer to reach the `exec`. */
const MAX_EXEC_MS = 5000;
/** The process names before the program's `exec`: the keeper's fork or node-pty's helper, bubblewrap, then `env`. */
const LAUNCHER = /^(fleet-hostd kee|spawn-helper|bwrap|env)$/;
/** The exit codes of `env` and shells for a command that cannot be executed. */
const EXEC_FAILURE_CODES = [126, 127];
/** What node-pty's child or bubblewrap prints before it exits with 1. */
const EXEC_FAILED = /^(execvp\(3\)|chdir\(2\)) failed\.: |^(?=bwrap: )/;
/**
 * `env` runs a confined program. Its message names the file, and reports a space in that name as an error in a #! line.
 */
const ENV_MESSAGE_PREFIX = /\S*env: (.*: (?=[^:]*$)|use -\[v\]S.*)/;

function isExecPending({ view: { pid } }: Pane): boolean {
  const name = pid ? platform.readProcess(pid)?.name : undefined;
  // If the process no longer exists, its exit event has not arrived yet.
  return name === undefined || LAUNCHER.test(name);
}

export interface PtyDriverDependencies extends CheckpointerDependencies {
  confirmSender: ConfirmSender;
}

/** Runs a pane's program on a PTY of the keeper, and emulates its screen. */
export class PtyDriver implements PaneDriver {
  readonly terminal: PaneTerminal;
  readonly promptQueue: PtyPromptQueue;

  constructor(
    private readonly pane: Pane,
    private readonly dependencies: PtyDriverDependencies,
  ) {
    this.terminal = new PaneTerminal(pane, dependencies);
    this.promptQueue = new PtyPromptQueue(this.terminal, dependencies.confirmSender);
  }

  get saver(): DebouncedWriter {
    return this.terminal.checkpointer.saver;
  }

  get display(): PaneTerminal {
    return this.terminal;
  }

  async spawn({ run, command, env, size = this.terminal.screen.size, onStarted }: RunRequest): Promise<void> {
    const { terminal } = this;
    const { spec } = this.pane;
    const request = { run: run.id, command, env, cwd: spec.cwd, ...size, note: spec };
    await this.dependencies.keeper.spawn('pty', request, (pid) => {
      terminal.beginRun({ ...run, pid }, size);
      if (spec.isShell && spec.confined) terminal.screen.appendNotice(CONFINED_SHELL_NOTICE);
      onStarted(pid);
      return terminal;
    });
    this.promptQueue.deliverQueued();
  }

  adopt({ run, pid, cols, rows }: RunSnapshot, startupPhase?: StartupPhase): RunListener {
    if (this.pane.run?.id !== run) this.terminal.beginRun({ id: run, pid, idle: false, startupPhase }, { cols, rows });
    return this.terminal;
  }

  onRecovered(): void {
    this.terminal.rescanScreen();
    this.promptQueue.deliverQueued();
  }

  onHook(): void {
    this.terminal.screenMonitor.onHook();
  }

  onReport(callerPid: number | undefined): void {
    this.terminal.foregroundMonitor.onReportByCommand(callerPid);
  }

  continueAgent(): void {
    continueForegroundGroup(this.pane);
  }

  resumeAfterUsageLimit(): void {
    const { pane, terminal } = this;
    // The menu stays open after the limit has reset, and would block every prompt.
    const key = pane.agent?.findLimitMenuKey?.(terminal.screenText);
    if (key) void terminal.writeInput(Buffer.from(key));
    this.promptQueue.deliverQueued();
  }

  /** A program can be on the PATH and still not run, for instance when its `#!` line names a missing interpreter. */
  async detectExecFailure(): Promise<FleetError | undefined> {
    const { pane, terminal } = this;
    const deadline = performance.now() + MAX_EXEC_MS;
    const hasState = (): boolean => pane.view.state !== 'unknown';
    while (
      !(await pane.waitUntil(hasState, AbortSignal.timeout(EXEC_MS))) &&
      isExecPending(pane) &&
      performance.now() < deadline
    );
    const code = pane.view.exit_code;
    if (!code) return undefined;
    const lastLines = terminal.screen.getLastLines(4).map((line) => line.replace(ENV_MESSAGE_PREFIX, ''));
    const lastLine = lastLines.findLast(Boolean) ?? '';
    if (!EXEC_FAILURE_CODES.includes(code) && !EXEC_FAILED.test(lastLine)) return undefined;
    const { name, program } = pane.spec;
    return new FleetError(
      'not_running',
      `${program.agent ?? name} could not be run: ${lastLine.replace(EXEC_FAILED, '') || `exit code ${code}`}`,
      `Check that it runs by hand, and its #! line. Then \`fleet resume ${name}\`.`,
    );
  }

  getLastLines(count: number): string[] {
    return this.terminal.screen.getLastLines(count);
  }

  getLastOutputLine(): string | undefined {
    return this.terminal.screenText.lines.findLast((line) => line.trim() !== '')?.trim();
  }

  dispose(): Promise<void> {
    return this.terminal.dispose();
  }
}

/** For the operations that need a screen or a keyboard. */
export function requirePtyDriver({ driver, spec }: Pane): PtyDriver {
  if (driver instanceof PtyDriver) return driver;
  throw new FleetError('usage', `${spec.name} has no terminal`, 'Use a pane that runs in a terminal.');
}
