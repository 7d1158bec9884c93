import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { appendFileSync, readdirSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { open, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ConversationEvent, TranscriptEvent } from '#protocol/conversation';
import { tryParseJson } from '../system/small-file.ts';
import { tryCall } from '../system/try-call.ts';

/** A pane keeps about 64 MiB of events. The oldest segment is deleted. */
const DEFAULT_LIMITS = { segmentBytes: 4 * 1024 * 1024, segmentCount: 16 };
/** Messages are never truncated, but a tool may print or write a file of any size. */
const MAX_TOOL_TEXT_LENGTH = 64 * 1024;
const READ_BYTES = 256 * 1024;
/** 52 bits, so that a key is exact as a number. */
const KEY_LENGTH = 13;
const NO_KEY = '0'.repeat(KEY_LENGTH);
const NEWLINE = 0x0a;
const SEGMENT_NAME = /^events-(\d+)$/;

interface Segment {
  /** The `sequence` of its first event. */
  first: number;
  byteCount: number;
  eventCount: number;
  keys: Set<number>;
}

/** The read position of one reader. `offset` is in the segment that starts at `segment`. */
export interface EventCursor {
  after: number;
  segment?: number;
  offset?: number;
}

function computeKey(event: ConversationEvent, origin: string | undefined): string {
  const id = 'id' in event ? event.id : undefined;
  const identity = id === undefined ? origin : `${event.type} ${'status' in event ? event.status : ''} ${id}`;
  return identity === undefined ? NO_KEY : createHash('sha256').update(identity).digest('hex').slice(0, KEY_LENGTH);
}

function toTranscriptEvent(event: ConversationEvent, sequence: number): TranscriptEvent {
  const header = { sequence, time: new Date().toISOString() };
  if (event.type !== 'tool_call') return { ...header, ...event, text: ('text' in event && event.text) || '' };
  const truncateText = (_: string, value: unknown): unknown =>
    typeof value === 'string' && value.length > MAX_TOOL_TEXT_LENGTH
      ? `${value.slice(0, MAX_TOOL_TEXT_LENGTH)}… (${value.length - MAX_TOOL_TEXT_LENGTH} more characters)`
      : value;
  const call = JSON.parse(JSON.stringify(event, truncateText)) as typeof event;
  return { ...header, ...call, text: call.subject ? `${call.name}: ${call.subject}` : call.name };
}

/**
 * The numbered conversation events of one pane, in segment files. Each line is a deduplication key and the event as
 * JSON. Writes are synchronous, so an event is stored before its source is acknowledged or its read position is saved.
 */
export class EventLog extends EventEmitter<{ appended: [] }> {
  /** Loaded by the first append, so that neither a reader nor an ended pane pays for the keys. */
  private segments: Segment[] | undefined;

  constructor(
    private readonly directory: string,
    private readonly limits = DEFAULT_LIMITS,
  ) {
    super();
    this.setMaxListeners(0);
  }

  /** Returns false if the event is stored already. An event is identified by its id, or else by `origin`. */
  append(event: ConversationEvent, origin?: string): boolean {
    const segments = (this.segments ??= this.listSegmentStarts().map((first) => this.loadSegment(first)));
    const key = computeKey(event, origin);
    const keyNumber = parseInt(key, 16);
    if (key !== NO_KEY && segments.some(({ keys }) => keys.has(keyNumber))) return false;

    let segment = segments.at(-1);
    const sequence = segment ? segment.first + segment.eventCount : 1;
    if (!segment || segment.byteCount >= this.limits.segmentBytes)
      segments.push((segment = { first: sequence, byteCount: 0, eventCount: 0, keys: new Set() }));
    const json = JSON.stringify(toTranscriptEvent(event, sequence));
    const line = Buffer.from(`${key}${json}\n`);
    try {
      // Written first: after a crash between the two writes, the source delivers the event again.
      if (event.type === 'agent_message' && event.text) this.writeLastMessage(json);
      appendFileSync(this.getSegmentPath(segment.first), line, { mode: 0o600 });
    } catch (error) {
      // Loading the segments again removes a partial line.
      this.segments = undefined;
      throw error;
    }
    segment.byteCount += line.length;
    segment.eventCount++;
    segment.keys.add(keyNumber);
    for (const { first } of segments.splice(0, Math.max(0, segments.length - this.limits.segmentCount)))
      rmSync(this.getSegmentPath(first), { force: true });
    this.emit('appended');
    return true;
  }

  /** Returns the last `agent_message`, without reading the log. */
  readLastMessage(): TranscriptEvent | undefined {
    const json = tryCall(() => readFileSync(join(this.directory, 'last-message'), 'utf8'));
    return tryParseJson(json ?? '') as TranscriptEvent | undefined;
  }

  /** Returns a cursor before the last two segments, which hold at least the newest `segmentBytes` of the log. */
  createRecentCursor(): EventCursor {
    return { after: (this.listSegmentStarts().at(-2) ?? 1) - 1 };
  }

  /** Returns a cursor before the last `eventCount` events, and the last `sequence`. It parses no event. */
  async createTailCursor(eventCount: number): Promise<{ cursor: EventCursor; last: number }> {
    const segment = this.listSegmentStarts().at(-1);
    if (segment === undefined) return { cursor: { after: 0 }, last: 0 };
    const bytes = await readFile(this.getSegmentPath(segment));
    const lineOffsets = [0];
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, end + 1)) lineOffsets.push(end + 1);
    const last = segment + lineOffsets.length - 2;
    const after = Math.max(0, last - eventCount);
    const offset = lineOffsets[after + 1 - segment];
    return { cursor: offset === undefined ? { after } : { after, segment, offset }, last };
  }

  /** Returns the next events and advances `cursor`. The list is empty at the end of the log. */
  async readNext(cursor: EventCursor): Promise<TranscriptEvent[]> {
    for (;;) {
      // Listed before the read, so that a segment with a successor is complete when it is read.
      const starts = this.listSegmentStarts();
      if (cursor.segment === undefined || !starts.includes(cursor.segment)) {
        cursor.segment = starts.findLast((first) => first <= cursor.after + 1) ?? starts[0];
        cursor.offset = 0;
      }
      const { segment, offset = 0 } = cursor;
      if (segment === undefined) return [];
      const bytes = await this.readLines(segment, offset);
      cursor.offset = offset + bytes.length;
      const events = bytes
        .toString()
        .split('\n')
        .flatMap((line) => (tryParseJson(line.slice(KEY_LENGTH)) as TranscriptEvent | undefined) ?? [])
        .filter(({ sequence }) => sequence > cursor.after);
      cursor.after = events.at(-1)?.sequence ?? cursor.after;
      if (events.length > 0) return events;
      if (bytes.length > 0) continue;
      const next = starts.find((first) => first > segment);
      if (next === undefined) return [];
      [cursor.segment, cursor.offset] = [next, 0];
    }
  }

  /** Returns about `READ_BYTES` of complete lines, or one longer line. */
  private async readLines(segment: number, position: number): Promise<Buffer> {
    // The segment may have been deleted since it was listed.
    const file = await open(this.getSegmentPath(segment)).catch(() => undefined);
    if (!file) return Buffer.alloc(0);
    try {
      for (let length = READ_BYTES; ; length *= 4) {
        const { buffer, bytesRead } = await file.read({ buffer: Buffer.allocUnsafe(length), position });
        const end = buffer.subarray(0, bytesRead).lastIndexOf(NEWLINE) + 1;
        if (end > 0 || bytesRead < length) return buffer.subarray(0, end);
      }
    } finally {
      await file.close();
    }
  }

  private loadSegment(first: number): Segment {
    const path = this.getSegmentPath(first);
    const bytes = readFileSync(path);
    const segment: Segment = { first, byteCount: 0, eventCount: 0, keys: new Set() };
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, end + 1)) {
      segment.keys.add(parseInt(bytes.toString('latin1', segment.byteCount, segment.byteCount + KEY_LENGTH), 16));
      segment.byteCount = end + 1;
      segment.eventCount++;
    }
    if (segment.byteCount < bytes.length) truncateSync(path, segment.byteCount);
    return segment;
  }

  private writeLastMessage(json: string): void {
    const path = join(this.directory, 'last-message');
    writeFileSync(`${path}.new`, json, { mode: 0o600 });
    renameSync(`${path}.new`, path);
  }

  private listSegmentStarts(): number[] {
    const names = tryCall(() => readdirSync(this.directory)) ?? [];
    return names
      .flatMap((name) => SEGMENT_NAME.exec(name)?.[1] ?? [])
      .map(Number)
      .sort((a, b) => a - b);
  }

  private getSegmentPath(first: number): string {
    return join(this.directory, `events-${first}`);
  }
}
