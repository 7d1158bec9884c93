import {
  buildRetryPrompt,
  type CheckFeedback,
  decideAgainstRetry,
  getNextRetryNumber,
  needsRetryDecision,
} from '#arbiter/check-retries';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { MAX_SUSPECT_EDITS } from '#protocol/limits';
import type { AttemptChanges } from '#worktree/change-record';
import type { Git } from '#worktree/git';
import { locateSuspectEdits } from '#worktree/suspect-edits';
import { resolveAgentProgram } from '../agents/launch.ts';
import type { Dependencies } from '../fans/dependencies.ts';
import type { Attempt, Fan } from '../fans/fan-store.ts';
import { getAttemptEnvironment } from '../fans/launch-attempts.ts';
import type { Pane } from '../panes/pane.ts';
import type { Assessment } from './assess.ts';
import type { AttemptRecordStore } from './attempt-record-store.ts';

/** The `from` of a queued retry, which no pane has as its id. */
const RETRY_SENDER = 'check';
/** About 3,000 tokens. */
const MAX_PROMPT_BYTES = 12_000;
/** A terminal in canonical mode truncates a line at 4,096 bytes on Linux, and at 1,024 on macOS. */
const MAX_LINE_BYTES = process.platform === 'darwin' ? 1000 : 4000;

interface RetrierDependencies extends Dependencies<'panes' | 'settings'> {
  records: AttemptRecordStore;
  getCheckEnvironment: () => Promise<Environment>;
}

const listSuspectFlags = ({ flags }: Assessment): string[] =>
  flags.flatMap(({ severity, text }) => (severity === 'suspect' ? text : []));

/**
 * Sends a failed check back to the agent of one local attempt. Its state is part of the pane's status, which is saved
 * together with the prompt queue, so a new daemon neither repeats nor loses a retry.
 */
export class CheckRetrier {
  constructor(
    private readonly dependencies: RetrierDependencies,
    private readonly pane: Pane,
    private readonly fan: Fan,
    private readonly attempt: Attempt,
    private readonly limit: number,
  ) {}

  /** Returns true if the program has exited before it began a retry, which requires a new assessment. */
  onPaneChange(isIdle: boolean): boolean {
    const { pane, limit } = this;
    if (!pane.status.checkRetries)
      pane.apply({ type: 'check_retries', checkRetries: { limit, count: 0, decidedSerial: 0 } });
    // No check runs for a result whose program has cleared its status.
    if (!isIdle) this.publishResult();
    // The user's own prompt came first, so the queued output is outdated.
    if (pane.view.state === 'working' && pane.queued.some(({ from }) => from === RETRY_SENDER))
      void pane.driver.promptQueue.removeBySender(RETRY_SENDER);
    return !pane.isAlive && pane.status.checkRetries?.isRetried === true;
  }

  /** Stores the edits that made the attempt `suspect`, before the agent learns about them. */
  async recordSuspectEdits(assessment: Assessment, git: Git, changes: AttemptChanges): Promise<void> {
    const { dependencies, pane, fan, attempt } = this;
    if (assessment.verdict !== 'suspect' || !needsRetryDecision(pane.status)) return;
    const edits = [...(dependencies.records.get(fan, attempt.name).suspectEdits ?? [])];
    for (const flag of listSuspectFlags(assessment).slice(0, MAX_SUSPECT_EDITS))
      edits.push(...(await locateSuspectEdits(git, changes, flag)));
    const distinct = new Map(
      edits.map((edit) => [`${edit.path} ${edit.blob} ${edit.firstLine} ${edit.lineCount}`, edit]),
    );
    dependencies.records.update(fan, attempt.name, {
      suspectEdits: [...distinct.values()].slice(0, MAX_SUSPECT_EDITS),
    });
    await dependencies.records.save(fan);
  }

  /** Returns whether the agent gets another turn. */
  async retryIfFailed(assessment: Assessment): Promise<boolean> {
    const { pane, limit } = this;
    const { verdict, reason, trial } = assessment;
    const retryNumber = getNextRetryNumber(pane.status, verdict);
    if (retryNumber === undefined || !trial) return false;
    const feedback: CheckFeedback = {
      verdict,
      reason,
      command: trial.check.command,
      output: trial.attempt.output,
      suspectFlags: listSuspectFlags(assessment),
    };
    const readsLines = pane.isAlive && !pane.agent && !pane.spec.headless;
    const maxBytes = readsLines ? MAX_LINE_BYTES : MAX_PROMPT_BYTES;
    const text = buildRetryPrompt(feedback, { retryNumber, limit, maxBytes });
    const checkRetries = { limit, count: retryNumber, decidedSerial: pane.status.serial, isRetried: true };
    if (!pane.isAlive) {
      return this.restartCommand(text, () => pane.apply({ type: 'check_retries', checkRetries })).catch((error) => {
        const message = `the retry did not start: ${FleetError.from(error).message}`;
        pane.apply({ type: 'alert', kind: 'undelivered', message });
        return false;
      });
    }
    pane.queued.push({ text, enter: true, from: RETRY_SENDER });
    pane.apply({ type: 'check_retries', checkRetries, expiresReports: readsLines });
    // A failed save is logged and retried.
    await pane.saver.saveNow().catch(() => {});
    pane.driver.promptQueue.deliverQueued();
    return true;
  }

  /** Lets the result of the last turn appear in the inbox. */
  publishResult(): void {
    const decision = decideAgainstRetry(this.pane.status);
    if (decision) this.pane.apply(decision);
  }

  /** Runs an agent that exits after each prompt again, with `feedback` after its original prompt. */
  private async restartCommand(feedback: string, onRestart: () => void): Promise<boolean> {
    const { dependencies, pane, fan, attempt } = this;
    const { spec, run } = pane;
    if (spec.program.type !== 'command' || spec.program.protocol) return false;
    const env = await getAttemptEnvironment(fan, attempt, await dependencies.getCheckEnvironment());
    const prompt = { text: `${fan.prompt}\n\n${feedback}`, raw: false };
    const resolved = resolveAgentProgram(attempt.agent, prompt, dependencies.settings, { cwd: spec.cwd, env });
    if (resolved.type !== 'command' || !resolved.command.some((argument) => argument.includes(feedback))) return false;
    const program = { ...spec.program, command: resolved.command };
    await pane.driver.promptQueue.removeBySender(RETRY_SENDER);
    await pane.files.writeSpec({ ...spec, program });
    spec.program = program;
    // The user may have resumed or killed the pane in the meantime.
    if (pane.run !== run || !needsRetryDecision(pane.status)) return false;
    onRestart();
    await dependencies.panes.resume(pane, env);
    return true;
  }
}
