import { statSync } from 'node:fs';
import type { AgentEvent } from '#protocol/conversation';
import type { PaneStatus } from '#arbiter/pane-status';
import type { AgentAdapter } from '../agents/agent.ts';
import type { AdapterHost, AgentChannel, AgentConnection } from '../agents/channel.ts';
import { tryCall } from '../system/try-call.ts';
import { type TranscriptRecord, TranscriptTail } from './transcript-tail.ts';
import type { MonitoredPane } from './monitored-pane.ts';

/** A transcript search reads directories, so the interval doubles after each search. */
const FIRST_SEARCH_MS = 100;
const BETWEEN_TURNS_SEARCH_MS = 250;
const MAX_AUTO_RETRY_MS = 3200;
const MAX_SEARCH_MS = 60_000;
/** For file systems that report no changes, the transcript is also read this long after output. */
const READ_AFTER_OUTPUT_MS = 500;
/** Each tail uses a file watch. The oldest is closed. */
const MAX_EXTRA_TAILS = 64;

/** Collects an agent's tool and turn events from its hooks and its transcript. */
export class AgentEventMonitor {
  private adapter: AgentAdapter | undefined;
  private tail: TranscriptTail | undefined;
  private readonly extraTails = new Map<string, TranscriptTail>();
  private finalRead: Promise<unknown> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private searchMs = FIRST_SEARCH_MS;
  private searchedAt = 0;
  private isSearchDue = false;
  private isSearching = false;
  private lastState: PaneStatus['current']['state'] | undefined;

  constructor(private readonly pane: MonitoredPane) {}

  get channel(): AgentChannel | undefined {
    return this.ensureAdapter()?.channel;
  }

  onConnection(connection: AgentConnection): void {
    const adapter = this.ensureAdapter();
    if (adapter?.onConnection) adapter.onConnection(connection);
    else connection.close();
  }

  /** `origin` is set for an event from a connection, and not for one from `fleet hook`. */
  onHook(event: unknown, origin?: string): void {
    const adapter = this.ensureAdapter();
    const events = origin === undefined ? adapter?.onHook?.(event) : adapter?.onChannelEvent?.(event);
    this.pane.emitEvents(events ?? [], origin);
    // The hook may have identified the transcript or, between turns, reported a `/resume`.
    if (!this.tail || this.lastState !== 'working') void this.searchTranscript();
  }

  onOutput(): void {
    if (!this.ensureAdapter()?.findTranscript) return;
    const delayMs = this.searchesAfterAllOutput ? BETWEEN_TURNS_SEARCH_MS : READ_AFTER_OUTPUT_MS;
    this.schedulePoll(Math.min(delayMs, this.searchMs));
  }

  onStatus(): void {
    if (!this.pane.isAlive) return this.finishRun();
    this.adapter?.onStatus?.(this.pane.status);
    const { state } = this.pane.status.current;
    if (state === this.lastState) return;
    this.lastState = state;
    // A new turn may be in a new conversation.
    this.searchMs = FIRST_SEARCH_MS;
    void this.searchTranscript();
  }

  /** Resolves once everything that the agent has written to its transcript files has been emitted. */
  async readPendingRecords(): Promise<void> {
    await Promise.all([this.finalRead, ...this.listTails().map((tail) => tail.readNewRecords())]);
  }

  dispose(): void {
    for (const tail of this.listTails()) tail.close();
    this.releaseAdapter();
  }

  private listTails(): TranscriptTail[] {
    return [this.tail ?? [], [...this.extraTails.values()]].flat();
  }

  /** An agent writes its last records, such as its cost, while it exits. */
  private finishRun(): void {
    const finalReads = this.listTails().map((tail) => tail.readNewRecords().then(() => tail.close()));
    if (finalReads.length > 0) this.finalRead = Promise.all(finalReads);
    this.releaseAdapter();
  }

  private releaseAdapter(): void {
    clearTimeout(this.timer);
    this.extraTails.clear();
    const { adapter } = this;
    [this.adapter, this.tail, this.timer, this.lastState] = [undefined, undefined, undefined, undefined];
    adapter?.dispose?.();
  }

  /** A command such as `/clear` changes the conversation without a turn. */
  private get searchesAfterAllOutput(): boolean {
    return this.adapter?.needsRunningProcess === true && this.lastState !== 'working';
  }

