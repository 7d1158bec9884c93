import type { PaneParams } from '#client/pane-params';
import type { TranscriptEvent } from '#protocol/conversation';
import { FleetError } from '#protocol/errors';
import { daemon, keepSubscribed } from '../../connection/daemon.ts';
import { createStore } from '../../connection/store.ts';
import { type Row, RowBuilder } from './conversation-rows.ts';

/** The number of events that are loaded at first, and by each call of `loadEarlierEvents`. */
const PAGE_EVENT_COUNT = 500;
/** The pause between two renders of streamed text. Each one parses the whole message again. */
const RENDER_INTERVAL_MS = 100;
const MAX_CACHED_CONVERSATIONS = 8;

interface ConversationState {
  rows: Row[];
  isLoaded: boolean;
  hasEarlierEvents: boolean;
  error?: FleetError;
}

/** The loaded part of one pane's transcript. */
export class Conversation {
  readonly store = createStore<ConversationState>({ rows: [], isLoaded: false, hasEarlierEvents: false });
  /** Whether the user has opened or closed a row, by key. A row outside the viewport is unmounted, and cannot keep that state. */
  readonly toggledKeys = new Map<number, boolean>();
  private events: TranscriptEvent[] = [];
  private builder = new RowBuilder();
  /** The `sequence` that precedes the first loaded event. Undefined until the daemon's first message. */
  private startAfter: number | undefined;
  private isLoadingEarlier = false;
  private renderTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly pane: PaneParams) {}

  /** Follows the transcript from the last received event, until the pane exits. Returns the unsubscribe function. */
  subscribe(): () => void {
    return keepSubscribed('transcript', {
      getParams: () => {
        const after = this.events.at(-1)?.sequence ?? this.startAfter;
        return { ...this.pane, follow: true, ...(after === undefined ? { tail: PAGE_EVENT_COUNT } : { after }) };
      },
      onMessage: ({ events, range }) => {
        this.startAfter ??= range?.after ?? 0;
        for (const event of events) {
          this.events.push(event);
          this.builder.addEvent(event);
        }
        if (this.store.get().isLoaded) this.renderTimer ??= setTimeout(() => this.publish(), RENDER_INTERVAL_MS);
        // The first message has no events. `range.last` is 0 if the transcript is empty.
        else if (!range || range.last === 0) this.publish();
      },
      onDisconnect: (error) => this.store.get().isLoaded || this.publish(error),
      onEnd: (outcome) => this.publish('error' in outcome ? outcome.error : undefined),
    });
  }

  async loadEarlierEvents(): Promise<void> {
    const { startAfter } = this;
    if (this.isLoadingEarlier || !startAfter) return;
    this.isLoadingEarlier = true;
    const after = Math.max(0, startAfter - PAGE_EVENT_COUNT);
    const earlierEvents: TranscriptEvent[] = [];
    try {
      // Deltas are needed only for the beginning of a message that is not complete yet.
      const [firstRow] = this.builder.rows;
      const follow = firstRow?.type === 'message' && firstRow.isStreaming;
      const params = { ...this.pane, after, before: startAfter + 1, follow };
      await daemon.call('transcript', params, ({ events }) => void earlierEvents.push(...events));
      this.startAfter = after;
      this.events = [...earlierEvents, ...this.events];
      // An earlier event can begin a row that a later one completes.
      this.builder = new RowBuilder();
      for (const event of this.events) this.builder.addEvent(event);
      this.publish();
    } catch (error) {
      this.publish(FleetError.from(error));
    } finally {
      this.isLoadingEarlier = false;
    }
  }

  private publish(error?: FleetError): void {
    clearTimeout(this.renderTimer);
    this.renderTimer = undefined;
    const isLoaded = this.startAfter !== undefined || !error;
    this.store.set({ rows: [...this.builder.rows], isLoaded, hasEarlierEvents: Boolean(this.startAfter), error });
  }
}

const conversations = new Map<string, Conversation>();

/** Recently shown conversations are cached, so that a return to one transfers only its new events. */
export function getConversation(pane: PaneParams): Conversation {
  const key = JSON.stringify(pane);
  const conversation = conversations.get(key) ?? new Conversation(pane);
  conversations.delete(key);
  conversations.set(key, conversation);
  if (conversations.size > MAX_CACHED_CONVERSATIONS) conversations.delete(conversations.keys().next().value!);
  return conversation;
}
