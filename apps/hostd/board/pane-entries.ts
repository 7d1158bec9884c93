import { basename } from 'node:path';
import { applyProgressChange } from '#arbiter/board/progress';
import { listClaimedTasks } from '#arbiter/board/tasks';
import { removeCompletionRequest } from '#arbiter/board/unfinished-work';
import { getFinalVerdict, isRetryPending } from '#arbiter/check-retries';
import { MAX_TITLE_LENGTH } from '#protocol/board-limits';
import type { PaneRow, Progress } from '#protocol/board-rows';
import type { TaskChange } from '#protocol/methods/board';
import { truncateToBytes, formatTruncatedList } from '#protocol/text';
import type { Pane } from '../panes/pane.ts';
import type { Program } from '../storage/pane-spec.ts';
import type { BoardState } from './board-state.ts';
import type { PaneMetadata } from './board-store.ts';
import { describeFailure, type FailureSummaryDependencies } from './failure-summary.ts';
import type { NameResolver } from './name-resolver.ts';

/** A program can toggle its blocked state thousands of times per second. */
const STATUS_THROTTLE_MS = 250;

export function truncateTitle(text: string): string {
  return text.length <= MAX_TITLE_LENGTH ? text : `${truncateToBytes(text, MAX_TITLE_LENGTH - 1)}…`;
}

/** Arguments may contain secrets, so the title has only the program name and a subcommand such as `test`. */
export function formatPaneTitle(program: Program): string {
  if (program.type === 'built-in' || program.prompt !== undefined)
    return truncateTitle(removeCompletionRequest(program.prompt ?? ''));
  const [path = '', first = ''] = program.command;
  return truncateTitle(/^[a-z]{2,12}$/.test(first) ? `${basename(path)} ${first}` : basename(path));
}

/** An agent that keeps running after its turn does nothing until it gets a prompt. */
function getIdleAgentReason({ spec, status, view }: Pane): string | undefined {
  if (spec.program.agent === undefined || !view.alive || isRetryPending(status)) return undefined;
  if (status.usageLimit) return 'its agent has reached a usage limit';
  if (view.state === 'error') return 'waiting for the user: its turn ended with an error';
  const hasTurnEnded = (view.state === 'done' || view.state === 'idle') && view.verdict !== 'checking';
  return hasTurnEnded ? 'waiting for the user: its turn has ended' : undefined;
}

/** The text of a pane's question is pane output, and must not appear on the board. */
function getPaneWaitReason(pane: Pane): string | undefined {
  const { spec, view } = pane;
  if (view.state === 'blocked') return `waiting for the user${view.kind ? ` (${view.kind})` : ''}`;
  if (view.prelude === null) return getIdleAgentReason(pane);
  if (view.prelude !== 'waiting') return undefined;
  if (view.message !== 'starting') return view.message ?? undefined;
  return spec.locks?.length ? `waiting for a lock: ${formatTruncatedList(spec.locks)}` : undefined;
}

/** Describes how the pane's process exited, without quoting any pane output. */
export function describePaneExit({ status: { ending, wasReached, current } }: Pane): string {
  if (ending?.how === 'killed') return 'was killed';
  if (ending?.how === 'disconnected') return 'was lost in a reboot or with the keeper';
  return !wasReached && current.message?.startsWith('did not start: ') ? current.message : (ending?.message ?? '');
}

export const hasFailed = ({ status: { ending } }: Pane): boolean =>
  ending !== undefined && (ending.how === 'disconnected' || (ending.how === 'exited' && ending.code !== 0));

/** Maintains one board row for each local pane. */
export class PaneEntries {
  private readonly nameById = new Map<string, string>();
  private readonly dirtyPaneIds = new Set<string>();
  /** Keyed by run. `text` is undefined while the summary is being computed. */
  private readonly exits = new WeakMap<object, { text?: string }>();

  constructor(
    private readonly state: BoardState,
    private readonly names: NameResolver,
    private readonly dependencies: FailureSummaryDependencies,
  ) {}

  getMetadata({ spec, run }: Pane): PaneMetadata {
    const metadata = this.state.store.note.get(spec.id);
    return metadata && metadata.run === run?.pid
      ? metadata
      : { type: 'note', id: spec.id, run: run?.pid ?? 0, claimedOn: [] };
  }

  updateMetadata(pane: Pane, change: Partial<PaneMetadata>): void {
    this.state.store.commit({ put: [{ ...this.getMetadata(pane), ...change }] });
    this.refresh(pane.spec.id);
  }

  /** Applies `change` to the pane's own row, which acts as a task. */
  applyTaskChange(pane: Pane, change: TaskChange): void {
    const metadata = this.getMetadata(pane);
    const heartbeat = metadata.heartbeat ?? this.getInitialHeartbeat(pane);
    this.updateMetadata(pane, applyProgressChange({ ...metadata, heartbeat }, change, Date.now()));
  }

  /** Resolves the pane's `--after` values, once per run. */
  async resolveDependencies(pane: Pane): Promise<void> {
    const { after: texts = [], name, startedFrom: from } = pane.spec;
    if (texts.length === 0 || pane.status.wasReached || this.getMetadata(pane).after) return;
    const after = await this.names.resolveDependencies(texts, { name, type: 'pane', from });
    if (!this.getMetadata(pane).after) this.updateMetadata(pane, { after });
  }