  private schedulePoll(delayMs: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      void this.readPendingRecords();
      // A new conversation's file appears only some time into its first turn.
      const hasIntervalElapsed = delayMs >= this.searchMs || performance.now() - this.searchedAt >= this.searchMs;
      if (this.searchesAfterAllOutput || hasIntervalElapsed) void this.searchTranscript();
    }, delayMs);
  }

  private ensureAdapter(): AgentAdapter | undefined {
    const { spec, agent, status, isAlive } = this.pane;
    const { program, cwd, worktree, conversation, createdAt } = spec;
    if (this.adapter || !isAlive || spec.headless || program.type !== 'built-in') return this.adapter;
    const context = { cwd, worktree, conversation, env: program.homes, evidence: this.pane.getConversationEvidence() };
    const host: AdapterHost = {
      getStatus: () => this.pane.status,
      getPid: () => this.pane.run?.pid,
      emit: (events, origin) => this.pane.emitEvents(events, origin),
      setPluginPid: (pid) => this.pane.apply({ type: 'plugin_connected', pid }),
      tailFile: (path, parseRecord) => this.tailExtraFile(path, parseRecord),
    };
    this.adapter = agent?.createAdapter?.(context, createdAt, program.prompt, host);
    if (status.transcript) this.tailTranscript(status.transcript.path, status.transcript.offset);
    return this.adapter;
  }

  private async searchTranscript(): Promise<void> {
    const adapter = this.ensureAdapter();
    this.isSearchDue = this.isSearching;
    const { status, run } = this.pane;
    // An agent that is still starting has no conversation, and the search could find only another pane's.
    const isStarting = status.current.state === 'unknown' && !status.transcript;
    if (this.isSearching || isStarting || !adapter?.findTranscript) return;
    this.isSearching = true;
    this.searchedAt = performance.now();
    const path = await adapter.findTranscript(this.pane.getConversationEvidence(), run?.pid).catch(() => undefined);
    this.isSearching = false;
    this.searchMs = Math.min(2 * this.searchMs, MAX_SEARCH_MS);
    if (adapter !== this.adapter) return;
    const isEmpty = path === null;
    if (path !== undefined && isEmpty !== (this.pane.status.isConversationEmpty ?? false))
      this.pane.emitEvents([{ type: 'conversation', isEmpty }]);
    if (path && path !== this.tail?.path) this.tailTranscript(path, 0);
    else void this.tail?.readNewRecords();
    if (this.isSearchDue) void this.searchTranscript();
    // The file may appear just after the agent's last output.
    else if (!this.tail && this.searchMs <= MAX_AUTO_RETRY_MS) this.schedulePoll(this.searchMs);
  }

  private tailTranscript(path: string, from: number): void {
    this.tail?.close();
    const { adapter } = this;
    const emitRecords = this.createRecordEmitter(path, (record) => adapter?.onTranscript?.(record) ?? []);
    this.tail = new TranscriptTail(path, from, (records, offset) => {
      emitRecords(records);
      this.pane.apply({ type: 'agent_events', events: [], transcript: { path, offset } });
    });
  }

  private tailExtraFile(path: string, parseRecord: (record: unknown) => AgentEvent[]): void {
    if (this.extraTails.has(path) || !this.pane.isAlive) return;
    this.extraTails.set(path, new TranscriptTail(path, 0, this.createRecordEmitter(path, parseRecord)));
    const [oldest] = this.extraTails.values();
    if (this.extraTails.size <= MAX_EXTRA_TAILS || !oldest) return;
    oldest.close();
    this.extraTails.delete(oldest.path);
  }

  /** Another pane may have had the conversation before, and so may have written what `path` contains now. */
  private createRecordEmitter(
    path: string,
    parseRecord: (record: unknown) => AgentEvent[],
  ): (records: TranscriptRecord[]) => void {
    const historyBytes = tryCall(() => statSync(path).size) ?? 0;
    return (records) => {
      for (const { record, offset } of records) {
        const events = parseRecord(record).map((event) =>
          event.type === 'usage' && offset < historyBytes ? { ...event, is_history: true } : event,
        );
        if (events.length > 0) this.pane.emitEvents(events, `${path} ${offset}`);
      }
    };
  }
}
