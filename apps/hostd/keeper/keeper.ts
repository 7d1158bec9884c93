import type { Duplex } from 'node:stream';
import type { RunOwner } from './event-log.ts';
import {
  type FromKeeperMessage,
  KEEPER_CAPABILITIES,
  KEEPER_PROTOCOL,
  type SpawnRequest,
  type ToKeeperMessage,
  getEventCost,
  writeMessage,
} from './messages.ts';
import { Pipes } from './pipes.ts';
import { Pty } from './pty.ts';

/** Owns the PTYs and pipes, and serves them to each successive daemon. */
export class Keeper {
  private readonly programs = new Map<number, Pty | Pipes>();
  /** The programs with unsent events, in round-robin order. */
  private readonly pendingPrograms = new Set<Pty | Pipes>();
  private channel: Duplex | undefined;

  private readonly owner: RunOwner = {
    hasDaemon: () => this.channel !== undefined,
    onCongestion: (run, congested) => this.send({ type: 'congested', run, congested }),
    onEvent: (run) => {
      const program = this.programs.get(run);
      if (!program) return;
      this.pendingPrograms.add(program);
      this.sendEvents();
      program.applyBackpressure();
    },
    onReaped: () => this.onReaped(),
  };

  constructor(private readonly onReaped: () => void) {}

  get isEmpty(): boolean {
    return this.programs.size === 0;
  }

  isRunningProgram(pid: number): boolean {
    return [...this.programs.values()].some((program) => program.pid === pid && program.phase === 'running');
  }

  connect(channel: Duplex): void {
    this.channel = channel.on('drain', () => this.sendEvents());
    this.send({
      type: 'hello',
      protocol: KEEPER_PROTOCOL,
      pid: process.pid,
      runs: this.programs.size,
      capabilities: KEEPER_CAPABILITIES,
    });
    for (const program of this.programs.values()) {
      const { run, pid, note, log } = program;
      this.send({ type: 'holding', run, pid, note, seq: log.lastSeq, held: log.length, ...program.size });
      if (program instanceof Pty && program.input.isCongested) this.send({ type: 'congested', run, congested: true });
      log.rewind();
      this.pendingPrograms.add(program);
    }
    this.sendEvents();
  }

  disconnect(): void {
    this.channel = undefined;
    for (const program of this.programs.values()) program.applyBackpressure();
  }

  handleMessage(message: ToKeeperMessage & { run: number }, bytes: Buffer): void {
    const program = this.programs.get(message.run);
    switch (message.type) {
      case 'spawn':
        return this.spawn(message);
      case 'input':
        return program instanceof Pty ? program.input.write(bytes) : undefined;
      case 'command':
        return program instanceof Pipes ? program.recordCommand(bytes) : undefined;
      case 'note':
        if (program) program.note = message.note;
        return;
      case 'reply':
        return program?.writeReply(message.seq, bytes);
      case 'resize':
        return program?.resize(message.cols, message.rows);
      case 'credit':
        if (!program) return;
        program.log.credit += message.bytes;
        this.pendingPrograms.add(program);
        return this.sendEvents();
      case 'stored':
        program?.log.discardThrough(message.seq);
        if (program?.phase === 'exited' && program.log.length === 0) this.programs.delete(program.run);
        return program?.applyBackpressure();
      default:
        // Ignore unknown message types from a newer daemon.
        return;
    }
  }

  private spawn(request: SpawnRequest): void {
    const { run, pipes } = request;
    try {
      const program = pipes ? new Pipes(request, this.owner) : new Pty(request, this.owner);
      this.programs.set(run, program);
      this.send({ type: 'spawned', run, pid: program.pid });
      if (pipes) this.handleMessage({ type: 'command', run }, Buffer.from(pipes.firstCommand));
    } catch (error) {
      this.send({ type: 'failed', run, message: (error as Error).message });
    }
  }

  private send(message: FromKeeperMessage): void {
    if (this.channel) writeMessage(this.channel, message);
  }

  /** Sends one event per pane, round-robin, so that an echo never waits behind another pane's burst. */
  private sendEvents(): void {
    for (const program of this.pendingPrograms) {
      if (!this.channel || this.channel.writableNeedDrain) return;
      this.pendingPrograms.delete(program);
      const entry = program.log.credit > 0 && program.log.dequeueUnsent();
      if (!entry) continue;
      program.log.credit -= getEventCost(entry.bytes);
      writeMessage(this.channel, entry.event, entry.bytes);
      this.pendingPrograms.add(program);
      program.applyBackpressure();
    }
  }
}