  /** A pane's creation, exit or removal updates its row immediately. Other changes are throttled. */
  onChange(id: string): void {
    const pane = this.dependencies.panes.get(id);
    const row = this.findRow(id);
    // The start condition repeats this call and reports any error.
    if (pane?.isAlive && row?.run !== pane.run?.pid) this.resolveDependencies(pane).catch(() => {});
    if (!pane?.isAlive || row?.run !== pane.run?.pid || row?.pid !== pane.view.pid) return this.refresh(id);
    if (row?.finalVerdict !== getFinalVerdict(pane.status)) return this.refresh(id);
    const needsFirstHeartbeat = pane.spec.heartbeatMs !== undefined && !row?.heartbeat;
    if (getPaneWaitReason(pane) === row?.waitsFor && !needsFirstHeartbeat) return;
    this.dirtyPaneIds.add(id);
    this.state.scheduleReconcile(pane.status.prelude || needsFirstHeartbeat ? 0 : STATUS_THROTTLE_MS);
  }

  reconcile(): void {
    const { store } = this.state;
    for (const id of this.dirtyPaneIds) this.refresh(id);
    this.dirtyPaneIds.clear();
    store.commit({ drop: [...store.note.values()].filter(({ id }) => !this.dependencies.panes.get(id)) });
  }

  refresh(id: string): void {
    const { store } = this.state;
    const pane = this.dependencies.panes.get(id);
    const previousRow = this.findRow(id);
    if (pane) {
      const row = this.buildRow(pane, previousRow);
      if (JSON.stringify(row) === JSON.stringify(previousRow)) return;
      this.nameById.set(id, row.id);
      store.shard.put(row);
    } else {
      this.nameById.delete(id);
      if (previousRow) store.shard.drop(previousRow);
    }
    this.state.notifyChange();
  }

  private findRow(id: string): PaneRow | undefined {
    const row = this.state.store.shard.pane.get(this.nameById.get(id) ?? '');
    return row?.paneId === id ? row : undefined;
  }

  /** Heartbeats are required only after the program has started. */
  private getInitialHeartbeat({ spec, status }: Pane, previousRow?: PaneRow): Progress['heartbeat'] {
    if (spec.heartbeatMs === undefined || status.prelude) return undefined;
    return previousRow?.heartbeat ?? { intervalMs: spec.heartbeatMs, last: Date.now() };
  }

  /** Returns undefined briefly after an exit, while the failure summary is being computed. */
  private getExitSummary(pane: Pane, metadata: PaneMetadata): string | undefined {
    if (pane.isAlive || metadata.exit !== undefined) return metadata.exit;
    const mayHaveClaims =
      metadata.claimedOn.length > 0 || listClaimedTasks(this.state.shards.own, this.state.createActor(pane)).length > 0;
    return hasFailed(pane) || mayHaveClaims ? this.getFailureSummary(pane) : describePaneExit(pane);
  }

  /** Returns the summary of the pane's exit. The first call starts computing it and returns undefined. */
  private getFailureSummary(pane: Pane): string | undefined {
    const { state } = this;
    const { run } = pane;
    const cached = this.exits.get(run ?? pane);
    if (cached) return cached.text;
    const exit: { text?: string } = {};
    this.exits.set(run ?? pane, exit);
    void describeFailure(this.dependencies, state.shards, state.createActor(pane), describePaneExit(pane)).then(
      (summary) => {
        exit.text = summary;
        if (pane.run !== run || this.dependencies.panes.get(pane.spec.id) !== pane) return;
        state.tryUpdate(() => this.updateMetadata(pane, { exit: summary }));
        // Updates the in-memory row even if the write failed on a full disk.
        this.refresh(pane.spec.id);
      },
    );
    return undefined;
  }

  private buildRow(pane: Pane, previousRow: PaneRow | undefined): PaneRow {
    const { spec, status, view } = pane;
    const metadata = this.getMetadata(pane);
    // A retry may start the program again, so its dependents must not start yet.
    const exit = isRetryPending(status) ? undefined : this.getExitSummary(pane, metadata);
    const outcome = hasFailed(pane) ? 'died' : status.ending?.how === 'killed' ? 'killed' : 'done';
    const ended = exit === undefined ? undefined : ({ outcome, at: view.since, reason: exit } as const);
    return {
      type: 'pane',
      id: spec.name,
      paneId: spec.id,
      run: metadata.run,
      pid: view.pid,
      title: formatPaneTitle(spec.program),
      agent: spec.program.agent,
      fan: spec.fan,
      after: metadata.after ?? [],
      waitsFor: getPaneWaitReason(pane),
      block: metadata.block,
      heartbeat:
        metadata.heartbeat ??
        this.getInitialHeartbeat(pane, previousRow?.run === metadata.run ? previousRow : undefined),
      silence: pane.isAlive ? metadata.silence : undefined,
      end: metadata.end ?? ended,
      exit,
      finalVerdict: getFinalVerdict(status),
      isSeen: (!pane.isAlive && view.items.length === 0) || undefined,
    };
  }
}
