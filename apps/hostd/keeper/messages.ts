import type { Duplex } from 'node:stream';
import { addLengthPrefix, FrameSplitter } from '#protocol/framing';

// A keeper outlives upgrades, so newer daemons must remain compatible with this protocol. Add fields and types; change
// none. Each frame is a line of JSON followed by raw bytes. The channel is a socket pair, which no other process can
// open.

export const KEEPER_PROTOCOL = 1;
export const KEEPER_CHANNEL_FD = 3;
/**
 * The descriptors on which a program with `pipes` gets its protocol. It moves them to 0 and 1 just before it executes
 * the agent, so that bubblewrap and the setup command neither use them nor keep them open.
 */
export const PROTOCOL_INPUT_FD = 4;
export const PROTOCOL_OUTPUT_FD = 5;

/**
 * The features that this keeper announces in `hello`. A keeper ignores unknown message types and fields, so each new
 * feature needs a name here, which the daemon checks before it uses the feature.
 */
export const KEEPER_CAPABILITIES = ['pty', 'pipes'] as const;
export type KeeperCapability = (typeof KEEPER_CAPABILITIES)[number];
/** The features of a keeper whose `hello` has no `capabilities`, as in release 0.1.0. Never extend this list. */
export const IMPLICIT_CAPABILITIES: readonly KeeperCapability[] = ['pty'];

/** Enough for the largest argv and environment that a kernel accepts. */
const MAX_BODY_BYTES = 8 * 1024 * 1024;
const NEWLINE = 0x0a;
const NO_BYTES = Buffer.alloc(0);

/** The maximum bytes of one run's events that may be queued in the daemon. It bounds the latency of Ctrl-C. */
export const WINDOW_BYTES = 256 * 1024;

/**
 * The cost of an event against the window and the keeper's buffer limit: its bytes plus the approximate size of its
 * record.
 */
export const getEventCost = (bytes: { length: number }): number => bytes.length + 256;

export interface SpawnRequest {
  /** Identifies one run of one pane, and tags its processes. */
  run: number;
  command: string[];
  env: Record<string, string>;
  cwd: string;
  cols: number;
  rows: number;
  /** Opaque to the keeper, which returns it to each later daemon. */
  note: unknown;
  /** Runs the program without a terminal. `firstCommand` becomes the bytes of the run's first event. */
  pipes?: { firstCommand: string };
}

export type RunEvent =
  | { type: 'output' }
  | { type: 'resized'; cols: number; rows: number }
  | { type: 'exit'; code: number; signal: number }
  // Only a run with `pipes` has the following events.
  | { type: 'stderr' }
  | { type: 'command' }
  | { type: 'pipe_closed'; pipe: 'stdin' | 'stdout' };

/** Events of a run are numbered from 1, and retained until the daemon sends `stored` for them. */
export type NumberedEvent = RunEvent & { run: number; seq: number; at: number };

export interface EventWithBytes {
  event: NumberedEvent;
  bytes: Buffer;
}

export interface RunSnapshot {
  run: number;
  pid: number;
  /** `seq` is the newest event, and `held` the number of unstored events up to it. Those events follow this message. */
  seq: number;
  held: number;
  cols: number;
  rows: number;
  note: unknown;
}

/** Receives the messages of one run in the daemon. */
export interface RunListener {
  onEvent(event: NumberedEvent, bytes: Buffer): void;
  onCongestion(congested: boolean): void;
}

/** Returns the listener of a run that the keeper still has, and the last event that the daemon has stored. */
export type AdoptRun = (snapshot: RunSnapshot) => { listener: RunListener; seq: number };

export type FromKeeperMessage =
  | { type: 'hello'; protocol: number; pid: number; runs: number; capabilities?: readonly string[] }
  | ({ type: 'holding' } & RunSnapshot)
  | { type: 'spawned'; run: number; pid: number }
  | { type: 'failed'; run: number; message: string }
  /** While set, the program is not reading its input. */
  | { type: 'congested'; run: number; congested: boolean }
  | NumberedEvent;

export type ToKeeperMessage =
  | ({ type: 'spawn' } & SpawnRequest)
  | { type: 'input'; run: number }
  | { type: 'note'; run: number; note: unknown }
  /** For a run with `pipes`: its bytes return as a `command` event, which a later daemon can replay. */
  | { type: 'command'; run: number }
  /** The input that event `seq` causes, such as query responses. Written once, even if several daemons replay the event. */
  | { type: 'reply'; run: number; seq: number }
  | { type: 'resize'; run: number; cols: number; rows: number }
  /** Returns `bytes` of the run's flow-control window to the keeper. */
  | { type: 'credit'; run: number; bytes: number }
  | { type: 'stored'; run: number; seq: number }
  /** The command that starts the next daemon. */
  | { type: 'successor'; command: string[] }
  /** The keeper's lock file has been deleted. */
  | { type: 'relock' }
  /** The keeper exits after this daemon, and starts no other. */
  | { type: 'stop' };

export function writeMessage(
  channel: Duplex,
  message: FromKeeperMessage | ToKeeperMessage,
  bytes: Buffer = NO_BYTES,
): void {
  channel.write(addLengthPrefix(Buffer.from(`${JSON.stringify(message)}\n`), bytes));
}

/** Returns the handler for the channel's data chunks. */
export function createMessageReader<Message>(
  handle: (message: Message, bytes: Buffer) => void,
): (chunk: Buffer) => void {
  const splitter = new FrameSplitter(MAX_BODY_BYTES);
  return (chunk) => {
    for (const body of splitter.split(chunk)) {
      const newline = body.indexOf(NEWLINE);
      handle(JSON.parse(body.toString('utf8', 0, newline)) as Message, body.subarray(newline + 1));
    }
  };
}
