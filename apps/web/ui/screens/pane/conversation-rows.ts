import type { AgentEventOf, ConversationEvent, TranscriptEvent } from '#protocol/conversation';

export type ToolCall = AgentEventOf<'tool_call'>;
export type NoteType = 'compaction' | 'retry' | 'error' | 'usage_limit' | 'cancelled';
type MessageRole = 'user' | 'agent' | 'reasoning';

/** `key` is the `sequence` of the row's first event. */
export type Row = { key: number } & (
  | { type: 'message'; role: MessageRole; text: string; isStreaming: boolean }
  | { type: 'tool'; call: ToolCall }
  | { type: 'request'; text: string; outcome?: AgentEventOf<'request_resolved'>['outcome']; answer?: string }
  | { type: 'note'; note: NoteType; text: string }
);

const MESSAGE_ROLES = {
  user_message: 'user',
  agent_message: 'agent',
  agent_message_chunk: 'agent',
  reasoning: 'reasoning',
  agent_thought_chunk: 'reasoning',
} as const;

/** Folds events into rows. A changed row is a new object, and an event of an unknown type is ignored. */
export class RowBuilder {
  readonly rows: Row[] = [];
  /** The indexes of the rows that a later event can change, by role or type, and id. */
  private readonly openIndexes = new Map<string, number>();

  addEvent(stored: TranscriptEvent): void {
    const event = stored as unknown as ConversationEvent;
    const { sequence: key, text } = stored;
    switch (event.type) {
      case 'user_message':
        return void this.rows.push({ key, type: 'message', role: 'user', text, isStreaming: false });
      case 'agent_message_chunk':
      case 'agent_thought_chunk': {
        const role = MESSAGE_ROLES[event.type];
        return this.upsertRow(`${role} ${event.message_id ?? ''}`, (row) => {
          const earlierText = row?.type === 'message' ? row.text : '';
          return { key, type: 'message', role, text: earlierText + text, isStreaming: true };
        });
      }
      case 'agent_message':
      case 'reasoning': {
        const role = MESSAGE_ROLES[event.type];
        // Deltas may lack the id that their complete message has.
        const id = this.openIndexes.has(`${role} ${event.id}`) ? `${role} ${event.id}` : `${role} `;
        if (text || this.openIndexes.has(id))
          this.upsertRow(id, () => ({ key, type: 'message', role, text, isStreaming: false }));
        return void this.openIndexes.delete(id);
      }
      case 'tool_call':
        return this.upsertRow(`tool ${event.id}`, (row) => {
          return { key, type: 'tool', call: { ...(row?.type === 'tool' && row.call), ...event } };
        });
      case 'permission_request':
      case 'question':
        return this.upsertRow(`request ${event.id}`, () => ({ key, type: 'request', text }));
      case 'request_resolved': {
        const index = this.openIndexes.get(`request ${event.id}`) ?? -1;
        const row = this.rows[index];
        if (row?.type === 'request') this.rows[index] = { ...row, outcome: event.outcome, answer: text };
        return;
      }
      case 'turn_end':
        this.closeOpenRows();
        if (event.stop_reason === 'cancelled') this.rows.push({ key, type: 'note', note: 'cancelled', text });
        return;
      case 'compaction':
      case 'retry':
      case 'error':
      case 'usage_limit':
        return void this.rows.push({ key, type: 'note', note: event.type, text });
      default:
    }
  }

  private upsertRow(id: string, createRow: (previous: Row | undefined) => Row): void {
    const index = this.openIndexes.get(id) ?? this.rows.length;
    const previous = this.rows[index];
    const row = createRow(previous);
    this.rows[index] = previous ? { ...row, key: previous.key } : row;
    this.openIndexes.set(id, index);
  }

  /** A tool call stays open, because a background command can end in a later turn. */
  private closeOpenRows(): void {
    for (const [id, index] of this.openIndexes) {
      const row = this.rows[index];
      if (row?.type === 'tool' && (row.call.status === 'pending' || row.call.status === 'in_progress')) continue;
      if (row?.type === 'message') this.rows[index] = { ...row, isStreaming: false };
      if (row?.type === 'request') this.rows[index] = { outcome: 'closed', ...row };
      this.openIndexes.delete(id);
    }
  }
}
