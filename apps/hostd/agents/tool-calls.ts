import type { AgentEvent, AgentEventOf } from '#protocol/conversation';

/** Duplicate reports of a call arrive close together, so only recent calls are tracked. */
const MAX_TRACKED_CALLS = 256;

const SUBJECT_FIELDS = ['command', 'cmd', 'file_path', 'path', 'url', 'pattern'];

/** Creates the event for a model response. It has no percentage if `window` is unknown. */
export function createUsageEvent(tokens: number, window: number | null | undefined): AgentEvent {
  return window
    ? { type: 'context', percent: Math.min(100, Math.round((100 * tokens) / window)) }
    : { type: 'context' };
}

/** Returns the command or the file path among a tool's arguments. */
export function findToolSubject(input: unknown): string | undefined {
  const fields = Object(input) as Record<string, unknown>;
  return SUBJECT_FIELDS.map((name) => fields[name]).find((value) => typeof value === 'string');
}

type ToolCall = AgentEventOf<'tool_call'>;

/** Emits one start and one end for each call, in that order, even if an agent reports it twice or late. */
export class ToolCalls {
  private readonly calls = new Map<string, Pick<ToolCall, 'name' | 'subject'> | 'ended'>();

  start(
    id: string,
    name: string,
    subject: string | undefined,
    details?: Pick<ToolCall, 'input' | 'diffs'>,
  ): AgentEvent[] {
    if (this.calls.has(id)) return [];
    this.calls.set(id, { name, subject });
    if (this.calls.size > MAX_TRACKED_CALLS) this.calls.delete(this.calls.keys().next().value!);
    return [{ type: 'tool_call', id, status: 'in_progress', name, subject, ...details }];
  }

  end(id: string, hasFailed: boolean, details?: Partial<Pick<ToolCall, 'status' | 'output' | 'diffs'>>): AgentEvent[] {
    const call = this.calls.get(id);
    if (call === undefined || call === 'ended') return [];
    this.calls.set(id, 'ended');
    return [{ type: 'tool_call', id, status: hasFailed ? 'failed' : 'completed', ...call, ...details }];
  }
}
